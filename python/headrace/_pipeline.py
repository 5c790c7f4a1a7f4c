"""Pipelines: defining them, and going through their epochs."""

import dataclasses
import functools
import inspect
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from headrace import _core
from headrace._batch import Batch
from headrace._callbacks import Source
from headrace._cursor import Cursor, Iteration
from headrace._graphs import Definition
from headrace._options import NAMES, Options
from headrace._preview import Preview
from headrace._profile import Profile

if TYPE_CHECKING:
    from typing_extensions import Self

Factory = Callable[..., "Pipeline"]


class Pipeline:
    """Each iteration is one epoch. A step has a Batch for each node that the function returned.

    It starts its threads when first used, and computes ahead until it is closed or dropped.
    """

    def __init__(self, definition: Definition, options: Options) -> None:
        if options.debug and definition.function is None:
            raise _core.GraphError(
                "debug mode runs a Python function, and a loaded pipeline has none"
            )
        definition.has_conditionals = options.enable_conditionals
        if not options.debug:
            uses_workers = options.worker_count() > 0
            definition.notes.trial_context = (
                options.multiprocessing_context if uses_workers else None
            )
            definition.graph()
        self._cursor = Cursor(definition, options)

    @property
    def options(self) -> Options:
        return self._cursor.options

    def with_options(self, **options: Any) -> "Pipeline":
        """The same graph with other options, at the same place unless the seed changes."""
        other = Pipeline(self._cursor.definition, self.options.changed(options))
        other._cursor = self._cursor.with_options(other.options)
        return other

    def __iter__(self) -> Iterator[Any]:
        return Iteration(self._cursor, self._shaped)

    def _shaped(self, step: _core.Step) -> Any:
        structure = self._cursor.started().notes.structure_of(step)
        return structure.filled(Batch(held, step) for _, held in step.outputs)

    def __repr__(self) -> str:
        return self._described("Pipeline", self.options)

    def _described(self, kind: str, options: Options) -> str:
        chosen = [
            f"{field.name}={value!r}"
            for field in dataclasses.fields(Options)
            if (value := getattr(options, field.name)) != field.default
        ]
        lines = [f"{kind}({', '.join([*chosen, f'epoch={self.epoch}'])})"]
        if not self.options.debug:
            operators, outputs = self._cursor.definition.graph().outline()
            lines.append(f"  operators: {', '.join(operators)}")
            lines += [f"  {name}: {spec}" for name, spec in outputs]
        return "\n".join(lines)

    def preview(self, count: int = 8) -> Preview:
        """The first samples of the epoch, for a notebook to show. The position stays as it is."""
        for name, callback in self._cursor.definition.notes.callbacks.items():
            if isinstance(callback, Source) and not callback.can_be_read_again:
                raise _core.Error(f"{name}: a preview would use up this iterator")
        with Pipeline(self._cursor.definition, self.options) as copy:
            copy.set_epoch(self.epoch)
            return Preview(next(iter(copy)), count)

    def __len__(self) -> int:
        """The steps of a whole epoch on this rank."""
        return self._cursor.steps_per_epoch(self.options.shard)

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """The one that is under way, or else that the next iteration gives."""
        return self._cursor.epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses what the next iteration gives. A loaded state within that epoch still holds."""
        self._cursor.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last step taken, for any number of ranks and any batch size."""
        return self._cursor.state()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._cursor.load(state)

    @property
    def class_names(self) -> list[str]:
        """By label."""
        return self._cursor.started().core.class_names

    @property
    def passed_over(self) -> dict[int, str]:
        """Why each bad sample was skipped or replaced since the threads started, by its id."""
        return dict(self._cursor.run.core.passed_over) if self._cursor.run else {}

    def profile(self) -> Profile:
        """Where the time has gone since the threads started. Print it for a table and a verdict."""
        if self._cursor.run is None:
            raise _core.Error("the pipeline is not running; take some steps, and ask before close")
        return Profile(*self._cursor.run.core.profile())

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the timeline since the threads last started, for Perfetto."""
        if self._cursor.trace is None:
            raise _core.Error("there is no trace; set the option trace=True, and take some steps")
        Path(path).expanduser().write_text(self._cursor.trace.to_json(), encoding="utf-8")

    def serialize(self) -> bytes:
        """The graph, as a file holds it and as `fn.run_graph` takes it."""
        definition = self._cursor.definition
        graph = definition.graph().sized(self.options.batch_size, self.options.seed)
        if names := definition.notes.callbacks:
            raise _core.GraphError(f"a file cannot hold the Python that {', '.join(names)} calls")
        return graph.serialize()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a binary file for `headrace run` and `headrace.load`."""
        if Path(path).suffix.lower() in (".yaml", ".yml"):
            raise ValueError(
                f"{path}: a saved pipeline is binary, not YAML; name it such as train.graph"
            )
        Path(path).expanduser().write_bytes(self.serialize())

    def close(self) -> None:
        """Ends its threads. Using it again starts them where they stopped."""
        self._cursor.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@overload
def pipeline(function: Callable[..., Any], /, **options: Any) -> Factory: ...
@overload
def pipeline(**options: Any) -> Callable[[Callable[..., Any]], Factory]: ...
def pipeline(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Turns a function that returns nodes into one that returns a Pipeline.

    Options may be given here and in the call: batch_size, seed, debug, shard, last_batch, on_error,
    max_errors, nodes, key_file, node_wait, audit_share, gpu_index, threads, num_workers,
    multiprocessing_context, memory_budget_bytes, cache_dir, cache_limit_bytes, cache_fetched_bytes,
    cache_crop_index_bytes, crop_index_memory_bytes, optimize, trace and enable_conditionals.
    """
    defaults = Options().changed(options)
    if function is None:
        return functools.partial(pipeline, **options)
    own = inspect.signature(function).parameters.keys()

    @functools.wraps(function)
    def make(*arguments: Any, **keywords: Any) -> Pipeline:
        chosen = defaults.changed({name: keywords[name] for name in keywords.keys() & NAMES})
        rest = {name: value for name, value in keywords.items() if name not in NAMES or name in own}
        call = functools.partial(function, *arguments, **rest)
        return Pipeline(Definition(call, factory=make), chosen)

    return make


def load(
    path: str | os.PathLike[str], params: dict[str, Any] | None = None, **options: Any
) -> Pipeline:
    """A pipeline file or a saved pipeline. `params` are what `--set` gives on the command line."""
    settings = {
        name: os.fspath(value) if isinstance(value, str | os.PathLike) else json.dumps(value)
        for name, value in (params or {}).items()
    }
    graph = _core.Graph.load(os.path.expanduser(path), settings)
    return Pipeline(Definition(graph=graph), Options(graph.batch_size, graph.seed).changed(options))
