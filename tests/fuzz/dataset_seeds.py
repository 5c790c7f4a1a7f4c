"""Writes valid inputs for the dataset fuzzer into a folder."""

import io
import json
import struct
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import videos
from handmade import run_length_bmp, tfrecord
from PIL import Image


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def write_tar(file):
    with tarfile.open(fileobj=file, mode="w") as tar:
        for name in ("é.txt", "a.cls"):
            member = tarfile.TarInfo(name)
            member.size = 1
            tar.addfile(member, io.BytesIO(b"1"))


def seeds():
    pixels = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    modes = {
        "BMP": "1 P RGB RGBA",
        "GIF": "P",
        "PPM": "1 L RGB",
        "TIFF": "1 P RGB CMYK",
        "PNG": "P",
        "WEBP": "RGB",
    }
    images = [
        written(Image.fromarray(pixels).convert(mode).save, form)
        for form in modes
        for mode in modes[form].split()
    ]
    yield from (
        parser + image for parser in (b"i", b"g", b"m") for image in [*images, run_length_bmp()]
    )
    for form in ("WAV", "FLAC", "OGG"):
        yield b"s" + written(soundfile.write, np.zeros(9), 8000, format=form)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("a.mp3", "a.aac", "a.m4a", "a.opus"):
            videos.ffmpeg("-f lavfi -i sine=d=0.2:r=8000", Path(folder, name))
            yield b"s" + Path(folder, name).read_bytes()
        for name, options in {
            "a.mp4": videos.X265,
            "a.mkv": "",
            "a.webm": "",
            "a.avi": "",
            "a.ts": "",
        }.items():
            videos.ffmpeg(
                videos.source(5, "32x32"), "-f lavfi -i sine=d=0.2", options, Path(folder, name)
            )
            yield b"v" + Path(folder, name).read_bytes()
    for array in (pixels, pixels.T.astype(">f4")):
        yield b"n" + written(np.save, array)
    yield b"t" + written(write_tar)[:4096]
    yield b"r" + tfrecord(1) + tfrecord(2)
    yield b"e" + tfrecord(1)[12:-4]
    thing = {
        "image_id": 1,
        "category_id": 2,
        "bbox": [0, 1, 2, 3],
        "segmentation": [[0, 1, 2, 3, 4, 0]],
    }
    image = {"id": 1, "file_name": "a", "width": 5, "height": 4}
    yield (
        b"j"
        + json.dumps(
            {"images": [image], "categories": [{"id": 2, "name": "b"}], "annotations": [thing]}
        ).encode()
    )
    yield b'la b.jpg 1\r\n"c,""d"".jpg",2\n'
    yield b"wnot (a.b > 1.5 or 'x' in `c d`) and len(e) % 2 in [0, 1] or f is None"
    yield b"k" + written(np.save, np.arange(6, dtype="u2").reshape(2, 3))
    yield b"kMMIDIDX\0\0" + struct.pack("<QBQQ2i5q", 1, 8, 2, 3, 4, 2, 0, 8, 0, 1, 2)
    yield b"bpart-{08..11}-{a,b}.tar"
    yield b'cpath;text\r\na;"b""\nc"\n'


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds()):
        Path(sys.argv[1], f"seed-{index}").write_bytes(seed)
