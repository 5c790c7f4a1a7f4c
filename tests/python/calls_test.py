"""Schemas, constants, input sets and devices."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from support import first, image, pipeline_of, refusal, samples, values

import headrace as hr
from headrace import fn, ops


def test_inputs_are_counted():
    assert "takes 1 input, but was given 0" in refusal(lambda x: fn.flip())
    assert "given 2" in refusal(lambda x: fn.flip(x, x))


def test_a_node_or_an_array_makes_an_argument_per_sample():
    found = samples(lambda x: fn.resize(image(), resize_x=3 + 9 * x), 2)
    assert [sample.shape for sample in found] == [(2, 3, 3), (8, 12, 3)]
    assert first(lambda x: fn.resize(image(), size=np.array([5, 7]))).shape == (5, 7, 3)
    assert first(lambda x: fn.resize(image(), size=np.int64(8))).shape == (8, 8, 3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (lambda x: {"size": 2, "antialias": x}, "cannot come from an operator"),
        (lambda x: {"size": [x, x]}, "argument 'size': nodes go together only"),
        (lambda x: {"resize_x": fn.copy([1, 2, 3])}, "its source gives int32[3]"),
        (lambda x: {"resize_z": 1}, "did you mean"),
        (lambda x: {"bogus": None}, "unknown argument 'bogus'"),
        (lambda x: {"resize_x": "12"}, "argument 'resize_x' must be an integer"),
        (lambda x: {"size": 2, "antialias": "False"}, "must be true or false"),
        (lambda x: {"size": 2**70}, "does not fit in int64"),
        (lambda x: {"size": {}}, "cannot take a dict"),
        (lambda x: {"size": 2, "device": "tpu"}, "must be cpu, gpu or auto"),
        (lambda x: {"resize_x": x.gpu()}, "must be on the cpu"),
    ],
)
def test_bad_arguments_are_refused_before_any_data_is_read(keywords, message):
    with pytest.raises(hr.GraphError) as caught:
        pipeline_of(lambda x: fn.resize(image(), **keywords(x)))
    assert message in str(caught.value)
    assert str(caught.value).startswith(__file__)


def test_only_what_is_needed_must_be_complete():
    assert "needs argument 'dtype'" in refusal(lambda x: fn.cast(x))
    assert len(samples(lambda x: (fn.cast(x), x)[1])) == 4


def test_dtypes_can_be_given_in_any_usual_form():
    for dtype in ("float16", "FLOAT16", np.float16, np.dtype("float16")):
        assert first(lambda x, dtype=dtype: fn.cast(x, dtype=dtype)).dtype == np.float16


def test_deprecations_are_python_warnings_at_the_users_line():
    with pytest.warns(FutureWarning, match="now called 'dtype'") as caught:
        found = first(lambda x: fn.crop_mirror_normalize(image(), output_dtype="float16"))
    assert (found.dtype, caught[0].filename) == (np.float16, __file__)
    with pytest.warns(FutureWarning, match="not random"):
        first(lambda x: fn.copy(x, seed=1))


def test_an_operator_object_shares_its_arguments():
    upside_down = ops.Flip(horizontal=0, vertical=1)
    assert (
        first(lambda x: upside_down(image(), vertical=None)) == first(lambda x: image())[::-1]
    ).all()
    assert "given twice" in refusal(lambda x: upside_down(image(), vertical=1))
    named = ops.Copy(name="same")
    assert "already used" in refusal(lambda x: named(named(x)))
    draw = ops.random.Uniform()
    assert all(values(lambda x: draw() != draw()))


def test_draws_depend_on_neither_output_order_nor_batch_size():
    def draws(order, **options):
        with pipeline_of(
            lambda x: (fn.random.uniform(), fn.random.uniform())[::order], **options
        ) as pipeline:
            return np.concatenate([np.stack(step[::order], 1) for step in pipeline]).tolist()

    assert draws(1) == draws(-1, batch_size=3) != draws(1, seed=1)
    assert all(values(lambda x: fn.random.uniform(seed=5) == fn.random.uniform(seed=5)))


def test_a_run_error_shows_the_users_frames():
    def inner(x):
        return 1 // x

    def outer(x):
        return inner(x)

    with pytest.raises(
        hr.SampleError, match=r"calls_test.py:\d+: expression_0.*sample 0.*set on_error"
    ) as caught:
        samples(outer)
    note = caught.value.__notes__[0]
    assert note.index("return inner(x)") < note.index("return 1 // x")
    assert str(Path(hr.__file__).parent) not in note


@pytest.mark.parametrize(
    ("constant", "dtype"),
    [
        ([1, 2.5], "float32"),
        ([True, 2], "int32"),
        (True, "bool"),
        ([], "float32"),
        (2**40 + 5, "int64"),
        (np.array([[2**32 - 1]], np.uint32), "uint32"),
        (np.array([0.1], ">f8"), "float64"),
        (np.arange(6).reshape(2, 3).T, "int64"),
    ],
)
def test_constants_keep_their_value(constant, dtype):
    found = samples(lambda x: fn.copy(constant))
    assert [(sample.dtype, sample.tolist()) for sample in found] == [
        (dtype, np.asarray(constant).tolist())
    ] * 4


def test_what_is_no_constant_is_refused():
    for wrong in ("text", None, [[1], [2]], [np.zeros(2)], np.array(["a"])):
        assert __file__ in refusal(lambda x, wrong=wrong: fn.copy(wrong))


def test_input_sets_share_their_decision():
    def define(x):
        one, other = fn.random_resized_crop([image(40, 60), image(40, 60)], size=8)
        (alone,) = fn.copy([one])
        return alone == other

    assert np.all(values(define))
    assert not np.all(
        values(
            lambda x: (
                fn.random_resized_crop(image(40, 60), size=8)
                == fn.random_resized_crop(image(40, 60), size=8)
            )
        )
    )


def test_results_are_grouped_by_output_and_then_by_set():
    def define(x):
        (a, b), (c, d) = fn.python_function(
            [x, x + 10], 1, function=lambda v, k: (v, v + k), num_outputs=2, dtype="int64"
        )
        return a * 1000000 + b * 10000 + c * 100 + d

    assert values(define, 1) == [100111]
    assert "nothing but nodes" in refusal(lambda x: fn.copy([x, 2]))
    assert "nothing but nodes" in refusal(lambda x: x + [x, x])  # noqa: RUF005
    assert "differ in length" in refusal(lambda x: fn.expression([x, x], [x], formula="$0 + $1"))
    assert "2 values for 1" in refusal(lambda x: fn.resize(image(), size=hr.PerSet(1, 2)))


def test_operators_need_a_pipeline_and_nodes_stay_in_theirs():
    with pytest.raises(hr.GraphError, match=r"@headrace\.pipeline"):
        fn.random.uniform()
    kept = []
    samples(lambda x: kept.append(x) or x)
    assert "another pipeline" in refusal(lambda x: fn.copy(kept[0]))


def test_functions_describe_themselves():
    assert "random_shuffle" in inspect.signature(fn.readers.file).parameters
    assert "may be per sample" in fn.flip.__doc__
    stub = (Path(hr.__file__).parent / "fn.pyi").read_text()
    assert "def random_resized_crop(" in stub and "class readers:" in stub
