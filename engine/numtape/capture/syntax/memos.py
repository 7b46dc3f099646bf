"""Finds where a function asks whether it has been at this point before, to spare itself a computation:

    if not np.array_equal(x, self.x):
        self.x, self.y = x.copy(), f(x)

Nothing at run time tells that from a test for a stall or a change, which must keep its answer. So it is recognised in
the source, with the methods and helpers that it calls. A hook makes it miss while the point is being differentiated.
"""

import ast
import enum
import functools
import itertools
import linecache
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from numtape.capture.syntax.expressions import operator_of
from numtape.capture.syntax.nodes import (
    LOOPS,
    SCOPES,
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
from numtape.capture.syntax.source import Definition

_COMPARERS = ("array_equal", "array_equiv", "allclose", "isclose", "equal", "not_equal")
#: A point that may be further from the last than this belongs to a dead band, and not to a cache.
_WIDEST_TOLERANCE = 1e-5

Span = tuple[int | None, ...]


def mark_memos(definition: Definition) -> None:
    """Rewrite the function in place."""
    if any(map(_operands, own(definition.node.body))):
        spans = _last_points(definition.relatives, definition.owner is not None)
        _Parting(spans).visit(ast.Module(definition.node.body, []))


class _Function:
    def __init__(self, node: ast.FunctionDef, is_method: bool) -> None:
        self.node = node
        self.nodes = own(node.body)
        parameters = [x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)]
        shared = {name for x in self.nodes if isinstance(x, ast.Global | ast.Nonlocal) for name in x.names}
        loops = [x for x in self.nodes if isinstance(x, ast.For | ast.comprehension)]
        self.locals = {*parameters, *bound(node.body), *bound([x.target for x in loops])} - shared
        # A mutable default is where a cache lives, and no argument.
        positional = [*node.args.posonlyargs, *node.args.args]
        defaults = zip(reversed(positional), reversed(node.args.defaults), strict=False)
        self.locals -= {x.arg for x, default in defaults if isinstance(default, ast.List | ast.Dict)}
        self._parameters = (set(parameters) & self.locals) - {"self", "cls", *parameters[:1] * is_method}
        #: What is assigned to each local variable.
        self.values: dict[str, list[ast.expr]] = {}
        for target, value in (*_assignments(self.nodes), *(pair for x in loops for pair in _items(x.target, x.iter))):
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
            case ast.Subscript(holder, ast.Constant(int(position))) if name := self.place(holder):
                return f"{name}[{position}]"
            case ast.Subscript(holder, ast.Slice() | ast.Constant()):
                return self.place(holder)
            case ast.Name(name) if name not in self.locals:
                return name
            case ast.Name(name, ast.Load()) if len(values := self.values.get(name, [])) == 1:
                is_circular = any(last_name(x) == name and isinstance(x, ast.Name) for x in self.expanded(values[0]))
                return None if is_circular else self.place(values[0])
        return None

    def reads(self, node: ast.AST, places: set[str]) -> list[ast.expr]:
        """The parts of an expression that read one of these places."""
        return [x for x in self.expanded(node) if isinstance(x, ast.expr) and self.place(x) in places]

    def sides(self, node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
        """If it compares a place with something that follows from the arguments, these two."""
        for kept, given in itertools.permutations(_operands(node), 2):
            if self.place(kept) is not None and self.roots(given):
                yield kept, given


class _Parting(ast.NodeTransformer):
    def __init__(self, spans: set[Span]) -> None:
        self._spans = spans

    def visit(self, node: ast.AST) -> Any:
        operands = _operands(node)
        if isinstance(node, SCOPES) or not any(_span(x) in self._spans for x in operands):
            return node if isinstance(node, SCOPES) else self.generic_visit(node)
        remembered = constant(int(_span(operands[1]) in self._spans))
        pair = ast.Starred(hook("apart", node, *operands, remembered), ast.Load())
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


class _Store(NamedTuple):
    holder: _Function
    place: str
    #: None for a deletion.
    value: ast.expr | None


class _Decision(NamedTuple):
    test: ast.expr
    #: What runs if it holds, and otherwise. One that follows an early return belongs to the other side.
    sides: tuple[list[ast.stmt], list[ast.stmt]]


@functools.lru_cache(maxsize=64)
def _last_points(relatives: tuple[ast.FunctionDef, ...], are_methods: bool) -> set[Span]:
    """Where these functions read a remembered point, in a test that decides whether a result is computed again."""
    family = _Family([_Function(node, are_methods) for node in relatives])
    found = set()
    for function in family.functions:
        for decision in _decisions(function, function.node.body):
            asked = list(family.with_helpers(function, function.expanded(decision.test)))
            comparisons = [(holder, kept, given) for holder, node in asked for kept, given in holder.sides(node)]
            if not comparisons or not all(_is_tight(node) for _, node in asked):
                continue
            stores = family.stores(function, function.node.body)
            points = {x.place for x in stores if x.value is not None and x.holder.roots(x.value)}
            points &= {holder.place(kept) for holder, kept, _ in comparisons}
            compared = function.roots(decision.test)
            orders = itertools.permutations(decision.sides)
            if points and any(family.is_a_cache(function, miss, hit, points, compared) for miss, hit in orders):
                found |= {_span(kept) for holder, kept, _ in comparisons if holder.place(kept) in points}
    return found


def _decisions(function: _Function, statements: list[ast.stmt], after: Sequence[ast.stmt] = ()) -> Iterator[_Decision]:
    """Each `if` outside any loop, whose last point would be that of its last step. A search of a history counts."""
    for position, statement in enumerate(statements):
        rest = [*statements[position + 1 :], *after]
        if isinstance(statement, ast.If):
            sides = [statement.body, statement.orelse]
            if any(ends := [bool(side) and isinstance(side[-1], ast.Return) for side in sides]):
                sides = [side if does_end else [*side, *rest] for side, does_end in zip(sides, ends, strict=True)]
            yield _Decision(statement.test, (sides[0], sides[1]))
        is_search = isinstance(statement, ast.For) and function.place(statement.iter) is not None
        if is_search or not isinstance(statement, LOOPS):
            for holder, field in blocks(statement):
                yield from _decisions(function, getattr(holder, field), rest)


class _Family:
    """The methods of a class, or the functions of a file."""

    def __init__(self, functions: list[_Function]) -> None:
        self.functions = functions
        self._by_name = {function.node.name: function for function in functions}

    def with_helpers(self, function: _Function, nodes: list[ast.AST]) -> Iterator[tuple[_Function, ast.AST]]:
        yield from ((function, node) for node in nodes)
        for node in nodes:
            if isinstance(node, ast.Call) and (helper := self._by_name.get(last_name(node.func) or "")):
                yield from ((helper, part) for part in helper.nodes)

    def stores(self, function: _Function, statements: list[ast.stmt]) -> list[_Store]:
        """Apart from updates such as `+=`, which a cache makes only to count."""
        return [
            _Store(holder, place, part)
            for holder, node in self.with_helpers(function, own(statements))
            for target, value in _changes(node)
            if (name := holder.place(target))
            for place, part in _parts(name, value)
        ]

    def is_a_cache(
        self, function: _Function, miss: list[ast.stmt], hit: list[ast.stmt], points: set[str], compared: set[str]
    ) -> bool:
        """Whether taking the first side in place of the second would only compute what is stored already."""
        stores = [x for x in self.stores(function, miss) if x.place not in points]
        results = {x.place for x in stores if self._is_a_result(x, points)}
        updated = {function.place(x.target) for x in own(hit) if isinstance(x, ast.AugAssign)}
        if not results or self.stores(function, hit) or updated & {x.place for x in stores}:
            return False
        returned = [x.value for x in statements_in(hit) if isinstance(x, ast.Return) and x.value is not None]
        if not all(function.reads(value, results) for value in returned):
            return False
        moves = [x.lineno for x, _ in _assignments(own(miss)) if function.place(x) in points]
        for value in (x.value for x in stores if x.holder is function and x.value is not None):
            uses_the_last_point = any(x.lineno <= min(moves, default=x.lineno) for x in function.reads(value, points))
            if uses_the_last_point or not function.roots(value) <= compared:  # as a slope does, or a held sample
                return False
        return True

    def _is_a_result(self, store: _Store, points: set[str]) -> bool:
        """Whether it follows from the point, or else marks something as stale that is computed where that is tested."""
        holder, value = store.holder, store.value
        if value is None:
            return True
        if not isinstance(value, ast.Constant):
            calls = [last_name(x.func) for x in holder.expanded(value) if isinstance(x, ast.Call)]
            return bool(holder.roots(value) or holder.reads(value, points) or self._by_name.keys() & calls)
        return any(
            not isinstance(x.value, ast.Constant)
            for function in self.functions
            if function is not holder or value.value is None
            for decision in _decisions(function, function.node.body)
            if function.reads(decision.test, {store.place})
            for side in decision.sides
            for x in self.stores(function, side)
        )


def _changes(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr | None]]:
    yield from _assignments([node])
    match node:
        case ast.Delete(targets):
            yield from ((target, None) for target in targets)
        case ast.Call(ast.Attribute(holder, "update"), [], keywords):
            yield from ((ast.Attribute(holder, x.arg, ast.Store()), x.value) for x in keywords if x.arg)
        case ast.Call(ast.Attribute(holder, "pop"), [ast.Constant(str(name)), *_]):
            yield ast.Attribute(holder, name, ast.Store()), None
        case ast.Call(ast.Attribute(holder, "append"), [ast.Tuple() as entry]):
            yield holder, entry


def _parts(place: str, value: ast.expr | None) -> list[tuple[str, ast.expr | None]]:
    """A tuple may hold the point and the result."""
    items = value.elts if isinstance(value, ast.Tuple) else []
    return [(place, value), *((f"{place}[{number}]", item) for number, item in enumerate(items))]


def _items(target: ast.expr, iterable: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each variable of a loop, with what stands for the place that its values come from."""
    if not isinstance(target, ast.Tuple):
        yield target, iterable
    elif isinstance(iterable, ast.Call) and last_name(iterable.func) == "zip":
        yield from zip(target.elts, iterable.args, strict=False)
    else:
        yield from ((x, _item(iterable, n)) for n, x in enumerate(target.elts))


def _item(sequence: ast.expr, position: int) -> ast.expr:
    return at(ast.Subscript(sequence, constant(position), ast.Load()), sequence)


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
        items = value.elts if isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts) else None
        for position, part in enumerate(target.elts):
            yield from paired(part, items[position] if items else _item(value, position))

    for node in nodes:
        if isinstance(node, ast.Assign):
            yield from (pair for target in node.targets for pair in paired(target, node.value))
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr) and node.value is not None:
            yield node.target, node.value


def _span(node: ast.expr) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


# The source also tells a dict that is a table or a tally from one that may be a cache of results.


class Role(enum.Enum):
    #: Nothing in the file stores to it, but for constant keys.
    TABLE = enum.auto()
    #: Its entries build on their earlier values.
    TALLY = enum.auto()
    UNKNOWN = enum.auto()


@functools.lru_cache(maxsize=256)
def role_at(file: str, line: int) -> Role:
    """Of the dict that this line looks into, going by what its file does under that name."""
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:
        return Role.UNKNOWN
    lookups = [node for node in nodes if getattr(node, "lineno", None) == line and _asked(node)]
    asked = {_asked(x) for x in lookups if not (isinstance(x, ast.Subscript) and isinstance(x.slice, ast.Constant))}
    entries = {(last_name(x.targets[0]), _asked(x.value)) for x in nodes if isinstance(x, ast.Assign)}
    tallies = {_tallied(node, entries) for node in nodes} - {None}
    if asked & tallies:
        return Role.TALLY
    filled = set(map(_filled, nodes)) - tallies - {None}
    # A parameter is another name for a dict that may be filled elsewhere.
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)} if filled else set()
    return Role.TABLE if asked.isdisjoint(filled) and not asked <= parameters else Role.UNKNOWN


def _asked(node: ast.AST) -> str | None:
    match node:
        case ast.Compare(_, [ast.In() | ast.NotIn()], [ast.Call(ast.Attribute(holder, "keys"))] | [holder]):
            return last_name(holder)
        case ast.Call(ast.Attribute(holder, "get" | "setdefault")) | ast.Subscript(holder):
            return last_name(holder)
    return None


def _filled(node: ast.AST) -> str | None:
    match node:
        case ast.Subscript(holder, key, ast.Store()) if not isinstance(key, ast.Constant):
            return last_name(holder)
        case ast.Call(ast.Attribute(holder, "setdefault" | "update" | "__setitem__")):
            return last_name(holder)
    return None


def _tallied(node: ast.AST, entries: set[tuple[str | None, str | None]]) -> str | None:
    """The dict in which it builds on an entry's earlier value. `entries` pairs variables with the dicts they read."""
    match node:
        case ast.AugAssign(entry) | ast.Call(ast.Attribute(entry, "append" | "add")):
            return _asked(entry)
        case ast.Assign([ast.Subscript(holder, key)], ast.BinOp() as value):
            lookups = [x for x in ast.walk(value) if _asked(x) == last_name(holder)]
            keys = [x.slice if isinstance(x, ast.Subscript) else getattr(x, "args", [x])[0] for x in lookups]
            is_named = any((name, last_name(holder)) in entries for name in loaded([value]))
            return last_name(holder) if is_named or ast.dump(key) in map(ast.dump, keys) else None
    return None
