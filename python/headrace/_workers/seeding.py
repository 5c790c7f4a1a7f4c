"""Makes the draws of the user's Python follow from a sample's key."""

import copy
import functools
import random
import sys
import types
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

# The search for generators goes no further than this, and passes over collections of samples.
SEARCH_DEPTH = 16
MOST_SEARCHED = 20_000
LARGEST_COLLECTION = 100
UNSEARCHED_CODE = {"PIL", "headrace", "numpy", "torch", "torchvision", *sys.stdlib_module_names}


def _is_searched(code: Any) -> bool:
    return str(code.__module__).partition(".")[0] not in UNSEARCHED_CODE


def _held_by(holder: Any) -> list[Any]:
    """What its code can reach by name: attributes, items, closures and global variables."""
    kind = type(holder)
    if kind is functools.partial:
        return [holder.func, holder.args, holder.keywords]
    if kind is types.MethodType:
        return [holder.__self__, holder.__func__]
    if kind is types.FunctionType:
        cells = [cell for cell in holder.__closure__ or () if cell != types.CellType()]
        names = holder.__code__.co_names if _is_searched(holder) else ()
        return [*map(holder.__globals__.get, names), *(cell.cell_contents for cell in cells)]
    if kind in (list, tuple, dict):
        items = holder.values() if kind is dict else holder
        return list(items) if len(holder) <= LARGEST_COLLECTION else []
    if issubclass(kind, type):
        return [
            item for base in filter(_is_searched, holder.__mro__) for item in vars(base).values()
        ]
    if issubclass(kind, types.ModuleType):
        return []
    return [*getattr(holder, "__dict__", {}).values(), kind]


def _search(root: Any, kinds: tuple[type, ...]) -> Iterator[Any]:
    seen: dict[int, Any] = {}
    level = [root] if kinds else []
    for _ in range(SEARCH_DEPTH):
        fresh = {id(item): item for item in level if id(item) not in seen}
        seen |= fresh
        level = []
        for item in fresh.values():
            if issubclass(type(item), kinds):
                yield item
            elif len(seen) < MOST_SEARCHED:
                level += _held_by(item)


def _seed(generator: Any, key: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(key).state
    elif isinstance(generator, np.random.RandomState):
        generator.seed([key & 0xFFFFFFFF, key >> 32])
    elif isinstance(generator, random.Random):
        generator.seed(key)
    else:
        generator.manual_seed(key)


def _salt_of(generator: Any) -> int:
    if hasattr(generator, "initial_seed"):
        return int(generator.initial_seed())
    return int(copy.deepcopy(generator).random() * 2**53)


class Seeder:
    """Seeds the global generators, and those of the albumentations transforms in `holder`.

    With `takes_all`, it also seeds every other generator that `holder` keeps. A generator's entry
    in `salts` is mixed into each of its seeds.
    """

    def __init__(self, holder: Any = None, takes_all: bool = False) -> None:
        kinds: list[type] = []
        if library := sys.modules.get("albumentations"):
            kinds += [library.BaseCompose, library.BasicTransform]
        transforms = tuple(kinds)
        if takes_all:
            kinds += [np.random.Generator, np.random.RandomState, random.Random]
            kinds += [torch.Generator] if (torch := sys.modules.get("torch")) else []
        self._own: list[Any] = []
        shared: tuple[Any, ...] = ()  # By all transforms, so that a sample seeds only two.
        for found in _search(holder, tuple(kinds)):
            if not isinstance(found, (*transforms, random.SystemRandom)):
                self._own.append(found)
            elif hasattr(found, "set_random_state"):
                shared = shared or (np.random.default_rng(0), random.Random(0))
                found.set_random_state(*shared)
        self.held = [*self._own, *shared]
        self.salts: dict[Any, int] = {}

    def read_salts(self) -> dict[Any, int]:
        """A number from each own generator's state, so that the user's seed for it still counts."""
        # A dataset may hold a global generator too, whose state follows from no seed of its own.
        everyones = [cast(Any, function).__self__ for function in (random.random, np.random.rand)]
        everyones += [torch.default_generator] if (torch := sys.modules.get("torch")) else []
        return {own: _salt_of(own) for own in self._own if own not in everyones}

    def seed(self, key: int) -> None:
        """`key` has from 56 to 64 random bits."""
        # NumPy and PyTorch use one algorithm and 32 bits of seed, so each must get other bits.
        random.seed(key)
        np.random.seed(key & 0xFFFFFFFF)
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(key >> 24)
        self.seed_held(key)

    def seed_held(self, key: int) -> None:
        for number, generator in enumerate(self.held, 1):
            salted = key + self.salts.get(generator, 0)
            _seed(generator, (salted + number * 0x9E3779B97F4A7C15) % 2**64)


def _keeper(generator: Any) -> Any:
    """Returns a function that puts the generator back as it is now."""
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        return functools.partial(setattr, bits, "state", bits.state)
    if hasattr(generator, "getstate"):
        return functools.partial(generator.setstate, generator.getstate())
    return functools.partial(generator.set_state, generator.get_state())


def _keepers(held: Sequence[Any] = ()) -> list[Any]:
    of_torch = [torch.default_generator] if (torch := sys.modules.get("torch")) else []
    return [_keeper(generator) for generator in (random, np.random, *of_torch, *held)]


@contextmanager
def generators_restored(held: Sequence[Any] = ()) -> Iterator[None]:
    """For seeding in the trainer's own process, whose draws must stay as they were."""
    keepers = _keepers(held)
    try:
        yield
    finally:
        for restore in keepers:
            restore()


class PrivateGenerators:
    """A second state of the global generators, which goes on from one use to the next."""

    def __init__(self) -> None:
        self._keepers: list[Any] = []

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with generators_restored():
            for restore in self._keepers:
                restore()
            try:
                yield
            finally:
                self._keepers = _keepers()
