"""Reads what `make_outputs.py` wrote."""

import json
import math
from pathlib import Path

import numpy as np

with np.load(Path(__file__).parents[1] / "fixtures/dali/outputs.npz") as _store:
    _PARTS = {name: _store[name].tobytes() for name in _store}
_INDEX = json.loads(_PARTS["index"])
NAMES = _PARTS["names"].decode().split()


def write_files(folder):
    for name, data in _PARTS.items():
        if name.startswith("files/"):
            path = folder / name.removeprefix("files/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    return folder


def outputs(name, case):
    """For each, its layout, its type, and its samples or else their quantiles."""
    return [
        (
            output["layout"],
            output["dtype"],
            [
                np.frombuffer(_PARTS["data"], dtype, math.prod(shape), start).reshape(shape)
                for dtype, shape, start in output["arrays"]
            ],
        )
        for output in _INDEX[name][case]
    ]
