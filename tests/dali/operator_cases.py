"""Calls of each of DALI's operators. The same code runs on DALI and on `headrace.dali`.

A case takes the operator and a `Kit`, and returns its outputs. `make_outputs.py` stores what DALI
gives, `operators_test.py` compares with that, and `table.py` makes the table in the docs.
"""

import dataclasses
import functools
import importlib

import numpy as np

BATCH, DRAWS = 2, 2000


class Kit:
    """The library, the folder of files, and inputs. The samples of an input differ in size."""

    def __init__(self, dali, folder, size):
        self.fn, self.types, self.tfrecord = dali.fn, dali.types, dali.tfrecord
        self.folder, self.size, self.newaxis = folder, size, dali.newaxis
        self.FLOAT, self.INT32 = dali.types.FLOAT, dali.types.INT32

    def path(self, name):
        return str(self.folder / name)

    def each(self, *samples, dtype=None, layout=None):
        """For draws, all samples are the first."""
        arrays = [np.array(sample, dtype, order="C") for sample in samples]
        batch = arrays * (BATCH // len(arrays)) if self.size == BATCH else arrays[:1] * self.size
        return self.fn.external_source(lambda: batch, layout=layout)

    def floats(self, *samples):
        return self.each(*samples, dtype="f4")

    def ints(self, *samples):
        return self.each(*samples, dtype="i4")

    def pixels(self, layout, *shapes, dtype="u1"):
        return self.each(*map(smooth, shapes), dtype=dtype, layout=layout)

    def file(self, *names):
        return self.each(*(np.fromfile(self.folder / name, "u1") for name in names))

    image = property(lambda k: k.pixels("HWC", (14, 19, 3), (17, 12, 3)))
    planes = property(lambda k: k.pixels("CHW", (3, 9, 11), (3, 12, 8), dtype="f4"))
    gray = property(lambda k: k.pixels("HWC", (32, 40, 1), (27, 33, 1)))
    clip = property(lambda k: k.pixels("FHWC", (3, 8, 9, 3), (4, 7, 10, 3)))
    volume = property(lambda k: k.pixels("DHWC", (6, 7, 8, 1), (7, 9, 6, 1)))
    scan = property(lambda k: k.pixels("CDHW", (2, 5, 6, 7), (2, 6, 8, 5), dtype="f4"))
    table = property(lambda k: k.floats(smooth((4, 5, 3)) / 50 - 2, smooth((3, 5, 3)) / 70))
    mask = property(lambda k: k.ints(OBJECTS, OBJECTS.T))
    sound = property(lambda k: k.floats(sound(1500), sound(1111)))
    spectrum = property(
        lambda k: k.each(smooth((33, 5)) / 9, smooth((33, 4)) + 0.5, dtype="f4", layout="ft")
    )
    boxes = property(lambda k: k.floats(BOXES, BOXES[1:]))
    labels = property(lambda k: k.ints([5, 6, 7], [8, 9]))
    points = property(lambda k: k.floats(BOXES.reshape(-1, 2), BOXES[:, 2:]))
    jpeg = property(lambda k: k.file("photos/a/0.jpg", "photos/b/1.jpg"))


def smooth(shape):
    """Bytes that vary in waves, with some noise."""
    places = np.indices(shape)
    wave = sum(np.sin(place * (0.9 - 0.17 * axis) + axis) for axis, place in enumerate(places))
    noise = np.random.RandomState(sum(shape)).randint(0, 30, shape)
    return (110 + 105 * wave / len(shape) + noise).astype("u1")


def sound(length):
    time = np.arange(length)
    return (np.sin(time / 5) * 0.4 + np.sin(time**2 / 9000) * 0.3) * (
        abs(time - length * 0.55) < 300
    )


BOXES = np.array([[0.1, 0.2, 0.5, 0.6], [0.4, 0.05, 0.95, 0.5], [0.3, 0.55, 0.45, 0.9]])
OBJECTS = np.zeros((8, 9), int)
OBJECTS[0:2, 1:4], OBJECTS[4:8, 0:2], OBJECTS[2:5, 4:6], OBJECTS[6, 7:9] = 1, 1, 2, 3
ANCHORS = [
    x + side * edge
    for x0 in (0.2, 0.45, 0.7)
    for y0 in (0.25, 0.7)
    for side in (0.12, 0.22)
    for x, edge in ((x0, -1), (y0, -1), (x0, 1), (y0, 1))
]
MATRIX = [0.9, 0.23, -1.3, -0.17, 1.1, 2.2]


@dataclasses.dataclass
class Check:
    cases: tuple
    within: float = 0  # The largest difference allowed.
    is_relative: bool = False  # `within` is a share of the largest value.
    outliers: float = 0  # The share of values that may differ by more, as at a tie or an edge.
    is_random: bool = False
    reference: str = ""  # What stands in for DALI, where that needs a GPU.
    note: str = ""


CHECKS = {}


def check(names, *cases, **terms):
    for name in names.split():
        CHECKS[name] = Check(cases, **terms)


def rounded(names, *cases, **terms):
    """For floats that differ by the order of their sums."""
    check(names, *cases, **{"within": 1e-5, "is_relative": True} | terms)


def drawn(names, *cases, **terms):
    check(names, *cases, is_random=True, **terms)


def operator_named(dali, name):
    if name == "math" or name.startswith("auto_aug"):
        return importlib.import_module(f"{dali.__name__}.{name}")
    return functools.reduce(getattr, name.split("."), dali.fn)


def outputs_of(dali, folder, name, case, operator=None):
    """For each output, its samples and its layout."""
    size = DRAWS if CHECKS[name].is_random else BATCH
    operator = operator or operator_named(dali, name)

    @dali.pipeline_def(
        enable_conditionals=name.startswith("auto_aug"), exec_async=False, exec_pipelined=False
    )
    def define():
        nodes = case(operator, Kit(dali, folder, size))
        return tuple(nodes) if isinstance(nodes, list) else nodes

    pipeline = define(
        batch_size=size, num_threads=2, device_id=None, seed=7, prefetch_queue_depth=1
    )
    return [
        ([np.array(batch.at(n)) for n in range(len(batch))], batch.layout().strip("*"))
        for batch in pipeline.run()
    ]


def quantiles(samples):
    """Of each sample's size and moments, and of a few of its elements."""

    def traits(sample):
        flat = sample.ravel().astype(float) if sample.size else np.zeros(1)
        picks = flat[np.linspace(0, flat.size - 1, 4).astype(int)]
        return [*sample.shape, flat.mean(), flat.std(), *picks]

    return np.sort([*map(traits, samples)], axis=0)[5::10].astype("f4")


# Tensors

check(
    "cast",
    lambda f, k: [f(k.table * 90, dtype=t) for t in (k.types.UINT8, k.INT32, k.types.FLOAT16)],
)
check("cast_like", lambda f, k: f(k.table * 9, k.labels))
check("copy", lambda f, k: f(k.image))
check("shapes", lambda f, k: [f(k.image), k.clip.shape(dtype=k.INT32)])
check("cat", lambda f, k: [f(k.image, k.image, axis_name="W"), f(k.table, k.table + 1)])
check("stack", lambda f, k: [f(k.image, k.image, axis=1, axis_name="F"), f(k.labels, k.labels)])
check("element_extract", lambda f, k: f(k.clip, element_map=[2, 0]))
check("sequence_rearrange", lambda f, k: f(k.clip, new_order=[2, 2, 0]))
check(
    "expand_dims", lambda f, k: [f(k.image, axes=[0, 2], new_axis_names="FA"), f(k.labels, axes=1)]
)
check("squeeze", lambda f, k: [f(k.gray, axis_names="C"), f(k.volume, axes=[3])])
check(
    "transpose",
    lambda f, k: [f(k.image, perm=[2, 0, 1]), f(k.clip, perm=[3, 0, 1, 2], transpose_layout=False)],
)
check(
    "reshape",
    lambda f, k: [
        f(k.image, shape=[-1, 3]),
        f(k.image, layout="ABC"),
        f(k.table, k.ints([3, 20], [9, 5])),
    ],
    lambda f, k: [f(k.table, rel_shape=[1, 3, -1]), f(k.table[:, :1], src_dims=[2, -1, 0])],
)
check(
    "reinterpret",
    lambda f, k: [f(k.table, dtype=k.types.UINT8), f(k.table, dtype=k.INT32, shape=[-1])],
)
check("zeros ones", lambda f, k: [f(shape=[2, 3]), f(shape=k.ints([2], [4]), dtype=k.FLOAT), f()])
check("zeros_like ones_like", lambda f, k: [f(k.image), f(k.labels, dtype=k.FLOAT)])
check("full", lambda f, k: [f(k.floats(1.5, 2), shape=[2, 2]), f(k.ints([1, 2]), shape=[3, 2])])
check("full_like", lambda f, k: f(k.table, k.ints([1, 2, 3])))
check(
    "one_hot",
    lambda f, k: [
        f(k.labels, num_classes=10),
        f(k.mask, num_classes=4, axis=0, on_value=3, dtype=k.INT32),
    ],
)
check("lookup_table", lambda f, k: f(k.mask, keys=[1, 3], values=[0.5, 9], default_value=-1))
check("permute_batch", lambda f, k: f(k.image, indices=[1, 1]))
check("per_frame", lambda f, k: k.fn.flip(k.clip), lambda f, k: f(k.table))
check(
    "get_property",
    lambda f, k: f(k.fn.readers.file(file_root=k.path("photos"))[0], key="source_info")[-7:],
    note="`source_info` only",
)
check(
    "python_function",
    lambda f, k: f(
        k.image, k.labels, function=lambda a, b: (a[::2] + 1, b.sum(keepdims=True)), num_outputs=2
    ),
    note="by sample only",
)
check("external_source", lambda f, k: f(lambda info: np.int16([info.idx_in_epoch, 4]), batch=False))
check(
    "pad",
    lambda f, k: [
        f(k.image),
        f(k.image, axis_names="W", shape=[20], fill_value=9),
        f(k.labels, align=4),
    ],
    lambda f, k: [
        f(k.scan, axes=[1, 2, 3], shape=[6, 7, -1], fill_value=-1),
        f(k.table, axes=[0], align=[3], shape=[1]),
    ],
)
check(
    "slice",
    lambda f, k: [
        f(k.image, k.floats([0.2, 0.1]), k.floats([0.5, 0.6])),
        f(k.image, start=[1, 2], end=[5, 9], axes=[0, 1]),
    ],
    lambda f, k: [
        f(
            k.scan,
            k.ints([1, -1, 2]),
            k.ints([3, 4, 9]),
            axis_names="DHW",
            out_of_bounds_policy="pad",
            fill_values=3,
        )
    ],
    lambda f, k: [
        f(k.image, rel_start=[0.13, 0.3], rel_shape=[0.41, 0.52]),
        f(
            k.sound,
            k.floats([3.0]),
            k.floats([50.0]),
            axes=[0],
            normalized_anchor=False,
            normalized_shape=False,
        ),
    ],
)
check(
    "erase",
    lambda f, k: [f(k.image, anchor=[1, 2, 8, 9], shape=[3, 4, 20, 2], fill_value=[1, 2, 3])],
    lambda f, k: [
        f(
            k.spectrum,
            anchor=k.floats([0.3]),
            shape=k.floats([0.2]),
            axes=[0],
            normalized=True,
            centered_anchor=True,
        )
    ],
)
for _name in ("max", "min", "sum"):
    check(
        f"reductions.{_name}",
        lambda f, k: [
            f(k.image),
            f(k.image, axis_names="HW", keep_dims=True),
            f(k.mask, axes=[-1]),
        ],
    )
rounded(
    "reductions.mean reductions.mean_square reductions.rms",
    lambda f, k: [f(k.image), f(k.table, axes=[0, 2], keep_dims=True)],
)
rounded(
    "reductions.std_dev reductions.variance",
    lambda f, k: f(k.image, k.fn.reductions.mean(k.image)),
    lambda f, k: f(k.table, k.fn.reductions.mean(k.table, axes=[1]), axes=[1], ddof=1),
)
rounded(
    "normalize",
    lambda f, k: [
        f(k.image),
        f(k.image, axis_names="HW", scale=2, shift=1, ddof=1),
        f(k.table, axes=[1], epsilon=0.1),
    ],
    lambda f, k: [f(k.table, mean=1.0, stddev=2.0), f(k.table, mean=k.floats([[[1, 2, 3]]]))],
    note="not with `batch`",
)

# Images

check(
    "crop",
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
check("resize", *SCALINGS, within=1, note="no `INTERP_GAUSSIAN`")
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
    lambda f, k: f(k.gray, tiles_x=2, tiles_y=4, clip_limit=3),
    lambda f, k: f(k.image, tiles_x=2, tiles_y=2, clip_limit=4, luma_only=False),
    within=1,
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

# Boxes, points and maps

rounded("bb_flip", lambda f, k: [f(k.boxes, ltrb=True, vertical=k.ints(1, 0)), f(k.boxes / 2)])
rounded(
    "bbox_paste",
    lambda f, k: [
        f(k.boxes, ratio=2.5, paste_x=0.2, ltrb=True),
        f(k.boxes / 2, ratio=k.floats(1, 3)),
    ],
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
rounded("coord_flip", lambda f, k: f(k.points, flip_y=k.ints(1, 0), center_x=0.3))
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

# Sound

check(
    "audio_resample",
    lambda f, k: [
        f(k.sound, in_rate=16000, out_rate=22050),
        f(k.sound, scale=0.9),
        f(k.sound, out_length=k.each(2000, 1300, dtype="i8")),
    ],
    within=0.05,
    note="another window; float32 only",
)
rounded(
    "preemphasis_filter",
    lambda f, k: [
        f(k.sound + 1),
        f(k.sound + 1, preemph_coeff=0.5, border="zero"),
        f(k.sound + 1, border="reflect"),
    ],
)
check(
    "nonsilent_region",
    lambda f, k: [
        *f(k.sound, window_length=64),
        *f(k.sound, cutoff_db=-12, window_length=256, reference_power=0.5),
    ],
)
rounded(
    "spectrogram",
    lambda f, k: [
        f(k.sound, nfft=128, window_length=100, window_step=160),
        f(k.sound, window_length=64, window_step=200, power=1, layout="tf"),
    ],
    lambda f, k: [
        f(k.sound, nfft=128, window_length=80, window_step=170, center_windows=False),
        f(
            k.sound + 1,
            window_length=4,
            window_step=99,
            window_fn=[1, 2, 3, 1],
            reflect_padding=False,
        ),
    ],
)
rounded("power_spectrum", lambda f, k: [f(k.sound[700:764]), f(k.table, nfft=8, axis=1, power=1)])
rounded(
    "mel_filter_bank",
    lambda f, k: [
        f(k.spectrum, nfilter=6, sample_rate=16000),
        f(k.spectrum, nfilter=5, freq_low=300, freq_high=9000, mel_formula="htk", normalize=False),
    ],
)
rounded(
    "mfcc",
    lambda f, k: [
        f(k.spectrum, n_mfcc=7),
        f(k.fn.transpose(k.spectrum, perm=[1, 0]), n_mfcc=3, axis=1, normalize=True, lifter=2),
    ],
    note="`dct_type` 2 only",
)
rounded(
    "to_decibels",
    lambda f, k: [f(k.spectrum), f(k.spectrum, multiplier=20, reference=3, cutoff_db=-5)],
)

# Draws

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

# Decoders and readers

check(
    "decoders.image experimental.decoders.image image_decoder",
    lambda f, k: [
        f(k.jpeg),
        f(k.jpeg, output_type=k.types.BGR),
        f(k.jpeg, output_type=k.types.GRAY),
        f(k.file("photo.png")),
    ],
    note="no `ANY_DATA`",
)
check(
    "decoders.image_crop experimental.decoders.image_crop image_decoder_crop",
    lambda f, k: f(k.jpeg, crop=[11, 14], crop_pos_x=0.8),
)
check(
    "decoders.image_slice experimental.decoders.image_slice image_decoder_slice",
    lambda f, k: [
        f(k.jpeg, k.floats([0.2, 0.1]), k.floats([0.5, 0.6])),
        f(k.jpeg, start=[3, 2], shape=[9, 8]),
    ],
)
drawn(
    "decoders.image_random_crop experimental.decoders.image_random_crop image_decoder_random_crop",
    lambda f, k: f(
        k.file("large.png"), random_area=[0.1, 1], random_aspect_ratio=[0.8, 1.25], num_attempts=100
    ),
)
check(
    "peek_image_shape experimental.peek_image_shape",
    lambda f, k: [f(k.jpeg), f(k.file("photo.png"), dtype=k.INT32)],
)
check("decoders.numpy", lambda f, k: f(k.file("arrays/0.npy", "arrays/1.npy")), reference="NumPy")
check(
    "decoders.audio",
    lambda f, k: [
        *f(k.file("stereo.wav")),
        *f(k.file("stereo.wav", "mono.wav"), downmix=True),
        f(k.file("mono.wav"), dtype=k.types.INT16)[0],
    ],
)
check("io.file.read", lambda f, k: f(k.each(np.frombuffer(k.path("mono.wav").encode(), "u1"))))
check(
    "readers.file",
    lambda f, k: f(file_root=k.path("photos")),
    lambda f, k: f(files=[k.path("mono.wav"), k.path("photo.png")], labels=[7, 3]),
    lambda f, k: f(file_root=k.path("photos"), file_list=k.path("list.txt")),
)
check(
    "readers.numpy",
    lambda f, k: f(file_root=k.path("arrays")),
    lambda f, k: f(
        file_root=k.path("arrays"),
        files=["1.npy", "0.npy"],
        roi_start=[1, 2],
        roi_shape=[2, 9],
        roi_axes=[0, 2],
        out_of_bounds_policy="pad",
        fill_value=5,
    ),
    lambda f, k: f(
        file_root=k.path("arrays"), rel_roi_start=[0.25, 0, 0.5], rel_roi_end=[1, 0.6, 1]
    ),
)
rounded(
    "readers.coco",
    lambda f, k: f(
        file_root=k.path("photos"), annotations_file=k.path("coco.json"), image_ids=True
    ),
    lambda f, k: f(
        file_root=k.path("photos"),
        annotations_file=k.path("coco.json"),
        ratio=True,
        ltrb=True,
        polygon_masks=True,
        avoid_class_remapping=True,
        skip_empty=True,
    ),
)
check(
    "readers.webdataset",
    lambda f, k: f(paths=[k.path("shard.tar")], ext=["jpg;png", "cls", "png"]),
    lambda f, k: f(paths=k.path("shard.tar"), ext="cls", dtypes=k.types.INT16),
)
check(
    "readers.tfrecord",
    lambda f, k: list(
        f(
            path=k.path("examples.tfrecord"),
            index_path=k.path("examples.idx"),
            features={
                "image/encoded": k.tfrecord.FixedLenFeature((), k.tfrecord.string, ""),
                "label": k.tfrecord.FixedLenFeature([1], k.tfrecord.int64, -1),
                "score": k.tfrecord.VarLenFeature(k.tfrecord.float32, 0.0),
            },
        ).values()
    ),
)
check(
    "readers.mxnet", lambda f, k: f(path=[k.path("images.rec")], index_path=[k.path("images.idx")])
)
check(
    "readers.nemo_asr", lambda f, k: f(manifest_filepaths=[k.path("manifest.json")], read_idxs=True)
)
VIDEO = {"within": 6, "note": "colour is interpolated in another way"}
check(
    "decoders.video",
    lambda f, k: [
        f(k.file("clips/a/0.mp4"), start_frame=2, sequence_length=2, stride=3),
        f(k.file("clips/a/0.mp4"), frames=[5, 1]),
    ],
    **VIDEO,
)
check(
    "experimental.readers.video",
    lambda f, k: f(
        file_root=k.path("clips"), sequence_length=2, stride=2, step=3, enable_frame_num=True
    ),
    **VIDEO,
)
check(
    "readers.video",
    lambda f, k: f(filenames=[k.path("clips/a/0.mp4")], sequence_length=2),
    reference="experimental.readers.video",
    **VIDEO,
)
check(
    "readers.video_resize",
    lambda f, k: f(filenames=[k.path("clips/a/0.mp4")], sequence_length=2, size=[9, 12]),
    reference="experimental.readers.video and resize",
    **VIDEO,
)

# Beside `fn`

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
EDITS = "shear_x shear_y rotate brightness contrast color sharpness posterize solarize solarize_add invert equalize auto_contrast identity"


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
