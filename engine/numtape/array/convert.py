"""Between users' values, Tensors and cells. Functions on Tensors are written with these."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

from numtape.array.base import CODES, DTYPES, NotReal, WeakPair
from numtape.array.complex.tensor import from_pairs
from numtape.array.labels import unlabelled
from numtape.array.tensor import Scalar, Tensor, select
from numtape.array.types import ArrayLike, DTypeLike, NDArray
from numtape.errors import message, unsupported
from numtape.ir import Array, DType, Op, Shape, Type
from numtape.ir.dimensions import bounded
from numtape.ops.elementwise import AsType
from numtape.ops.pairs import pairs_view
from numtape.runtime.devices import borrowed, is_foreign
from numtape.tape import Cell, Layout, Selection, apply, c_layout, context, left_to_python
from numtape.tape.cell import FOREIGN
from numtape.tape.layout import layout_like
from numtape.tape.versions import Epoch
from numtape_kernels.nest import dense_strides

_Array = TypeVar("_Array", Tensor, Tensor | NDArray)

#: Plain data stays plain, and so do results of it alone.
AnyArray: TypeAlias = Tensor | NDArray

_HOST_TYPES = (np.ndarray, float, int)
_NUMBERS = frozenset([float, int, bool])
#: A subclass of `ndarray` may have its own of these, and still compute as an ndarray does.
HARMLESS = (
    *("__doc__", "__new__", "__array_finalize__", "__array_wrap__", "__array_priority__", "__repr__", "__str__"),
    *("__format__", "__reduce__", "__reduce_ex__", "__setstate__", "__copy__", "__deepcopy__", "__hash__"),
)

#: The type of each of NumPy's scalar classes.
_SCALARS = {np.dtype(code).type: Type((), DTYPES[np.dtype(code)]) for code in CODES}


def supported(dtype: DTypeLike) -> DType:
    """`dtype` in native byte order, if numtape can compute with it."""
    found = DTYPES.get(dtype) if isinstance(dtype, np.dtype) else None
    if found is None:
        dtype = np.dtype(dtype)
        found = DTYPES.get(dtype.newbyteorder("="))
        if found is None and dtype.kind == "O":
            raise unsupported(
                "the dtype object, whose elements are Python objects",
                "Convert the data with .astype(float). To join Tensors, use np.stack.",
            )
        if dtype.kind == "c":
            raise NotReal(dtype)
        if found is None:
            raise unsupported(f"the dtype {dtype}", "Use float32, float64, an integer dtype or bool.")
    return found


def part_dtype(dtype: DTypeLike) -> DType:
    """The dtype of the real and imaginary parts, for a complex dtype or for a real one that is made complex."""
    dtype = np.result_type(dtype, 1j)
    if dtype.itemsize > 16:
        raise unsupported(f"the dtype {dtype}", "Use complex64 or complex128.")
    return supported(np.finfo(dtype).dtype)


def check_plain_meaning(array: Array) -> None:
    """Refuse an instance of a subclass that does something else than an ndarray, which a Tensor would not do."""
    kind: type = type(array)
    if isinstance(array, np.ma.MaskedArray):
        what = "a masked array (MaskedArray), whose mask would be lost"
        remedy = "Pass its .filled(0) and its .mask as two arrays, and apply the mask with np.where."
    elif (name := _overridden(kind)) is not None:
        what = f"{kind.__name__}, whose arithmetic is not that of a plain array, since it has its own {name}"
        remedy = "Convert it with np.asarray."
    else:
        return
    raise unsupported(what, remedy) if context.staging is None else left_to_python(what, remedy)


@functools.lru_cache(maxsize=256)
def _overridden(kind: type) -> str | None:
    own = [base for base in kind.__mro__ if base not in (np.memmap, np.recarray, *np.ndarray.__mro__)]
    return next(
        (name for base in own for name in vars(base) if name in vars(np.ndarray) and name not in HARMLESS), None
    )


def array_of(value: Any, dtype: DTypeLike = None) -> Array:
    """As `np.asarray`, which also takes DLPack, and refuses an array that is more than its elements."""
    kind = type(value)
    if isinstance(value, np.ndarray):
        check_plain_meaning(value)
    elif kind.__module__.startswith("scipy.sparse."):
        raise unsupported(
            "a sparse matrix here",
            "It can only multiply a Tensor: as A @ x inside a transform, and elsewhere by numtape.scipy.sparse.matmul.",
        )
    elif kind.__module__ == "xarray.core.dataset":
        raise unsupported("an xarray Dataset here", "Use its DataArrays, or a dict of them.")
    elif hasattr(kind, "__dlpack__") and not hasattr(kind, "__array__"):
        value = np.from_dlpack(value)
    return np.asarray(value, dtype)


def plain_array(value: Any) -> Array:
    """A user's value as an ndarray of a supported dtype. It may share the user's memory."""
    if type(value) is not np.ndarray:
        value = array_of(value)
    dtype = supported(value.dtype)
    if dtype != value.dtype:
        return value.astype(dtype)
    return value if value.flags.aligned else _aligned(value)


def _aligned(array: Array) -> Array:
    """A copy with the same strides if possible. NumPy sums and multiplies a misaligned array in another order."""
    if any(stride % array.itemsize for stride in array.strides):
        return array.copy("K")
    start, end = byte_bounds(array)
    memory = np.empty((end - start) // array.itemsize, array.dtype)
    copy = np.ndarray(array.shape, array.dtype, memory, array.ctypes.data - start, array.strides)
    copy[...] = array
    return copy


def as_tensor(value: Any) -> Tensor:
    """`value` as a Tensor to read from. It shares the memory of a plain array."""
    if isinstance(value, Tensor):
        return value
    if type(value) in _SCALARS:
        return Scalar(Cell(_SCALARS[type(value)], value))
    if type(value) in (list, tuple) and holds_tensor(value):
        return np.stack([as_tensor(item) for item in value])
    if type(value) not in _HOST_TYPES:
        if is_foreign(value):
            return _borrowing(value)
        if isinstance(inner := unlabelled(value), Tensor):
            return inner
    try:
        data = plain_array(value)
    except NotReal:
        return _complex_tensor(value)
    cell = Cell(Type(data.shape, data.dtype), data)
    if data.ndim == 0:
        cell.data = data[()]
        scalar = Scalar(cell)
        scalar._weak = type(value) in (int, float)
        return scalar
    cell.epoch = FOREIGN
    if not data.flags.c_contiguous:
        cell.layout = layout_like(data.shape, data.strides, data.itemsize)
    tensor = Tensor(cell)
    tensor._read_only, tensor._weak = "it is a view of a plain array", type(value) is WeakPair
    return tensor


def _complex_tensor(value: object) -> Tensor:
    data = array_of(value)
    part_dtype(data.dtype)  # it refuses the dtypes that are too wide
    tensor = from_pairs(as_tensor(pairs_view(data)))
    tensor._weak = type(value) is complex
    return tensor


def _borrowing(foreign: object) -> Tensor:
    data = borrowed(foreign)
    cell = Cell(Type(data.shape, data.dtype), data)
    cell.epoch, cell.layout = FOREIGN, layout_like(data.shape, data.strides, data.dtype.itemsize)
    tensor = Tensor(cell)
    tensor._read_only = "it is a view of another library's array"
    return tensor


def as_array(value: ArrayLike) -> Tensor:
    """As `np.asarray`: a Python number gets a dtype of its own, and no longer takes that of its neighbour."""
    tensor = as_tensor(value)
    return tensor.copy() if tensor._weak else tensor


def as_dtype(value: ArrayLike, dtype: DType) -> Tensor:
    """As `np.asarray` with a dtype."""
    if isinstance(value, Tensor) and not value._weak:
        return value if value.dtype == dtype else value.astype(dtype)
    return new_result(cell_of(value, dtype))


def scalar_if_0d(result: _Array) -> _Array:
    """As NumPy hands out a result without dimensions."""
    return result if result.ndim else result[()]


def holds_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) or (type(value) in (list, tuple) and any(map(holds_tensor, value)))


def cell_of(value: Any, dtype: DType | None = None) -> Cell:
    """The current value of a Tensor or of anything array-like, cast to `dtype` if one is given."""
    if isinstance(value, Tensor):
        cell = value._cell()
    elif dtype is not None and (type(value) in _NUMBERS or type(value) is dtype.type):
        return Cell(_SCALARS[dtype.type], dtype.type(value) if type(value) in _NUMBERS else value)
    else:
        cell = as_tensor(value)._cell()
    return cell if dtype is None or cell.type.dtype == dtype else apply(AsType(dtype), cell)


def new_array(cell: Cell, order: Sequence[int] | None = None) -> Tensor:
    """A Tensor whose storage is `cell`, which must own its data. `order` lists its axes, outermost first."""
    cell.epoch = cell.epoch or Epoch()
    if order is not None and list(order) != sorted(order):
        cell.layout = Layout(cell.type.shape, dense_strides(bounded(cell.type.shape), order))
    return Tensor(cell)


def new_result(cell: Cell, order: Sequence[int] | None = None) -> Tensor:
    """Like `new_array`, except that without dimensions it is a scalar, as NumPy's results are."""
    return new_array(cell, order) if cell.type.shape else Scalar(cell)


def compute(op: Op, *operands: ArrayLike, dtype: DType | None = None) -> Tensor:
    """Apply an op that is not a view, to operands cast to `dtype` if one is given."""
    return new_result(apply(op, *[cell_of(operand, dtype) for operand in operands]))


def view(tensor: Tensor, layout: Layout, read_only: str | None = None) -> Tensor:
    """Other elements of the same storage, or the same ones in another arrangement."""
    if isinstance(tensor, Scalar):
        tensor = new_array(tensor.astype(tensor.dtype)._storage)
    return select(tensor, Selection(layout, tensor._picks), read_only)


def promoted(*values: Any) -> DType:
    """NumPy's promotion, in which Python numbers and the Tensors that stand for them are weak."""

    def stand_in(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.dtype.type(0).item() if value._weak else value.dtype
        return as_tensor(value).dtype if type(value) in (list, tuple) else value

    return np.result_type(*map(stand_in, values))


def result_type(*values: ArrayLike | DTypeLike) -> DType:
    """As `promoted`, for code that takes only real values."""
    return supported(promoted(*values))


def memory_order(tensor: Tensor, order: str | None) -> list[int]:
    """The axes of a copy made with NumPy's `order` argument, outermost first."""
    return list(_memory_order(tensor._layout, order))


def lies_in_order(tensor: Tensor, order: str) -> bool:
    """Whether NumPy would need no copy for this `order` argument, whatever the run-time lengths are."""
    return order.upper() == "K" or tensor._is_dense(memory_order(tensor, order))


def may_lie_in_order(tensor: Tensor, order: str) -> bool:
    """The same, for some of those lengths."""
    return lies_in_order(tensor, order) or tensor._layout.may_be_dense(memory_order(tensor, order))


@functools.lru_cache(maxsize=1024)
def _memory_order(layout: Layout, order: str | None) -> Sequence[int]:
    axes = range(len(layout.shape))
    match (order or "K").upper():
        case "C":
            return axes
        case "F":
            return axes[::-1]
        case "A":
            return axes[::-1] if layout.is_dense(axes[::-1]) and not layout.is_dense(axes) else axes
        case "K":
            if layout.is_dense(axes):
                return axes
            return axes[::-1] if layout.is_dense(axes[::-1]) else layout.order
    raise ValueError(message(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})"))


def elementwise_order(operands: Sequence[ArrayLike], shape: Shape) -> list[int] | None:
    """The order of axes that NumPy gives the result of a ufunc. None is C order."""
    if len(shape) < 2:
        return None
    return _iteration_order(*[as_tensor(x)._layout[:2] for x in operands if type(x) not in _NUMBERS])


@functools.lru_cache(maxsize=1024)
def _iteration_order(*operands: tuple[Shape, tuple[int, ...]]) -> list[int] | None:
    layouts = [Layout(shape, strides) for shape, strides in operands]
    if all(layout == c_layout(layout.shape) for layout in layouts):
        return None
    # With extents cut to 2, NumPy's iterator allocates next to nothing and decides as it would.
    phantoms = [x._replace(shape=tuple(min(n, 2) for n in bounded(x.shape))).phantom() for x in layouts]
    result = np.nditer([*phantoms, None], ["zerosize_ok"], order="K").operands[-1]
    return Layout(result.shape, result.strides).order
