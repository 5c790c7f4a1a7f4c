import itertools
import os

import numpy as np
import pytest
from support import refusal, samples, values

import headrace as hr
from headrace import fn


def fed(source, keywords=None, **options):
    return hr.pipeline(lambda: fn.external_source(source, **(keywords or {})), batch_size=2)(
        **options
    )


def epoch(pipeline):
    return [sample.tolist() for step in pipeline for sample in step]


class Numbers:
    def __iter__(self):
        return iter(range(self.count))

    def __init__(self, count):
        self.count = count


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("count", [4, 5])
def test_every_kind_of_source_gives_whole_epochs(count, debug):
    def generate():
        yield from range(count)

    listed = list(range(count))
    for source in (listed, np.arange(count), generate, Numbers(count), listed.__getitem__):
        with fed(source, debug=debug) as pipeline:
            assert [epoch(pipeline) for _ in range(3)] == [listed] * 3
    assert epoch(fed(lambda index: index, {"count": count}, debug=debug)) == listed


def test_an_indexed_source_is_a_dataset():
    pipeline = fed(list(range(20)), {"random_shuffle": True})
    first, second = epoch(pipeline), epoch(pipeline)
    assert (
        len(pipeline) == 10
        and first != second
        and sorted(first) == sorted(second) == list(range(20))
    )


def test_a_tuple_gives_several_outputs():
    (step,) = fed([(b"ab", 1.5), (b"c", 2.5)])
    assert [sample.tobytes() for sample in step[0]] == [b"ab", b"c"]
    assert step[1].numpy().tolist() == [1.5, 2.5]


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("taken", [1, 3])
def test_a_stream_resumes(taken, debug):
    first, second = fed(Numbers(6)), fed(Numbers(6), debug=debug)
    list(itertools.islice(first, taken))
    second.load_state_dict(first.state_dict())
    assert [epoch(second), epoch(second)] == [list(range(2 * taken, 6)), list(range(6))]


def test_a_stream_is_shared_among_ranks():
    assert [epoch(fed(Numbers(8), shard=(rank, 2))) for rank in (0, 1)] == [
        [0, 1, 4, 5],
        [2, 3, 6, 7],
    ]


def test_bad_sources_say_why():
    once = fed(iter([1, 2, 3]))
    assert epoch(once) == [1, 2, 3]
    with pytest.raises(hr.Error, match="used up"):
        epoch(once)
    with pytest.raises(hr.GraphError, match="is empty"):
        fed([])
    with pytest.raises(TypeError, match="iterable or a function"):
        fed(5)
    with pytest.raises(
        hr.SampleError, match=r"sample 1: gave float64\[\] where int64\[\] was declared"
    ):
        epoch(fed([1, 2.5]))


def test_a_stream_that_breaks_ends_the_job_under_any_policy():
    def generate():
        yield from (1, 2)
        raise OSError("disk")

    with pytest.raises(hr.Error, match="OSError: disk"):
        epoch(fed(generate, on_error="skip"))


def test_a_function_runs_even_if_unused():
    calls = []
    samples(lambda x: fn.python_function(x, function=calls.append, num_outputs=0) or x, 2)
    assert {int(value) for value in calls} == {0, 1}


def test_a_function_gets_a_generator_keyed_by_sample():
    def define(x):
        return fn.python_function(function=lambda rng: rng.random(), dtype="float64", ndim=0)

    assert values(define, batch_size=3) == values(define, threads=1) != values(define, seed=1)
    assert len(set(values(define))) == 4


@pytest.mark.parametrize("use_threads", [False, True])
def test_a_function_keeps_its_traceback(use_threads):
    def fragile(value):
        if value == 2:
            raise ZeroDivisionError("mine")
        return value

    def define(x):
        return fn.python_function(x, function=fragile, use_threads=use_threads)

    with pytest.raises(hr.SampleError, match=r"(?s)sample 2: Traceback.*in fragile") as caught:
        samples(define)
    assert not use_threads or isinstance(caught.value.__cause__, ZeroDivisionError)
    assert values(define, on_error="skip") == [0, 1, 3]
    assert "expected numbers" in refusal(
        lambda x: fn.python_function(x, function=lambda v: None), hr.SampleError
    )


def test_callbacks_stay_here_while_the_rest_runs_on_nodes(photos, pool):
    pool.add()
    here = os.getpid()

    @hr.pipeline(batch_size=8)
    def define():
        data, _ = fn.readers.file(file_root=photos)
        small = fn.resize(fn.decoders.image(data), size=8)
        marked = fn.python_function(small, function=lambda pixels: pixels + (os.getppid() == here))
        return fn.flip(marked) + fn.external_source(range(20))

    assert epoch(define(nodes=pool.nodes[0].address, key_file=pool.key_file)) == epoch(define())
