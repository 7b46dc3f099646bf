"""Writes the Numba code around a call. For the value and gradient of `f(x, scale)`, it is like this:

def call(args):
    x0 = args[0]
    x1 = args[1]
    r0 = np.empty((), np.float64)
    r1 = np.empty((3,), np.float64)
    if not (x0.shape == (3,) and natively((x0, np.float64(x1), r0, r1)) or in_python((x0, x1), (r0, r1))):
        raise Failed
    return (r0[()], r1)
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable
from numba.np.numpy_support import as_dtype

from numtape.invocation.for_numba import intrinsics
from numtape.invocation.for_numba.frozen import Frozen
from numtape.invocation.trace import Computed
from numtape.ir import Array
from numtape.tracing.boundary import is_array
from numtape.tracing.containers import Structure

_CONSTANT_TYPES = (types.Integer, types.Boolean, types.UnicodeType, types.StringLiteral)


def wrapper(frozen: Frozen, given: Any) -> Callable[..., Any]:
    """For a tuple of arguments that has the Numba type `given`."""
    found = list(_leaves(frozen, frozen.structure, given, "args"))
    code = _Code(frozen)
    for number, (expression, type) in enumerate(found):
        code.take(number, expression, type)
    for number in frozen.trace.written:
        others = [n for n, (_, type) in enumerate(found) if n != number and isinstance(type, types.Array)]
        code.conditions += [f"are_apart(x{number}, x{other})" for other in others]
    return code.function()


class _Code:
    def __init__(self, frozen: Frozen) -> None:
        self._frozen = frozen
        self._lines: list[str] = []
        self._inputs: list[str] = []
        #: What the usual path needs to hold.
        self.conditions: list[str] = []
        self._globals: dict[str, Any] = {"np": np, "are_apart": are_apart, "copy_into": copy_into}
        self._globals["Failed"] = intrinsics.Failed
        self._globals |= {"natively": intrinsics.natively(frozen), "in_python": intrinsics.in_python(frozen)}

    def take(self, number: int, expression: str, type: Any) -> None:
        frozen, x = self._frozen, f"x{number}"
        example, name = frozen.examples[number], frozen.names[number]
        if not _fits(type, example):
            raise numba.TypingError(f"{frozen.name} was compiled for {name} to be {numba.typeof(example)}, not {type}.")
        if number in frozen.trace.written and not type.mutable:
            raise numba.TypingError(f"{frozen.name} writes into {name}, which is read-only. Pass a .copy().")
        self._lines.append(f"{x} = {expression}")
        if isinstance(example, np.ndarray):
            self.conditions.append(f"{x}.shape == {example.shape}")
            self._inputs.append(x if type.layout == "C" or not type.ndim else f"np.ascontiguousarray({x})")
        elif is_array(example):
            self._inputs.append(f"{self._constant(np.asarray(example).dtype.type)}({x})")
        elif example is not None:
            self.conditions.append(f"{x} == {self._constant(example)}")

    def function(self) -> Callable[..., Any]:
        frozen, lines = self._frozen, self._lines
        blanks = frozen.compiled.empty_results()
        results = [f"r{number}" for number in range(len(blanks))]
        lines += [f"{result} = {self._allocation(blank)}" for result, blank in zip(results, blanks, strict=True)]
        usual = " and ".join([*self.conditions, f"natively({tuple_of([*self._inputs, *results])})"])
        leaves = tuple_of(f"x{number}" for number in range(len(frozen.examples)))
        lines += [f"if not ({usual} or in_python({leaves}, {tuple_of(results)})):", "    raise Failed"]
        values = zip(results, blanks, strict=True)
        whole = self._whole(frozen.trace.structure, iter(frozen.trace.outputs), values)
        for number, (result, blank) in zip(frozen.trace.written, values, strict=False):
            is_complex = frozen.examples[number].dtype.kind == "c"
            lines.append(f"copy_into(x{number}, {self._complex(result, blank) if is_complex else result})")
        exec("\n    ".join(["def call(args):", *lines, f"return {whole}"]), self._globals)
        call: Callable[..., Any] = self._globals["call"]
        return call

    def _allocation(self, like: Array) -> str:
        dtype = self._constant(like.dtype.type)
        if like.flags.c_contiguous:
            return f"np.empty({like.shape}, {dtype})"
        return f"np.empty({like.shape[::-1]}, {dtype}).T"

    def _whole(self, structure: Structure, outputs: Iterator[Any], values: Iterator[tuple[str, Array]]) -> str:
        if structure.kind is not None and structure.kind is not complex:
            parts = tuple_of(self._whole(child, outputs, values) for child in structure.children)
            return parts if structure.kind is tuple else self._constant(structure.kind) + parts
        if not isinstance(output := next(outputs), Computed):
            return self._constant(output)
        result, blank = next(values)
        is_scalar = output.is_scalar
        if structure.kind is complex:
            result, is_scalar = self._complex(result, blank), blank.ndim == 1 and not structure.keys
        return f"{result}[()]" if is_scalar else result

    def _complex(self, pairs: str, like: Array) -> str:
        dtype = self._constant(np.result_type(like.dtype, 1j).type)
        return f"np.ascontiguousarray({pairs}).view({dtype}).reshape({like.shape[:-1]})"

    def _constant(self, value: Any) -> str:
        self._globals[name := f"constant{len(self._globals)}"] = value
        return name


def _leaves(frozen: Frozen, structure: Structure, type: Any, expression: str) -> Iterator[tuple[str, Any]]:
    """How to reach each leaf, and its type."""
    if structure.kind is None:
        yield expression, type
        return
    if not isinstance(type, types.BaseTuple) or len(type) != len(structure.children):
        raise numba.TypingError(f"{frozen.name} was compiled for the arguments ({', '.join(frozen.names)}).")
    for position, child in enumerate(structure.children):
        yield from _leaves(frozen, child, type[position], f"{expression}[{position}]")


def _fits(type: Any, example: Any) -> bool:
    """An array must have the very dtype. A number may be of any kind that converts without loss."""
    if isinstance(example, np.ndarray):
        return isinstance(type, types.Array) and (type.ndim, type.dtype) == (example.ndim, numba.typeof(example).dtype)
    if is_array(example):
        is_number = isinstance(type, types.Number | types.Boolean)
        return is_number and np.can_cast(as_dtype(type), np.asarray(example).dtype)
    return isinstance(type, types.NoneType if example is None else _CONSTANT_TYPES)


def tuple_of(parts: Iterable[str]) -> str:
    return f"({''.join(f'{part}, ' for part in parts)})"


def copy_into(target: Any, source: Any) -> None:
    """Numba takes seconds to compile `target[...] = source`, for the sake of its error message."""
    for index in np.ndindex(target.shape):
        target[index] = source[index]


def are_apart(a: Any, b: Any) -> Any:
    (a_low, a_high), (b_low, b_high) = _span(a), _span(b)
    return a_high <= b_low or b_high <= a_low


def _span(array: Any) -> Any:
    low = high = numba.int64(array.ctypes.data)
    for extent, stride in zip((1,) + array.shape, (0,) + array.strides):  # noqa: B905, RUF005 (Numba has neither)
        low, high = low + min(stride, 0) * (extent - 1), high + max(stride, 0) * (extent - 1)
    return low, high + array.itemsize


for _function in (copy_into, are_apart, _span):
    register_jitable(_function)
