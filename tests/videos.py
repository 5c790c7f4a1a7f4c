"""Videos of every kind that has tripped a loader, written and read by FFmpeg's command."""

import functools
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

FOLDER = tempfile.TemporaryDirectory()
X264 = "-c:v libx264 -preset veryfast"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none"
VP9 = "-c:v libvpx-vp9 -cpu-used 5"
AV1 = "-c:v libaom-av1 -cpu-used 8 -usage realtime"


def ffmpeg(*words):
    flags = [part for word in words for part in (word.split() if type(word) is str else [word])]
    return subprocess.run(["ffmpeg", "-v", "error", "-y", *flags], check=True, stdout=-1).stdout


def source(frames=40, size="96x64", rate=25):
    """Every frame differs from every other, all over."""
    picture = f"testsrc2=s=96x64:r={rate},scale={size},scroll=h=0.031:v=0.017,hue=h=7*n"
    return f"-f lavfi -i {picture},trim=end_frame={frames}"


def encode(path, options=X264, **looks):
    path.parent.mkdir(parents=True, exist_ok=True)
    ffmpeg(source(**looks), "-pix_fmt yuv420p -threads 1", options, path)
    return path


def copy_of(name, before="", after=""):
    return lambda path: ffmpeg(before, "-i", made(name), "-c copy", after, path)


def joined(*options):
    def make(path):
        parts = [encode(path.with_stem("part"), each, frames=20).read_bytes() for each in options]
        path.write_bytes(b"".join(parts))

    return make


def with_hidden_frames(path):
    """In two passes, VP8 writes reference frames that are never shown, in packets of their own."""
    options = f"-c:v libvpx -auto-alt-ref 1 -lag-in-frames 16 -g 30 -passlogfile {path}"
    still = "-vf loop=loop=9:size=6,noise=alls=9:allf=t"
    for number in (1, 2):
        encode(path, f"{still} {options} -pass {number}", frames=6)


KINDS = {
    "plain.mp4": f"{X264} -g 12 -bf 3",
    "long_group.mov": f"{X264} -g 999 -bf 5 -b_strategy 0 -refs 4",
    "open_groups.mp4": f"{X264} -x264-params open-gop=1:keyint=10:bframes=3:b-adapt=0:scenecut=0",
    "intra_refresh.mp4": f"{X264} -x264-params intra-refresh=1:keyint=10",
    "interlaced.mp4": f"{X264} -flags +ildct+ilme -g 12",
    "fragments.mp4": f"{X264} -g 12 -movflags frag_keyframe+empty_moov",
    "variable_rate.mkv": f"-vf setpts=N*N/9+N -fps_mode passthrough {X264} -g 12",
    "late_start.mp4": f"{X264} -g 12 -output_ts_offset 8.3",
    "edit_list.mp4": copy_of("long_group.mov", "-ss 0.52"),
    "open_edit_list.mp4": copy_of("open_groups.mp4", "-ss 0.5"),
    "raw.h264": f"{X264} -g 12 -bf 2 -b_strategy 0",
    "no_show_times.mp4": copy_of("raw.h264"),
    "turned_90.mp4": copy_of("plain.mp4", after="-metadata:s:v rotate=90"),
    "turned_180.mp4": copy_of("plain.mp4", after="-metadata:s:v rotate=180"),
    "turned_270.mp4": copy_of("plain.mp4", after="-metadata:s:v rotate=270"),
    "full_range_709.mp4": f"{X264} -color_range pc -colorspace bt709 -vf scale=out_range=pc",
    "limited_709.mkv": f"{X264} -colorspace bt709",
    "ten_bits.mp4": f"{X264} -pix_fmt yuv420p10le",
    "422.mp4": f"{X264} -pix_fmt yuv422p",
    "444.mp4": f"{X264} -pix_fmt yuv444p",
    "rgb.mp4": "-c:v libx264rgb -preset veryfast -pix_fmt rgb24",
    "width_102.mp4": f"{X264} -s 102x70",
    "h264.avi": f"{X264} -g 12 -bf 2",
    "h264.ts": f"{X264} -g 12 -bf 2",
    "h264.m2ts": f"{X264} -g 12 -bf 2",
    "starts_midway.ts": lambda path: path.write_bytes(made("h264.ts").read_bytes()[188 * 20 :]),
    "joined.ts": joined(f"{X264} -g 8", f"{X264} -g 8 -profile:v baseline -crf 30"),
    "hevc_every_2.mp4": f"{X265}:keyint=2",
    "hevc_open.mp4": f"{X265}:keyint=10:min-keyint=10:bframes=3:b-adapt=0",
    "hevc_layers.mkv": f"{X265}:keyint=16:bframes=3:temporal-layers=1",
    "hevc_10.ts": f"{X265}:keyint=12 -pix_fmt yuv420p10le -colorspace bt2020nc",
    "av1_every_2.mp4": f"{AV1} -g 2",
    "av1.webm": "-c:v libaom-av1 -cpu-used 8 -g 16",
    "vp8.webm": "-c:v libvpx -g 16",
    "live.webm": "-c:v libvpx -g 16 -live 1",
    "vp8_hidden.webm": with_hidden_frames,
    "vp9.webm": f"{VP9} -g 16",
    "vp9_odd.mp4": f"{VP9} -g 16 -s 97x63",
    "mpeg2.ts": "-c:v mpeg2video -g 12 -bf 2 -q:v 4",
    "mpeg2.mov": "-c:v mpeg2video -g 12 -bf 2 -q:v 4",
    "mpeg4.mp4": "-c:v mpeg4 -g 12 -bf 2 -q:v 4",
    "mpeg4.m2ts": "-c:v mpeg4 -g 12 -q:v 4",
    "mpeg4.avi": "-c:v mpeg4 -g 12 -q:v 4",
    "xvid_packed.avi": "-c:v libxvid -g 12 -bf 2 -q:v 4",
    "mjpeg.avi": "-c:v mjpeg -pix_fmt yuvj422p -q:v 4",
    "mjpeg.mov": "-c:v mjpeg -pix_fmt yuvj420p -q:v 4",
}
READABLE = [name for name in KINDS if name != "raw.h264"]


@functools.cache
def made(name):
    path = Path(FOLDER.name, name)
    recipe = KINDS[name]
    recipe(path) if callable(recipe) else encode(path, recipe)
    return path


def frames_in_order(path, pixels="rgb24"):
    """Of the largest track."""
    found = subprocess.check_output(
        ["ffprobe", "-v", "quiet", "-show_streams", "-of", "json", path]
    )
    track = max(json.loads(found)["streams"], key=lambda each: each.get("width", 0))
    shape = [track["height"], track["width"]]
    if any(side.get("rotation", 0) % 180 for side in track.get("side_data_list", [])):
        shape.reverse()
    output = f"-map 0:{track['index']} -fps_mode passthrough -f rawvideo -pix_fmt {pixels} -"
    raw = ffmpeg("-v quiet -i", path, output)
    return np.frombuffer(raw, "<u2" if "48" in pixels else "u1").reshape(-1, *shape, 3)


def assert_same_frames(found, expected):
    assert found.shape == expected.shape
    differences = [np.abs(a.astype(int) - b).mean() for a, b in zip(found, expected, strict=True)]
    assert max(differences) < 1, np.round(differences, 2)
