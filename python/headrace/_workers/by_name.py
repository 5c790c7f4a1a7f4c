"""Sends a program to a node: its data by value, and its code by name alone.

A pickle holds no code, but it calls whatever it names. So a node resolves only the names in the
modules that its flag allows, and a short list of containers.
"""

import enum
import io
import pickle
import sys
import types
from typing import Any

import numpy as np

from headrace import _core

MOST_BYTES = 60 << 20  # A graph must fit a message of 64 MiB.

ALWAYS_ALLOWED = {
    "builtins": "bool bytearray bytes complex dict float frozenset int list range set slice str "
    "tuple",
    "collections": "Counter OrderedDict defaultdict deque",
    "functools": "partial",
    "pathlib": "Path PosixPath PurePosixPath",
    "pathlib._local": "Path PosixPath PurePosixPath",
    "random": "Random",
    "numpy": "dtype ndarray",
    "numpy.core.multiarray": "_reconstruct scalar",
    "numpy._core.multiarray": "_reconstruct scalar",
    "torch": "Size bfloat16 bool float16 float32 float64 int16 int32 int64 int8 uint8",
    "torch.utils.data.dataset": "ConcatDataset StackDataset Subset TensorDataset",
    "torch.utils.data._utils.collate": "default_collate default_convert",
    "headrace._callbacks": "Callbacks Function Source",
    "headrace._examples": "Example",
    "headrace._structure": "Nothing Structure",
    "headrace._workers.by_name": "_tensor",
    "headrace.torch._fetching": "Fetcher Order",
    "headrace.torch._translation": "Remainder",
}

_modules: list[str] | None = None  # Set only on a node.


def allow_only(modules: list[str]) -> None:
    global _modules
    _modules = [*modules, "numpy.random"]


def is_on_node() -> bool:
    return _modules is not None


def _tensor(array: Any, dtype: Any, shape: list[int]) -> Any:
    import torch

    return torch.from_numpy(array).view(dtype).reshape(shape)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """PyTorch's own form of a tensor names a function that loads any pickle."""
        torch = sys.modules.get("torch")
        if torch is None or type(value) is not torch.Tensor:
            return NotImplemented
        elements = value.detach().cpu().contiguous().view(-1).view(torch.uint8)
        return _tensor, (np.array(elements.numpy()), value.dtype, list(value.shape))


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    try:
        _Pickler(file, protocol=4).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise _core.GraphError(
            f"a node gets Python by name, so it must be defined in a module: {error}"
        ) from error
    if file.tell() > MOST_BYTES:
        raise _core.GraphError(
            f"the Python objects for the nodes take {file.tell() >> 20} MiB, and the limit is "
            f"{MOST_BYTES >> 20}; let them load their data when they are first used"
        )
    return file.getvalue()


def _is_allowed(module: Any) -> bool:
    return any(f"{module}.".startswith(f"{allowed}.") for allowed in _modules or ())


def _refusal(module: Any, name: str) -> _core.Error:
    remedy = (
        "move it from the script into a module"
        if module == "__main__"
        else f"start the node with --python-module {str(module).partition('.')[0]}"
    )
    return _core.Error(f"this node does not allow the Python {module}.{name}; {remedy}")


def _member(owner: Any, name: str) -> Any:
    """Stands in for `getattr`, by which a pickle names methods and the members of enums."""
    member = getattr(owner, name)
    module = getattr(member, "__module__", None)
    if not isinstance(member, types.MethodType | enum.Enum) or not _is_allowed(module):
        raise _refusal(module or type(owner).__module__, name)
    return member


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("builtins", "getattr"):
            return _member
        if name in ALWAYS_ALLOWED.get(module, "").split():
            return super().find_class(module, name)
        if not _is_allowed(module):  # Before the import, which would run the module.
            raise _refusal(module, name)
        # What a module has merely imported is not its own, and a dotted name could reach anything.
        parts = name.split(".")
        for end in range(1, len(parts) + 1):
            found = super().find_class(module, ".".join(parts[:end]))
            home = getattr(found, "__module__", None)
            if not _is_allowed(home) or (end < len(parts) and not isinstance(found, type)):
                raise _refusal(home or module, name)
        return found


def loads(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load() if is_on_node() else pickle.loads(data)
