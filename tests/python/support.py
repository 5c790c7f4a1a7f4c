import subprocess
import sys
import textwrap

import numpy as np
import pytest

import headrace as hr
from headrace import fn


def pipeline_of(define, count=4, **options):
    """`define` gets the batch 0, 1, 2, 3."""
    options = {"batch_size": 4, **options}
    return hr.pipeline(lambda: define(fn.readers.range(count=count, preserve=True)), **options)()


def samples(define, count=4, **options):
    with pipeline_of(define, count, **options) as pipeline:
        return [sample for step in pipeline for sample in step]


def values(define, count=4, **options):
    """In graph mode, once debug mode is seen to agree."""
    found = [sample.tolist() for sample in samples(define, count, **options)]
    np.testing.assert_equal(
        [sample.tolist() for sample in samples(define, count, debug=True, **options)], found
    )
    return found


def first(define):
    return samples(define)[0]


def refusal(define, error=hr.GraphError, **options):
    with pytest.raises(error) as caught:
        samples(define, **options)
    return str(caught.value)


def image(height=4, width=6):
    pixels = np.arange(height * width * 3).astype(np.uint8).reshape(height, width, 3)
    return fn.declare(pixels, layout="HWC")


def script(text):
    header = """
        import multiprocessing, os, signal, sys, threading, time
        import headrace as hr
        from headrace import fn
        multiprocessing.set_start_method("fork")
    """
    return [sys.executable, "-c", textwrap.dedent(header) + textwrap.dedent(text)]


def run_script(text):
    done = subprocess.run(script(text), capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.strip()
