"""Ufuncs on Tensors: NumPy's choice of loop, and its keyword arguments."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from numtape.array.assign import apart_from, assign, deliver_real
from numtape.array.base import holds_complex
from numtape.array.convert import as_array, as_dtype, as_tensor, cell_of, elementwise_order, new_array, supported
from numtape.array.dispatch import qualified_name, with_numpy
from numtape.array.escape import plain
from numtape.array.registry import Implementation, entry_of
from numtape.array.tensor import Scalar, Tensor
from numtape.array.types import Args, ArrayLike, DTypeLike, Kwargs
from numtape.array.ufuncs import complex_calls, methods
from numtape.errors import message, unsupported
from numtape.ir import DType
from numtape.ops.elementwise import UFUNCS
from numtape.ops.indexing import AddAt
from numtape.ops.logic import COMPARISONS
from numtape.tape import apply, context
from numtape_kernels.scalar import FLOAT32

_METHODS: dict[str, Implementation] = {
    "reduce": methods.reduce,
    "accumulate": methods.accumulate,
    "reduceat": methods.reduceat,
}

#: By the names of their special methods.
ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
}

#: NumPy computes these powers of an array by other ufuncs, whose special cases differ from `pow`'s.
POWERS: dict[float, np.ufunc] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}

#: The operators that keep Python's bools as bools. Python's own `~True` is -2, which nobody means.
_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)


def _kind(tensor: Tensor) -> DType | type:
    """What NumPy's promotion sees of a Tensor."""
    dtype = tensor._storage.type.dtype
    if not tensor._weak or dtype.kind == "b":
        return dtype
    return float if dtype.kind == "f" else int


@functools.lru_cache(maxsize=4096)
def _loop(ufunc: np.ufunc, kinds: tuple[DType | type, ...], dtype: DType | None, casting: Any) -> tuple[DType, ...]:
    """The dtypes that NumPy casts the inputs to."""
    if dtype is None and all(isinstance(kind, type) for kind in kinds):
        kinds = tuple(map(np.dtype, kinds))
    signature = (*[None] * ufunc.nin, *[dtype] * ufunc.nout)
    found = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), signature=signature, casting=casting)
    for result in found[ufunc.nin :]:
        supported(result)
    # Some tests of small integers, such as `signbit`, go through float16 without returning it.
    return tuple(FLOAT32 if dtype == np.float16 else supported(dtype) for dtype in found[: ufunc.nin])


def _evaluate(ufunc: np.ufunc, given: Sequence[Any], dtype: DType | None = None, casting: str = "same_kind") -> Any:
    inputs, kinds = [], []
    for x in given:
        kind: DType | type = type(x)
        if kind is not float and kind is not int:
            x = x if isinstance(x, Tensor) else as_tensor(x)
            kind = _kind(x)
        inputs.append(x)
        kinds.append(kind)
    dtypes = _loop(ufunc, tuple(kinds), dtype, casting)
    if ufunc is np.power and type(inputs[1]) in (int, float) and dtypes[0].kind == "f" and inputs[1] in POWERS:
        return _evaluate(POWERS[inputs[1]], inputs[:1], dtypes[0], "unsafe")
    op = UFUNCS.get(ufunc)
    if op in COMPARISONS and dtypes[0].kind in "iu" and (alike := _comparable(inputs, dtypes)):
        return _evaluate(ufunc, alike)
    if op is None:
        composed = entry_of(ufunc).real
        assert composed is not None
        return composed(*map(as_dtype, inputs, dtypes))
    result = apply(op, *map(cell_of, inputs, dtypes))
    shape = result.type.shape
    return new_array(result, elementwise_order(inputs, shape)) if shape else Scalar(result)


def _comparable(inputs: list[Any], dtypes: tuple[DType, ...]) -> list[ArrayLike] | None:
    """NumPy compares integers exactly. If no dtype holds both of these, two that compare as they do."""
    limits = np.iinfo(dtypes[0])
    if any(type(x) is int and not limits.min <= x <= limits.max for x in inputs):
        return [min(max(x, -1), 1) if type(x) is int else np.zeros_like(x, np.int8) for x in inputs]
    if dtypes[0] == dtypes[1]:
        return None
    is_negative = next(x for x in inputs if x.dtype.kind == "i") < 0
    return [np.where(is_negative, int(x.dtype.kind == "u"), x.astype(np.uint64)) for x in inputs]


def call_operator(ufunc: np.ufunc, *inputs: ArrayLike) -> object:
    """`a + b` and its kin. Unlike a ufunc, it leaves arithmetic on Python numbers weak."""
    if holds_complex(inputs):
        return complex_calls.call_operator(ufunc, *inputs)
    if ufunc is np.power and type(inputs[1]) is int and inputs[1] == 2 and not isinstance(inputs[0], Scalar):
        ufunc, inputs = np.square, inputs[:1]  # which for bools has another dtype
    is_weak = _is_python_number(inputs[0]) and _is_python_number(inputs[-1])
    if is_weak and ufunc not in _LOGICAL:  # to Python, True + True is 2
        inputs = tuple(x.astype(int) if isinstance(x, Tensor) and x.dtype.kind == "b" else x for x in inputs)
    result = _evaluate(ufunc, inputs)
    if is_weak and isinstance(result, Tensor):
        result._weak = True
    return result


def _is_python_number(value: object) -> bool:
    return value._weak if isinstance(value, Tensor) else type(value) in (int, float, bool)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Args, options: Kwargs) -> object:
    if ufunc is np.vecdot and "axis" in options:
        inputs = tuple(np.moveaxis(x, options["axis"], -1) for x in inputs)
        options = {key: value for key, value in options.items() if key != "axis"}
    if "subok" in options:
        options = {key: value for key, value in options.items() if key != "subok"}
    if holds_complex(inputs) or (options and holds_complex(options.values())):
        return complex_calls.call_ufunc(ufunc, method, inputs, options)
    is_known = ufunc in UFUNCS or entry_of(ufunc).real is not None
    if method == "__call__" and is_known and options.keys() <= {"dtype", "casting", "out", "where"}:
        return _call(ufunc, inputs, **options) if options else _evaluate(ufunc, inputs)
    if method == "outer" and is_known and ufunc.signature is None:
        left, right = map(as_array, inputs)
        return call_ufunc(ufunc, "__call__", (left.reshape(left.shape + (1,) * right.ndim), right), options)
    if method in _METHODS and is_known:
        given = {key: value for key, value in options.items() if key != "out" and value is not np._NoValue}
        result = _METHODS[method](ufunc, *inputs, **given)
        return deliver_real(result, options["out"][0]) if "out" in options else result
    name = qualified_name(ufunc) if method == "__call__" else f"{qualified_name(ufunc)}.{method}"
    if method == "at" and isinstance(inputs[0], Tensor):
        if not is_known:
            raise unsupported(f"{name} on a Tensor", "Use an assignment.")
        methods.at(ufunc, *inputs)
        return None
    if method == "at" and isinstance(inputs[-1], Tensor):
        plain(inputs[-1], "A write into a plain NumPy array", "implicit")
    if is_known and options:
        name += f" with {sorted(options)}"
    return with_numpy(getattr(ufunc, method), name, inputs, options)


def _is_increment(ufunc: np.ufunc, inputs: tuple[ArrayLike, ...], target: object, casting: str) -> bool:
    """Whether this is `target += x` or `target -= x` on a view, computed in the target's own dtype."""
    if ufunc not in (np.add, np.subtract) or target is not inputs[0] or not isinstance(target, Tensor):
        return False
    term = as_tensor(inputs[1])
    is_plain_view = target._selection is not None and not target._detached and context.grad_enabled
    fits = term.ndim <= target.ndim and target.dtype.kind == "f"
    return is_plain_view and fits and _loop(ufunc, (target.dtype, _kind(term)), None, casting)[0] == target.dtype


def _call(
    ufunc: np.ufunc,
    inputs: tuple[ArrayLike, ...],
    out: tuple[Any, ...] = (None, None),
    where: ArrayLike = True,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> object:
    target = out[0]
    if where is True and dtype is None and _is_increment(ufunc, inputs, target, casting):
        # Saying so spares the gradient from clearing the elements, only to add to them again.
        term = as_dtype(inputs[1], target.dtype)
        assign(target, None, term if ufunc is np.add else -term, AddAt)
        return target
    operands: Sequence[ArrayLike] = inputs
    for written in out:
        if written is not None:
            operands = apart_from(written, operands)
    if where is not True:
        where = as_tensor(where)
        if where.dtype.kind != "b":
            raise TypeError(message(f"where= must be boolean, not {where.dtype}"))
        (where,) = apart_from(target, [where])
        # Elements that are not selected must raise no error or warning.
        operands = [x if as_tensor(x)._weak else np.where(where, x, as_tensor(x).dtype.type(1)) for x in operands]
    result = _evaluate(ufunc, operands, None if dtype is None else supported(dtype), casting)

    def place(result: Tensor, target: object) -> object:
        if target is not None:
            return deliver_real(result, target, casting, stretches=ufunc.signature is None, where=where)
        return result if where is True else np.where(where, result, result.dtype.type(0))

    return place(result, target) if ufunc.nout == 1 else tuple(map(place, result, out))
