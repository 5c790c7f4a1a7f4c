"""Clips, against the frames that FFmpeg's command decodes in order."""

import json
import shutil

import numpy as np
import pytest
import stores
import videos
from conftest import TRAIN, headrace, run, wait_until
from handmade import tar_of
from PIL import Image
from pipelines import assert_near, compute, numbers, pipeline_file, read
from videos import X264, assert_same_frames, encode, ffmpeg, frames_in_order, made

VIDEO = TRAIN.with_stem("video")


def clips(files, *flags, outputs=("frame_numbers",), status=0, **arguments):
    more = {"enable_frame_num": True, "enable_timestamps": True}
    more |= {"files": files} if files else {}
    found = read("video", outputs, *flags, status=status, **more, **arguments)
    return found if status or len(outputs) > 1 else [clip.tolist() for clip in found[0]]


def by_number(files, *flags, **arguments):
    """All frames of each file. One that comes twice must be the same."""
    outputs = ["frames", "label", "frame_numbers"]
    found = [{} for _ in files]
    for clip, (label,), frames in zip(
        *clips(files, *flags, outputs=outputs, **arguments), strict=True
    ):
        for frame, number in zip(clip, frames, strict=True):
            assert np.array_equal(found[label].setdefault(number, frame), frame), files[label]
    return [np.stack([frames[number] for number in range(len(frames))]) for frames in found]


def decoded(path, outputs=("frames",), status=0, **arguments):
    ops = {
        "in": {"op": "readers.file", "files": [path]},
        "it": {"op": "decoders.video", "inputs": ["in.data"], **arguments},
    }
    found = compute(ops, [f"it.{name}" for name in outputs], status=status)
    return found if status else [samples[0] for samples in found]


def test_every_kind_of_video_gives_its_frames_in_any_order():
    files = [made(name) for name in videos.READABLE]
    alone = by_number(files, "--batch-size=1", sequence_length=1, random_shuffle=True)
    together = by_number(files, sequence_length=2, stride=3, step=1)
    for path, frames, shared in zip(files, alone, together, strict=True):
        print(path.name)
        assert_same_frames(frames, frames_in_order(path))
        assert np.array_equal(frames, shared)


def test_clips_reach_across_the_sections_of_a_long_video(tmp_path):
    groups = "open-gop=1:keyint=51:bframes=3:b-adapt=0:scenecut=0"
    path = encode(tmp_path / "a.mp4", f"{X264} -x264-params {groups}", frames=600, size="32x32")
    expected = frames_in_order(path)
    for arguments in (
        {"sequence_length": 9, "stride": 5, "step": 19, "random_shuffle": True},
        {"sequence_length": 7, "sampling": "spread"},
        {"sequence_length": 6, "fps": 10},
    ):
        for clip, frames in zip(
            *clips([path], outputs=["frames", "frame_numbers"], **arguments), strict=True
        ):
            assert_same_frames(clip, expected[frames])


def test_ways_to_choose_frames():
    files = [made("plain.mp4")]  # 40 frames, 25 a second.
    assert clips(files, sequence_length=3, stride=6) == [[0, 6, 12], [18, 24, 30]]
    assert clips(files, sequence_length=2, stride=30, step=4) == [[0, 30], [4, 34], [8, 38]]
    assert clips(files, sequence_length=4, sampling="spread") == [[0, 13, 26, 39]]
    assert clips(files, sequence_length=2, stride=9, sampling="center") == [[15, 24]]
    assert clips(files, sequence_length=4, fps=5) == [[0, 5, 10, 15], [20, 25, 30, 35]]
    assert clips(files, sequence_length=5, fps=50, step=999) == [[0, 0, 1, 1, 2]]
    draws = clips(files, "--epochs=200", sequence_length=2, stride=30, sampling="random")
    assert {tuple(clip) for clip in draws} == {(first, first + 30) for first in range(10)}
    assert "'step' has no meaning" in clips(
        files, sequence_length=2, sampling="random", step=3, status=2
    )


def test_a_rate_goes_by_time_where_frames_are_uneven():
    files, outputs = [made("variable_rate.mkv")], ["frame_numbers", "times"]
    _, (times,) = clips(files, outputs=outputs, sequence_length=40)
    assert_near(times, [(n * n // 9 + n) / 25 for n in range(40)], 1e-3)
    (frames,), _ = clips(files, outputs=outputs, sequence_length=20, fps=2.5)
    assert frames.tolist() == [np.flatnonzero(times <= n * 0.4 + 1e-4)[-1] for n in range(20)]


def test_a_short_video_is_padded_or_named(tmp_path):
    files = [made("plain.mp4")]
    for mode, last in (("constant", -1), ("edge", 39), ("loop", 10)):
        assert clips(files, sequence_length=3, stride=25, pad_mode=mode) == [[0, 25, last]]
    frames, found = clips(
        files, outputs=["frames", "frame_numbers"], sequence_length=30, pad_sequences=True
    )
    assert found[1].tolist() == [*range(30, 40), *[-1] * 20]
    assert frames[1][9].any() and not frames[1][10:].any()
    message = clips(files, sequence_length=41, status=2)
    assert "too short for a clip" in message and "plain.mp4" in message


def test_a_list_gives_labels_and_times(tmp_path):
    shutil.copy(made("limited_709.mkv"), tmp_path / "take 2.mkv")
    listing = tmp_path / "list.txt"
    lines = ["take 2.mkv 7 0.2 0.52", "take 2.mkv,8,1.4,", ",,,", "take 2.mkv\t9\t-0.4\t-0.2"]
    for text in ("\n".join(lines), "\ufeff" + "\r\n".join(lines) + "\r\n"):
        listing.write_text(text)
        labels, frames = clips(
            None, outputs=["label", "frame_numbers"], file_list=listing, sequence_length=4
        )
        assert numbers(labels) == [7, 7, 8, 9]
        assert [clip[0] for clip in frames] == [5, 9, 35, 30]
    listing.write_text("take 2.mkv 1 0.1 0.9\ntake 2.mkv 1 0.9 0.2")
    message = clips(None, file_list=listing, sequence_length=4, status=2)
    assert "list.txt:2: the end, 0.2, is not after the start" in message
    listing.write_text("take 2.mkv;1;0,1;0,9")
    assert "list.txt:1: a time has a decimal comma" in clips(
        None, file_list=listing, sequence_length=4, status=2
    )


def test_ten_bits_are_kept_in_uint16():
    path = made("ten_bits.mp4")
    (deep,) = decoded(path, dtype="uint16")
    raw = np.frombuffer(ffmpeg("-i", path, "-f rawvideo -"), "<u2").reshape(40, -1)
    luma = (raw[:, : 96 * 64].reshape(40, 64, 96) - 64.0) / 876 * 65535
    unclipped = (deep.min(-1) > 0) & (deep.max(-1) < 65535)
    assert unclipped.mean() > 0.1
    assert np.abs(deep @ [0.299, 0.587, 0.114] - luma)[unclipped].max() < 1


def test_bytes_from_any_reader_are_decoded(tmp_path):
    path = made("hevc_open.mp4")
    expected = frames_in_order(path)
    assert_same_frames(decoded(path)[0], expected)
    assert_same_frames(decoded(path, frames=[38, 3, 3, 19])[0], expected[[38, 3, 3, 19]])
    assert_same_frames(decoded(path, start_frame=7, stride=9)[0], expected[7::9])
    assert "it has 40 frames, and so no frame 40" in decoded(path, frames=40, status=1)
    assert "`pad_mode`" in decoded(path, sequence_length=41, status=1)
    (tmp_path / "a.tar").write_bytes(tar_of({"a.mp4": path.read_bytes()}))
    ops = {
        "in": {"op": "readers.webdataset", "paths": tmp_path / "a.tar", "ext": "mp4"},
        "it": {
            "op": "decoders.video",
            "inputs": ["in"],
            "sequence_length": 4,
            "sampling": "spread",
        },
    }
    assert_same_frames(compute(ops, ["it"])[0][0], expected[::13])


def test_frames_of_another_size_are_scaled_to_the_first(tmp_path):
    parts = [encode(tmp_path / f"{size}.ts", frames=6, size=size) for size in ("96x64", "48x32")]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    (frames,) = decoded(tmp_path / "both.ts")
    small = frames_in_order(parts[1])
    assert_same_frames(frames[:6], frames_in_order(parts[0]))
    assert_same_frames(
        frames[6:],
        np.stack([Image.fromarray(each).resize((96, 64), Image.BILINEAR) for each in small]),
    )


@pytest.mark.parametrize(
    "name, codec",
    [
        ("a.mov", "pcm_s16le"),
        ("a.mp4", "aac"),
        ("a.mkv", "libopus"),
        ("a.ts", "mp2"),
        ("b.ts", "aac"),
        ("a.avi", "libmp3lame"),
    ],
)
def test_a_clip_has_the_sound_of_its_frames(tmp_path, name, codec):
    """A beep starts with frame 270, in the second section of the index."""
    path, beep = tmp_path / name, "aevalsrc=between(t\\,10.8\\,11)*sin(5000*t)/2:s=48000:d=11.9"
    ffmpeg(videos.source(300, "32x32"), "-f lavfi -i", beep, X264, "-bf 0 -c:a", codec, path)
    outputs = ["audio", "sample_rate"]
    sounds, rates = clips([path], outputs=outputs, sequence_length=60, enable_audio=True)
    assert [sound.shape for sound in sounds[1:]] == [(60 * 1920, 1)] * 4
    assert set(numbers(rates)) == {48000}
    loud = np.flatnonzero(np.abs(sounds[4]) > 0.25) / 48000 + 240 / 25
    # FFmpeg's writers of these two do not make up for the encoder's delay.
    assert_near(loud[[0, -1]], [10.8, 11], {"a.avi": 0.03, "a.mkv": 0.01}.get(name, 0.002))
    (same,) = decoded(path, ["audio"], start_frame=240, sequence_length=60, enable_audio=True)
    assert np.array_equal(same, sounds[4])
    assert "no sound track" in clips(
        [made("plain.mp4")], sequence_length=2, enable_audio=True, status=1
    )


@pytest.mark.parametrize("ending", ["ts", "mp4"])
def test_sound_stays_in_step_where_videos_were_joined(tmp_path, ending):
    """Each part has 2 s of frames, and 1.5 s of sound with a beep at 1 s."""
    part, path = tmp_path / f"part.{ending}", tmp_path / f"joined.{ending}"
    beep = "aevalsrc=between(t\\,1\\,1.2)*sin(5000*t)/2:s=48000:d=1.5"
    ffmpeg(videos.source(50, "32x32"), "-f lavfi -i", beep, X264, "-c:a aac", part)
    (tmp_path / "parts.txt").write_text(f"file {part.name}\n" * 2)
    ffmpeg("-f concat -i", tmp_path / "parts.txt", "-c copy", path)
    if ending == "ts":
        path.write_bytes(2 * part.read_bytes())
    for length in (25, 100):
        sounds, _ = clips(
            [path], outputs=["audio", "times"], sequence_length=length, enable_audio=True
        )
        loud = np.flatnonzero(np.abs(np.concatenate(sounds)) > 0.25) / 48000
        assert_near(np.array([loud[0], loud[loud > 2][0], loud[-1]]), [1, 3, 3.2], 0.04)


def test_frames_that_were_packed_for_avi_are_evenly_timed():
    _, (times,) = clips([made("xvid_packed.avi")], outputs=["label", "times"], sequence_length=38)
    assert_near(times, np.arange(38) / 25, 1e-6)


@pytest.fixture
def folder(tmp_path):
    for number, name in enumerate(["a.mp4", "b.mkv", "c.ts"]):
        encode(
            tmp_path / "videos" / f"class {number % 2}" / name,
            f"{X264} -g 50",
            frames=130 + 8 * number,
        )
    return tmp_path / "videos"


def test_the_recipe_has_one_stream_however_it_runs(folder, pool, tmp_path):
    targets = headrace("--version").stdout.splitlines()[-1].split(":")[-1].split()
    ways = [
        ["--threads=1"],
        ["--threads=4"],
        ["--no-optimize"],
        ["--batch-size=1"],
        ["--memory-budget-mib=1"],
    ]
    ways += [["--simd", target] for target in targets]
    assert len({run(VIDEO, folder, *flags)["digest"] for flags in ways}) == 1

    doomed, _ = pool.add(), pool.add()
    checkpoint = tmp_path / "checkpoint"
    flags = [f"--set=data={folder}", "--digest", "--epochs=4"]
    job = pool.start_job(VIDEO, *flags, f"--checkpoint={checkpoint}")
    wait_until(checkpoint.exists)
    doomed.kill()
    output, log = job.communicate()
    assert json.loads(output)["digest"] == run(VIDEO, folder, "--epochs=4")["digest"], log

    headrace("preview", VIDEO, f"--set=data={folder}", "--out", tmp_path / "sheet.png")
    assert Image.open(tmp_path / "sheet.png").size == (8 * 228 + 4, 4 * 228 + 4)


def counted(summary, name):
    return sum(each["counters"].get(name, 0) for each in summary["profile"]["operators"])


def test_clips_that_stay_together_share_a_decode(folder):
    apart = run(VIDEO, folder, "--batch-size=1", "--profile")
    together = run(VIDEO, folder, "--set=together=4", "--profile")
    assert counted(together, "video_packets") < 0.7 * counted(apart, "video_packets")
    arguments = {"sequence_length": 1, "random_shuffle": True, "clips_together": 6}
    epochs = np.reshape(clips([made("plain.mp4")], "--epochs=3", **arguments), (3, 40))
    assert (np.sort(epochs) == np.arange(40)).all() and len({*map(tuple, epochs)}) == 3
    assert (np.diff(epochs[:, :36].reshape(-1, 6)) % 40 == 1).all()


def test_packets_that_no_wanted_frame_needs_are_skipped(tmp_path):
    """Frame 36 takes the key frame, six P-frames, and one of each five B-frames before the last."""
    reader = {"op": "readers.video", "files": [made("long_group.mov")], "sequence_length": 2}
    pipeline = pipeline_file(tmp_path, {"in": reader | {"stride": 36}}, ["in.frames"])
    summary = json.loads(headrace("run", pipeline, "--json", "--profile").stdout)
    assert counted(summary, "video_packets") == 12


def test_an_indexed_clip_is_one_read_from_a_server(folder, monkeypatch, own_cache):
    local = run(VIDEO, folder)
    pipeline = folder.parent / "p.yaml"
    pipeline.write_text(
        VIDEO.read_text().replace("    step:", "    index_root: s3://b/ix\n    step:")
    )
    with stores.serving(stores.Bucket) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        server.upload(folder, "/b/set")
        assert "indexed 3 shard(s)" in headrace("index", pipeline, "--set=data=s3://b/set").stdout
        shutil.rmtree(own_cache)
        server.forget()
        assert run(pipeline, "s3://b/set")["digest"] == local["digest"]
        # Each video is also asked once whether it has changed.
        assert server.count("/b/set/") == local["samples"] + 3
        assert not own_cache.exists() or not list(own_cache.rglob("*.table"))


def test_the_shared_videos_give_ffmpegs_frames(shared):
    for path in sorted((shared / "data/formats/video").glob("*.[mw]*")):
        wanted = np.random.default_rng(0).integers(0, len(expected := frames_in_order(path)), 6)
        assert_same_frames(decoded(path, frames=wanted.tolist())[0], expected[wanted])
