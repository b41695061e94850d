"""From nothing to a quantised pair network. Every step keeps its work in one folder, and resumes from it."""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from rich.progress import Progress
from torch import Tensor

from edgepose.errors import EdgeposeError
from edgepose.maps.atomic import check_writable, write_folder
from edgepose.maps.readers.depth_files import DepthFormat
from edgepose.models.manifest import FILE_NAME, licence
from edgepose.models.packing import pack
from edgepose.models.pair import SHIPPED, SHIPPED_SIM
from edgepose.models.rotation_form import RotationForm
from edgepose.sim.drives import FIRST_TRAINING_SEED
from edgepose.training.descent import DEVICE, Descent, Start, quick_precision
from edgepose.training.own_data import fingerprint, own_cabin
from edgepose.training.pair.export import export_pair
from edgepose.training.pair.loss import NAMES, WEIGHTS, pair_losses
from edgepose.training.pair.network import PairNetwork
from edgepose.training.pair.samples import Batch, Group, Pool
from edgepose.training.pair.simulated import cabin_shots, room_shots, street_shots
from edgepose.training.pair.store import Store, described
from edgepose.training.pair.views import read_place
from edgepose.training.weights import packed_parameters

_PAIRS = 128 if DEVICE.type == "cuda" else 12  # a step
_REPORT_STEPS = 500
_SIMULATED = {"cabins": (cabin_shots, 1.0), "rooms": (room_shots, 0.5), "streets": (street_shots, 0.15)}  # for a cabin
_VALIDATION_SEED, _VALIDATION_SHARE, _MOST_VALIDATION_PLACES = 500_000, 0.05, 12


@dataclass(frozen=True)
class PairRecipe:
    steps: int
    cabins: int
    real_data: bool = False  # whether adapting may start from the non-commercial weights
    form: RotationForm = RotationForm.QUATERNION
    own: Sequence[Path] = ()  # The shipped weights are adapted to these.
    depth_format: DepthFormat = field(default_factory=DepthFormat)


def train_pair(recipe: PairRecipe, work: Path, out: Path, progress: Progress) -> None:
    check_writable(out / FILE_NAME)
    if recipe.own and recipe.form is not RotationForm.QUATERNION:
        raise EdgeposeError("the shipped weights have the quaternion form, so another cannot be adapted")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    folder = work / "pair"
    own = [_own_places(folder, path, recipe.depth_format) for path in recipe.own]
    saw_real_data = recipe.real_data and bool(own)
    mix = f"-{fingerprint(recipe.own, recipe.depth_format)}{'-real' * saw_real_data}" if own else ""
    with closing(Store(folder)) as store:
        groups, validation = _simulated_groups(store, recipe.cabins)
        if own:
            groups["own cabins"] = Group(1.5, [training for training, _ in own])
            validation["held out"] = Group(1, [held_out for _, held_out in own])
        checkpoint = folder / f"checkpoint-{recipe.form.value}{mix}.pt"
        start = Start(SHIPPED if saw_real_data else SHIPPED_SIM) if own else None
        descent = Descent(PairNetwork(recipe.form), 0.01, checkpoint, start)
        _Run(descent, list(groups.values()), validation, progress).train(recipe.steps)
    counts = ", ".join(f"{group.places} {name}" for name, group in groups.items() if name in _SIMULATED)
    data = f"Simulated: {counts}" + (f". The weights `{start.model.name}`, and own cabins" if start else "")
    network = deepcopy(descent.network).cpu().eval()
    write_folder(out, packed_parameters(network) | pack(export_pair(network), data, licence(saw_real_data)))


def _simulated_groups(store: Store, cabins: int) -> tuple[dict[str, Group], dict[str, Group]]:
    """To train on, and to validate on."""
    groups, validation = {}, {}
    for name, (shots, share) in _SIMULATED.items():
        if count := min(int(_VALIDATION_SHARE * share * cabins), _MOST_VALIDATION_PLACES):
            makers = [partial(shots, _VALIDATION_SEED + number) for number in range(count)]
            validation[name] = Group(1, store.ask_all(f"validation-{name}", makers))
        makers = [partial(shots, FIRST_TRAINING_SEED + number) for number in range(int(share * cabins))]
        groups[name] = Group(share, store.ask_all(name, makers))
    return groups, validation


def _own_places(folder: Path, path: Path, depth_format: DepthFormat) -> list[Future[Path]]:
    places = []
    for number, shots in enumerate(own_cabin(path, depth_format)):
        file = folder / f"own-{fingerprint([path], depth_format)}" / f"{number}.npz"
        if not len(read_place(file if file.exists() else described(file, partial(iter, shots))).views):
            raise EdgeposeError(f"{path / 'depths'}: too few of the images have depth")
        places.append(Future[Path]())
        places[-1].set_result(file)
    return places


class _Run:
    def __init__(
        self, descent: Descent[PairNetwork], groups: Sequence[Group], validation: dict[str, Group], progress: Progress
    ) -> None:
        self._descent, self._groups, self._validation, self._progress = descent, groups, validation, progress
        self._pool = Pool()

    def train(self, steps: int) -> None:
        descent, losses, weights = self._descent, [], WEIGHTS.to(DEVICE)
        self._wait_for_places()
        if "held out" in self._validation:
            self._report({})
        task = self._progress.add_task("Training", total=steps, completed=descent.step)
        while descent.step < steps:
            loss = self._losses(self._pool.draw(self._groups, _PAIRS, [0, descent.step]))
            descent.descend(loss @ weights, steps)
            losses.append(loss.detach())
            self._progress.update(task, completed=descent.step)
            if descent.step % _REPORT_STEPS == 0 or descent.step >= steps:
                descent.save()
                self._report({"training": torch.stack(losses).mean(0)})
                losses.clear()

    def _wait_for_places(self) -> None:
        wanted = [group for group in (*self._validation.values(), *self._groups) for _ in group.pending]
        for group in self._progress.track(wanted, description="Describing places"):
            self._pool.take(group)

    def _report(self, figures: dict[str, Tensor]) -> None:
        self._descent.network.eval()
        with torch.no_grad():
            for name, group in self._validation.items():
                figures[name] = self._losses(self._pool.draw([group], min(len(group.pairs), 8 * _PAIRS), [1]))
        self._descent.network.train()
        for key, values in figures.items():
            text = ", ".join(f"{name} {value:.3f}" for name, value in zip(NAMES, values.tolist(), strict=True))
            self._progress.console.print(f"step {self._descent.step}, {key}: {text}")

    def _losses(self, batch: Batch) -> Tensor:
        with quick_precision():
            answer = self._descent.network(batch.inputs)
        return pair_losses(answer, batch)
