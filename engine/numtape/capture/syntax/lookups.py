"""Tells, from the source, a dict that is a table or a tally from one that may be a cache of results."""

import ast
import enum
import functools
import linecache

from numtape.capture.syntax.nodes import last_name, loaded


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
