"""Fast, exact loading and preprocessing of machine-learning data."""

import importlib
from types import ModuleType

from headrace import _core, fn, math, ops
from headrace._batch import Batch
from headrace._conditionals import cond, logical_and, logical_not, logical_or
from headrace._core import CheckpointError, Error, GraphError, MachineError, SampleError
from headrace._definition import Node, PerSet, batch
from headrace._pipeline import Pipeline, load, pipeline
from headrace._plugins import load_plugin
from headrace._profile import Profile

__version__: str = _core.version

__all__ = [
    "Batch",
    "CheckpointError",
    "Error",
    "GraphError",
    "MachineError",
    "Node",
    "PerSet",
    "Pipeline",
    "Profile",
    "SampleError",
    "batch",
    "cond",
    "fn",
    "load",
    "load_plugin",
    "logical_and",
    "logical_not",
    "logical_or",
    "math",
    "ops",
    "pipeline",
]


def __getattr__(name: str) -> ModuleType:
    """These are imported when first used, since each needs its namesake."""
    if name not in ("torch", "ray"):
        raise AttributeError(f"module 'headrace' has no attribute {name!r}")
    return importlib.import_module(f"headrace.{name}")
