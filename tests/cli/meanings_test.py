"""Operators follow what their input is, and refuse to guess."""

import numpy as np
import pytest
from pipelines import assert_near, compute, photo

CLASSES = np.random.default_rng(0).choice([0, 7, 20], (45, 67, 1)).astype(np.uint8)
RESAMPLERS = {
    "resize": {"size": 50},
    "random_resized_crop": {"size": 50},
    "rotate": {"angle": 20},
    "warp_affine": {"matrix": [0.9, 0.1, 0, 0.2, 0.8, 0]},
    "rand_augment": {"n": 12},
    "trivial_augment_wide": {},
}
NEED_THE_LAYOUT = RESAMPLERS | {
    "flip": {},
    "crop": {"crop": 2},
    "crop_mirror_normalize": {},
    "slice": {"shape": 2},
    "paste": {"ratio": 2},
    "erase": {"anchor": [1, 1], "shape": 2},
    "gaussian_blur": {"sigma": 1},
    "hsv": {},
    "color_twist": {},
    "color_space_conversion": {"image_type": "rgb", "output_type": "bgr"},
    "equalize": {},
    "encoders.png": {},
}


def source(folder, name, array, **arguments):
    np.save(folder / f"{name}.npy", array)
    spec = {"dtype": array.dtype.name, "shape": [-1] * array.ndim, "samples_per_epoch": 8}
    return {"op": "readers.numpy", "files": [folder / f"{name}.npy"], **spec, **arguments}


@pytest.mark.parametrize("op", RESAMPLERS)
def test_masks_get_no_new_classes(tmp_path, op):
    call = {"op": op, "seed": 1, **RESAMPLERS[op]}
    ops = {
        "photo": source(tmp_path, "photo", photo()),
        "mask": source(tmp_path, "mask", CLASSES, meaning="mask"),
        "alone": {**call, "inputs": ["mask"]},
        "linear": {**call, "inputs": ["photo"], "interp_type": "linear"},
        "pair": {**call, "inputs": [["mask", "photo"]], "interp_type": "linear"},
    }
    alone, paired, linear, beside = compute(ops, ["alone", "pair.0", "linear", "pair.1"])
    assert np.unique(alone).tolist() == [0, 7, 20]
    assert np.array_equal(alone, paired) and np.array_equal(linear, beside)
    assert np.array_equal(alone, compute(ops, ["pair.0"])[0])
    ops["pair"]["inputs"] = [["photo", "mask"]]
    assert np.array_equal(alone, compute(ops, ["pair.1"])[0])


def test_a_filter_for_a_mask_alone_is_obeyed(tmp_path):
    ops = {
        "mask": source(tmp_path, "mask", CLASSES, meaning="mask"),
        "it": {"op": "resize", "inputs": ["mask"], "size": 50, "interp_type": "linear"},
    }
    assert len(np.unique(compute(ops, ["it"]))) > 3
    ops["pair"] = ops["it"] | {"inputs": [["mask", "mask"]]}
    for member in ("pair.0", "pair.1"):
        blended, kept = compute(ops, ["it", member])
        assert len(np.unique(blended)) > len(np.unique(kept)) == 3


@pytest.mark.parametrize(
    ("meaning", "box", "flipped"),
    [
        ("boxes_ltrb_ratio", [0.1, 0.1, 0.3, 0.3], [0.4, 0.1, 0.8, 0.3]),
        ("boxes_xywh_ratio", [0.1, 0.1, 0.2, 0.2], [0.4, 0.1, 0.4, 0.2]),
    ],
)
def test_box_operators_follow_the_format(tmp_path, meaning, box, flipped):
    half = {"rel_start": [0, 0], "rel_shape": [0.5, 1]}
    ops = {
        "boxes": source(tmp_path, "boxes", np.float32([box]), meaning=meaning),
        "cut": {"op": "bb_crop", "inputs": ["boxes", "boxes"], **half},
        "it": {"op": "bb_flip", "inputs": ["cut.boxes"]},
    }
    assert_near(compute(ops, ["it"])[0][0], [flipped], 1e-6)


@pytest.mark.parametrize("op", NEED_THE_LAYOUT)
def test_channels_first_is_never_taken_for_channels_last(tmp_path, op):
    ops = {
        "planes": source(tmp_path, "planes", photo().transpose(2, 0, 1)),
        "it": {"op": op, "inputs": ["planes"], **NEED_THE_LAYOUT[op]},
    }
    said = compute(ops, ["it"], "--on-error", "skip", status=1)
    assert "[3, 45, 67]" in said and 'layout="CHW"' in said


def test_the_only_layout_that_fits_is_taken(tmp_path):
    def flipped(array, status=0, **arguments):
        ops = {"in": source(tmp_path, "in", array, **arguments)}
        found = compute(ops | {"it": {"op": "flip", "inputs": ["in"]}}, ["it"], status=status)
        return found if status else found[0][0]

    planes = photo().transpose(2, 0, 1)
    assert_near(flipped(photo()), photo()[:, ::-1])
    assert_near(flipped(planes, shape=[3, -1, -1]), planes[..., ::-1])
    assert_near(flipped(planes, layout="CHW"), planes[..., ::-1])
    for shape in ([3, 9, 3], [9, 9, 9]):
        assert "layout=" in flipped(np.zeros(shape, np.uint8), status=2, shape=shape)


def test_a_branch_may_leave_an_array_without_its_layout(tmp_path):
    ops = {
        "in": source(tmp_path, "in", photo()),
        "erased": {"op": "erase", "inputs": ["in"], "anchor": [0, 0], "shape": 2},
        "it": {"if": False, "then": "erased", "else": "in"},
    }
    assert_near(compute(ops, ["it"])[0][0], photo())


def test_sound_with_its_channels_first_is_refused(tmp_path):
    ops = {
        "sound": source(tmp_path, "sound", np.zeros((2, 500), np.float32)),
        "it": {"op": "preemphasis_filter", "inputs": ["sound"]},
    }
    assert "[frames, channels]" in compute(ops, ["it"], status=1)
