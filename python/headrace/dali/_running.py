"""Runs the graph of a DALI program. Readers choose the steps, or else external sources do."""

import collections
import contextlib
import dataclasses
import datetime
import functools
from collections.abc import Iterator
from typing import Any

from headrace import Batch, CheckpointError, _core, fn
from headrace import Pipeline as Engine
from headrace._context import current
from headrace._faults import error_for
from headrace._graphs import Definition
from headrace._options import Options
from headrace._run import Run
from headrace.dali._graph import (
    Call,
    DataNode,
    Lowering,
    NotSupported,
    Side,
    calls_behind,
    nodes_in,
)
from headrace.dali._operators.readers import order_of
from headrace.dali._sources import ExternalSource, feed_name, tensors_of

PATIENCE = datetime.timedelta(milliseconds=50)  # Between looks at Ctrl-C.


class NoDataYet(Exception):
    """A type must be learned from a source that has not been fed."""


def definition_of(outputs: list[Any], sinks: list[Any], inside: Side | None = None) -> Definition:
    def define() -> dict[str, Any]:
        lowering = Lowering([outputs, sinks], inside)
        return {str(place): lowering.lowered(value) for place, value in enumerate(outputs)}

    return Definition(functools.partial(define))


def readers_among(calls: list[Call]) -> list[Call]:
    return [made for made in calls if "readers." in made.op]


def sources_among(calls: list[Call]) -> list[Call]:
    return [made for made in calls if isinstance(made.value, ExternalSource)]


def check_gpu(calls: list[Call], options: Options) -> None:
    """Has the engine open the GPU for the first call that needs one, and say why it cannot."""

    def define(made: Call) -> Any:
        current().frames = made.frames
        return fn.copy(0, device="gpu", name=made.op)

    for made in [made for made in calls if made.device == "gpu"][:1]:
        local = Options(gpu_index=options.gpu_index, threads=1)
        with Engine(Definition(functools.partial(define, made)), local) as probe:
            probe._cursor.started()


class Reading:
    """The steps of a graph without external sources, epoch after epoch."""

    def __init__(self, definition: Definition, options: Options) -> None:
        self.engine = Engine(definition, options)
        self._steps: Iterator[Any] | None = None

    @property
    def order(self) -> "Reading":
        return self

    def next(self) -> list[Batch] | None:
        """Nothing at the end of each epoch."""
        if self._steps is None:
            self._steps = iter(self.engine)
        if (step := next(self._steps, None)) is None:
            self._steps = None
            return None
        return list(step.values())

    def end_epochs_by(self, last_batch: str) -> None:
        if last_batch != self.engine.options.last_batch:
            self.engine._cursor.close()
            self.engine._cursor.bind({"last_batch": last_batch}, None)
            self._steps = None

    def dataset_size(self) -> int:
        return int(self.engine._cursor.started().core.dataset_size or 0)

    def is_shorter_than_a_batch(self) -> bool:
        options = self.engine.options
        return (options.shard or (0, 1))[1] == 1 and 0 < self.dataset_size() < options.batch_size

    def reset(self) -> None:
        """Only external sources wait for this."""

    def state(self) -> dict[str, Any]:
        return self.engine.state_dict()

    def load(self, state: dict[str, Any]) -> None:
        self.engine.load_state_dict(state)
        self._steps = None

    def close(self) -> None:
        self.engine.close()
        self._steps = None


def submitted(run: Run, epoch: int, ids: list[int], feeds: dict[str, list[Any]]) -> int:
    core: Any = run.core
    with run._translating():
        return int(core.submit(epoch, ids, feeds))


def taken(run: Run, ticket: int) -> list[Any]:
    core: Any = run.core
    with run._translating():
        while (outputs := core.take(ticket, PATIENCE)) is None:
            pass
    return list(outputs)


def checked(run: Run, outputs: list[Any]) -> list[Batch]:
    with run._translating():
        for fault in (fault for held in outputs for fault in held.faults.values()):
            raise error_for(fault)
    return [Batch(held) for held in outputs]


def _next_of(source: Call) -> Any:
    try:
        return source.value.take()
    except NotSupported as error:
        raise source.refusal(str(error)) from None


class Feeding:
    """The steps of a graph with external sources, which are called here, a few steps ahead."""

    def __init__(self, outputs: list[Any], sinks: list[Any], options: Options, depth: int) -> None:
        calls = calls_behind([outputs, sinks])
        self._definition = definition_of(outputs, sinks)
        self._options, self._depth = options, depth
        self._calls = sources_among(calls)
        self._sources: list[ExternalSource] = [made.value for made in self._calls]
        if options.on_error != "fail":
            raise self._calls[0].refusal(
                "on_error needs headrace.fn.external_source, in headrace.pipeline"
            )
        # The readers only look up the samples that they are asked for, which this chooses.
        self.order: Reading | None = None
        if readers := readers_among(calls):
            fixed = {
                key: value for key, value in readers[0].keywords.items() if not nodes_in(value)
            }
            counting = Reading(
                definition_of([DataNode(dataclasses.replace(readers[0], keywords=fixed))], []),
                options,
            )
            arguments = {"count": counting.dataset_size(), **order_of(readers[0].keywords)}
            counting.close()
            define = functools.partial(lambda: {"id": fn.readers.range(**arguments)})
            self.order = Reading(Definition(define), options.changed({"nodes": None, "threads": 1}))
        self.run: Run | None = None
        for source in self._sources:
            source.batch_size = options.batch_size
        self._fed = 0  # The steps since the sources began their epoch.
        # Each is a ticket, or nothing for the end of the readers' epoch, and the state after it.
        self._pending: collections.deque[tuple[int | None, Any]] = collections.deque()
        self._state = self._state_now()
        self._has_ended = False

    def check(self) -> None:
        """Defines the graph now if its types can be known. It may take a source's first batch."""
        if all(source.knows_its_types or self._fetch(source) for source in self._sources):
            with contextlib.suppress(NoDataYet):
                self._definition.graph()

    def _fetch(self, source: ExternalSource) -> bool:
        try:
            return source.fetch()
        except StopIteration:
            self._has_ended = True
            return False

    def _submit(self) -> bool:
        if self._has_ended or not all(
            [*map(self._fetch, self._sources)]
        ):  # Each must meet its own end.
            return False
        if self.run is None:
            graph = self._definition.graph().sized(self._options.batch_size, self._options.seed)
            notes, options = self._definition.notes, self._options
            self.run = Run.of_graph(graph, notes, options.for_core(), options, _core.FedRun)
        sizes = {len(samples) for source in self._sources for samples in source.waiting[0]}
        if len(sizes) > 1 or not 0 < min(sizes) <= self._options.batch_size:
            raise self._calls[0].refusal(
                "the sources must give batches of one size, from 1 to "
                f"{self._options.batch_size}, not {sorted(sizes)}"
            )
        epoch, first = self._sources[0].epoch, self._fed * self._options.batch_size
        ids = list(range(first, first + min(sizes)))
        if self.order is not None:
            if (step := self.order.next()) is None:
                self._pending.append((None, self._state_now()))
                return True
            if min(sizes) < self._options.batch_size:
                raise self._calls[0].refusal("beside a reader, a source must give whole batches")
            epoch, ids = step[0].epoch, step[0].sample_ids
        feeds = {
            f"{feed_name(made)}.{output}": tensors_of(samples[: len(ids)])
            for made in self._calls
            for output, samples in enumerate(_next_of(made))
        }
        self._fed += 1
        self._pending.append((submitted(self.run, epoch, ids, feeds), self._state_now()))
        return True

    def next(self) -> list[Batch] | None:
        """Raises StopIteration once a source has, until `reset`."""
        if not self._pending:
            for source in self._sources:
                source.repeat_last()
        while len(self._pending) < self._depth and self._submit():
            pass
        if not self._pending:
            if self._has_ended:
                raise StopIteration
            hungry = next(made for made in self._calls if not made.value.waiting)
            raise hungry.refusal("it has no data; call feed_input before each run")
        assert self.run is not None
        ticket = self._pending[0][0]
        outputs = None if ticket is None else taken(self.run, ticket)
        _, self._state = self._pending.popleft()
        return None if outputs is None else checked(self.run, outputs)

    def reset(self) -> None:
        if not self._pending:
            self._submit()  # The end may be next.
        if self._has_ended and not self._pending:
            for source in self._sources:
                source.begin_epoch()
            self._has_ended, self._fed = False, 0
            self._state = self._state_now()

    def _state_now(self) -> dict[str, Any]:
        order = self.order and self.order.state()
        return {"epoch": self._sources[0].epoch, "fed": self._fed, "order": order}

    def state(self) -> dict[str, Any]:
        for made in self._calls:
            if not made.value.is_indexed:
                raise made.refusal(
                    "only a function of SampleInfo, BatchInfo or the iteration can be in a "
                    "checkpoint"
                )
        return self._state

    def load(self, state: dict[str, Any]) -> None:
        if "fed" not in state or (state["order"] is None) != (self.order is None):
            raise CheckpointError("the checkpoint is of a pipeline with other readers or sources")
        for source in self._sources:
            source.epoch, source.iteration = state["epoch"], state["fed"]
        if self.order is not None:
            self.order.load(state["order"])
        self._fed, self._state = state["fed"], state

    def close(self) -> None:
        for part in (self.run, self.order, *self._sources):
            if part is not None:
                part.close()
