"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from edgepose.errors import EdgeposeError
from edgepose.models.provider import Provider

JsonOption = Annotated[bool, Option("--json", help="Print one JSON object.")]
ModelOption = Annotated[Path | None, Option(help="A model folder, in place of the shipped weights.")]
ProviderOption = Annotated[Provider, Option(case_sensitive=False, help="Where the network runs.")]


def refuse_to_overwrite(out: Path, inputs: Iterable[Path]) -> None:
    if any(path.resolve() == out.resolve() for path in inputs):
        raise EdgeposeError(f"{out}: this command already uses that file; write to another one")
