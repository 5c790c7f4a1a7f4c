"""What a pipeline's graph is made from."""

import functools
import inspect
from typing import Any

from headrace import _core
from headrace._context import Context, Notes
from headrace._definition import operand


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
