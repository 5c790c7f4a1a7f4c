"""DALI's operators as functions, such as `fn.flip(image)` and `fn.readers.file(...)`."""

import functools
from typing import Any

from headrace.dali._calling import add_call, fill

_find = fill(__name__, lambda name: functools.partial(add_call, name), str)


def __getattr__(name: str) -> Any:
    return _find(name)
