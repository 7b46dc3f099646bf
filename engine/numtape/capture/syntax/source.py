"""Finds the source of a code object, and compiles a changed copy that fits in the same function."""

import __future__

import ast
import bisect
import copy
import dis
import functools
import inspect
import linecache
import re
import sys
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from numtape.capture.syntax.nodes import define

_SCAFFOLD = ".scaffold"
#: These depend on what else was in the file, or on the length of the code.
_INCIDENTAL = ("NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN")
#: IPython keeps no source for what these magics run, except in its history.
_TIMING = re.compile(r"\A\s*%%time.*\n|%time(it)?( +-\w *\d*)* +")


class Definition(NamedTuple):
    """A `def`, or a lambda written as one, without its decorators, defaults and annotations."""

    node: ast.FunctionDef
    #: The innermost class around it, which mangles its private names.
    owner: str | None
    #: All the functions of its file that have the same owner.
    relatives: tuple[ast.FunctionDef, ...] = ()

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
    """A copy of the definition that compiles to `code`. A function that was edited since it ran has none."""
    for text in _texts(code.co_filename, namespace):
        candidates = _definitions(text).get(code.co_name, [])
        # One that has moved, as lines above it were edited, comes second.
        for node, owner in sorted(candidates, key=lambda x: _first_line(x[0]) != code.co_firstlineno):
            found, has_moved = Definition(_bare(node), owner), _first_line(node) != code.co_firstlineno
            # Test runners instrument assertions, so those are taken on trust.
            skipped = {n for x in ast.walk(node) if isinstance(x, ast.Assert) and not has_moved for n in _lines(x)}
            if _compiles_to(found, code, skipped):
                return found._replace(relatives=_relatives(text, owner))
    return None


def _compiles_to(definition: Definition, code: CodeType, skipped: set[int]) -> bool:
    try:
        ours = definition.compile(code)
    except SyntaxError:  # it is another function of that name, with a `nonlocal` of its own
        return False
    return _parameters(ours) == _parameters(code) and [*_fingerprint(ours, skipped)] == [*_fingerprint(code, skipped)]


def _parameters(code: CodeType) -> tuple[object, ...]:
    return inspect.getargs(code), code.co_argcount, code.co_posonlyargcount


def _texts(file: str, namespace: dict[str, Any]) -> Iterator[str]:
    """What may be the source of this file."""
    for _ in range(2):
        yield "".join(linecache.getlines(file, namespace))
        linecache.checkcache(file)
    if file == "<string>" and sys.argv[:1] == ["-c"]:
        yield sys.orig_argv[-len(sys.argv)]
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None and file in ("<timed exec>", "<timed eval>", "<magic-timeit>"):
        for cell in reversed(shell.history_manager.input_hist_raw):
            if _TIMING.search(cell):
                yield shell.transform_cell(_TIMING.sub("", cell))


def _first_line(node: ast.FunctionDef | ast.Lambda) -> int:
    return min([node.lineno, *(x.lineno for x in getattr(node, "decorator_list", ()))])


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> dict[str, list[tuple[ast.FunctionDef | ast.Lambda, str | None]]]:
    """By name, each with the class around it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            pending: list[tuple[ast.AST, str | None]] = [(ast.parse(text), None)]
    except (SyntaxError, ValueError):
        return {}
    found: dict[str, list[tuple[ast.FunctionDef | ast.Lambda, str | None]]] = {}
    while pending:
        node, owner = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            found.setdefault(getattr(node, "name", "<lambda>"), []).append((node, owner))
        pending += [(x, node.name if isinstance(node, ast.ClassDef) else owner) for x in ast.iter_child_nodes(node)]
    return found


def _relatives(text: str, owner: str | None) -> tuple[ast.FunctionDef, ...]:
    named = (pair for pairs in _definitions(text).values() for pair in pairs)
    return tuple(node for node, its_owner in named if its_owner == owner and isinstance(node, ast.FunctionDef))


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


def _counts(instruction: dis.Instruction, skipped: set[int]) -> bool:
    name, line = instruction.opname, instruction.positions and instruction.positions.lineno
    is_blurred = bool(skipped) and (line in skipped or name.startswith(("JUMP", "RETURN")))
    return not (name in _INCIDENTAL or line is None or is_blurred)


def _fingerprint(code: CodeType, skipped: set[int]) -> Iterator[object]:
    instructions = [x for x in dis.get_instructions(code) if _counts(x, skipped)]
    offsets = [x.offset for x in instructions]
    for instruction in instructions:
        name, value = instruction.opname, instruction.argval
        if isinstance(value, CodeType):
            yield from _fingerprint(value, skipped) if value.co_flags & inspect.CO_OPTIMIZED else ()
        elif instruction.opcode in dis.hasjrel:
            yield name, None if skipped else bisect.bisect_left(offsets, value)  # an edit may only have indented a line
        elif not (skipped and value is None):
            yield name.replace("METHOD", "ATTR"), type(value), value if isinstance(value, frozenset) else repr(value)
