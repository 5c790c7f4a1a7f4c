"""What later releases of Python have and 3.10 lacks."""

import ast
import inspect
import re
import sys
from types import CodeType

if sys.version_info < (3, 11):
    import exceptiongroup  # noqa: F401  It makes tracebacks show notes.


def add_note(error: BaseException, note: str) -> None:
    vars(error).setdefault("__notes__", []).append(note)


def classes_around(code: CodeType) -> list[str]:
    """Their names, from the outermost in."""
    tree = ast.parse("".join(inspect.findsource(code)[0]))
    return [
        node.name
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
        and node.lineno <= code.co_firstlineno <= (node.end_lineno or 0)
    ]


def _essence(code: CodeType) -> object:
    constants = [_essence(it) if isinstance(it, CodeType) else repr(it) for it in code.co_consts]
    unnamed = [it for it in constants if not re.search(r"<\w+>'$", str(it))]  # Such as <lambda>.
    return code.co_code, code.co_names, code.co_varnames, unnamed


def compiles_to(candidate: ast.Lambda, code: CodeType) -> bool:
    """Code does not know its columns, so this tells the lambdas of one line apart."""
    if candidate.lineno != code.co_firstlineno:
        return False
    owner = ["_", *classes_around(code)][-1]
    free = ", ".join(code.co_freevars)
    source = f"def outer({free}):\n class {owner}:\n  {ast.unparse(candidate)}"
    made = compile(source, "", "exec", dont_inherit=True)
    for _ in ("function", "class", "lambda"):
        made = [inner for inner in made.co_consts if isinstance(inner, CodeType)][-1]
    return _essence(made) == _essence(code)
