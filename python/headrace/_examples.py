"""Learns from one value what a Python source or function gives."""

import dataclasses
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace import _core
from headrace._batch import elements_of
from headrace._structure import Structure, children_of

LayoutOf = Callable[[Any], str]


def flat_values(result: Any, count: int) -> list[Any]:
    several = isinstance(result, tuple) or (isinstance(result, list) and count > 1)
    return list(result) if several else [result]


def _is_one_array(value: Any) -> bool:
    """A list of numbers is one array, and so is a list of arrays of one shape."""
    if not isinstance(value, list | tuple):
        return children_of(value) is None
    try:
        return np.asarray(value).dtype.kind in "biuf"
    except (ValueError, TypeError):
        return False


def _nameable(structure: Structure) -> Structure:
    """A worker cannot name a class that a function has defined, so a plain container stands in."""
    kind = structure.kind
    try:
        pickle.dumps(kind)
    except (pickle.PicklingError, AttributeError):
        kind = dict if dataclasses.is_dataclass(kind) else tuple
    return Structure(kind, {key: _nameable(child) for key, child in structure.children.items()})


@dataclasses.dataclass
class Example:
    structure: Structure | None = None  # None for one value or a plain tuple of them.
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)  # For the operator.

    @staticmethod
    def of(result: Any, keywords: dict[str, Any], layout_of: LayoutOf | None = None) -> "Example":
        example = Example()
        values = flat_values(result, keywords.get("num_outputs", 1))
        if hasattr(result, "_fields") or not all(map(_is_one_array, values)):
            example.structure = Structure.of(
                result, lambda value: value is not result and _is_one_array(value)
            )
            example.structure = _nameable(example.structure)
            values = list(example.structure.leaves(result))
        if not values:
            raise _core.GraphError(f"expected numbers or text, but got {result!r}")
        found = [elements_of(value) for value in values]
        example.arguments = {"dtype": [dtype for dtype, _, _ in found], "num_outputs": len(found)}
        if "shape" not in keywords:
            example.arguments["ndim"] = [len(shape) for _, shape, _ in found]
        if layout_of:
            example.arguments["layout"] = list(map(layout_of, values))
        if any(isinstance(value, str) for value in values):
            example.arguments["meaning"] = [
                "text" if isinstance(value, str) else "none" for value in values
            ]
        return example
