"""Gives a flag to each variable that may be read where it is unbound, in a function without jumps.

After a traced branch that binds a variable on one side, it holds some value on both. The flag says which is real.
"""

import ast
from collections.abc import Sequence
from typing import Any

from numtape.transforms.capture.syntax.nodes import SCOPES, assign, at, blocks, bound, constant, load, own

#: A doubtful read of `x` becomes a call of this name, with the flag and `x`.
CHECKED = ".checked"


def flag_bindings(function: ast.FunctionDef) -> None:
    """Rewrite the function in place."""
    finder = _DoubtfulReads(_only_assigned(function))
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


class _DoubtfulReads(ast.NodeTransformer):
    def __init__(self, names: set[str]) -> None:
        self._names = names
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
            if not isinstance(statement, SCOPES):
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
        if isinstance(node, (ast.stmt, *SCOPES)):
            return node
        sure = self._sure
        self._sure = sure | set(bound([clause.target for clause in getattr(node, "generators", ())]))
        visited, self._sure = super().visit(node), sure
        return visited

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self._names or node.id in self._sure or not isinstance(node.ctx, ast.Load):
            return node
        self.found[node.id] = None
        return at(ast.Call(load(CHECKED), [load(_flag(node.id)), node], []), node)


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
