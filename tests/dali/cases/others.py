"""Arithmetic and policies."""

import importlib

import numpy as np
from checks import check, drawn, rounded

rounded(
    "math",
    lambda m, k: [
        k.image + k.image,
        k.image * 2,
        k.image / 3,
        -k.labels // 2,
        k.image & 6,
        k.labels**2,
        k.image * k.types.Constant(3).uint8(),
        (k.labels > 6) ^ True,
        (k.labels > 6) * k.labels,
    ],
    lambda m, k: [
        m.clamp(k.image, 90, 120),
        m.sqrt(k.image),
        m.abs(k.table),
        m.floor(k.table),
        m.max(k.table, 0.5),
        m.atan2(k.table, 2),
        m.fpow(k.labels, -1),
        m.log10(k.spectrum),
    ],
    lambda m, k: [
        k.image[2:-1, ::-2],
        k.image[k.ints(1, 3)],
        k.image[k.newaxis],
        k.image[1, :, k.newaxis("A")],
        k.table * np.float32([1, 2, 3]),
        k.types.Constant([1, 2], shape=[2, 1], layout="AB"),
    ],
    note="with arithmetic, indexing and constants",
)
EDITS = (
    "shear_x shear_y rotate brightness contrast color sharpness posterize solarize solarize_add "
    "invert equalize auto_contrast identity"
)


def each_edit(module, kit):
    core = importlib.import_module(module.__name__.replace("augmentations", "core"))
    bins = {"magnitude_bin": core.signed_bin(7, kit.ints(0, 1)), "num_magnitude_bins": 11}
    shifts = [
        module.translate_x(kit.image, shape=[8, 5], **bins),
        module.translate_y_no_shape.augmentation((0, 4))(kit.image, **bins),
    ]
    return [getattr(module, name)(kit.image, **bins) for name in EDITS.split()] + shifts


check("auto_aug.augmentations", each_edit, within=1)
drawn(
    "auto_aug.rand_augment",
    lambda m, k: [
        m.rand_augment(k.image, 2, 19, shape=[14, 19]),
        m.rand_augment(k.image, 1, 9, monotonic_mag=False, max_translate_abs=9),
    ],
)
drawn(
    "auto_aug.trivial_augment",
    lambda m, k: m.trivial_augment_wide(k.image, shape=[14, 19], fill_value=0),
)
drawn(
    "auto_aug.auto_augment",
    lambda m, k: (
        [
            m.auto_augment(k.image, name, shape=[14, 19])
            for name in ("image_net", "svhn", "reduced_cifar10")
        ]
        + [m.auto_augment(k.image, "reduced_image_net")]
    ),
)
