"""Pipelines: defining them, and going through their epochs."""

import functools
import inspect
import json
import operator
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self, overload

from headrace import _core
from headrace._batch import Batch
from headrace._context import Context, Notes
from headrace._definition import operand
from headrace._options import NAMES, Options
from headrace._profile import Profile
from headrace._run import Run

STATE_VERSION = 1

Factory = Callable[..., "Pipeline"]


class Definition:
    """A function with its arguments, or a graph from a file."""

    def __init__(
        self, function: "functools.partial[Any] | None" = None, graph: _core.Graph | None = None
    ) -> None:
        self.function = function
        self.notes = Notes()
        self._graph = graph

    def graph(self) -> _core.Graph:
        if self._graph is None:
            context = Context(_core.Builder(), self.notes)
            self.define(context)
            graph = context.builder.build()
            try:
                graph.check()
            except _core.Error as error:
                self.notes.annotate(error)
                raise
            self._graph = graph
        return self._graph

    def define(self, context: Context) -> None:
        assert self.function is not None
        code = getattr(inspect.unwrap(self.function.func), "__code__", None)
        place = (code.co_filename, code.co_firstlineno) if code else ("<unknown>", 0)
        returned = context.run(self.function)
        if isinstance(returned, dict):
            context.notes.structure, outputs = dict, returned
        elif isinstance(returned, tuple | list):
            context.notes.structure = tuple
            outputs = {f"output{index}": value for index, value in enumerate(returned)}
        else:
            context.notes.structure, outputs = (
                None,
                {} if returned is None else {"output": returned},
            )
        for name, value in outputs.items():
            context.builder.output(str(name), operand(value, f"output '{name}'", place), place)


class Pipeline:
    """Each iteration is one epoch. A step has a Batch for each node that the function returned.

    It starts its threads when first used, and computes ahead until it is closed or dropped.
    """

    def __init__(self, definition: Definition, options: Options) -> None:
        if options.debug and definition.function is None:
            raise _core.GraphError(
                "debug mode runs a Python function, and a loaded pipeline has none"
            )
        if not options.debug:
            definition.graph()
        self._definition = definition
        self._options = options
        self._run: Run | None = None
        self._trace: _core.Trace | None = None
        self._checkpoint: _core.Checkpoint | None = None  # Where the next run starts.
        self._epoch = 0
        self._iteration: object | None = None  # Set while an epoch is begun and not finished.

    @property
    def options(self) -> Options:
        return self._options

    def with_options(self, **options: Any) -> "Pipeline":
        """The same graph with other options, at the same place unless the seed changes."""
        other = Pipeline(self._definition, self._options.changed(options))
        other._epoch = self._epoch
        if other._options.seed == self._options.seed:
            other._checkpoint = self._run.core.checkpoint if self._run else self._checkpoint
        return other

    def _started(self) -> Run:
        if self._run is None:
            size, seed = self._options.batch_size, self._options.seed
            options = self._options.for_core()
            options.first_epoch = self._epoch
            options.resume_from = self._checkpoint
            self._trace = options.start_trace() if self._options.trace else None
            if self._options.debug:
                run = Run(Notes())
                run.start_debug(self._definition.define, size, seed, options)
            else:
                run = Run(self._definition.notes)
                run.start(self._definition.graph().sized(size, seed), options)
            self._run = run
        return self._run

    def __iter__(self) -> Iterator[Any]:
        if self._iteration is not None:
            self.set_epoch(self._epoch + 1)
        run = self._started()
        self._iteration = object()
        return self._steps(run, self._iteration)

    def _steps(self, run: Run, iteration: object) -> Iterator[Any]:
        while True:
            if self._iteration is not iteration:
                raise _core.Error(
                    "this iteration was ended by a newer one, set_epoch, a state or close"
                )
            try:
                step = run.next(self._epoch)
            except BaseException:
                self._iteration = None  # The next one goes on from here, so nothing is lost.
                if self._options.debug:
                    self.close()  # The function may have been interrupted, and must run again.
                raise
            if step is None:
                self._epoch, self._iteration = self._epoch + 1, None
                return
            yield _shaped(step, run.notes.structure)
            del step

    def __len__(self) -> int:
        """The steps of a whole epoch on this rank."""
        steps = self._started().core.steps_per_epoch
        if steps is None:
            raise TypeError("the pipeline has no length, since it has no reader of known size")
        return steps

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """The one that is under way, or else that the next iteration gives."""
        return self._epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses what the next iteration gives. A loaded state within that epoch still holds."""
        if not 0 <= operator.index(epoch) < 2**62:
            raise ValueError(f"an epoch cannot be {epoch}")
        if epoch != self._epoch or self._iteration is not None:
            self.close()
            self._epoch, self._checkpoint = int(epoch), None

    def state_dict(self) -> dict[str, Any]:
        """The place after the last step taken, for any number of ranks and any batch size."""
        checkpoint = self._started().core.checkpoint
        return {
            "version": STATE_VERSION,
            "epoch": self._epoch,
            "checkpoint": checkpoint.serialize().hex(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        try:
            if state["version"] != STATE_VERSION:
                raise _core.CheckpointError(
                    f"the state has version {state['version']}; this release reads {STATE_VERSION}"
                )
            epoch, stored = operator.index(state["epoch"]), bytes.fromhex(state["checkpoint"])
        except (KeyError, TypeError, ValueError) as error:
            raise _core.CheckpointError(f"this is not what state_dict() gave: {error!r}") from None
        checkpoint = _core.Checkpoint.deserialize(stored)
        self.close()
        before = self._epoch, self._checkpoint
        self._epoch, self._checkpoint = epoch, checkpoint
        try:
            self._started()
        except BaseException:
            self._epoch, self._checkpoint = before
            raise

    @property
    def class_names(self) -> list[str]:
        """By label."""
        return self._started().core.class_names

    @property
    def passed_over(self) -> dict[int, str]:
        """Why each bad sample was skipped or replaced since the threads started, by its id."""
        return dict(self._run.core.passed_over) if self._run else {}

    def profile(self) -> Profile:
        """Where the time has gone since the threads started. Print it for a table and a verdict."""
        if self._run is None:
            raise _core.Error("the pipeline is not running; take some steps, and ask before close")
        return Profile(*self._run.core.profile())

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the timeline since the threads last started, for Perfetto."""
        if self._trace is None:
            raise _core.Error("there is no trace; set the option trace=True, and take some steps")
        Path(path).write_text(self._trace.to_json(), encoding="utf-8")

    def serialize(self) -> bytes:
        """The graph, as a file holds it and as `fn.run_graph` takes it."""
        graph = self._definition.graph().sized(self._options.batch_size, self._options.seed)
        if names := self._definition.notes.callbacks:
            raise _core.GraphError(f"a file cannot hold the Python that {', '.join(names)} calls")
        return graph.serialize()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a binary file for `headrace run` and `headrace.load`."""
        if Path(path).suffix.lower() in (".yaml", ".yml"):
            raise ValueError(
                f"{path}: a saved pipeline is binary, not YAML; name it such as train.graph"
            )
        Path(path).write_bytes(self.serialize())

    def close(self) -> None:
        """Ends its threads. Using it again starts them where they stopped."""
        if run := self._run:
            self._checkpoint, self._run = run.core.checkpoint, None
            run.close()
        self._iteration = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _shaped(step: _core.Step, structure: type | None) -> Any:
    batches = {name: Batch(held, step) for name, held in step.outputs}
    if structure is dict:
        return batches
    return tuple(batches.values()) if structure is tuple else batches.get("output")


@overload
def pipeline(function: Callable[..., Any], /, **options: Any) -> Factory: ...
@overload
def pipeline(**options: Any) -> Callable[[Callable[..., Any]], Factory]: ...
def pipeline(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Turns a function that returns nodes into one that returns a Pipeline.

    Options may be given here and in the call: batch_size, seed, debug, shard, last_batch, on_error,
    max_errors, nodes, key_file, node_wait, gpu_index, threads, memory_budget_bytes, optimize and
    trace.
    """
    defaults = Options().changed(options)
    if function is None:
        return functools.partial(pipeline, **options)
    own = inspect.signature(function).parameters.keys()

    @functools.wraps(function)
    def make(*arguments: Any, **keywords: Any) -> Pipeline:
        chosen = defaults.changed({name: keywords[name] for name in keywords.keys() & NAMES})
        rest = {name: value for name, value in keywords.items() if name not in NAMES or name in own}
        return Pipeline(Definition(functools.partial(function, *arguments, **rest)), chosen)

    return make


def load(
    path: str | os.PathLike[str], params: dict[str, Any] | None = None, **options: Any
) -> Pipeline:
    """A pipeline file or a saved pipeline. `params` are what `--set` gives on the command line."""
    settings = {
        name: os.fspath(value) if isinstance(value, str | os.PathLike) else json.dumps(value)
        for name, value in (params or {}).items()
    }
    graph = _core.Graph.load(os.fspath(path), settings)
    return Pipeline(Definition(graph=graph), Options(graph.batch_size, graph.seed).changed(options))
