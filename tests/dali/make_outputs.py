"""Stores DALI's outputs for `cases/`, with the files that those read.

Run it with ffmpeg on the path, in a Python that has what tests/fixtures/dali/versions.txt names:

    PYTHONPATH=tests python tests/dali/make_outputs.py
"""

import ast
import contextlib
import io
import json
import subprocess
import tempfile
import wave
from pathlib import Path

import cv2
import numpy as np
from cases import CHECKS
from checks import outputs_of, quantiles, smooth, sound
from handmade import recordio, tar_of, tfrecord
from nvidia import dali

STORE = Path(__file__).parents[1] / "fixtures/dali/outputs.npz"


def picture(name, height, width):
    return cv2.imencode(Path(name).suffix, smooth((height, width, 3)))[1].tobytes()


def write_sound(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, 16000, 0, "NONE", ""))
        file.writeframes((samples * 30000).astype("<i2").tobytes())


def coco():
    images = [
        {"id": 9, "file_name": "a/0.jpg", "height": 20, "width": 26},
        {"id": 12, "file_name": "b/1.jpg", "height": 24, "width": 18},
    ]
    objects = [
        {
            "id": n,
            "image_id": image,
            "category_id": kind,
            "iscrowd": 0,
            "bbox": [n + 0.5, 2, 9, 7 + n],
            "segmentation": [[n, 2, 9, 3, 5, 9 + n]] * (1 + n % 2),
        }
        for n, (image, kind) in enumerate([(9, 17), (12, 3), (9, 3)])
    ]
    return json.dumps(
        {"images": images, "annotations": objects, "categories": [{"id": 17}, {"id": 3}]}
    ).encode()


def write_files(folder):
    photos = {"a/0.jpg": picture("0.jpg", 20, 26), "b/1.jpg": picture("1.jpg", 24, 18)}
    examples, records = (
        [tfrecord(3), tfrecord(14)],
        [recordio(b"the first file", [4]), recordio(b"the second", [1.5, 2])],
    )
    manifest = [
        {"audio_filepath": "mono.wav", "duration": 0.02, "offset": 0.01, "text": "é b"},
        {"audio_filepath": "stereo.wav", "text": ""},
    ]
    files = {f"photos/{name}": data for name, data in photos.items()} | {
        "photo.png": picture("0.png", 9, 11),
        "large.png": cv2.imencode(".png", np.add.outer(np.arange(90), np.arange(120)).astype("u1"))[
            1
        ].tobytes(),
        "list.txt": b"b/1.jpg 5\na/0.jpg 2\n",
        "coco.json": coco(),
        "shard.tar": tar_of({"0.jpg": b"one", "0.cls": b"12", "1.cls": b"3456", "1.png": b"two"}),
        "examples.tfrecord": b"".join(examples),
        "examples.idx": f"0 {len(examples[0])}\n{len(examples[0])} {len(examples[1])}\n".encode(),
        "images.rec": b"".join(records),
        "images.idx": f"0\t0\n1\t{len(records[0])}\n".encode(),
        "manifest.json": "".join(json.dumps(line) + "\n" for line in manifest).encode(),
    }
    for name in ("photos/a", "photos/b", "arrays", "clips/a"):
        (folder / name).mkdir(parents=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    np.save(folder / "arrays/0.npy", smooth((4, 5, 6)).astype("i2"))
    np.save(folder / "arrays/1.npy", np.asfortranarray(smooth((5, 3, 4)).astype("i2")))
    write_sound(folder / "mono.wav", sound(700)[:, None])
    write_sound(folder / "stereo.wav", np.stack([sound(500), sound(500) ** 2], 1))
    scene = "gradients=size=32x24:rate=10:duration=1:speed=0.1:seed=1:c0=0x603020:c1=0x90b0a0"
    subprocess.run(
        [
            "ffmpeg",
            "-v",
            "error",
            "-f",
            "lavfi",
            "-i",
            scene,
            "-c:v",
            "libvpx-vp9",
            "-pix_fmt",
            "yuv420p",
            "-g",
            "4",
            folder / "clips/a/0.mp4",
        ],
        check=True,
    )


def in_opencv(function):
    return lambda *inputs, **keywords: dali.fn.python_function(
        *inputs, function=lambda *arrays: function(*arrays, **keywords), output_layouts="HWC"
    )


STAND_INS = {
    "decoders.numpy": lambda data: dali.fn.python_function(
        data, function=lambda file: np.load(io.BytesIO(file)).copy()
    ),
    "experimental.median_blur": in_opencv(
        lambda image, window_size=(3, 3): cv2.medianBlur(image, window_size[0])
    ),
    "experimental.remap": in_opencv(
        lambda image, xs, ys, pixel_origin: cv2.remap(image, xs, ys, cv2.INTER_LINEAR)
    ),
    "experimental.resize": dali.fn.resize,
    "readers.video": dali.fn.experimental.readers.video,
    "readers.video_resize": lambda size, **keywords: dali.fn.resize(
        dali.fn.experimental.readers.video(**keywords), size=size
    ),
}


def names_in_stubs():
    root = Path(dali.fn.__file__).parent
    return sorted(
        {
            ".".join([*path.relative_to(root).with_suffix("").parts, node.name]).replace(
                "__init__.", ""
            )
            for path in root.rglob("*.pyi")
            for node in ast.parse(path.read_text()).body
            if isinstance(node, ast.FunctionDef)
        }
    )


def stored_outputs(folder):
    """The index has, for each case, the layout and the arrays of each output."""
    index, data = {}, bytearray()

    def store(array):
        data.extend(array.tobytes())
        return [array.dtype.name, array.shape, len(data) - array.nbytes]

    for name, check in CHECKS.items():
        index[name] = [
            [
                {
                    "layout": layout,
                    "dtype": samples[0].dtype.name,
                    "arrays": [*map(store, [quantiles(samples)] if check.is_random else samples)],
                }
                for samples, layout in outputs_of(dali, folder, name, case, STAND_INS.get(name))
            ]
            for case in check.cases
        ]
    return index, bytes(data)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_files(folder)
        files = {
            f"files/{path.relative_to(folder)}": path.read_bytes()
            for path in sorted(folder.rglob("*.*"))
        }
        with contextlib.chdir(folder):  # The manifest names its files from there.
            index, data = stored_outputs(folder)
    parts = files | {
        "index": json.dumps(index).encode(),
        "data": data,
        "names": " ".join(names_in_stubs()).encode(),
    }
    np.savez_compressed(STORE, **{name: np.frombuffer(part, "u1") for name, part in parts.items()})


if __name__ == "__main__":
    main()
