"""Videos that are cut, damaged, or something else."""

import json
import os
import re
import resource
import subprocess

import numpy as np
import pytest
import stores
import videos
from conftest import command, is_sanitized, load
from pipelines import pipeline_file, read
from videos import encode, frames_in_order, made

MEMORY_MIB = 2048
STACKS_MIB = 1024  # The limit on data also counts the stacks of threads, which are mostly unused.
# More rounds make it a fuzzer.
ROUNDS = int(os.environ.get("HEADRACE_VIDEO_ROUNDS", 3))


def run_capped(folder, ops, outputs, *flags):
    """Gives the samples of each output, and the lines that name bad ones."""

    def cap():
        if not is_sanitized():
            resource.setrlimit(resource.RLIMIT_DATA, ((MEMORY_MIB + STACKS_MIB) << 20,) * 2)

    out = folder / f"out {len(list(folder.glob('out *')))}"
    flags = ["--on-error=skip", "--max-errors=9999999", "--threads=2", "--out", out, *flags]
    limits = f"hard_rss_limit_mb={MEMORY_MIB}:max_allocation_size_mb={MEMORY_MIB}"
    done = subprocess.run(
        command("run", pipeline_file(folder, ops, outputs), "--json", *flags),
        capture_output=True,
        text=True,
        errors="replace",
        preexec_fn=cap,
        env=os.environ | {"ASAN_OPTIONS": limits},
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert all(line.startswith("headrace: ") for line in done.stderr.splitlines()), done.stderr
    return (
        [load(out / name.replace(".", "_")) for name in outputs],
        json.loads(done.stdout),
        done.stderr,
    )


def reader(files, **arguments):
    return {"in": {"op": "readers.video", "files": files, "enable_frame_num": True, **arguments}}


def test_a_cut_video_gives_its_first_frames_and_a_bad_sample(tmp_path):
    kinds = [
        "fragments.mp4",
        "limited_709.mkv",
        "vp9.webm",
        "h264.avi",
        "xvid_packed.avi",
        "h264.ts",
    ]
    sources = [made(name) for name in [*kinds, "mpeg2.ts", "hevc_10.ts"]]
    sources.append(encode(tmp_path / "streamable.mp4", f"{videos.X264} -movflags faststart"))
    random, files = np.random.default_rng(0), []
    for source in sources:
        data = source.read_bytes()
        for _ in range(ROUNDS):
            files.append(tmp_path / f"{len(files)}{source.suffix}")
            files[-1].write_bytes(data[: int(random.uniform(0.4, 0.9) * len(data))])
    outputs = ["in.frames", "in.label", "in.frame_numbers"]
    found, _, log = run_capped(tmp_path, reader(files, sequence_length=1), outputs)
    whole = [frames_in_order(source) for source in sources]
    for clip, (label,), frames in zip(*found, strict=True):
        videos.assert_same_frames(clip, whole[label // ROUNDS][frames])
    assert len(found[0]) > 8 * len(files)
    for path in files:
        assert re.search(rf"{path} \(sample \d+\): .*(frame \d+|cannot read)", log), path


def test_a_part_that_is_lost_between_packets_is_noticed(tmp_path):
    stream = made("h264.ts").read_bytes()
    options = f"{videos.X264} -g 12 -movflags dash+frag_keyframe+global_sidx"
    listed = encode(tmp_path / "listed.mp4", options).read_bytes()
    plain = made("fragments.mp4").read_bytes()
    pieces = [stream[: 188 * first] + stream[188 * end :] for first, end in ((50, 53), (61, 90))]
    pieces += [stream[: 188 * 70].ljust(len(stream), b"\0")]
    pieces += [listed[: listed.rindex(b"moof") - 4], plain[: plain.rindex(b"moof") + 20]]
    chunks = made("mjpeg.avi").read_bytes()
    pieces += [chunks[:30_000] + bytes(9000) + chunks[39_000:]]
    files = [tmp_path / f"{number}.bin" for number in range(len(pieces))]
    for path, piece in zip(files, pieces, strict=True):
        path.write_bytes(piece)
    outputs = ["in.frames", "in.label", "in.frame_numbers"]
    found, _, log = run_capped(tmp_path, reader(files, sequence_length=1), outputs)
    whole = [
        frames_in_order(made(name))
        for name in ["h264.ts"] * 3 + ["fragments.mp4"] * 2 + ["mjpeg.avi"]
    ]
    for clip, (label,), frames in zip(*found, strict=True):
        videos.assert_same_frames(clip, whole[label][frames])
    for path in files:
        assert re.search(rf"{path} \(sample \d+\): it is damaged from frame", log), path


def test_flipped_bits_give_a_clip_or_a_named_error_whatever_else_is_decoded(tmp_path):
    random, files = np.random.default_rng(int(os.environ.get("HEADRACE_VIDEO_SEED", 0))), []
    for name in videos.READABLE:
        for number in range(ROUNDS):
            data = np.fromfile(made(name), np.uint8)
            # Headers lie at either end.
            reach = [(0, len(data)), (0, 900), (len(data) - 1200, len(data))][number % 3]
            data[random.integers(*reach, 3)] ^= np.uint8(1) << random.integers(0, 8, 3, np.uint8)
            files.append(tmp_path / f"{number} {name}")
            data.tofile(files[-1])
    ops = reader(files, sequence_length=3, stride=2, step=7)
    ops["small"] = {"op": "resize", "inputs": ["in.frames"], "size": 8}
    runs = [
        run_capped(tmp_path, ops, ["small"], "--digest", f"--batch-size={size}") for size in (1, 8)
    ]
    assert runs[0][1]["digest"] == runs[1][1]["digest"]
    assert len(runs[0][0][0]) > len(files) and re.search(
        r"\(sample \d+\): frame \d+ is damaged", runs[0][2]
    )
    ops = {
        "in": {"op": "readers.file", "files": files},
        "it": {"op": "decoders.video", "inputs": ["in.data"], "stride": 9},
    }
    assert 0 < len(run_capped(tmp_path, ops, ["it"])[0][0]) < len(files)


def test_a_huge_count_in_a_header_is_no_fault_of_the_machine(tmp_path):
    whole, files = made("plain.mp4").read_bytes(), []
    for box, offset in ((b"stsz", 12), (b"stts", 12), (b"ctts", 8), (b"ctts", 12), (b"stss", 8)):
        for high in (0x04, 0x08, 0x10):
            files.append(tmp_path / f"{len(files)}.mp4")
            place = whole.rindex(box) + offset
            files[-1].write_bytes(whole[:place] + bytes([high]) + whole[place + 1 :])
    ops = {
        "in": {"op": "readers.file", "files": [made("plain.mp4"), *files]},
        "it": {"op": "decoders.video", "inputs": ["in.data"], "sequence_length": 1},
    }
    (clips,), _, log = run_capped(tmp_path, ops, ["it"])
    assert len(clips) + log.count("skipped:") == 16 and "out of memory" not in log


def test_hevc_that_starts_midway_starts_at_its_first_key_frame(tmp_path):
    expected, whole = frames_in_order(made("hevc_10.ts")), made("hevc_10.ts").read_bytes()
    (tmp_path / "midway.ts").write_bytes(whole[: 188 * 3] + whole[188 * 20 :])
    (clips,), _, _ = run_capped(
        tmp_path, reader([tmp_path / "midway.ts"], sequence_length=1), ["in.frames"]
    )
    videos.assert_same_frames(np.concatenate(clips), expected[12:])


@pytest.mark.parametrize(
    "options",
    [
        f"{videos.X265}:keyint=20:bframes=0:scenecut=0:open-gop=0",
        f"{videos.X264} -g 20 -bf 0 -sc_threshold 0",
    ],
)
def test_frames_that_refer_to_a_lost_one_are_bad(tmp_path, options):
    source = encode(tmp_path / "a.mp4", options)
    videos.ffmpeg("-i", source, "-c copy -bsf:v noise=drop=eq(n\\,5)", tmp_path / "gap.mp4")
    (clips,), _, log = run_capped(
        tmp_path, reader([tmp_path / "gap.mp4"], sequence_length=1), ["in.frames"]
    )
    videos.assert_same_frames(
        np.concatenate(clips), frames_in_order(source)[[*range(5), *range(20, 40)]]
    )
    assert "frame 5 is damaged: it refers to a frame that is missing" in log


def test_damage_spoils_only_its_own_group(tmp_path):
    path = encode(tmp_path / "a.mp4", f"{videos.X264} -g 10 -bf 0 -sc_threshold 0")
    expected, data = frames_in_order(path), bytearray(path.read_bytes())
    probe = ["ffprobe", "-v", "error", "-show_packets", "-of", "json", path]
    packet = json.loads(subprocess.check_output(probe))["packets"][14]
    start, size = int(packet["pos"]), int(packet["size"])
    data[start + 4 : start + size] = bytes(size - 4)
    path.write_bytes(data)
    ops = reader([path], sequence_length=1)
    (clips, frames), _, log = run_capped(tmp_path, ops, ["in.frames", "in.frame_numbers"])
    assert np.ravel(frames).tolist() == [*range(14), *range(20, 40)]
    videos.assert_same_frames(np.concatenate(clips), expected[np.ravel(frames)])
    assert f"{path} (sample 19): frame 14 is damaged" in log


def test_a_file_cannot_lead_to_another(tmp_path):
    with stores.serving() as server:
        server.objects["/a.ts"] = made("h264.ts").read_bytes()
        (tmp_path / "real.ts").write_bytes(server.objects["/a.ts"])
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.6,\n{}\n#EXT-X-ENDLIST\n"
        for text in (
            playlist.format(f"{server.url}/a.ts"),
            playlist.format(tmp_path / "real.ts"),
            "ffconcat version 1.0\nfile real.ts\n",
        ):
            (tmp_path / "a.mp4").write_text(text)
            message = read(
                "video", ["frames"], files=[tmp_path / "a.mp4"], sequence_length=1, status=1
            )
            assert "a.mp4 (sample 0): cannot read the video: it is not an MP4" in message
        assert not server.requests


def test_what_is_no_usable_video_is_a_bad_sample_that_says_why(tmp_path):
    videos.ffmpeg("-f lavfi -i sine=d=1", tmp_path / "sound.mp4")
    encode(tmp_path / "other.avi", "-c:v huffyuv -pix_fmt yuv422p", frames=2)
    (tmp_path / "empty.mp4").write_bytes(b"")
    (tmp_path / "headless.mp4").write_bytes(made("plain.mp4").read_bytes()[:5000])
    for name, reason in (
        ("sound.mp4", "it has no video track"),
        ("other.avi", "its codec is huffyuv, and not one of av1"),
        ("empty.mp4", "the file is empty"),
        ("headless.mp4", "its header is damaged or missing"),
    ):
        message = read("video", ["frames"], files=[tmp_path / name], sequence_length=1, status=1)
        assert f"{name} (sample 0): cannot read the video: {reason}" in message
