"""Operators from shared libraries."""

import os

from headrace import _core, _generated, fn, ops
from headrace._definition import SCHEMAS


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Adds a plugin's operators to `fn`, `ops` and pipeline files."""
    _core.load_plugin(os.path.expanduser(path))
    added = [schema for schema in _core.schemas() if schema.name not in SCHEMAS]
    SCHEMAS.update({schema.name: schema for schema in added})
    _generated.fill(fn.__name__, _generated.function, added)
    _generated.fill(ops.__name__, _generated.operator_class, added)
