"""The transforms that move pixels."""

import dataclasses
from typing import Any

from headrace.torch._moves import Draw, Geometry, Move, Operation, Window
from headrace.torch._rules.form import (
    Form,
    Outcome,
    Rule,
    chance_of,
    fill_of,
    filter_of,
    height_and_width,
    integers,
    is_v2,
    need,
    need_pil,
    sometimes,
)


def _pass_order() -> str:
    """That of the Pillow which torchvision would call."""
    import PIL

    release = tuple(map(int, PIL.__version__.split(".")[:2]))
    return "width_first" if release < (12, 2) else "pillow_12" if release < (13,) else "pillow_13"


def _filtering(interpolation: Any, form: Form) -> dict[str, Any]:
    """timm gives several filters to draw from."""
    need_pil(form)
    order = {"pass_order": None if form.is_on_gpu else _pass_order()}
    if isinstance(interpolation, tuple | list):
        return {"interp_choices": [*map(filter_of, interpolation)]} | order
    return {"interp_type": filter_of(interpolation)} | order


def _scaling(transform: Any, form: Form, target: dict[str, Any]) -> Move:
    is_exact = getattr(transform.interpolation, "value", transform.interpolation) == "nearest-exact"
    for_mask = {"interp_type": "nearest", "nearest_edge": not is_exact}
    return Geometry("resize", target | _filtering(transform.interpolation, form), for_mask)


def _resize(transform: Any, form: Form) -> Outcome:
    size, cap = integers(transform.size, 1), transform.max_size
    need(cap is None or (len(size) == 1 and cap > size[0]), "torchvision refuses its max_size")
    target = {"size": size} if len(size) == 2 else {"resize_shorter": size[0], "max_size": cap}
    resize = _scaling(transform, form, target)
    return (resize,), dataclasses.replace(form, least_side=min(size) if cap is None else 1)


def _random_resize(transform: Any, form: Form) -> Outcome:
    least, end = integers([transform.min_size, transform.max_size], 1)
    need(least < end, "its range is empty")
    side = Draw("random.uniform", {"values": [*range(least, end)], "dtype": "int32"})
    resize = _scaling(transform, form, {"resize_shorter": side})
    return (resize,), dataclasses.replace(form, least_side=least)


def random_resized_crop(transform: Any, form: Form) -> Outcome:
    size = height_and_width(transform.size)
    area, ratio = [*map(float, transform.scale)], [*map(float, transform.ratio)]
    need(0 < area[0] <= area[1] <= 1 and 0 < ratio[0] <= ratio[1], "its ranges are unusual")
    window = {"random_area": area, "random_aspect_ratio": ratio}
    after = dataclasses.replace(form, least_side=min(size))
    if form.has_targets:
        crop = Window(Draw("random_crop_generator", window))
        return (crop, _scaling(transform, form, {"size": size})), after
    arguments = {"size": size} | window | _filtering(transform.interpolation, form)
    return (Operation("random_resized_crop", arguments),), after


def _center_crop(transform: Any, form: Form) -> Outcome:
    size = height_and_width(transform.size)
    may_pad = max(size) > form.least_side
    need(not (may_pad and form.mean), "it may pad a tensor that is already normalized")
    policy = "pad" if may_pad else "error"
    crop = Geometry("crop", {"crop": size, "out_of_bounds_policy": policy})
    return (crop,), dataclasses.replace(form, least_side=min(size))


def _border(transform: Any, form: Form, padding: Any, least_size: list[int]) -> Move:
    need(form.kind == "pil", "it pads a tensor; put it before the conversion")
    need(not form.is_on_gpu, "pad_image has no GPU form")
    sides, mode = integers(padding, 0), transform.padding_mode
    need(len(sides) in (1, 2, 4), "its padding has a wrong length")
    need(mode == "constant" or not form.has_boxes, "torchvision refuses its mode for boxes")
    arguments = {"padding": (sides * 4)[:4], "least_size": least_size, "mode": mode}
    for_mask = {"fill_values": fill_of(transform, form, of_mask=True)} if form.has_mask else {}
    return Geometry("pad_image", arguments | {"fill_values": fill_of(transform, form)}, for_mask)


def _pad(transform: Any, form: Form) -> Outcome:
    return (_border(transform, form, transform.padding, [0, 0]),), form


def _random_crop(transform: Any, form: Form) -> Outcome:
    size, padding = height_and_width(transform.size), transform.padding
    crop = Window(size) if form.has_targets else Operation("random_crop", {"size": size})
    moves: tuple[Move, ...] = (crop,)
    least_size = size if transform.pad_if_needed else [0, 0]
    if padding is not None and is_v2(transform):
        left, right, top, bottom = padding
        moves = (_border(transform, form, [left, top, right, bottom], least_size), *moves)
    else:
        # Version 1 pads twice, so that a mirrored border is mirrored in turn.
        if transform.pad_if_needed:
            moves = (_border(transform, form, 0, least_size), *moves)
        if padding is not None:
            moves = (_border(transform, form, padding, [0, 0]), *moves)
    return moves, dataclasses.replace(form, least_side=min(size))


def _flip(axis: str) -> Rule:
    def flip(transform: Any, form: Form) -> Outcome:
        coin = Draw("random.coin_flip", {"probability": chance_of(transform.p)})
        return (Geometry("flip", {"horizontal": False, "vertical": False, axis: coin}),), form

    return flip


def _warp(op: str, transform: Any, form: Form, arguments: dict[str, Any]) -> Move:
    need_pil(form)
    look = {
        "interp_type": filter_of(transform.interpolation, moves_pixels=True),
        "fill_value": fill_of(transform, form),
    }
    for_mask: dict[str, Any] = {"interp_type": "nearest"}
    if form.has_mask:
        for_mask["fill_value"] = fill_of(transform, form, of_mask=True)
    return Geometry(op, arguments | look, for_mask)


def _affine(transform: Any, form: Form, **ranges: Any) -> Outcome:
    ranges["center"] = transform.center
    given = {name: [*map(float, values)] for name, values in ranges.items() if values}
    need(all(1e-3 <= factor <= 1e3 for factor in given.get("scale", [])), "its scale is unusual")
    matrix = Draw("transforms.random_affine", given)
    return (_warp("warp_affine", transform, form, {"matrix": matrix}),), form


def _random_affine(transform: Any, form: Form) -> Outcome:
    shear = transform.shear or []
    ranges = {name: getattr(transform, name) for name in ("degrees", "translate", "scale")}
    return _affine(transform, form, shear_x=shear[:2], shear_y=shear[2:], **ranges)


def _random_rotation(transform: Any, form: Form) -> Outcome:
    least, most = sorted(map(float, transform.degrees))
    if not transform.expand:
        return _affine(transform, form, degrees=[-most, -least])
    need(transform.center is None and not form.has_targets, "it expands around a centre or targets")
    draw = Draw("random.uniform", {"range": [least, most], "dtype": "float64"})
    turn = _warp("rotate", transform, form, {"angle": draw if least < most else least})
    return (turn,), dataclasses.replace(form, least_side=1)


def _random_perspective(transform: Any, form: Form) -> Outcome:
    scale = float(transform.distortion_scale)
    need(0 <= scale <= 1, "its distortion_scale is unusual")
    matrix = Draw("transforms.random_perspective", {"distortion_scale": scale})
    return sometimes(
        transform.p, _warp("warp_perspective", transform, form, {"matrix": matrix})
    ), form


RULES: dict[str, Rule] = {
    "CenterCrop": _center_crop,
    "Pad": _pad,
    "RandomAffine": _random_affine,
    "RandomCrop": _random_crop,
    "RandomHorizontalFlip": _flip("horizontal"),
    "RandomPerspective": _random_perspective,
    "RandomResize": _random_resize,
    "RandomResizedCrop": random_resized_crop,
    "RandomRotation": _random_rotation,
    "RandomVerticalFlip": _flip("vertical"),
    "Resize": _resize,
}
