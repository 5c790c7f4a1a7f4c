"""Operators on any tensor."""

import functools
from typing import Any

import numpy as np

from headrace import Node
from headrace._definition import compute
from headrace.dali._operators.registry import (
    Peek,
    cast,
    dtype_name,
    family,
    fixed_axis,
    in_pixels,
    native,
    operator,
    refuse,
    spec,
    vector,
)

# Headrace's operators of these names take DALI's arguments.
ALIKE = """
    batch_permutation bb_flip bbox_paste cat copy expand_dims full get_property
    ones ones_like permute_batch roi_random_crop segmentation.random_mask_pixel
    sequence_rearrange stack transforms.combine transforms.crop transforms.rotation
    transforms.scale transforms.shear transforms.translation zeros zeros_like coord_flip
"""
family(ALIKE)(native)
family("noise.salt_and_pepper noise.shot", keeps_sets=True)(native)
family("segmentation.select_masks", outputs=2)(native)
family("element_extract", outputs=lambda _, keywords: np.size(keywords.get("element_map")))(native)
family(
    "segmentation.random_object_bbox",
    outputs=lambda _, keywords: (
        2 - (keywords.get("format") == "box") + bool(keywords.get("output_class"))
    ),
)(native)


@operator("shapes")
def shapes(data: Any, *, dtype: Any = None) -> Any:
    return cast(native("shapes", data), dtype)


@operator("cast")
def convert(data: Any, *, dtype: Any) -> Any:
    """DALI rounds a float before it takes it for a bool."""
    if dtype_name(dtype) == "bool" and "float" in spec(data).dtype:
        return compute("abs($0) >= 0.5", data)
    return native("cast", data, dtype=dtype)


@operator("cast_like")
def cast_like(data: Any, like: Any) -> Any:
    return convert(data, dtype=spec(like).dtype)


@operator("full_like")
def full_like(like: Any, value: Any) -> Any:
    return native("full_like", like, cast(value, spec(like).dtype))


@operator("random_crop_generator", outputs=2)
def random_crop_generator(shape: Any, **keywords: Any) -> Any:
    return tuple(cast(part, "int32") for part in native("random_crop_generator", shape, **keywords))


@operator("constant")
def constant(**keywords: Any) -> Any:
    return native("constant", **keywords)


@operator("per_frame")
def per_frame(data: Any, *, replace: bool = False) -> Any:
    return native("per_frame", data)


@operator("noise.gaussian", keeps_sets=True)
def gaussian_noise(data: Any, **keywords: Any) -> Any:
    return in_pixels(data, None, functools.partial(native, "noise.gaussian", **keywords))


@family("random.beta random.coin_flip random.normal random.uniform", keeps_sets=True)
def draw(name: str, *like: Any, shape: Any = None, **keywords: Any) -> Any:
    if isinstance(shape, Node):
        like, shape = (native("zeros", shape=shape, dtype="uint8"),), None
    # DALI rounds a uniform draw, and so may reach the end of its range.
    rounds = name == "random.uniform" and "float" not in (
        dtype_name(keywords.get("dtype")) or "float"
    )
    if rounds and "values" not in keywords:
        return cast(
            native(name, *like, shape=shape, **keywords | {"dtype": "float64"}), keywords["dtype"]
        )
    return native(name, *like, shape=shape, **keywords)


@operator("random.choice")
def choice(options: Any, like: Any = None, *, shape: Any = None, **keywords: Any) -> Any:
    shape = shape if like is None else spec(like).shape
    if isinstance(shape, Node) or -1 in np.ravel(shape or []):
        refuse("the shape cannot differ between samples; index the options with random.uniform")
    return native("random.choice", options, shape=shape, **keywords)


@operator("slice")
def cut(data: Any, *window: Any, dtype: Any = None, image_type: Any = None, **keywords: Any) -> Any:
    if not keywords.keys() & {"axes", "axis_names"} and {"H", "W"} <= set(spec(data).layout):
        keywords["axis_names"] = "WH"
    pads = keywords.get("out_of_bounds_policy") == "pad"
    return cast(native("slice", cast(data, dtype) if pads else data, *window, **keywords), dtype)


@operator("erase")
def erase(data: Any, **keywords: Any) -> Any:
    if not keywords.keys() & {"axes", "axis_names"} and {"H", "W"} <= set(spec(data).layout):
        keywords["axis_names"] = "HW"
    return native("erase", data, rounds_down=True, **keywords) if "anchor" in keywords else data


def _axes(data: Any, keywords: dict[str, Any]) -> list[int] | None:
    found, names, axes = spec(data), keywords.pop("axis_names", None), keywords.pop("axes", None)
    if isinstance(axes, Node):
        refuse("the axes cannot differ between samples")
    if names and not set(names) <= set(found.layout):
        refuse(f"needs the axes {names}, but its input is {found}")
    if names:
        return [*map(found.layout.index, names)]
    return (
        None
        if axes is None
        else [int(axis) + len(found.shape) * (axis < 0) for axis in np.ravel(axes)]
    )


@operator("pad")
def pad(data: Any, *, peek: Peek, shape: Any = -1, align: Any = 1, **keywords: Any) -> Any:
    """An axis whose `shape` is -1 is padded to the largest sample of the batch."""
    axes = _axes(data, keywords) or list(range(len(spec(data).shape)))
    if "int" in spec(data).dtype and isinstance(fill := keywords.get("fill_value"), int | float):
        keywords["fill_value"] = np.array(int(fill)).astype(spec(data).dtype).item()  # As in C.
    if isinstance(align, Node):
        refuse("'align' cannot differ between samples; compute 'shape' from the input's shape()")
    if isinstance(shape, Node):
        # The first sample tells which axes those are.
        is_open = np.broadcast_to(peek("shape")[0] <= 0, len(axes))
        data = native(
            "pad", data, axes=axes, shape=compute("max($0, 0)", shape), align=align, **keywords
        )
        return (
            pad(data, peek=peek, axes=np.array(axes)[is_open], **keywords)
            if is_open.any()
            else data
        )
    if np.size(shape) not in (1, len(axes)) or np.size(align) not in (1, len(axes)):
        refuse(f"'shape' and 'align' need one value, or one for each of the {len(axes)} axes")
    sizes, steps = (np.broadcast_to(values, len(axes)) for values in (shape, align))
    for op, chosen in (("pad", sizes > 0), ("pad_to_batch", sizes <= 0)):
        if chosen.any():
            data = native(
                op,
                data,
                axes=np.array(axes)[chosen],
                shape=sizes[chosen].clip(0),
                align=steps[chosen],
                **keywords,
            )
    return data


@family("reshape reinterpret")
def reshape(
    name: str,
    data: Any,
    shape: Any = None,
    *,
    peek: Peek,
    rel_shape: Any = None,
    src_dims: Any = None,
    layout: str | None = None,
    **keywords: Any,
) -> Any:
    found = spec(data)
    if isinstance(shape, Node):
        shape = fixed_axis(shape, lambda: peek()[1:])
    if shape is None and (rel_shape is not None or src_dims is not None):
        if isinstance(rel_shape, Node) or isinstance(src_dims, Node):
            refuse(
                "'rel_shape' and 'src_dims' cannot differ between samples; compute 'shape' from "
                "the input's shape()"
            )
        sources = range(len(rel_shape)) if src_dims is None else src_dims
        shares = [1] * len(sources) if rel_shape is None else rel_shape
        actual = native("shapes", data)
        sizes = [
            1
            if axis < 0 or axis >= len(found.shape)
            else found.shape[axis]
            if found.shape[axis] >= 0
            else actual[axis]
            for axis in sources
        ]
        scaled = [
            -1 if share < 0 else size if share == 1 else size * float(share) + 0.5
            for size, share in zip(sizes, shares, strict=True)
        ]
        shape = vector(
            [size if isinstance(size, Node) else int(size) // 1 for size in scaled], "float64"
        )
    if shape is not None and not isinstance(shape, Node) and np.size(shape) == 0:
        return native(name, data, shape=[1], **keywords)[0]
    rank = (
        len(found.shape)
        if shape is None
        else np.prod(spec(shape).shape)
        if isinstance(shape, Node)
        else np.size(shape)
    )
    if layout is None:
        layout = found.layout if rank == len(found.shape) else ""
    return native(name, data, shape=shape, layout=layout, **keywords)


@operator("squeeze")
def squeeze(data: Any, **keywords: Any) -> Any:
    return native("squeeze", data, axes=_axes(data, keywords), **keywords)


@operator("transpose")
def transpose(
    data: Any, *, perm: Any = None, transpose_layout: bool = True, output_layout: str = ""
) -> Any:
    found = spec(data)
    order = list(reversed(range(len(found.shape)))) if perm is None else perm
    return native(
        "transpose",
        data,
        perm=order,
        output_layout=output_layout or (None if transpose_layout else found.layout),
    )


@operator("lookup_table")
def lookup_table(
    data: Any, *, keys: Any = (), values: Any = (), default_value: float = 0, **keywords: Any
) -> Any:
    if not len(keys):
        keys, values = [0], [default_value]
    return native(
        "lookup_table", data, keys=keys, values=values, default_value=default_value, **keywords
    )


@operator("one_hot")
def one_hot(
    data: Any, *, peek: Peek, axis_name: str | None = None, axis: int = -1, **keywords: Any
) -> Any:
    found = spec(data)
    layout = found.layout
    # One number is a label, unless it is that of a sample's only object.
    if list(found.shape) == [-1] and found.meaning in ("", "none", None) and peek()[0].size == 1:
        data = native("reshape", data, shape=[1])
    labels = compute("int64(floor($0))", data) if "float" in found.dtype else data
    result = native("one_hot", labels, axis=axis, ignores_others=True, **keywords)
    place = len(layout) if axis < 0 else axis
    is_named = axis_name and len(layout) + 1 == len(spec(result).shape)
    return (
        native("reshape", result, layout=f"{layout[:place]}{axis_name}{layout[place:]}")
        if is_named
        else result
    )


@family(
    "reductions.max reductions.mean reductions.mean_square reductions.min reductions.rms "
    "reductions.sum"
)
def reduce(name: str, data: Any, **keywords: Any) -> Any:
    axes = _axes(data, keywords)
    if axes == []:  # Nothing is reduced, which a new axis of one element stands for.
        data, axes, keywords["keep_dims"] = data[None], [0], False
    dtype = dtype_name(keywords.get("dtype")) or ""
    if "int" in dtype and name in ("reductions.mean", "reductions.mean_square", "reductions.rms"):
        exact = native(name, data, axes=axes, **keywords | {"dtype": "float64"})
        return cast(compute("where($0 < 0, ceil($0), floor($0))", exact), dtype)
    return native(name, data, axes=axes, **keywords)


@family("reductions.std_dev reductions.variance")
def spread(
    name: str, data: Any, mean: Any, *, ddof: int = 0, keep_dims: bool = False, **keywords: Any
) -> Any:
    """DALI's take the mean as an input."""
    rank = len(spec(data).shape)
    if (axes := _axes(data, keywords)) == []:
        return native("zeros_like", data, dtype="float32")
    axes = axes or list(range(rank))
    if 0 < len(spec(mean).shape) < rank:
        mean = native("expand_dims", mean, axes=axes)
    mean = native("reshape", mean, layout="")
    squares = native(
        "reductions.sum",
        compute("(float32($0) - $1) * (float32($0) - $1)", data, mean),
        axes=axes,
        keep_dims=keep_dims,
        **keywords,
    )
    count = functools.reduce(lambda product, axis: product * native("shapes", data)[axis], axes, 1)
    variance = compute("where($1 > 0, $0 / float32($1), 0.0)", squares, count - ddof)
    return compute("sqrt($0)", variance) if name == "reductions.std_dev" else variance


@operator("normalize")
def normalize(
    data: Any, *, peek: Peek, batch: bool = False, dtype: Any = "float32", **keywords: Any
) -> Any:
    if batch:
        refuse("batch=True is not supported; give mean and stddev, or normalize each sample")
    axes = _axes(data, keywords)
    known = [keywords.get(name) for name in ("mean", "stddev")]
    are_arrays = any(isinstance(value, Node | np.ndarray) for value in known)
    is_gapped = axes is not None and np.any(
        np.diff([axis for axis in range(len(spec(data).shape)) if axis not in axes]) > 1
    )
    if not are_arrays and not is_gapped:
        pixels = data if spec(data).dtype in ("uint8", "uint16") else cast(data, "float32")
        return cast(native("normalize", pixels, axes=axes, **{"scale": 1} | keywords), dtype)
    mean, deviation = (
        value.astype("f4") if isinstance(value, np.ndarray) else value for value in known
    )
    if axes is None and (mean is None) != (deviation is None):  # The given one's shape tells.
        given = peek("mean" if deviation is None else "stddev")[0]
        axes = [axis for axis, size in enumerate(given.shape) if size == 1] or None
    reduced: dict[str, Any] = {"axes": axes, "keep_dims": True}
    mean = native("reductions.mean", data, **reduced) if mean is None else mean
    variance = (
        spread("reductions.variance", data, mean, ddof=keywords.get("ddof", 0), **reduced)
        if deviation is None
        else compute("$0 * $0", deviation)
    )
    if unknown := keywords.keys() - {"mean", "stddev", "ddof", "epsilon", "scale", "shift"}:
        refuse(f"unknown argument '{min(unknown)}'")
    epsilon, scale, shift = (
        float(keywords.get(name, usual))
        for name, usual in (("epsilon", 0), ("scale", 1), ("shift", 0))
    )
    factor = compute("where($0 + $1 > 0, $2 * rsqrt($0 + $1), 0.0)", variance, epsilon, scale)
    return cast(compute("(float32($0) - $1) * $2 + $3", data, mean, factor, shift), dtype)
