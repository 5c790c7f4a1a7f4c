"""The samples of one output in one step, and their way to and from other libraries."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace import _core

DLPACK_CPU, DLPACK_CUDA = 1, 2
LEGACY_CUDA_STREAM = 1


def to_tensor(value: Any) -> _core.Tensor:
    array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise _core.GraphError(f"expected numbers, but got {type(value).__name__} of {array.dtype}")
    return _core.Tensor(
        array.dtype.name, array.shape, array.astype(array.dtype.name, copy=False).tobytes()
    )


class Batch:
    """Exports DLPack without a copy. It stays valid for as long as it, or an export, is kept."""

    def __init__(self, held: _core.Batch, step: _core.Step | None = None) -> None:
        self._held = held
        self._step = step

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._held.dtype)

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

    def __getitem__(self, index: int) -> NDArray[Any]:
        """One sample, on the CPU."""
        index = range(len(self))[index]
        if failure := self._held.failure(index):
            raise _core.SampleError(failure)
        return self._array(self._held.sample(index))[0, ...]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[index] for index in range(len(self)))

    def samples(self) -> "list[Batch]":
        """Each sample as a batch of one, on its device. A ragged batch exports through these."""
        return [Batch(self._held.sample(index)) for index in range(len(self))]

    def numpy(self) -> Any:
        """One array on the CPU, or a list of arrays if the batch is ragged or empty."""
        return list(self) if self.is_ragged or not len(self) else self._array(self._held)

    def _array(self, held: _core.Batch) -> NDArray[Any]:
        array = np.asarray(held.to_host().export(0))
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
        return f"Batch({len(self)} x {self.dtype}{extents}{layout} on the {self.device})"
