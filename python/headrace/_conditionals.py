"""Branches that each sample takes on its own."""

from collections.abc import Callable
from typing import Any

from headrace import _core
from headrace._context import current
from headrace._definition import Input, Node, compute, operand


def _map_leaves(value: Any, path: str, change: Callable[[str, Any], Any]) -> Any:
    """The paths spell out the containers, so branches agree in structure if they do in paths."""
    if isinstance(value, dict):
        return {key: _map_leaves(item, f"{path}[{key!r}]", change) for key, item in value.items()}
    is_constant = isinstance(value, list) and all(isinstance(item, int | float) for item in value)
    if is_constant or not isinstance(value, tuple | list):
        return change(path, value)
    kind = tuple if isinstance(value, tuple) else list
    items = [
        _map_leaves(item, f"{path}.{kind.__name__}[{index}]", change)
        for index, item in enumerate(value)
    ]
    return getattr(value, "_make", kind)(items)


def cond(predicate: Input, then: Any, otherwise: Any) -> Any:
    """For each sample, the result of `then()` if its predicate is not zero, else of `otherwise()`.

    Both are called once, and the operators that they add compute only their own samples. They
    return nodes or constants, alone or in tuples, lists and dicts. A result may stand in place of
    a function.
    """
    context = current()
    results: list[Any] = []
    named: list[list[tuple[str, _core.Operand]]] = []
    with context.call() as place:

        def collect(path: str, leaf: Any) -> None:
            if leaf is None:
                raise _core.GraphError(
                    f"{place[0]}:{place[1]}: cond: a branch returned None as its {path}"
                )
            named[-1].append((path, operand(leaf, f"cond: {path}", place)))

        def run(branch: Any) -> None:
            results.append(branch() if callable(branch) else branch)
            named.append([])
            _map_leaves(results[-1], "result", collect)

        choice = operand(predicate, "cond: predicate", place)
        edges = context.builder.cond(
            choice, lambda: run(then), lambda: run(otherwise), lambda: (named[0], named[1]), place
        )
    merged = {path: edge for (path, _), edge in zip(named[0], edges, strict=True)}
    return _map_leaves(results[0], "result", lambda path, _: Node(merged[path]))


def _as_bool(right: Any) -> Callable[[], Node]:
    return lambda: compute("bool($0)", right() if callable(right) else right)


def logical_and(left: Input, right: Any) -> Node:
    """Calls `right()` within a branch, so it is computed only where `left` is true."""
    result: Node = cond(left, _as_bool(right), False)
    return result


def logical_or(left: Input, right: Any) -> Node:
    """Calls `right()` within a branch, so it is computed only where `left` is false."""
    result: Node = cond(left, True, _as_bool(right))
    return result


def logical_not(value: Input) -> Node:
    return compute("not $0", value)
