"""Scalar expressions as lines of a kernel.

Numba widens what it can: float32 beside a literal, and every small integer. So each literal and each integer
result names its type. NVVM and ptxas would contract `a * b + c` in one kernel and not in another, and then a
recomputed element need not equal its own maximum. So sums and products are libdevice's, which round as written.
"""

from collections.abc import Iterable
from typing import Any

from numtape_kernels import scalar
from numtape_kernels.cuda.source import STATUS, Source, times, total, type_name
from numtape_kernels.nest import Access, Combine, Index
from numtape_kernels.scalar import BOOL, INT64, DType, Expr

_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_INTEGER = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"}
_LOGICAL = {"add": "|", "sub": "^", "mul": "&", "and": "&", "or": "|", "xor": "^"}
#: Where libdevice's name is not ours.
_RENAMED = {"abs": "fabs", "rem": "fmod", "ndtr": "normcdf"}
_BITCASTS = {
    ("f", 4): "float_as_int({})",
    ("f", 8): "double_as_longlong({})",
    ("i", 4): "int_as_float(int32({}))",
    ("i", 8): "longlong_as_double(int64({}))",
}


def merge(combine: Combine, a: Expr, b: Expr) -> Expr:
    """One step of a reduction. A NaN in either survives."""
    if a.dtype == BOOL:
        return a & b if combine == "min" else a | b
    if combine == "add":
        return a + b
    wins = a > b if combine == "max" else a < b
    return scalar.select(wins | scalar.isnan(a) if a.dtype.kind == "f" else wins, a, b)


def literal(value: Any, dtype: DType) -> str:
    return f"{type_name(dtype)}({dtype.type(value).item()!r})"


def write_merge(source: Source, combine: Combine, dtype: DType, target: str, a: str, b: str) -> None:
    """Write `target = merge(a, b)`."""
    printer = Printer(source)
    operands = [scalar.make("operand", dtype, attr=number) for number in range(2)]
    printer.names.update(zip(operands, (source.let("v", x) for x in (a, b)), strict=True))
    *parts, merged = scalar.walk([merge(combine, *operands)])
    printer.write(parts)
    source.add(f"{target} = {printer.text(merged)}")


class Printer:
    """Writes each expression once. What it has written holds in the current block and those inside it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._counters: dict[int, str] = {}
        self._walks: dict[tuple[tuple[int, int], ...], str] = {}
        self.names: dict[Expr, str] = {}

    def within(self, counters: dict[int, str]) -> "Printer":
        """The printer for an inner block, where more axes have their counters."""
        inner = Printer(self._source)
        inner._counters, inner._walks, inner.names = self._counters | counters, dict(self._walks), dict(self.names)
        return inner

    def write(self, exprs: Iterable[Expr]) -> None:
        """Operands must come first."""
        for expr in exprs:
            if expr not in self.names:
                text = self.text(expr)
                self.names[expr] = self._source.constant(text) if expr.op == "const" else self._source.let("v", text)

    def value(self, expr: Expr) -> str:
        self.write(scalar.walk([expr]))
        return self.names[expr]

    def element(self, access: Access) -> str:
        source = self._source
        pairs = list(zip(source.strides(access.buffer), access.point, strict=True))
        affine = Index.total((stride, index._replace(shift=None)) for stride, index in pairs)
        shifts = [times(self.value(i.shift), source.number(stride)) for stride, i in pairs if i.shift is not None]
        return source.at(access.buffer, total(self._affine(affine), *shifts))

    def _affine(self, index: Index) -> str:
        number = self._source.number
        if index.steps not in self._walks:
            terms = (times(self._counters[axis], number(step)) for axis, step in index.steps)
            self._walks[index.steps] = self._source.let("a", total(*terms))
        return total(self._walks[index.steps], number(index.offset))

    def text(self, expr: Expr) -> str:
        """Its operands must have been written."""
        op, dtype, args = expr.op, expr.dtype, tuple(self.names[arg] for arg in expr.args)
        match op:
            case "const":
                is_index = dtype == INT64
                return f"int64({self._source.number(int(expr.literal))})" if is_index else literal(expr.literal, dtype)
            case "position":
                return f"int64({self._affine(expr.attr)})"
            case "load":
                return self.element(expr.attr)
            case "require":
                with self._source.under(f"if not {args[0]}"):
                    self._source.add(f"cuda.atomic.or_({self._source.array(STATUS)}, 0, int32({int(expr.attr)}))")
                return _select(dtype, args[0], args[1], literal(0, dtype))
            case "select":
                return _select(dtype, *args)
            case "cast":
                return f"{type_name(dtype)}({args[0]})"
            case "bitcast":
                return _bitcast(expr.args[0].dtype, dtype, args[0])
            case "lt" | "le" | "eq" | "ne":
                return f" {_COMPARISONS[op]} ".join(args)
        return _float(expr.attr if op == "call" else op, dtype, args) if dtype.kind == "f" else _whole(op, dtype, *args)


def _select(dtype: DType, condition: str, a: str, b: str) -> str:
    """Python's own conditional would be a branch, and Numba compiles those slowly."""
    if dtype.itemsize > 1:
        return f"cuda.selp({condition}, {a}, {b})"
    return f"{type_name(dtype)}(cuda.selp({condition}, int32({a}), int32({b})))"


def _bitcast(source: DType, target: DType, value: str) -> str:
    if "f" in (source.kind, target.kind):
        value = "libdevice." + _BITCASTS["f" if source.kind == "f" else "i", source.itemsize].format(value)
    return f"{type_name(target)}({value})"


def _float(function: str, dtype: DType, args: tuple[str, ...]) -> str:
    is_single = dtype.itemsize == 4
    match function, args:
        case "neg", (a,):
            return f"-{a}"
        case "div", (a, b):
            return f"{a} / {b}"
        case "sub", (a, b):
            return _float("add", dtype, (a, f"-{b}"))
        case "add" | "mul", _:
            name = f"{'f' if is_single else 'd'}{function}_rn"
        case _:
            name = _RENAMED.get(function, function) + ("f" if is_single else "")
    return f"libdevice.{name}({', '.join(args)})"


def _whole(op: str, dtype: DType, a: str, b: str) -> str:
    if dtype == BOOL:
        return f"{a} {_LOGICAL[op]} {b}"
    name = type_name(dtype)
    if op in _INTEGER:
        return f"{a} {_INTEGER[op]} {b}" if dtype == INT64 else f"{name}({a} {_INTEGER[op]} {b})"
    # Python's division rounds down, and ours toward zero.
    excess = f"{name}(({a} % {b} != 0) & (({a} < 0) != ({b} < 0)))"
    return f"{name}({a} // {b} + {excess})" if op == "div" else f"{name}({a} % {b} - {excess} * {b})"
