"""A small typed language for what a kernel computes at one point.

Expressions are interned: equal expressions are one object, so `is` compares them and a common
subexpression is shared by construction. `==` is therefore identity; the comparison is `.eq()`.
Every operation rounds once, as written. Nothing is reassociated or contracted.
"""

from __future__ import annotations

import enum
import threading
import weakref
from collections.abc import Callable, Container, Iterable
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Expr | float"

BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


def _operator(op: str, *, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        return _uniform(op, other, self) if reflected else _uniform(op, self, other)

    return method


def _comparison(op: str, *, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        return make(op, BOOL, _alike(other, self) if reflected else _alike(self, other))

    return method


class Expr:
    """One operation on `args`. A Python number beside an expression takes its dtype."""

    __slots__ = ("__weakref__", "args", "attr", "dtype", "op")
    __array_ufunc__ = None  # `np.float32(2) * expr` must reach `__rmul__`

    def __init__(self, op: str, dtype: DType, args: tuple[Expr, ...], attr: Any) -> None:
        self.op = op
        self.dtype = dtype
        self.args = args
        self.attr = attr

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    # On integers these are C's: they round toward zero, and the divisor must be safe.
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __mod__ = _operator("rem")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    # `>>` keeps the sign of a signed dtype. The count must be below the width.
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _comparison("lt"), _comparison("lt", reflected=True)
    __le__, __ge__ = _comparison("le"), _comparison("le", reflected=True)
    eq, ne = _comparison("eq"), _comparison("ne")

    def __neg__(self) -> Expr:
        return _uniform("neg", self) if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Expr:
        if self.dtype.kind != "f":
            return select(self < 0, -self, self)
        return _uniform("abs", self.args[0] if self.op == "neg" else self)

    def __invert__(self) -> Expr:
        return self ^ const(~self.dtype.type(0), self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value until the kernel runs; use select()")

    def __repr__(self) -> str:
        detail = self.literal if self.op == "const" else self.attr
        return f"<{self.op} {self.dtype}{'' if detail is None else f' {detail}'}>"

    @property
    def literal(self) -> Any:
        """The NumPy scalar of a constant, and None for any other expression."""
        return np.frombuffer(self.attr, self.dtype)[0] if self.op == "const" else None

    def astype(self, dtype: DType) -> Expr:
        """Convert the value, as NumPy does."""
        if dtype == self.dtype:
            return self
        return self.ne(0) if dtype == BOOL else make("cast", dtype, (self,))

    def view(self, dtype: DType) -> Expr:
        """Read the same bits as another dtype of the same width."""
        return self if dtype == self.dtype else make("bitcast", dtype, (self,))


_interned: weakref.WeakValueDictionary[object, Expr] = weakref.WeakValueDictionary()
_interning = threading.RLock()


def make(op: str, dtype: DType, args: tuple[Expr, ...] = (), attr: Any = None) -> Expr:
    """The one expression with these parts."""
    with _interning:
        return _interned.setdefault((op, dtype, args, attr), Expr(op, dtype, args, attr))


def const(value: Any, dtype: DType) -> Expr:
    # Bytes tell -0.0 from 0.0, and make a NaN equal to itself.
    return make("const", dtype, attr=dtype.type(value).tobytes())


def _alike(*operands: Operand) -> tuple[Expr, ...]:
    dtype = next(x.dtype for x in operands if isinstance(x, Expr))
    args = tuple(x if isinstance(x, Expr) else const(x, dtype) for x in operands)
    if any(x.dtype != dtype for x in args):
        raise TypeError(f"operands must share one dtype, but these are {args}")
    return args


def _uniform(op: str, *operands: Operand, attr: Any = None) -> Expr:
    args = _alike(*operands)
    return make(op, args[0].dtype, args, attr)


def select(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    """One of two values, of which at least one is an expression. Both are evaluated."""
    branches = _alike(if_true, if_false)
    return make("select", branches[0].dtype, (condition, *branches))


def fma(a: Operand, b: Operand, c: Operand) -> Expr:
    """`a * b + c`, rounded once."""
    return _uniform("fma", a, b, c)


def sqrt(x: Expr) -> Expr:
    return _uniform("sqrt", x)


def floor(x: Expr) -> Expr:
    return _uniform("floor", x)


def ceil(x: Expr) -> Expr:
    return _uniform("ceil", x)


def trunc(x: Expr) -> Expr:
    return _uniform("trunc", x)


def rint(x: Expr) -> Expr:
    return _uniform("rint", x)


def copysign(magnitude: Operand, sign: Operand) -> Expr:
    return _uniform("copysign", magnitude, sign)


def isnan(x: Expr) -> Expr:
    return x.ne(x)


def maximum(a: Expr, b: Operand) -> Expr:
    """The larger value, or NaN if either is."""
    return select(isnan(a), a, select(a > b, a, b))


def minimum(a: Expr, b: Operand) -> Expr:
    """The smaller value, or NaN if either is."""
    return select(isnan(a), a, select(a < b, a, b))


def call(function: str, *operands: Operand) -> Expr:
    """A mathematical function, by its double-precision C name. The back end chooses the method."""
    return _uniform("call", *operands, attr=function)


class Failure(enum.IntFlag):
    """Why a program stopped early."""

    INVALID = 1
    #: It needs longer logs.
    FULL = 2
    #: A signal handler or a host call raised an exception.
    INTERRUPTED = 4
    #: A bounds check found a fault in the compiler.
    OUT_OF_BOUNDS = 8
    #: A run-time length needs more room in the buffers.
    CRAMPED = 16


def require(condition: Expr, value: Expr, failure: Failure = Failure.INVALID) -> Expr:
    """`value`. Where `condition` is false the program soon stops, and an integer, as a safe index, is zero."""
    return make("require", value.dtype, (condition, value), failure)


def walk(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """Every expression under `roots`, once each, operands first. It does not go into those that are `known`."""
    done: dict[Expr, None] = {}
    pending = [root for root in roots if root not in known][::-1]
    while pending:
        expr = pending[-1]
        waiting = [arg for arg in expr.args if arg not in done and arg not in known]
        if waiting:
            pending += waiting[::-1]
        else:
            done[pending.pop()] = None
    return list(done)


def rewrite(roots: Iterable[Expr], rule: Callable[[Expr], Expr]) -> dict[Expr, Expr]:
    """Map everything under `roots` through `rule`, which sees operands already rewritten."""
    new: dict[Expr, Expr] = {}
    for expr in walk(roots):
        args = tuple(new[arg] for arg in expr.args)
        new[expr] = rule(expr if args == expr.args else make(expr.op, expr.dtype, args, expr.attr))
    return new


_COSTS = {"const": 0, "bitcast": 0, "div": 5, "sqrt": 8, "rem": 20, "call": 24}


def cost(exprs: Iterable[Expr]) -> int:
    """Roughly how many simple instructions these operations take."""
    return sum(_COSTS.get(expr.op, 1) for expr in exprs)
