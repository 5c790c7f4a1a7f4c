"""The samples of one output in one step, and their way to and from other libraries."""

import importlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace import _core
from headrace._imports import when_imported

DLPACK_CPU, DLPACK_CUDA = 1, 2
LEGACY_CUDA_STREAM = 1


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")
        except ImportError:
            raise TypeError("NumPy knows bfloat16 only with the package ml_dtypes") from None
    return np.dtype(name)


def decoded(array: NDArray[Any]) -> str:
    """Bytes that are not UTF-8 pass as they do in a file's name."""
    return array.tobytes().decode(errors="surrogateescape")


def elements_of(value: Any) -> tuple[str, tuple[int, ...], NDArray[np.uint8]]:
    """The name of its dtype, its shape, and its bytes."""
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    if str(getattr(value, "dtype", "")) == "torch.bfloat16":
        return "bfloat16", *elements_of(value.view(sys.modules["torch"].int16))[1:]
    array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.asarray(value)
    name = array.dtype.name
    if array.dtype.kind not in "biuf" and name != "bfloat16":
        raise _core.GraphError(
            f"expected numbers or text, but got {type(value).__name__} of {array.dtype}"
        )
    dense = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    return name, array.shape, dense.reshape(-1).view(np.uint8)


def to_tensor(value: Any) -> _core.Tensor:
    return _core.Tensor(elements_of(value))


def to_array(tensor: _core.Tensor) -> NDArray[Any]:
    """Shares the tensor's memory."""
    return np.asarray(tensor.export()).view(numpy_dtype(tensor.dtype))


class Batch:
    """Exports DLPack without a copy. It stays valid for as long as it, or an export, is kept."""

    def __init__(self, held: _core.Batch, step: _core.Step | None = None) -> None:
        self._held = held
        self._step = step

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._held.dtype)

    @property
    def layout(self) -> str:
        """Of one sample, such as "HWC"."""
        return self._held.layout

    @property
    def meaning(self) -> str:
        """Such as "class_label", "mask" or "none"."""
        return self._held.meaning

    @property
    def device(self) -> str:
        return "cpu" if self._held.gpu_index is None else "gpu"

    @property
    def is_ragged(self) -> bool:
        """Whether its samples differ in shape."""
        return self._held.is_ragged

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(self._held.shape(index)) for index in range(len(self))]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the whole batch, whose samples must have one shape."""
        self._require_one_shape(AttributeError)
        return len(self), *self._held.shape(0)

    @property
    def names(self) -> list[str]:
        """Where each sample was read: its file, or its shard and key."""
        return self._held.names

    @property
    def epoch(self) -> int:
        return self._delivered().epoch

    @property
    def sample_ids(self) -> list[int]:
        return self._delivered().sample_ids

    @property
    def valid(self) -> NDArray[np.bool_]:
        """False for padding and for replacements, which an epoch holds elsewhere too."""
        return np.array(self._delivered().valid, bool)

    def _delivered(self) -> _core.Step:
        if self._step is None:
            raise AttributeError("only a batch that a pipeline delivered knows its step")
        return self._step

    def __len__(self) -> int:
        return self._held.size

    def __getitem__(self, index: int) -> Any:
        """One sample, on the CPU: an array, or a string if the batch is text."""
        index = range(len(self))[index]
        if failure := self._held.failure(index):
            raise _core.SampleError(failure)
        sample = self._array(self._held.sample(index))[0, ...]
        return decoded(sample) if self.meaning == "text" else sample

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def samples(self) -> "list[Batch]":
        """Each sample as a batch of one, on its device. A ragged batch exports through these."""
        return [Batch(self._held.sample(index)) for index in range(len(self))]

    def numpy(self) -> Any:
        """One array on the CPU, or a list if the batch is ragged, empty or text."""
        is_list = self.is_ragged or not len(self) or self.meaning == "text"
        return list(self) if is_list else self._array(self._held)

    def _array(self, held: _core.Batch) -> NDArray[Any]:
        array = to_array(held.to_host().stacked())
        # In debug mode, later operators still read this memory.
        array.flags.writeable = self._step is not None
        return array

    def _require_one_shape(self, error: type[Exception]) -> None:
        if self.is_ragged or not len(self):
            raise error(f"{self!r} is not one array; use numpy() or samples(), which give lists")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        self._require_one_shape(ValueError)
        array = self._array(self._held)
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        index = self._held.gpu_index
        return (DLPACK_CPU, 0) if index is None else (DLPACK_CUDA, index)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        """On a GPU, later work on `stream` sees the data. The host does not wait."""
        self._require_one_shape(BufferError)
        exported: Any = self._held.export(stream if stream and stream > 0 else LEGACY_CUDA_STREAM)
        return exported.__dlpack__(**options)

    def __repr__(self) -> str:
        shapes = sorted(set(self.shapes))
        extents = " to ".join(str(list(shape)) for shape in dict.fromkeys(shapes[:1] + shapes[-1:]))
        layout = f" {self.layout}" if self.layout else ""
        return f"Batch({len(self)} x {self._held.dtype}{extents}{layout} on the {self.device})"


def _adapt_to_jax(jax: ModuleType) -> None:
    """JAX takes only arrays and trees of them, so a batch becomes a tree with one array."""

    def take_apart(batch: Batch) -> tuple[list[Any], tuple[str, ...] | None]:
        if batch.meaning == "text":
            return [], tuple(batch)
        is_on_gpu = batch.device == "gpu" and not batch.is_ragged
        return [jax.numpy.from_dlpack(batch) if is_on_gpu else batch.numpy()], None

    jax.tree_util.register_pytree_node(
        Batch, take_apart, lambda texts, arrays: arrays[0] if texts is None else list(texts)
    )


when_imported("jax", _adapt_to_jax)
