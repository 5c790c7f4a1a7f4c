"""DALI's external sources: calls them as DALI does, and gives their data a batch at a time."""

import collections
import inspect
import multiprocessing
from collections.abc import Iterator
from concurrent import futures
from typing import Any

from headrace import _core
from headrace._batch import elements_of
from headrace._definition import call
from headrace.dali._graph import Call, DataNode, NotSupported
from headrace.dali._operators.registry import HINTS, dtype_name, spec
from headrace.dali.types import BatchInfo, SampleInfo

Samples = list[list[Any]]  # For each output, the elements of each sample.
_in_worker: list[Any] = []


def _call_in_worker(argument: Any) -> Any:
    return _in_worker[0](argument)


def _keep_in_worker(source: Any) -> None:
    _in_worker.append(source)


def _copied(sample: Any) -> Any:
    """A source may write its next sample into the same memory."""
    if hasattr(sample, "detach"):
        sample = sample.detach().cpu()
    dtype, shape, data = elements_of(sample)
    return dtype, shape, data.copy()


class ExternalSource:
    def __init__(self, source: Any, outputs: int | None, keywords: dict[str, Any]) -> None:
        self.source, self.outputs = source, outputs
        self.is_parallel = bool(keywords.pop("parallel", False))
        self._by_batch = keywords.pop("batch", not self.is_parallel)
        self._wants_info = keywords.pop("batch_info", False)
        self._repeats_last = keywords.pop("repeat_last", False)
        cycle = keywords.pop("cycle", False)
        self._cycle = {True: "quiet", False: "no"}.get(cycle, cycle)
        self._declared = {key: keywords.pop(key, None) for key in ("dtype", "ndim", "layout")}
        if unknown := keywords.keys() - HINTS:
            raise NotSupported(f"unknown argument '{min(unknown)}'")
        if self._cycle not in ("no", "quiet", "raise"):
            raise NotSupported(f"'cycle' must be no, quiet or raise, not {cycle!r}")
        self._is_function = (
            callable(source)
            and not hasattr(source, "__iter__")
            and not inspect.isgeneratorfunction(source)
        )
        if self._cycle != "no" and (self._is_function or inspect.isgenerator(source)):
            raise NotSupported("'cycle' needs a collection or a generator function, to start again")
        self.is_indexed = self._is_function and any(
            parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
            for parameter in inspect.signature(source).parameters.values()
        )
        self.epoch = self.iteration = self.batch_size = 0
        self.waiting: collections.deque[Samples] = collections.deque()
        self._last: Samples | None = None
        self._items: Iterator[Any] | None = None
        self._workers: futures.Executor | None = None
        self._asked: dict[Any, futures.Future[Any]] = {}
        self._ahead = 0
        self._kinds: list[tuple[str, int]] = []  # The type and the rank of each output.

    def start_workers(self, count: int, method: str) -> None:
        """Only a function of the index can be shared out. Other sources stay in this process."""
        if self.is_parallel and self.is_indexed and count > 0 and self._workers is None:
            context = multiprocessing.get_context(method)
            self._workers = futures.ProcessPoolExecutor(
                count, context, _keep_in_worker, (self.source,)
            )
            self._ahead = count if self._by_batch else 1
            self._workers.submit(int).result()  # They are forked before the engine has threads.

    def close(self) -> None:
        if self._workers:
            self._workers.shutdown(wait=False, cancel_futures=True)

    def feed(self, data: Any, layout: str | None) -> None:
        if self.source is not None:
            raise RuntimeError("an external source that has a `source` cannot be fed")
        self._declared["layout"] = self._declared["layout"] or layout
        self._keep([data])

    def _keep(self, batches: list[Any]) -> None:
        if all(hasattr(batch, "is_dense_tensor") for batch in batches):
            self._declared["layout"] = self._declared["layout"] or [
                batch.layout() for batch in batches
            ]
        self.waiting.append([[*map(_copied, batch)] for batch in batches])

    def fetch(self) -> bool:
        """Sees that a batch is waiting. False if it must be fed first. May raise StopIteration."""
        if not self.waiting and self.source is not None:
            arguments = self._arguments(self.iteration)
            self._ask_ahead()
            if self._by_batch:
                self._keep(self._parts(self._item(arguments[0])))
            else:
                rows = [[*map(_copied, self._parts(self._item(each)))] for each in arguments]
                self.waiting.append([*map(list, zip(*rows, strict=True))])
            self.iteration += 1
        return bool(self.waiting)

    def repeat_last(self) -> None:
        if self._repeats_last and self._last is not None and not self.waiting:
            self.waiting.append(self._last)

    def take(self) -> Samples:
        """Refuses a sample that is not of the kind which the graph was built for."""
        self._last = self.waiting.popleft()
        for samples, (dtype, rank) in zip(self._last, self._kinds, strict=True):
            for number, (found, shape, _) in enumerate(samples):
                if (found, len(shape)) != (dtype, rank):
                    raise NotSupported(
                        f"its samples must be {dtype} with {rank} axes, but sample {number} of "
                        f"this batch is {found}{list(shape)}"
                    )
        return self._last

    def begin_epoch(self) -> None:
        self.epoch, self.iteration = self.epoch + 1, 0
        self._asked.clear()
        if self.source is not None:
            self.waiting.clear()  # It lay beyond the end of another source.

    def _parts(self, item: Any) -> list[Any]:
        if self.outputs is None:
            return [item]
        if len(item) != self.outputs:
            raise RuntimeError(
                f"the source gave {len(item)} values where num_outputs is {self.outputs}"
            )
        return list(item)

    def _arguments(self, iteration: int) -> list[Any]:
        if self._by_batch:
            return [BatchInfo(iteration, self.epoch) if self._wants_info else iteration]
        size = self.batch_size
        return [
            SampleInfo(iteration * size + index, index, iteration, self.epoch)
            for index in range(size)
        ]

    def _ask_ahead(self) -> None:
        if self._workers is None:
            return
        for iteration in range(self.iteration, self.iteration + self._ahead + 1):
            for argument in self._arguments(iteration):
                if argument not in self._asked:
                    self._asked[argument] = self._workers.submit(_call_in_worker, argument)

    def _item(self, argument: Any) -> Any:
        if self._workers:
            return self._asked.pop(argument).result()
        if self._is_function:
            return self.source(argument) if self.is_indexed else self.source()
        try:
            return next(self._opened())
        except StopIteration:
            if self._cycle != "no":
                self._items = None
            if self._cycle != "quiet":
                raise
        return next(self._opened())

    def _opened(self) -> Iterator[Any]:
        if self._items is None:
            is_generator = inspect.isgeneratorfunction(self.source)
            self._items = iter(self.source() if is_generator else self.source)
        return self._items

    def _declared_for(self, key: str, output: int) -> Any:
        value = self._declared[key]
        return [*value, None][min(output, len(value))] if isinstance(value, list | tuple) else value

    @property
    def knows_its_types(self) -> bool:
        has_rank = self._declared["ndim"] is not None or bool(self._declared["layout"])
        return bool(self.waiting) or (self._declared["dtype"] is not None and has_rank)

    def lower(self, name: str) -> tuple[Any, ...]:
        nodes, self._kinds = [], []
        for output in range(self.outputs or 1):
            dtype, rank, layout = (self._declared_for(key, output) for key in self._declared)
            if self.waiting and self.waiting[0][output]:
                found, shape, _ = self.waiting[0][output][0]
                dtype, rank = (
                    found if dtype is None else dtype,
                    len(shape) if rank is None else rank,
                )
            arguments = {
                "dtype": dtype_name(dtype),
                "ndim": rank,
                "layout": layout,
                "name": f"{name}.{output}",
            }
            nodes.append(call("feed", [], list(arguments.items())))
            self._kinds.append((spec(nodes[-1]).dtype, len(spec(nodes[-1]).shape)))
        return tuple(nodes)


def external_source(
    source: Any = None,
    num_outputs: int | None = None,
    *,
    name: str | None = None,
    device: str = "cpu",
    **keywords: Any,
) -> Any:
    """Data from Python, by batch or by sample, or else from `Pipeline.feed_input`."""
    made = Call("external_source", lambda: made.value.lower(feed_name(made)), (), {}, device, name)
    made.branch = None  # As in DALI, it gives a whole batch wherever it is written.
    try:
        given = {key: value for key, value in keywords.items() if value is not None}
        made.value = ExternalSource(source, num_outputs, given)
    except NotSupported as error:
        raise made.refusal(str(error)) from None
    nodes = [DataNode(made, output) for output in range(num_outputs or 1)]
    return nodes[0] if num_outputs is None else nodes


def feed_name(made: Call) -> str:
    return f"{made.name or made.op}_{made.number}"


def tensors_of(samples: list[Any]) -> list[Any]:
    return [_core.Tensor(elements) for elements in samples]
