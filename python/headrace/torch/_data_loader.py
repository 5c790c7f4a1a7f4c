"""A DataLoader that takes the place of PyTorch's."""

import copy
import functools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import torch
from torch.utils import data

from headrace import Error, Profile
from headrace._options import Pool
from headrace._preview import Preview
from headrace._workers.seeding import generators_restored
from headrace.torch import _lightning
from headrace.torch._accelerate import Rebuildable
from headrace.torch._engine import options_of
from headrace.torch._fetching import key_of
from headrace.torch._generators import Generators
from headrace.torch._passes import Engines, Pass
from headrace.torch._progress import Progress, chain_of
from headrace.torch._route import choose_route, explain
from headrace.torch._samplers import Chain, InOrder, Shuffled

if TYPE_CHECKING:
    from typing_extensions import Self

OWN_OPTIONS = (
    "on_error",
    "max_errors",
    "nodes",
    "key_file",
    "node_wait",
    "audit_share",
    "threads",
    "memory_budget_bytes",
    "cache_dir",
    "native",
)


class DataLoader(Rebuildable, data.DataLoader):  # type: ignore[misc]
    """Takes the arguments of `torch.utils.data.DataLoader`, and gives the same batches.

    It reads torchvision's image folders and runs their transforms in C++, as far as the result is
    known to be the same. All other Python runs in `num_workers` processes. `explain()` says which
    is which. Each sample's random draws follow from PyTorch's seed and its place in the pass, so
    the batches are the same for any number of workers.

    `on_error` may be "skip" or "replace", for up to `max_errors` bad samples in a pass. `nodes`,
    `key_file`, `node_wait`, `audit_share`, `memory_budget_bytes` and `cache_dir` are a pipeline's.
    `threads` is for the native work, and by default `num_workers`. `native=False` leaves all to
    Python.
    """

    # Lightning rebuilds a loader from this signature, and from the attributes of the same names.
    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        on_error: str = "fail",
        max_errors: int | None = None,
        nodes: str | Sequence[str] | Pool | None = None,
        key_file: str | os.PathLike[str] | None = None,
        node_wait: float = 30,
        audit_share: float | None = None,
        threads: int | None = None,
        memory_budget_bytes: int | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        native: bool = True,
        **keywords: Any,
    ) -> None:
        is_iterable = isinstance(dataset, data.IterableDataset)
        if sampler is None and batch_sampler is None and not is_iterable:
            sampler = Shuffled(dataset, generator=generator) if shuffle else InOrder(dataset)
            shuffle = None
        super().__init__(
            dataset,
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            **keywords,
        )
        self.on_error = str(on_error).lower()
        self.max_errors = max_errors
        self.nodes = nodes
        self.key_file = key_file
        self.node_wait = node_wait
        self.audit_share = audit_share
        self.threads = threads
        self.memory_budget_bytes = memory_budget_bytes
        self.cache_dir = cache_dir
        self.native = native
        options_of(self)
        if is_iterable and (nodes or self.on_error != "fail"):
            raise ValueError(
                "an iterable dataset has no samples to ask for by index, so it takes neither nodes "
                "nor on_error"
            )
        self.passed_over: dict[int | str, str] = {}  # Why each bad sample was, by its index.
        self._progress = Progress()
        self._engines = Engines()
        if _lightning.is_rebuilding():
            self._progress.history.follows_epochs = True
            is_shared_out = type(sampler) is data.DistributedSampler and chain_of(self).is_plain
            self._progress.drops_padding = is_shared_out and not self.sampler.shuffle

    def _is_data_pipe(self) -> bool:
        return isinstance(self.dataset, data.IterDataPipe | data.MapDataPipe)

    def __iter__(self) -> Iterator[Any]:
        if self._is_data_pipe():  # Only PyTorch knows how they are shared out and seeded.
            steps: Iterator[Any] = super().__iter__()
            return steps
        if not (self.prefetch_factor > 0 if self.num_workers else self.timeout == 0):
            raise AssertionError("timeout needs workers, and workers a prefetch_factor above 0")
        return Pass(self)

    def explain(self) -> str:
        """Says what runs natively, what in Python, and why."""
        if self._is_data_pipe():
            return "PyTorch's own DataLoader runs it, since the dataset is a DataPipe."
        return explain(self, choose_route(self))

    def set_epoch(self, epoch: int) -> None:
        """Tells the samplers. The next pass then follows from the epoch and the first seed."""
        epoch, history = operator.index(epoch), self._progress.history
        chain_of(self).set_epoch(epoch)
        if isinstance(self.dataset, data.IterableDataset) and hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(epoch)
        history.follows_epochs, history.epoch, history.passes_in_epoch = True, epoch, 0

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch taken. Any one rank can save it for all."""
        return self._progress.state(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The next pass gives the rest of the saved one."""
        self._progress.load(state, self)

    def profile(self) -> Profile:
        """Where the time has gone. Print it for a table and a verdict."""
        if self._engines.latest is None:
            raise Error("the loader is not running; take some batches, and ask before close")
        return self._engines.latest.profile()

    def preview(self, count: int = 8) -> Preview:
        """Samples of one batch, for a notebook to show. No generator or position changes."""
        other = copy.copy(self)
        other._progress, other._engines = copy.deepcopy(self._progress), Engines()
        generators = Generators(chain_of(self), self.generator)
        before = generators.of_torch() | generators.of_samplers()
        try:
            with generators_restored(), other:
                return Preview(next(iter(other)), count)
        finally:
            generators.restore(before)

    def close(self) -> None:
        """Ends its threads and workers. A later pass starts them again."""
        self._engines.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_after_pass": None}

    def __repr__(self) -> str:
        kinds = " over ".join(type(link).__name__ for link in chain_of(self).links)
        return (
            f"DataLoader({type(self.dataset).__name__}, batch_size={self.batch_size}, "
            f"num_workers={self.num_workers}, order={kinds})\n{self.explain()}"
        )

    def _for_accelerate(self, number: int, processes: int) -> "DataLoader":
        history, chain = self._progress.history, chain_of(self)
        history.follows_epochs, self._progress.number_in_accelerator = True, number
        if history.first_draw is None:
            # A resumed Trainer restores the generator before the first pass, but after this.
            state = (self.generator or torch.default_generator).get_state().numpy().tobytes()
            history.first_draw = key_of(state, number)
        if processes == 1 or not chain.is_plain or chain.shard[1] == 1:
            return self
        # Accelerate shares the batches out, so the sampler must not do that too.
        sampler, batches = chain.links[-1], chain.source
        whole = data.DistributedSampler(self.dataset, 1, 0, sampler.shuffle, sampler.seed)
        other: Any = copy.copy(self)
        batches = data.BatchSampler(whole, batches.batch_size, batches.drop_last)
        vars(other).update(sampler=whole, batch_sampler=batches)
        return cast(DataLoader, other)

    def _rebuilt(self, dataset: Any, keywords: dict[str, Any]) -> "DataLoader":
        other = DataLoader(
            dataset, **keywords, **{name: getattr(self, name) for name in OWN_OPTIONS}
        )
        other._progress, other._engines = self._progress, self._engines
        other.passed_over, other._after_pass = self.passed_over, self._after_pass
        # Accelerate tells the epoch only to samplers that lie at most two wrappers deep.
        wrapper = other.batch_sampler
        if type(wrapper).__module__.startswith("accelerate") and not hasattr(wrapper, "set_epoch"):
            wrapper.set_epoch = functools.partial(Chain.set_epoch, Chain(wrapper.batch_sampler))
        return other

    def _epoch_state(self) -> dict[str, Any]:
        course, history = self._progress.course, self._progress.history.saved()
        if course is not None and course.has_ended:
            history |= {"epoch": (course.history["epoch"] or 0) + 1, "passes_in_epoch": 0}
        elif course is not None:
            history = course.history
        generator = getattr(chain_of(self).own, "generator", None)
        order_seed = None if generator is None else str(generator.initial_seed())
        return {"epoch": history["epoch"] or 0, "history": history, "order_seed": order_seed}

    def _load_epoch_state(self, state: dict[str, Any]) -> None:
        self._progress.course = None
        self._progress.history.load(state["history"])
        generator = getattr(chain_of(self).own, "generator", None)
        if generator is not None and state["order_seed"] is not None:
            generator.manual_seed(int(state["order_seed"]))
