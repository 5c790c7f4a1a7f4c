"""The batches that `Pipeline.run` gives."""

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace._batch import Batch, to_array
from headrace.dali.types import DALIDataType, to_dali_type


class TensorCPU:
    def __init__(self, array: Any, layout: str = "", source_info: str = "") -> None:
        self._data = array
        self._layout = layout
        self._source_info = source_info

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._data, dtype) if copy else np.asarray(self._data, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._data.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._data.__dlpack_device__()

    @property
    def dtype(self) -> DALIDataType:
        return to_dali_type(self._data.dtype)

    def shape(self) -> list[int]:
        return list(self._data.shape)

    def ndim(self) -> int:
        return len(self._data.shape)

    def layout(self) -> str:
        return self._layout

    def source_info(self) -> str:
        return self._source_info

    def as_cpu(self) -> "TensorCPU":
        return TensorCPU(np.asarray(self._data), self._layout, self._source_info)

    def copy_to_external(self, pointer: ctypes.c_void_p) -> None:
        array = np.ascontiguousarray(self)
        ctypes.memmove(pointer, array.ctypes.data, array.nbytes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({np.asarray(self)!r})"


class TensorGPU(TensorCPU):
    """It exports a whole batch through DLPack."""

    def copy_to_external(self, pointer: ctypes.c_void_p, *options: Any, **named: Any) -> None:
        raise NotImplementedError("on a GPU, use plugin.pytorch.feed_ndarray or torch.from_dlpack")


class TensorListCPU:
    """It holds a batch of the engine, or else arrays."""

    def __init__(self, samples: Any, layout: str = "") -> None:
        self._batch = samples if isinstance(samples, Batch) else None
        self._arrays = None if self._batch is not None else [*map(np.asarray, samples)]
        self._layout = layout

    def _on_host(self) -> list[NDArray[Any]]:
        if self._arrays is None:
            assert self._batch is not None
            held = self._batch._held.to_host()
            self._arrays = [to_array(held.sample(n).stacked())[0, ...] for n in range(held.size)]
        return self._arrays

    def __len__(self) -> int:
        return len(self._on_host() if self._batch is None else self._batch)

    def at(self, index: int) -> NDArray[Any]:
        return self._on_host()[index]

    def __getitem__(self, index: int) -> TensorCPU:
        name = "" if self._batch is None else self._batch.names[index]
        return TensorCPU(self.at(index), self.layout(), name)

    def __iter__(self) -> Iterator[TensorCPU]:
        return (self[index] for index in range(len(self)))

    @property
    def dtype(self) -> DALIDataType:
        return to_dali_type(self.at(0).dtype if self._batch is None else self._batch.dtype)

    def layout(self) -> str:
        return self._layout if self._batch is None else self._batch.layout

    def shape(self) -> list[tuple[int, ...]]:
        if self._batch is not None:
            return self._batch.shapes
        return [array.shape for array in self._on_host()]

    def ndim(self) -> int:
        return len(self.shape()[0])

    def is_dense_tensor(self) -> bool:
        return len(set(self.shape())) <= 1

    def as_array(self) -> NDArray[Any]:
        if not self.is_dense_tensor():
            raise RuntimeError(
                f"samples of the shapes {sorted(set(self.shape()))[:2]} are not one array; "
                "pad or resize them, or take each with at()"
            )
        if self._batch is None:
            return np.stack(self._on_host())
        return to_array(self._batch._held.to_host().stacked())

    def as_tensor(self) -> TensorCPU:
        return TensorCPU(self.as_array(), "N" + self.layout() if self.layout() else "")

    def copy_to_external(self, pointer: ctypes.c_void_p) -> None:
        self.as_tensor().copy_to_external(pointer)

    def as_reshaped_tensor(self, shape: list[int]) -> TensorCPU:
        return TensorCPU(
            np.concatenate([array.ravel() for array in self._on_host()]).reshape(shape)
        )

    def as_cpu(self) -> "TensorListCPU":
        return TensorListCPU(self._on_host() if self._batch is None else self._batch, self._layout)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._on_host()!r}, layout={self.layout()!r})"


class TensorListGPU(TensorListCPU):
    def as_tensor(self) -> TensorCPU:
        return TensorGPU(self._batch, "N" + self.layout() if self.layout() else "")


def tensor_list(batch: Batch) -> TensorListCPU:
    return (TensorListGPU if batch.device == "gpu" else TensorListCPU)(batch)
