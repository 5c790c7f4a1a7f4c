"""Writes fn.pyi and ops.pyi from the schemas, into the folder that holds the built `_core`."""

import sys
import textwrap
from pathlib import Path
from typing import Any

HEADER = """# mypy: disable-error-code="overload-overlap"
from collections.abc import Sequence
from typing import Any, overload

from headrace._callbacks import external_source as external_source
from headrace._callbacks import python_function as python_function
from headrace._definition import Argument, Input, Node, Operator, PerSet, Text

"""
HAND_WRITTEN = {"external_source", "python_function"}
OPTIONS = ["name: str = ...", "device: str = ...", "place: str = ...", "preserve: bool = ..."]


def keyword(argument: Any) -> str:
    one = {"str": "Text", "bool": "bool | int"}.get(argument.element, argument.element)
    kinds = [one, f"Sequence[{one}]"] if argument.is_list else [one]
    kinds += ["Argument"] if argument.per_sample else []
    return f"{argument.name}: {' | '.join(kinds)} | PerSet | None = ..."


def keywords(schema: Any) -> str:
    return ", ".join([*map(keyword, schema.arguments), *OPTIONS])


def function(schema: Any, name: str, decorator: str) -> str:
    def form(input_type: str, edge: str, overloaded: bool) -> str:
        count = len(schema.outputs)
        result = edge if count == 1 else f"tuple[{', '.join([edge] * count)}]"
        inputs = f"*inputs: {input_type}" if schema.max_inputs else "*"
        return (
            ("@overload\n" if overloaded else "")
            + f"{decorator}def {name}({inputs}, {keywords(schema)})"
            + f" -> {result if schema.has_fixed_outputs else 'Any'}:\n    {schema.doc!r}\n"
        )

    if not schema.max_inputs:
        return form("", "Node", False)
    return form("Input", "Node", True) + form("Input | list[Node]", "list[Node]", True)


def operator_class(schema: Any, name: str, _decorator: str) -> str:
    return (
        f"class {name.title().replace('_', '')}(Operator):\n    {schema.doc!r}\n"
        f"    def __init__(self, *, {keywords(schema)}) -> None: ...\n"
    )


def stub(schemas: list[Any], declare: Any) -> str:
    def members(prefix: str) -> str:
        """A family, such as `readers`, becomes a class."""
        text, families = "", set()
        for schema in schemas:
            if schema.name.startswith(prefix) and schema.name not in HAND_WRITTEN:
                name, dot, _ = schema.name.removeprefix(prefix).partition(".")
                if dot:
                    families.add(name)
                else:
                    text += declare(schema, name, "@staticmethod\n" if prefix else "")
        for name in sorted(families):
            text += f"class {name}:\n{textwrap.indent(members(f'{prefix}{name}.'), '    ')}"
        return text

    return HEADER + members("")


def main(package: Path) -> None:
    sys.path.append(str(package))
    import _core

    (package / "fn.pyi").write_text(stub(_core.schemas(), function))
    (package / "ops.pyi").write_text(stub(_core.schemas(), operator_class))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
