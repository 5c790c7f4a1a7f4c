"""Frames and their times, against TorchCodec's by number."""

import numpy as np
import pytest
import videos
from torchcodec.decoders import VideoDecoder

import headrace as hr
from headrace import fn

# It fails on the first two, and gives other frames than FFmpeg where times do not tell their order.
MISREAD = (
    "ts",
    "intra_refresh.mp4",
    "h264.avi",
    "xvid_packed.avi",
    "no_show_times.mp4",
    "vp8_hidden.webm",
)
GENERATED = [name for name in videos.READABLE if not name.endswith(MISREAD)]


def assert_as_in_torchcodec(path):
    peer = VideoDecoder(path, dimension_order="NHWC")
    length = min(len(peer), 4)

    @hr.pipeline(batch_size=1)
    def clips():
        frames, _, numbers, times = fn.readers.video(
            files=[path],
            sequence_length=length,
            step=1,
            samples_per_epoch=6,
            random_shuffle=True,
            enable_frame_num=True,
            enable_timestamps=True,
        )
        return {"frames": frames, "numbers": numbers, "times": times}

    for step in clips():
        frames, numbers, times = (
            np.asarray(step[key])[0] for key in ("frames", "numbers", "times")
        )
        expected = peer.get_frames_at(numbers.tolist())
        videos.assert_same_frames(frames, expected.data.numpy())
        since_first = expected.pts_seconds.numpy() - peer.metadata.begin_stream_seconds
        np.testing.assert_allclose(times, since_first, atol=2e-6)


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_video(name):
    assert_as_in_torchcodec(videos.made(name))


def test_the_shared_videos(shared):
    paths = [*shared.glob("data/videos/*/*"), *shared.glob("data/formats/video/*.[mw]*")]
    assert len(paths) == 20
    for path in paths:
        assert_as_in_torchcodec(path)
