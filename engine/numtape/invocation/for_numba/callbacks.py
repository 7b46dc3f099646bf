"""`callback` of a `numba.njit` function, as an op that compiled code calls natively.

It may be called again, out of order or from any thread, so the function must have no effects. Its operands and its
packed results are vectors. For `f(x, (scale, "exact"))`, which gives a matrix and a number, the code around it is:

def item(x0, x1, packed):
    results = f(*(x0.copy().reshape((5, 3)), (x1[0], constant0)))
    return has_shape(np.shape(results[0]), (3, 3)) and put(..., packed[0:9]) and ... and put(..., packed[9:10])
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import register_jitable
from numba.np.numpy_support import as_dtype

from numtape.array import as_tensor, compute
from numtape.capture.escapes.callbacks import Bound, Unlike, after_checks, outline_of_results, stage_callback
from numtape.capture.escapes.failures import fail_by_now
from numtape.errors import message
from numtape.invocation.for_numba.effects import may_have_effects
from numtape.invocation.for_numba.wrapper import tuple_of
from numtape.ir import Array, Shape, Type
from numtape.ir.dimensions import Dim, bound, has_dims
from numtape.ops.linear import StopGradient
from numtape.ops.primitive import Library
from numtape.tracing.carries import Slot
from numtape.tracing.outlines import Outline, is_numeric
from numtape.tracing.packing import Packing
from numtape_kernels.library import compiler
from numtape_kernels.library.call import vectors
from numtape_kernels.library.routine import VECTOR, Phase, Problem, Routine

#: What a call is taken to cost, in vector instructions, and what each element adds to that.
_LIKELY_WORK, _PER_ELEMENT = 200, 8


def stage_numba_callback(f: Any, call: Bound, like: Outline | None, name: str) -> Any:
    """Whatever the native op cannot do is left to Python's, which also says what is wrong with a bad call."""
    returned = pure_result(f, call)
    if returned is None:
        through = _without_gil(f)
        return stage_callback(call.of(lambda *args: through(args)) if _types(f, call) else call, like, name)
    fail_by_now()
    outline = like or outline_of_results(call, name, is_effect=False)
    if _can_pack(outline) and _fits(returned, _example(outline), "equiv" if like is None else "same_kind"):
        return _stage(f, call, outline, name)
    return stage_callback(call, outline, name, stream=f)


def pure_result(f: Any, call: Bound) -> Any:
    """The Numba type of the result, if the call is known to have no effects. Python then simply makes it again."""
    types, through = _types(f, call), _without_gil(f)
    return through.overloads[types].signature.return_type if types and not _has_effects(through, types) else None


def _types(f: Any, call: Bound) -> tuple[Any, ...]:
    """Those for which `_without_gil(f)` has been compiled, or none if it cannot be."""
    if not _is_flat(call.outline):
        return ()
    types = (numba.typeof(_example(call.outline)),)
    try:
        _without_gil(f).compile(types)
    except NumbaError:
        return ()
    return types


@functools.lru_cache(maxsize=256)
def _without_gil(f: Any) -> Any:
    return numba.njit(nogil=True)(lambda args: f(*args))


_has_effects = functools.lru_cache(maxsize=256)(may_have_effects)


def _is_flat(outline: Outline) -> bool:
    """Whether it is made of tuples, and the length of each vector says what shape that has."""
    is_known = all(isinstance(x, Slot | str | None) or is_numeric(x) for x in outline.leaves)
    lengths = (sum(isinstance(n, Dim) for n in slot.type.shape) for slot in outline.slots)
    return is_known and outline.is_plain and not outline.is_mutable and all(count <= 1 for count in lengths)


def _can_pack(outline: Outline) -> bool:
    slots = outline.slots
    is_placed = len(slots) == 1 or not any(has_dims(slot.type.shape) for slot in slots)
    return _is_flat(outline) and is_placed and 0 < len(slots) == len(outline.leaves)


def _example(outline: Outline) -> Any:
    """It has the types that the function meets."""
    return outline.build([np.zeros([min(bound(n), 2) for n in x.type.shape], x.type.dtype) for x in outline.slots])


def _fits(type: Any, example: Any, casting: Any) -> bool:
    if isinstance(example, tuple):
        is_alike = isinstance(type, numba.types.BaseTuple) and len(type) == len(example)
        return is_alike and all(_fits(*pair, casting) for pair in zip(type, example, strict=True))
    element, rank = (type.dtype, type.ndim) if isinstance(type, numba.types.Array) else (type, 0)
    if not isinstance(element, numba.types.Number | numba.types.Boolean) or rank != np.ndim(example):
        return False
    found, wanted = as_dtype(element), np.asarray(example).dtype
    return np.can_cast(found, wanted, casting) and (found.kind == "c") == (wanted.kind == "c")


def _stage(f: Any, call: Bound, outline: Outline, name: str) -> Any:
    given, packing = iter(call.operands), Packing([slot.type for slot in outline.slots])
    # A number is an operand too, so that another needs no other code.
    leaves = [next(given) if isinstance(x, Slot) else x for x in call.outline.leaves]
    operands = [as_tensor(x) for x in leaves if not isinstance(x, str | None)] or [as_tensor(0)]
    source = _Source([Slot.of(x).type for x in operands], _example(call.outline), _example(outline), packing)
    code = _compiled(
        f, source.text, tuple(source.constants), name, tuple(x.dtype for x in operands), packing.type.dtype
    )
    flat = [compute(StopGradient(), x).reshape(-1) for x in map(after_checks, operands)]
    packed = compute(NumbaCall(code, Type((packing.type.size,), packing.type.dtype)), *flat)
    return outline.build(packing.unpack(packed.reshape(packing.type.shape)))


class _Source:
    def __init__(self, types: Sequence[Type], examples: tuple[Any, ...], results: Any, packing: Packing) -> None:
        self.constants: list[Any] = []
        self._operands, self._places = iter(enumerate(types)), iter(zip(packing.types, packing.places, strict=True))
        parameters = "".join(f"x{number}, " for number in range(len(types)))
        call, puts = f"f(*{self._argument(examples)})", " and ".join(self._puts("results", results))
        self.text = f"def item({parameters}packed):\n    results = {call}\n    return {puts}"

    def _argument(self, example: Any) -> str:
        if isinstance(example, tuple):
            parts = tuple_of(map(self._argument, example))
            return parts if type(example) is tuple else self._constant(type(example)) + parts
        if isinstance(example, str | None):
            return self._constant(example)
        number, (shape, _) = next(self._operands)
        vector = f"x{number}"
        if np.iscomplexobj(example):
            vector, shape = f"{vector}.copy().view({self._constant(np.asarray(example).dtype.type)})", shape[:-1]
        return f"{vector}.copy().reshape({_fixed(shape)})" if isinstance(example, np.ndarray) else f"{vector}[0]"

    def _puts(self, value: str, example: Any) -> Iterator[str]:
        if isinstance(example, tuple):
            for position, part in enumerate(example):
                yield from self._puts(f"{value}[{position}]", part)
            return
        (shape, dtype), (place, is_split) = next(self._places)
        array, kind = f"np.asarray({value}).astype({self._constant(np.asarray(example).dtype.type)})", dtype.type
        flat = f"{array}.ravel().view({self._constant(kind)})"
        target = "packed" if has_dims(shape) else f"packed[{place.start}:{place.stop}]"
        yield f"has_shape(np.shape({value}), {_fixed(shape[: np.ndim(example)])})"
        yield f"put_halves({flat}, {target})" if is_split else f"put({flat}, {target})"

    def _constant(self, value: Any) -> str:
        self.constants.append(value)
        return f"constant{len(self.constants) - 1}"


def _fixed(shape: Shape) -> Shape:
    return tuple(-1 if isinstance(n, Dim) else n for n in shape)


def has_shape(found: Any, wanted: Any) -> bool:
    fits = True
    for n, expected in zip((0,) + found, (0,) + wanted):  # noqa: B905, RUF005 (Numba has neither)
        fits &= expected in (n, -1)
    return fits


def put(vector: Any, target: Any) -> Any:
    for i in range(min(len(vector), len(target))):
        target[i] = vector[i]
    return len(vector) == len(target)


def put_halves(vector: Any, target: Any) -> Any:
    """As a `Packing` does."""
    n, shift = len(vector), vector.dtype.type(32)
    return put(vector >> shift, target[:n]) and put(vector - (vector >> shift << shift), target[n:])


for _function in (has_shape, put, put_halves):
    register_jitable(_function)


@dataclass(frozen=True, eq=False)
class _Code(Routine):
    name: str
    #: Fills its last vector from the others, and gives whether the results had their shapes.
    item: Callable[..., bool]
    entry: Any
    axes: tuple[tuple[int, ...], ...]

    def phases(self, problem: Problem) -> list[Phase]:
        return [Phase(self.entry.address, _LIKELY_WORK + _PER_ELEMENT * sum(n for (n,) in problem.shapes))]


@functools.lru_cache(maxsize=256)
def _compiled(
    f: Any, text: str, constants: tuple[Any, ...], name: str, operands: tuple[np.dtype[Any], ...], result: np.dtype[Any]
) -> _Code:
    names = {"f": f, "np": np, "vectors": vectors, "has_shape": has_shape, "put": put, "put_halves": put_halves}
    names |= {f"constant{number}": value for number, value in enumerate(constants)}
    names |= {f"dtype{number}": dtype.type for number, dtype in enumerate((*operands, result))}
    numbers = range(len(operands) + 1)
    lines = [
        "def kernel(call):",
        *(f"    x{n} = vectors(call, {n}, dtype{n})" for n in numbers),
        "    for i in range(call.items):",
        f"        if not item({', '.join(f'x{n}[i]' for n in numbers)}):",
        "            raise ValueError",
    ]
    exec("\n".join([text, *lines]), names)
    names["item"] = item = numba.njit(nogil=True)(names["item"])
    return _Code(name, item, compiler.entry(numba.njit(names["kernel"]), result), (VECTOR,) * len(numbers))


@dataclass(frozen=True)
class NumbaCall(Library):
    code: _Code
    #: That of one item's results.
    type: Type
    name = "callback"
    may_raise = True

    def __str__(self) -> str:
        return f"callback[{self.code.name}]"

    def infer(self, *operands: Type) -> Type:
        return Type(operands[0].shape[:-1] + self.type.shape, self.type.dtype)

    def routine(self, *operands: Type) -> Routine:
        return self.code

    def evaluate(self, *operands: Array) -> Array:
        result = np.empty(*self.infer(Type(operands[0].shape, operands[0].dtype)))
        for index in np.ndindex(result.shape[:-1]):
            if not self.code.item(*(x[index].copy() for x in operands), result[index]):
                text = f"the result of {self.code.name} has another shape than the compiled code was made for."
                raise Unlike(message(text, "It must be as in `like`, or else as at the first call."))
        return result
