"""Operators on any tensor, against NumPy."""

import itertools
import math

import numpy as np
from pipelines import apply, assert_near, compute, each, photo, refusal

CUBE = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
FLOATS = np.random.default_rng(0).normal(1000, 3, (5, 700, 3)).astype(np.float32)


def test_reshaping():
    assert_near(apply("reshape", CUBE, shape=[6, -1]), CUBE.reshape(6, -1))
    assert_near(apply("squeeze", CUBE[:, :1], named="ABC", axis_names="B"), CUBE[:, 0])
    assert_near(apply("expand_dims", CUBE, axes=[0, -1]), CUBE[None, ..., None])
    for order, dtype in zip(
        itertools.permutations(range(3)), ["u1", "f2", "i4", "f8", "?", "i8"], strict=True
    ):
        assert_near(
            apply("transpose", CUBE.astype(dtype), perm=order), CUBE.astype(dtype).transpose(order)
        )
    assert "cannot reshape [3, 4, 5] to [7, ?]" in refusal("reshape", CUBE, shape=[7, -1])
    assert "axis 0 of [3, 4, 5] is not 1" in refusal("squeeze", CUBE, axes=0)
    assert "named twice" in refusal("squeeze", CUBE, axes=[2, -1])
    assert "each of the 3 axes once" in refusal("transpose", CUBE, perm=[0, 1, 1])
    assert "1.npy (sample 1): cannot reshape" in each(
        "reshape", [CUBE, CUBE[1:]], shape=60, status=1
    )


def test_joining():
    for axis in (0, 1, -1):
        assert_near(apply("cat", CUBE, CUBE + 1, axis=axis), np.concatenate([CUBE, CUBE + 1], axis))
        assert_near(apply("stack", CUBE, CUBE + 1, axis=axis), np.stack([CUBE, CUBE + 1], axis))
    assert_near(apply("cat", CUBE[:, :0], CUBE, named="ABC", axis_name="B"), CUBE)
    assert "differ along axis 1: 4 and 3" in refusal("cat", CUBE, CUBE[:, 1:])
    assert "input 1 is float32" in refusal("stack", CUBE, CUBE.astype("f4"))


def test_random_slices():
    random = np.random.default_rng(1)
    image = photo()
    for layout in (None, "HWC") * 10:
        (left, top), (width, height) = (
            random.integers(-20, 40, 2).tolist(),
            random.integers(21, 60, 2).tolist(),
        )
        window = {"start": [left, top], "shape": [width, height], "named": layout}
        padded = np.pad(image, [(60, 60), (60, 60), (0, 0)], constant_values=7)
        assert_near(
            apply("slice", image, out_of_bounds_policy="pad", fill_values=7, **window),
            padded[60 + top :, 60 + left :][:height, :width],
        )
        assert_near(
            apply("slice", image, out_of_bounds_policy="trim_to_shape", **window),
            image[max(top, 0) : top + height, max(left, 0) : left + width],
        )
    assert_near(
        apply("slice", image, np.float32([0.2, 0.4]), np.float32([0.5, 0.2])), image[18:27, 13:47]
    )
    assert_near(apply("slice", CUBE, axes=2, start=1, rel_end=0.8), CUBE[..., 1:4])
    assert "from 3 to 6 does not fit axis 2" in refusal(
        "slice", CUBE, axes=2, start=3, end=6, status=1
    )
    assert "needs the window once" in refusal("slice", CUBE)


def test_padding_pasting_and_erasing():
    assert_near(
        apply("pad", CUBE, axes=[0, 2], shape=[5, 2], align=[1, 4], fill_value=-1),
        np.pad(CUBE, [(0, 2), (0, 0), (0, 3)], constant_values=-1),
    )
    rows = [np.ones(size) for size in (2, 0, 5)]
    assert_near(
        np.stack(each("pad_to_batch", rows)), [np.pad(row, (0, 5 - row.size)) for row in rows]
    )
    assert "pad_to_batch" in refusal("pad", CUBE)

    image, canvas = photo(), np.full((90, 134, 3), [1, 2, 3])
    canvas[45:, 33:100] = image
    assert_near(
        apply("paste", image, named="HWC", ratio=2, paste_y=1, fill_value=[1, 2, 3]), canvas
    )
    erased = image.copy()
    erased[:5, 4:9] = erased[40:, 60:] = [1, 2, 3]
    assert_near(
        apply(
            "erase",
            image,
            named="HWC",
            anchor=[-5, 4, 40, 60],
            shape=[10, 5, 99, 99],
            fill_value=[1, 2, 3],
        ),
        erased,
    )
    erased = image.copy()
    erased[18:27, 27:40] = 0
    assert_near(
        apply("erase", image, anchor=[0.5, 0.5], shape=0.2, normalized=True, centered_anchor=True),
        erased,
    )


def test_normalize():
    exact = FLOATS.astype(float) - 1000
    for axes in [(0, 1, 2), (0, 1), (1, 2), (0, 2), (2,), (0,)]:
        if axes != (2,):
            expected = (exact - exact.mean(axes, keepdims=True)) / exact.std(axes, keepdims=True)
            assert_near(apply("normalize", exact.astype("f4"), axes=axes), expected, 1e-5)
    whole = FLOATS.astype(float)
    assert_near(
        apply("normalize", FLOATS, ddof=1, scale=2, shift=1),
        2 * (whole - whole.mean()) / whole.std(ddof=1) + 1,
        1e-4,
    )
    image = photo()
    assert_near(
        apply("normalize", image, axes=[0, 1], mean=[1, 2, 3], stddev=50),
        (image - [1, 2, 3]) / 50,
        1e-5,
    )
    assert_near(apply("normalize", image, mean=0), image / np.sqrt(np.mean(image**2.0)), 1e-5)
    assert_near(apply("normalize", image * 0 + 5, shift=3), image * 0 + 3)
    assert "must be neighbours" in refusal("normalize", image, axes=1)
    assert "cast it first" in refusal("normalize", CUBE)


def test_reductions():
    peers = {
        "sum": np.sum,
        "min": np.min,
        "max": np.max,
        "mean": np.mean,
        "variance": np.var,
        "std_dev": np.std,
    }
    peers["mean_square"] = lambda x, axes: np.mean(x * x, axes)
    peers["rms"] = lambda x, axes: np.mean(x * x, axes) ** 0.5
    for (name, peer), data, axes in itertools.product(
        peers.items(), (CUBE - 9, FLOATS), (None, (1,), (0, 2))
    ):
        np.testing.assert_allclose(
            apply(f"reductions.{name}", data, axes=axes), peer(data.astype(float), axes), 1e-6
        )
    assert apply("reductions.sum", np.int64([2**62, 1])) == 2**62 + 1
    assert apply("reductions.max", CUBE, axes=-1, keep_dims=True).shape == (3, 4, 1)
    assert np.isnan(apply("reductions.min", np.float32([1, np.nan, 0])))
    assert "no elements" in refusal("reductions.mean", CUBE[:0], status=1)


def test_lookup_table_and_one_hot():
    assert_near(
        apply(
            "lookup_table",
            np.int32([-1, 0, 2, 3, 70000]),
            keys=[0, 3],
            values=[0.5, 9],
            default_value=-2,
        ),
        [-2, 0.5, -2, 9, -2],
    )
    assert_near(
        apply("one_hot", np.int32([2]), num_classes=4, on_value=5, off_value=1), [1, 1, 5, 1]
    )
    assert_near(
        apply("one_hot", CUBE % 7, num_classes=7, axis=1), np.moveaxis(np.eye(7)[CUBE % 7], -1, 1)
    )
    assert "label 4 is not among the 4 classes" in refusal(
        "one_hot", np.int32(4), num_classes=4, status=1
    )


def test_noise_is_normal_and_independent():
    first, second = each("noise.gaussian", [np.ones(200_000, "f4")] * 2, mean=2, stddev=3)
    draws = (first - 3) / 3
    for point in np.linspace(-4, 4, 17):
        share = (1 + math.erf(point / 2**0.5)) / 2
        assert abs(np.mean(draws < point) - share) < 4 * math.sqrt(share * (1 - share) / draws.size)
    assert np.abs(np.corrcoef([first[1:], first[:-1], second[1:]]) - np.eye(3)).max() < 0.01
    assert apply("noise.gaussian", np.full(1000, 250, "u1"), stddev=10).min() > 200


def test_random_choice():
    rows = apply("random.choice", np.int32([[1, 2], [3, 4], [5, 6]]), p=[1, 0, 3], shape=4000)
    assert {tuple(row) for row in rows} == {(1, 2), (5, 6)}
    assert abs(np.mean(rows[:, 0] == 5) - 0.75) < 0.03
    (draws,) = compute(
        {"it": {"op": "random.choice", "inputs": [5], "shape": 500}}, ["it"], "--steps", 1
    )
    assert set(draws[0]) == set(range(5))


def test_boxes_flip_and_crop():
    boxes, labels = np.float32([[0.1, 0.2, 0.5, 0.6], [0.7, 0.7, 0.9, 1]]), np.int32([4, 9])
    assert_near(
        apply("bb_flip", boxes, ltrb=True), [[0.5, 0.2, 0.9, 0.6], [0.1, 0.7, 0.3, 1]], 1e-6
    )
    assert_near(
        apply("bb_flip", boxes[:1], horizontal=False, vertical=True), [[0.1, 0.2, 0.5, 0.6]], 1e-6
    )
    (kept,), (names,) = each(
        "bb_crop", [boxes], [labels], outputs=["boxes", "labels"], rel_start=[0.2, 0], rel_shape=0.5
    )
    assert_near(kept, [[0, 0.4, 0.6, 1]], 1e-6)
    assert names.tolist() == [4]
    assert "read boxes with `ratio`" in refusal("bb_flip", boxes * 300, status=1)


def test_random_bbox_crop_meets_its_constraints():
    random = np.random.default_rng(2)
    corners = [random.uniform(0, 0.6, (count % 5, 2)) for count in range(200)]
    boxes = [np.hstack([corner, corner + 0.4]).astype("f4") for corner in corners]
    options = {
        "thresholds": 0.3,
        "scaling": [0.3, 1],
        "aspect_ratio": [0.5, 2],
        "allow_no_crop": False,
        "all_boxes_above_threshold": False,
    }
    found = each(
        "random_bbox_crop",
        boxes,
        [np.arange(len(own)) for own in boxes],
        outputs=["anchor", "shape", "boxes", "labels"],
        **options,
    )
    for own, anchor, shape, kept, labels in zip(boxes, *found, strict=True):
        assert (
            0.5 <= shape[0] / shape[1] <= 2
            and 0.3 <= shape.min() < 1
            and (anchor + shape).max() <= 1
        )
        moved = (own - np.tile(anchor, 2)) / np.tile(shape, 2)
        centres = (moved[:, :2] + moved[:, 2:]) / 2
        assert labels.tolist() == np.flatnonzero(((centres >= 0) & (centres < 1)).all(1)).tolist()
        assert_near(kept, moved[labels].clip(0, 1), 1e-6)
        shared = ((moved[:, 2:].clip(0, 1) - moved[:, :2].clip(0, 1)) * shape).prod(1)
        assert len(own) == 0 or (shared / (0.16 + shape.prod() - shared)).max() >= 0.3 - 1e-6


def test_coord_transform():
    points = np.int32([[1, 2], [3, 5]])
    assert_near(
        apply("coord_transform", points, MT=[1, 2, 3, 4, 5, 6]), points @ [[1, 4], [2, 5]] + [3, 6]
    )
    assert_near(apply("coord_transform", points, M=0.5, T=[1, 2]), points / 2 + [1, 2])
