"""DALI's Pipeline, and the decorator that makes one of a function."""

import contextvars
import functools
import inspect
import json
import os
import secrets
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from headrace import Batch, CheckpointError, GraphError, Profile
from headrace._control_flow import converted
from headrace._options import NAMES, Options
from headrace.dali._graph import Call, DataNode, calls_behind
from headrace.dali._running import (
    Feeding,
    Reading,
    check_gpu,
    definition_of,
    readers_among,
    sources_among,
)
from headrace.dali.tensors import TensorListCPU, tensor_list

if TYPE_CHECKING:
    from typing_extensions import Self

CHECKPOINT_VERSION = 1
# They tune DALI's executor, or check what the graph's types already tell.
_HINTS = """
    exec_pipelined exec_async exec_dynamic experimental_exec_dynamic bytes_per_sample
    set_affinity max_streams default_cuda_stream_priority enable_memory_stats
    enable_checkpointing py_callback_pickler output_dtype output_ndim output_layout
    stream_policy concurrency debug
"""
EXECUTOR_HINTS = frozenset(_HINTS.split())
# The options of `headrace.pipeline` that no argument of DALI's stands for.
OPTIONS = NAMES - {
    "batch_size",
    "seed",
    "debug",
    "shard",
    "last_batch",
    "gpu_index",
    "threads",
    "enable_conditionals",
}

_current: contextvars.ContextVar[tuple["Pipeline", ...]] = contextvars.ContextVar(
    "pipelines", default=()
)


def _shard_of(readers: list[Call]) -> tuple[int, int] | None:
    shards = [
        (made.keywords.get("shard_id", 0), made.keywords.get("num_shards", 1)) for made in readers
    ]
    for made, shard in zip(readers, shards, strict=True):
        if shard != shards[0]:
            raise made.refusal(f"it reads shard {shard}, but another reader {shards[0]}")
        if not 0 <= shard[0] < shard[1]:
            raise made.refusal(f"shard_id {shard[0]} is not among the {shard[1]} of num_shards")
    return (int(shards[0][0]), int(shards[0][1])) if shards else None


class Pipeline:
    """It also takes the options of `headrace.pipeline`, such as `nodes` and `on_error`."""

    def __init__(
        self,
        batch_size: int | None = None,
        num_threads: int | None = None,
        device_id: int | None = None,
        seed: int | None = None,
        exec_pipelined: bool = True,
        prefetch_queue_depth: Any = 2,
        exec_async: bool = True,
        *hints: Any,
        checkpoint: str | bytes | None = None,
        py_num_workers: int = 1,
        py_start_method: str = "fork",
        **options: Any,
    ) -> None:
        if batch_size is None:
            raise TypeError("a pipeline needs a batch_size")
        self._batch_size, self._num_threads, self._device_id, self._seed = (
            batch_size,
            num_threads,
            device_id,
            seed,
        )
        self._restored = None if checkpoint is None else _parsed(checkpoint)
        if seed is None or seed < 0:
            seed = self._restored["seed"] if self._restored else secrets.randbits(62)
        own = {key: value for key, value in options.items() if key not in EXECUTOR_HINTS}
        if unknown := own.keys() & NAMES - OPTIONS:
            raise TypeError(f"unknown option '{min(unknown)}'; DALI's own arguments say that")
        self._options = Options(batch_size, seed, last_batch="pad").changed(
            own | {"threads": num_threads, "gpu_index": max(device_id or 0, 0)}
        )
        depths = (
            prefetch_queue_depth.values()
            if isinstance(prefetch_queue_depth, dict)
            else [prefetch_queue_depth]
        )
        self._depth = max(*depths, 1) if exec_pipelined else 1
        self._py_workers = py_num_workers, py_start_method
        self._outputs: list[Any] | None = None
        self._sinks: list[DataNode] = []
        self._calls: list[Call] = []
        self._driver: Reading | Feeding | None = None
        self._scheduled = 0
        self._steps_taken = (
            self._restored["steps"] if self._restored else 0
        )  # In an iterator's epoch.

    batch_size = max_batch_size = property(lambda self: self._batch_size)
    num_threads = property(lambda self: self._num_threads)
    device_id = property(lambda self: self._device_id)
    seed = property(lambda self: self._seed)
    prefetch_queue_depth = property(lambda self: self._depth)
    is_restored_from_checkpoint = property(lambda self: self._restored is not None)

    @staticmethod
    def current() -> "Pipeline | None":
        return _current.get()[-1] if _current.get() else None

    def __enter__(self) -> "Self":
        _current.set((*_current.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        _current.set(_current.get()[:-1])

    def define_graph(self) -> Any:
        raise GraphError("the pipeline has no outputs; call set_outputs, or override define_graph")

    def iter_setup(self) -> None:
        """A subclass may feed its inputs here. It is called before each step."""

    def set_outputs(self, *outputs: Any) -> None:
        for place, output in enumerate(outputs):
            if isinstance(output, list | tuple | dict) and calls_behind(output):
                raise TypeError(f"output {place} is a {type(output).__name__} of nodes; unpack it")
        self._outputs = list(outputs)

    def add_sink(self, node: DataNode) -> None:
        self._sinks.append(node)

    def _define(self, function: Callable[[], Any]) -> None:
        with self:
            outputs = function()
        is_several = isinstance(outputs, list | tuple)
        self.set_outputs(*(outputs if is_several else [] if outputs is None else [outputs]))

    def start_py_workers(self) -> None:
        if self._outputs is None:
            self._define(self.define_graph)
        self._calls = calls_behind([self._outputs, self._sinks])
        for made in sources_among(self._calls):
            made.value.start_workers(*self._py_workers)

    def build(self) -> None:
        self._built()

    def _built(self) -> Reading | Feeding:
        if self._driver is not None:
            return self._driver
        self.start_py_workers()
        assert self._outputs is not None
        options = self._options.changed({"shard": _shard_of(readers_among(self._calls))})
        if not options.nodes:
            check_gpu(self._calls, options)
        driver: Reading | Feeding
        if sources_among(self._calls):
            driver = Feeding(self._outputs, self._sinks, options, self._depth)
        else:
            driver = Reading(definition_of(self._outputs, self._sinks), options)
        if self._restored:
            driver.load(self._restored["state"])
        if isinstance(driver, Feeding):
            driver.check()
        weakref.finalize(self, driver.close)
        self._driver = driver
        return driver

    def _reading(self, name: str | None = None) -> Reading:
        order = self._built().order
        names = [made.name for made in readers_among(self._calls)]
        if order is None or (name is not None and name not in names):
            raise LookupError(
                f"the pipeline has no reader named {name!r}, but {[*filter(None, names)]}"
            )
        return order

    def epoch_size(self, name: str | None = None) -> Any:
        meta = self.reader_meta(name)
        return (
            meta["epoch_size_padded"]
            if name
            else {key: each["epoch_size_padded"] for key, each in meta.items()}
        )

    def reader_meta(self, name: str | None = None) -> dict[str, Any]:
        self._built()
        readers = {made.name or DataNode(made).name: made for made in readers_among(self._calls)}
        if name is None:
            return {key: self._meta_of(made) for key, made in readers.items()}
        self._reading(name)
        return self._meta_of(readers[name])

    def _meta_of(self, reader: Call) -> dict[str, Any]:
        size, (shard, shards) = self._reading().dataset_size(), _shard_of([reader]) or (0, 1)
        flags = {
            key: bool(reader.keywords.get(key)) for key in ("pad_last_batch", "stick_to_shard")
        }
        padded = -(-size // shards) * shards if flags["pad_last_batch"] else size
        return {
            "epoch_size": size,
            "epoch_size_padded": padded,
            "number_of_shards": shards,
            "shard_id": shard,
        } | flags

    def feed_input(
        self, data_node: DataNode | str, data: Any, layout: str | None = None, **hints: Any
    ) -> None:
        self._built()
        for made in sources_among(self._calls):
            if made.name == data_node if isinstance(data_node, str) else made is data_node.source:
                return made.value.feed(data, layout)  # type: ignore[no-any-return]
        raise LookupError(f"the pipeline has no external source {data_node!r}")

    def _step(self) -> list[Batch] | None:
        """Nothing at the end of the readers' epoch."""
        driver = self._built()
        self.iter_setup()
        return driver.next()

    def _endless_step(self) -> list[Batch]:
        step = self._step()
        return self._built().next() or [] if step is None else step

    def run(self, cuda_stream: Any = None, /, **inputs: Any) -> tuple[TensorListCPU, ...]:
        """The next batch. It is always full, so an epoch's last one ends in repeats."""
        for name, data in inputs.items():
            self.feed_input(name, data)
        driver = self._built()
        if not (isinstance(driver, Reading) and driver.is_shorter_than_a_batch()):
            return tuple(map(tensor_list, self._endless_step()))
        # Repeats within an epoch would have the same draws, so further epochs fill the batch.
        driver.end_epochs_by("partial")
        epochs = [
            [*map(tensor_list, self._endless_step())]
            for _ in range(-(-self._batch_size // driver.dataset_size()))
        ]
        return tuple(
            TensorListCPU(
                [sample for part in parts for sample in part][: self._batch_size], parts[0].layout()
            )
            for parts in zip(*epochs, strict=True)
        )

    def schedule_run(self) -> None:
        self._built()
        self._scheduled += 1

    def outputs(self, cuda_stream: Any = None) -> tuple[TensorListCPU, ...]:
        self._scheduled = max(self._scheduled - 1, 0)
        return self.run()

    share_outputs = outputs

    def release_outputs(self) -> None:
        """A batch stays valid for as long as it is kept."""

    def empty(self) -> bool:
        return self._scheduled == 0

    def reset(self) -> None:
        """Lets external sources that have ended begin their next epoch."""
        self._built().reset()

    def checkpoint(self, filename: str | os.PathLike[str] | None = None) -> str:
        """The place after the last batch that was given. Pass it to a new pipeline."""
        state = {
            "version": CHECKPOINT_VERSION,
            "state": self._built().state(),
            "seed": self._options.seed,
            "steps": self._steps_taken,
        }
        if filename is not None:
            Path(filename).write_text(json.dumps(state), encoding="ascii")
        return json.dumps(state)

    def serialize(self, define_graph: Any = None, filename: str | None = None) -> bytes:
        """Headrace's form of the graph, for `headrace run` and `headrace.load`."""
        if not isinstance(driver := self._built(), Reading):
            raise GraphError("a file cannot hold an external source")
        if filename is not None:
            driver.engine.save(filename)
        return driver.engine.serialize()

    @classmethod
    def deserialize(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise GraphError(
            "open what `serialize` gave with headrace.load; DALI's own files are not read"
        )

    def profile(self) -> Profile:
        """Where the time has gone. DALI has no such method."""
        if not isinstance(driver := self._built(), Feeding):
            return driver.engine.profile()
        if driver.run is None:
            raise GraphError("the pipeline is not running; take some steps first")
        return Profile(*driver.run.core.profile())


def _parsed(checkpoint: str | bytes) -> dict[str, Any]:
    try:
        saved: dict[str, Any] = json.loads(checkpoint)
        version, *_ = (saved[key] for key in ("version", "state", "seed", "steps"))
    except (ValueError, TypeError, KeyError):
        raise CheckpointError(
            "this is not what Pipeline.checkpoint() gave; DALI's own cannot be read"
        ) from None
    if version != CHECKPOINT_VERSION:
        raise CheckpointError(
            f"the checkpoint has version {version}; this release reads {CHECKPOINT_VERSION}"
        )
    return saved


DALI_ARGUMENTS = (
    EXECUTOR_HINTS
    | inspect.signature(Pipeline).parameters.keys() - {"hints", "options"}
    | {"enable_conditionals"}
)


def pipeline_def(fn: Callable[..., Any] | None = None, **defaults: Any) -> Any:
    """Makes a function that returns nodes return a Pipeline, and take its arguments."""
    if fn is None:
        return functools.partial(pipeline_def, **defaults)
    own = inspect.signature(fn).parameters.keys()

    @functools.wraps(fn)
    def make(*arguments: Any, **keywords: Any) -> Pipeline:
        # A DALI program cannot mean Headrace's options by the names of its own parameters.
        names = DALI_ARGUMENTS - ({"debug"} & own) | (OPTIONS - own)
        chosen = defaults | {key: value for key, value in keywords.items() if key in names}
        rest = {key: value for key, value in keywords.items() if key not in names or key in own}
        function = converted(fn) if chosen.pop("enable_conditionals", False) else fn
        pipeline = Pipeline(**chosen)
        pipeline._define(functools.partial(function, *arguments, **rest))
        return pipeline

    return make


def do_not_convert(function: Any) -> Any:
    """Keeps `enable_conditionals` from rewriting a function."""
    function._is_kept = True
    return function


__all__ = ["DataNode", "Pipeline", "do_not_convert", "pipeline_def"]
