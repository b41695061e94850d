"""Whether a benchmark's rows keep the user's budgets."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from edgepose.errors import EdgeposeError
from edgepose.runtime.tools.bench.results import Row

_EVERY_FRAME = ("lidar-tracked", "cabin-following", "lidar-socket", "cabin-socket")
_NAMES = (*_EVERY_FRAME, "lidar-rough", "cabin-scratch", "reloc", "bridge", "rig-socket", "rig-state")
_LEAST_VALID_SHARE = 0.9

Budget = tuple[Sequence[str], float]  # the rows that it is for, and their p99 in milliseconds


def parse_budget(text: str) -> Budget:
    name, _, number = text.lower().rpartition("=")
    with suppress(ValueError):
        if name.strip() in ("", *_NAMES) and 0 < (limit_ms := float(number.strip().removesuffix("ms"))) < 1e9:
            return [name.strip()] if name else _EVERY_FRAME, limit_ms
    raise EdgeposeError(f"--budget {text}: give milliseconds, or ROW=MS with one of {', '.join(_NAMES)}")


def misses(budgets: Iterable[Budget], rows: Sequence[Row]) -> Iterator[str]:
    """A quick refusal or a wrong pose keeps no budget, and neither does a row that was not timed."""
    for names, limit_ms in budgets:
        judged = [row for row in rows if row.name in names]
        if not judged:
            yield f"{' or '.join(names)} was not timed"
        for row in judged:
            if row.latency_ms.p99 > limit_ms:
                yield f"{row.name} takes {row.latency_ms.p99:.1f} ms at p99, which is over {limit_ms:g} ms"
            elif row.quality.wrong or row.quality.valid_share < _LEAST_VALID_SHARE:
                yield f"{row.name} has {row.quality.valid_share:.0%} of its frames valid, and {row.quality.wrong} wrong"
