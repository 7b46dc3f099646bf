"""Turns `break`, `continue` and early `return` into flags, so that every block runs to its end.

The names made here start with a dot, and so clash with none of the user's.
"""

import ast
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from numtape.capture.syntax.nodes import LOOPS, assign, at, blocks, constant, load, statements_in

RESULT = ".result"
_RETURNED = ".returned"


class _Flags(NamedTuple):
    #: The loop is over.
    stop: str
    #: This iteration is.
    skip: str


def lower_jumps(function: ast.FunctionDef) -> dict[ast.AST, str]:
    """Rewrite the function in place, and give the flag that stops each loop that has one."""
    lowering, body = _Lowering(), function.body
    if any(isinstance(node, ast.Return) and node not in body for node in statements_in(body)):
        last = body[-1]
        body = body if _always_jumps(body) else [*body, at(ast.Return(), last)]
        start = assign(_RETURNED, constant(False), body[0])
        function.body = [start, *lowering.block(body), at(ast.Return(load(RESULT)), last)]
    else:
        function.body = [
            new for old in body for new in ([old] if isinstance(old, ast.Return) else lowering.block([old]))
        ]
    return lowering.stops


class _Lowering:
    def __init__(self) -> None:
        self.stops: dict[ast.AST, str] = {}
        self._loops: list[_Flags] = []
        self._numbers = itertools.count()

    def block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for position, statement in enumerate(statements):
            may_jump, rest = bool(_jumps([statement])), statements[position + 1 :]
            if may_jump and isinstance(statement, ast.If):
                # What follows belongs to the one side that can reach it, which spares a second branch.
                for ends, other in ((statement.body, statement.orelse), (statement.orelse, statement.body)):
                    if _always_jumps(ends):
                        other += rest
                        rest = ()
            done += self._statement(statement)
            if may_jump:
                return done + self._unless_skipped(self.block(rest))
        return done

    def _unless_skipped(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return _unless(self._loops[-1].skip if self._loops else _RETURNED, body)

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.Return(value):
                flags = [_RETURNED, *itertools.chain(*self._loops)]
                return [assign(RESULT, value or constant(None), node), *_raised(flags, node)]
            case ast.Break():
                return _raised(self._loops[-1], node)
            case ast.Continue():
                return _raised([self._loops[-1].skip], node)
            case ast.Assert(test, text):
                failure = ast.Raise(ast.Call(load("AssertionError"), [text] if text else [], []))
                return [at(ast.If(ast.UnaryOp(ast.Not(), test), [failure], []), node)] if __debug__ else []
            case ast.For() | ast.While():
                return self._loop(node)
        skips_else = isinstance(node, ast.Try) and _jumps(node.body)
        for holder, field in blocks(node):
            body = self.block(getattr(holder, field))
            setattr(holder, field, self._unless_skipped(body) if skips_else and field == "orelse" else body)
        return [node]

    def _loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        jumps, number = _jumps(node.body), next(self._numbers)
        flags = _Flags(f".stop{number}", f".skip{number}")
        stop, skip = ([assign(flag, constant(False), node)] for flag in flags)
        can_stop = not all(isinstance(jump, ast.Continue) for jump in jumps)
        self._loops.append(flags)
        node.body = [*(stop if can_stop else ()), *(skip if jumps else ()), *self.block(node.body)]
        self._loops.pop()
        otherwise, node.orelse = self.block(node.orelse), []
        if not can_stop:
            return [node, *otherwise]
        self.stops[node] = flags.stop
        return [assign(flags.stop, constant(False), node), node, *_unless(flags.stop, otherwise)]


def _raised(flags: Sequence[str], place: ast.stmt) -> list[ast.stmt]:
    return [assign(flag, constant(True), place) for flag in flags]


def _unless(flag: str, body: list[ast.stmt]) -> list[ast.stmt]:
    return [at(ast.If(load(flag), [], body), body[0])] if body else []


def _jumps(statements: Sequence[ast.stmt]) -> list[ast.AST]:
    """The jumps that leave these statements."""
    statements = statements_in(statements)
    inner = {x for loop in statements if isinstance(loop, LOOPS) for x in statements_in(loop.body)}
    return [
        node
        for node in statements
        if isinstance(node, ast.Return) or (isinstance(node, ast.Break | ast.Continue) and node not in inner)
    ]


def _always_jumps(statements: Sequence[ast.stmt]) -> bool:
    return any(map(_never_ends, statements))


def _never_ends(node: ast.stmt) -> bool:
    match node:
        case ast.If(_, body, orelse):
            return _always_jumps(body) and _always_jumps(orelse)
        case ast.For() | ast.While():
            is_endless = isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and bool(node.test.value)
            breaks = any(isinstance(jump, ast.Break) for jump in _jumps(node.body))
            return not breaks and (is_endless or _always_jumps(node.orelse))
        case ast.With():
            return _always_jumps(node.body)
        case ast.Try():
            return _always_jumps(node.body + node.orelse) and all(_always_jumps(x.body) for x in node.handlers)
    return isinstance(node, ast.Return | ast.Break | ast.Continue | ast.Raise)


def can_lower(function: ast.FunctionDef) -> bool:
    """A jump out of `finally` also discards an exception, which no flag does."""
    return not any(_jumps(getattr(node, "finalbody", ())) for node in statements_in(function.body))
