"""Checks on a real GPU that PyTorch gets right batches, on the right device and on any stream.

It needs the package, built with CUDA, and a PyTorch with CUDA. It exits with 1 if a check fails.
"""

import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import headrace as hr
from headrace import fn
from headrace.torch import Loader

BATCH_SIZE = 4
WIDTH = 1 << 16
DELAY_CYCLES = 20_000_000  # About 10 ms, in which the pipeline can compute several steps.


@hr.pipeline(batch_size=BATCH_SIZE, threads=4, memory_budget_bytes=8 << 20)
def rows() -> Any:
    """Each sample is a row filled with its id."""
    return (fn.readers.range(count=64 * BATCH_SIZE) + np.zeros(WIDTH, np.int64)).gpu()


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"found {found}, not {wanted}")


def check_local_rank() -> None:
    last = torch.cuda.device_count() - 1
    loader = Loader(rows())
    os.environ["LOCAL_RANK"] = str(last or 3)  # With one GPU, as if each rank saw only its own.
    try:
        expect(next(iter(loader)).device.index, last)
    finally:
        del os.environ["LOCAL_RANK"]
    loader.close()
    expect(torch.cuda.current_device(), 0)


def check_current_device() -> None:
    last = torch.cuda.device_count() - 1
    with Loader(rows()) as loader, torch.cuda.device(last):
        expect(next(iter(loader)).device.index, last)
    expect(torch.cuda.current_device(), 0)


def check_second_stream(lists: bool) -> None:
    """The usual prefetcher: one stream takes a batch, and another, which lags, reads it."""
    taking, reading = torch.cuda.Stream(), torch.cuda.Stream()
    sums = []
    with Loader(rows(), lists=lists) as loader, torch.cuda.stream(taking):
        for batch in loader:
            reading.wait_stream(taking)
            with torch.cuda.stream(reading):
                torch.cuda._sleep(DELAY_CYCLES)
                for row in batch:
                    row.record_stream(reading)
                    sums.append(row.sum())
    torch.cuda.synchronize()
    expect([int(total) for total in sums], [WIDTH * sample for sample in range(64 * BATCH_SIZE)])


def check_types() -> None:
    @hr.pipeline(batch_size=2)
    def files(root: str) -> Any:
        data, label = fn.readers.file(file_root=root)
        return data.gpu(), label.gpu(), label[0].gpu()

    with tempfile.TemporaryDirectory() as root:
        for size, name in enumerate("abc", 1):
            Path(root, name).mkdir()
            Path(root, name, "0.jpg").write_bytes(name.encode() * size)
        data, *labels = zip(*Loader(files(root), lists=[0]), strict=True)
    expect([[bytes(part.tolist()) for part in step] for step in data], [[b"a", b"bb"], [b"ccc"]])
    for steps in labels:
        expect([step.tolist() for step in steps], [[0, 1], [2]])
        expect({(step.dtype, step.is_cuda) for step in steps}, {(torch.int64, True)})


def check_outputs_are_apart() -> None:
    @hr.pipeline(batch_size=BATCH_SIZE)
    def twice() -> Any:
        ids = fn.readers.range(count=BATCH_SIZE).gpu()
        return ids, ids

    first, second = map(torch.from_dlpack, next(iter(twice())))
    first.add_(1)
    expect(second.tolist(), list(range(BATCH_SIZE)))


CHECKS: dict[str, Callable[[], None]] = {
    "LOCAL_RANK chooses the device": check_local_rank,
    "the current device is taken at the first step": check_current_device,
    "a batch is safe on a second stream": lambda: check_second_stream(False),
    "a list is safe on a second stream": lambda: check_second_stream(True),
    "labels and lists have their types": check_types,
    "outputs do not share memory": check_outputs_are_apart,
}


def main() -> int:
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU")
    if torch.cuda.device_count() == 1:
        print("There is one GPU, so the choice among several is not checked.")
    failures = 0
    for name, check in CHECKS.items():
        try:
            check()
            print(f"passed: {name}")
        except Exception:
            failures += 1
            print(f"FAILED: {name}\n{traceback.format_exc()}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
