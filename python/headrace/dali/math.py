"""Functions of each element."""

import functools
from collections.abc import Callable
from typing import Any

from headrace.dali._graph import DataNode, formula

_OF_ONE = (
    "abs acos acosh asin asinh atan atanh cbrt ceil cos cosh exp fabs floor log log10 log2 rsqrt "
    "sin sinh sqrt tan tanh"
)
_FORMULAS = {name: f"{name}($0)" for name in _OF_ONE.split()}
_FORMULAS |= {name: f"{name}($0, $1)" for name in ("atan2", "fpow", "max", "min", "pow")}
__all__ = ["clamp", *_FORMULAS]


def clamp(value: Any, lo: Any, hi: Any) -> DataNode:
    return formula("clamp($0, $1, $2)", value, lo, hi)


def __getattr__(name: str) -> Callable[..., DataNode]:
    if name not in _FORMULAS:
        raise AttributeError(f"module 'headrace.dali.math' has no attribute {name!r}")
    return functools.partial(formula, _FORMULAS[name])
