"""The variables of a function without jumps: which may be unbound, and which a loop or a branch must hand on.

One that may be read where it is unbound gets a flag. After a traced branch that binds it on one side, it holds some
value on both, and the flag says which is real.
"""

import ast
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from numtape.capture.syntax.nodes import (
    SCOPES,
    assign,
    at,
    blocks,
    bound,
    constant,
    free,
    load,
    loaded,
    own,
    statements_in,
)

_READ, _CAPTURED = ".read", ".captured"
#: A doubtful read, or a use of a function that may make one, becomes a call of one of these names, for which there
#: are these hooks. Its arguments are the flag, the variable's name, and the expression.
CHECKS = {_READ: "if_bound", _CAPTURED: "if_captured"}


def flag_bindings(function: ast.FunctionDef) -> None:
    """Rewrite the function in place."""
    finder = _DoubtfulReads(_only_assigned(function), _closures(function))
    finder.block(function.body, set())
    if names := list(finder.found):
        starts = [assign(_flag(name), constant(False), function.body[0]) for name in names]
        function.body = [*starts, *_with_flags(function.body, names)]


def _flag(name: str) -> str:
    return f".has_{name}"


def _only_assigned(function: ast.FunctionDef) -> set[str]:
    """The user's variables that nothing binds but assignment statements of this function."""
    names, others = set(), {x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)}
    others |= {name for x in ast.walk(function) if isinstance(x, ast.Global | ast.Nonlocal) for name in x.names}
    for node in own(function.body):
        if isinstance(node, ast.Assign):
            names.update(bound(node.targets))
        elif isinstance(node, (ast.NamedExpr, ast.withitem, ast.alias, ast.pattern, *SCOPES)):
            others.update(bound([node]))
        elif isinstance(node, ast.ExceptHandler) and node.name:
            others.add(node.name)
    return {name for name in names - others if not name.startswith(".")}


def _closures(function: ast.FunctionDef) -> dict[str, set[str]]:
    """By the name of each nested function, the variables that a call of it may read."""
    found: dict[str, set[str]] = {}
    for node in own(function.body):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found.setdefault(node.name, set()).update(free(node))
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            for name in bound(node.targets):
                found.setdefault(name, set()).update(free(node.value))
    for _ in found:  # one may call another
        for names in found.values():
            names.update(*[found[name] for name in names & found.keys()])
    return found


class _DoubtfulReads(ast.NodeTransformer):
    def __init__(self, names: set[str], closures: dict[str, set[str]]) -> None:
        self._names, self._closures = names, closures
        self._sure: set[str] = set()
        self.found: dict[str, None] = {}

    def block(self, statements: list[ast.stmt], sure: set[str]) -> set[str]:
        """Mark the reads, given the variables that are surely bound before. Give those that are so after."""
        for statement in list(statements):
            self._sure = sure
            if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
                read = self.visit(at(load(statement.target.id), statement))
                if isinstance(read, ast.Call):
                    statements.insert(statements.index(statement), at(ast.Expr(read), statement))
            is_definition = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Lambda)
            if not isinstance(statement, SCOPES) and not (is_definition and bound(statement.targets)):  # type: ignore[attr-defined]
                self.generic_visit(statement)
            inner = [self.block(getattr(holder, field), sure) for holder, field in blocks(statement)]
            if isinstance(statement, ast.If | ast.With):
                sure = set.intersection(*inner)
            elif isinstance(statement, ast.Assign):
                sure = sure | set(bound(statement.targets))
            else:
                sure = sure - {name for x in own([statement]) if isinstance(x, ast.Delete) for name in bound([x])}
        return sure

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Lambda):
            return self._checked(node, _CAPTURED, free(node))
        if isinstance(node, ast.stmt):
            return node
        sure = self._sure
        self._sure = sure | set(bound([clause.target for clause in getattr(node, "generators", ())]))
        visited, self._sure = super().visit(node), sure
        return visited

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            return node
        return self._checked(self._checked(node, _READ, {node.id}), _CAPTURED, self._closures.get(node.id, set()))

    def _checked(self, node: ast.expr, check: str, names: set[str]) -> ast.expr:
        for name in sorted(names & self._names - self._sure):
            self.found[name] = None
            node = at(ast.Call(load(check), [load(_flag(name)), constant(name), node], []), node)
        return node


def _with_flags(statements: Sequence[ast.stmt], names: list[str]) -> list[ast.stmt]:
    done: list[ast.stmt] = []
    for statement in statements:
        done.append(statement)
        for holder, field in blocks(statement):
            setattr(holder, field, _with_flags(getattr(holder, field), names))
        if isinstance(statement, ast.Assign | ast.Delete):
            is_bound = isinstance(statement, ast.Assign)
            done += [assign(_flag(x), constant(is_bound), statement) for x in bound(statement.targets) if x in names]
    return done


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
            case ast.FunctionDef(name):
                return live - {name} | self._read(node)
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
