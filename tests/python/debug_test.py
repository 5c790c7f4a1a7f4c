import itertools

import numpy as np
import pytest
from support import image, pipeline_of, refusal, samples, values

import headrace as hr
from headrace import fn


def own(dtype="int32", shape=(2,), layout="", count=2):
    return hr.batch([np.zeros(shape, dtype)] * count, layout)


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (
            lambda x: [x, x],
            lambda x: [x],
            "the number of inputs was 2 in the first step, and is now 1",
        ),
        (
            lambda x: [x],
            lambda x: [1],
            "input 0 was a batch in the first step, and is now a constant",
        ),
        (lambda x: [x, [x, x]], lambda x: [x, [x, x, x]], "input 1 was a set of 2 inputs"),
        (lambda x: [own()], lambda x: [own("float32")], "the dtype of input 0 was int32"),
        (lambda x: [own()], lambda x: [own(shape=(2, 2))], "the rank of input 0 was 1"),
        (lambda x: [own(layout="A")], lambda x: [own(layout="B")], "the layout of input 0 was 'A'"),
        (
            lambda x: [x, own()],
            lambda x: [x, own(count=1)],
            "input 1 has 1 samples, but this step has 2",
        ),
    ],
)
def test_inputs_are_held_to_the_first_step(first, later, message):
    choices = itertools.chain([first], itertools.repeat(later))

    def define(x):
        fn.python_function(*next(choices)(x), function=lambda *_: None, num_outputs=0)
        return x

    found = refusal(define, debug=True, batch_size=2)
    assert message in found and "python_function_0" in found and found.startswith(__file__)


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (lambda x: {"size": 3, "antialias": 1}, "the number of keyword arguments was 1"),
        (lambda x: {"resize_x": 3}, "argument 'resize_x' was not given in the first step"),
        (
            lambda x: {"size": [3, 4]},
            "the value of argument 'size' was 3 in the first step, and is now [3, 4]",
        ),
        (
            lambda x: {"size": x},
            "argument 'size' was a fixed value in the first step, and is now a batch",
        ),
    ],
)
def test_arguments_are_held_to_the_first_step(later, message):
    choices = itertools.chain([lambda x: {"size": 3}], itertools.repeat(later))
    assert message in refusal(
        lambda x: fn.resize(image(), **next(choices)(x)), debug=True, batch_size=2
    )


def test_calls_are_held_to_their_line_and_order():
    def changing(first, later):
        choices = itertools.chain([first], itertools.repeat(later))
        return lambda x: next(choices)(x)

    def copied(x):
        return fn.copy(x)

    def copied_elsewhere(x):
        return fn.copy(x)

    options = {"debug": True, "batch_size": 2}
    assert "this call was copy at" in refusal(changing(copied, copied_elsewhere), **options)
    assert "made only 1" in refusal(changing(lambda x: x, copied), **options)
    assert "outputs are not those" in refusal(changing(lambda x: x, lambda x: (x, x)), **options)
    assert len(samples(changing(copied, lambda x: x), **options)) == 4
    literals = itertools.count()
    assert "the value of argument 'formula'" in refusal(lambda x: x + next(literals), **options)


def test_extents_and_batch_sizes_may_change_between_steps():
    def define(x):
        return fn.copy(hr.batch([np.arange(value) for value in x.data]))

    assert [sample.tolist() for sample in samples(define, 3, debug=True, batch_size=2)] == [
        [],
        [0],
        [0, 1],
    ]


def test_a_branch_has_its_own_size():
    def then(x):
        return hr.batch([value * 2 for value in fn.copy(x).data])

    assert samples(lambda x: hr.cond(x % 2, lambda: then(x), x), debug=True) == [0, 2, 2, 6]


def test_an_array_is_a_constant_as_in_graph_mode():
    assert values(lambda x: fn.copy(np.eye(2)), 1) == [[[1, 0], [0, 1]]]


def test_data_can_be_seen_but_not_changed():
    seen = []

    def define(x):
        seen.append((x, x.data, repr(x * 2)))
        return x

    samples(define, debug=True)
    ((node, data, text),) = seen
    assert data.numpy().tolist() == [0, 1, 2, 3] and "[0 2 4 6]" in text
    assert not data.numpy().flags.writeable
    with pytest.raises(hr.GraphError, match="is over"):
        _ = node.data
    assert "debug=True" in refusal(lambda x: x.data)


def test_a_step_that_was_interrupted_runs_again():
    interruptions = [KeyboardInterrupt()]

    def define(x):
        if 3 in x.data.numpy() and interruptions:
            raise interruptions.pop()
        return x

    pipeline = pipeline_of(define, debug=True, batch_size=2)
    with pytest.raises(KeyboardInterrupt):
        list(pipeline)
    assert [step.numpy().tolist() for step in pipeline] == [[2, 3]]


def test_the_functions_own_exception_comes_through():
    def define(x):
        if 3 in x.data.numpy():
            raise KeyError("mine")
        return x

    assert "mine" in refusal(define, KeyError, debug=True, batch_size=2)
