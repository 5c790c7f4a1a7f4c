"""Fills `fn` and `ops` from the schemas."""

import inspect
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from headrace import _core
from headrace._callbacks import external_source, python_function
from headrace._definition import SCHEMAS, Operator, call

HAND_WRITTEN = {"external_source": external_source, "python_function": python_function}


def function(schema: _core.Schema, name: str) -> Any:
    def add(*inputs: Any, **keywords: Any) -> Any:
        return call(schema.name, inputs, list(keywords.items()))

    keywords = [argument.name for argument in schema.arguments] + [
        "name",
        "device",
        "place",
        "preserve",
    ]
    parameters = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None) for key in keywords
    ]
    inputs = (
        [inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)] if schema.max_inputs else []
    )
    add.__name__ = add.__qualname__ = name
    add.__doc__ = schema.doc
    vars(add)["__signature__"] = inspect.Signature(inputs + parameters)
    return add


def operator_class(schema: _core.Schema, name: str) -> Any:
    return type(
        name.title().replace("_", ""), (Operator,), {"op": schema.name, "__doc__": schema.doc}
    )


def fill(
    module_name: str,
    make: Callable[[_core.Schema, str], Any],
    schemas: Iterable[_core.Schema] = SCHEMAS.values(),
) -> None:
    for schema in schemas:
        *families, name = schema.name.split(".")
        module = sys.modules[module_name]
        for family in families:
            inner = f"{module.__name__}.{family}"
            setattr(module, family, sys.modules.setdefault(inner, ModuleType(inner)))
            module = sys.modules[inner]
        member = HAND_WRITTEN.get(schema.name)
        if member is None:
            member = make(schema, name)
            member.__module__ = module.__name__
        setattr(module, member.__name__, member)
