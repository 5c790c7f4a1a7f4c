"""The calls of a DALI program, which are kept until its pipeline is built.

DALI lets a program make nodes anywhere, and learns the type of an external source from its data.
Headrace's builder wants a pipeline and types at once. So a call is only noted here, with the user's
line and its branch, and `Lowering` later makes the same calls on the builder, in the same order.
"""

import contextvars
import dataclasses
import itertools
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NoReturn

import numpy as np

from headrace import _core
from headrace._context import current, place_of, user_frames
from headrace._definition import CONDITIONALS_ADVICE, Body, Node, Pair, call, compute

SHOWN_FRAMES = 4
_numbers = itertools.count()
_branch: "contextvars.ContextVar[Side | None]" = contextvars.ContextVar("branch", default=None)


@dataclasses.dataclass(eq=False)
class Side:
    """One branch of a conditional."""

    predicate: "DataNode"
    is_true: bool
    outer: "Side | None" = dataclasses.field(default_factory=_branch.get)

    def __iter__(self) -> "Iterator[Side]":
        """It, and the branches around it."""
        yield self
        yield from self.outer or ()


@dataclasses.dataclass(eq=False)
class Call:
    op: str
    # Takes the inputs and the keywords, with Headrace's nodes, and gives a node or a tuple of them.
    lower: Callable[..., Any]
    inputs: tuple[Any, ...] = ()
    keywords: dict[str, Any] = dataclasses.field(default_factory=dict)
    device: str = "cpu"  # Of its outputs.
    name: str | None = None
    value: Any = None  # The array of a constant, or the object behind an external source.
    number: int = dataclasses.field(default_factory=_numbers.__next__)
    branch: Side | None = dataclasses.field(default_factory=_branch.get)
    frames: list[traceback.FrameSummary] = dataclasses.field(
        default_factory=lambda: user_frames()[-SHOWN_FRAMES:]
    )

    # What `first_samples` has found, by the argument or None for the inputs.
    seen: dict[str | None, list[Any]] = dataclasses.field(default_factory=dict)

    def sources(self, output: int) -> "list[DataNode]":
        return nodes_in([self.inputs, self.keywords])

    def refusal(self, text: str) -> _core.GraphError:
        file, line = place_of(self.frames)
        return _core.GraphError(f"{file}:{line}: {self.op}: {text}")


@dataclasses.dataclass(eq=False)
class Conditional(Call):
    """Its input is the predicate, and it has an output for each pair."""

    sides: tuple[Side, ...] = ()
    pairs: list[Pair] = dataclasses.field(default_factory=list)

    def sources(self, output: int) -> "list[DataNode]":
        return nodes_in([self.inputs, self.pairs[output][1]])


def nodes_in(value: Any) -> "list[DataNode]":
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, slice):
        value = [value.start, value.stop, value.step]
    if isinstance(value, list | tuple):
        plain = (int, float, str)  # Lists of anchors or files are long.
        return [node for item in value if type(item) not in plain for node in nodes_in(item)]
    return [value] if isinstance(value, DataNode) else []


def device_of(values: Any) -> str:
    return "gpu" if any(node.device == "gpu" for node in nodes_in(values)) else "cpu"


def narrowed(array: Any) -> Any:
    """DALI's constants have 32 bits. Integers that would not survive that keep their 64."""
    array = np.asarray(array)
    if array.dtype == np.float64:
        return array.astype(np.float32)
    is_narrow = array.dtype == np.int64 and np.array_equal(array.astype(np.int32), array)
    return array.astype(np.int32) if is_narrow else array


def formula(text: str, *operands: Any) -> "DataNode":
    return DataNode(
        Call(text, lambda *nodes: compute(text, *nodes), operands, {}, device_of(operands))
    )


def _infix(symbol: str, reflected: bool = False) -> "Callable[[DataNode, Any], DataNode]":
    text = f"$1 {symbol} $0" if reflected else f"$0 {symbol} $1"
    return lambda node, other: formula(text, node, other)


def _divide_as_in_c(left: Any, right: Any) -> Node:
    if "float" in current().builder.spec_of(compute("$0 * $1", left, right)._edge).dtype:
        return compute("$0 / $1", left, right)
    return compute("$0 // $1 + (($0 % $1 != 0) & (($0 < 0) != ($1 < 0)))", left, right)


@dataclasses.dataclass(frozen=True)
class NewAxis:
    """In an index, `newaxis` adds an axis, and `newaxis("C")` names it too."""

    name: str = ""

    def __call__(self, name: str = "") -> "NewAxis":
        return NewAxis(name)


class DataNode:
    """What an operator gives: one tensor for each sample."""

    __array_ufunc__: ClassVar[None] = None

    def __init__(self, source: Call, output: int = 0) -> None:
        self.source = source
        self.output = output

    @property
    def device(self) -> str:
        if isinstance(self.source, Conditional):
            return device_of(self.source.pairs[self.output][1])
        return self.source.device

    @property
    def name(self) -> str:
        return self.source.name or f"{self.source.op}_{self.source.number}"

    def _then(self, op: str, lower: Callable[..., Any], device: str, *more: Any) -> "DataNode":
        return DataNode(Call(op, lower, (self, *more), {}, device))

    def gpu(self) -> "DataNode":
        return self if self.device == "gpu" else self._then("gpu", Node.gpu, "gpu")

    def cpu(self) -> "DataNode":
        return self if self.device == "cpu" else self._then("cpu", Node.cpu, "cpu")

    def shape(self, *, dtype: Any = None, device: str = "cpu") -> "DataNode":
        from headrace.dali._calling import add_call

        result: DataNode = add_call("shapes", self, dtype=dtype, device=device)
        return result

    def source_info(self, *, device: str = "cpu") -> "DataNode":
        return self.property("source_info", device=device)

    def property(self, key: str, *, device: str = "cpu") -> "DataNode":
        return self._then(
            "property", lambda node: call("get_property", [node.cpu()], [("key", key)]), device
        )

    def __getitem__(self, key: Any) -> "DataNode":
        keys = [
            NewAxis() if each is None else each
            for each in (key if isinstance(key, tuple) else [key])
        ]
        # A ScalarConstant stands for its number.
        old = tuple(getattr(each, "value", each) for each in keys if not isinstance(each, NewAxis))
        result = self._then("subscript", Node.__getitem__, self.device, old) if old else self
        kept = [each for each in keys if isinstance(each, slice | NewAxis)]
        names = {axis: each.name for axis, each in enumerate(kept) if isinstance(each, NewAxis)}
        letters = "".join(names.values()) if all(names.values()) else None
        arguments = [("axes", list(names)), ("new_axis_names", letters)]
        return (
            result._then(
                "newaxis", lambda node: call("expand_dims", [node], arguments), self.device
            )
            if names
            else result
        )

    def __iter__(self) -> NoReturn:
        raise TypeError("a node cannot be unpacked or iterated; index it")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a node has one value for each sample, so it cannot steer `if`, `while`, `and`, `or` "
            "or "
            "`not`. " + CONDITIONALS_ADVICE
        )

    def get(self) -> NoReturn:
        raise _core.GraphError("a node has no data; use headrace.pipeline(debug=True) for that")

    def __repr__(self) -> str:
        return f"DataNode(name={self.name!r}, device={self.device!r})"

    def _compute(self, text: str) -> "DataNode":
        return formula(text, self)

    def _branch(
        self, then: Body, otherwise: Body, pairs: Callable[[], list[Pair]]
    ) -> "list[DataNode]":
        made = Conditional("if", Node._branch, (self,), sides=(Side(self, True), Side(self, False)))
        for side, body in zip(made.sides, (then, otherwise), strict=True):
            token = _branch.set(side)
            try:
                body()
            finally:
                _branch.reset(token)
        made.pairs, made.number = pairs(), next(_numbers)
        return [DataNode(made, output) for output in range(len(made.pairs))]

    def __neg__(self) -> "DataNode":
        return formula("-$0", self)

    def __pos__(self) -> "DataNode":
        return self

    def __eq__(self, other: Any) -> "DataNode":  # type: ignore[override]
        return formula("$0 == $1", self, other)

    def __ne__(self, other: Any) -> "DataNode":  # type: ignore[override]
        return formula("$0 != $1", self, other)

    def __floordiv__(self, other: Any) -> "DataNode":
        return self._then("//", _divide_as_in_c, device_of([self, other]), other)

    def __rfloordiv__(self, other: Any) -> "DataNode":
        return DataNode(Call("//", _divide_as_in_c, (other, self), {}, device_of([self, other])))

    __hash__ = object.__hash__
    __lt__, __le__, __gt__, __ge__ = _infix("<"), _infix("<="), _infix(">"), _infix(">=")
    __add__, __radd__ = _infix("+"), _infix("+", True)
    __sub__, __rsub__ = _infix("-"), _infix("-", True)
    __mul__, __rmul__ = _infix("*"), _infix("*", True)
    __truediv__, __rtruediv__ = _infix("/"), _infix("/", True)
    __pow__, __rpow__ = _infix("**"), _infix("**", True)
    __and__, __rand__ = _infix("&"), _infix("&", True)
    __or__, __ror__ = _infix("|"), _infix("|", True)
    __xor__, __rxor__ = _infix("^"), _infix("^", True)


def _reached(nodes: Iterable[DataNode]) -> Iterator[tuple[Call, int]]:
    seen, waiting = set(), list(nodes)
    while waiting:
        node = waiting.pop()
        if (port := (node.source, node.output)) not in seen:
            seen.add(port)
            yield port
            waiting += node.source.sources(node.output)


def calls_behind(values: Any) -> list[Call]:
    """In the order in which they were made."""
    return sorted({made for made, _ in _reached(nodes_in(values))}, key=lambda made: made.number)


class Lowering:
    """Adds the calls that some values need to the graph that is being defined."""

    def __init__(self, values: Any, inside: Side | None = None) -> None:
        """What lies in the branch `inside`, or in those around it, is computed for all samples."""
        self._ports = set(_reached(nodes_in(values)))
        self._calls = calls_behind(values)
        self._nodes: dict[tuple[Call, int], Any] = {}
        self._open = {None, *(inside or ())}
        merged = {side for made in self._calls for side in getattr(made, "sides", ())}
        for made in self._calls:
            if made.branch not in self._open | merged:
                raise made.refusal(
                    "it is in a branch, but is used outside; keep its result in a local "
                    "variable, a list or a dict"
                )
        self._lower_branch(None)
        current().frames = None

    def lowered(self, value: Any, is_keyword: bool = False) -> Any:
        if isinstance(value, DataNode):
            is_literal = is_keyword and isinstance(value.source.value, np.ndarray)
            return value.source.value if is_literal else self._nodes[value.source, value.output]
        if isinstance(value, slice):
            return slice(*self.lowered([value.start, value.stop, value.step]))
        if isinstance(value, list | tuple) and nodes_in(value):
            return type(value)(self.lowered(item) for item in value)
        return (
            narrowed(value)
            if isinstance(value, np.ndarray | np.float64) and not is_keyword
            else value
        )

    def _lower_branch(self, side: Side | None) -> None:
        for made in self._calls:
            if (None if made.branch in self._open else made.branch) is side:
                self._lower(made)

    def _lower(self, made: Call) -> None:
        current().frames = made.frames
        inputs = [self.lowered(value) for value in made.inputs]
        if isinstance(made, Conditional):
            return self._lower_conditional(made, inputs[0])
        keywords = {key: self.lowered(value, True) for key, value in made.keywords.items()}
        try:
            results = made.lower(*inputs, **keywords)
        except NotSupported as error:
            raise made.refusal(str(error)) from None
        for output, result in enumerate(results if isinstance(results, tuple) else [results]):
            for number, node in enumerate(result if isinstance(result, list) else [result]):
                if node is not None:
                    place = output * len(result) + number if isinstance(result, list) else output
                    self._nodes[made, place] = node.gpu() if made.device == "gpu" else node
        return None

    def _lower_conditional(self, made: Conditional, predicate: Node) -> None:
        outputs = [output for output in range(len(made.pairs)) if (made, output) in self._ports]

        def pairs() -> list[Pair]:
            current().frames = made.frames
            chosen = [made.pairs[output] for output in outputs]
            return [
                (name, (self.lowered(one), self.lowered(other))) for name, (one, other) in chosen
            ]

        merged = predicate._branch(
            lambda: self._lower_branch(made.sides[0]),
            lambda: self._lower_branch(made.sides[1]),
            pairs,
        )
        self._nodes.update(
            {(made, output): node for output, node in zip(outputs, merged, strict=True)}
        )


class NotSupported(Exception):
    """Its text says what to use. The lowering adds the operator and the user's line."""
