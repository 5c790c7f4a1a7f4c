from support import image, refusal, samples, values

import headrace as hr
from headrace import fn


def test_branches_nest_and_promote_constants():
    assert values(lambda x: hr.cond(x > 1, lambda: x * 10, lambda: -x)) == [0, -1, 20, 30]
    assert values(lambda x: hr.cond(x > 0, lambda: hr.cond(x > 2, 300, 200), 100)) == [
        100,
        200,
        200,
        300,
    ]
    assert values(lambda x: hr.cond(x * 0.25, lambda: x * 10, x)) == [0, 10, 20, 30]
    assert values(lambda x: hr.cond(x, [1, 2], [3, 4, 5]), 2) == [[3, 4, 5], [1, 2]]


def test_results_keep_their_structure():
    def define(x):
        result = hr.cond(
            x > 1, lambda: {"a": (x, 1), "b": fn.copy([x, -x])}, lambda: {"b": [x, x], "a": (-x, 2)}
        )
        return result["a"][0] * 100 + result["a"][1] * 10 + result["b"][1]

    assert values(define) == [20, -79, 208, 307]
    assert "differ in their results" in refusal(lambda x: hr.cond(x, (x, x), (x, x, x)))
    assert "differ in their results" in refusal(lambda x: hr.cond(x, (x, x), [x, x]))
    assert "returned None" in refusal(lambda x: hr.cond(x, x, lambda: None))


def test_a_predicate_is_a_scalar_on_the_cpu():
    assert "must be a scalar" in refusal(lambda x: hr.cond(x[None], 1, 2))
    assert "must be on the CPU" in refusal(lambda x: hr.cond(x.gpu(), 1, 2))


def test_an_empty_branch_computes_nothing():
    assert values(lambda x: hr.cond(x > 9, lambda: x // 0, x)) == [0, 1, 2, 3]


def test_argument_inputs_are_split_too():
    def define(x):
        photo, width = fn.flip(image()), 3 + 9 * x
        return hr.cond(x % 2, lambda: fn.resize(photo, resize_x=width), photo)

    assert [sample.shape[1] for sample in samples(define)] == [6, 12, 6, 30]


def test_and_and_or_are_lazy():
    assert values(lambda x: hr.logical_and(x > 0, lambda: 6 // x < 3)) == [
        False,
        False,
        False,
        True,
    ]
    assert values(lambda x: hr.logical_or(x == 0, lambda: 3 // x - 1)) == [True, True, False, False]
    assert values(hr.logical_not) == [True, False, False, False]


def test_sources_cannot_be_in_a_branch():
    assert "cannot be in a branch" in refusal(
        lambda x: hr.cond(x, lambda: fn.external_source([1] * 4), x)
    )


def test_python_control_flow_shows_the_cond_form():
    for define in (
        lambda x: x if x else -x,
        lambda x: 0 < x < 3,
        lambda x: x and x,
        lambda x: not x,
    ):
        assert "headrace.cond(node, lambda:" in refusal(define, TypeError)
