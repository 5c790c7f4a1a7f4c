"""Conversions to tensors, and the transforms that follow them."""

import dataclasses
from typing import Any

import numpy as np
import torch

from headrace.torch._moves import Mix, Move, Operation, Sanitize
from headrace.torch._rules.form import Form, Outcome, Rule, chance_of, is_v2, need


def conversion(kind: str, scaling: str | None) -> Rule:
    def convert(transform: Any, form: Form) -> Outcome:
        need(form.kind == "pil", "its input is a tensor already")
        is_float32 = torch.get_default_dtype() == torch.float32
        need(is_float32 or not scaling, "PyTorch's default dtype is not float32")
        return (), dataclasses.replace(form, kind=kind, scaling=scaling)

    return convert


def _to_image(transform: Any, form: Form) -> Outcome:
    return (), dataclasses.replace(form, kind="tv_image")


def _to_pure_tensor(transform: Any, form: Form) -> Outcome:
    need(not form.has_targets, "it changes the types of the boxes and masks too")
    return (), form if form.kind == "pil" else dataclasses.replace(form, kind="tensor")


def _to_dtype(transform: Any, form: Form) -> Outcome:
    need(form.kind != "pil", "its input is not a tensor")
    if transform.dtype == (torch.uint8 if form.scaling is None else torch.float32):
        return (), form
    need(transform.dtype == torch.float32, f"only float32 is native, not {transform.dtype}")
    need(not form.late_moves, "the tensor has been changed before it")
    scaling = "multiplied" if is_v2(transform) else "divided"
    is_scaled = getattr(transform, "scale", True)
    return (), dataclasses.replace(form, scaling=scaling if is_scaled else "unscaled")


def _normalize(transform: Any, form: Form) -> Outcome:
    need(form.scaling is not None, "its input is not a float tensor")
    need(not form.mean, "the image is normalized already")
    need(not form.late_moves, "the tensor has been changed before it")
    mean, deviation = (np.asarray(part, np.float64) for part in (transform.mean, transform.std))
    are_plain = all(
        part.shape in ((), (1,), (form.channels,)) and np.isfinite(part).all()
        for part in (mean, deviation)
    )
    need(are_plain and deviation.all(), "its values do not fit the image's channels")
    return (), dataclasses.replace(
        form, mean=tuple(mean.ravel().tolist()), deviation=tuple(deviation.ravel().tolist())
    )


def _then(form: Form, move: Move) -> Form:
    need(form.kind != "pil", "its input is not a tensor")
    return dataclasses.replace(form, late_moves=(*form.late_moves, move))


def erasing(form: Form, chance: Any, area: Any, ratio: Any, **filling: Any) -> Outcome:
    area, ratio = [*map(float, area)], [*map(float, ratio)]
    are_usual = 0 <= area[0] <= area[1] <= 1 and 1e-3 <= ratio[0] <= ratio[1] <= 1e3
    need(are_usual, "its ranges are unusual")
    values = filling.get("fill_value")
    fits_bytes = values and all(value in range(256) for value in values)
    need(form.scaling or fits_bytes, "its value is not one of uint8")
    need(not values or len(values) in (1, form.channels), "its value does not fit the channels")
    arguments = {"probability": chance_of(chance), "area": area, "aspect_ratio": ratio}
    return (), _then(form, Operation("random_erasing", arguments | filling))


def _random_erasing(transform: Any, form: Form) -> Outcome:
    value = transform.value
    is_drawn = value is None or isinstance(value, str)
    filling = {"mode": "pixel"} if is_drawn else {"fill_value": np.ravel(value).tolist()}
    return erasing(form, transform.p, transform.scale, transform.ratio, **filling)


def _mixing(op: str) -> Rule:
    def mix(transform: Any, form: Form) -> Outcome:
        need(form.labels and not form.has_targets, "it needs labels, and no boxes or mask")
        need(form.scaling or op == "cutmix", "its input is not a float tensor")
        classes = transform.num_classes if form.labels == "numbers" else None
        need(classes or form.labels == "shares", "it needs num_classes")
        return (), dataclasses.replace(
            _then(form, Mix(op, transform.alpha, classes)), labels="shares"
        )

    return mix


def _sanitize(transform: Any, form: Form) -> Outcome:
    need(form.has_boxes, "it needs boxes")
    usual = "default" if form.labels else None
    need(transform.labels_getter == usual, f"its labels_getter is not {usual!r}")
    least = float(transform.min_size), float(getattr(transform, "min_area", 1))
    if form.late_moves:
        return (), _then(form, Sanitize(*least, sides_of=(1, 2)))
    return (Sanitize(*least, sides_of=(0, 1)),), form


RULES: dict[str, Rule] = {
    "ConvertImageDtype": _to_dtype,
    "CutMix": _mixing("cutmix"),
    "Identity": lambda transform, form: ((), form),
    "MixUp": _mixing("mixup"),
    "Normalize": _normalize,
    "PILToTensor": conversion("tensor", None),
    "RandomErasing": _random_erasing,
    "SanitizeBoundingBoxes": _sanitize,
    "ToDtype": _to_dtype,
    "ToImage": _to_image,
    "ToPureTensor": _to_pure_tensor,
    "ToTensor": conversion("tensor", "divided"),
}
