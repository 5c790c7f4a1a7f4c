"""Nodes, and calls of operators on them. Every rule of the graph is in C++."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from headrace import _core
from headrace._batch import Batch, to_tensor
from headrace._context import Place, current

Argument: TypeAlias = "Node | NDArray[Any]"
Input: TypeAlias = "Node | float | Sequence[float] | NDArray[Any] | np.generic"
Text: TypeAlias = "str | bytes | os.PathLike[str] | np.dtype[Any] | type[np.generic]"

Body: TypeAlias = Callable[[], None]
Pair: TypeAlias = tuple[str, tuple[Any, Any]]  # A name, and its values in two branches.

CONDITIONALS_ADVICE = (
    "With enable_conditionals=True, all but `while` work in functions whose source Python can "
    "find. "
    "That leaves out an `if` that holds `break`, `continue` or `yield`, or a `return` within a "
    "loop, "
    "`with` or `try`"
)
SCHEMAS = {schema.name: schema for schema in _core.schemas()}


class PerSet:
    """One value of an argument for each input set: `interp_type=PerSet("linear", "nearest")`."""

    def __init__(self, *values: Any) -> None:
        self.values = list(values)


def _infix(symbol: str, reflected: bool = False) -> "Callable[[Node, Input], Node]":
    formula = f"$1 {symbol} $0" if reflected else f"$0 {symbol} $1"
    return lambda node, other: compute(formula, node, other)


class Node:
    """What an operator gives: one tensor for each sample."""

    # Makes NumPy leave `array + node` to the node.
    __array_ufunc__: ClassVar[None] = None

    def __init__(self, edge: _core.Edge) -> None:
        self._edge = edge
        self._builder = current().builder

    def gpu(self) -> "Node":
        return Node(self._edge.gpu())

    def cpu(self) -> "Node":
        return Node(self._edge.cpu())

    @property
    def data(self) -> Batch:
        """In debug mode, its samples in this step, on the CPU and read-only."""
        return Batch(self._builder.data(self._edge))

    def __repr__(self) -> str:
        try:
            if not self._builder.is_debug:
                spec = self._builder.spec_of(self._edge)
                return f"Node({spec}{'' if spec.meaning == 'none' else ', ' + spec.meaning})"
            data = self.data
            return f"Node({data!r}: {data.numpy()})"
        except _core.Error as error:
            return f"Node({error})"

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a node has one value for each sample, so it cannot steer `if`, `while`, `and`, `or`, "
            "`not` or a chained comparison; write\n"
            "    result = headrace.cond(node, lambda: if_true, lambda: if_false)\n"
            "or use headrace.logical_and, logical_or and logical_not. " + CONDITIONALS_ADVICE
        )

    def _compute(self, formula: str) -> "Node":
        return compute(formula, self)

    def _branch(self, then: Body, otherwise: Body, pairs: Callable[[], list[Pair]]) -> "list[Node]":
        """Runs both bodies as branches on this node, and then merges each of the pairs."""
        context = current()
        with context.call() as place:

            def side(index: int) -> list[tuple[str, _core.Operand]]:
                return [(name, operand(both[index], name, place)) for name, both in found]

            def results() -> Any:
                found.extend(pairs())
                return side(0), side(1)

            found: list[Pair] = []
            choice = _core.Operand(self._edge)
            return list(map(Node, context.builder.cond(choice, then, otherwise, results, place)))

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "a node cannot be unpacked or iterated; index it, or in debug mode use its `data`"
        )

    def __getitem__(self, key: Any) -> "Node":
        inputs = [self]

        def bound(value: Any) -> str:
            if isinstance(value, Node):
                inputs.append(value)
                return f"${len(inputs) - 1}"
            if value is not None and (
                isinstance(value, bool) or not isinstance(value, int | np.integer)
            ):
                raise TypeError(
                    f"an index is made of integers, nodes, slices, None and ..., not {value!r}"
                )
            return "" if value is None else str(value)

        def item(value: Any) -> str:
            if isinstance(value, slice):
                return ":".join(map(bound, (value.start, value.stop, value.step)))
            return "..." if value is Ellipsis else bound(value) or "None"

        index = ", ".join(map(item, key if isinstance(key, tuple) else (key,)))
        result: Node = call("subscript", inputs, [("index", index)])
        return result

    def __neg__(self) -> "Node":
        return compute("-$0", self)

    def __pos__(self) -> "Node":
        return self

    def __invert__(self) -> "Node":
        return compute("~$0", self)

    def __abs__(self) -> "Node":
        return compute("abs($0)", self)

    def __eq__(self, other: Input) -> "Node":  # type: ignore[override]
        return compute("$0 == $1", self, other)

    def __ne__(self, other: Input) -> "Node":  # type: ignore[override]
        return compute("$0 != $1", self, other)

    __hash__ = object.__hash__
    __lt__, __le__, __gt__, __ge__ = _infix("<"), _infix("<="), _infix(">"), _infix(">=")
    __add__, __radd__ = _infix("+"), _infix("+", True)
    __sub__, __rsub__ = _infix("-"), _infix("-", True)
    __mul__, __rmul__ = _infix("*"), _infix("*", True)
    __truediv__, __rtruediv__ = _infix("/"), _infix("/", True)
    __floordiv__, __rfloordiv__ = _infix("//"), _infix("//", True)
    __mod__, __rmod__ = _infix("%"), _infix("%", True)
    __pow__, __rpow__ = _infix("**"), _infix("**", True)
    __and__, __rand__ = _infix("&"), _infix("&", True)
    __or__, __ror__ = _infix("|"), _infix("|", True)
    __xor__, __rxor__ = _infix("^"), _infix("^", True)
    __lshift__, __rlshift__ = _infix("<<"), _infix("<<", True)
    __rshift__, __rrshift__ = _infix(">>"), _infix(">>", True)


def _literal(value: Any, depth: int = 0) -> Any:
    """As the bindings take it: texts are bytes, so that any file name passes."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise _core.GraphError(f"{value} does not fit in int64")
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsencode(value)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name.encode()
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.").encode()
    if isinstance(value, Sequence) and depth < 2:
        return [_literal(item, depth + 1) for item in value]
    if isinstance(value, Mapping) and value and depth == 0:  # Such as LeRobot's delta_timestamps.
        lists = {key: np.ravel(items).tolist() for key, items in value.items()}
        return [f"{key}={','.join(map(str, items))}".encode() for key, items in lists.items()]
    if isinstance(value, Node):
        raise _core.GraphError("nodes go together only in a list of nothing but nodes, as an input")
    raise _core.GraphError(f"cannot take a {type(value).__name__}")


def operand(
    value: Any, role: str, place: Place, *, takes_arrays: bool = True, takes_sets: bool = False
) -> _core.Operand:
    try:
        if isinstance(value, Node):
            return _core.Operand(value._edge)
        if isinstance(value, PerSet):
            return _core.Operand.per_set([_literal(item) for item in value.values])
        if (
            takes_sets
            and isinstance(value, list)
            and value
            and all(isinstance(item, Node) for item in value)
        ):
            return _core.Operand(_core.Edge.sets([item._edge for item in value]))
        if takes_arrays and hasattr(value, "__array__") and not isinstance(value, type):
            return _core.Operand(to_tensor(value))
        return _core.Operand.literal(_literal(value))
    except _core.GraphError as error:
        raise _core.GraphError(f"{place[0]}:{place[1]}: {role}: {error}") from None


def _nodes(edge: _core.Edge) -> "Node | list[Node]":
    return (
        [Node(edge.set(index)) for index in range(edge.set_count)] if edge.is_sets else Node(edge)
    )


def _take_options(subject: str, keywords: list[tuple[str, Any]]) -> _core.CallOptions:
    options, seen = _core.CallOptions(), set()
    kinds = {"name": str, "device": str, "place": str, "preserve": bool}
    for key, value in keywords:
        if key not in kinds or value is None:
            continue
        if key in seen:
            raise _core.GraphError(f"{subject}: argument '{key}' is given twice")
        if not isinstance(value, kinds[key]):
            raise _core.GraphError(
                f"{subject}: '{key}' must be a {kinds[key].__name__}, not {value!r}"
            )
        seen.add(key)
        if key == "device":
            # DALI calls a decoder that writes to the GPU "mixed".
            device = str(value).lower().replace("mixed", "gpu")
            value = _core.Device.__members__.get(device)
            if value is None:
                raise _core.GraphError(f"{subject}: 'device' must be cpu, gpu or auto")
        setattr(options, key, value)
    keywords[:] = [(key, value) for key, value in keywords if key not in kinds]
    return options


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size > 1


def call(op: str, inputs: Sequence[Any], keywords: list[tuple[str, Any]]) -> Any:
    """One result for each output: a node, or a list of nodes for input sets."""
    context = current()
    per_sample = {argument.name for argument in SCHEMAS[op].arguments if argument.per_sample}
    with context.call() as place:
        options = _take_options(f"{place[0]}:{place[1]}: {op}", keywords)
        edges = context.builder.add(
            op,
            [
                operand(value, f"{op}: input {index}", place, takes_sets=True)
                for index, value in enumerate(inputs)
            ],
            [
                (
                    key,
                    operand(
                        value,
                        f"{op}: argument '{key}'",
                        place,
                        takes_arrays=key in per_sample and _is_array(value),
                    ),
                )
                for key, value in keywords
            ],
            options,
            place,
        )
    results = tuple(map(_nodes, edges))
    return results[0] if len(results) == 1 else results or None


def compute(formula: str, *values: Any) -> Node:
    context = current()
    with context.call() as place:
        operands = [operand(value, f"operand {index}", place) for index, value in enumerate(values)]
        return Node(context.builder.compute(formula, operands, place))


def batch(samples: Sequence[Any], layout: str = "") -> Node:
    """In debug mode, a node with your own data: an array for each sample of the step or branch."""
    context = current()
    with context.call() as place:
        return Node(context.builder.batch([to_tensor(sample) for sample in samples], layout, place))


class Operator:
    """An operator with the arguments that all its calls share."""

    op: ClassVar[str]

    def __init__(self, **keywords: Any) -> None:
        self._keywords = keywords

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        return call(self.op, inputs, [*self._keywords.items(), *keywords.items()])
