"""Which variables a loop or a branch must hand on, in a function without jumps."""

import ast
import functools
from collections.abc import Sequence
from typing import NamedTuple

from numtape.capture.syntax.nodes import SCOPES, blocks, free, loaded, own, statements_in


class Live(NamedTuple):
    #: May be read after a run of the body.
    leaving: set[str]
    #: The value that it has at the start of the body may be read.
    entering: set[str]
    #: May be read after the whole statement.
    following: set[str]


class Liveness:
    def __init__(self, function: ast.FunctionDef, stops: dict[ast.AST, str]) -> None:
        self._stops = stops
        self.of: dict[ast.AST, Live] = {}
        # Nobody can tell when a closure will run, or a generator that is kept under a name.
        closures: list[ast.AST] = [node for node in own(function.body) if isinstance(node, SCOPES)]
        kept = [node.value for node in own(function.body) if isinstance(node, ast.Assign)]
        closures += [node for node in kept if isinstance(node, ast.GeneratorExp)]
        self._always = {name for closure in closures for name in free(closure)}
        # The body of a loop is gone through twice, and so that of an inner loop many times.
        self._read = functools.cache(_read)
        self._before(function.body, set())

    def _before(self, statements: Sequence[ast.stmt], live: set[str]) -> set[str]:
        for statement in reversed(statements):
            live = self._before_one(statement, live | self._always)
        return live | self._always

    def _before_one(self, node: ast.stmt, live: set[str]) -> set[str]:
        match node:
            case ast.If(test, body, orelse):
                self.of[node] = Live(live, self._before(body, live) | self._before(orelse, live), live)
                return self.of[node].entering | self._read(test)
            case ast.For() | ast.While():
                header = self._read(node.test if isinstance(node, ast.While) else node.iter)
                stop = {self._stops[node]} if node in self._stops else set()
                leaving = live | self._before(node.body, set()) | (header if isinstance(node, ast.While) else set())
                self.of[node] = Live(leaving | stop, self._before(node.body, leaving | stop), live)
                return leaving | header | stop
            case ast.With(items, body):
                return self._before(body, live) | self._read(*items)
            case ast.Assign(targets):
                names = [x for x in own(targets) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
                return live - {name.id for name in names} | self._read(node)
        # An exception, or a pattern, may lead from anywhere in it to anywhere else.
        live, always = live | self._read(node), self._always
        self._always = live
        for holder, field in blocks(node):
            self._before(getattr(holder, field), live)
        self._always = always
        return live


def _read(*nodes: ast.AST) -> set[str]:
    statements = statements_in(x for x in nodes if isinstance(x, ast.stmt))
    updated = [x.target for x in statements if isinstance(x, ast.AugAssign)]
    updated += [target for x in statements if isinstance(x, ast.Delete) for target in x.targets]  # type: ignore[misc]
    return loaded(nodes) | {target.id for target in updated if isinstance(target, ast.Name)}
