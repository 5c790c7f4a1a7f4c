"""The transforms that change colours, and torchvision's policies."""

import dataclasses
from typing import Any

from headrace.torch._moves import Draw, Operation
from headrace.torch._rules.form import (
    Form,
    Outcome,
    Rule,
    fill_of,
    filter_of,
    height_and_width,
    need,
    need_pil,
    sometimes,
)

LEARNED_POLICIES = ("imagenet", "cifar10", "svhn")
# What AugMix draws from without `all_ops`.
MILD_OPERATIONS = (
    "shear_x shear_y translate_x translate_y rotate posterize solarize autocontrast equalize"
)


def _grayscale(transform: Any, form: Form) -> Outcome:
    need_pil(form)
    channels = transform.num_output_channels
    need(channels in (1, 3), "torchvision refuses its number of channels")
    gray = Operation("grayscale", {"channels": channels})
    return (gray,), dataclasses.replace(form, channels=channels)


def _random_grayscale(transform: Any, form: Form) -> Outcome:
    need_pil(form)
    return sometimes(transform.p, Operation("grayscale", {"channels": form.channels})), form


def _color_jitter(transform: Any, form: Form) -> Outcome:
    need_pil(form)
    given = {
        name: getattr(transform, name) for name in ("brightness", "contrast", "saturation", "hue")
    }
    ranges = {name: [*map(float, ends)] for name, ends in given.items() if ends is not None}
    need(all(ends[1] <= 1000 for ends in ranges.values()), "its ranges are unusual")
    return (Operation("color_jitter", ranges),), form


def _gaussian_blur(transform: Any, form: Form) -> Outcome:
    need(form.scaling is None, "it works on floats here; put it before the conversion")
    width, height = height_and_width(transform.kernel_size)
    least, most = map(float, transform.sigma)
    draw = Draw("random.uniform", {"range": [least, most]})
    arguments = {"sigma": draw if least < most else least, "window_size": [height, width]}
    return (Operation("gaussian_blur", arguments),), form


def _edit(op: str, argument: str = "", attribute: str = "", most: float = 0) -> Rule:
    """For a transform that is one operator with one amount, or with none, under a chance."""

    def edit(transform: Any, form: Form) -> Outcome:
        need_pil(form)
        amount = getattr(transform, attribute) if attribute else 0
        need(0 <= amount <= most, f"its {attribute} is unusual")
        return sometimes(transform.p, Operation(op, {argument: amount} if argument else {})), form

    return edit


def _policy(op: str, transform: Any, form: Form, **arguments: Any) -> Outcome:
    need_pil(form)
    need(not form.has_targets, "torchvision refuses boxes and masks there")
    arguments["interp_type"] = filter_of(transform.interpolation, moves_pixels=True)
    return (Operation(op, arguments | {"fill_value": fill_of(transform, form)}),), form


def _rand_augment(transform: Any, form: Form) -> Outcome:
    count, magnitude, bins = transform.num_ops, transform.magnitude, transform.num_magnitude_bins
    need(
        count in range(101) and magnitude in range(bins) and 1 < bins <= 1000,
        "its numbers are unusual",
    )
    return _policy("rand_augment", transform, form, n=count, m=magnitude, num_magnitude_bins=bins)


def _trivial_augment(transform: Any, form: Form) -> Outcome:
    bins = transform.num_magnitude_bins
    need(1 < bins <= 1000, "its numbers are unusual")
    return _policy("trivial_augment_wide", transform, form, num_magnitude_bins=bins)


def _auto_augment(transform: Any, form: Form) -> Outcome:
    name = transform.policy.value
    steps = "_policies" if hasattr(transform, "_policies") else "policies"
    is_unchanged = getattr(transform, steps) == getattr(type(transform)(transform.policy), steps)
    need(
        name in LEARNED_POLICIES and is_unchanged, "its policy is not one of the three learned ones"
    )
    return _policy("auto_augment", transform, form, policy=name)


def _aug_mix(transform: Any, form: Form) -> Outcome:
    need(transform.fill is None, "with a fill, torchvision blends the edges in another way")
    need(
        filter_of(transform.interpolation) in ("nearest", "linear"),
        "torchvision refuses its filter",
    )
    names = ("severity", "mixture_width", "chain_depth", "alpha")
    arguments = {name: getattr(transform, name) for name in names}
    need(max(arguments.values()) <= 100 and transform.alpha >= 1e-3, "its numbers are unusual")
    operations = None if transform.all_ops else MILD_OPERATIONS.split()
    return _policy("aug_mix", transform, form, operations=operations, **arguments)


RULES: dict[str, Rule] = {
    "AugMix": _aug_mix,
    "AutoAugment": _auto_augment,
    "ColorJitter": _color_jitter,
    "GaussianBlur": _gaussian_blur,
    "Grayscale": _grayscale,
    "RandAugment": _rand_augment,
    "RandomAdjustSharpness": _edit("sharpness", "factor", "sharpness_factor", 1000),
    "RandomAutocontrast": _edit("autocontrast"),
    "RandomEqualize": _edit("equalize"),
    "RandomGrayscale": _random_grayscale,
    "RandomInvert": _edit("solarize", "threshold"),
    "RandomPosterize": _edit("posterize", "bits", "bits", 8),
    "RandomSolarize": _edit("solarize", "threshold", "threshold", 256),
    "TrivialAugmentWide": _trivial_augment,
}
