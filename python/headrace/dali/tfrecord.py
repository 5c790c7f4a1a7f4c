"""Describes the features for `fn.readers.tfrecord`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

# As `readers.tfrecord` calls them.
int64, float32, string = "ints", "floats", "bytes"


@dataclasses.dataclass(frozen=True)
class FixedLenFeature:
    shape: Sequence[int]
    dtype: str
    default_value: Any = None  # DALI does not use it either.


class VarLenFeature(FixedLenFeature):
    """It takes a type and a default, after the shape of each entry if that has one."""

    def __init__(self, *arguments: Any) -> None:
        *entry, dtype, default_value = arguments
        super().__init__([-1, *(entry[0] if entry else [])], dtype, default_value)
