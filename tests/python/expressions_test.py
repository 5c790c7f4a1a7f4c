import itertools
import operator

import numpy as np
import pytest
from support import first, image, pipeline_of, refusal, samples, values

import headrace as hr
from headrace import fn

INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]


def promoted(*dtypes):
    """As NumPy, except that integers never widen a float, and never become one."""
    floats = [dtype for dtype in dtypes if "float" in dtype]
    result = np.result_type(*(floats or dtypes))
    return np.dtype("int64") if not floats and result.kind == "f" else result


def extremes(dtype):
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return np.array(
            [limits.min or 5, min(limits.max, 2**63 - 1), 1, 7, 100, -1 if limits.min else 2], dtype
        )
    return np.array([-2.5, 0.25, 1, 7, 100, 300], dtype)


def outputs(define):
    with pipeline_of(define, 1) as pipeline:
        return [batch[0] for batch in next(iter(pipeline))]


def test_all_pairs_of_dtypes_promote_and_wrap():
    for left, right in itertools.product(DTYPES, repeat=2):
        a, b, dtype = extremes(left)[:, None], extremes(right), promoted(left, right)
        names = ["mul"] if dtype.kind == "b" else ["mul", "add", "sub", "floordiv", "mod"]
        names += ["and_", "or_", "xor"] if dtype.kind != "f" else []
        functions = [getattr(operator, name) for name in names]
        found = outputs(
            lambda x, a=a, b=b, functions=functions: [f(fn.copy(a), b) for f in functions]
        )
        for function, result in zip(functions, found, strict=True):
            with np.errstate(all="ignore"):
                one, other = a.astype(dtype), b.astype(dtype)
                expected = function(one, other)
                if dtype.kind == "f" and function is operator.floordiv:
                    quotient = np.divide(one, other, dtype=np.result_type(dtype, "float32"))
                    expected = np.floor(quotient).astype(dtype)
            assert result.dtype == dtype, (left, right, function)
            np.testing.assert_array_equal(result, expected, str((left, right, function)))


def test_comparisons_respect_sign():
    functions = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
    for left, right in itertools.product(INTEGERS, repeat=2):
        a, b = extremes(left)[:, None], extremes(right)
        found = outputs(lambda x, a=a, b=b: [f(fn.copy(a), b) for f in functions])
        for function, result in zip(functions, found, strict=True):
            assert result.dtype == bool
            assert (result == function(a.astype(object), b.astype(object))).all(), (left, right)
    assert first(lambda x: ~fn.copy(np.uint64(0)) > -1)


@pytest.mark.parametrize(
    ("define", "dtype", "value"),
    [
        (lambda: fn.copy(np.uint8(200)) + 100, "int32", 300),
        (lambda: fn.copy(np.uint8(200)) + np.uint8(100), "uint8", 44),
        (lambda: np.array(7) / fn.copy(2), "float32", 3.5),
        (lambda: fn.copy(-7) // 2, "int32", -4),
        (lambda: fn.copy(2) ** -1, "int32", 0),
        (lambda: (-2) ** fn.copy(3), "int32", -8),
        (lambda: fn.copy(1) << 40, "int32", 0),
        (lambda: ~fn.copy(True), "bool", False),
        (lambda: hr.math.sqrt(fn.copy(9)), "float32", 3),
        (lambda: fn.copy(1.0) / 0, "float32", np.inf),
        (lambda: hr.math.clamp(fn.copy([-1, 9]), 0, 5), "int32", [0, 5]),
        (lambda: fn.cast([2.5, -3, 300], dtype="uint8") + False, "uint8", [3, 0, 255]),
    ],
)
def test_results(define, dtype, value):
    found = first(lambda x: define())
    assert (found.dtype, found.tolist()) == (dtype, value)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_agree_with_numpy(dtype):
    random = np.random.default_rng(0)
    special = [0, -0.0, 1, -1, 2, 0.5, np.inf, -np.inf, 1e-40, 1e38, 88, -100]
    a = np.concatenate([special, random.normal(0, 3, 3000)]).astype(dtype)
    names = "sqrt cbrt exp log log2 log10 abs floor ceil sin cos tan sinh cosh tanh"
    pairs = [(name, name) for name in names.split()]
    pairs += [(f"a{name}", f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")]

    def define(x):
        node = fn.copy(a)
        return [*(getattr(hr.math, own)(node) for own, _ in pairs), node[:60, None] ** node[:60]]

    with np.errstate(all="ignore"):
        wide = a.astype(np.float64)
        expected = [*(getattr(np, other)(wide) for _, other in pairs), wide[:60, None] ** wide[:60]]
        for name, found, wanted in zip([*pairs, "pow"], outputs(define), expected, strict=True):
            limits = np.finfo(dtype)
            np.testing.assert_allclose(
                found, wanted.astype(dtype), 4 * limits.eps, limits.tiny, err_msg=str(name)
            )


def test_random_shapes_broadcast_as_in_numpy():
    random = np.random.default_rng(1)
    for _ in range(60):
        shape = random.choice([1, 2, 3, 37], random.integers(1, 4))
        a, b = (
            random.integers(0, 99, np.where(random.random(len(shape)) < 0.4, 1, shape)[skip:])
            for skip in (0, random.integers(0, 2))
        )
        np.testing.assert_array_equal(first(lambda x, a=a, b=b: fn.copy(b) * 100 - a), b * 100 - a)


def test_what_cannot_work_is_refused_at_build():
    def laid_out(layout):
        return fn.constant(idata=1, shape=[3] * len(layout), layout=layout)

    assert next(iter(pipeline_of(lambda x: laid_out("HWC") + laid_out("C")))).layout == "HWC"
    assert "cannot join layouts" in refusal(lambda x: laid_out("HWC") + laid_out("CHW"))
    assert "cannot broadcast" in refusal(lambda x: image() + np.ones(2))
    assert "takes integers" in refusal(lambda x: x & 1.5)
    assert "bool alone" in refusal(lambda x: (x > 0) + (x > 1))
    assert "bool alone" in refusal(lambda x: -(x > 0))


def test_what_depends_on_the_sample_is_a_sample_error():
    assert values(lambda x: 6 % (x - 1), on_error="skip") == [0, 0, 0]
    assert values(lambda x: fn.copy([5, 6])[x], on_error="skip") == [5, 6]
    assert "cannot broadcast" in refusal(
        lambda x: fn.copy([1, 2, 3])[: x + 1] + np.ones(3), hr.SampleError
    )


def test_random_slices_agree_with_numpy():
    random = np.random.default_rng(2)
    array = np.arange(120, dtype=np.float32).reshape(4, 5, 6)

    def item():
        bounds = [random.choice([None, *range(-7, 8)]) for _ in range(2)]
        return [int(random.integers(-4, 4)), slice(*bounds, random.choice([None, -3, -1, 2]))][
            random.integers(2)
        ]

    keys = [
        (),
        ...,
        (None, 0),
        (..., None, -1),
        *(tuple(item() for _ in range(1 + n % 3)) for n in range(200)),
    ]
    for key, found in zip(
        keys, outputs(lambda x: [fn.copy(array)[each] for each in keys]), strict=True
    ):
        assert found.shape == array[key].shape and (found == array[key]).all(), key
    assert [len(sample) for sample in samples(lambda x: fn.copy(array)[x:])] == [4, 3, 2, 1]
    assert "too many" in refusal(lambda x: x[0])
    assert "an index is made of" in refusal(lambda x: x[1.5], TypeError)
