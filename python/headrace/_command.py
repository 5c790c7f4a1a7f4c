"""Starts the `headrace` program, which lies in the package beside its library."""

import contextlib
import os
import platform
import sys
from importlib import metadata
from pathlib import Path

PROGRAM = Path(__file__).with_name("headrace")
COMPANIONS = ("numpy", "torch", "torchvision", "pillow", "timm", "lightning", "jax", "ray")


def _python_and_packages() -> str:
    found = [f"{platform.python_version()} at {sys.executable}"]
    for name in COMPANIONS:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found.append(f"{name} {metadata.version(name)}")
    return ", ".join(found)


def main() -> None:
    words = sys.argv[1:]
    # A service names the command by its path, and has no environment activated.
    if words[:1] == ["node"]:
        words.insert(1, f"--python={sys.executable}")
    if words[:1] == ["doctor"]:
        words.insert(1, f"--python-report={_python_and_packages()}")
    os.execv(PROGRAM, ["headrace", *words])
