"""Chooses the seed of each pass over a dataset."""

import dataclasses
from typing import Any

import torch

from headrace.torch._fetching import key_of


@dataclasses.dataclass
class History:
    """What a DataLoader remembers between passes. Those that a trainer rebuilds from it share it.

    As in PyTorch, a pass draws its seed from the generator. But trainers resume without restoring
    that, so once one names the epoch, the seed follows from the epoch and from the first draw.
    """

    first_draw: int | None = None
    drawn_under: str | None = None  # The global seed at that time. None if it is not to change.
    follows_epochs: bool = False
    epoch: int | None = None  # Of the latest pass, or as `set_epoch` gave it since.
    passes_in_epoch: int = 0  # That have given a batch.
    passes: int = 0

    def note_draw(self, drawn: int | None) -> None:
        seed = str(torch.initial_seed())
        if self.first_draw is None or self.drawn_under not in (None, seed):
            self.first_draw, self.drawn_under = key_of(seed) if drawn is None else drawn, seed

    def enter(self, epoch: int | None) -> None:
        if epoch is not None and epoch != self.epoch:
            self.epoch, self.passes_in_epoch = epoch, 0

    def is_keyed(self) -> bool:
        return self.follows_epochs and self.epoch is not None

    def keyed(self, root: int | None) -> int:
        return key_of(root, self.epoch, self.passes_in_epoch)

    def seed_for(self, drawn: int | None) -> int:
        """`drawn` is None for persistent workers after their first pass, as in PyTorch."""
        if self.is_keyed():
            return key_of(self.keyed(self.first_draw), "samples")
        if drawn is None:
            return key_of(self.first_draw, self.passes)
        return drawn if self.epoch is None else key_of(drawn, self.epoch)

    def count_pass(self) -> None:
        self.passes += 1
        self.passes_in_epoch += 1

    def saved(self) -> dict[str, Any]:
        return vars(self) | {"drawn_under": None}

    def load(self, saved: dict[str, Any]) -> None:
        vars(self).update(vars(History(**saved)))
