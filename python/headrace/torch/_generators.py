"""The random generators that may decide a sampler's order, as plain data."""

import base64
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from headrace._workers.seeding import generators_restored
from headrace.torch._fetching import key_of
from headrace.torch._samplers import Chain

States = dict[str, Any]

GLOBAL_TORCH = "torch"


def _text_of(generator: Any) -> str:
    return base64.b64encode(generator.get_state().numpy().tobytes()).decode()


def _set_from_text(generator: Any, text: str) -> None:
    generator.set_state(torch.frombuffer(bytearray(base64.b64decode(text)), dtype=torch.uint8))


class Generators:
    def __init__(self, chain: Chain, loaders_own: Any) -> None:
        held = {
            f"generator {n}": getattr(link, "generator", None) for n, link in enumerate(chain.links)
        }
        everyones = {GLOBAL_TORCH: torch.default_generator, "loader": loaders_own}
        self._of_torch = {
            name: generator
            for name, generator in (everyones | held).items()
            if isinstance(generator, torch.Generator)
        }
        self._stateful = {
            f"sampler {number}": link
            for number, link in enumerate(chain.links)
            if hasattr(link, "state_dict") and hasattr(link, "load_state_dict")
        }

    def seeds(self) -> list[str]:
        """As texts, since JSON may round large numbers."""
        return [str(generator.initial_seed()) for generator in self._of_torch.values()]

    def of_torch(self) -> States:
        return {name: _text_of(generator) for name, generator in self._of_torch.items()}

    def of_samplers(self) -> States:
        return {name: sampler.state_dict() for name, sampler in self._stateful.items()}

    @staticmethod
    def of_others() -> States:
        numpy: Any = np.random.get_state()
        return {
            "python": list(random.getstate()[1]),
            "numpy": [*numpy[1].tolist(), numpy[2]] if isinstance(numpy, tuple) else None,
        }

    def _all(self) -> States:
        return self.of_torch() | self.of_others()

    @contextmanager
    def varied(self, key: int, global_seed: int) -> Iterator[None]:
        """Seeds each from `key` and its own state, so ranks that agreed in it still agree.

        PyTorch's global one takes `global_seed` instead, since the model draws from it too.
        """
        seeds = {name: key_of(key, state) for name, state in self._all().items()}
        with generators_restored(list(self._of_torch.values())):
            random.seed(seeds["python"])
            np.random.seed(seeds["numpy"] % 2**32)
            for name, generator in self._of_torch.items():
                generator.manual_seed(seeds[name])
            torch.default_generator.manual_seed(global_seed)
            yield

    @contextmanager
    def noting(self, states: States) -> Iterator[None]:
        """Adds to `states` how the generators stood that are used within."""
        before = self._all()
        yield
        after = self._all()
        states.update({name: state for name, state in before.items() if state != after[name]})

    def restore(self, states: States) -> None:
        for name, state in states.items():
            if name == "python":
                random.setstate((random.getstate()[0], tuple(state), None))
            elif name == "numpy":
                np.random.set_state(("MT19937", np.array(state[:-1], np.uint32), state[-1], 0, 0.0))
            elif name in self._of_torch:
                _set_from_text(self._of_torch[name], state)
            elif name in self._stateful:
                self._stateful[name].load_state_dict(state)


class Continuation:
    """Stands in for PyTorch's global generator after a resume that has not restored that.

    A program that seeds at its start would otherwise give the next epoch the order of its first.
    """

    def __init__(self, state: str) -> None:
        self.state = state
        self._seed = torch.initial_seed()

    @property
    def is_wanted(self) -> bool:
        """False once the program has seeded anew."""
        return bool(self._seed == torch.initial_seed())

    @contextmanager
    def in_use(self) -> Iterator[None]:
        outer = torch.get_rng_state()
        _set_from_text(torch.default_generator, self.state)
        try:
            yield
        finally:
            self.state = _text_of(torch.default_generator)
            torch.set_rng_state(outer)
