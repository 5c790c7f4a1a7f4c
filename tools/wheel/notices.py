"""Prints the notices of all that the wheels hold. It takes the folder that they are built in."""

import json
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from fetch import pinned_packages

PREAMBLE = """\
This package holds software of others, under the licences below. Some of these texts also name the
GPL, for programs, scripts or optional parts that this package does not hold.

This software is based in part on the work of the Independent JPEG Group.

FFmpeg, libsndfile and soxr are used under the LGPL. They are all in libheadrace-media.so, which you
may replace with a build of your own. Their sources are the Debian source packages named below, and
tools/wheel in Headrace's source distribution builds that library from them.

GCC's C++ runtime is linked in under the GCC Runtime Library Exception, which leaves the terms of
the result free.
"""
NVIDIA = ("libnvjpeg", "cuda-cudart-static_linux-64", "cuda-nvtx-dev")


class Notice(NamedTuple):
    title: str
    files: list[Path]


def notices(folder: Path) -> Iterator[Notice]:
    for package in pinned_packages():
        inner = "root/usr/share/doc" if package.kind == "headers" else "sources"
        names = [name for name in package.licence_files.split(",") if name != "-"]
        files = [folder / inner / package.name / name for name in names]
        yield Notice(f"{package.name} {package.version} (Debian): {package.licences}", files)
    for path in sorted((folder / "toolchain/conda-meta").glob("*.json")):
        record = json.loads(path.read_text())
        if record["name"] in NVIDIA:
            files = sorted(Path(record["extracted_package_dir"], "info/licenses").iterdir())
            yield Notice(f"{record['name']} {record['version']}: {record['license']}", files)
    nanobind = metadata.distribution("nanobind")
    licences = [Path(file.locate()) for file in nanobind.files or [] if file.name == "LICENSE"]
    yield Notice(f"nanobind {nanobind.version}: BSD-3-Clause", licences)
    # Its licence is at the top of each header.
    robin_map = Path(str(nanobind.locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h")))
    header = folder / "robin-map-licence.txt"
    header.write_text(robin_map.read_text().partition("*/")[0] + "*/")
    yield Notice("robin-map, as in nanobind: MIT", [header])
    exception = folder / "toolchain/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION"
    yield Notice("libstdc++: GCC Runtime Library Exception 3.1", [exception])


def main() -> None:
    found = list(notices(Path(sys.argv[1])))
    print(PREAMBLE, *(notice.title for notice in found), sep="\n")
    for notice in found:
        print(f"\n{'=' * 100}\n{notice.title}\n")
        for file in notice.files:
            print(file.read_text(errors="replace"))


if __name__ == "__main__":
    main()
