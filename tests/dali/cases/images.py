"""Operators on images, clips and volumes."""

import numpy as np
from checks import MATRIX, check, rounded, smooth

check(
    "crop",
    lambda f, k: [
        f(k.pixels("HWC", (20, 20, 1)), crop=[10, 10], crop_pos_y=place)
        for place in (0.35, 0.45, 0.25)
    ],
    lambda f, k: [
        f(k.image, crop=[7, 8]),
        f(
            k.image,
            crop_h=5,
            crop_w=6,
            crop_pos_x=k.floats(0.3, 1),
            rounding="truncate",
            dtype=k.FLOAT,
        ),
    ],
    lambda f, k: [
        f(k.scan, crop=[4, 9, 3], crop_pos_z=0.9, out_of_bounds_policy="pad"),
        f(k.clip, crop=[5, 4]),
        f(k.planes, crop=[10, 4], out_of_bounds_policy="trim_to_shape"),
    ],
    lambda f, k: [
        f(k.image, crop=[19, 22], out_of_bounds_policy="pad", fill_values=[1, 2, 3]),
        f(k.volume, crop=k.floats([3, 4, 5])),
    ],
)
check(
    "flip",
    lambda f, k: [
        f(k.image),
        f(k.clip, horizontal=0, vertical=k.ints(0, 1)),
        f(k.scan, depthwise=1),
        f(k.planes, vertical=1),
    ],
)
rounded(
    "crop_mirror_normalize",
    lambda f, k: [
        f(k.image, crop=[7, 8], mean=[120, 110, 100], std=[50, 60, 70], mirror=k.ints(1, 0)),
        f(k.image, output_layout="HWC", pad_output=True, scale=2, shift=1),
    ],
    lambda f, k: [
        f(k.clip, output_layout="FCHW", mean=[9], std=[3]),
        f(k.clip, output_layout="CFHW"),
        f(k.volume, crop=[3, 4, 5], output_layout="CDHW", mirror=1),
    ],
)
SCALINGS = (
    lambda f, k: [
        f(k.image, size=[9, 7]),
        f(k.image, resize_shorter=23),
        f(k.image, resize_x=8),
        f(k.image, resize_longer=10.0),
    ],
    lambda f, k: [
        f(k.image, size=[9, 25], interp_type=t)
        for t in (k.types.INTERP_CUBIC, k.types.INTERP_LANCZOS3, k.types.INTERP_TRIANGULAR)
    ],
    lambda f, k: [
        f(k.image, size=[6, 7], antialias=False),
        f(k.image, size=[9, 9], mode="not_smaller", max_size=11),
        f(k.image, size=[8, 8], roi_start=[2, 1], roi_end=[11, 10]),
    ],
    lambda f, k: [
        f(k.clip, size=[5, 12]),
        f(k.planes, resize_y=k.floats(5, 14), resize_x=6),
        f(k.image, size=[5, 6], dtype=k.FLOAT),
    ],
    lambda f, k: [
        f(k.volume, size=[4, 9, 5]),
        f(k.scan, size=[7, 5, 9], interp_type=k.types.INTERP_NN),
        f(k.image, size=[9, 25], interp_type=k.types.INTERP_NN),
    ],
)
check(
    "resize",
    *SCALINGS,
    within=1,
    note="nearest may go the other way at a tie; no `INTERP_GAUSSIAN`",
)
check("experimental.resize", *SCALINGS[:1], within=1, reference="resize")
check(
    "tensor_resize",
    lambda f, k: [
        f(k.table, sizes=[6, 3], axes=[0, 1]),
        f(k.image, scales=[0.5, 1.5], axis_names="HW"),
    ],
    within=1,
)
check(
    "resize_crop_mirror",
    lambda f, k: f(k.image, resize_shorter=10, crop=[8, 7], mirror=k.ints(1, 2)),
    within=1,
)
check(
    "rotate",
    lambda f, k: [
        f(k.image, angle=31),
        f(k.image, angle=k.floats(-100, 90), fill_value=7),
        f(k.image, angle=12, keep_size=True, fill_value=0),
        f(k.clip, angle=200, size=[6, 7]),
    ],
    lambda f, k: [
        f(k.volume, angle=25, axis=[1, 0.5, 0], fill_value=0),
        f(k.image, angle=17, interp_type=k.types.INTERP_NN),
    ],
    within=1,
    note="nearest may go the other way at a tie",
)
check(
    "warp_affine",
    lambda f, k: [
        f(k.image, matrix=MATRIX),
        f(
            k.image,
            k.floats(np.reshape(MATRIX, (2, 3))),
            inverse_map=False,
            fill_value=9,
            size=[9, 21],
        ),
    ],
    lambda f, k: [
        f(k.volume, matrix=[1, 0.1, 0, 0.3, 0, 0.9, 0.2, -1, 0.1, 0, 1.1, 0.4]),
        f(k.image, matrix=MATRIX, interp_type=k.types.INTERP_NN, dtype=k.FLOAT),
    ],
    within=1,
    note="nearest may go the other way at a tie; one matrix for all frames",
)
check(
    "experimental.warp_perspective",
    lambda f, k: [
        f(k.image, matrix=[*MATRIX, 0.004, -0.007, 1], border_mode=mode, pixel_origin=origin)
        for mode, origin in (
            ("constant", "corner"),
            ("replicate", "center"),
            ("reflect_101", "corner"),
        )
    ],
    within=4,
    note="OpenCV keeps places to a 32nd of a pixel",
)
check(
    "experimental.remap",
    lambda f, k: f(
        k.pixels("HWC", (14, 19, 3)),
        k.floats(smooth((9, 8)) / 16),
        k.floats(smooth((8, 9)).T / 32),
        pixel_origin="center",
    ),
    within=1,
    reference="OpenCV",
)
check(
    "experimental.median_blur",
    lambda f, k: [f(k.image), f(k.image, window_size=[5, 5])],
    reference="OpenCV",
)
check(
    "gaussian_blur",
    lambda f, k: f(k.table * 50, sigma=0.6),
    lambda f, k: [
        f(k.image, sigma=1.2),
        f(k.image, window_size=[3, 7]),
        f(k.volume, sigma=k.floats(0.5, 0.8)),
        f(k.scan, sigma=0.7),
        f(k.clip, sigma=[0.6, 1], dtype=k.FLOAT),
    ],
    within=1,
)
check(
    "filter",
    lambda f, k: [
        f(k.image, k.floats([[0.1, 0.2, 0], [0.3, 0.1, 0.3]]), border=border)
        for border in ("reflect_101", "clamp", "constant", "reflect_1001")
    ],
    lambda f, k: [
        f(k.image, k.floats([[0.5, 0.2, 0.3]]), anchor=[0, 2]),
        f(k.image, k.floats(np.eye(3) / 3), mode="valid"),
    ],
    within=1,
)
check("equalize", lambda f, k: [f(k.image), f(k.gray)])
check(
    "clahe",
    lambda f, k: f(k.pixels("HWC", (32, 40, 3)), tiles_x=2, tiles_y=2, clip_limit=2),
    lambda f, k: f(k.gray, tiles_x=2, tiles_y=4, clip_limit=3),
    lambda f, k: f(k.image, tiles_x=2, tiles_y=2, clip_limit=4, luma_only=False),
    within=6,
    note="that is by lightness, through another rounding of Lab; within 1 for each channel alone",
)
check(
    "grid_mask",
    lambda f, k: [
        f(k.image, tile=5),
        f(k.gray, tile=9, ratio=0.4, angle=0.37, shift_x=1.5, shift_y=2.25),
    ],
)
check("jpeg_compression_distortion", lambda f, k: [f(k.image), f(k.image, quality=k.ints(10, 90))])
check(
    "paste",
    lambda f, k: f(k.image, ratio=1.7, paste_x=0.2, paste_y=k.floats(1, 0.4), fill_value=[1, 2, 3]),
)
check(
    "multi_paste",
    lambda f, k: f(
        k.image,
        in_ids=k.ints([1, 0]),
        output_size=[16, 18],
        in_anchors=k.ints([[1, 2], [0, 0]]),
        shapes=k.ints([[9, 8], [5, 6]]),
        out_anchors=k.ints([[0, 1], [6, 7]]),
    ),
    lambda f, k: f(
        k.image, k.fn.flip(k.image), shapes_rel=k.floats([[1, 1], [0.5, 0.5]]), output_size=[17, 19]
    ),
)
check(
    "brightness",
    lambda f, k: [
        f(k.image, brightness=1.3, brightness_shift=-0.1),
        f(k.image, brightness=k.floats(0.5, 2), dtype=k.FLOAT),
    ],
    within=1,
)
check(
    "contrast",
    lambda f, k: [
        f(k.image, contrast=1.6),
        f(k.clip, contrast=0.4, contrast_center=90),
        f(k.image / 255, contrast=2.0) * 255,
    ],
    within=1,
)
check(
    "brightness_contrast",
    lambda f, k: f(k.image, brightness=0.8, contrast=k.floats(1.5, 0.2), brightness_shift=0.1),
    within=1,
)
check(
    "hsv",
    lambda f, k: [
        f(k.image, hue=40, saturation=0.7, value=1.1),
        f(k.image, hue=-0.3, dtype=k.FLOAT),
    ],
    within=1,
)
check("hue", lambda f, k: f(k.image, hue=k.floats(120, -15)), within=1)
check("saturation", lambda f, k: f(k.clip, saturation=1.8), within=1)
check(
    "color_twist",
    lambda f, k: f(k.image, hue=20, saturation=1.2, brightness=0.9, contrast=1.3),
    within=1,
)
check(
    "color_space_conversion",
    lambda f, k: [
        f(k.image, image_type=k.types.RGB, output_type=t)
        for t in (k.types.BGR, k.types.GRAY, k.types.YCbCr)
    ],
    lambda f, k: [
        f(k.image, image_type=k.types.YCbCr, output_type=t) for t in (k.types.RGB, k.types.GRAY)
    ],
    lambda f, k: [
        f(k.gray, image_type=k.types.GRAY, output_type=t) for t in (k.types.RGB, k.types.YCbCr)
    ],
    within=1,
)
