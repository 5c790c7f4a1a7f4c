"""The operations of DALI's policies, with its usual ranges."""

from typing import Any

import numpy as np

from headrace.dali import fn, types
from headrace.dali._graph import formula
from headrace.dali.auto_aug.core import Augmentation, augmentation

SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
UNCHANGING = np.pad(np.ones((1, 1), np.float32), 1)


def warp_x_param(magnitude: float) -> list[float]:
    return [magnitude, 0]


def warp_y_param(magnitude: float) -> list[float]:
    return [0, magnitude]


def shift_enhance_range(magnitude: float) -> float:
    return 1 + magnitude


def sharpness_kernel(magnitude: float) -> Any:
    return UNCHANGING + magnitude * (UNCHANGING - SMOOTHING)


def sharpness_kernel_shifted(magnitude: float) -> Any:
    return sharpness_kernel(magnitude - 1)


def poster_mask_uint8(magnitude: float) -> Any:
    """At least one bit is kept."""
    return np.uint8(0xFF00 >> min(max(round(float(magnitude)), 1), 8) & 0xFF)


def _shear(data: Any, factors: Any, fill_value: Any = 128, interp_type: Any = None) -> Any:
    matrix = fn.transforms.shear(shear=factors)
    return fn.warp_affine(
        data, matrix=matrix, inverse_map=False, fill_value=fill_value, interp_type=interp_type
    )


def _shift(data: Any, pixels: Any, fill_value: Any = 128, interp_type: Any = None) -> Any:
    matrix = fn.transforms.translation(offset=pixels)
    return fn.warp_affine(
        data, matrix=matrix, inverse_map=False, fill_value=fill_value, interp_type=interp_type
    )


def _shift_by_share(
    data: Any, shares: Any, shape: Any, fill_value: Any = 128, interp_type: Any = None
) -> Any:
    return _shift(data, [shares[0] * shape[1], shares[1] * shape[0]], fill_value, interp_type)


shear_x = Augmentation(_shear, (0, 0.3), True, warp_x_param, name="shear_x")
shear_y = Augmentation(_shear, (0, 0.3), True, warp_y_param, name="shear_y")
translate_x = Augmentation(_shift_by_share, (0, 1), True, warp_x_param, name="translate_x")
translate_y = Augmentation(_shift_by_share, (0, 1), True, warp_y_param, name="translate_y")
translate_x_no_shape = Augmentation(_shift, (0, 250), True, warp_x_param, name="translate_x")
translate_y_no_shape = Augmentation(_shift, (0, 250), True, warp_y_param, name="translate_y")
_enhancement = augmentation(
    mag_range=(0, 0.9), randomly_negate=True, mag_to_param=shift_enhance_range
)


@augmentation(mag_range=(0, 30), randomly_negate=True)
def rotate(
    data: Any,
    angle: Any,
    fill_value: Any = 128,
    interp_type: Any = None,
    rotate_keep_size: bool = True,
) -> Any:
    return fn.rotate(
        data,
        angle=angle,
        keep_size=rotate_keep_size,
        fill_value=fill_value,
        interp_type=interp_type,
    )


@_enhancement
def brightness(data: Any, factor: Any) -> Any:
    return fn.brightness(data, brightness=factor)


@_enhancement
def contrast(data: Any, factor: Any) -> Any:
    greys = fn.color_space_conversion(
        fn.cast(data, dtype=types.DALIDataType.FLOAT),
        image_type=types.DALIImageType.RGB,
        output_type=types.DALIImageType.GRAY,
    )
    mean = fn.reductions.mean(greys, axis_names="HWC")
    return fn.contrast(data, contrast=factor, contrast_center=mean)


@_enhancement
def color(data: Any, factor: Any) -> Any:
    return fn.saturation(data, saturation=factor)


@augmentation(mag_range=(0, 0.9), randomly_negate=True, mag_to_param=sharpness_kernel)
def sharpness(data: Any, weights: Any) -> Any:
    return fn.filter(data, weights)


@augmentation(mag_range=(0, 4), mag_to_param=poster_mask_uint8, param_device="auto")
def posterize(data: Any, kept_bits: Any) -> Any:
    return data & kept_bits


@augmentation(mag_range=(256, 0), param_device="auto")
def solarize(data: Any, threshold: Any) -> Any:
    return formula("where($0 < $1, $0, ~$0)", data, threshold)


@augmentation(mag_range=(0, 110), mag_to_param=np.uint8, param_device="auto")
def solarize_add(data: Any, added: Any) -> Any:
    return formula("where($0 < 128, $0 + $1, $0)", data, added)


@augmentation
def invert(data: Any, _: None) -> Any:
    return formula("~$0", data)


@augmentation
def equalize(data: Any, _: None) -> Any:
    return fn.equalize(data)


@augmentation
def auto_contrast(data: Any, _: None) -> Any:
    ends = [
        end(data, axis_names="HW", keep_dims=True) for end in (fn.reductions.min, fn.reductions.max)
    ]
    return formula("where($1 < $2, uint8(($0 - $1) * (255 / ($2 - $1))), $0)", data, *ends)


@augmentation
def identity(data: Any, _: None) -> Any:
    return data


def translations(use_shape: bool, pixels: Any, shares: Any) -> list[Augmentation]:
    """Each limit is one number, or a height and a width."""
    down, across = np.broadcast_to(shares if use_shape else pixels, 2)
    both = (translate_x, translate_y) if use_shape else (translate_x_no_shape, translate_y_no_shape)
    return [both[0].augmentation((0, across)), both[1].augmentation((0, down))]


def plain_enhancements() -> list[Augmentation]:
    """The first policies have factors from 0.1 to 1.9, and thresholds that rise."""
    factors = [each.augmentation((0.1, 1.9), False, None) for each in (brightness, contrast, color)]
    return [
        *factors,
        sharpness.augmentation((0.1, 1.9), False, sharpness_kernel_shifted),
        posterize,
        solarize.augmentation((0, 256)),
    ]
