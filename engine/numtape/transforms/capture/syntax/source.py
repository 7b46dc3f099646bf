"""Finds the source of a code object, and compiles a changed copy that fits in the same function."""

import __future__

import ast
import copy
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator
from inspect import CO_OPTIMIZED
from types import CodeType
from typing import Any, NamedTuple

from numtape.transforms.capture.syntax.nodes import define

_SCAFFOLD = ".scaffold"
#: These depend on what else was in the file, or on the length of the code.
_INCIDENTAL = ("NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN")


class Definition(NamedTuple):
    """A `def`, or a lambda written as one, without its decorators, defaults and annotations."""

    node: ast.FunctionDef
    #: The innermost class around it, which mangles its private names.
    owner: str | None

    def compile(self, like: CodeType) -> CodeType:
        """Its code, with the file, the names and the free variables of `like`."""
        scaffold: ast.stmt = define(_SCAFFOLD, like.co_freevars, [self.node], self.node)
        if self.owner is not None:
            scaffold = ast.copy_location(ast.parse(f"class {self.owner}: pass").body[0], self.node)
            scaffold.body = [define(_SCAFFOLD, like.co_freevars, [self.node], self.node)]  # type: ignore[attr-defined]
        module = ast.fix_missing_locations(ast.Module([scaffold], []))
        flags = like.co_flags & __future__.annotations.compiler_flag
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # they were given once already
            code = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
        for _ in range(2 if self.owner is None else 3):
            code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
        return _renamed(code, code.co_qualname, like)


def definition_of(code: CodeType, namespace: dict[str, Any]) -> Definition | None:
    """A copy of the definition that compiles to `code`. A file that was edited since it ran has none."""
    for _ in range(2):
        text = "".join(linecache.getlines(code.co_filename, namespace))
        for node, owner in _definitions(text).get((code.co_name, code.co_firstlineno), ()):
            found = Definition(_bare(node), owner)
            # Test runners instrument assertions, so those are taken on trust.
            skipped = {n for x in ast.walk(node) if isinstance(x, ast.Assert) for n in _lines(x)}
            if list(_fingerprint(found.compile(code), skipped)) == list(_fingerprint(code, skipped)):
                return found
        linecache.checkcache(code.co_filename)
    return None


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> dict[tuple[str, int], list[tuple[ast.FunctionDef | ast.Lambda, str | None]]]:
    """By name and first line."""
    try:
        with warnings.catch_warnings(action="ignore"):
            pending: list[tuple[ast.AST, str | None]] = [(ast.parse(text), None)]
    except (SyntaxError, ValueError):
        return {}
    found: dict[tuple[str, int], list[tuple[ast.FunctionDef | ast.Lambda, str | None]]] = {}
    while pending:
        node, owner = pending.pop()
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(x.lineno for x in node.decorator_list)])
            found.setdefault((node.name, first), []).append((node, owner))
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append((node, owner))
        pending += [(x, node.name if isinstance(node, ast.ClassDef) else owner) for x in ast.iter_child_nodes(node)]
    return found


def _bare(original: ast.FunctionDef | ast.Lambda) -> ast.FunctionDef:
    node = copy.deepcopy(original)
    body = [ast.copy_location(ast.Return(node.body), node.body)] if isinstance(node, ast.Lambda) else node.body
    # Under its own name it would be a variable of the scaffold, and hide the global that a recursive call means.
    bare = define(".function", (), list(body), node)
    bare.args = node.args
    bare.args.defaults, bare.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in ast.walk(bare.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return bare


def _renamed(code: CodeType, prefix: str, like: CodeType) -> CodeType:
    """The blocks that the rewriting made into functions take the name of the function that they are from."""
    constants = tuple(_renamed(x, prefix, like) if isinstance(x, CodeType) else x for x in code.co_consts)
    name = like.co_name if code.co_name.startswith(".") else code.co_name
    parts = [part for part in code.co_qualname.removeprefix(prefix).split(".<locals>.")[1:] if part[0] != "."]
    return code.replace(co_consts=constants, co_name=name, co_qualname=".<locals>.".join([like.co_qualname, *parts]))


def _lines(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _fingerprint(code: CodeType, skipped: set[int]) -> Iterator[object]:
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname, instruction.argval
        line = instruction.positions.lineno if instruction.positions else None
        if name in _INCIDENTAL or line is None or line in skipped or (skipped and name.startswith(("JUMP", "RETURN"))):
            continue
        if isinstance(value, CodeType):
            yield from _fingerprint(value, skipped) if value.co_flags & CO_OPTIMIZED else ()
        elif instruction.opcode in dis.hasjrel:
            yield name
        elif not (skipped and value is None):
            yield name.replace("METHOD", "ATTR"), type(value), value if isinstance(value, frozenset) else repr(value)
