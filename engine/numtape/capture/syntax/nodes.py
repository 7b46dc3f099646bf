"""Small questions about syntax trees, and small ways to build them."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

N = TypeVar("N", bound=ast.AST)

#: Stands for the module of hooks until the code is compiled. As a constant it shows in no namespace.
HOOKS = "\0hooks"

#: The target of every `for`, whose body starts by assigning it to the user's.
ITEM = ".item"

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
LOOPS = (ast.For, ast.While)
_ENDS = (ast.Name, ast.Constant, *SCOPES)


def at(node: N, place: ast.AST) -> N:
    """Its parts get the place too, when the whole is compiled."""
    return ast.copy_location(node, place)


def hook(name: str, place: ast.AST, *args: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(hook_attribute(name), list(args), []), place)


def is_hook(node: ast.Call) -> bool:
    holder = getattr(node.func, "value", None)
    return isinstance(holder, ast.Constant) and holder.value == HOOKS


def hook_attribute(path: str) -> ast.expr:
    node: ast.expr = ast.Constant(HOOKS)
    for name in path.split("."):
        node = ast.Attribute(node, name, ast.Load())
    return node


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def constant(value: Any) -> ast.Constant:
    return ast.Constant(value)


def assign(name: str, value: ast.expr, place: ast.AST) -> ast.Assign:
    return at(ast.Assign([ast.Name(name, ast.Store())], value), place)


def _parameters(names: Iterable[str]) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(value: ast.expr, *parameters: str) -> ast.Lambda:
    return ast.copy_location(ast.Lambda(_parameters(parameters), value), value)


def define(name: str, parameters: Iterable[str], body: list[ast.stmt], place: ast.AST) -> ast.FunctionDef:
    node = ast.parse("def f(): pass").body[0]  # its other fields vary with the version of Python
    assert isinstance(node, ast.FunctionDef)
    node.name, node.args, node.body = name, _parameters(parameters), body or [ast.Pass()]
    return ast.copy_location(node, place)


def own(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """The nodes and all that is under them, except inside other functions and classes."""
    found: list[ast.AST] = []
    _gather(nodes, found)
    return found


def _gather(nodes: Iterable[Any], found: list[ast.AST]) -> None:
    """Most of a first call would be spent in `ast.iter_child_nodes`."""
    for node in nodes:
        if type(node) is list:
            _gather(node, found)
        elif isinstance(node, ast.AST):
            found.append(node)
            if not isinstance(node, _ENDS):
                _gather([getattr(node, field, None) for field in node._fields], found)


def statements_in(nodes: Iterable[ast.stmt]) -> list[ast.stmt]:
    """The statements among `own(nodes)`."""
    return [x for node in nodes for x in (node, *(y for b in blocks(node) for y in statements_in(getattr(*b))))]


def blocks(statement: ast.stmt) -> Iterator[tuple[ast.AST, str]]:
    """Each list of statements directly inside this one, as its holder and the name of the field."""
    if not isinstance(statement, SCOPES):
        for holder in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            yield from ((holder, field) for field in ("body", "orelse", "finalbody") if hasattr(holder, field))


def bound(nodes: Sequence[ast.AST]) -> list[str]:
    """The variables that these nodes bind or delete, in order."""
    nodes = own(nodes)
    private = {x for node in nodes if isinstance(node, ast.comprehension) for x in ast.walk(node.target)}
    names = []
    for node in nodes:
        if isinstance(node, ast.expr) and not isinstance(node, ast.Name):
            continue
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) if node not in private:
                names.append(name)
            case ast.alias(name, asname):
                names.append(asname or name.partition(".")[0])
            case ast.MatchMapping(rest=str(name)):
                names.append(name)
            case _ if isinstance(node, (*SCOPES, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
                names += filter(None, [getattr(node, "name", None)])
    return [name for name in dict.fromkeys(names) if name != ITEM]


def loaded(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these nodes may read, inside other functions too."""
    names = (x for node in nodes for x in ast.walk(node) if isinstance(x, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def free(closure: ast.AST) -> set[str]:
    """The variables that a nested function or class may take from around it."""
    shared = {name for node in ast.walk(closure) if isinstance(node, ast.Nonlocal) for name in node.names}
    if not isinstance(closure, ast.FunctionDef | ast.Lambda):
        return loaded([closure]) | shared
    body = closure.body if isinstance(closure.body, list) else [closure.body]
    parameters = [x.arg for x in ast.walk(closure.args) if isinstance(x, ast.arg)]
    return loaded(body) - {*parameters, *bound(body)} | shared


def last_name(node: ast.AST) -> str | None:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None


def mangled(name: str, owner: str | None) -> str:
    is_private = name.startswith("__") and not name.endswith("__")
    return f"_{owner.lstrip('_')}{name}" if is_private and owner and owner.lstrip("_") else name
