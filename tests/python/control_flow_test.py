"""Python's own conditions in a pipeline with `enable_conditionals`."""

import runpy
import sys
import types

import pytest
from support import refusal, values

import headrace as hr
from headrace import fn

ON = {"enable_conditionals": True}


def grade(x):
    if x >= 6:
        return x * 100
    if (x % 2 == 0 and not 1 < x < 3) or x == 1:
        result = -x
    elif x == 3:
        result = 33
    else:
        result = x if x > 2 else 7
    return result


def in_a_loop(x):
    total = x * 0
    for bit in (1, 2, 4):
        if bit == 2:
            continue
        if x & bit:
            total += bit * 10
    return total


def in_containers(x):
    parts, holder = {"kept": [x, 1]}, types.SimpleNamespace(value=x)
    if x > 3:
        parts["kept"][1] = x * 2
        holder.value = 0
    return parts["kept"][1] + holder.value


class Scaler:
    def __call__(self, x):
        def inner():
            nonlocal x
            if x < 2:
                x = x + 50

        inner()
        return x


factor = 10


def beside_a_comprehension(x):
    parts = [x * factor for factor in (1, 3)]
    step = [step + 1 for step in (1, 2)][1]
    if x > 2:
        step = parts[1]
    return parts[0] * factor + step


@pytest.mark.parametrize(
    "function",
    [
        grade,
        in_a_loop,
        in_containers,
        Scaler(),
        (lambda x: 0, lambda x: x if x > 4 else -x)[1],
        beside_a_comprehension,
        lambda x: sum(x * k for k in (1, 2)) if x > 4 else x,
        *[lambda x: x if x > 4 else -x for _ in range(1)],
        *(lambda x: x if x > 4 else -x for _ in range(1)),
    ],
)
def test_a_function_gives_for_each_sample_what_it_gives_for_a_number(function):
    found = values(lambda x: function(fn.cast(x, dtype="int32")), 8, **ON)
    assert found == [*map(function, range(8))]


def test_a_generic_function(tmp_path):
    parameters = "[T]" if sys.version_info >= (3, 12) else ""
    (tmp_path / "generic.py").write_text(
        f"def own{parameters}(x):\n    return x if x > 1 else -x\n"
    )
    assert values(runpy.run_path(str(tmp_path / "generic.py"))["own"], **ON) == [0, -1, 2, 3]


def test_a_branch_computes_only_its_own_samples():
    def define(x):
        table = fn.copy([5, 6])
        if x < 2 and table[x] > 5:
            return table[x]
        return -1

    assert values(define, **ON) == [-1, 6, -1, -1]


def test_without_the_option_the_error_names_it():
    assert "enable_conditionals" in refusal(grade, TypeError)


def test_what_only_one_branch_sets_cannot_be_used():
    def define(x):
        if x > 1:
            half = x
        return half

    assert "half" in refusal(define, NameError, **ON)


def test_branches_of_different_kinds_are_refused_at_their_line():
    def define(x):
        if x > 1:
            x = fn.stack(x, x)
        return x

    line = define.__code__.co_firstlineno + 1
    assert f"control_flow_test.py:{line}" in refusal(define, hr.GraphError, **ON)
