"""Operators on any tensor."""

import numpy as np
from checks import check, rounded

check(
    "cast",
    lambda f, k: f(k.floats([0.3, 0.5, -0.3, -0.6, 2, 0]), dtype=k.types.BOOL),
    lambda f, k: [f(k.table * 90, dtype=t) for t in (k.types.UINT8, k.INT32, k.types.FLOAT16)],
)
check("cast_like", lambda f, k: f(k.table * 9, k.labels))
check("constant", lambda f, k: f(fdata=[1, 2], shape=[2, 1]))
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
    lambda f, k: [f(k.ints([2], [255]), num_classes=4), f(k.floats(1.7, -1), num_classes=4)],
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
    lambda f, k: [f(k.image, fill_value=-1), f(k.labels, fill_value=-2.7)],
    lambda f, k: f(k.image, axes=[0, 1], shape=k.ints([-1, 25])),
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
    "reductions.mean_square", lambda f, k: [f(k.image), f(k.table, axes=[0, 2], keep_dims=True)]
)
rounded(
    "reductions.mean reductions.rms",
    lambda f, k: f(k.ints([[5, 6], [-5, -6], [2, 7]]), axes=[1], dtype=k.INT32),
    lambda f, k: [f(k.image), f(k.table, axes=[0, 2], keep_dims=True)],
)
rounded(
    "reductions.std_dev reductions.variance",
    lambda f, k: f(k.table, k.floats(1), axes=[]),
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
