"""From nothing to a quantised matcher. Every step keeps its work in one folder, and resumes from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import torch
from rich.progress import Progress

from edgepose.maps.atomic import check_writable, write_bytes, write_folder
from edgepose.maps.drive import Drive, is_drive, read_drive
from edgepose.models.manifest import FILE_NAME, licence
from edgepose.models.matcher import DECISIONS, SHIPPED, SHIPPED_SIM, matcher_decisions
from edgepose.training import distillation, sources, weights
from edgepose.training.decision_fit import write_decisions
from edgepose.training.descent import DEVICE, Start
from edgepose.training.export import export_matcher
from edgepose.training.lidar_decision import fit_lidar_decisions
from edgepose.training.matcher_network import MatcherNetwork
from edgepose.training.own_data import fingerprint, own_drive
from edgepose.training.samples import Samples
from edgepose.training.synthetic import write_training_streets
from edgepose.training.trainer import LOSS_NAMES, Trainer

_REAL_SHARE, _OWN_SHARE = 0.5, 0.35
_STEPS_THAT_MATTER = 100  # After fewer, the shipped decisions still hold.
_FURTHER_RATE_SHARE = 0.4
_STUDENT_STEPS = 2000  # of distilling, and then of training; no more than the teacher had
_REPORT_STEPS = 1000
_REAL_DATA = "KITTI (Geiger, Lenz, Stiller, Urtasun) and KITTI-360 (Liao, Xie, Geiger)"


@dataclass(frozen=True)
class Recipe:
    steps: int
    streets: int
    real_data: bool
    own: Sequence[Path] = ()  # The shipped weights are adapted to these.
    stream: str | None = None
    further: bool = False  # whether to go on from the shipped weights, on the usual data


def train_matcher(
    recipe: Recipe, work: Path, out: Path, validation: Sequence[Drive], progress: Progress
) -> list[Drive]:
    """Returns the stretches that were held out of the user's own drives."""
    check_writable(out / FILE_NAME)
    if DEVICE.type == "cuda":
        torch.set_num_threads(1)  # The other cores draw its samples.
    cv2.setNumThreads(0)
    own = [
        own_drive(path, work, recipe.stream, lambda items, n, title: progress.track(items, n, description=title))
        for path in recipe.own
    ]
    real, held_out = [drive for drive, _ in own], [drive for _, drive in own]
    if recipe.real_data and not own:
        real = real_drives(work, "real", sources.TRAINING, progress)
        validation = [*real_drives(work, "validation", sources.VALIDATION, progress), *validation]
    simulated, shipped = _simulated_drives(work, recipe.streets, progress), SHIPPED if recipe.real_data else SHIPPED_SIM
    real_share, inexact = _OWN_SHARE if own else _REAL_SHARE, [drive.name for drive in real]
    groups = [(real, real_share), (simulated, 1 - real_share)]

    def trained(samples: Samples, steps: int, checkpoint: Path, start: Start | None = None) -> MatcherNetwork:
        trainer = Trainer(samples, inexact if start else [], checkpoint, start)
        _run(trainer, steps, [*held_out, *validation], progress)
        return trainer.network.cpu()

    # Each mix of data has its own checkpoint, so that weights from real data never pass for weights without.
    if own or recipe.further:
        mix = ("" if recipe.real_data else "-sim") + f"-{fingerprint(recipe.own, recipe.stream) if own else 'further'}"
        start = Start(shipped) if own else Start(shipped, _FURTHER_RATE_SHARE)
        network = trained(Samples(groups, seed=0), recipe.steps, work / f"checkpoint{mix}.pt", start)
    else:
        network = trained(Samples([(simulated, 1)], seed=0), recipe.steps, work / "checkpoint-sim.pt")
        if recipe.real_data:  # Without real data, small towers are much less accurate.
            large, small = work / f"simulated-{recipe.steps}", work / f"distilled-{recipe.steps}"
            write_folder(large, weights.packed_parameters(network))
            start, half = Start(large, _FURTHER_RATE_SHARE), (recipe.steps + 1) // 2
            teacher = trained(Samples(groups, seed=3), half, large / "checkpoint.pt", start)
            steps = min(_STUDENT_STEPS, half)
            _distil(teacher, Samples(groups, seed=5), steps, small, progress)
            network = trained(Samples(groups, seed=4), steps, small / "checkpoint.pt", replace(start, model=small))

    data = f"{recipe.streets} simulated streets" + f", {_REAL_DATA}" * recipe.real_data + ", and own drives" * bool(own)
    export_matcher(network.eval(), Samples(groups, seed=2), out, data, licence(recipe.real_data))
    write_decisions(out, dict(zip(DECISIONS, matcher_decisions(shipped), strict=True)))
    if recipe.steps >= _STEPS_THAT_MATTER:
        fit_lidar_decisions(out, real, work, progress)
    return held_out


def _distil(teacher: MatcherNetwork, samples: Samples, steps: int, out: Path, progress: Progress) -> None:
    if not (out / weights.FILE_NAME).exists():
        torch.manual_seed(0)
        student = MatcherNetwork().to(memory_format=torch.channels_last)
        for _ in progress.track(distillation.distil(student, teacher, samples, steps), steps, description="Distilling"):
            pass
        write_folder(out, weights.packed_parameters(student))


def _run(trainer: Trainer, steps: int, validation: Sequence[Drive], progress: Progress) -> None:
    task, losses = progress.add_task("Training", total=steps, completed=trainer.step), []
    for loss in trainer.run(steps):
        losses.append(loss)
        progress.advance(task)
        if trainer.step % _REPORT_STEPS == 0 or trainer.step == steps:
            trainer.save()
            report = {"training": torch.stack(losses).mean(0)}
            report |= {
                drive.name: trainer.validate(Samples([([drive], 1)], seed=1, augment=False)) for drive in validation
            }
            figures = ", ".join("{} {:.3f} {:.3f} {:.2f}".format(name, *values) for name, values in report.items())
            progress.console.print(f"step {trainer.step}, {LOSS_NAMES}: {figures}")
            losses.clear()


def real_drives(work: Path, name: str, converters: Sequence[sources.Converter], progress: Progress) -> list[Drive]:
    for convert in progress.track(converters, description=f"Preparing {name} drives"):
        done = work / name / f".done{convert.__name__}"
        if not done.exists():
            convert(work / "downloads", work / name)
            write_bytes(done, b"")
    return [read_drive(folder) for folder in sorted((work / name).iterdir()) if is_drive(folder)]


def _simulated_drives(work: Path, count: int, progress: Progress) -> list[Drive]:
    folders = [work / "sim" / f"street-{number:04d}" for number in range(count)]
    missing = [number for number, folder in enumerate(folders) if not is_drive(folder)]
    written = write_training_streets({number: folders[number] for number in missing})
    for _ in progress.track(written, len(missing), description="Simulating streets"):
        pass
    return [read_drive(folder) for folder in folders]
