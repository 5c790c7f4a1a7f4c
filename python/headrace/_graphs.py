"""What a pipeline's graph is made from."""

import functools
import inspect
from typing import Any

from headrace import _core
from headrace._context import Context, Notes
from headrace._control_flow import converted
from headrace._definition import Node, operand
from headrace._structure import Path, Structure, children_of


class Definition:
    """A function with its arguments, or a graph from a file."""

    has_conditionals = False  # Whether Python's `if` may take a node.

    def __init__(
        self,
        function: "functools.partial[Any] | None" = None,
        graph: _core.Graph | None = None,
        factory: Any = None,
    ) -> None:
        self.function = function
        self.notes = Notes()
        self._graph = graph
        self._factory = factory  # What the decorator made, under the function's name.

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
        returned = context.run(converted(self.function) if self.has_conditionals else self.function)
        if isinstance(returned, dict):
            returned = {str(name): value for name, value in returned.items()}
        elif isinstance(returned, list):
            returned = tuple(returned)
        structure = Structure.of(returned, lambda value: value is not returned and _is_one(value))
        context.notes.structure = structure
        for path, value in zip(structure.paths(), structure.leaves(returned), strict=True):
            name = _output_name(path)
            context.builder.output(name, operand(value, f"output '{name}'", place), place)

    def __getstate__(self) -> dict[str, Any]:
        """The function goes along only for debug mode, which has no graph to stand in for it."""
        if self._graph is not None:
            return {"notes": self.notes, "graph": self._graph.serialize()}
        assert self.function is not None
        arguments = self.function.args, self.function.keywords
        return {
            "notes": self.notes,
            "call": (self._factory, *arguments),
            "if": self.has_conditionals,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.notes, self.function, self._factory, self._graph = state["notes"], None, None, None
        if "graph" in state:
            self._graph = _core.Graph.deserialize(state["graph"])
        else:
            factory, arguments, keywords = state["call"]
            self._factory, self.has_conditionals = factory, state["if"]
            self.function = functools.partial(factory.__wrapped__, *arguments, **keywords)


def _is_one(value: Any) -> bool:
    """A list that holds no node is a constant."""

    def holds_node(item: Any) -> bool:
        found = children_of(item)
        return any(map(holds_node, found[1].values())) if found else isinstance(item, Node)

    return isinstance(value, list | tuple) and not holds_node(value)


def _output_name(path: Path) -> str:
    first, *rest = path or ("",)
    name = first if isinstance(first, str) and path else f"output{first}"
    return ".".join(map(str, [name, *rest]))
