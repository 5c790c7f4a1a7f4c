"""The table of DALI's operators, and the helpers that their functions share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from headrace import Node, _core
from headrace._context import current
from headrace._definition import SCHEMAS, call, compute
from headrace.dali._graph import NotSupported
from headrace.dali.types import DALIInterpType, to_numpy_type

Function = TypeVar("Function", bound=Callable[..., Any])
# Gives the first sample of each input, or of the argument that it is given the name of.
Peek = Callable[..., list[Any]]

# They change only DALI's speed or its use of memory.
_HINTS = """
    additional_decode_surfaces affine blocking build_index bytes_per_sample_hint
    cache_batch_copy cache_debug cache_header_information cache_objects cache_size
    cache_threshold cache_type cuda_stream device_memory_padding device_memory_padding_jpeg2k
    dont_use_mmap host_memory_padding host_memory_padding_jpeg2k hw_decoder_load
    hybrid_huffman_threshold initial_fill jpeg_fancy_upsampling lazy_init memory_stats
    minibatch_size no_copy preallocate_height_hint preallocate_width_hint prefetch_queue_depth
    quiet read_ahead register_buffers reset_interval skip_cached_images skip_vfr_check
    split_stages temp_buffer_hint tensor_init_bytes use_chunk_allocator use_copy_kernel
    use_fast_idct use_o_direct
"""
HINTS = frozenset(_HINTS.split())
PIXEL_TYPES = ("uint8", "uint16", "float32")


@dataclasses.dataclass(frozen=True)
class Operator:
    lower: Callable[..., Any]
    # How many outputs it has, given the number of its inputs and its keywords.
    outputs: Callable[[int, dict[str, Any]], int]
    # Its input sets stay one call of Headrace's, so that they draw alike.
    keeps_sets: bool


OPERATORS: dict[str, Operator] = {}


def operator(
    *names: str, outputs: Any = 1, keeps_sets: bool = False
) -> Callable[[Function], Function]:
    def add(function: Function) -> Function:
        for name in names:
            count = outputs if callable(outputs) else lambda inputs, keywords: outputs
            OPERATORS[name] = Operator(function, count, keeps_sets)
        return function

    return add


def family(names: str, **options: Any) -> Callable[[Function], Function]:
    """For a function that serves several operators, and so takes the name first."""

    def add(function: Function) -> Function:
        for name in names.split():
            operator(name, **options)(functools.partial(function, name))
        return function

    return add


def refuse(text: str) -> NoReturn:
    raise NotSupported(text)


def spec(value: Any) -> _core.Spec:
    first = value[0] if isinstance(value, list) and isinstance(value[0], Node) else value
    node = first if isinstance(first, Node) else call("copy", [first], [])
    return current().builder.spec_of(node._edge)


def dtype_name(dtype: Any) -> str | None:
    return (
        None
        if dtype is None or (isinstance(dtype, int) and dtype == -1)
        else np.dtype(to_numpy_type(dtype)).name
    )


def filter_name(interp_type: Any) -> str | None:
    if isinstance(interp_type, Node):
        refuse("the filter cannot differ between samples; choose among calls with `if`")
    if interp_type == DALIInterpType.INTERP_GAUSSIAN:
        refuse(
            "there is no INTERP_GAUSSIAN; use INTERP_LINEAR with antialias, or gaussian_blur first"
        )
    return (
        None
        if interp_type is None
        else ("nearest", "linear", "cubic", "lanczos", "linear")[interp_type]
    )


def on_cpu(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], Node):
        return [*map(on_cpu, value)]
    return value.cpu() if isinstance(value, Node) else value


def _argument(argument: _core.Argument | None, value: Any) -> Any:
    """As DALI would convert it."""
    if isinstance(value, Node):
        is_whole = argument is not None and argument.element in ("int", "bool")
        return (
            compute("int64(floor($0))", value.cpu())
            if is_whole and "float" in spec(value).dtype
            else value.cpu()
        )
    if isinstance(value, list | tuple) and any(isinstance(item, Node) for item in value):
        return _argument(argument, vector(value))
    if (
        isinstance(value, list | tuple | np.ndarray)
        and argument is not None
        and argument.element != "str"
    ):
        flat = np.ravel(value).tolist()
        return None if not flat else flat if argument.is_list or len(flat) > 1 else flat[0]
    return value


def native(op: str, *inputs: Any, **keywords: Any) -> Any:
    """An operator without a form for a GPU runs on the CPU. The lowering moves its outputs back."""
    schema = SCHEMAS[op]
    arguments = {argument.name: argument for argument in schema.arguments}
    if "seed" not in arguments:
        keywords.pop("seed", None)
    if "dtype" in keywords and not isinstance(keywords["dtype"], list):
        keywords["dtype"] = dtype_name(keywords["dtype"])
    given = [
        (key, _argument(arguments.get(key), value))
        for key, value in keywords.items()
        if value is not None
    ]
    return call(op, inputs if schema.supports_gpu else [*map(on_cpu, inputs)], given)


def vector(items: Any, dtype: str = "float32") -> Any:
    """Numbers, or one node if any of them is."""
    if not any(isinstance(item, Node) for item in items):
        return list(items)
    parts = [
        native("reshape", native("cast", on_cpu(item), dtype=dtype), shape=[1]) for item in items
    ]
    return native("cat", *parts)


def fixed_axis(data: Any, peek: Peek, axis: int = 0) -> Any:
    """Gives an axis of unknown extent that of the first sample, which all others must then have."""
    found = spec(data)
    if axis >= len(found.shape) or found.shape[axis] >= 0 or len(found.shape) > 2:
        return data
    shape = [-1] * len(found.shape)
    shape[axis] = peek()[0].shape[axis]
    return native("reshape", data, shape=shape, layout=found.layout)


def cast(data: Any, dtype: Any) -> Any:
    name = dtype_name(dtype)
    return data if name in (None, spec(data).dtype) else native("cast", data, dtype=name)


def in_pixels(data: Any, dtype: Any, work: Callable[[Any], Any]) -> Any:
    """Has `work` compute in float32, unless the input and the output have one type of pixel."""
    own = spec(data).dtype
    wanted = dtype_name(dtype) or own
    return cast(
        work(data if own == wanted and own in PIXEL_TYPES else cast(data, "float32")), wanted
    )


def is_volume(data: Any) -> bool:
    return "D" in spec(data).layout


def with_layout(data: Any) -> Any:
    """DALI takes an array without a layout for an interleaved image or volume."""
    found = spec(data)
    usual = {3: "HWC", 4: "DHWC"}.get(len(found.shape))
    return data if found.layout or not usual else native("reshape", data, layout=usual)


def moving_axes(data: Any, layout: str, work: Callable[[Any], Any]) -> Any:
    """Has `work` see the axes of `data` in the order of `layout`."""
    own = spec(data).layout
    if own == layout:
        return work(data)
    return in_layout(work(in_layout(data, layout)), own)


def in_layout(data: Any, layout: str) -> Any:
    own = spec(data).layout
    if sorted(own) != sorted(layout):
        refuse(f"the layout {own} cannot become {layout}")
    return data if own == layout else native("transpose", data, perm=[*map(own.index, layout)])


def interleaved(data: Any, work: Callable[[Any], Any]) -> Any:
    """For an operator that needs the channels last."""
    data = with_layout(data)
    layout = spec(data).layout
    return moving_axes(data, layout.replace("C", "") + "C" * ("C" in layout), work)
