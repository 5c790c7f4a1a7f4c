"""RandAugment: Cubuk and others, 2020."""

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


def _suite(
    tones: list[Augmentation], use_shape: bool, pixels: Any, shares: Any
) -> list[Augmentation]:
    shifts = a.translations(
        use_shape, 100 if pixels is None else pixels, 100 / 224 if shares is None else shares
    )
    return [
        *shifts,
        a.shear_x,
        a.shear_y,
        a.rotate,
        *tones,
        a.equalize,
        a.auto_contrast,
        a.identity,
    ]


def get_rand_augment_suite(
    use_shape: bool = False, max_translate_abs: Any = None, max_translate_rel: Any = None
) -> list[Augmentation]:
    tones = [
        a.brightness,
        a.contrast,
        a.color,
        a.sharpness,
        a.posterize.augmentation((8, 4)),
        a.solarize,
    ]
    return _suite(tones, use_shape, max_translate_abs, max_translate_rel)


def get_rand_augment_non_monotonic_suite(
    use_shape: bool = False, max_translate_abs: Any = None, max_translate_rel: Any = None
) -> list[Augmentation]:
    return _suite(a.plain_enhancements(), use_shape, max_translate_abs, max_translate_rel)


def apply_rand_augment(
    augmentations: list[Augmentation],
    data: Any,
    n: int,
    m: int,
    num_magnitude_bins: int = 31,
    seed: int | None = None,
    **keywords: Any,
) -> Any:
    if n < 0 or not 0 <= m < num_magnitude_bins:
        raise ValueError(f"n must be at least 0 and m below {num_magnitude_bins}, not {n} and {m}")
    check_keywords(augmentations, keywords)
    chosen, bins = draw_below(len(augmentations), seed, 1, [n]), signed_bin(m, seed=seed, shape=[n])
    for layer in range(n):
        data = select(
            augmentations,
            chosen[layer],
            data,
            magnitude_bin=bins[layer],
            num_magnitude_bins=num_magnitude_bins,
            **keywords,
        )
    return data


def rand_augment(
    data: Any,
    n: int,
    m: int,
    num_magnitude_bins: int = 31,
    shape: Any = None,
    fill_value: Any = 128,
    interp_type: Any = None,
    max_translate_abs: Any = None,
    max_translate_rel: Any = None,
    seed: int | None = None,
    monotonic_mag: bool = True,
    excluded: Sequence[str] | None = None,
) -> Any:
    get_suite = get_rand_augment_suite if monotonic_mag else get_rand_augment_non_monotonic_suite
    suite = without(get_suite(shape is not None, max_translate_abs, max_translate_rel), excluded)
    return apply_rand_augment(
        suite,
        data,
        n,
        m,
        num_magnitude_bins,
        seed,
        **common_keywords(shape, fill_value, interp_type),
    )
