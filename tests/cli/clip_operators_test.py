"""Image operators on clips, against the same operators on each frame."""

import numpy as np
from pipelines import apply, assert_near, compute, each, photo, refusal

CLIP = np.stack([photo(seed) for seed in range(3)])
CALLS = {
    "autocontrast": {},
    "color_space_conversion": {"image_type": "rgb", "output_type": "gray"},
    "color_twist": {"hue": 20},
    "brightness_contrast": {"contrast": 1.3},
    "crop": {"crop": [50, 20], "out_of_bounds_policy": "pad"},
    "crop_mirror_normalize": {"mirror": True, "mean": [9, 8, 7], "std": 50},
    "equalize": {},
    "erase": {"anchor": [3, 4], "shape": [9, 20]},
    "flip": {},
    "gaussian_blur": {"sigma": 1},
    "hsv": {"saturation": 0.5},
    "pad_image": {"padding": 3, "mode": "reflect"},
    "paste": {"ratio": 1.5},
    "posterize": {"bits": 3},
    "resize": {"resize_shorter": 20},
    "rotate": {"angle": 20},
    "sharpness": {"factor": 2},
    "slice": {"start": [2, 3], "shape": [30, 9]},
    "solarize": {},
    "warp_affine": {"matrix": [1, 0.2, 0, 0, 1, 3]},
}
RANDOM_CALLS = {
    "rand_augment": {"n": 4},
    "random_crop": {"size": 20},
    "random_resized_crop": {"size": 20},
    "trivial_augment_wide": {"operations": ["rotate", "shear_x"]},
}


def source(folder, name, samples, layout):
    files = [folder / f"{name}{number}.npy" for number in range(len(samples))]
    for file, sample in zip(files, samples, strict=True):
        np.save(file, sample)
    spec = {"dtype": samples[0].dtype.name, "shape": samples[0].shape, "layout": layout}
    return {"op": "readers.numpy", "files": files, **spec}


def outputs_of(folder, samples, layout, calls, **more):
    ops = {"in": source(folder, "in", samples, layout)}
    ops |= {op: {"op": op, "inputs": ["in"], **calls[op], **more} for op in calls}
    return compute(ops, list(calls))


def test_each_frame_is_treated_as_an_image(tmp_path):
    by_frame = outputs_of(tmp_path, CLIP, "HWC", CALLS)
    for op, (clip,), frames in zip(
        CALLS, outputs_of(tmp_path, [CLIP], "FHWC", CALLS), by_frame, strict=True
    ):
        assert np.array_equal(clip, frames), op


def test_a_clip_has_one_draw_unless_each_frame_is_to_have_its_own(tmp_path):
    still = [np.stack([CLIP[0]] * 6)] * 2
    images = outputs_of(tmp_path, [CLIP[0]] * 2, "HWC", RANDOM_CALLS)
    same = outputs_of(tmp_path, still, "FHWC", RANDOM_CALLS)
    own = outputs_of(tmp_path, still, "FHWC", RANDOM_CALLS, per_frame=True)
    for op, image, clips, varied in zip(RANDOM_CALLS, images, same, own, strict=True):
        assert (np.array(clips) == np.array(image)[:, None]).all(), op
        assert len({frame.tobytes() for frame in varied[0]}) > 3, op


def test_an_argument_can_have_a_value_for_each_frame(tmp_path):
    def turned(angles, status=0, **arguments):
        ops = {
            "in": source(tmp_path, "in", [CLIP], "FHWC"),
            "angles": source(tmp_path, "angles", [np.float32(angles)], None),
            "each": {"op": "per_frame", "inputs": ["angles"]},
            "it": {"op": "rotate", "inputs": ["in"], "angle": {"from": "each"}, **arguments},
        }
        return compute(ops, ["it"], status=status)

    expected = [
        apply("rotate", frame, angle=10 * n, keep_size=True) for n, frame in enumerate(CLIP)
    ]
    assert_near(turned([0, 10, 20], keep_size=True)[0][0], expected)
    assert "has values for 2 frames, but the clip has 3" in turned([0, 10], 1)
    assert "frame 1 would have shape" in turned([0, 10, 20], 1)


def test_a_clip_and_its_masks_share_a_window(tmp_path):
    ops = {
        "in": source(tmp_path, "in", [CLIP], "FHWC"),
        "masks": source(tmp_path, "masks", [CLIP[..., 0]], "FHW"),
        "it": {"op": "random_resized_crop", "inputs": [["in", "masks"]], "size": 20},
    }
    (clip,), (masks,) = compute(ops, ["it.0", "it.1"])
    assert_near(masks, clip[..., 0])


def test_cutmix_pastes_one_window_into_every_frame():
    clips = [np.full((3, 40, 40, 3), value, np.uint8) for value in (0, 255)]
    labels = list(np.eye(2, dtype="f4"))
    (first, _), (label, _) = each("cutmix", clips, labels, outputs=["image", "label"], named="FHWC")
    assert (first == first[0]).all() and first.any()
    assert_near(label[1], first.mean() / 255, 1e-6)


def test_frames_are_rearranged_and_extracted():
    assert_near(
        apply("sequence_rearrange", CLIP, new_order=[2, 2, 0], named="FHWC"), CLIP[[2, 2, 0]]
    )
    (last,), (first,) = each(
        "element_extract", [CLIP], outputs=["output0", "output1"], element_map=[2, 0]
    )
    assert_near(np.stack([last, first]), CLIP[[2, 0]])
    assert "no frame 3" in refusal("element_extract", CLIP, element_map=3)
    assert "no frame 2" in each("sequence_rearrange", [CLIP, CLIP[:2]], new_order=[2], status=1)


def test_what_cannot_take_a_clip_says_so():
    assert "`element_extract` gives a frame" in refusal("encoders.png", CLIP, named="FHWC")
    assert "a clip needs the layout FHWC" in refusal("flip", CLIP)
    assert "the clip has no frames" in each("flip", [CLIP[:0], CLIP], named="FHWC", status=1)
