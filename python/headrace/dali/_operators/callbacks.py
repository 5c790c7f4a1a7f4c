"""Operators whose types only a sample can tell. Each has its inputs computed once beforehand."""

import functools
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._batch import elements_of
from headrace._callbacks import add_function
from headrace._examples import flat_values
from headrace.dali._operators.registry import Peek, cast, native, on_cpu, operator, refuse


@operator("decoders.numpy")
def decode_numpy(data: Any, *, peek: Peek, dtype: Any = None) -> Any:
    first = np.load(io.BytesIO(peek()[0].tobytes()))
    return cast(native("decoders.numpy", data, dtype=first.dtype.name, ndim=first.ndim), dtype)


def _with_bytes(function: Callable[..., Any], *inputs: Any) -> Any:
    """In DALI, text is an array too."""
    arrays = [elements_of(value)[2].copy() if isinstance(value, str) else value for value in inputs]
    return function(*arrays)


@operator("python_function", outputs=lambda _, keywords: keywords.get("num_outputs", 1))
def python_function(
    *inputs: Any,
    peek: Peek,
    function: Callable[..., Any],
    num_outputs: int = 1,
    output_layouts: Any = "",
    batch_processing: bool = False,
    device: str,
) -> Any:
    if batch_processing or device != "cpu":
        refuse(
            "the function gets one sample at a time, as NumPy arrays; leave out batch_processing "
            "and device"
        )
    keywords: dict[str, Any] = {"num_outputs": num_outputs}
    if num_outputs:
        found = [elements_of(value) for value in flat_values(function(*peek()), num_outputs)]
        layouts = (
            [output_layouts] * num_outputs
            if isinstance(output_layouts, str)
            else list(output_layouts)
        )
        keywords |= {
            "dtype": [dtype for dtype, _, _ in found],
            "ndim": [len(shape) for _, shape, _ in found],
            "layout": layouts + [""] * (num_outputs - len(layouts)),
            "meaning": "none",
        }
    work = functools.partial(_with_bytes, function)
    return add_function([*map(on_cpu, inputs)], work, keywords, example=None, use_threads=True)
