"""AutoAugment: Cubuk and others, 2019."""

import functools
from typing import Any

import numpy as np

from headrace._control_flow import choose
from headrace.dali import fn, types
from headrace.dali.auto_aug import augmentations as a
from headrace.dali.auto_aug.core import (
    Policy,
    check_keywords,
    common_keywords,
    draw_below,
    select,
    signed_bin,
)

# The learned policies of the paper, and EfficientNet's `image_net`. A step is an operation, its
# chance in tenths, and its magnitude from 0 to 10.
LEARNED = {
    "image_net": """
        equalize:8+shear_y:8:4 color:4:9+equalize:6 color:4:1+rotate:6:8 solarize:8:3+equalize:4
        solarize:4:2+solarize:6:2 color:2:0+equalize:8 equalize:4+solarize_add:8:3
        shear_x:2:9+rotate:6:8 color:6:1+equalize:10 invert:4+rotate:6:0 equalize:10+shear_y:6:3
        color:4:7+equalize:6 posterize:4:6+auto_contrast:4 solarize:6:8+color:6:9
        solarize:2:4+rotate:8:9 rotate:10:7+translate_y:8:9 solarize:8:4 shear_y:8:0+color:6:4
        color:10:0+rotate:6:2 equalize:8 equalize:10+auto_contrast:6
        shear_y:4:7+solarize_add:6:7 posterize:8:2+solarize:6:10 solarize:6:8+equalize:6
        color:8:6+rotate:4:5""",
    "reduced_image_net": """
        posterize:4:8+rotate:6:9 solarize:6:5+auto_contrast:6 equalize:8+equalize:6
        posterize:6:7+posterize:6:6 equalize:4+solarize:2:4 equalize:4+rotate:8:8
        solarize:6:3+equalize:6 posterize:8:5+equalize:10 rotate:2:3+solarize:6:8
        equalize:6+posterize:4:6 rotate:8:8+color:4:0 rotate:4:9+equalize:6 equalize:8
        invert:6+equalize:10 color:6:4+contrast:10:8 rotate:8:8+color:10:2
        color:8:8+solarize:8:7 sharpness:4:7+invert:6 shear_x:6:5+equalize:10
        color:4:0+equalize:6 equalize:4+solarize:2:4 solarize:6:5+auto_contrast:6
        invert:6+equalize:10 color:6:4+contrast:10:8 equalize:8+equalize:6""",
    "svhn": """
        shear_x:9:4+invert:2 shear_y:9:8+invert:7 equalize:6+solarize:6:6 invert:9+equalize:6
        equalize:6+rotate:9:3 shear_x:9:4+auto_contrast:8 shear_y:9:8+invert:4
        shear_y:9:5+solarize:2:6 invert:9+auto_contrast:8 equalize:6+rotate:9:3
        shear_x:9:4+solarize:3:3 shear_y:8:8+invert:7 equalize:9+translate_y:6:6
        invert:9+equalize:6 contrast:3:3+rotate:8:4 invert:8 shear_y:7:6+solarize:4:8
        invert:6+rotate:8:4 shear_y:3:7+translate_x:9:3 shear_x:1:6+invert:6
        solarize:7:2+translate_y:6:7 shear_y:8:4+invert:8 shear_x:7:9+translate_y:8:3
        shear_y:8:5+auto_contrast:7 shear_x:7:2+invert:1""",
    "reduced_cifar10": """
        invert:1+contrast:2:6 rotate:7:2+translate_x:3:9 sharpness:8:1+sharpness:9:3
        shear_y:5:8+translate_y:7:9 auto_contrast:5+equalize:9 shear_y:2:7+posterize:3:7
        color:4:3+brightness:6:7 sharpness:3:9+brightness:7:9 equalize:6+equalize:5
        contrast:6:7+sharpness:6:5 color:7:7+translate_x:5:8 equalize:3+auto_contrast:4
        translate_y:4:3+sharpness:2:6 brightness:9:6+color:2:8 solarize:5:2
        equalize:2+auto_contrast:6 equalize:2+equalize:6 color:9:9+equalize:6
        auto_contrast:8+solarize:2:8 brightness:1:3+color:7:0 solarize:4:5+auto_contrast:9
        translate_y:9:9+translate_y:7:9 auto_contrast:9+solarize:8:3 equalize:8+invert:1
        translate_y:7:9+auto_contrast:9""",
}


def _learned(
    name: str, use_shape: bool = False, max_translate_abs: Any = None, max_translate_rel: Any = None
) -> Policy:
    shifts = a.translations(
        use_shape,
        250 if max_translate_abs is None else max_translate_abs,
        1 if max_translate_rel is None else max_translate_rel,
    )
    others = [a.shear_x, a.shear_y, a.rotate, a.solarize_add, a.invert, a.equalize, a.auto_contrast]
    known = {each.name: each for each in [*shifts, *a.plain_enhancements(), *others]}

    def step(operation: str, tenths: str, magnitude: str | None = None) -> Any:
        return known[operation], int(tenths) / 10, None if magnitude is None else int(magnitude)

    rows = [[step(*text.split(":")) for text in row.split("+")] for row in LEARNED[name].split()]
    return Policy(name, 11, rows)


get_image_net_policy = functools.partial(_learned, "image_net")
get_reduced_image_net_policy = functools.partial(_learned, "reduced_image_net")
get_svhn_policy = functools.partial(_learned, "svhn")
get_reduced_cifar10_policy = functools.partial(_learned, "reduced_cifar10")


def apply_auto_augment(policy: Policy, data: Any, seed: int | None = None, **keywords: Any) -> Any:
    check_keywords([step[0] for steps in policy.sub_policies for step in steps], keywords)
    length = max(map(len, policy.sub_policies))
    row = draw_below(len(policy.sub_policies), seed, 1)
    luck = fn.random.uniform(range=(0, 1), shape=[length], seed=seed)
    signs = draw_below(2, seed, 0, [length])
    for stage in range(length):
        steps = [
            each[stage] if stage < len(each) else (a.identity, 0, 0) for each in policy.sub_policies
        ]
        operations = list(dict.fromkeys(operation for operation, _, _ in steps))
        table = [(operations.index(operation), magnitude or 0) for operation, _, magnitude in steps]
        chosen = types.Constant(np.array(table))[row]
        chance = types.Constant(np.array([chance for _, chance, _ in steps], np.float32))[row]
        bins = {
            "magnitude_bin": signed_bin(chosen[1], signs[stage]),
            "num_magnitude_bins": policy.num_magnitude_bins,
        }
        change = functools.partial(select, operations, chosen[0], data, **bins, **keywords)
        data = choose(luck[stage] < chance, change, functools.partial(a.identity, data))
    return data


def auto_augment(
    data: Any,
    policy_name: str = "image_net",
    shape: Any = None,
    fill_value: Any = 128,
    interp_type: Any = None,
    max_translate_abs: Any = None,
    max_translate_rel: Any = None,
    seed: int | None = None,
) -> Any:
    if policy_name not in LEARNED:
        raise ValueError(f"policy_name must be one of {', '.join(LEARNED)}, not {policy_name!r}")
    policy = _learned(policy_name, shape is not None, max_translate_abs, max_translate_rel)
    return apply_auto_augment(policy, data, seed, **common_keywords(shape, fill_value, interp_type))


def auto_augment_image_net(data: Any, *arguments: Any, **keywords: Any) -> Any:
    return auto_augment(data, "image_net", *arguments, **keywords)
