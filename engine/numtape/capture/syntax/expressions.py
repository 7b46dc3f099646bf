"""Sends each operation on a value through a hook.

Merely passing a value on, as an assignment, a `return` or a list display does, needs none. A use
that has no hook of its own gets `use`. A nested function is left alone until it is called.
"""

import ast
from typing import Any

from numtape.capture.syntax.nodes import at, constant, hook, hook_attribute, is_hook, load, mangled
from numtape.capture.syntax.source import Definition

_NODES = "Add Sub Mult Div FloorDiv Mod Pow MatMult LShift RShift BitAnd BitOr BitXor Eq NotEq Lt LtE Gt GtE"
_NAMES = "add sub mul truediv floordiv mod pow matmul lshift rshift and_ or_ xor eq ne lt le gt ge"
#: The function of `operator` for each kind of node.
OPERATORS = {getattr(ast, node): name for node, name in zip(_NODES.split(), _NAMES.split(), strict=True)}
_RELATIONS = {ast.In: "is_in", ast.NotIn: "is_not_in", ast.Is: "is_same", ast.IsNot: "is_not_same"}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}


class Expressions(ast.NodeTransformer):
    def __init__(self, definition: Definition) -> None:
        self.owner = definition.owner
        arguments = definition.node.args
        self._self = [load(argument.arg) for argument in (*arguments.posonlyargs, *arguments.args)][:1]

    def used(self, node: Any) -> Any:
        if node is None or isinstance(node, ast.Constant | ast.BoolOp | ast.BinOp | ast.Compare | ast.UnaryOp):
            return node and self.visit(node)
        return hook("use", node, self.visit(node))

    def _using(self, node: Any, *fields: str) -> Any:
        """Visit a node whose operands in these fields are uses."""
        operands = {field: getattr(node, field) for field in fields}
        for field in fields:
            setattr(node, field, None)
        self.generic_visit(node)
        for field, value in operands.items():
            setattr(node, field, list(map(self.used, value)) if isinstance(value, list) else self.used(value))
        return node

    # Operations

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return hook("binary", node, operator_of(node.op), self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        if len(node.ops) == 1 and (name := _RELATIONS.get(type(node.ops[0]))):
            return hook(name, node, self.visit(node.left), self.visit(node.comparators[0]))
        if len(node.ops) > 1:
            return self._using(node, "left", "comparators")  # type: ignore[no-any-return]
        return hook("binary", node, operator_of(node.ops[0]), self.visit(node.left), self.visit(node.comparators[0]))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args and self.owner:
            return at(ast.Call(hook("callee", node, node.func), [load("__class__"), *self._self], []), node)
        if is_hook(node):
            node.args = list(map(self.visit, node.args))
            return node
        self.generic_visit(node)
        node.func = hook("callee", node, node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            return ast.copy_location(ast.Subscript(self._target("Attributes", node), self._key(node), node.ctx), node)
        return hook("attribute", node, self.visit(node.value), self._key(node))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            return ast.copy_location(ast.Subscript(self._target("Items", node), self._key(node), node.ctx), node)
        return hook("item", node, self.visit(node.value), self._key(node))

    def _target(self, kind: str, node: ast.Attribute | ast.Subscript) -> ast.expr:
        return hook(kind, node, self.visit(node.value))

    def _key(self, node: ast.Attribute | ast.Subscript) -> Any:
        return constant(mangled(node.attr, self.owner)) if isinstance(node, ast.Attribute) else self.visit(node.slice)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        target, operator = node.target, operator_of(node.op)
        if isinstance(target, ast.Name):
            value = hook("in_place", node, operator, at(load(target.id), target), self.visit(node.value))
            return ast.copy_location(ast.Assign([target], value), node)
        holder = self._target("Attributes" if isinstance(target, ast.Attribute) else "Items", target)
        return self.update(holder, self._key(target), node)

    def update(self, holder: ast.expr, key: ast.expr, node: ast.AugAssign) -> ast.stmt:
        """The inner call reads the old value, as Python does before it evaluates the right-hand side."""
        finish = ast.Call(ast.Attribute(holder, "updating", ast.Load()), [key], [])
        return at(ast.Expr(ast.Call(finish, [operator_of(node.op), self.visit(node.value)], [])), node)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        patterns = [x for target in node.targets for x in ast.walk(target) if isinstance(x, ast.Tuple | ast.List)]
        depth = sum(isinstance(pattern.ctx, ast.Store) for pattern in patterns)
        is_display = isinstance(node.value, ast.Tuple)
        self.generic_visit(node)
        if depth > 1 or (depth and not is_display):
            node.value = hook("use" if depth > 1 else "unpack", node.value, node.value)
        return node

    # Other uses

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not) or isinstance(node.operand, ast.Constant):
            return self._using(node, "operand")
        return hook("unary", node, hook_attribute(f"operator.{_UNARY[type(node.op)]}"), self.visit(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._using(node, "values")

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        return self._using(node, "test")

    def visit_If(self, node: ast.If) -> Any:
        return self._using(node, "test")

    def visit_While(self, node: ast.While) -> Any:
        return self._using(node, "test")

    def visit_Assert(self, node: ast.Assert) -> Any:
        return self._using(node, "test")

    def visit_Match(self, node: ast.Match) -> Any:
        return self._using(node, "subject")

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return hook("followed", node, self._parts_of_text(node))

    def _parts_of_text(self, node: Any) -> Any:
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                part.value = hook("piece", part.value, self.used(part.value))
                part.format_spec = part.format_spec and self._parts_of_text(part.format_spec)
        return node

    def visit_withitem(self, node: ast.withitem) -> ast.withitem:
        self.generic_visit(node)
        node.context_expr = hook("entering", node.context_expr, node.context_expr)
        return node

    def visit_YieldFrom(self, node: ast.YieldFrom) -> Any:
        return self._using(node, "value")

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = hook("unpack", node, node.value)
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        value = self.visit(node.value)
        node.value = value if node.arg else hook("unpack", node.value, value)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        names = {x.id for x in ast.walk(node.type) if isinstance(x, ast.Name)} if node.type else {"BaseException"}
        self.generic_visit(node)
        notice = hook("handling", node, constant(not names.isdisjoint(["Exception", "BaseException"])))
        node.body.insert(0, at(ast.Expr(notice), node))
        return node

    def visit_For(self, node: ast.For) -> Any:
        self.generic_visit(node)
        node.iter = hook("elements", node.iter, node.iter)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.comprehension:
        self._using(node, "ifs")
        node.iter = hook("elements" if isinstance(node.target, ast.Name) else "use", node.iter, node.iter)
        return node

    # What is not an expression to evaluate

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> ast.AST:
        node.args.defaults = list(map(self.visit, node.args.defaults))
        node.args.kw_defaults = [default and self.visit(default) for default in node.args.kw_defaults]
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _function

    def _untouched(self, node: ast.AST) -> ast.AST:
        return node

    visit_ClassDef = visit_MatchValue = visit_MatchClass = visit_MatchMapping = _untouched


def operator_of(op: ast.AST) -> ast.expr:
    return hook_attribute(f"operator.{OPERATORS[type(op)]}")
