"""What can be known of a sampler, and the DataLoader's own two."""

import dataclasses
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler, SequentialSampler

INNER_SAMPLERS = ("batch_sampler", "_batch_sampler", "sampler")
MOST_WRAPPERS = 16


def draw_seed(generator: Any = None) -> int:
    """As PyTorch draws it, so that the same seed gives the same order."""
    return int(torch.empty((), dtype=torch.int64).random_(generator=generator).item())


def _permutation(size: int, seed: int) -> list[int]:
    order: list[int] = torch.randperm(size, generator=torch.Generator().manual_seed(seed)).tolist()
    return order


class InOrder(SequentialSampler):  # type: ignore[misc]
    """Lightning and Accelerate tell the epoch only to a sampler, so this one listens."""

    epoch: int | None = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


class Shuffled(RandomSampler):  # type: ignore[misc]
    """PyTorch's order, until it is told an epoch. From then on its loader gives it a seed."""

    epoch: int | None = None
    given_seed: int | None = None
    last_seed: int | None = None  # Of the latest order, unless that came from `generator`.

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        seed, self.given_seed = self.given_seed, None
        if seed is None and self.generator is None:
            seed = draw_seed()
        self.last_seed = seed
        yield from super().__iter__() if seed is None else _permutation(len(self.data_source), seed)


def is_accelerates(value: Any, name: str) -> bool:
    return (type(value).__module__, type(value).__name__) == ("accelerate.data_loader", name)


class Chain:
    """A loader's source of indices, with all the samplers that it wraps."""

    def __init__(self, outermost: Any) -> None:
        self.skipped = 0  # Batches that Accelerate's `skip_first_batches` leaves out.
        while is_accelerates(outermost, "SkipBatchSampler"):
            self.skipped += outermost.skip_batches
            outermost = outermost.batch_sampler
        self.source = outermost
        self.links: list[Any] = []
        link = outermost
        while link is not None and len(self.links) < MOST_WRAPPERS:
            self.links.append(link)
            inner = (getattr(link, name, None) for name in INNER_SAMPLERS)
            link = next((found for found in inner if found is not None), None)

    @property
    def epoch(self) -> int | None:
        epochs = (getattr(link, "epoch", None) for link in self.links if hasattr(link, "set_epoch"))
        return next((epoch for epoch in epochs if isinstance(epoch, int)), None)

    def set_epoch(self, epoch: int) -> None:
        for link in self.links:
            if hasattr(link, "set_epoch"):
                link.set_epoch(epoch)

    @property
    def shard(self) -> tuple[int, int]:
        """This rank and the number of ranks, as far as the samplers tell."""
        for link in self.links:
            for names in (("process_index", "num_processes"), ("rank", "num_replicas")):
                rank, world = (getattr(link, name, None) for name in names)
                if isinstance(rank, int) and isinstance(world, int):
                    return rank, world
        return 0, 1

    @property
    def own(self) -> Any:
        """The DataLoader's own sampler, if that is what it has."""
        return self.links[-1] if type(self.links[-1]) in (InOrder, Shuffled) else None

    @property
    def is_foreseeable(self) -> bool:
        """False if a sampler is the user's, and so may choose by what the last batch brought."""
        packages = {type(link).__module__.partition(".")[0] for link in self.links}
        return packages <= {"accelerate", "builtins", "headrace", "lightning", "torch"} and not any(
            isinstance(link, Iterator) for link in self.links
        )

    @property
    def is_plain(self) -> bool:
        """Whether it only cuts one known order into this rank's batches."""
        kinds = [type(link) for link in self.links]
        return kinds[:-1] == [BatchSampler] and kinds[-1] in (InOrder, Shuffled, DistributedSampler)

    def whole_order(self) -> "WholeOrder | None":
        """Of the pass that has just begun."""
        sampler = self.links[-1]
        if not self.is_plain:
            return None
        if type(sampler) is DistributedSampler:
            seed = sampler.seed + sampler.epoch if sampler.shuffle else None
            return WholeOrder(len(sampler.dataset), seed)
        if type(sampler) is InOrder:
            return WholeOrder(len(sampler), None)
        return None if sampler.last_seed is None else WholeOrder(len(sampler), sampler.last_seed)


@dataclasses.dataclass
class WholeOrder:
    """The order of a pass over all ranks. It lets any number of ranks share the rest."""

    size: int
    seed: int | None  # None for the dataset's own order.

    def batches(self, chain: Chain, consumed: int) -> Iterator[list[int]]:
        """What `chain` would give if the order began after its first `consumed` places."""
        order = list(range(self.size)) if self.seed is None else _permutation(self.size, self.seed)
        rest, (rank, world) = order[consumed:], chain.shard
        if getattr(chain.links[-1], "drop_last", False):
            del rest[len(rest) // world * world :]
        rest += itertools.islice(itertools.cycle(order), -len(rest) % world)
        yield from BatchSampler(rest[rank::world], chain.source.batch_size, chain.source.drop_last)


def without_padding(chain: Chain, batches: Iterator[list[int]]) -> Iterator[list[int]]:
    """Leaves out the sample that DistributedSampler repeats to even the ranks out.

    The number of batches stays the same, since the ranks may meet in each step. So if the repeat
    is alone in its batch, a sample of the batch before it takes its place.
    """
    sampler, (rank, world) = chain.links[-1], chain.shard
    listed = list(batches)
    is_padded = rank + world * (len(sampler) - 1) >= len(sampler.dataset)
    if is_padded and listed and not chain.source.drop_last:
        if len(listed[-1]) > 1:
            listed[-1].pop()
        elif len(listed) > 1 and len(listed[-2]) > 1:
            listed[-1] = [listed[-2].pop()]
        else:
            warnings.warn(
                f"sample {listed[-1][0]} is evaluated twice, since rank {rank} would otherwise "
                "take one step fewer than another rank. To count each sample once, evaluate on "
                "one device, or with batches of two or more on each rank",
                RuntimeWarning,
                stacklevel=2,
            )
    return iter(listed)
