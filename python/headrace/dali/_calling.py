"""Notes a call of one of DALI's operators, and finds operators by name for `fn` and `ops`."""

import difflib
import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from headrace import Node
from headrace.dali._graph import Call, DataNode, NotSupported, device_of
from headrace.dali._operators import boxes, callbacks, readers, sound, tensors  # noqa: F401 They fill the table.
from headrace.dali._operators.names import ALIASES, MISSING
from headrace.dali._operators.registry import HINTS, OPERATORS, Operator, fixed_axis
from headrace.dali._peeking import first_samples
from headrace.dali._sources import external_source
from headrace.dali.pipeline import Pipeline
from headrace.dali.types import ScalarConstant

NAMES = {*OPERATORS, *ALIASES, *MISSING, "external_source"}
# Their lengths decide the ranks of outputs, and so must be known when the graph is built.
RANK_ARGUMENTS = {"shape", "crop", "crop_shape", "offset", "scale", "shear", "angles"}


def _lower(operator: Operator, made: Call, /, *inputs: Any, **keywords: Any) -> Any:
    signature = inspect.signature(operator.lower)
    extra = {"device": made.device, "peek": functools.partial(first_samples, made)}
    keywords |= {key: value for key, value in extra.items() if key in signature.parameters}
    for key in keywords.keys() & RANK_ARGUMENTS:
        if isinstance(made.keywords[key], DataNode) and isinstance(keywords[key], Node):
            keywords[key] = fixed_axis(keywords[key], lambda: first_samples(made, key))  # noqa: B023
    try:
        signature.bind(*inputs, **keywords)
    except TypeError as error:
        known = [name for name in signature.parameters if name not in extra]
        close = [
            name
            for key in keywords.keys() - known
            for name in difflib.get_close_matches(key, known, 1)
        ]
        raise NotSupported(
            f"{error}" + (f"; did you mean '{close[0]}'?" if close else "")
        ) from None
    if made.device == "gpu" and "decoders." not in made.op and inputs:
        first = inputs[0]
        inputs = (
            [node.gpu() for node in first]
            if _is_sets(first)
            else first.gpu()
            if hasattr(first, "gpu")
            else first,
            *inputs[1:],
        )
    sets = [len(value) for value in inputs if _is_sets(value)]
    if not sets or operator.keeps_sets:
        return operator.lower(*inputs, **keywords)
    each = [
        operator.lower(*(value[n] if _is_sets(value) else value for value in inputs), **keywords)
        for n in range(sets[0])
    ]
    return tuple(map(list, zip(*each, strict=True))) if isinstance(each[0], tuple) else each


def _is_sets(value: Any) -> bool:
    return isinstance(value, list) and any(hasattr(item, "_branch") for item in value)


def add_call(op: str, /, *inputs: Any, **given: Any) -> Any:
    op = ALIASES.get(op, op)
    if op == "external_source":
        return external_source(*inputs, **given)
    keywords = {
        {"output_dtype": "dtype"}.get(key, key): value.value
        if isinstance(value, ScalarConstant)
        else value
        for key, value in given.items()
        if value is not None and key not in HINTS and not (key == "seed" and value < 0)
    }
    device = str(keywords.pop("device", None) or device_of(inputs)).lower()
    name, preserves = keywords.pop("name", None), keywords.pop("preserve", op == "python_function")
    made = Call(op, lambda: None, inputs, keywords, device.replace("mixed", "gpu"), name)
    if op in MISSING:
        raise made.refusal(f"this operator is missing: {MISSING[op]}")
    if made.device not in ("cpu", "gpu"):
        raise made.refusal(f"'device' must be cpu, gpu or mixed, not {device!r}")
    operator = OPERATORS[op]
    made.lower = functools.partial(_lower, operator, made)
    if "seed" in keywords and not any(
        p.kind is p.VAR_KEYWORD for p in inspect.signature(operator.lower).parameters.values()
    ):
        del keywords["seed"]

    sets = {len(value) for value in inputs if _is_sets(value)}
    if len(sets) > 1:
        raise made.refusal(f"its lists of input sets differ in length: {sorted(sets)}")
    size, count = max(sets, default=1), operator.outputs(len(inputs), keywords)
    if (pipeline := Pipeline.current()) and (count == 0 or (preserves and op != "python_function")):
        pipeline.add_sink(DataNode(made))
    nodes = [[DataNode(made, output * size + n) for n in range(size)] for output in range(count)]
    results = [each if size > 1 else each[0] for each in nodes]
    if op == "readers.tfrecord":
        return dict(zip(keywords.get("features", ()), results, strict=True))
    return results[0] if count == 1 else results or None


def fill(
    module_name: str, make: Callable[[str], Any], spelling: Callable[[str], str]
) -> Callable[[str], Any]:
    """Adds the families of operators to a module, and returns its `__getattr__`.

    An attribute stands for an operator if both have the same `spelling`.
    """

    def finder(prefix: str) -> Callable[[str], Any]:
        own = [name.removeprefix(prefix) for name in NAMES if name.startswith(prefix)]
        members = {spelling(name): prefix + name for name in own if "." not in name}
        module = sys.modules[f"{module_name}.{prefix}".rstrip(".")]
        for family in {name.partition(".")[0] for name in own if "." in name}:
            inner = sys.modules[f"{module.__name__}.{family}"] = ModuleType(
                f"{module.__name__}.{family}"
            )
            vars(inner)["__getattr__"] = finder(f"{prefix}{family}.")
            setattr(module, family, inner)

        def find(name: str) -> Any:
            if spelling(name) in members and not name.startswith("_"):
                return make(members[spelling(name)])
            close = difflib.get_close_matches(spelling(name), members, 1)
            hint = f"; did you mean '{members[close[0]]}'?" if close else ""
            raise AttributeError(f"module '{module.__name__}' has no operator {name!r}{hint}")

        vars(module)["__dir__"] = lambda: sorted({name.partition(".")[0] for name in own})
        return find

    return finder("")
