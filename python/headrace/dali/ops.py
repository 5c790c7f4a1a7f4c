"""DALI's operators as objects: `flip = ops.Flip(vertical=1)`, and then `flip(image)`."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from headrace.dali._calling import add_call, fill


class Operator:
    op: ClassVar[str]

    def __init__(self, *leading: Any, **keywords: Any) -> None:
        self._leading = leading  # Such as the source of an ExternalSource.
        if self.op == "python_function":
            self._leading, keywords = (
                (),
                dict(zip(("function", "num_outputs"), leading, strict=False)) | keywords,
            )
        self._keywords = {key: value for key, value in keywords.items() if value is not None}

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        given = {key: value for key, value in keywords.items() if value is not None}
        if twice := given.keys() & self._keywords.keys() - {"name"}:
            raise TypeError(f"argument '{min(twice)}' was given to the constructor already")
        return add_call(self.op, *self._leading, *inputs, **self._keywords | given)


def Compose(operators: list[Any]) -> Callable[..., Any]:
    """Gives the outputs of each operator to the next."""

    def run(*inputs: Any, **keywords: Any) -> Any:
        result = operators[0](*inputs, **keywords)
        for operator in operators[1:]:
            result = operator(*result) if isinstance(result, list) else operator(result)
        return result

    return run


@functools.cache
def _class_for(name: str) -> type:
    return type(name.rpartition(".")[2].title().replace("_", ""), (Operator,), {"op": name})


# DALI's capitals, as in COCOReader and BbFlip, follow no rule.
_find = fill(__name__, _class_for, lambda name: name.replace("_", "").lower())


def __getattr__(name: str) -> Any:
    return _find(name)
