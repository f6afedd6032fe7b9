"""Staining a crop takes longer than learning from it, so each is shown several times, turned."""

import random
from collections import deque
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from allred.methods.default import maps
from allred.training.default.learning import Batch

_REMEMBERED_BATCHES = 4000


def replayed(stream: Iterable[Batch], showings: int, seed: int) -> Iterator[Batch]:
    """Each batch is joined by `showings - 1` earlier ones."""
    lots, earlier = random.Random(seed), deque[Batch](maxlen=_REMEMBERED_BATCHES)
    for batch in stream:
        earlier.append(Batch(batch.codes.to(torch.uint8), batch.targets.half(), batch.weights.half()))
        recalled = [_turned(old, lots.randrange(8)) for old in lots.choices(earlier, k=showings - 1)]
        columns = zip(*(vars(part).values() for part in (earlier[-1], *recalled)), strict=True)
        yield Batch(*(torch.cat(column).float() for column in columns))


def _turned(batch: Batch, symmetry: int) -> Batch:
    def turn(images: Tensor) -> Tensor:
        return (images.flip(3) if symmetry >= 4 else images).rot90(symmetry, (2, 3))

    def turn_maps(packed: Tensor) -> Tensor:
        if packed.shape[1] == 1:
            return turn(packed)
        quartered, whole = packed.tensor_split([maps.NUCLEUS.stop], dim=1)
        fine = turn(functional.pixel_shuffle(quartered, 2))
        return torch.cat([functional.pixel_unshuffle(fine, 2), turn(whole)], 1)

    codes = turn(batch.codes.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    return Batch(codes, turn_maps(batch.targets), turn_maps(batch.weights))
