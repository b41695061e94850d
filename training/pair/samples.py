"""Holds described places on the training device, and draws pairs of their views."""

from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgepose.maps.store.keyframe import FEATURE_STEP
from edgepose.training.descent import DEVICE
from edgepose.training.pair.views import Place, read_place


class Group:
    """Places of one kind, which may still be in the making."""

    def __init__(self, share: float, pending: Iterable[Future[Path]]) -> None:
        self.share, self.pending, self.places = share, deque(pending), 0
        self.pairs: list[int] = []  # rows of the pool


class Batch(NamedTuple):
    """For each view. Neighbours are a pair."""

    inputs: Tensor
    other_from_this: Tensor  # (4, 4)
    cells: Tensor  # (patches, 2): each patch's column and row in the other view, or NaN
    judged: Tensor  # (patches,): whether it is known if the patch is shared
    log_size: Tensor
    rigid: Tensor
    usual_range_m: Tensor


class Pool:
    def __init__(self) -> None:
        self._columns = {name: _Column() for name in Place._fields}

    def take(self, group: Group) -> None:
        """Its next place, once that is made."""
        place = read_place(group.pending.popleft().result())
        group.places += 1
        if len(place.views):
            first_view, first_pair = self._columns["features"].length, self._columns["views"].length
            for name, rows in place._replace(views=place.views + first_view)._asdict().items():
                self._columns[name].append(torch.from_numpy(rows))
            group.pairs += range(first_pair, first_pair + len(place.views))

    def draw(self, groups: Sequence[Group], pairs: int, seed: Sequence[int]) -> Batch:
        rng, shares = np.random.default_rng(seed), np.array([group.share * bool(group.pairs) for group in groups])
        chosen = [
            group.pairs[int(len(group.pairs) * place)]
            for group, count in zip(groups, rng.multinomial(pairs, shares / shares.sum()), strict=True)
            for place in rng.random(count)
        ]
        rows = torch.tensor(chosen, device=DEVICE)
        views, poses, cells = (self._columns[name].rows[rows].flatten(0, 1) for name in Place._fields[5:])
        features, lens, log_size, rigid, range_m = (self._columns[name].rows[views] for name in Place._fields[:5])
        judged = (range_m.isfinite() | ~rigid[:, ::2, ::2]).flatten(1)
        usual_m = range_m.flatten(1).nanmedian(1).values.nan_to_num(1.0).clamp(min=0.2)
        inputs = torch.cat([features * float(FEATURE_STEP), lens], -1)
        return Batch(inputs, poses, cells.float(), judged.float(), log_size, rigid.float(), usual_m)


class _Column:
    """A tensor that grows."""

    def __init__(self) -> None:
        self.rows, self.length = torch.empty(0), 0

    def append(self, rows: Tensor) -> None:
        end = self.length + len(rows)
        if end > len(self.rows):
            larger = rows.new_empty((end * 3 // 2, *rows.shape[1:]), device=DEVICE)
            if self.length:
                larger[: self.length] = self.rows[: self.length]
            self.rows = larger
        self.rows[self.length : end] = rows
        self.length = end
