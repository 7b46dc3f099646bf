"""Marks the loops that may search, for an eager run. Their floats are Python's, so no tape would show that."""

import ast
from collections import defaultdict
from typing import Any

from numtape.analysis.flows import flood
from numtape.capture.syntax.nodes import SCOPES, blocks, constant, hook, own

_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
#: A variable's name, or a comparison.
_Item = str | ast.Compare


def mark_searches(function: ast.FunctionDef) -> None:
    """In place. A loop may search if one of its comparisons decides a guess, which it goes on to compare.

    The operands of that comparison get a hook, and so does each later read of a variable that follows from the guess.
    """
    nodes = own(function.body)
    hooks: defaultdict[ast.expr, list[tuple[Any, ...]]] = defaultdict(list)
    for loop in (node for node in nodes if isinstance(node, ast.For | ast.While)):
        flows = _Flows(loop)
        for comparison in flows.comparisons:
            if not (found := flows.found_by(comparison)):
                continue
            place = function.lineno, nodes.index(comparison)
            for operand in (comparison.left, *comparison.comparators):
                hooks[operand].append(("compared", place))
            for read in _later_reads(loop, nodes):
                hooks[read] += [("searched", place, loop.lineno)] if read.id in found else []
    if hooks:
        function.body = _Hooking(hooks).visit(ast.Module(function.body, [])).body


def _later_reads(loop: ast.For | ast.While, nodes: list[ast.AST]) -> list[ast.Name]:
    returned = own([node for node in own(loop.body) if isinstance(node, ast.Return)])
    later = nodes[nodes.index(loop) + len(own([loop])) :]
    return [node for node in (*returned, *later) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]


class _Flows:
    """Between the variables and the comparisons of a loop."""

    def __init__(self, loop: ast.For | ast.While) -> None:
        self.comparisons = [item for item in _items(loop) if isinstance(item, ast.Compare)]
        #: For each item, those that are computed from it, and those that are assigned under it.
        self._users: defaultdict[_Item, list[_Item]] = defaultdict(list)
        self._controlled: defaultdict[_Item, list[_Item]] = defaultdict(list)
        self._guesses: list[_Item] = []
        branches = (node for node in own(loop.body) if isinstance(node, ast.If))
        self._visit(loop, _items(*(x.test for x in branches if isinstance(x.body[-1], ast.Break | ast.Return))))
        for comparison in self.comparisons:
            for source in _items(comparison.left, *comparison.comparators):
                self._users[source].append(comparison)

    def _visit(self, statement: ast.stmt, conditions: list[_Item]) -> None:
        if isinstance(statement, ast.If | ast.While):
            conditions = conditions + _items(statement.test)
        elif isinstance(statement, ast.Assign | ast.AugAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            assigned = [name for name in map(_variable, own(targets)) if name]
            self._guesses += assigned if _guesses(statement) else []
            for edges, sources in ((self._users, _items(statement)), (self._controlled, conditions)):
                for source in sources:
                    edges[source] += assigned
        for holder, field in blocks(statement):
            for inner in getattr(holder, field):
                self._visit(inner, conditions)

    def _after(self, item: _Item) -> dict[_Item, None]:
        return flood([item], lambda x: self._users[x] + self._controlled[x])

    def found_by(self, comparison: ast.Compare) -> dict[_Item, None]:
        """The guesses that it both decides and reads, and what is computed from them."""
        decided = self._after(comparison)
        guesses = [x for x in dict.fromkeys(self._guesses) if x in decided and comparison in self._after(x)]
        return flood(guesses, lambda x: [user for user in self._users[x] if isinstance(user, str)])


def _items(*parts: ast.AST) -> list[_Item]:
    """Those that these nodes read."""
    found: list[_Item] = []
    for node in own(parts):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            found.append(node.id)
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERS):
            found.append(node)
    return found


def _guesses(statement: ast.Assign | ast.AugAssign) -> bool:
    """Whether it does more than hand a value on, or rescale one as a line search does its step."""
    match statement:
        case ast.AugAssign(_, op):
            return not isinstance(op, ast.Mult | ast.Div)
        case ast.Assign([ast.Name(name)], ast.BinOp(left, ast.Mult() | ast.Div(), right)):
            return name not in (getattr(left, "id", None), getattr(right, "id", None))
    return any(isinstance(node, ast.BinOp | ast.Call) for node in own([statement.value]))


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
