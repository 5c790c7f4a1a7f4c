"""Environments outside the checkout, and the jobs that each must run."""

import functools
import io
import json
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from conftest import BIN, ROOT, picture
from videos import encode, ffmpeg

DIST = ROOT / "dist"
TOOLS = ROOT / "build" / "wheel"
RECIPES = {
    "train.yaml": "photos",
    "video.yaml": "videos",
    "parquet.yaml": "photos.parquet",
    "speech.yaml": "sounds",
}
SOUNDS = ["a.wav", "a.flac", "a.mp3", "a.ogg", "a.opus", "aac.m4a", "opus.webm", "vorbis.mkv"]
# The digest of the arrays that Python gets from each recipe.
PROGRAM = """
import hashlib, sys
import headrace as hr
digest = hashlib.sha256()
for recipe, data in zip(sys.argv[1::2], sys.argv[2::2]):
    for batch in hr.load(recipe, {"data": data}):
        for output in batch.values():
            for sample in output:
                digest.update(sample.encode() if type(sample) is str else sample.tobytes())
print(digest.hexdigest())
"""


def call(*words, **options):
    """Without the variables that lead to the checkout."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    options = {"env": variables | options.pop("env", {}), "cwd": "/", **options}
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{words}: {done.stdout[-6000:]}{done.stderr[-3000:]}"
    return done.stdout


def conda(folder, *packages):
    call("micromamba", "create", "-yq", "-p", folder, "-c", "conda-forge", "pip", *packages)
    return folder / "bin" / "python"


def venv(folder, python):
    call(python, "-m", "venv", folder)
    return folder / "bin" / "python"


def install_wheel(python):
    # Only from dist/, since an index may have another package of this name.
    call(python, "-m", "pip", "install", "numpy", "exceptiongroup; python_version < '3.11'")
    call(
        python, "-m", "pip", "install", "--no-index", "--only-binary=:all:", "-f", DIST, "headrace"
    )


def make_jobs(folder):
    """Copies of the recipes, each beside its data."""
    files = []
    for index in range(80):
        path = folder / "photos" / f"class {index % 4}" / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        encoded = io.BytesIO()
        picture(index, 300 - index, 170 + index).save(encoded, "JPEG", progressive=index % 3 == 0)
        path.write_bytes(encoded.getvalue())
        files.append({"bytes": encoded.getvalue(), "path": path.name})
    table = pa.table({"image": files, "label": [index % 4 for index in range(80)]})
    pq.write_table(table, folder / "photos.parquet")
    (folder / "videos" / "class").mkdir(parents=True)
    encode(folder / "videos" / "class" / "clip.mp4", frames=100)
    (folder / "sounds").mkdir()
    for name in SOUNDS:
        ffmpeg("-f lavfi -i anoisesrc=d=2:c=pink:seed=1", folder / "sounds" / name)
    rows = [f"{name},noise" for name in SOUNDS]
    (folder / "sounds" / "speech.csv").write_text("\n".join(["path,text", *rows]))
    for recipe in RECIPES:
        (folder / recipe).write_bytes((ROOT / "examples" / recipe).read_bytes())
    return folder


def command_digests(folder, *headrace):
    runs = [[folder / recipe, f"--set=data={folder / data}"] for recipe, data in RECIPES.items()]
    return [json.loads(call(*headrace, "run", *it, "--json", "--digest"))["digest"] for it in runs]


def python_digest(folder, *python, before="", after="", **options):
    paths = [folder / name for pair in RECIPES.items() for name in pair]
    return call(*python, "-c", f"{before}\n{PROGRAM}\n{after}", *paths, **options).split()[-1]


@functools.cache
def development_digests(folder):
    package = {"PYTHONPATH": str(BIN.parent / "python"), "PYTHONDONTWRITEBYTECODE": "1"}
    by_python = python_digest(folder, "/usr/bin/python3", env=package)
    return command_digests(folder, BIN / "headrace"), by_python


def assert_runs_the_jobs(folder, python, prefix=()):
    by_command = command_digests(folder, *prefix, Path(python).with_name("headrace"))
    assert (by_command, python_digest(folder, *prefix, python)) == development_digests(folder)
