"""Functions of each element. A whole expression of these and of operators runs in one pass."""

from collections.abc import Callable

from headrace._definition import Input, Node, compute


def _of_one(name: str) -> Callable[[Input], Node]:
    return lambda x: compute(f"{name}($0)", x)


def _of_two(name: str) -> Callable[[Input, Input], Node]:
    return lambda x, y: compute(f"{name}($0, $1)", x, y)


def clamp(x: Input, least: Input, most: Input) -> Node:
    return compute("clamp($0, $1, $2)", x, least, most)


def where(condition: Input, if_true: Input, if_false: Input) -> Node:
    """Chooses element by element. Unlike `cond`, it computes both sides."""
    return compute("where($0, $1, $2)", condition, if_true, if_false)


abs = _of_one("abs")
acos = _of_one("acos")
acosh = _of_one("acosh")
asin = _of_one("asin")
asinh = _of_one("asinh")
atan = _of_one("atan")
atanh = _of_one("atanh")
cbrt = _of_one("cbrt")
ceil = _of_one("ceil")
cos = _of_one("cos")
cosh = _of_one("cosh")
exp = _of_one("exp")
fabs = _of_one("fabs")
floor = _of_one("floor")
log = _of_one("log")
log10 = _of_one("log10")
log2 = _of_one("log2")
round = _of_one("round")
rsqrt = _of_one("rsqrt")
sin = _of_one("sin")
sinh = _of_one("sinh")
sqrt = _of_one("sqrt")
tan = _of_one("tan")
tanh = _of_one("tanh")

atan2 = _of_two("atan2")
fpow = _of_two("fpow")
max = _of_two("max")
min = _of_two("min")
pow = _of_two("pow")
