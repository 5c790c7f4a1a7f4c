"""Whose fault an exception in a callback is, and what follows from it."""

import errno
import threading

import pytest
from support import pipeline_of, values

import headrace as hr
from headrace import fn


def ids(steps):
    return [int(sample) for step in steps for sample in step]


def failing(errors):
    """Sample 2 raises each of `errors` once."""

    def function(value):
        if value == 2 and (error := next(errors, None)):
            raise error
        return value

    return lambda x: fn.python_function(x, function=function)


def wrapped(cause):
    error = ValueError("cannot load")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize("options", [{"on_error": "skip"}, {"on_error": "replace", "debug": True}])
@pytest.mark.parametrize(
    "error",
    [
        MemoryError("no room"),
        TimeoutError("too slow"),
        OSError(errno.EMFILE, "descriptors"),
        OSError(errno.ESTALE, "mount"),
        wrapped(OSError(errno.EIO, "disk")),
        hr.MachineError("mine"),
    ],
    ids=repr,
)
def test_a_machines_fault_is_never_a_bad_sample(error, options):
    with pytest.raises(hr.MachineError, match=type(error).__name__) as caught:
        ids(pipeline_of(failing(iter(lambda: error, None)), **options))
    assert not isinstance(caught.value, hr.SampleError)
    assert caught.value.__cause__ is (error if "debug" in options else None)


@pytest.mark.parametrize("error", [OSError("truncated"), FileNotFoundError(errno.ENOENT, "gone")])
def test_other_errors_of_files_are_the_samples(error):
    assert values(failing(iter(lambda: error, None)), on_error="skip") == [0, 1, 3]


@pytest.mark.parametrize("same_iterator", [False, True])
def test_iterating_again_after_a_machines_fault_loses_nothing(same_iterator):
    errors = [MemoryError()]
    pipeline = pipeline_of(failing(iter(lambda: errors[0], None)), batch_size=2)
    steps = iter(pipeline)
    assert ids([next(steps)]) == [0, 1]
    with pytest.raises(hr.MachineError):
        next(steps)
    errors[0] = None
    assert ids(steps if same_iterator else pipeline) == [2, 3]


def test_an_error_does_not_pass_for_the_end_of_the_epoch():
    steps = iter(pipeline_of(failing(iter([ValueError()]))))
    for _ in range(2):
        with pytest.raises(hr.SampleError):
            next(steps)


def test_iterating_again_finds_nodes_that_came_back(pool, tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_text(pool.add().address)
    pool.nodes[0].kill()
    options = {"nodes": f"@{hosts}", "key_file": pool.key_file, "node_wait": 2}
    pipeline = pipeline_of(lambda x: fn.delay(x, ms=0), 800, **options)
    with pytest.raises(hr.MachineError):
        ids(pipeline)
    hosts.write_text(pool.add().address)
    found = ids([next(steps := iter(pipeline))])
    pool.nodes[1].kill()
    with pytest.raises(hr.MachineError):
        for step in steps:
            found += ids([step])
    hosts.write_text(pool.add().address)
    assert found + ids(pipeline) == list(range(800))


def test_a_stream_is_not_cut_short_by_a_machines_fault():
    def generate():
        yield from range(3)
        raise OSError(errno.EIO, "disk")

    with pytest.raises(hr.MachineError, match="disk"):
        ids(hr.pipeline(lambda: fn.external_source(generate), batch_size=2, on_error="skip")())


def one_bad_index(index):
    return range(20)[index] + [0][index == 7]


def short_table(index):
    if index >= 20:
        raise IndexError(index)
    return range(7)[index]


class Unsized:
    __getitem__ = staticmethod(one_bad_index)


@pytest.mark.parametrize("source", [one_bad_index, short_table, Unsized()])
def test_an_index_error_that_is_a_bug_does_not_end_the_epoch(source):
    with pytest.raises(hr.Error, match="IndexError at index 7, which is not its end"):
        ids(hr.pipeline(lambda: fn.external_source(source), batch_size=4)())


def test_a_replacement_is_not_valid():
    def define(x):
        return failing(iter(ValueError, None))(x)

    (batch,) = pipeline_of(define, on_error="replace", last_batch="pad", batch_size=5)
    assert batch.valid.tolist() == [True, True, False, True, False]


def test_thread_local_values_last_from_sample_to_sample():
    local = threading.local()

    def count(_):
        local.calls = getattr(local, "calls", 0) + 1
        return local.calls

    pipeline = pipeline_of(
        lambda x: fn.python_function(x, function=count), threads=1, num_workers=0
    )
    assert sorted(ids(pipeline)) == [1, 2, 3, 4]
