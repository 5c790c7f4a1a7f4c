"""What a rewritten function calls in place of `if`, `and`, `or` and `not`. See `_rewriting`."""

import contextlib
import functools
import numbers
import sys
from collections.abc import Callable, Iterator
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from headrace import _core
from headrace._context import place_of, user_frames
from headrace._definition import Body, Pair
from headrace._rewriting import RUNTIME, rewritten
from headrace._structure import Structure

# Their functions never branch on a node, and some look at their callers.
LIBRARIES = sys.stdlib_module_names | {"headrace", "numpy", "scipy", "torch", "torchvision", "PIL"}
# What a branch stores in a container is followed this far from a variable.
MOST_DEPTH = 3
MOST_ITEMS = 1000


def is_node(value: Any) -> bool:
    return hasattr(type(value), "_branch")


def converted(function: Any) -> Any:
    """Its rewritten form, if it is the user's own Python."""
    if function is map:
        return lambda inner, *items: map(converted(inner), *items)
    if isinstance(function, functools.partial):
        return functools.partial(converted(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(converted(function.__func__), function.__self__)
    if not isinstance(function, FunctionType):
        method = getattr(type(function), "__call__", None)  # noqa: B004
        return converted(MethodType(method, function)) if type(method) is FunctionType else function
    code = function.__code__
    package = function.__globals__.get("__name__", "").partition(".")[0]
    if package in LIBRARIES or RUNTIME in code.co_freevars or hasattr(function, "_is_kept"):
        return function
    if (new := rewritten(code, code.co_filename)) is None:
        return function
    cells = _cells_of(function) | {RUNTIME: CellType(sys.modules[__name__])}
    closure = tuple(cells.get(name, CellType()) for name in new.co_freevars)
    made = FunctionType(new, function.__globals__, None, function.__defaults__, closure)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _cells_of(function: Any) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


class _Variables:
    def __init__(self, cells: dict[str, CellType]) -> None:
        self._cells = cells

    def read(self) -> dict[Any, Any]:
        values = {}
        for name, cell in self._cells.items():
            with contextlib.suppress(ValueError):  # It has no value.
                values[name] = cell.cell_contents
        return values

    def write(self, values: dict[Any, Any]) -> None:
        for name, cell in self._cells.items():
            cell.cell_contents = values.get(name)
            if name not in values:
                del cell.cell_contents


class _Container:
    """A list, a dict, or the attributes of an object."""

    def __init__(self, items: list[Any] | dict[Any, Any]) -> None:
        self.items = items

    def read(self) -> dict[Any, Any]:
        return dict(self.items if isinstance(self.items, dict) else enumerate(self.items))

    def write(self, values: dict[Any, Any]) -> None:
        now = self.read()
        if now.keys() == values.keys() and all(now[key] is values[key] for key in now):
            return
        self.items.clear()
        if isinstance(self.items, dict):
            self.items.update(values)
        else:
            self.items.extend(values.values())


def _containers(values: dict[Any, Any], seen: set[int], depth: int = 0) -> Iterator[_Container]:
    for value in values.values():
        if isinstance(value, tuple) and len(value) <= MOST_ITEMS:
            yield from _containers(dict(enumerate(value)), seen, depth)
        is_foreign = type(value).__module__.partition(".")[0] in LIBRARIES - {"types", "argparse"}
        is_opaque = is_foreign or isinstance(value, type | ModuleType)
        own = None if is_opaque else getattr(value, "__dict__", None)
        items = value if isinstance(value, list | dict) else own
        if isinstance(items, list | dict) and len(items) <= MOST_ITEMS and id(items) not in seen:
            seen.add(id(items))
            yield (container := _Container(items))
            if depth + 1 < MOST_DEPTH:
                yield from _containers(container.read(), seen, depth + 1)


def _is_data(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, numbers.Real) for item in value)
    is_array = isinstance(value, np.generic) or hasattr(type(value), "__array__")
    return is_node(value) or is_array or isinstance(value, numbers.Real)


def _is_same(one: Any, other: Any) -> bool:
    is_plain = type(one) is type(other) and isinstance(one, str | numbers.Real)
    return one is other or (is_plain and bool(one == other))


class _Merger:
    """Gathers the data in which two branches differ, so that one conditional can merge it all."""

    def __init__(self) -> None:
        self.pairs: list[Pair] = []
        self.merged: list[Any] = []

    def plan(self, name: str, one: Any, other: Any) -> Callable[[], Any] | None:
        """Returns what gives the merged value later, or nothing if the two are not alike."""
        if _is_same(one, other):
            return lambda: one
        structure = Structure.of(one, _is_data)
        if structure != Structure.of(other, _is_data):
            return None
        leaves = list(zip(structure.leaves(one), structure.leaves(other), strict=True))
        if not all(_is_same(*both) or all(map(_is_data, both)) for both in leaves):
            return None
        places = {}
        for number, (path, both) in enumerate(zip(structure.paths(), leaves, strict=True)):
            if not _is_same(*both):
                places[number] = len(self.pairs)
                label = name + "".join(f"[{key!r}]" for key in path)
                is_taken = any(label == other for other, _ in self.pairs)
                self.pairs.append((f"{label} ({len(self.pairs)})" if is_taken else label, both))
        return lambda: structure.filled(
            self.merged[places[number]] if number in places else both[0]
            for number, both in enumerate(leaves)
        )


def _refusal(text: str) -> _core.GraphError:
    file, line = place_of(user_frames())
    return _core.GraphError(f"{file}:{line}: {text}")


def _run_both(test: Any, then: Any, otherwise: Any, merger: _Merger, plan_more: Body) -> Any:
    results: list[Any] = []
    plans = []

    def pairs() -> list[Pair]:
        if (plan := merger.plan("the result", *results)) is None:
            kinds = " and ".join(type(result).__name__ for result in results)
            raise _refusal(f"its branches must give data of one structure, but give {kinds}")
        plans.append(plan)
        plan_more()
        return merger.pairs

    merger.merged = test._branch(
        lambda: results.append(then()), lambda: results.append(otherwise()), pairs
    )
    return plans[0]()


def choose(test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """For branches that only give a result."""
    if not is_node(test):
        return then() if test else otherwise()
    return _run_both(test, then, otherwise, _Merger(), lambda: None)


def branch(test: Any, then: Any, otherwise: Any, needed: tuple[str, ...]) -> Any:
    """A variable that the branches leave with values of different kinds has none afterwards."""
    if not is_node(test):
        return then() if test else otherwise()
    variables = _Variables(_cells_of(then) | _cells_of(otherwise))
    stores: list[_Variables | _Container] = [variables, *_containers(variables.read(), set())]
    before = [store.read() for store in stores]
    states: list[list[dict[Any, Any]]] = []
    plans: list[dict[Any, Callable[[], Any] | None]] = []
    merger = _Merger()

    def run(body: Any) -> Any:
        result = body()
        states.append([store.read() for store in stores])
        for store, values in zip(stores, before, strict=True):
            store.write(values)
        return result

    def plan_stores() -> None:
        for store, one, other in zip(stores, *states, strict=True):
            keys = [key for key in one if key in other]
            if store is variables:
                keys = [key for key in keys if key in needed or one[key] is other[key]]
            plans.append({key: merger.plan(str(key), one[key], other[key]) for key in keys})
            is_whole = len(one) == len(other) == len(keys) and None not in plans[-1].values()
            if store is not variables and not is_whole:
                raise _refusal("its branches change a list, a dict or an object in unlike ways")

    result = _run_both(test, lambda: run(then), lambda: run(otherwise), merger, plan_stores)
    for store, plan in zip(stores, plans, strict=True):
        store.write({key: make() for key, make in plan.items() if make is not None})
    return result


def _as_bool(value: Any) -> Any:
    return value._compute("bool($0)") if is_node(value) else bool(value)


def both(left: Any, right: Callable[[], Any]) -> Any:
    if not is_node(left):
        return left and right()
    return choose(left, lambda: _as_bool(right()), lambda: False)


def either(left: Any, right: Callable[[], Any]) -> Any:
    if not is_node(left):
        return left or right()
    return choose(left, lambda: True, lambda: _as_bool(right()))


def negated(value: Any) -> Any:
    return value._compute("not $0") if is_node(value) else not value


def chained(left: Any, tests: list[Any], operands: list[Callable[[], Any]]) -> Any:
    right = operands[0]()
    holds = tests[0](left, right)
    return both(holds, lambda: chained(right, tests[1:], operands[1:])) if tests[1:] else holds
