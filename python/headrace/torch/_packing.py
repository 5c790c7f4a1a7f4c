"""Passes any value from a worker to the trainer, with its arrays in shared memory.

The worker's memory ends up as: the arrays, then a pickle that refers to them, and then the length
of that pickle. The trainer's tensors are views of it.
"""

import io
import pickle
import sys
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from headrace import _core
from headrace._workers.by_name import is_on_node

LEAST_SHARED_BYTES = 4096  # Smaller arrays go into the pickle.
LENGTH_BYTES = 8
# A program that keeps the targets of each batch must not keep its images with them. So the
# smallest arrays are copied out, as long as they fill at most one part in this many.
SHARE_WORTH_HOLDING = 8


def is_dense(tensor: Any) -> bool:
    """Whether its type, dtype, shape and bytes say all about it."""
    kind = type(tensor)
    return (
        (kind is torch.Tensor or kind.__module__.startswith("torchvision.tv_tensors"))
        and (tensor.layout, tensor.device.type) == (torch.strided, "cpu")
        and not (tensor.requires_grad or tensor.is_quantized or tensor.is_nested)
    )


def _tensor_from(elements: Any, dtype: Any, shape: list[int], axes: list[int]) -> Any:
    flat = np.frombuffer(elements, np.uint8)
    tensor = torch.from_numpy(flat).view(dtype) if flat.size else torch.empty(0, dtype=dtype)
    return tensor.view(shape).permute(axes) if axes else tensor.view(shape)


def _as_subclass(tensor: Any, kind: type, attributes: dict[str, Any]) -> Any:
    tensor = tensor.as_subclass(kind)
    vars(tensor).update(attributes)
    return tensor


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and not value.flags.writeable:
            return value.copy().__reduce_ex__(5)  # Or it would arrive read-only.
        if not isinstance(value, torch.Tensor) or not is_dense(value):
            return NotImplemented
        if type(value) is not torch.Tensor or vars(value):
            return _as_subclass, (value.as_subclass(torch.Tensor), type(value), vars(value))
        axes = []
        if not value.is_contiguous():  # Such as channels_last, which is kept.
            order = sorted(range(value.ndim), key=value.stride, reverse=True)
            axes, value = np.argsort(order).tolist(), value.permute(order)
        flat = value.resolve_conj().resolve_neg().contiguous().as_strided([value.numel()], [1])
        elements = flat.view(torch.uint8).numpy() if value.numel() else bytearray()
        return _tensor_from, (pickle.PickleBuffer(elements), value.dtype, list(value.shape), axes)


class Packer:
    """Fills the memory of one answer."""

    def __init__(self, link: _core.WorkerLink) -> None:
        self._link = link
        self._blocks: list[NDArray[np.uint8]] = []  # They keep their addresses from other use.
        self._offsets: dict[int, int] = {}  # By address.
        link.rewind()

    def _append(self, size: int) -> tuple[int, NDArray[np.uint8]]:
        offset, tensor = self._link.append(size)
        return offset, np.asarray(tensor.export())

    def empty(self, shape: tuple[int, ...], like: Any) -> Any:
        """A tensor that `pack` need not copy. It must not be used after this answer."""
        offset, block = self._append(int(np.prod(shape)) * like.element_size())
        self._blocks.append(block)
        self._offsets[block.ctypes.data] = offset
        return torch.from_numpy(block).view(like.dtype).view(shape)

    def pack(self, value: Any) -> None:
        spans = []

        def goes_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            elements = np.frombuffer(buffer.raw(), np.uint8)
            offset = self._offsets.get(elements.ctypes.data)
            if offset is None and elements.size < LEAST_SHARED_BYTES:
                return True
            if offset is None:
                offset, block = self._append(elements.size)
                block[:] = elements
            spans.append((offset, elements.size))
            return False

        file = io.BytesIO()
        pickler = _Pickler(file, protocol=5, buffer_callback=goes_in_pickle)
        # Nodes compare their bytes, which must not show whether two equal objects are one.
        pickler.fast = is_on_node()
        pickler.dump(value)
        table = pickle.dumps((spans, file.getvalue()))
        table += len(table).to_bytes(LENGTH_BYTES, sys.byteorder)
        self._append(len(table))[1][:] = np.frombuffer(table, np.uint8)


def unpack(memory: NDArray[np.uint8]) -> Any:
    length = int.from_bytes(memory[-LENGTH_BYTES:].tobytes(), sys.byteorder)
    spans, pickled = pickle.loads(memory[-LENGTH_BYTES - length : -LENGTH_BYTES].data)
    buffers = [memory[offset : offset + size] for offset, size in spans]
    allowance = memory.size // SHARE_WORTH_HOLDING
    for place in sorted(range(len(buffers)), key=lambda place: buffers[place].size):
        allowance -= buffers[place].size
        if allowance >= 0:
            buffers[place] = buffers[place].copy()
    return pickle.loads(pickled, buffers=buffers)
