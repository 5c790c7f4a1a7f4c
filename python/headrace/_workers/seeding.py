"""Makes the draws of the user's Python follow from a sample's key."""

import functools
import random
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

# The search for transforms goes no deeper than this, and passes over collections of samples.
SEARCH_DEPTH = 6
LARGEST_SEARCHED = 100


def _held_by(holder: Any) -> list[Any]:
    if isinstance(holder, functools.partial):
        return [holder.func, holder.args, holder.keywords]
    if isinstance(holder, types.MethodType):
        return [holder.__self__, holder.__func__]
    if isinstance(holder, types.FunctionType):
        cells = [cell for cell in holder.__closure__ or () if cell != types.CellType()]
        named = [holder.__globals__.get(name) for name in holder.__code__.co_names]
        return named + [cell.cell_contents for cell in cells]
    if type(holder) in (list, tuple, dict):
        items = holder.values() if isinstance(holder, dict) else holder
        return list(items) if len(holder) <= LARGEST_SEARCHED else []
    if isinstance(holder, types.ModuleType | type):
        return []
    methods = [getattr(type(holder), name, None) for name in ("__getitem__", "__call__")]
    return [*getattr(holder, "__dict__", {}).values(), *methods]


def _albumentations_in(root: Any) -> Iterator[Any]:
    """Its transforms have generators of their own, which seeding the global ones would miss."""
    library = sys.modules.get("albumentations")
    seen: dict[int, Any] = {}
    level = [root] if library else []
    for _ in range(SEARCH_DEPTH):
        fresh = {id(item): item for item in level if id(item) not in seen}
        seen |= fresh
        level = []
        for item in fresh.values():
            if library and isinstance(item, library.BaseCompose | library.BasicTransform):
                yield item
            else:
                level += _held_by(item)


class Seeder:
    """Seeds Python's, NumPy's and PyTorch's generators, and those of the transforms in `holder`."""

    def __init__(self, holder: Any = None) -> None:
        self._shared: tuple[np.random.Generator, random.Random] | None = None
        for transform in _albumentations_in(holder):
            if hasattr(transform, "set_random_state"):
                self._shared = self._shared or (np.random.default_rng(0), random.Random(0))
                transform.set_random_state(*self._shared)

    def seed(self, key: int) -> None:
        """`key` has at least 56 random bits."""
        # NumPy and PyTorch use one algorithm and 32 bits of seed, so each must get other bits.
        random.seed(key)
        np.random.seed(key & 0xFFFFFFFF)
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(key >> 24)
        self.seed_transforms(key)

    def seed_transforms(self, key: int) -> None:
        if self._shared:
            self._shared[0].bit_generator.state = np.random.PCG64(key).state
            self._shared[1].seed(key + 1)


@contextmanager
def generators_restored() -> Iterator[None]:
    """For seeding in the trainer's own process, whose draws must stay as they were."""
    torch = sys.modules.get("torch")
    python, numpy, own = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        if torch:
            torch.set_rng_state(own)
