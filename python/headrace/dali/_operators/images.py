"""Operators on images, clips and volumes."""

import functools
from typing import Any

import numpy as np

from headrace import Node
from headrace._definition import compute
from headrace.dali._operators.registry import (
    PIXEL_TYPES,
    cast,
    dtype_name,
    family,
    filter_name,
    in_layout,
    in_pixels,
    interleaved,
    is_volume,
    native,
    operator,
    refuse,
    spec,
    with_layout,
)
from headrace.dali.types import DALIImageType, DALIInterpType

FILTERING = {"interp_type", "min_filter", "mag_filter", "antialias"}
RESIZING = FILTERING | {
    "size",
    "resize_x",
    "resize_y",
    "resize_z",
    "resize_shorter",
    "resize_longer",
    "mode",
    "max_size",
    "roi_start",
    "roi_end",
    "roi_relative",
    "subpixel_scale",
}
CROPPING = {
    "crop",
    "crop_d",
    "crop_h",
    "crop_w",
    "crop_pos_x",
    "crop_pos_y",
    "crop_pos_z",
    "rounding",
    "out_of_bounds_policy",
    "fill_values",
}
BORDERS = {
    "reflect_101": "reflect",
    "reflect101": "reflect",
    "reflect_1001": "symmetric",
    "reflect": "symmetric",
    "clamp": "edge",
    "replicate": "edge",
    "wrap": "wrap",
    "constant": "constant",
}
# BT.601 with the range of video, for bytes.
TO_YCBCR = (
    np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]) / 255
)
YCBCR_BLACK = np.array([16, 128, 128])


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, int | float) and value == 0)


def _filters(keywords: dict[str, Any]) -> dict[str, Any]:
    """Takes DALI's four arguments out of `keywords`."""
    usual = keywords.pop("interp_type", DALIInterpType.INTERP_LINEAR)
    shrinking, growing = keywords.pop("min_filter", usual), keywords.pop("mag_filter", usual)
    names = filter_name(shrinking), filter_name(growing)
    antialias = keywords.pop("antialias", True) or shrinking == DALIInterpType.INTERP_TRIANGULAR
    return {
        "interp_type": names[0],
        "mag_filter": None if names[0] == names[1] else names[1],
        "antialias": antialias,
    }


@operator("tensor_resize")
def tensor_resize(data: Any, *, dtype: Any = None, **keywords: Any) -> Any:
    filters = _filters(keywords)
    work = functools.partial(native, "tensor_resize", **filters, **keywords)
    only_moves = (filters["interp_type"], filters["mag_filter"]) == ("nearest", None)
    return cast(work(data), dtype) if only_moves else in_pixels(data, dtype, work)


@operator(
    "resize",
    "experimental.resize",
    outputs=lambda _, keywords: 1 + bool(keywords.get("save_attrs")),
)
def resize(
    data: Any,
    *,
    size: Any = None,
    save_attrs: bool = False,
    image_type: Any = None,
    **keywords: Any,
) -> Any:
    data = with_layout(data)
    layout = spec(data).layout
    axes = "DHW" if "D" in layout else "HW"
    sides = [keywords.pop(f"resize_{name}", 0) for name in "zyx"][-len(axes) :]
    ways = [size, None if all(map(_is_unset, sides)) else sides]
    for name, mode in (("resize_shorter", "not_smaller"), ("resize_longer", "not_larger")):
        if not _is_unset(side := keywords.pop(name, None)):
            ways.append(side)
            keywords["mode"] = mode
    given = [way for way in ways if way is not None]
    if len(given) != 1:
        refuse("needs one of size, resize_shorter, resize_longer, and the sides such as resize_x")
    named = {"axis_names": axes} if layout else {"axes": [0, 1]}
    resized = tensor_resize(data, sizes=given[0], **named, **keywords)
    if not save_attrs:
        return resized
    first = max(layout.find(axes[0]), 0)
    return resized, cast(native("shapes", data)[first : first + len(axes)], "int32")


@operator("random_resized_crop", keeps_sets=True)
def random_resized_crop(data: Any, *, size: Any, dtype: Any = None, **keywords: Any) -> Any:
    scaling = {key: keywords.pop(key) for key in keywords.keys() & FILTERING}
    windows = native("random_area_crop", data, **keywords)
    scale: Any = functools.partial(resize, size=size, dtype=dtype, **scaling)
    return [*map(scale, windows)] if isinstance(windows, list) else scale(windows)


def _window(data: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Takes the arguments of a crop out of `keywords`, with 0 for a whole side left out."""
    window = {"rounding": "round"} | {key: keywords.pop(key) for key in keywords.keys() & CROPPING}
    # DALI has these in float32, which decides ties.
    window |= {
        key: float(np.float32(value))
        for key, value in window.items()
        if "_pos_" in key and isinstance(value, float)
    }
    size = window.pop("crop", None)
    if size is not None:
        count = spec(size).shape[-1] if isinstance(size, Node) else np.size(size)
        sides = (
            [size] * 2 if np.isscalar(size) else [size[n] for n in range(count if count > 0 else 2)]
        )
        window |= dict(zip(("crop_w", "crop_h", "crop_d"), reversed(sides), strict=False))
    if not is_volume(data):
        window.pop("crop_pos_z", None)
    sizes = {key: window.pop(key, None) for key in ("crop_d", "crop_h", "crop_w")}
    return window | {
        key: side if isinstance(side, Node) else int(side)
        for key, side in sizes.items()
        if not _is_unset(side)
    }


@operator("crop")
def crop(data: Any, *, dtype: Any = None, image_type: Any = None, **keywords: Any) -> Any:
    data = with_layout(data)
    window = _window(data, keywords)
    if not window.keys() & {"crop_d", "crop_h", "crop_w"} and not keywords:
        return cast(data, dtype)
    pads = window.get("out_of_bounds_policy") == "pad"  # The fill values have the output's type.
    return cast(native("crop", cast(data, dtype) if pads else data, **window, **keywords), dtype)


@operator("flip")
def flip(data: Any, *, horizontal: Any = 1, vertical: Any = 0, depthwise: Any = 0) -> Any:
    data = with_layout(data)
    flags = {"horizontal": horizontal, "vertical": vertical} | (
        {"depthwise": depthwise} if is_volume(data) else {}
    )
    return native(
        "flip",
        data,
        **{key: flag if isinstance(flag, Node) else bool(flag) for key, flag in flags.items()},
    )


@operator("resize_crop_mirror")
def resize_crop_mirror(data: Any, *, mirror: Any = 0, **keywords: Any) -> Any:
    window = {key: keywords.pop(key) for key in keywords.keys() & CROPPING}
    cropped = crop(resize(data, **keywords), **window)
    horizontal, vertical, depthwise = ((mirror & bit) != 0 for bit in (1, 2, 4))
    return flip(cropped, horizontal=horizontal, vertical=vertical, depthwise=depthwise)


@operator("crop_mirror_normalize")
def crop_mirror_normalize(
    data: Any,
    *,
    output_layout: str = "CHW",
    scale: float = 1,
    mirror: Any = 0,
    image_type: Any = None,
    **keywords: Any,
) -> Any:
    data = with_layout(data)
    layout = spec(data).layout
    wanted = output_layout or layout
    if len(wanted) < len(layout):  # The frames or the depth go with the other axes.
        wanted = (
            "C" + layout.replace("C", "")
            if "D" in layout and wanted[0] == "C"
            else layout[0] + wanted
        )
    window = _window(data, keywords)
    arguments = keywords | {
        "scale": scale,
        "mirror": mirror if isinstance(mirror, Node) else bool(mirror),
    }
    if "D" in layout:  # Its slices are normalized as the frames of a clip.
        depth = {key: window.pop(key) for key in window.keys() & {"crop_d", "crop_pos_z"}}
        if "crop_d" in depth:
            rules = {
                key: window[key] for key in window.keys() & {"rounding", "out_of_bounds_policy"}
            }
            if rules.get("out_of_bounds_policy") == "pad":
                refuse("it cannot pad a volume in depth; use crop for that")
            data = native("crop", data, **depth, **rules)
        data = native("reshape", in_layout(data, "DHWC"), layout="FHWC")
    planar = "chw" if wanted.index("C") < wanted.index("H") else "hwc"
    result = native("crop_mirror_normalize", data, output_layout=planar, **window, **arguments)
    if "D" in layout:
        result = native("reshape", result, layout=spec(result).layout.replace("F", "D"))
    return in_layout(result, wanted)


@family("rotate warp_affine")
def warp(
    name: str,
    data: Any,
    matrix: Any = None,
    *,
    fill_value: Any = None,
    interp_type: Any = None,
    dtype: Any = None,
    size: Any = None,
    **keywords: Any,
) -> Any:
    if name == "rotate":
        keywords["tight_canvas"] = True
    else:
        keywords["matrix"] = matrix
    if size is not None:
        keywords["size"] = compute("round($0)", size) if isinstance(size, Node) else np.round(size)
    style = {
        "border": "edge" if fill_value is None else "blend",
        "fill_value": fill_value,
        "interp_type": filter_name(interp_type),
    }
    work = functools.partial(native, name, **style, **keywords)
    if style["interp_type"] != "nearest":
        work = functools.partial(in_pixels, dtype=dtype, work=work)
    data = with_layout(data)
    return cast(work(data) if is_volume(data) else interleaved(data, work), dtype)


@operator("experimental.warp_perspective")
def warp_perspective(
    data: Any,
    matrix: Any = None,
    *,
    border_mode: str = "constant",
    interp_type: Any = None,
    **keywords: Any,
) -> Any:
    border = BORDERS.get(border_mode, border_mode).replace("constant", "blend")
    work = functools.partial(
        native,
        "warp_perspective",
        matrix=matrix,
        border=border,
        interp_type=filter_name(interp_type),
        **keywords,
    )
    return interleaved(data, lambda image: in_pixels(image, None, work))


@operator("experimental.remap")
def remap(data: Any, xs: Any, ys: Any, *, interp: Any = None, **keywords: Any) -> Any:
    return in_pixels(
        data,
        None,
        lambda image: native(
            "remap", image, xs, ys, border="blend", interp_type=filter_name(interp), **keywords
        ),
    )


@operator("gaussian_blur")
def gaussian_blur(data: Any, *, dtype: Any = None, **keywords: Any) -> Any:
    if not spec(data).layout and len(spec(data).shape) == 3:  # It has no channels.
        volume = native("reshape", native("expand_dims", data, axes=[3]), layout="DHWC")
        return native(
            "reshape", gaussian_blur(volume, dtype=dtype, **keywords)[:, :, :, 0], layout=""
        )
    return in_pixels(
        with_layout(data), dtype, functools.partial(native, "gaussian_blur", **keywords)
    )


@operator("filter")
def correlate(
    data: Any,
    kernel: Any,
    fill_value: Any = None,
    *,
    border: str = "reflect_101",
    dtype: Any = None,
    **keywords: Any,
) -> Any:
    arguments = keywords | {"border": BORDERS.get(border, border), "fill_value": fill_value}
    return in_pixels(
        with_layout(data),
        dtype,
        lambda image: native("filter", image, cast(kernel, "float32"), **arguments),
    )


@operator("experimental.median_blur")
def median_blur(data: Any, *, window_size: Any = 3) -> Any:
    """DALI's size has the width first."""
    size = window_size if np.isscalar(window_size) else window_size[::-1]
    return in_pixels(
        with_layout(data), None, functools.partial(native, "median_blur", window_size=size)
    )


@operator("equalize")
def equalize(data: Any) -> Any:
    return on_interleaved("equalize", data, as_opencv=True)


@family("grid_mask jpeg_compression_distortion")
def on_interleaved(name: str, data: Any, **keywords: Any) -> Any:
    return interleaved(data, functools.partial(native, name, **keywords))


@operator("clahe")
def clahe(data: Any, *, bins: int = 256, **keywords: Any) -> Any:
    return native("clahe", data, **keywords) if bins == 256 else refuse("'bins' must be 256")


@operator("paste")
def paste(data: Any, *, n_channels: int = 3, **keywords: Any) -> Any:
    return native("paste", data, **keywords)


@operator("multi_paste")
def multi_paste(*images: Any, dtype: Any = None, **keywords: Any) -> Any:
    return cast(native("multi_paste", *images, **keywords), dtype)


def _with_output_type(op: str, data: Any, dtype: Any, keywords: dict[str, Any]) -> Any:
    """Those operators convert between the types of pixels themselves."""
    own = spec(data).dtype
    wanted = dtype_name(dtype) or own
    if own not in PIXEL_TYPES or wanted not in PIXEL_TYPES:
        refuse(f"takes and gives uint8, uint16 or float32, not {own} and {wanted}; use cast")
    return native(op, data, dtype=wanted, **keywords)


@family("brightness contrast brightness_contrast")
def brightness_contrast(name: str, data: Any, *, dtype: Any = None, **keywords: Any) -> Any:
    return _with_output_type(name, data, dtype, keywords)


@family("hsv hue saturation color_twist")
def twist(
    name: str, data: Any, *, dtype: Any = None, image_type: int = DALIImageType.RGB, **keywords: Any
) -> Any:
    dtype = "uint8" if dtype is None and name == "hsv" else dtype
    return interleaved(data, lambda image: _with_output_type(name, image, dtype, keywords))


@operator("color_space_conversion")
def convert_colours(data: Any, *, image_type: int, output_type: int) -> Any:
    source, target = (DALIImageType(kind).name.lower() for kind in (image_type, output_type))
    dtype = spec(data).dtype
    if "ycbcr" in (source, target) and dtype != "uint8":
        refuse("YCbCr needs uint8")
    if (source, target) == ("ycbcr", "gray"):
        return cast(native("coord_transform", data, M=[255 / 219, 0, 0], T=-16 * 255 / 219), dtype)
    if source == "ycbcr":
        back = np.linalg.inv(TO_YCBCR)
        data, source = (
            cast(native("coord_transform", data, M=back, T=-back @ YCBCR_BLACK), dtype),
            "rgb",
        )
    if (plain := target.replace("ycbcr", "rgb")) != source:
        data = native("color_space_conversion", data, image_type=source, output_type=plain)
    if target == "ycbcr":
        data = cast(native("coord_transform", data, M=TO_YCBCR, T=YCBCR_BLACK), dtype)
    return data
