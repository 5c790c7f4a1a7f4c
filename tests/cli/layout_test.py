"""What each folder may use."""

import json
import re
import shlex
import subprocess

from conftest import BIN, ROOT

FOLDERS = [
    "core",
    "storage",
    "kernels",
    "formats",
    "graph",
    "operators",
    "gpu",
    "net",
    "engine",
    "actors",
]
LIBRARIES = {
    "core": "Random123/ spdlog/ xxhash",
    "storage": "curl/ openssl/ pugixml",  # OpenSSL both signs requests here, and encrypts in net.
    "kernels": "hwy/ kissfft/ soxr",
    "formats": "archive brotli/ gif_lib isa-l/ jpeglib lz4 png.h protozero/ simdjson snappy "
    "libav ogg/ sndfile thrift/ tiff vorbis/ webp/ zlib zstd",
    "graph": "yaml-cpp/",
    "operators": "utf8proc",
    "gpu": "cuda nvjpeg",
    "net": "boost/ openssl/",
    "actors": "caf/",
    "tools": "CLI/ httplib",
    "python": "nanobind/",
}


def can_include(folder, other):
    """With the build's own command for a source of `folder`."""
    commands = json.loads((BIN.parent / "compile_commands.json").read_text())
    words = shlex.split(
        next(
            entry["command"]
            for entry in commands
            if f"/headrace_{folder}.dir/" in entry["command"]
            and "capnp.c++" not in entry["command"]
            and not entry["file"].endswith(".cu")
        )
    )
    header = min((ROOT / other).rglob("*.h")).relative_to(ROOT)
    done = subprocess.run(
        [*words[: words.index("-o")], "-E", "-x", "c++", "-"],
        input=f'#include "{header}"',
        cwd=BIN,
        capture_output=True,
        text=True,
    )
    assert (
        done.returncode == 0
        or f"{header}: No such file" in done.stderr
        or f"'{header}' file not found" in done.stderr
    ), done.stderr
    return done.returncode == 0


def test_an_include_of_a_later_folder_does_not_compile():
    for depth, folder in enumerate(FOLDERS):
        assert can_include(folder, folder)
        for later in [*FOLDERS[depth + 1 :], "tools", "tests"]:
            assert not can_include(folder, later), (folder, later)


def test_each_library_stays_in_its_folder():
    for folder in [*FOLDERS, "tools", "python"]:
        for path in [*(ROOT / folder).rglob("*.h"), *(ROOT / folder).rglob("*.cc")]:
            text = path.read_text()
            assert not re.search(r'#include "\.', text), f"{path} goes around the include path"
            names = " ".join(LIBRARIES.values()).split()
            used = {name for name in names if f"#include <{name}" in text}
            assert used <= set(LIBRARIES.get(folder, "").split()), path
            assert "libav" not in used or path.parent.name == "video", path
