"""Rewrites a function so that `if`, `and`, `or` and `not` can take nodes.

Python asks an object only whether it is true, and then runs one branch. A graph needs both. So each
branch becomes a function, which shares all the variables, and `_control_flow` decides what to call:

    if coin:                    def if_true():
        image = blur(image)         nonlocal coin, image
    return image                    image = converted(blur)(image)
                                def if_false():
                                    nonlocal coin, image
                                branch(coin, if_true, if_false, ["image"])
                                return image

An `if` that holds a `return` takes the rest of its function along, as a third function that either
branch ends in. With a plain condition, all of this does just what the original did.
"""

import ast
import copy
import functools
import inspect
import itertools
import sys
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from headrace import _python310

RUNTIME = "_headrace_"  # The free variable through which the new code finds `_control_flow`.
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
LOOPS = (ast.For, ast.While)
JUMPS = (ast.Break, ast.Continue)


def _within(nodes: Iterable[ast.AST], stops: tuple[type, ...] = SCOPES) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if not isinstance(node, stops):
            yield from _within(ast.iter_child_nodes(node), stops)


def _holds(nodes: Iterable[ast.AST], kinds: type | tuple[type, ...]) -> bool:
    return any(isinstance(node, kinds) for node in _within(nodes))


def _jumps_out(statement: ast.If) -> bool:
    inner = list(_within([statement], SCOPES + LOOPS))
    # The `else` of a loop belongs to the loop around it.
    others = [line for node in inner if isinstance(node, LOOPS) for line in node.orelse]
    return any(isinstance(node, JUMPS) for node in inner) or _holds(others, JUMPS)


def _statement(source: str) -> ast.stmt:
    statement = ast.parse(source).body[0]
    for node in ast.walk(statement):
        for key in node._attributes:
            delattr(node, key)  # It takes the line of the statement that it stands in for.
    return statement


def _runtime(name: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(RUNTIME, ast.Load()), name, ast.Load())
    return ast.Call(function, list(arguments), [])


def _lambda(body: ast.expr, *parameters: str) -> ast.expr:
    return ast.Lambda(ast.arguments([], [*map(ast.arg, parameters)], None, [], [], None, []), body)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: ast.FunctionDef, variables: list[str]) -> None:
        self._original = copy.deepcopy(function)
        self._numbers = itertools.count()
        self._loops = 0
        self._declared = [
            node for node in _within(function.body) if isinstance(node, ast.Global | ast.Nonlocal)
        ]
        self._shared = [ast.Nonlocal(variables)] if variables else []
        self._first = [*function.args.posonlyargs, *function.args.args][:1]
        function.body = [
            *self._declared,
            *(_statement(f"{name}: object") for name in variables),
            *self._block(function.body, ends_function=True),
        ]

    def _function(self, name: str, body: list[ast.stmt]) -> ast.FunctionDef:
        function = _statement(f"def {name}_{next(self._numbers)}_(): pass")
        assert isinstance(function, ast.FunctionDef)
        function.body = [*self._declared, *self._shared, *body, ast.Pass()]
        return function

    def _block(self, block: list[ast.stmt], ends_function: bool) -> list[ast.stmt]:
        made: list[ast.stmt] = []
        for place, statement in enumerate(block):
            if ends_function and isinstance(statement, ast.If) and _holds([statement], ast.Return):
                rest = self._function("after_if", self._block(block[place + 1 :], True))
                for body in (statement.body, statement.orelse):
                    body.append(_statement(f"return {rest.name}()"))
                return [*made, ast.copy_location(rest, statement), *self._branch(statement, True)]
            new = self.visit(statement)
            made += new if isinstance(new, list) else [new]
            if isinstance(statement, ast.Return):
                break
        return made

    def _branch(self, node: ast.If, returns: bool) -> list[ast.stmt]:
        then = self._function("if_true", self._block(node.body, returns))
        otherwise = self._function("if_false", self._block(node.orelse, returns))
        names = [ast.Name(function.name, ast.Load()) for function in (then, otherwise)]
        needed = ast.Tuple(
            [*map(ast.Constant, () if returns else self._read_beyond(node))], ast.Load()
        )
        call = _runtime("branch", self.visit(node.test), *names, needed)
        last = ast.Return(call) if returns else ast.Expr(call)
        for made in (then, otherwise, last):
            ast.copy_location(made, node.test)
        return [then, otherwise, last]

    def _read_beyond(self, node: ast.If) -> tuple[str, ...]:
        """The variables that may be read after it. The others are not worth a merge."""
        lines = range(node.lineno, (node.end_lineno or 0) + 1)
        names = [name for name in ast.walk(self._original) if isinstance(name, ast.Name)]
        outer = {name for node in self._declared for name in node.names}
        return tuple(outer | {name.id for name in names if self._loops or name.lineno not in lines})

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        is_plain = _holds([node], ast.Return) or _jumps_out(node)
        return self.generic_visit(node) if is_plain else self._branch(node, returns=False)

    def _visit_loop(self, node: ast.AST) -> ast.AST:
        self._loops += 1
        self.generic_visit(node)
        self._loops -= 1
        return node

    visit_For = visit_While = _visit_loop

    def _keep(self, node: ast.AST) -> ast.AST:
        return node  # An inner function is rewritten when it is called.

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = _keep

    def _drop(self, node: ast.AST) -> ast.AST:
        return ast.Pass()  # Each function starts with all of them.

    visit_Global = visit_Nonlocal = _drop

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        """A shared variable cannot be annotated."""
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.generic_visit(ast.copy_location(plain, node))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args:
            node.args = [ast.Name("__class__", ast.Load())]
            node.args += [ast.Name(first.arg, ast.Load()) for first in self._first]
        node.func = _runtime("converted", node.func)
        return node

    def _lazily(self, node: ast.expr, made: ast.expr) -> ast.expr:
        """Within a lambda, `:=` would assign to a variable of the lambda."""
        return node if _holds([node], ast.NamedExpr) else ast.copy_location(made, node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        name = "both" if isinstance(node.op, ast.And) else "either"
        made = node.values[-1]
        for value in node.values[-2::-1]:
            made = _runtime(name, value, _lambda(made))
        return self._lazily(node, made)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        return self._lazily(
            node, _runtime("choose", node.test, _lambda(node.body), _lambda(node.orelse))
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Not):
            return node
        return ast.copy_location(_runtime("negated", node.operand), node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) == 1:
            return node
        one, other = ast.Name("one", ast.Load()), ast.Name("other", ast.Load())
        tests = [_lambda(ast.Compare(one, [op], [other]), "one", "other") for op in node.ops]
        lists = ast.List(tests, ast.Load()), ast.List([*map(_lambda, node.comparators)], ast.Load())
        return self._lazily(node, _runtime("chained", node.left, *lists))


def _code_named(code: CodeType, name: str) -> CodeType:
    return next(
        inner for inner in code.co_consts if isinstance(inner, CodeType) and inner.co_name == name
    )


def _definition_of(code: CodeType) -> ast.FunctionDef | None:
    lines, first_line = inspect.getsourcelines(code)
    is_inner = lines[0][0].isspace()
    tree = ast.increment_lineno(
        ast.parse("if 1:\n" * is_inner + "".join(lines)), first_line - 1 - is_inner
    )
    return next((node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)), None)


def _holds_all_of(candidate: ast.Lambda, code: CodeType) -> bool:
    if sys.version_info < (3, 11):
        return _python310.compiles_to(candidate, code)
    spans = [
        ((top, left), (bottom, right)) for top, bottom, left, right in code.co_positions() if right
    ]
    body: Any = candidate.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return bool(spans) and all(start <= first and last <= end for first, last in spans)


def _classes_around(code: CodeType) -> list[str]:
    if sys.version_info < (3, 11):
        return _python310.classes_around(code)
    parts = code.co_qualname.split(".")
    return [
        name
        for name, inner in itertools.pairwise(parts)
        if name.isidentifier() and inner != "<locals>"
    ]


def _lambda_of(code: CodeType) -> ast.FunctionDef | None:
    """A line may have several. It is the innermost one whose body holds all of the instructions."""
    tree = ast.parse("".join(inspect.findsource(code)[0]))
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda) and _holds_all_of(node, code)
    ]
    if not found:
        return None
    function: Any = ast.parse("def _(): 0").body[0]
    function.name, function.args = code.co_name, found[-1].args
    function.body = [ast.copy_location(ast.Return(found[-1].body), found[-1])]
    located: ast.FunctionDef = ast.copy_location(function, found[-1])
    return located


def _only_iterated(function: ast.FunctionDef) -> set[str]:
    """The variables of comprehensions. Since Python 3.12, code lists them among its own."""
    nodes = [*_within(function.body)]
    loops = [node.target for node in nodes if isinstance(node, ast.comprehension)]
    targets = {node for node in _within(loops) if isinstance(node, ast.Name)}
    bound = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    for node in nodes:
        if (
            isinstance(node, ast.Name)
            and not isinstance(node.ctx, ast.Load)
            and node not in targets
        ):
            bound.add(node.id)
        # As in a definition, an import, an `except` or a `case`.
        bound.update(getattr(node, field, None) or "" for field in ("name", "asname", "rest"))
    return {target.id for target in targets} - bound


@functools.lru_cache(maxsize=1024)
def rewritten(code: CodeType, file: str) -> CodeType | None:
    """Nothing for a generator, or a function without source. Equal code may have two files."""
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        return None
    try:
        function = _lambda_of(code) if code.co_name == "<lambda>" else _definition_of(code)
    except (OSError, SyntaxError):
        return None
    if function is None or function.name != code.co_name:
        return None
    vars(function).update(decorator_list=[], type_params=[])
    variables = {*code.co_varnames, *code.co_cellvars} - {"__class__"} - _only_iterated(function)
    _Rewriter(function, sorted(filter(str.isidentifier, variables)))

    # The scopes around it are never run. They only make its free variables free, and give names
    # such as `__mine` their class.
    owner = ["_", *_classes_around(code)][-1]
    module = ast.parse(f"def outer({', '.join([RUNTIME, *code.co_freevars])}):\n class {owner}: 0")
    holder = next(node for node in ast.walk(module) if isinstance(node, ast.ClassDef))
    holder.body = [function]
    if owner not in code.co_freevars:
        outer = module.body[0]
        assert isinstance(outer, ast.FunctionDef)
        outer.body.insert(0, ast.Global([owner]))
    compiled = compile(ast.fix_missing_locations(module), file, "exec", dont_inherit=True)
    return functools.reduce(_code_named, ["outer", owner, code.co_name], compiled)
