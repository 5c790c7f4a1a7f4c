"""Operators that call Python."""

import functools
import inspect
import itertools
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from headrace import _core
from headrace._batch import decoded, elements_of, to_array, to_tensor
from headrace._context import current
from headrace._definition import Node, call
from headrace._examples import Example, LayoutOf, flat_values
from headrace._faults import fault_of
from headrace._python310 import add_note
from headrace._workers.seeding import Seeder, generators_restored
from headrace._workers.team import call_in_worker

Tensors = list[_core.Tensor]

END_PROBES = 24
EXAMPLE_TEXT = "a photo of a cat"
PLAIN_DATA = (list, tuple, range, np.ndarray)  # Indexing them runs none of the user's code.


class Callback:
    """The Python behind one operator."""

    def __init__(self) -> None:
        self.outputs = 1
        self.example = Example()
        self.uses_threads = False
        self.may_travel = False  # Whether it is placed on nodes.

    def compute(self, sample: int, inputs: Tensors, key: list[int]) -> list[Any]:
        """Returns a value for each output."""
        raise NotImplementedError

    def values(self, result: Any) -> list[Any]:
        if self.example.structure is None:
            return flat_values(result, self.outputs)
        return list(self.example.structure.leaves(result))

    def take_choices(self, keywords: dict[str, Any], use_threads: bool) -> None:
        self.outputs = (self.example.arguments | keywords).get("num_outputs", 1)
        self.uses_threads = use_threads
        self.may_travel = keywords.get("place") not in (None, "", "local")

    def nodes(self, results: Any) -> Any:
        """Gives the operator's outputs the structure of the callback's values."""
        if self.example.structure is None:
            return results
        return self.example.structure.filled(results if self.outputs > 1 else [results])


class Callbacks:
    """The program of a pipeline's workers."""

    def __init__(self, by_name: dict[str, Callback]) -> None:
        self._by_name = by_name

    def begin(self, place: int, count: int) -> None:
        self._seeders = {
            name: Seeder(callback, takes_all=True) for name, callback in self._by_name.items()
        }

    def answer(self, link: _core.WorkerLink) -> None:
        callback, seeder = self._by_name[link.callback], self._seeders[link.callback]
        killers = link.killers
        for place, (sample, key, inputs, _) in enumerate(link.samples):
            if place in killers:
                link.refuse(killers[place])
                continue
            link.mark(place)
            seeder.seed(key[0])
            try:
                link.give([elements_of(value) for value in callback.compute(sample, inputs, key)])
            except BaseException as error:
                link.refuse(fault_of(error))
        link.mark(_core.NO_MARK)


class Source(Callback):
    """Indexed if it has a count, and else a stream."""

    def __init__(self, source: Any, count: int | None) -> None:
        super().__init__()
        if (
            not callable(source)
            and not hasattr(source, "__iter__")
            and not hasattr(source, "__getitem__")
        ):
            raise TypeError(
                f"a source must be an iterable or a function, not {type(source).__name__}"
            )
        self._source = source
        self._is_function = False
        self._is_indexed = True
        self._used_up = False
        is_sequence = isinstance(source, Sized) and _is_indexed(type(source))
        self._counts_itself = is_sequence and count is None
        if is_sequence:
            count = len(source) if count is None else count
        elif callable(source) and not inspect.isgeneratorfunction(source):
            self._is_function = True
        elif hasattr(source, "__iter__") or not hasattr(source, "__getitem__"):
            self._is_indexed = False
        if count is not None and not self._is_indexed:
            raise TypeError("a source with a count must be a function of the index, or a sequence")
        self.count = count

    @property
    def _at(self) -> Callable[[int], Any]:
        at: Callable[[int], Any] = self._source if self._is_function else self._source.__getitem__
        return at

    def first_example(self, keywords: dict[str, Any]) -> Example:
        if self.count == 0 or (first := self._peek()) is None:
            raise _core.GraphError("the source is empty")
        return Example.of(first, keywords)

    def _peek(self) -> Any:
        if self._is_indexed:
            return self._at(0)
        if not isinstance(self._source, Iterator):
            return next(self._iterate(), None)
        first = list(itertools.islice(self._source, 1))
        self._source = itertools.chain(first, self._source)
        return first[0] if first else None

    def _iterate(self) -> Iterator[Any]:
        if not self._is_indexed:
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

    @property
    def can_be_read_again(self) -> bool:
        return not isinstance(self._source, Iterator)

    def check_length(self, name: str) -> None:
        if self._counts_itself and len(self._source) != self.count:
            raise _core.GraphError(
                f"{name}: the source had {self.count} samples when the pipeline was made, and now "
                f"has {len(self._source)}; make the pipeline again"
            )

    def compute(self, sample: int, inputs: Tensors, key: list[int]) -> list[Any]:
        return self.values(self._at(sample))

    def open_epoch(self) -> Iterator[Tensors]:
        if self._used_up:
            raise ValueError(
                "the source is an iterator, and used up; pass a generator function or an iterable"
            )
        self._used_up = isinstance(self._source, Iterator)
        return ([to_tensor(value) for value in self.values(item)] for item in self._iterate())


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


class Function(Callback):
    def __init__(self, function: Callable[..., Any], takes_text: list[bool]) -> None:
        super().__init__()
        self._function = function
        self._takes_text = takes_text  # For each input.
        try:
            self._wants_rng = "rng" in inspect.signature(function).parameters
        except ValueError:  # Some built-in functions have no signature.
            self._wants_rng = False

    def _call(self, arguments: list[Any], key: list[int]) -> Any:
        if not self._wants_rng:
            return self._function(*arguments)
        rng = np.random.Generator(np.random.Philox(key=np.array(key, np.uint64)))
        return self._function(*arguments, rng=rng)

    def example_for(
        self, arguments: list[Any], keywords: dict[str, Any], layout_of: LayoutOf | None
    ) -> Example:
        try:
            result = self._call(arguments, [0, 0])
        except Exception as error:
            if all(isinstance(value, str) and value == EXAMPLE_TEXT for value in arguments):
                # It may want a path or a key. So, as for arrays, its outputs are like its inputs.
                return Example(arguments={"meaning": "text"})
            add_note(error, "Headrace called the function on `example`, to learn what it returns.")
            raise
        return Example.of(result, keywords, layout_of)

    def compute(self, sample: int, inputs: Tensors, key: list[int]) -> list[Any]:
        # Copies, since others use the same memory.
        arguments = [
            decoded(to_array(tensor)) if is_text else np.array(to_array(tensor))
            for tensor, is_text in zip(inputs, self._takes_text, strict=True)
        ]
        result = self._call(arguments, key)
        if isinstance(result, Mapping) and self.example.structure is None and self.outputs:
            raise _core.GraphError(
                "the function returned a dict; give python_function an `example` of its inputs"
            )
        return self.values(result) if self.outputs else []


def _name_for(op: str, keywords: dict[str, Any]) -> str:
    return str(keywords.get("name") or current().builder.automatic_name(op))


def _learn(name: str, trial: Callable[[], Example], use_threads: bool) -> Example:
    """The trial runs where the samples will, so it leaves nothing here for workers to share."""
    context = current().notes.trial_context
    with current().call() as (file, line), generators_restored():
        try:
            return trial() if use_threads or context is None else call_in_worker(trial, context)
        except _core.GraphError as error:
            raise _core.GraphError(f"{file}:{line}: {name}: {error}") from None


def _is_text(value: Any) -> bool:
    node = value[0] if isinstance(value, list) and value else value
    try:
        return isinstance(node, Node) and current().builder.spec_of(node._edge).meaning == "text"
    except _core.GraphError:
        return False  # It is reported when the graph is checked, if an output needs it.


def external_source(
    source: Any, *, count: int | None = None, use_threads: bool | None = None, **keywords: Any
) -> Any:
    """Samples from Python: arrays, numbers, bytes and strings, alone or nested in containers.

    A sequence, or a function of the index with `count`, is a dataset. It can be shuffled, and is
    called in worker processes, unless `use_threads` is true. Any other iterable, a generator
    function, or a function of the index that ends by raising IndexError, is a stream, read anew in
    each epoch.

    Unless `dtype` and one of `ndim`, `shape` and `layout` are given, the first sample tells them.
    """
    callbacks, name = current().notes.callbacks, _name_for("external_source", keywords)
    keywords = {key: value for key, value in keywords.items() if value is not None}
    # In debug mode, the source of the first step serves all.
    if name not in callbacks or not current().builder.is_debug:
        found = Source(source, count)
        if use_threads is None or found.count is None:
            use_threads = found.count is None or type(source) in PLAIN_DATA
        if "dtype" not in keywords or not keywords.keys() & {"ndim", "shape", "layout"}:
            trial = functools.partial(found.first_example, keywords)
            found.example = _learn(name, trial, use_threads)
        found.take_choices(keywords, use_threads)
        callbacks[name] = found
    found = callbacks[name]
    current().lend(name)
    arguments = found.example.arguments | keywords | {"count": found.count}
    return found.nodes(call("external_source", [], list(arguments.items())))


def python_function(
    *inputs: Any,
    function: Callable[..., Any],
    num_outputs: int | None = None,
    example: Any = None,
    use_threads: bool | None = None,
    **keywords: Any,
) -> Any:
    """Calls `function` on each sample, with a NumPy array or a string for each input.

    It runs in worker processes, unless `use_threads` is true or it has no outputs. If it has a
    parameter named `rng`, that gets a numpy.random.Generator keyed by the sample.

    An output has the dtype, rank and layout of the input in its place, unless `dtype`, `ndim`,
    `shape` or `layout` say otherwise. With `example`, which is an input or a tuple of them, the
    function is called once to learn all that, and may return containers. Text needs no example.
    """
    keywords |= {} if num_outputs is None else {"num_outputs": num_outputs}
    use_threads = num_outputs == 0 if use_threads is None else use_threads
    return add_function(inputs, function, keywords, example=example, use_threads=use_threads)


def add_function(
    inputs: Sequence[Any],
    function: Callable[..., Any],
    keywords: dict[str, Any],
    *,
    example: Any,
    use_threads: bool = False,
    layout_of: LayoutOf | None = None,
) -> Any:
    callbacks, name = current().notes.callbacks, _name_for("python_function", keywords)
    takes_text = [_is_text(value) for value in inputs]
    is_undeclared = keywords.get("dtype") is None and keywords.get("num_outputs") != 0
    if example is None and inputs and all(takes_text) and is_undeclared:
        example = (EXAMPLE_TEXT,) * len(inputs)
    found = Function(function, takes_text)
    if name in callbacks and current().builder.is_debug:
        found.example = callbacks[name].example
    elif example is not None:
        examples = [
            np.frombuffer(bytearray(value), np.uint8) if isinstance(value, bytes) else value
            for value in (example if isinstance(example, tuple) else [example])
        ]
        literals = {key: keywords[key] for key in keywords.keys() & {"num_outputs", "shape"}}
        trial = functools.partial(found.example_for, examples, literals, layout_of)
        found.example = _learn(name, trial, use_threads)
    found.take_choices(keywords, use_threads)
    callbacks[name] = found
    current().lend(name)
    arguments = found.example.arguments | keywords
    return found.nodes(call("python_function", inputs, list(arguments.items())))
