"""Decides what to time, makes its inputs, and times it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs
from rich.progress import Progress

from edgepose.errors import EdgeposeError, needing_extra
from edgepose.maps.drive import Drive
from edgepose.models.backbone import has_backbone
from edgepose.models.matcher import Matcher
from edgepose.models.pair import FOR_A_CABIN, PairNetwork
from edgepose.models.provider import PRECISIONS, Precision, Provider
from edgepose.models.session import installed_providers
from edgepose.runtime.service.config import Networks
from edgepose.runtime.tools.bench import scenes
from edgepose.runtime.tools.bench.alone import time_alone
from edgepose.runtime.tools.bench.machine import Meter, describe_machine
from edgepose.runtime.tools.bench.parts import Part
from edgepose.runtime.tools.bench.results import Result, Row
from edgepose.runtime.tools.bench.rig import simulated_rig, time_rig
from edgepose.runtime.tools.bench.scenes import Scenes
from edgepose.runtime.tools.bench.sockets import time_service
from edgepose.runtime.tools.bench.workloads import WORKLOADS
from edgepose.runtime.tools.campaign.course import Course

_NEED_THE_BACKBONE = (Part.CABIN, Part.RELOC, Part.BRIDGE)


@dataclass(frozen=True)
class Plan:
    parts: Collection[Part]
    provider: Provider | None  # None is each that is present
    precision: Precision | None
    peers: bool
    frames: int
    rounds: int
    seed: int
    width: int | None


def run_plan(plan: Plan, own: Drive | None, own_rig: Course | None, folder: Path, progress: Progress) -> Result:
    """With the user's `own` drive in place of the simulated street, and likewise their rig."""
    if plan.peers:
        with needing_extra("bench", "--peers"):
            from edgepose.runtime.tools.bench.peers.races import run_races
    lacking = [] if has_backbone() else [part for part in plan.parts if part in _NEED_THE_BACKBONE]
    skipped = [f"{part.value}: needs `edgepose models fetch`" for part in lacking]
    parts, settings = set(plan.parts) - set(lacking), _working_settings(plan, skipped)
    inputs = _make_scenes(plan, parts, own, own_rig, folder, progress)

    rows = []
    for networks in settings:
        for job in progress.track(
            list(_jobs(parts, inputs, networks, plan.rounds, folder)), description=_name(networks)
        ):
            with Meter() as meter:
                timed = job()
            rows += [structs.replace(row, readings=meter.readings) for row in timed if row]
    peers = list(run_races(inputs, parts, settings[0], plan.seed, plan.frames, folder, progress)) if plan.peers else []
    street = f"the drive {own.name}" if own else f"simulated street {plan.seed}"
    rig = f"the rig {own_rig.name}" if own_rig else f"simulated rig {plan.seed}"
    used = {street: inputs.street, f"simulated cabin {plan.seed}": inputs.cabin, rig: inputs.rig}
    data = " and ".join(name for name, scene in used.items() if scene)
    return Result(machine=describe_machine(), data=data, rows=rows, peers=peers, skipped=skipped)


def _working_settings(plan: Plan, skipped: list[str]) -> list[Networks]:
    """The first is what `auto` would use. One that was asked for must work."""
    if plan.provider or plan.precision:
        provider = Matcher(None, plan.provider or Provider.AUTO, plan.precision).provider
        return [Networks(provider, each) for each in ([plan.precision] if plan.precision else PRECISIONS[provider])]
    working = []
    for networks in (Networks(each, precision) for each in installed_providers() for precision in PRECISIONS[each]):
        try:
            Matcher(None, networks.provider, networks.precision)
            working.append(networks)
        except EdgeposeError as error:
            skipped.append(f"{_name(networks)}: {error}")
    if not working:
        raise EdgeposeError(skipped[-1])
    return working


def _name(networks: Networks) -> str:
    return f"{networks.provider.value} ({networks.precision and networks.precision.value})"


def _make_scenes(
    plan: Plan, parts: set[Part], own: Drive | None, own_rig: Course | None, folder: Path, progress: Progress
) -> Scenes:
    street = places = cabin = rig = None
    if parts & {Part.LIDAR, Part.RELOC, Part.SOCKETS}:
        street = own or scenes.simulated_street(folder / "street", plan.seed, plan.frames, plan.width, progress)
    if street and Part.RELOC in parts:
        places = scenes.places_of(street, folder / "keyframes", PairNetwork(), progress)
    if parts & {Part.CABIN, Part.BRIDGE}:
        network = PairNetwork(FOR_A_CABIN)
        cabin = scenes.simulated_cabin(folder / "cabin", plan.seed, plan.frames, plan.width, network, progress)
    if Part.RIG in parts:
        rig = own_rig or simulated_rig(folder / "rig", plan.seed, plan.frames)
    return Scenes(street, places, cabin, rig)


def _jobs(
    parts: set[Part], inputs: Scenes, networks: Networks, rounds: int, folder: Path
) -> Iterator[Callable[[], list[Row | None]]]:
    chosen = [workload for workload in WORKLOADS if Part(workload.name.partition("-")[0]) in parts]
    once_each = {workload.load: workload for workload in chosen}.values()
    for workload, times in [*((each, 0) for each in once_each), *((each, rounds) for each in chosen)]:
        yield lambda w=workload, n=times: [time_alone(w, getattr(inputs, w.scene), networks, n)]  # type: ignore[misc]
    if Part.SOCKETS in parts:
        yield lambda: list(time_service(inputs, networks))
    if rig := inputs.rig:
        yield lambda: list(time_rig(rig, folder, networks))
