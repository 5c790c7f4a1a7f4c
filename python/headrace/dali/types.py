"""DALI's enums and constants."""

import dataclasses
import enum
from typing import Any

import numpy as np

from headrace._definition import call
from headrace.dali._graph import Call, DataNode, narrowed


class DALIDataType(enum.IntEnum):
    NO_TYPE = -1
    UINT8 = 0
    UINT16 = 1
    UINT32 = 2
    UINT64 = 3
    INT8 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    FLOAT16 = 8
    FLOAT = 9
    FLOAT64 = 10
    BOOL = 11
    STRING = 12


class DALIInterpType(enum.IntEnum):
    INTERP_NN = 0
    INTERP_LINEAR = 1
    INTERP_CUBIC = 2
    INTERP_LANCZOS3 = 3
    INTERP_TRIANGULAR = 4
    INTERP_GAUSSIAN = 5


class DALIImageType(enum.IntEnum):
    RGB = 0
    BGR = 1
    GRAY = 2
    YCbCr = 3
    ANY_DATA = 4


for _kind in (DALIDataType, DALIInterpType, DALIImageType):
    globals().update(_kind.__members__)

CPU_ONLY_DEVICE_ID = -99999
NHWC, NCHW, NFHWC, NFCHW, NDHWC, NCDHW, SAME = "HWC", "CHW", "FHWC", "FCHW", "DHWC", "CDHW", ""


def to_numpy_type(dtype: Any) -> Any:
    if not isinstance(dtype, int):
        return np.dtype(dtype).type
    return (
        np.float32
        if dtype == DALIDataType.FLOAT
        else np.dtype(DALIDataType(dtype).name.lower()).type
    )


def to_dali_type(dtype: Any) -> DALIDataType:
    name = np.dtype(str(dtype).removeprefix("torch.") if "torch" in str(dtype) else dtype).name
    return DALIDataType["FLOAT" if name == "float32" else name.upper()]


@dataclasses.dataclass(frozen=True)
class SampleInfo:
    idx_in_epoch: int
    idx_in_batch: int
    iteration: int
    epoch_idx: int


@dataclasses.dataclass(frozen=True)
class BatchInfo:
    iteration: int
    epoch_idx: int


def _as_type(value: Any, dtype: Any) -> Any:
    """Integers are rounded and saturate."""
    if dtype is None:
        return narrowed(value)
    kind = np.dtype(to_numpy_type(dtype))
    value = np.asarray(value)
    if kind.kind in "iu" and not np.can_cast(value.dtype, kind):
        limits = np.iinfo(kind)
        value = np.clip(
            value.round() if value.dtype.kind == "f" else value,
            limits.min,
            min(limits.max, 2**63 - 1),
        )
    return value.astype(kind)


class ScalarConstant:
    """A number with a type of its own in arithmetic."""

    def __init__(self, value: Any, dtype: Any = None) -> None:
        self._array = _as_type(value, dtype)
        self.value = self._array.item()
        self.dtype = to_dali_type(self._array.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self._array)

    def __getattr__(self, name: str) -> Any:
        """Such as `uint8()` and `float32()`, which give it another type."""
        if name.upper() not in DALIDataType.__members__ and name != "float32":
            raise AttributeError(name)
        return lambda: ScalarConstant(self.value, np.dtype(name))

    def __bool__(self) -> bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)


def Constant(
    value: Any,
    dtype: Any = None,
    shape: Any = None,
    layout: str | None = None,
    device: str | None = None,
    name: str | None = None,
) -> Any:
    """The same tensor for every sample."""
    if isinstance(value, bool | int | float) and (shape, layout, device) == (None, None, None):
        return ScalarConstant(value, dtype)
    array = _as_type(value, dtype)
    if shape is not None:
        array = (
            np.full(shape, array.item(), array.dtype) if array.size == 1 else array.reshape(shape)
        )
    data = "fdata" if array.dtype.kind == "f" else "idata"
    numbers = array.astype(np.float64 if data == "fdata" else np.int64).ravel().tolist()
    arguments = {data: numbers, "shape": list(array.shape), "dtype": array.dtype, "layout": layout}
    made = Call(
        "Constant",
        lambda: call("constant", [], list(arguments.items())),
        (),
        {},
        device or "cpu",
        name,
        array,
    )
    return DataNode(made)
