"""From a function's code to the rewritten code."""

import ast
import contextlib
import sys
import threading
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from numtape.capture.syntax.control import Control, Effects
from numtape.capture.syntax.expressions import Expressions
from numtape.capture.syntax.memos import mark_memos
from numtape.capture.syntax.nodes import HOOKS, ITEM, at, bound, constant, hook, load, loaded, mangled, own
from numtape.capture.syntax.searches import mark_searches
from numtape.capture.syntax.source import definition_of

_EXTRA_FRAMES = 30_000
_LIMIT_LOCK = threading.RLock()


#: Variables, each with the name of the dtype that it is declared to have.
Dtypes = tuple[tuple[str, str], ...]


class Rewritten(NamedTuple):
    code: CodeType
    #: The globals and the free variables that it reads, other than to update them.
    reads: tuple[str, ...]


@contextlib.contextmanager
def _room_for_deep_trees() -> Iterator[None]:
    """Python compiles a tree three times as deep as its recursion limit, and a visitor takes several frames a level."""
    with _LIMIT_LOCK:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _EXTRA_FRAMES)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


@_room_for_deep_trees()
def rewrite(
    code: CodeType, namespace: dict[str, Any], hooks: ModuleType, *, is_traced: bool, dtypes: Dtypes = ()
) -> Rewritten | None:
    """None if the source cannot be had."""
    definition = definition_of(code, namespace)
    if definition is None:
        return None
    function = definition.node
    local = (*code.co_varnames, *code.co_cellvars)
    names = (mangled(name, definition.owner) for name in sorted(loaded(function.body)))
    reads = tuple(name for name in names if name not in local)
    mark_memos(definition)
    _simplify(function)
    if not is_traced:
        mark_searches(function)
    if dtypes:
        function.body = _Casts(dtypes).visit(ast.Module(function.body, [])).body
    if is_traced and Control.applies(function):
        function.body = Control(definition).function_body(function.body)
    else:
        module = ast.Module(function.body, [])
        function.body = (Effects if is_traced else Expressions)(definition).visit(module).body
    return Rewritten(_with_hooks(definition.compile(code), hooks), reads)


def _simplify(function: ast.FunctionDef) -> None:
    """Leave plain assignments as the only ones, beside `+=` and its kin."""
    for node in list(own(function.body)):
        if isinstance(node, ast.For):
            node.body.insert(0, at(ast.Assign([node.target], load(ITEM)), node.target))
            node.target = at(ast.Name(ITEM, ast.Store()), node.target)
    function.body = _Annotations().visit(ast.Module(function.body, [])).body


class _OneScope(ast.NodeTransformer):
    def _untouched(self, node: ast.AST) -> ast.AST:
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = _untouched


class _Annotations(_OneScope):
    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return at(ast.Pass() if node.value is None else ast.Assign([node.target], node.value), node)


class _Casts(_OneScope):
    """Casts a declared variable after each assignment to it."""

    def __init__(self, dtypes: Dtypes) -> None:
        self._dtypes = dict(dtypes)

    def _with_casts(self, node: ast.Assign | ast.AugAssign) -> list[ast.stmt]:
        names = [name for name in bound([node]) if name in self._dtypes]
        casts = [hook("cast", node, load(name), constant(self._dtypes[name])) for name in names]
        stores = [ast.Assign([ast.Name(name, ast.Store())], cast) for name, cast in zip(names, casts, strict=True)]
        return [node, *(at(store, node) for store in stores)]

    visit_Assign = visit_AugAssign = _with_casts


def _with_hooks(code: CodeType, hooks: ModuleType) -> CodeType:
    def swapped(value: object) -> Any:
        if isinstance(value, CodeType):
            return _with_hooks(value, hooks)
        return hooks if isinstance(value, str) and value == HOOKS else value

    # The last constant marks the functions that this code defines.
    return code.replace(co_consts=(*map(swapped, code.co_consts), hooks))
