"""Clips from Python."""

import numpy as np
from conftest import ROOT
from videos import assert_same_frames, frames_in_order, made

import headrace as hr
from headrace import fn


def test_debug_mode_gives_the_same_clips():
    @hr.pipeline(batch_size=2, seed=3)
    def clips():
        frames, label = fn.readers.video(
            files=[made("turned_90.mp4")], sequence_length=3, stride=4, random_shuffle=True
        )
        angles = fn.per_frame(fn.random.uniform(range=(-9, 9), shape=[3]))
        turned = fn.rotate(fn.random_resized_crop(frames, size=20), angle=angles, keep_size=True)
        return {"clip": turned, "label": label}

    planned, eager = (
        [np.asarray(step["clip"]) for step in clips(debug=mode)] for mode in (False, True)
    )
    assert np.concatenate(planned).shape == (3, 3, 20, 20, 3)
    assert np.array_equal(np.concatenate(planned), np.concatenate(eager))
    assert clips().preview()._repr_html_().count("<img") == 2


def test_each_sample_can_name_its_frames():
    @hr.pipeline(batch_size=1)
    def clips():
        file, _ = fn.readers.file(files=[made("vp9.webm")] * 3)
        wanted = fn.random.uniform(range=(0, 40), shape=[5], dtype="int32")
        return {"frames": fn.decoders.video(file, frames=wanted), "wanted": wanted}

    expected = frames_in_order(made("vp9.webm"))
    for step in clips():
        assert_same_frames(np.asarray(step["frames"])[0], expected[np.asarray(step["wanted"])[0]])


def test_lerobots_windows_are_given_as_a_dict():
    fixture = ROOT / "tests" / "fixtures" / "lerobot"

    @hr.pipeline(batch_size=19)
    def robot():
        action, camera, is_pad, _ = fn.readers.lerobot(
            file_root=fixture / "dataset",
            keys=["action", "observation.images.top"],
            delta_timestamps={"action": np.array([-2, 0, 1, 5]) / 30},
            delta_frames={"observation.images.top": range(-3, 1, 3)},
        )
        return {"action": action, "action_is_pad": is_pad, "observation.images.top": camera}

    expected = np.load(fixture / "expected.npz")
    for debug in (False, True):
        (step,) = robot(debug=debug)
        for key in ("action", "action_is_pad", "observation.images.top"):
            assert np.abs(np.asarray(step[key]).astype(float) - expected[key]).max() <= (
                "images" in key
            )
