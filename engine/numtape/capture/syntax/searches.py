"""Marks the loops that may search, for an eager run. Their floats are Python's, so no tape would show that."""

import ast
from collections import defaultdict
from typing import Any

from numtape.analysis.flows import flood
from numtape.capture.syntax.nodes import SCOPES, blocks, constant, hook, own

_LOOPS = (ast.For, ast.While)
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
#: A variable's name, or a comparison.
_Item = str | ast.Compare


def mark_searches(function: ast.FunctionDef) -> None:
    """In place. A loop may search if one of its comparisons decides what it goes on to compare.

    The operands of that comparison get a hook, and so does each later read of a variable that it decides.
    """
    nodes = own(function.body)
    hooks: defaultdict[ast.expr, list[tuple[Any, ...]]] = defaultdict(list)
    for loop in (node for node in nodes if isinstance(node, _LOOPS)):
        users = _users_in(loop)
        for comparison in [item for item in users if isinstance(item, ast.Compare)]:
            if comparison not in (decided := flood(users[comparison], users.__getitem__)):
                continue
            place = function.lineno, nodes.index(comparison)
            for operand in (comparison.left, *comparison.comparators):
                hooks[operand].append(("compared", place))
            for read in _later_reads(loop, nodes):
                hooks[read] += [("searched", place, loop.lineno)] if read.id in decided else []
    if hooks:
        function.body = _Hooking(hooks).visit(ast.Module(function.body, [])).body


def _later_reads(loop: ast.For | ast.While, nodes: list[ast.AST]) -> list[ast.Name]:
    returned = own([node for node in own(loop.body) if isinstance(node, ast.Return)])
    later = nodes[nodes.index(loop) + len(own([loop])) :]
    return [node for node in (*returned, *later) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]


def _users_in(loop: ast.For | ast.While) -> defaultdict[_Item, list[_Item]]:
    """For each item, those that are computed from it or assigned under it."""
    users: defaultdict[_Item, list[_Item]] = defaultdict(list)

    def items(*parts: ast.AST) -> list[_Item]:
        found: list[_Item] = []
        for node in own(parts):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                found.append(node.id)
            elif isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERS):
                found.append(node)
        return found

    def visit(statement: ast.stmt, conditions: list[_Item]) -> None:
        if isinstance(statement, ast.If | ast.While):
            conditions = conditions + items(statement.test)
        elif isinstance(statement, ast.Assign | ast.AugAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            for source in conditions + items(statement):
                users[source] += filter(None, map(_variable, own(targets)))
        for holder, field in blocks(statement):
            for inner in getattr(holder, field):
                visit(inner, conditions)

    exits = [x.test for x in own(loop.body) if isinstance(x, ast.If) and isinstance(x.body[-1], ast.Break | ast.Return)]
    visit(loop, items(*exits))
    for comparison in [item for item in items(loop) if isinstance(item, ast.Compare)]:
        for source in items(comparison.left, *comparison.comparators):
            users[source].append(comparison)
    return users


def _variable(target: ast.AST) -> str | None:
    """The one that is assigned, or written into."""
    if not isinstance(getattr(target, "ctx", None), ast.Store):
        return None
    return getattr(target.value if isinstance(target, ast.Subscript) else target, "id", None)


class _Hooking(ast.NodeTransformer):
    def __init__(self, hooks: dict[ast.expr, list[tuple[Any, ...]]]) -> None:
        """For an expression, the name and the further arguments of each hook that it passes through."""
        self._hooks = hooks

    def visit(self, node: Any) -> Any:
        if not isinstance(node, SCOPES):
            self.generic_visit(node)
        for name, *arguments in () if isinstance(node, ast.Constant) else dict.fromkeys(self._hooks.get(node, ())):
            node = hook(name, node, node, *map(constant, arguments))
        return node
