"""The further rewriting for a function that is being traced: control flow, and what could be a side effect.

The body of each loop and each branch becomes a function that shares the variables of the whole.
A hook then runs it as Python would, or traces it once.
"""

import ast
import itertools
from collections.abc import Sequence
from typing import Any

from numtape.capture.syntax import jumps
from numtape.capture.syntax.expressions import OPERATORS, Expressions
from numtape.capture.syntax.nodes import (
    ITEM,
    at,
    bound,
    constant,
    define,
    hook,
    hook_attribute,
    is_hook,
    last_name,
    load,
    loaded,
    mangled,
    own,
    thunk,
)
from numtape.capture.syntax.source import Definition
from numtape.capture.syntax.variables import CHECKS, Liveness, flag_bindings

#: These statements bind names that are no expressions.
_OTHER_BINDERS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Match, ast.Try)
_NEED_THE_FRAME = {"locals", "vars", "eval", "exec"}
#: A comprehension that is handed straight to a function of one of these names may become a loop.
_REDUCTIONS = {
    *("sum", "prod", "max", "min", "any", "all", "mean"),
    *("array", "asarray", "stack", "concatenate", "hstack", "vstack"),
}


class Effects(Expressions):
    """For any traced function, even one whose statements must stay as they are."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        nodes = list(own(definition.node.body))
        self.globals = [name for node in nodes if isinstance(node, ast.Global) for name in node.names]
        self.nonlocals = [name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names]
        self._private = {x for node in nodes if isinstance(node, ast.comprehension) for x in ast.walk(node.target)}
        stores = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
        self._with_attributes = loaded(node.value for node in stores)

    # Global and nonlocal names

    def _is_shared(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id in self.globals + self.nonlocals and node not in self._private

    def _holder(self, name: ast.Name) -> tuple[ast.expr, ast.expr]:
        return hook("Shared", name, thunk(at(load(name.id), name))), constant(mangled(name.id, self.owner))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load) or not self._is_shared(node):
            return node
        return at(ast.Subscript(*self._holder(node), node.ctx), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        if isinstance(node.target, ast.Name) and self._is_shared(node.target):
            return self.update(*self._holder(node.target), node)
        return super().visit_AugAssign(node)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        node.value = self.visit(node.value)
        if not self._is_shared(node.target):
            return node
        holder, key = self._holder(node.target)
        return at(ast.Call(ast.Attribute(holder, "assigned", ast.Load()), [key, node.value], []), node)

    def visit(self, node: ast.AST) -> Any:
        if not (self.globals or self.nonlocals) or not isinstance(node, _OTHER_BINDERS):
            return super().visit(node)
        parts = [case.pattern for case in node.cases] if isinstance(node, ast.Match) else [node]
        names = [x.name for x in node.handlers] if isinstance(node, ast.Try) else bound(parts)
        shared = [name for name in names if name in self.globals + self.nonlocals]
        visited = super().visit(node)
        notices = [at(ast.Expr(hook("binding", node, constant(name))), node) for name in shared]
        return notices + (visited if isinstance(visited, list) else [visited])

    # Other effects

    def _new_container(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node, ast.Dict):
            node.values = [x if key else hook("unpack", x, x) for key, x in zip(node.keys, node.values, strict=True)]
        return hook("made", node, node) if isinstance(getattr(node, "ctx", ast.Load()), ast.Load) else node

    visit_List = visit_Dict = visit_Set = _new_container
    visit_ListComp = visit_DictComp = visit_SetComp = visit_GeneratorExp = _new_container

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:  # type: ignore[override]
        """A new function may be given attributes, as an event of `solve_ivp` is."""
        if node.decorator_list or node.name not in self._with_attributes:
            return self._function(node)
        return [self._function(node), at(ast.Expr(hook("made", node, load(node.name))), node)]

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        if isinstance(node.value, ast.Lambda) and not self._with_attributes.isdisjoint(bound(node.targets)):
            node.value = hook("made", node.value, node.value)
        return super().visit_Assign(node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        values: list[ast.expr] = []
        return hook("formatted", node, constant(self._template(node, values)), *values)

    def _template(self, node: Any, values: list[ast.expr]) -> str:
        """As `str.format` takes it. The expressions in it are added to `values`."""
        pieces = []
        for part in node.values:
            if isinstance(part, ast.Constant):
                pieces.append(str(part.value).replace("{", "{{").replace("}", "}}"))
                continue
            values.append(self.visit(part.value))
            conversion = "" if part.conversion < 0 else f"!{chr(part.conversion)}"
            pieces.append(f"{{{conversion}:{self._template(part.format_spec, values) if part.format_spec else ''}}}")
        return "".join(pieces)

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        self.generic_visit(node)
        node.exc = node.exc and hook("raising", node, node.exc)
        return node

    def visit_Try(self, node: ast.Try | ast.TryStar) -> ast.stmt:
        self.generic_visit(node)
        node.body = [at(ast.With([ast.withitem(hook("Trying", node))], node.body), node)]
        return node

    visit_TryStar = visit_Try

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        node.subject = hook("matching", node.subject, node.subject)
        return node


class Control(Effects):
    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._stops = jumps.lower_jumps(definition.node)
        flag_bindings(definition.node)
        self._live = Liveness(definition.node, self._stops).of
        self._numbers = itertools.count()

    @staticmethod
    def applies(function: ast.FunctionDef) -> bool:
        is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own(function.body))
        return not is_generator and jumps.can_lower(function) and not loaded(function.body) & _NEED_THE_FRAME

    def function_body(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        # An annotation makes a name local without binding it.
        names = [name for name in bound(statements) if name not in self.globals + self.nonlocals]
        local = [ast.AnnAssign(ast.Name(name, ast.Store()), constant(None), None, 1) for name in names]
        return [*self._declarations(self.nonlocals), *local, *self._block(statements)]

    def _declarations(self, shared: list[str]) -> list[ast.stmt]:
        return [kind(names) for kind, names in ((ast.Global, self.globals), (ast.Nonlocal, shared)) if names]

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        module = ast.Module(statements, [])
        self.generic_visit(module)
        return module.body

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return at(ast.Pass(), node)  # each block declares them anew

    visit_Nonlocal = visit_Global

    # Statements

    def _variables(self, node: ast.stmt, parts: Sequence[ast.AST]) -> tuple[list[str], ast.expr]:
        """The names that the blocks must share, and the fields of a `Variables`."""
        shared = [name for name in bound(parts) if name not in self.globals]
        assigned = [name for name in shared if name not in self.nonlocals]
        nodes = own(parts)
        updates = [x.target for x in nodes if isinstance(x, ast.AugAssign)]
        stored = [x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
        subscripts = [x for x in nodes if isinstance(x, ast.Subscript) and isinstance(x.ctx, ast.Store)]
        live = self._live[node]
        groups = (
            assigned,
            [name for name in assigned if name in live.leaving],
            [name for name in assigned if name in live.entering],
            [name for name in assigned if name in live.following],
            [x.id for x in stored if x not in updates],
            [x.id for x in (*updates, *(x.value for x in subscripts)) if isinstance(x, ast.Name)],
            [self._stops[node]] if node in self._stops else [],
        )
        return shared, constant(tuple(tuple(mangled(name, self.owner) for name in group) for group in groups))

    def _as_function(self, node: ast.stmt, shared: list[str], body: list[ast.stmt], *parameters: str) -> Any:
        return define(f".block{next(self._numbers)}", parameters, [*self._declarations(shared), *body], node)

    def _construct(self, name: str, node: ast.stmt, blocks: list[ast.FunctionDef], *args: ast.expr) -> list[ast.stmt]:
        call = hook(name, node, *args, *(load(block.name) for block in blocks))
        call.end_lineno, call.end_col_offset = call.lineno, call.col_offset  # a traceback shows the header alone
        return [*blocks, ast.copy_location(ast.Expr(call), call)]

    def visit_If(self, node: ast.If) -> Any:
        shared, variables = self._variables(node, node.body + node.orelse)
        sides = [self._as_function(node, shared, self._block(side)) for side in (node.body, node.orelse)]
        return self._construct("branch", node, sides, self._truth(node.test), variables)

    def visit_For(self, node: ast.For) -> Any:
        shared, variables = self._variables(node, node.body)
        body = self._as_function(node, shared, self._block(node.body), ITEM)
        return self._construct("for_loop", node, [body], self._sequence(node.iter), variables)

    def visit_While(self, node: ast.While) -> Any:
        shared, variables = self._variables(node, [node.test, *node.body])
        test = self._as_function(node, shared, [at(ast.Return(self._truth(node.test)), node.test)])
        body = self._as_function(node, shared, self._block(node.body))
        return self._construct("while_loop", node, [test, body], variables)

    def _sequence(self, node: ast.expr) -> Any:
        """In a loop's header, `zip` and its kin give a description instead of an iterator."""
        if not isinstance(node, ast.Call) or last_name(node.func) in (*CHECKS, "super") or is_hook(node):
            return self.visit(node)
        if any(isinstance(x, ast.Starred) for x in node.args):
            return self.visit(node)
        function = hook("in_header", node, self.visit(node.func))
        return at(ast.Call(function, list(map(self._sequence, node.args)), list(map(self.visit, node.keywords))), node)

    # Calls that are checks or loops

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name, rest = last_name(node.func), node.args[1:]
        if name in CHECKS:
            flag, variable, value = node.args
            return at(ast.Call(hook(CHECKS[name], node, flag, variable), [self.visit(value)], []), node)
        if name not in _REDUCTIONS or not node.args or isinstance(first := node.args[0], ast.Starred):
            return super().visit_Call(node)
        if isinstance(first, ast.GeneratorExp | ast.ListComp) and _can_be_split(first):
            is_simple = len(first.generators) == 1 and not first.generators[0].ifs
            list_form = "simple list" if is_simple else "list"
            form = "generator" if isinstance(first, ast.GeneratorExp) else list_form
            clause = self._clause(first.generators, first.elt)
        elif name in ("max", "min") and not rest and any(x.arg == "key" for x in node.keywords):
            form, clause = "sequence", hook("Clause", first, self._sequence(first))
        else:
            return super().visit_Call(node)
        call = hook("over", node, self.visit(node.func), constant(form), clause, *map(self.visit, rest))
        call.keywords = list(map(self.visit, node.keywords))
        return call

    def visit_ListComp(self, node: Any) -> ast.expr:
        keeps_a_generator = any(isinstance(x, ast.GeneratorExp) for x in own([node.elt]))  # as late to bind as a lambda
        calls = any(isinstance(x, ast.Call) for x in own([node.elt]))
        is_simple = len(node.generators) == 1 and not node.generators[0].ifs
        if keeps_a_generator or not (_can_be_split(node) and (_selects(node) or (calls and is_simple))):
            return self._new_container(node)
        return hook("listed" if _selects(node) else "listed_calls", node, self._clause(node.generators, node.elt))

    def _clause(self, clauses: Sequence[ast.comprehension], element: ast.expr) -> ast.Call:
        first, *rest = clauses
        has_lambda = _has_lambda(element, *first.ifs)
        parts = [self._clause(rest, element) if rest else self.visit(element), *map(self._truth, first.ifs)]
        # A comprehension of one item is the only expression that binds a target.
        item = load(ITEM) if isinstance(first.target, ast.Name) else hook("use", first.target, load(ITEM))
        binding = ast.comprehension(first.target, ast.Tuple([item], ast.Load()), [], 0)
        bound_parts = ast.ListComp(ast.Tuple(list(map(thunk, parts)), ast.Load()), [binding])
        bind: ast.expr = thunk(at(ast.Subscript(bound_parts, constant(0), ast.Load()), element), ITEM)
        if has_lambda:
            bind = hook(
                "sharing", element, bind, constant(tuple(mangled(x, self.owner) for x in bound([first.target])))
            )
        return hook("Clause", first.iter, self._sequence(first.iter), bind)

    # Expressions that are branches

    def _truth(self, node: ast.expr) -> Any:
        """An expression of which only the truth matters, so that its sides need not have one type."""
        if isinstance(node, ast.BoolOp) and _can_wait(node):
            return self._short_circuit(node, [hook("truth", x, self._truth(x)) for x in node.values])
        return self.visit(node)

    def _short_circuit(self, node: ast.BoolOp, values: Sequence[ast.expr]) -> ast.expr:
        result = values[-1]
        for value in reversed(values[:-1]):
            result = hook("both" if isinstance(node.op, ast.And) else "either", node, value, thunk(result))
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if not _can_wait(node):
            return super().visit_BoolOp(node)
        return self._short_circuit(node, list(map(self.visit, node.values)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return hook("negation", node, self._truth(node.operand))
        return super().visit_UnaryOp(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not _can_wait(node):
            return super().visit_IfExp(node)
        return hook(
            "choose", node, self._truth(node.test), thunk(self.visit(node.body)), thunk(self.visit(node.orelse))
        )

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        if len(node.ops) == 1 or not _can_wait(node) or not all(type(op) in OPERATORS for op in node.ops):
            return super().visit_Compare(node)
        links = [
            ast.Tuple([hook_attribute(f"operator.{OPERATORS[type(op)]}"), thunk(self.visit(operand))], ast.Load())
            for op, operand in zip(node.ops, node.comparators, strict=True)
        ]
        return hook("chained", node, self.visit(node.left), *links)


def _can_be_split(node: ast.GeneratorExp | ast.ListComp) -> bool:
    """The steps share one variable, which a lambda can tell. `sharing` sees to that, but only within one clause."""
    waits = any(isinstance(x, ast.Await) for x in own([node]))
    return _can_wait(node) and not waits and not (node.generators[1:] and _has_lambda(node))


def _has_lambda(*nodes: ast.AST) -> bool:
    return any(isinstance(x, ast.Lambda) for x in own(nodes))


def _selects(node: ast.ListComp) -> bool:
    """Whether each step may take a group of another length. Unrolled, each would have kernels of its own."""
    keys = [x.slice for x in own([node.elt]) if isinstance(x, ast.Subscript)]
    choices = [x for x in own(keys) if isinstance(x, ast.Slice | ast.Compare)]
    source = node.generators[0].iter
    is_split = isinstance(source, ast.Call) and last_name(source.func) in ("split", "array_split")
    return is_split or bool(loaded(choices) & set(bound([x.target for x in node.generators])))


def _can_wait(node: ast.expr) -> bool:
    """Whether its parts may move into lambdas, where `:=` would bind another variable."""
    return not any(isinstance(x, ast.NamedExpr) for x in own([node]))
