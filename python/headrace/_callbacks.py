"""Operators that call Python. They run in this process, wherever the rest runs."""

import inspect
import itertools
import traceback
from collections.abc import Callable, Iterator, Sized
from typing import Any

import numpy as np

from headrace import _core
from headrace._batch import to_tensor
from headrace._context import current
from headrace._definition import call

Tensors = list[_core.Tensor]

END_PROBES = 24


def _values(result: Any, count: int) -> list[Any]:
    several = isinstance(result, tuple) or (isinstance(result, list) and count > 1)
    return list(result) if several else [result]


class Source:
    """Indexed if it has a count, and else a stream."""

    def __init__(self, source: Any, count: int | None) -> None:
        if (
            not callable(source)
            and not hasattr(source, "__iter__")
            and not hasattr(source, "__getitem__")
        ):
            raise TypeError(
                f"a source must be an iterable or a function, not {type(source).__name__}"
            )
        self._source = source
        self._at: Callable[[int], Any] | None = None
        self._used_up = False
        is_sequence = isinstance(source, Sized) and _is_indexed(type(source))
        self._counts_itself = is_sequence and count is None
        if is_sequence:
            self._at = source.__getitem__
            count = len(source) if count is None else count
        elif callable(source) and not inspect.isgeneratorfunction(source):
            self._at = source
        elif not hasattr(source, "__iter__") and hasattr(source, "__getitem__"):
            self._at = source.__getitem__
        elif count is not None:
            raise TypeError("a source with a count must be a function of the index, or a sequence")
        self.count = count
        self.outputs = 1
        self.inferred: dict[str, Any] = {}  # The arguments that its first sample told.

    def infer(self, subject: str, keywords: dict[str, Any]) -> None:
        if self.count == 0 or (first := self._peek()) is None:
            raise _core.GraphError(f"{subject}: the source is empty")
        try:
            arrays = [
                np.asarray(to_tensor(value).export())
                for value in _values(first, keywords.get("num_outputs", 1))
            ]
        except _core.GraphError as error:
            raise _core.GraphError(f"{subject}: {error}") from None
        self.inferred = {"dtype": [array.dtype for array in arrays], "num_outputs": len(arrays)}
        if "shape" not in keywords:
            self.inferred["ndim"] = [array.ndim for array in arrays]

    def _peek(self) -> Any:
        if self._at is not None:
            return self._at(0)
        if not isinstance(self._source, Iterator):
            return next(self._iterate(), None)
        first = list(itertools.islice(self._source, 1))
        self._source = itertools.chain(first, self._source)
        return first[0] if first else None

    def _iterate(self) -> Iterator[Any]:
        if self._at is None:
            yield from self._source() if callable(self._source) else self._source
            return
        for index in itertools.count():
            try:
                item = self._at(index)
            except StopIteration:
                return
            except IndexError as error:
                _check_is_end(self._at, index, error)
                return
            yield item

    def check_length(self, name: str) -> None:
        if self._counts_itself and len(self._source) != self.count:
            raise _core.GraphError(
                f"{name}: the source had {self.count} samples when the pipeline was made, and now "
                f"has {len(self._source)}; make the pipeline again"
            )

    def tensors(self, item: Any) -> Tensors:
        return [to_tensor(value) for value in _values(item, self.outputs)]

    def at(self, index: int) -> Tensors:
        assert self._at is not None
        return self.tensors(self._at(index))

    def open_epoch(self) -> Iterator[Tensors]:
        if self._used_up:
            raise ValueError(
                "the source is an iterator, and used up; pass a generator function or an iterable"
            )
        self._used_up = isinstance(self._source, Iterator)
        return map(self.tensors, self._iterate())


def _line_of(error: BaseException) -> list[int]:
    """Within the function that raised it, as seen by the one that caught it."""
    return [line for _, line in traceback.walk_tb(error.__traceback__)][1:2]


def _check_is_end(at: Callable[[int], Any], index: int, error: IndexError) -> None:
    """A bug raises IndexError too. Past a true end, every index raises it, and on the same line."""
    for later in (index + 2**power for power in range(END_PROBES)):
        try:
            at(later)
        except IndexError as other:
            if _line_of(other) == _line_of(error):
                continue
            evidence = "raises it on another line"
        except Exception:
            continue  # It has no sample there either.
        else:
            evidence = "gives a sample"
        raise _core.Error(
            f"the source raised IndexError at index {index}, which is not its end, since index "
            f"{later} {evidence}; mend the function, or give its count"
        ) from error


def _is_indexed(kind: type) -> bool:
    """The nearest class decides, since PyTorch's IterableDataset inherits __getitem__."""
    names = (vars(base) for base in kind.__mro__)
    first: Any = next((own for own in names if "__getitem__" in own or "__iter__" in own), {})
    return "__getitem__" in first


class Function:
    def __init__(self, function: Callable[..., Any], outputs: int) -> None:
        self._function = function
        self._outputs = outputs
        try:
            self._wants_rng = "rng" in inspect.signature(function).parameters
        except ValueError:  # Some built-in functions have no signature.
            self._wants_rng = False

    def apply(self, inputs: Tensors, key: list[int]) -> Tensors:
        # Copies, since other operators read the same memory.
        arrays = [np.array(tensor.export()) for tensor in inputs]
        extra = (
            {"rng": np.random.Generator(np.random.Philox(key=np.array(key, np.uint64)))}
            if self._wants_rng
            else {}
        )
        result = self._function(*arrays, **extra)
        return (
            [to_tensor(value) for value in _values(result, self._outputs)] if self._outputs else []
        )


def _name_for(op: str, keywords: dict[str, Any]) -> str:
    return str(keywords.get("name") or current().builder.automatic_name(op))


def external_source(source: Any, *, count: int | None = None, **keywords: Any) -> Any:
    """Samples from Python: arrays, numbers or bytes, or a tuple of them for several outputs.

    A sequence, or a function of the index with `count`, is a dataset: it can be shuffled, and is
    called from any thread. Any other iterable, a generator function, or a function of the index
    that ends by raising IndexError, is a stream, read anew in each epoch.

    Unless `dtype` and one of `ndim`, `shape` and `layout` are given, the first sample tells them.
    """
    callbacks, name = current().notes.callbacks, _name_for("external_source", keywords)
    keywords = {key: value for key, value in keywords.items() if value is not None}
    # In debug mode, the source of the first step serves all.
    if name not in callbacks or not current().builder.is_debug:
        found = Source(source, count)
        if "dtype" not in keywords or not keywords.keys() & {"ndim", "shape", "layout"}:
            with current().call() as (file, line):
                found.infer(f"{file}:{line}: {name}", keywords)
        found.outputs = (found.inferred | keywords).get("num_outputs", 1)
        callbacks[name] = found
    found = callbacks[name]
    current().lend(name)
    return call(
        "external_source", [], list((found.inferred | keywords | {"count": found.count}).items())
    )


def python_function(
    *inputs: Any, function: Callable[..., Any], num_outputs: int = 1, **keywords: Any
) -> Any:
    """Calls `function` on each sample, from any thread, with a NumPy array for each input.

    If it has a parameter named `rng`, that gets a numpy.random.Generator keyed by the sample. An
    output has the dtype, rank and layout of the input in its place, unless `dtype`, `ndim`,
    `shape` or `layout` say otherwise.
    """
    name = _name_for("python_function", keywords)
    current().notes.callbacks[name] = Function(function, num_outputs)
    current().lend(name)
    return call("python_function", inputs, [("num_outputs", num_outputs), *keywords.items()])
