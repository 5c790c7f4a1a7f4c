"""Random operators."""

from checks import drawn

drawn(
    "random.uniform",
    lambda f, k: [
        f(),
        f(range=[2, 9], shape=[3], dtype=k.INT32),
        f(values=[1, 2, 7.5]),
        f(k.labels, range=k.floats([0, 3])),
    ],
)
drawn("random.normal", lambda f, k: [f(), f(mean=5, stddev=3, shape=k.ints([2]), dtype=k.INT32)])
drawn("random.coin_flip", lambda f, k: [f(), f(probability=0.2, shape=[2], dtype=k.types.BOOL)])
drawn("random.beta", lambda f, k: [f(), f(alpha=0.3, beta=2, shape=[2])])
drawn(
    "random.choice",
    lambda f, k: [f(5), f(k.floats([1, 4, 9]), p=[0.1, 0.6, 0.3], shape=[2]), f(k.boxes)],
)
drawn("batch_permutation", lambda f, k: [f(), f(allow_repetitions=True)])
drawn("noise.gaussian", lambda f, k: [f(k.image, mean=3, stddev=40), f(k.table)])
drawn(
    "noise.shot",
    lambda f, k: [f(k.image, factor=30), f(k.planes / 9, factor=3)],
    note="from 12 events on, DALI's draws stray from Poisson's, and these do not",
)
drawn(
    "noise.salt_and_pepper",
    lambda f, k: [f(k.image, prob=0.3, salt_vs_pepper=0.8), f(k.table, prob=0.5, per_channel=True)],
)
drawn(
    "random_crop_generator",
    lambda f, k: [
        *f(k.ints([300, 400, 3])),
        *f(
            k.ints([90, 400]),
            random_area=[0.1, 0.3],
            random_aspect_ratio=[0.8, 1.25],
            num_attempts=100,
        ),
    ],
)
drawn(
    "random_resized_crop", lambda f, k: f(k.fn.decoders.image(k.file("large.png")), size=[30, 36])
)
drawn(
    "roi_random_crop",
    lambda f, k: [
        f(k.gray, crop_shape=[10, 6, 1], roi_start=[3, 20, 0], roi_shape=[4, 15, 1]),
        f(crop_shape=[9], roi_start=[1], roi_end=[3]),
    ],
)
drawn(
    "segmentation.random_mask_pixel",
    lambda f, k: [
        f(k.mask),
        f(k.mask, foreground=1),
        f(k.mask, foreground=1, value=2),
        f(k.mask, foreground=1, threshold=1.5),
    ],
)
drawn(
    "segmentation.random_object_bbox",
    lambda f, k: f(k.mask, output_class=True, foreground_prob=0.8),
    lambda f, k: [
        f(k.mask, format="box", k_largest=2, ignore_class=True),
        *f(k.mask, format="start_end", classes=[1, 3], class_weights=[3, 1], threshold=[1, 2]),
    ],
)
drawn(
    "random_bbox_crop",
    lambda f, k: f(
        k.boxes,
        crop_shape=[16, 8],
        input_shape=[20, 17],
        shape_layout="HW",
        bbox_layout="xyXY",
        allow_no_crop=False,
    ),
    lambda f, k: f(
        k.boxes,
        input_shape=[90, 60],
        aspect_ratio=[0.8, 1.25],
        scaling=[0.3, 1],
        bbox_layout="xyXY",
        allow_no_crop=False,
        num_attempts=50,
    ),
    lambda f, k: f(
        k.boxes,
        k.labels,
        aspect_ratio=[0.5, 2],
        thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
        scaling=[0.3, 1],
        bbox_layout="xyXY",
        num_attempts=50,
    ),
    lambda f, k: f(
        k.boxes,
        k.labels,
        aspect_ratio=[0.5, 2],
        thresholds=[0, 0.1, 0.3],
        scaling=[0.3, 1],
        bbox_layout="xyXY",
        all_boxes_above_threshold=False,
        allow_no_crop=False,
    ),
    lambda f, k: f(
        k.boxes,
        crop_shape=[30, 20],
        input_shape=[60, 50],
        bbox_layout="xyXY",
        output_bbox_indices=True,
        allow_no_crop=False,
        bbox_prune_threshold=0.4,
    ),
    note="in two dimensions",
)
