"""Small pipelines through the command line, so that any Python can check them against a peer."""

import json
import tempfile
from pathlib import Path

import numpy as np
from conftest import headrace, load, picture


def pipeline_file(folder, ops, outputs):
    path = Path(folder) / "pipeline.yaml"
    path.write_text(
        json.dumps(
            {
                "batch_size": 8,
                "ops": ops,
                "outputs": {name.replace(".", "_"): name for name in outputs},
            },
            default=str,
        )
    )
    return path


def compute(ops, outputs, *flags, status=0):
    """The samples of each output, or the error message if `status` is not 0."""
    with tempfile.TemporaryDirectory() as folder:
        done = headrace(
            "run",
            pipeline_file(folder, ops, outputs),
            "--out",
            f"{folder}/out",
            *flags,
            status=status,
        )
        return (
            done.stderr
            if status
            else [load(Path(folder, "out", name.replace(".", "_"))) for name in outputs]
        )


def read(reader, outputs, *flags, status=0, **arguments):
    names = [f"in.{name}" if name else "in" for name in outputs]
    return compute({"in": {"op": f"readers.{reader}", **arguments}}, names, *flags, status=status)


def texts(samples):
    return [sample.tobytes().decode() for sample in samples]


def numbers(samples):
    return [sample.item() for sample in samples]


def each(op, *inputs, outputs=(), named=None, status=0, **arguments):
    """Each input is a list of samples. `named` is the layout of the first."""
    with tempfile.TemporaryDirectory() as folder:
        ops = {}
        for index, samples in enumerate(inputs):
            files = [f"{folder}/{index}-{number}.npy" for number in range(len(samples))]
            for file, sample in zip(files, samples, strict=True):
                np.save(file, sample)
            shapes = np.array([np.shape(sample) for sample in samples])
            shape = [int(axis[0]) if len(set(axis)) == 1 else -1 for axis in shapes.T]
            spec = {
                "dtype": np.asarray(samples[0]).dtype.name,
                "shape": shape,
                "layout": None if index else named,
            }
            ops[f"in{index}"] = {"op": "readers.numpy", "files": files, **spec}
        ops["it"] = {"op": op, "inputs": list(ops), **arguments}
        found = compute(ops, [f"it.{name}" for name in outputs] or ["it"], status=status)
        return found if status or outputs else found[0]


def apply(op, *inputs, **arguments):
    return each(op, *([sample] for sample in inputs), **arguments)[0]


def refusal(op, *inputs, status=2, **arguments):
    return each(op, *([sample] for sample in inputs), status=status, **arguments)


def photo(seed=0, width=67, height=45):
    """Smooth, and short of the full range."""
    return (
        np.asarray(picture(seed, width // 2 + 1, height // 2 + 1).resize((width, height))) // 4 * 3
        + 9
    )


def assert_near(found, expected, tolerance=0):
    expected = np.asarray(expected)
    assert found.shape == expected.shape
    assert np.abs(found.astype(float) - expected).max(initial=0) <= tolerance
