"""Starts the `headrace` program, which lies in the package beside its library."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).with_name("headrace"), ["headrace", *sys.argv[1:]])
