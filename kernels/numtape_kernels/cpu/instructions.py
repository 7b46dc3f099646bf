"""Scalar operations as LLVM instructions, on single values and on vectors alike."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

from numtape_kernels.cpu.llvm import Function, Int, Value, Variable
from numtape_kernels.nest import Combine
from numtape_kernels.scalar import BOOL, DType

# For floats, signed integers, and unsigned integers or bools.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("frem", "srem", "urem"),
    "and": (None, "and", "and"),
    "or": (None, "or", "or"),
    "xor": (None, "xor", "xor"),
    "shl": (None, "shl", "shl"),
    "shr": (None, "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}
_COLUMN = {"f": 0, "i": 1, "u": 2, "b": 2}
_INTRINSICS = {"abs": "fabs", "rint": "roundeven"} | {
    name: name for name in ("sqrt", "fma", "floor", "ceil", "trunc", "copysign")
}


def memory_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "double" if dtype.itemsize == 8 else "float"
    return f"i{8 * dtype.itemsize}"


def register_type(dtype: DType, lanes: int = 1) -> str:
    return vector_type("i1" if dtype == BOOL else memory_type(dtype), lanes)


def vector_type(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def lanes_of(value: Value) -> int:
    return int(value.type[1:].split()[0]) if value.type[0] == "<" else 1


def element_of(value: Value) -> str:
    return value.type.split()[-1].rstrip(">")


def overload(name: str, element: str, lanes: int) -> str:
    """The name of an LLVM intrinsic for operands of this type."""
    suffix = {"double": "f64", "float": "f32"}.get(element, element)
    return f"llvm.{name}.{suffix if lanes == 1 else f'v{lanes}{suffix}'}"


def literal(function: Function, value: Any, dtype: DType) -> Value:
    if dtype.kind == "f":  # both widths are spelled as the bits of a double
        return function.constant(register_type(dtype), "0x" + struct.pack(">d", float(value)).hex())
    return function.constant(register_type(dtype), int(value))


def spread(value: Value, lanes: int) -> Value:
    """`value` in every lane."""
    if lanes_of(value) == lanes:
        return value
    function, type = value.function, vector_type(value.type, lanes)
    if value.name[0] != "%":
        return function.constant(type, f"splat ({value})")
    return shuffle(with_lane(function.constant(type, "poison"), 0, value), [0] * lanes)


def lane_numbers(function: Function, lanes: int) -> Value:
    return function.constant(f"<{lanes} x i64>", f"<{', '.join(f'i64 {i}' for i in range(lanes))}>")


def lane(value: Value, number: Int) -> Value:
    if lanes_of(value) == 1:
        return value
    return value.function.emit(element_of(value), f"extractelement {value}, {value.function.word(number)}")


def with_lane(vector: Value, number: Int, item: Value) -> Value:
    if lanes_of(vector) == 1:
        return item
    return vector.function.emit(vector.type, f"insertelement {vector}, {item}, {vector.function.word(number)}")


def shuffle(vector: Value, picks: Sequence[int], second: Value | None = None) -> Value:
    """Lanes of `vector`, and past its end lanes of `second`."""
    if len(picks) == 1:
        return lane(vector, picks[0])
    order = f"<{len(picks)} x i32> <{', '.join(f'i32 {i}' for i in picks)}>"
    type = vector_type(element_of(vector), len(picks))
    return vector.function.emit(type, f"shufflevector {vector}, {second or f'{vector.type} poison'}, {order}")


def with_lanes(vector: Value, span: range, piece: Value) -> Value:
    if len(span) == 1:
        return with_lane(vector, span.start, piece)
    lanes = lanes_of(vector)
    widened = shuffle(piece, [number % len(span) for number in range(lanes)])
    return shuffle(vector, [lanes + n - span.start if n in span else n for n in range(lanes)], widened)


def joined(pieces: Sequence[Value]) -> Value:
    """One vector from a power of two of equally long ones."""
    if len(pieces) == 1:
        return pieces[0]
    low, high = joined(pieces[: len(pieces) // 2]), joined(pieces[len(pieces) // 2 :])
    return shuffle(low, range(2 * lanes_of(low)), high)


def any_lane(mask: Value) -> Value:
    return mask if lanes_of(mask) == 1 else mask.to(f"i{lanes_of(mask)}", "bitcast").ne(0)


def apply(op: str, dtype: DType, *args: Value) -> Value:
    """An operation on operands of `dtype`, all with as many lanes."""
    first = args[0]
    function, lanes = first.function, lanes_of(first)
    if op in _INTRINSICS:
        return function.call(first.type, overload(_INTRINSICS[op], element_of(first), lanes), *args)
    if op == "neg":
        return function.emit(first.type, f"fneg {first}")
    instruction = _BINARY[op][_COLUMN[dtype.kind]]
    assert instruction is not None, f"{op} does not apply to {dtype}"
    type = vector_type("i1", lanes) if "cmp" in instruction else first.type
    return function.emit(type, f"{instruction} {first}, {args[1].name}")


def convert(value: Value, source: DType, target: DType) -> Value:
    function, type = value.function, register_type(target, lanes_of(value))
    if type == value.type:
        return value
    wider = source == BOOL or target.itemsize > source.itemsize
    if source.kind == "f" and target.kind == "f":
        return value.to(type, "fpext" if wider else "fptrunc")
    if target.kind == "f":
        return value.to(type, "sitofp" if source.kind == "i" else "uitofp")
    if source.kind == "f":
        # Out of range the result is unspecified, as in NumPy; freezing keeps that from spreading.
        return function.emit(type, f"freeze {value.to(type, 'fptosi' if target.kind == 'i' else 'fptoui')}")
    return value.to(type, "trunc" if not wider else "sext" if source.kind == "i" else "zext")


def call_library(name: str, dtype: DType, args: Sequence[Value]) -> Value:
    """The C library's function, one lane at a time."""
    function = args[0].function
    symbol = name if dtype.itemsize == 8 else name + "f"
    result = Variable(function, function.constant(args[0].type, "zeroinitializer"))
    with function.range(0, lanes_of(args[0])) as number:
        item = function.call(register_type(dtype), symbol, *(lane(arg, number) for arg in args))
        result.set(with_lane(result.get(), number, item))
    return result.get()


def combiner(combine: Combine, dtype: DType) -> Callable[[Value, Value], Value]:
    """What merges a new value into a running one. A NaN in either survives."""

    def extreme(running: Value, new: Value) -> Value:
        beaten = apply("lt", dtype, *((running, new) if combine == "max" else (new, running)))
        better = running.function.select(beaten, new, running)
        return running.function.select(apply("ne", dtype, new, new), new, better)

    if combine == "add":
        return lambda running, new: apply("or" if dtype == BOOL else "add", dtype, running, new)
    return extreme


def fold_lanes(vector: Value, merge: Callable[[Value, Value], Value]) -> Value:
    """Merge the lanes by halves, in one fixed tree."""
    while (lanes := lanes_of(vector)) > 1:
        vector = merge(shuffle(vector, range(lanes // 2)), shuffle(vector, range(lanes // 2, lanes)))
    return vector
