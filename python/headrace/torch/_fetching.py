"""Makes one batch in Python: in a worker, on a node, or in the trainer's own process."""

import contextlib
import dataclasses
import hashlib
import numbers
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils.data import IterableDataset, TensorDataset, default_collate
from torch.utils.data._utils import collate, worker

from headrace import _core
from headrace._batch import to_array
from headrace._faults import error_for, owner_of, portable
from headrace._python310 import add_note
from headrace._workers import by_name
from headrace._workers.seeding import PrivateGenerators, Seeder, generators_restored
from headrace.torch import _annotated
from headrace.torch._datasets import describe, locate, parts_of, path_and_target, takes_index_lists
from headrace.torch._packing import LEAST_SHARED_BYTES, Packer, is_dense
from headrace.torch._translation import Remainder

Fault = tuple[_core.FaultOwner, str]

REPLACEMENT_ATTEMPTS = 100
WHOLE_BATCH_MARK = 2**62


def key_of(*parts: object) -> int:
    """56 bits, which the engine takes as a sample's id."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest(), "little")


class Order(NamedTuple):
    """Asks for one batch. Of an iterable dataset, `places` starts at the batch's number."""

    seed: int  # Of the pass.
    places: range  # Where its samples stand in the pass, counted over all ranks.
    indices: list[Any]

    def keys(self) -> list[int]:
        """The place tells repeats of an index apart, and the index ranks that do not say theirs."""
        return [
            key_of(self.seed, place, int(index) if isinstance(index, numbers.Integral) else None)
            for place, index in zip(self.places, self.indices, strict=False)
        ]


@dataclasses.dataclass
class Fetched:
    batch: Any = None
    error: Exception | None = None
    is_past_end: bool = False  # Of this worker's iterable dataset.
    passed_over: list[tuple[Any, str]] = dataclasses.field(default_factory=list)  # Index and cause.


@dataclasses.dataclass
class Fetcher:
    """The program of a DataLoader's workers."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    is_batched: bool
    drop_last: bool = False  # For an iterable dataset.
    on_error: str = "fail"
    remainders: dict[Any, Remainder] = dataclasses.field(default_factory=dict)  # By part.
    worker_init_fn: Callable[[int], None] | None = None
    worker_seed: int = 0

    def _new_seeder(self) -> Seeder:
        # An iterable dataset's workers may rely on drawing alike, to share out one shuffle.
        takes_all = not isinstance(self.dataset, IterableDataset)
        return Seeder([self.dataset, self.collate_fn], takes_all)

    def prepare(self, salts: dict[Any, int] | None = None) -> None:
        """Readies it for `fetch`. A worker's `begin` does this too."""
        self._link: _core.WorkerLink | None = None
        self._killers: dict[int, Fault] = {}
        self._packer: Packer | None = None  # Set while the default collation runs in a worker.
        self._seeder = self._new_seeder()
        self._seeder.salts = self._seeder.read_salts() if salts is None else salts
        self._may_draw = any(
            type(part) not in (TensorDataset, list) for part in parts_of(self.dataset)
        )
        self._pass_seed = self.worker_seed
        self._items: Iterator[Any] | None = None
        self._batches_read = 0
        self._place = 0
        self._private = PrivateGenerators()

    def _seed_worker(self, place: int) -> None:
        Seeder().seed(key_of(self.worker_seed, place))
        random.seed(self.worker_seed + place)
        torch.default_generator.manual_seed(self.worker_seed + place)

    def begin(self, place: int, count: int) -> None:
        seed = self.worker_seed + place
        # PyTorch has no public way to set what `get_worker_info` returns.
        worker._worker_info = worker.WorkerInfo(
            id=place, num_workers=count, seed=seed, dataset=self.dataset
        )
        self._failure: Exception | None = None
        torch.manual_seed(seed)  # Also for the devices.
        self._seed_worker(place)
        salts = None
        try:
            if self.worker_init_fn is not None:
                salts = self._new_seeder().read_salts()  # While all workers are still alike.
                self.worker_init_fn(place)
        except Exception as error:
            self._failure = error
        self.prepare(salts)
        self._place = place
        self._seeder.seed_held(key_of(self.worker_seed, place))
        if collate.default_collate_fn_map.get(torch.Tensor) is collate.collate_tensor_fn:
            collate.default_collate_fn_map[torch.Tensor] = self._stack

    def _stack(self, tensors: Any, **keywords: Any) -> Any:
        """In a worker, PyTorch would stack into a file in /dev/shm, which we would have to copy."""
        first = tensors[0]
        if first.layout != torch.strided or first.is_nested:
            return collate.collate_tensor_fn(tensors, **keywords)  # It says what is wrong.
        is_large = len(tensors) * first.numel() * first.element_size() >= LEAST_SHARED_BYTES
        if self._packer and is_large and all(_are_alike(tensor, first) for tensor in tensors):
            shared = self._packer.empty((len(tensors), *first.shape), first)
            torch.stack(tensors, out=shared)
            return shared
        return torch.stack(tensors)

    def answer(self, link: _core.WorkerLink) -> None:
        """The first input of the first sample is the order. Any others are the native outputs."""
        samples, packer = link.samples, Packer(link)
        self._link, self._killers = link, link.killers
        pickled = to_array(samples[0][2][0]).tobytes()
        if not pickled:  # A node may be sent part of a step, to see whether that crashes it.
            return packer.pack(None)
        images = None
        if self.remainders:
            images = [fault or [*map(to_array, inputs[1:])] for _, _, inputs, fault in samples]
        # A collate_fn of the user's might keep its tensors for the next batch.
        self._packer = packer if self.collate_fn is default_collate else None
        try:
            if self._failure is not None:
                raise self._failure
            packer.pack(self.fetch(by_name.loads(pickled), images))
        except Exception as error:
            if by_name.is_on_node() and owner_of(error) == _core.FaultOwner.machine:
                raise  # Another node may do better.
            Packer(link).pack(Fetched(error=portable(error)))

    def _mark(self, number: int) -> Fault | None:
        """Returns how earlier workers died, if they did so after this mark."""
        if self._link is None:
            return None
        self._link.mark(number)
        return self._killers.get(number)

    def fetch_here(self, order: Order, images: list[Any] | None) -> Fetched:
        """In the trainer's process, whose draws must neither change nor change the dataset's."""
        if not isinstance(self.dataset, IterableDataset):
            with generators_restored(self._seeder.held):
                return self.fetch(order, images)
        with self._private.in_use():
            if self._items is None:
                self._seed_worker(0)
                self._seeder.seed_held(key_of(self.worker_seed, 0))
            return self.fetch(order)

    def fetch(self, order: Order, images: list[Any] | None = None) -> Fetched:
        """`images` has each sample's native outputs, or the fault that came in their place."""
        if isinstance(self.dataset, IterableDataset):
            return self._read_on(order)
        fetched, keys = Fetched(), order.keys()
        samples = self._all_at_once(order.indices, keys)
        if samples is None:
            samples = self._one_by_one(order.indices, keys, images, fetched)
        if killed := self._mark(WHOLE_BATCH_MARK + 1):
            raise error_for((killed[0], f"collating the samples {order.indices}: {killed[1]}"))
        self._seeder.seed(key_of(order.seed, order.places.start))
        fetched.batch = self.collate_fn(samples if self.is_batched else samples[0])
        return fetched

    def _all_at_once(self, indices: list[Any], keys: list[int]) -> Any:
        """Nothing if the samples must be loaded one by one, if only to find the bad one."""
        takes_lists = self.is_batched and indices and takes_index_lists(self.dataset)
        if not takes_lists or self._mark(WHOLE_BATCH_MARK):
            return None
        self._seeder.seed(keys[0])
        try:
            return self.dataset.__getitems__(indices)
        except Exception:
            if self.on_error == "fail":
                raise
            return None

    def _one_by_one(
        self, indices: list[Any], keys: list[int], images: list[Any] | None, fetched: Fetched
    ) -> list[Any]:
        samples = []
        for slot, (index, key) in enumerate(zip(indices, keys, strict=True)):
            try:
                samples.append(self._load(index, key, slot, images and images[slot]))
            except Exception as error:
                if self.on_error == "fail" or owner_of(error) != _core.FaultOwner.sample:
                    raise
                name = describe(self.dataset, index)
                fetched.passed_over.append((index, f"{name}: {type(error).__name__}: {error}"))
                # An empty batch cannot be collated, and ranks must take the same number.
                is_last_hope = not samples and slot + 1 == len(indices)
                if self.on_error == "replace" or is_last_hope:
                    samples.append(self._replacement(key, slot, len(indices)))
        return samples

    def _replacement(self, key: int, slot: int, slots: int) -> Any:
        for attempt in range(1, REPLACEMENT_ATTEMPTS + 1):
            index = key_of(key, attempt, "index") % len(self.dataset)
            try:
                return self._load(index, key_of(key, attempt), slot + attempt * slots, None)
            except Exception as error:
                if owner_of(error) != _core.FaultOwner.sample:
                    raise
                last = error
        raise _core.SampleError(
            f"found no good sample to replace a bad one in {REPLACEMENT_ATTEMPTS} tries"
        ) from last

    def _load(self, index: Any, key: int, mark: int, image: Any) -> Any:
        native_fault = image if isinstance(image, tuple) else None
        if killed := self._mark(mark):
            raise error_for((killed[0], f"{describe(self.dataset, index)}: {killed[1]}"))
        if native_fault and native_fault[0] != _core.FaultOwner.sample:
            raise error_for(native_fault)
        if self._may_draw:
            self._seeder.seed(key)
        try:
            if image is not None and not native_fault:
                return self._finish(index, *image)
            # The dataset has the last word on a file that the operators refuse. It may be able
            # to read it, and otherwise raises the error that the program knows.
            if self.is_batched and takes_index_lists(self.dataset):
                return self.dataset.__getitems__([index])[0]
            return self.dataset[index]
        except StopIteration as error:  # It would pass for the end of the epoch.
            raise RuntimeError(f"{describe(self.dataset, index)} raised StopIteration") from error
        except Exception as error:
            add_note(error, f"While loading {describe(self.dataset, index)}.")
            raise

    def _finish(self, index: Any, pixels: Any, trail: Any = None) -> Any:
        part, inner = locate(self.dataset, index)
        (path, target), remainder = path_and_target(part, inner), self.remainders[part]
        image = remainder.wrapped(pixels)
        if remainder.may_read_metadata():
            from PIL import Image

            # With nodes, the file may not be here.
            with contextlib.suppress(FileNotFoundError), Image.open(path) as file:
                image.info = file.info
        if trail is not None:
            sample = image, _annotated.followed(_annotated.target_of(part, inner), trail)
            for transform in remainder.transforms:
                sample = transform(*sample)
            return sample
        image = remainder.finish(image)
        return image, target if part.target_transform is None else part.target_transform(target)

    def _read_on(self, order: Order) -> Fetched:
        """A new worker, or one that resumes, first reads up to the batch that is asked for."""
        wanted = order.places.start
        if killed := self._mark(WHOLE_BATCH_MARK):
            raise error_for((killed[0], f"batch {wanted} of worker {self._place}: {killed[1]}"))
        begins_again = order.seed != self._pass_seed or wanted < self._batches_read
        if begins_again and self._link:  # The worker is persistent.
            self._pass_seed, self._items = order.seed, None
            self._seeder.seed(key_of(order.seed, self._place))
        if self._items is None:
            self._items, self._batches_read = iter(self.dataset), 0
        packer, self._packer = self._packer, None
        while self._batches_read < wanted:
            with contextlib.suppress(Exception):  # It was raised when that batch was due.
                self._next_batch(self._items, len(order.places))
        self._packer = packer
        return self._next_batch(self._items, len(order.places))

    def _next_batch(self, items: Iterator[Any], size: int) -> Fetched:
        self._batches_read += 1
        samples: list[Any] = []
        # Some datasets are their own iterators, and would begin again at each `iter`.
        with contextlib.suppress(StopIteration):
            while len(samples) < size:
                samples.append(next(items))
        if len(samples) < size:
            self._items = iter(())
        if not samples or (self.drop_last and len(samples) < size):
            return Fetched(is_past_end=True)
        return Fetched(self.collate_fn(samples if self.is_batched else samples[0]))


def _are_alike(tensor: Any, first: Any) -> bool:
    return is_dense(tensor) and (tensor.dtype, tensor.shape) == (first.dtype, first.shape)
