"""Boxes, points and maps."""

from checks import ANCHORS, BOXES, MATRIX, check, rounded

rounded("bb_flip", lambda f, k: [f(k.boxes, ltrb=True, vertical=k.ints(1, 0)), f(k.boxes / 2)])
rounded(
    "bbox_paste",
    lambda f, k: [
        f(k.boxes, ratio=2.5, paste_x=0.2, ltrb=True),
        f(k.boxes / 2, ratio=k.floats(1, 3)),
    ],
    within=1e-6,
)
rounded(
    "bbox_rotate",
    lambda f, k: f(k.boxes, k.labels, angle=30, input_shape=[40, 60]),
    lambda f, k: f(
        k.boxes, k.labels, angle=-70, input_shape=[40, 90], keep_size=True, remove_threshold=0.7
    ),
    lambda f, k: [
        f(
            k.boxes * 20,
            angle=25,
            input_shape=[40, 60],
            mode=mode,
            bbox_normalized=False,
            bbox_layout="xyWH",
        )
        for mode in ("fixed", "halfway")
    ],
)
rounded(
    "box_encoder",
    lambda f, k: f(k.boxes, k.labels, anchors=ANCHORS, criteria=0.3),
    lambda f, k: f(
        k.boxes,
        k.labels,
        anchors=ANCHORS,
        offset=True,
        scale=300,
        means=[0, 0.1, 0, 0],
        stds=[0.1, 0.1, 0.2, 0.2],
    ),
)
check("coord_flip", lambda f, k: f(k.points, flip_y=k.ints(1, 0), center_x=0.3))
rounded(
    "coord_transform",
    lambda f, k: [
        f(k.points, MT=MATRIX),
        f(k.points, M=2.0, T=[1, 2]),
        f(k.image, M=[0.2, 0.5, 0.3]),
        f(k.points, MT=k.fn.transforms.rotation(angle=9)),
    ],
)
check(
    "segmentation.select_masks",
    lambda f, k: f(
        k.ints([2, 0], [1]),
        k.ints([[0, 0, 2], [1, 2, 5], [2, 5, 6]]),
        k.floats(BOXES.reshape(6, 2)),
        reindex_masks=True,
    ),
    note="of a mask with several polygons it keeps all, and DALI only one",
)
rounded(
    "transforms.translation",
    lambda f, k: [
        f(offset=[1, 2, 3]),
        f(k.fn.transforms.scale(scale=[2, 3]), offset=k.floats([1, 2]), reverse_order=True),
    ],
)
rounded("transforms.scale", lambda f, k: [f(scale=[2, 3], center=[1, 5]), f(scale=2, ndim=3)])
rounded(
    "transforms.rotation",
    lambda f, k: [f(angle=k.floats(30, -5), center=[1, 5]), f(angle=40, axis=[1, 2, 3])],
)
rounded(
    "transforms.shear",
    lambda f, k: [
        f(shear=[0.1, 0.3], center=[4, 5]),
        f(angles=[10, -20]),
        f(shear=[1, 2, 3, 4, 5, 6]),
    ],
)
rounded(
    "transforms.crop",
    lambda f, k: [
        f(from_start=[1, 2], from_end=[5, 1], to_end=[2, 3], absolute=flag)
        for flag in (False, True)
    ],
)
rounded(
    "transforms.combine",
    lambda f, k: [
        f(
            k.fn.transforms.rotation(angle=30),
            k.fn.transforms.translation(offset=[1, 2]),
            k.fn.transforms.scale(scale=[1, 3]),
            reverse_order=flag,
        )
        for flag in (False, True)
    ],
)
