"""The orders for the batches of one pass, and how a pass resumes."""

import dataclasses
import hashlib
import itertools
import numbers
import warnings
from collections.abc import Iterator
from typing import Any

from headrace import CheckpointError
from headrace._workers.seeding import generators_restored
from headrace.torch._fetching import Order
from headrace.torch._generators import Generators, States
from headrace.torch._samplers import Chain, WholeOrder, without_padding


class SampledOrders:
    """Orders from a sampler.

    A pass resumes in one of two ways. If its whole order is known, the rest is shared out afresh,
    among any number of ranks. Otherwise the sampler runs again, with the generators as they were,
    and its first batches are dropped.
    """

    def __init__(self, chain: Chain, generators: Generators, is_batched: bool) -> None:
        self.seed = 0
        self.drops_padding = False
        self._chain = chain
        self._generators = generators
        self._is_batched = is_batched
        self._rank, self._world = chain.shard
        self._batches: Iterator[Any] = iter(())
        # The generators that the sampler used when it was opened, and for its first batch.
        self._at_opening: States = {}
        self._at_first_batch: States = {}
        self._whole: WholeOrder | None = None
        self._is_reshared = False  # Its batches are no longer those that the sampler gives.
        self.is_primed = False
        self._next_place = 0  # Both count the samples of all ranks.
        self._consumed = 0
        self._taken = 0
        self._digest = ""  # Of the indices taken.

    def open(self) -> None:
        self._at_opening = self._generators.of_samplers()
        with self._generators.noting(self._at_opening):
            # Some samplers are their own iterators, and would begin again at each `iter`.
            self._batches = (item for item in self._chain.source)

    def prime(self) -> None:
        """Takes the first batch from the sampler, which is when most samplers draw."""
        self.is_primed = True
        with self._generators.noting(self._at_first_batch):
            first = list(itertools.islice(self._batches, 1))
        self._batches = itertools.chain(first, self._batches)
        self._whole = self._chain.whole_order()
        if self.drops_padding:
            self._batches = without_padding(self._chain, self._batches)
        self._pass_over(self._chain.skipped)

    @property
    def generators_used(self) -> set[str]:
        return {*self._at_opening, *self._at_first_batch}

    def _pass_over(self, count: int) -> None:
        for _ in range(count):
            if (order := self.pull()) is not None:
                self.note_taken(order[0], 0)

    def pull(self) -> tuple[Order, int] | None:
        """Returns the next order with the number of its worker, or nothing at the end."""
        for item in self._batches:
            indices = list(item) if self._is_batched else [item]
            start, self._next_place = (
                self._next_place,
                self._next_place + len(indices) * self._world,
            )
            places = range(start + self._rank, self._next_place, self._world)
            return Order(self.seed, places, indices), 0
        return None

    def note_taken(self, order: Order, worker: int) -> None:
        self._taken += 1
        self._consumed = order.places.stop
        if self._whole is None:
            known = [int(index) for index in order.indices if isinstance(index, numbers.Integral)]
            self._digest = hashlib.blake2b(
                f"{self._digest}{known}".encode(), digest_size=8
            ).hexdigest()

    def may_be_at_end(self) -> bool:
        """By the sampler's length, so that it is not asked ahead of its time."""
        source = self._chain.source
        try:
            return self._is_reshared or self._taken >= len(source)
        except (TypeError, NotImplementedError):
            return False

    def note_end(self, worker: int) -> None:
        raise AssertionError("only an iterable dataset ends by itself")

    def state(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "shard": [self._rank, self._world],
            "taken": self._taken,
            "consumed": self._consumed,
            "digest": self._digest,
            "whole": self._whole and dataclasses.asdict(self._whole),
            "is_reshared": self._is_reshared,
            "generators": [self._at_opening, self._at_first_batch],
        }

    def resume(self, saved: dict[str, Any], shares_draws: bool) -> None:
        """Without `shares_draws`, the state is that of a rank with an order of its own."""
        if shares_draws:
            self.seed = saved["seed"]
        if saved["whole"] and shares_draws and self._chain.is_plain:
            self._whole, self.is_primed, self._is_reshared = (
                WholeOrder(**saved["whole"]),
                True,
                True,
            )
            self._next_place = self._consumed = saved["consumed"]
            self._taken = saved["taken"]
            self._batches = self._whole.batches(self._chain, self._consumed)
            return
        if saved["shard"][1] != self._world or (saved["is_reshared"] and shares_draws):
            raise CheckpointError(
                f"the state was saved in the middle of an epoch on {saved['shard'][1]} ranks, and "
                f"this sampler cannot share its rest among {self._world}; use shuffle or a "
                "DistributedSampler, or resume from the end of an epoch"
            )
        self._replay(saved, saved["generators"] if shares_draws else [{}, {}])
        is_same_rank = saved["shard"][0] == self._rank and shares_draws and not saved["whole"]
        if is_same_rank and self._digest != saved["digest"]:
            warnings.warn(
                "the sampler does not repeat the order that the state was saved in, so the rest of "
                "this epoch repeats some samples and misses others. Keep the batch size, and let "
                "the sampler draw its order at once, or give it state_dict and load_state_dict",
                RuntimeWarning,
                stacklevel=2,
            )

    def _replay(self, saved: dict[str, Any], states: list[States]) -> None:
        with generators_restored():
            self._generators.restore(states[0])
            self.open()
            self._generators.restore(states[1])
            self.prime()
            self._pass_over(saved["taken"] - self._taken)


class StreamedOrders:
    """Orders for an iterable dataset: the workers take turns, until each has reached its end."""

    def __init__(self, workers: int, batch_size: int) -> None:
        self.seed = 0
        self._batch_size = batch_size
        self._taken = [0] * max(1, workers)
        self._asked = list(self._taken)
        self._active = list(range(len(self._taken)))
        self._last_worker = 0
        self.is_primed = True

    def open(self) -> None:
        """The workers open the dataset."""

    def prime(self) -> None:
        """Nothing is drawn here."""

    def pull(self) -> tuple[Order, int] | None:
        if not self._active:
            return None
        worker = min(self._active, key=self._asked.__getitem__)
        number = self._asked[worker]
        self._asked[worker] += 1
        return Order(self.seed, range(number, number + self._batch_size), []), worker

    def note_taken(self, order: Order, worker: int) -> None:
        self._taken[worker] += 1
        self._last_worker = worker

    def may_be_at_end(self) -> bool:
        return False

    def note_end(self, worker: int) -> None:
        if worker in self._active:
            self._active.remove(worker)

    def state(self, is_one_behind: bool = False) -> dict[str, Any]:
        taken = list(self._taken)
        taken[self._last_worker] = max(0, taken[self._last_worker] - is_one_behind)
        return {"seed": self.seed, "taken": taken, "batch_size": self._batch_size}

    def resume(self, saved: dict[str, Any], shares_draws: bool) -> None:
        if (len(saved["taken"]), saved["batch_size"]) != (len(self._taken), self._batch_size):
            raise CheckpointError(
                f"the state was saved with {len(saved['taken'])} workers and batches of "
                f"{saved['batch_size']}, and an iterable dataset can resume only with the same"
            )
        if shares_draws:
            self.seed = saved["seed"]
        self._taken, self._asked = list(saved["taken"]), list(saved["taken"])
