"""Finds where a function asks a cache of its own whether it has been at this point before.

Nothing at run time tells such a question from any other comparison, which must keep its answer. So two forms are
recognised in the source, with the methods and helpers that they call:

    if not np.array_equal(x, self.x):        if key not in self.results:
        self.x, self.y = x.copy(), f(x)          self.results[key] = f(x)

Their hooks make the cache miss while the point is being differentiated.
"""

import ast
import copy
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from numtape.transforms.capture.syntax.expressions import operator_of
from numtape.transforms.capture.syntax.nodes import (
    LOOPS,
    at,
    blocks,
    bound,
    constant,
    hook,
    last_name,
    loaded,
    own,
    statements_in,
)
from numtape.transforms.capture.syntax.source import Definition

_COMPARERS = ("array_equal", "array_equiv", "allclose", "isclose", "equal", "not_equal")
#: A point that may be further from the last than this belongs to a dead band, and not to a cache.
_WIDEST_TOLERANCE = 1e-5

Span = tuple[int | None, ...]


def mark_memos(definition: Definition) -> None:
    """Rewrite the function in place."""
    function = _Function(definition.node)
    function.node.body = function.with_forgetting(function.node.body)
    if any(True for node in own(function.node.body) for _ in function.sides(node)):
        _Parting(function, _last_points(definition.relatives)).visit(ast.Module(function.node.body, []))


class _Function:
    def __init__(self, node: ast.FunctionDef) -> None:
        self.node = node
        self.nodes = own(node.body)
        parameters = [x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)]
        shared = {name for x in self.nodes if isinstance(x, ast.Global | ast.Nonlocal) for name in x.names}
        self.locals = {*parameters, *bound(node.body)} - shared
        self._parameters = set(parameters) - {"self", "cls"}
        #: What is assigned to each local variable.
        self.values: dict[str, list[ast.expr]] = {}
        for target, value in _assignments(self.nodes):
            for name in set(bound([target])) & self.locals:
                self.values.setdefault(name, []).append(value)

    def expanded(self, node: ast.AST) -> list[ast.AST]:
        """The nodes of an expression, and of all that its variables are assigned."""
        found, seen = own([node]), set()
        for part in found:
            if isinstance(part, ast.Name) and part.id not in seen:
                seen.add(part.id)
                found += own(self.values.get(part.id, []))
        return found

    def roots(self, node: ast.AST) -> set[str]:
        """The parameters that an expression is computed from."""
        return {x.id for x in self.expanded(node) if isinstance(x, ast.Name)} & self._parameters

    def place(self, node: ast.AST) -> str | None:
        """The last name in an expression that only reads something which outlives the call."""
        match node:
            case ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
                return name
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(name), *_]):
                return str(name)
            case ast.Call(ast.Attribute(_, "get"), [ast.Constant(str(name)), *_]):
                return name
            case ast.Subscript(ast.Name(name), ast.Constant(int(position))):
                return f"{name}[{position}]"
            case ast.Subscript(holder, ast.Slice() | ast.Constant()):
                return self.place(holder)
            case ast.Name(name) if name not in self.locals:
                return name
            case ast.Name(name) if len(values := self.values.get(name, [])) == 1 and name not in loaded(values):
                return (
                    None
                    if isinstance(node.ctx, ast.Store) or isinstance(values[0], ast.Name)
                    else self.place(values[0])
                )
        return None

    def sides(self, node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
        """If it compares a place with something that follows from the arguments, these two."""
        for kept, given in itertools.permutations(_operands(node), 2):
            if self.place(kept) is not None and self.roots(given):
                yield kept, given

    # Dicts of results

    def with_forgetting(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for position, statement in enumerate(statements):
            for memo, key in self._lookups(statement):
                if self._is_memo(memo, key, statements[position:]):
                    done.append(at(ast.Expr(hook("forgetting", key, *copy.deepcopy([memo, key]))), key))
            for holder, field in blocks(statement):
                setattr(holder, field, self.with_forgetting(getattr(holder, field)))
            done.append(statement)
        return done

    def _lookups(self, statement: ast.stmt) -> Iterator[tuple[ast.expr, ast.expr]]:
        tried = statement.body[0] if isinstance(statement, ast.Try) else None
        head = getattr(tried or statement, "test" if isinstance(statement, ast.If) else "value", None)
        for node in own([head] if head else []):
            match node:
                case ast.Compare(key, [ast.In() | ast.NotIn()], [memo]) | ast.Call(
                    ast.Attribute(memo, "get"), [key, *_]
                ):
                    yield memo, key
                case ast.Call(ast.Attribute(memo, "setdefault"), [key, _]):
                    yield memo, key
                case ast.Subscript(memo, key) if tried:
                    yield memo, key

    def _is_memo(self, memo: ast.expr, key: ast.expr, following: list[ast.stmt]) -> bool:
        """Whether the entry is then set, and to a function of its key. A tally or a list for each key is not."""
        entry, roots = (ast.unparse(memo), ast.unparse(key)), self.roots(key)

        defaulting = f"{entry[0]}.setdefault", entry[1]

        def is_entry(node: ast.AST) -> bool:
            return isinstance(node, ast.Subscript) and (ast.unparse(node.value), ast.unparse(node.slice)) == entry

        is_local = isinstance(memo, ast.Name) and memo.id in self.values and self.place(memo) is None
        if is_local or not roots or any(isinstance(x, ast.NamedExpr) for x in own([memo, key])):
            return False
        values = [value for target, value in _assignments(own(following)) if is_entry(target)]
        calls = [x for x in own(following) if isinstance(x, ast.Call) and len(x.args) == 2]
        values += [x.args[1] for x in calls if (ast.unparse(x.func), ast.unparse(x.args[0])) == defaulting]
        is_updated = any(isinstance(x, ast.AugAssign) and is_entry(x.target) for x in self.nodes)
        is_tally = any(entry[0] == ast.unparse(x) for x in own(values) if isinstance(x, ast.expr))
        is_computed = all(roots & self.roots(x) and self.roots(x) <= roots | {entry[0]} for x in values)
        return bool(values) and is_computed and not (is_updated or is_tally)


class _Parting(ast.NodeTransformer):
    def __init__(self, function: _Function, spans: set[Span]) -> None:
        self._kept = {node: kept for node in function.nodes for kept, _ in function.sides(node) if _span(kept) in spans}

    def visit(self, node: ast.AST) -> Any:
        if node not in self._kept:
            return self.generic_visit(node)
        a, b = _operands(node)
        pair = ast.Starred(hook("apart", node, a, b, constant(int(b is self._kept[node]))), ast.Load())
        if isinstance(node, ast.Call):
            return at(ast.Call(node.func, [at(pair, node), *node.args[2:]], node.keywords), node)
        op = node.op if isinstance(node, ast.BinOp) else node.ops[0]  # type: ignore[attr-defined]
        return hook("binary", node, operator_of(op), at(pair, node))


def _operands(node: ast.AST) -> list[ast.expr]:
    """The two that it compares, if it does."""
    match node:
        case ast.Compare(a, [ast.Eq() | ast.NotEq()], [b]) | ast.BinOp(a, ast.Sub(), b):
            return [a, b]
        case ast.Call(function, [a, b, *_]) if last_name(function) in _COMPARERS:
            return [a, b]
    return []


@functools.lru_cache(maxsize=64)
def _last_points(relatives: tuple[ast.FunctionDef, ...]) -> set[Span]:
    """Where these functions read a remembered point, in a test that decides whether a result is computed again."""
    functions = list(map(_Function, relatives))
    by_name = {function.node.name: function for function in functions}
    found = set()
    for function in functions:
        for test, controlled, scope in _decisions(function.node.body, function.node.body):
            asked = list(_with_helpers(function, function.expanded(test), by_name))
            if not all(_is_tight(node) for _, node in asked):
                continue
            results = {place for place, _ in _stores(function, controlled, by_name)}
            points = {place for place, is_given in _stores(function, scope, by_name) if is_given}
            for holder, node in asked:
                for kept, _ in holder.sides(node):
                    if (place := holder.place(kept)) in points and results - {place}:
                        found.add(_span(kept))
    return found


def _decisions(
    statements: list[ast.stmt], scope: list[ast.stmt]
) -> Iterator[tuple[ast.expr, list[ast.stmt], list[ast.stmt]]]:
    """The test of each `if` outside any loop, whose last point would be that of its last step, and what it controls."""
    for position, statement in enumerate(statements):
        if isinstance(statement, ast.If):
            may_return = any(isinstance(x, ast.Return) for x in statements_in([statement]))
            yield statement.test, [statement, *(statements[position + 1 :] if may_return else ())], scope
        for holder, field in () if isinstance(statement, LOOPS) else blocks(statement):
            yield from _decisions(getattr(holder, field), scope)


def _with_helpers(
    function: _Function, nodes: list[ast.AST], by_name: dict[str, _Function]
) -> Iterator[tuple[_Function, ast.AST]]:
    yield from ((function, node) for node in nodes)
    for node in nodes:
        if isinstance(node, ast.Call) and (helper := by_name.get(last_name(node.func) or "")):
            yield from ((helper, part) for part in helper.nodes)


def _stores(
    function: _Function, statements: list[ast.stmt], by_name: dict[str, _Function]
) -> Iterator[tuple[str, bool]]:
    """The places that get a value computed from the arguments, or else a constant as a stale result does."""
    for holder, node in _with_helpers(function, own(statements), by_name):
        pairs = list(_assignments([node]))
        if isinstance(node, ast.Call) and last_name(node.func) == "update":
            pairs += [(ast.Attribute(node, x.arg, ast.Store()), x.value) for x in node.keywords if x.arg]
        for target, value in pairs:
            reads_a_place = any(isinstance(x, ast.Call) for x in holder.expanded(value))
            if (place := holder.place(target)) and (
                holder.roots(value) or reads_a_place or isinstance(value, ast.Constant)
            ):
                yield place, bool(holder.roots(value))
                if isinstance(value, ast.Tuple):  # the point and the result in one
                    yield from ((f"{place}[{n}]", bool(holder.roots(x))) for n, x in enumerate(value.elts))


def _is_tight(node: ast.AST) -> bool:
    """False if it lets a difference be large."""
    bounds: list[ast.expr] = []
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
        sides = [node.left, *node.comparators]
        bounds = [x for x in sides if not any(isinstance(y, ast.Sub) for y in own([x]))]
        is_distance = any(last_name(x) in ("abs", "norm", "fabs") or isinstance(x, ast.Pow) for x in own(sides))
        if len(bounds) < len(sides) and not is_distance:
            return False
        bounds = bounds if len(bounds) < len(sides) else []
    elif isinstance(node, ast.Call) and last_name(node.func) in _COMPARERS:
        bounds = [*node.args[2:], *(x.value for x in node.keywords if "tol" in (x.arg or ""))]
    return all(map(_is_tolerance, bounds))


def _is_tolerance(node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float) and node.value <= _WIDEST_TOLERANCE
    return any(word in ast.unparse(node).lower() for word in ("tol", "eps"))


def _assignments(nodes: Sequence[ast.AST]) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each single target, with as little of the value as is known to go there."""

    def paired(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
        if not isinstance(target, ast.Tuple | ast.List):
            yield target, value
            return
        fits = isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts)
        for position, part in enumerate(target.elts):
            yield from paired(part, value.elts[position] if fits else value)  # type: ignore[attr-defined]

    for node in nodes:
        if isinstance(node, ast.Assign):
            yield from (pair for target in node.targets for pair in paired(target, node.value))
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr) and node.value is not None:
            yield node.target, node.value


def _span(node: ast.expr) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
