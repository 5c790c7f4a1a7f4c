"""TrivialAugment: Müller and Hutter, 2021."""

from collections.abc import Sequence
from typing import Any

from headrace.dali.auto_aug import augmentations as a
from headrace.dali.auto_aug.core import (
    Augmentation,
    check_keywords,
    common_keywords,
    draw_below,
    select,
    signed_bin,
    without,
)


def get_trivial_augment_wide_suite(
    use_shape: bool = False, max_translate_abs: Any = None, max_translate_rel: Any = None
) -> list[Augmentation]:
    pixels, shares = (
        32 if max_translate_abs is None else max_translate_abs,
        1 if max_translate_rel is None else max_translate_rel,
    )
    return [
        *a.translations(use_shape, pixels, shares),
        *(each.augmentation((0, 0.99)) for each in (a.shear_x, a.shear_y)),
        a.rotate.augmentation((0, 135)),
        *(
            each.augmentation((0.01, 0.99))
            for each in (a.brightness, a.contrast, a.color, a.sharpness)
        ),
        a.posterize.augmentation((8, 2)),
        *(a.solarize, a.equalize, a.auto_contrast, a.identity),
    ]


def apply_trivial_augment(
    augmentations: list[Augmentation],
    data: Any,
    num_magnitude_bins: int = 31,
    seed: int | None = None,
    **keywords: Any,
) -> Any:
    check_keywords(augmentations, keywords)
    magnitude = signed_bin(draw_below(num_magnitude_bins, seed, 2), seed=seed)
    chosen = draw_below(len(augmentations), seed, 1)
    return select(
        augmentations,
        chosen,
        data,
        magnitude_bin=magnitude,
        num_magnitude_bins=num_magnitude_bins,
        **keywords,
    )


def trivial_augment_wide(
    data: Any,
    num_magnitude_bins: int = 31,
    shape: Any = None,
    fill_value: Any = 128,
    interp_type: Any = None,
    max_translate_abs: Any = None,
    max_translate_rel: Any = None,
    seed: int | None = None,
    excluded: Sequence[str] | None = None,
) -> Any:
    suite = without(
        get_trivial_augment_wide_suite(shape is not None, max_translate_abs, max_translate_rel),
        excluded,
    )
    return apply_trivial_augment(
        suite, data, num_magnitude_bins, seed, **common_keywords(shape, fill_value, interp_type)
    )
