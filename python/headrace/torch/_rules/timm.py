"""The classes that timm's `create_transform` adds to torchvision's."""

import math
import sys
from typing import Any

from headrace.torch._moves import Operation
from headrace.torch._rules.form import (
    Form,
    Outcome,
    Rule,
    chance_of,
    filter_of,
    need,
    need_pil,
    pixel,
)
from headrace.torch._rules.geometry import random_resized_crop
from headrace.torch._rules.tensors import conversion, erasing


def _settings(operation: Any, form: Form) -> dict[str, Any]:
    """What the operator takes once for all of its operations."""
    module: Any = sys.modules["timm.data.auto_augment"]
    is_own = (
        type(operation) is module.AugmentOp
        and operation.aug_fn is module.NAME_TO_OP.get(operation.name)
        and operation.level_fn is module.LEVEL_TO_ARG.get(operation.name)
        and operation.aug_fn.__module__ == module.__name__
    )
    need(is_own, "it has an operation that is not timm's own")
    resample, fill = operation.kwargs["resample"], operation.kwargs["fillcolor"]
    choices = resample if isinstance(resample, tuple | list) else [resample]
    filters = sorted(filter_of(choice, moves_pixels=True) for choice in choices)
    need(len(filters) == 1 or filters == ["cubic", "linear"], "it draws from unusual filters")
    # Pillow takes one number for a colour image as its red.
    need(isinstance(fill, tuple) == (form.channels == 3), "its fill is not a pixel")
    is_uniform = operation.magnitude_std == math.inf
    return {
        "interp_type": filters[0] if len(filters) == 1 else "random",
        "fill_value": pixel(fill, form.channels),
        "magnitude_std": 0 if is_uniform else max(0, operation.magnitude_std),
        "uniform_magnitude": is_uniform,
        "magnitude_max": operation.magnitude_max or 10,
        "translate_pct": operation.hparams.get("translate_pct"),
        "translate_const": operation.hparams.get("translate_const"),
    }


def _policy(operations: list[Any], form: Form, **arguments: Any) -> Outcome:
    need_pil(form)
    need(operations and 0 <= arguments["layers"] <= 100, "it has no operations, or too many")
    settings = [_settings(operation, form) for operation in operations]
    need(all(each == settings[0] for each in settings), "its operations have different settings")
    arguments["operations"] = [operation.name for operation in operations]
    arguments["probabilities"] = [chance_of(operation.prob) for operation in operations]
    arguments["magnitudes"] = [float(operation.magnitude) for operation in operations]
    return (Operation("timm_augment", arguments | settings[0]),), form


def _rand_augment(transform: Any, form: Form) -> Outcome:
    weights = transform.choice_weights
    weights = None if weights is None else [*map(float, weights)]
    return _policy(transform.ops, form, layers=transform.num_layers, weights=weights)


def _auto_augment(transform: Any, form: Form) -> Outcome:
    lengths = set(map(len, transform.policy))
    need(len(lengths) == 1, "its groups of operations differ in length")
    operations = [operation for group in transform.policy for operation in group]
    return _policy(operations, form, mode="policy", layers=lengths.pop())


def _aug_mix(transform: Any, form: Form) -> Outcome:
    need(not transform.blended, "its blended variant has no operator")
    mixing = {"mixture_width": transform.width, "alpha": transform.alpha}
    return _policy(transform.ops, form, mode="augmix", layers=max(0, transform.depth), **mixing)


def _random_erasing(transform: Any, form: Form) -> Outcome:
    need(str(transform.device) == "cpu", "it draws on a GPU")
    filling: dict[str, Any] = {"fill_value": [0]}
    if transform.per_pixel or transform.rand_color:
        filling = {"mode": "pixel" if transform.per_pixel else "color"}
    area, ratio = (
        (transform.min_area, transform.max_area),
        map(math.exp, transform.log_aspect_ratio),
    )
    count = [transform.min_count, transform.max_count]
    need(1 <= count[0] <= count[1] <= 1000, "its counts are unusual")
    return erasing(form, transform.probability, area, ratio, count=count, **filling)


def _unless_tensor(rule: Rule) -> Rule:
    return lambda transform, form: rule(transform, form) if form.kind == "pil" else ((), form)


RULES: dict[str, Rule] = {
    "timm.AugMixAugment": _aug_mix,
    "timm.AutoAugment": _auto_augment,
    "timm.MaybePILToTensor": _unless_tensor(conversion("tensor", None)),
    "timm.MaybeToTensor": _unless_tensor(conversion("tensor", "divided")),
    "timm.RandAugment": _rand_augment,
    "timm.RandomErasing": _random_erasing,
    "timm.RandomResizedCropAndInterpolation": random_resized_crop,
}
