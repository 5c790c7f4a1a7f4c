"""Where a DataLoader stands: the seed and the orders of each pass, and its saved state."""

import contextlib
import copy
import dataclasses
from collections.abc import Sized
from typing import Any

from torch.utils.data import IterableDataset

from headrace import CheckpointError
from headrace.torch import _lightning, _ranks
from headrace.torch._fetching import key_of
from headrace.torch._generators import GLOBAL_TORCH, Continuation, Generators
from headrace.torch._history import History
from headrace.torch._orders import SampledOrders, StreamedOrders
from headrace.torch._samplers import Chain, Shuffled, draw_seed

STATE_VERSION = 1
STATE_KIND = "headrace.torch.DataLoader"


def chain_of(loader: Any) -> Chain:
    return Chain(loader.sampler if loader.batch_sampler is None else loader.batch_sampler)


def _size_of(loader: Any) -> int | None:
    is_map = isinstance(loader.dataset, Sized) and not isinstance(loader.dataset, IterableDataset)
    return len(loader.dataset) if is_map else None


def _process_rank() -> int:
    return (_ranks.current_shard() or (0, 1))[0]


@dataclasses.dataclass
class Course:
    """One pass, as far as it has come."""

    orders: SampledOrders | StreamedOrders
    history: dict[str, Any]  # As it was before this pass.
    drawn: int | None = None
    worker_seed: int = 0
    varies_draws: bool = False  # The sampler's draws follow from the epoch.
    sampler_epochs: tuple[int | None, ...] = ()  # Before it was opened, and after.
    resumes: dict[str, Any] | None = None  # The state that it goes on from.
    is_complete: bool = False  # It has given its last batch.
    has_ended: bool = False  # It has also raised StopIteration.


def _varied(course: Course, loader: Any, stage: str) -> contextlib.AbstractContextManager[None]:
    """Lightning restores no generator, so a restarted program would repeat its first order."""
    if not course.varies_draws:
        return contextlib.nullcontext()
    history = History(**course.history)
    key = key_of(stage, history.keyed(None))
    generators = Generators(chain_of(loader), loader.generator)
    return generators.varied(key, key_of(key, history.first_draw))


class Progress:
    def __init__(self) -> None:
        self.history = History()
        self.drops_padding = False
        self.number_in_accelerator: int | None = None
        self.course: Course | None = None  # The latest that was asked for a batch.
        self._loaded: dict[str, Any] | None = None  # Kept until a pass has gone on from it.
        self._was_peeked = False
        self._generators_used: set[str] = set()  # By the sampler.
        self._continuation: Continuation | None = None
        self._unchecked: str | None = None  # The global generator, as a loaded state has it.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"course": None}

    def _drawing(self) -> contextlib.AbstractContextManager[None]:
        if self._continuation and not self._continuation.is_wanted:
            self._continuation = None
        return self._continuation.in_use() if self._continuation else contextlib.nullcontext()

    def _enter_epoch(self, chain: Chain, heeds_sampler: bool = True) -> None:
        if (epoch := _lightning.training_epoch()) is not None:
            self.history.enter(epoch)
            self.history.follows_epochs = True
        elif heeds_sampler:
            self.history.enter(chain.epoch)
            self.history.follows_epochs |= chain.own is not None and chain.own.epoch is not None

    def _resumable(self) -> dict[str, Any] | None:
        saved = self._loaded
        holds = saved and saved["pass"] and saved["history"]["epoch"] in (None, self.history.epoch)
        return saved if holds else None

    def plan(self, loader: Any, replaced: Course | None = None) -> Course:
        """Makes PyTorch's draws, in its order. A course that replaces another reuses its draw."""
        chain = chain_of(loader)
        generators = Generators(chain, loader.generator)
        self._enter_epoch(chain)
        if (state := self._unchecked) and state != generators.of_torch()[GLOBAL_TORCH]:
            self._continuation = Continuation(state)
        self._unchecked = None
        if isinstance(loader.dataset, IterableDataset):
            course = Course(StreamedOrders(loader.num_workers, loader.batch_size or 1), {})
        else:
            orders = SampledOrders(chain, generators, loader.batch_sampler is not None)
            orders.drops_padding = self.drops_padding
            course = Course(orders, {})
        course.sampler_epochs = (chain.epoch,)
        course.varies_draws = chain.own is None and _lightning.training_epoch() is not None
        course.resumes = self._resumable()
        is_own = course.resumes is not None and self._shares_draws(course.resumes, loader)
        if course.resumes and is_own:
            self.history.load(course.resumes["history"])
            self._enter_epoch(chain)
            course.worker_seed = course.resumes["pass"]["worker_seed"]
        else:
            self._draw(course, loader, replaced)
        course.history = self.history.saved()
        if course.resumes:
            self._key_order(course, chain)
            with _varied(course, loader, "first batch"):
                course.orders.resume(course.resumes["pass"]["orders"], is_own)
        elif course.varies_draws:
            with _varied(course, loader, "opening"):
                course.orders.open()
        return course

    def _draw(self, course: Course, loader: Any, replaced: Course | None) -> None:
        with self._drawing():
            if not course.varies_draws:
                course.orders.open()
            if replaced and replaced.drawn is not None:
                course.drawn = replaced.drawn
            elif not loader.persistent_workers or self.history.first_draw is None:
                course.drawn = draw_seed(loader.generator)
        self.history.note_draw(course.drawn)
        course.worker_seed = course.orders.seed = self.history.seed_for(course.drawn)

    def _key_order(self, course: Course, chain: Chain) -> None:
        history = History(**course.history)
        if isinstance(sampler := chain.own, Shuffled) and history.is_keyed():
            root, number = history.first_draw, self.number_in_accelerator
            if sampler.generator is not None:
                # Accelerate's ranks agree only in the generator that it gives their samplers.
                root = key_of(sampler.generator.initial_seed(), root if number is None else number)
            sampler.given_seed = history.keyed(root)

    def prime(self, course: Course, loader: Any) -> None:
        if not course.resumes and not course.orders.is_primed:
            self._key_order(course, chain_of(loader))
            with self._drawing(), _varied(course, loader, "first batch"):
                course.orders.prime()

    def note_start(self, course: Course, loader: Any) -> None:
        """A sampler may count its epoch up by itself as it is read, which names no new one."""
        course.sampler_epochs += (chain_of(loader).epoch,)

    def is_outdated(self, course: Course, loader: Any) -> bool:
        """Lightning names the epoch only after `iter`, and a program may load its state then."""
        chain = chain_of(loader)
        was_told = chain.epoch not in course.sampler_epochs
        self._enter_epoch(chain, was_told)
        names = ["epoch", "follows_epochs"]
        if self.history.is_keyed():  # Another pass may have begun beside this one.
            names.append("passes_in_epoch")
        has_moved = any(course.history[name] != getattr(self.history, name) for name in names)
        return was_told or has_moved or course.resumes is not self._resumable()

    def note_step(self, course: Course, number: int) -> None:
        """Called before each batch. After one peek, a loaded state holds for the next pass."""
        self.course = course
        if number == 0:
            self.history.count_pass()
        if number > 0 or self._was_peeked or not course.resumes:
            self._loaded = None
        self._was_peeked = self._loaded is not None

    def note_complete(self, course: Course) -> None:
        """Without an epoch, nothing would tell the next pass from a second look at this one."""
        course.is_complete = True
        if self._loaded and self._loaded["history"]["epoch"] is None:
            self._loaded = None

    def note_end(self, course: Course) -> None:
        course.is_complete = course.has_ended = True
        if course.resumes is self._loaded:
            self._loaded = None

    @staticmethod
    def _shares_draws(state: dict[str, Any], loader: Any) -> bool:
        """False if the state is another rank's, and each rank draws an order of its own."""
        chain = chain_of(loader)
        is_shared_out = chain.shard[1] > 1 or state["ranks"] > 1
        has_same_seeds = state["seeds"] == Generators(chain, loader.generator).seeds()
        return bool(is_shared_out or has_same_seeds or state["rank"] == _process_rank())

    def state(self, loader: Any) -> dict[str, Any]:
        if self._loaded is not None and not self._was_peeked:
            return copy.deepcopy(self._loaded)
        chain, course = chain_of(loader), self.course
        generators = Generators(chain, loader.generator)
        now = generators.of_torch()
        if continued := self._unchecked or (self._continuation and self._continuation.state):
            now[GLOBAL_TORCH] = continued
        if course and isinstance(course.orders, SampledOrders):
            self._generators_used |= course.orders.generators_used
        others = generators.of_others()
        now |= {name: others[name] for name in sorted(self._generators_used & others.keys())}
        state = {"kind": STATE_KIND, "version": STATE_VERSION, "samples": _size_of(loader)}
        place = {"rank": _process_rank(), "ranks": chain.shard[1], "seeds": generators.seeds()}
        if course is None or course.has_ended:
            rest = {"history": self.history.saved(), "pass": None}
            return state | place | rest | {"generators": now | generators.of_samplers()}
        orders = course.orders.state()
        if isinstance(course.orders, StreamedOrders) and _lightning.is_saving():
            orders = course.orders.state(is_one_behind=not isinstance(loader.dataset, Sized))
        under_way = {"orders": orders, "worker_seed": course.worker_seed}
        under_way["is_complete"] = course.is_complete
        return state | place | {"history": course.history, "pass": under_way, "generators": now}

    def load(self, state: dict[str, Any], loader: Any) -> None:
        """Keeps its place if the state is refused."""
        state, chain = _checked(state, loader), chain_of(loader)
        history = History(**state["history"])
        if state["pass"] and state["pass"]["is_complete"] and _lightning.is_loading():
            history.count_pass()
            state["history"], state["pass"] = history.saved(), None
        if self._shares_draws(state, loader):
            self.history.load(state["history"])
            private = dict(state["generators"])
            self._unchecked = private.pop(GLOBAL_TORCH)
            Generators(chain, loader.generator).restore(private)
            self._generators_used = set(private)
        self.history.enter(history.epoch)
        if state["pass"] and history.epoch is not None:
            chain.set_epoch(history.epoch)
        self.course, self._continuation, self._was_peeked = None, None, False
        self._loaded = state if state["pass"] else None


def _checked(state: dict[str, Any], loader: Any) -> dict[str, Any]:
    try:
        if state["kind"] != STATE_KIND:
            raise ValueError(state["kind"])
        if state["version"] != STATE_VERSION:
            raise CheckpointError(
                f"the state has version {state['version']}; this release reads {STATE_VERSION}"
            )
        History(**state["history"])
        missing = {"generators", "pass", "rank", "ranks", "samples", "seeds"} - state.keys()
        if missing:
            raise KeyError(min(missing))
        is_under_way = state["pass"] and not state["pass"]["is_complete"]
    except (KeyError, TypeError, ValueError) as error:
        raise CheckpointError(
            f"this is not what a DataLoader's state_dict() gave: {error!r}"
        ) from None
    if is_under_way and state["samples"] != _size_of(loader):
        raise CheckpointError(
            f"the state is from the middle of an epoch of {state['samples']} samples, and this "
            f"dataset has {_size_of(loader)}"
        )
    return copy.deepcopy(state)
