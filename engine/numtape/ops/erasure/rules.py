"""The padded form of each family of ops."""

import functools
import math
import operator
from dataclasses import replace

from numtape.ir import Constant, Node, Op, Shape, Type
from numtape.ir.dimensions import Dim, Size, bound, bounded, has_dims, limits, maximum, minimum, refuse
from numtape.ops import arithmetic, rounding
from numtape.ops.custom import Ruled
from numtape.ops.elementwise import AsType, Elementwise, where
from numtape.ops.erasure.builder import Erasing, SizeOf, erased, size_of
from numtape.ops.erasure.sized import Sized
from numtape.ops.extrema import Extremum
from numtape.ops.indexing import Concatenate, Read, Update, Write
from numtape.ops.indices import Arange, Within, WrapIndex
from numtape.ops.linalg import Cholesky, Slogdet, Solve
from numtape.ops.linalg.determinant import Det
from numtape.ops.linalg.matrices import identity
from numtape.ops.linalg.primitives import is_inlined
from numtape.ops.linear import BroadcastTo, Identity, Perturbation, Reshape, Sum, Transpose, broadcast, zeros
from numtape.ops.links import Coefficients, Link
from numtape.ops.matmul import Matmul
from numtape.ops.padding import is_element, positions
from numtape.ops.primitive import Expandable, Library, Primitive
from numtape.ops.program import Program
from numtape.ops.require import Require, Severed
from numtape.ops.window import Window


@erased.register
def _size(op: SizeOf, builder: Erasing, node: Node) -> Node:
    return builder.value(op.dim)


@erased.register
def _arange(op: Arange, builder: Erasing, node: Node) -> Node:
    if isinstance(op.start, Dim):
        return size_of(op.start) + replace(op, start=0)()
    return builder.pad(replace(op, count=bound(op.count))(), node.shape)


# Elementwise ops


def _spread(builder: Erasing, x: Node, shape: Shape) -> Node:
    """The padded operand, which is to broadcast to the shape. Its adjoint will sum no padding."""
    own = (1,) * (len(shape) - len(x.shape)) + x.shape
    new = [axis for axis, n in enumerate(shape) if isinstance(n, Dim) and own[axis] == 1]
    if not new:
        return builder.computed(x)
    wide = bounded(shape[axis] if axis in new else n for axis, n in enumerate(own))
    return builder.pad(broadcast(builder.computed(x), wide), shape, new)


@erased.register(Elementwise | AsType | Link | Coefficients | Perturbation | Severed)
def _elementwise(op: Op, builder: Erasing, node: Node, *operands: Node) -> Node:
    if op is arithmetic.power and not node.type.is_float:  # it refuses a negative exponent
        return op(*(builder.pad(builder.computed(x), x.shape) for x in operands))
    may_move = [node.type.is_float and x.type.is_float and not isinstance(x.op, Constant) for x in operands]
    pairs = zip(operands, may_move, strict=True)
    return op(*(_spread(builder, x, node.shape) if moves else builder.computed(x) for x, moves in pairs))


@erased.register
def _identity(op: Identity, builder: Erasing, node: Node, x: Node) -> Node:
    return op(builder.padded(x))


@erased.register
def _require(op: Require, builder: Erasing, node: Node, condition: Node, value: Node) -> Node:
    """Its operands show all its lengths, for a check that must run although nothing reads its value."""
    holds, padded = builder.pad(builder.computed(condition), condition.shape, fill=True), builder.computed(value)
    return op(holds, padded if condition.shape == value.shape else builder.trim(padded, value.shape))


@erased.register
def _within(op: Within, builder: Erasing, node: Node, x: Node) -> Node:
    return op(builder.pad(builder.computed(x), x.shape, fill=op.low))


@erased.register
def _wrap_index(op: WrapIndex, builder: Erasing, node: Node, index: Node) -> Node:
    if not isinstance(op.extent, Dim):
        return op(builder.pad(builder.computed(index), index.shape))
    length = size_of(op.extent)
    wrapped = where(index < 0, index + length, index)
    text = f"an index is out of bounds for axis {op.axis}, whose length is known only at run time"
    return Require(IndexError, text)((wrapped > -1) & (wrapped < length), wrapped)


# Linear ops, and products


@erased.register
def _broadcast(op: BroadcastTo, builder: Erasing, node: Node, x: Node) -> Node:
    return broadcast(_spread(builder, x, op.shape), bounded(op.shape))


@erased.register
def _transpose(op: Transpose, builder: Erasing, node: Node, x: Node) -> Node:
    return op(builder.computed(x))


@erased.register
def _reshape(op: Reshape, builder: Erasing, node: Node, x: Node) -> Node:
    if _blocks(x.shape) != _blocks(op.shape):
        return _gathered(x, op.shape)
    reshape = Reshape(bounded(op.shape))
    if [n for n in x.shape if isinstance(n, Dim)] == [n for n in op.shape if isinstance(n, Dim)]:
        return reshape(builder.computed(x))
    return builder.trim(reshape(builder.trim(builder.padded(x), x.shape)), op.shape)


def _blocks(shape: Shape) -> list[tuple[Size, int]]:
    """The size, and the padded size, of the axes before the first `Dim` and of those from each to the next."""
    starts = [0, *(axis for axis, n in enumerate(shape) if isinstance(n, Dim))]
    runs = (shape[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=True))
    return [(math.prod(run), math.prod(bounded(run))) for run in runs]


def _gathered(x: Node, shape: Shape) -> Node:
    """A reshape that moves the padding."""
    if 0 in (*shape, *x.shape):
        return zeros(Type(shape, x.dtype))
    if not x.shape or x.size == 1:
        return broadcast(Reshape(())(x), shape)
    terms = (positions(shape, axis) * size_of(math.prod(shape[axis + 1 :])) for axis in range(len(shape)))
    rest, coordinates = sum(terms, size_of(0)), list[Node]()
    for extent in x.shape[:0:-1]:
        divisor = size_of(maximum(extent, 1))
        rest, coordinates = rest // divisor, [rounding.remainder(rest, divisor), *coordinates]
    still = (0,) * len(x.shape)
    return Read(Window(shape, still, (still,) * len(shape), tuple(range(len(still)))))(x, rest, *coordinates)


@erased.register
def _sum(op: Sum, builder: Erasing, node: Node, x: Node) -> Node:
    return op(builder.pad(builder.computed(x), x.shape, op.axes))


@erased.register
def _matmul(op: Matmul, builder: Erasing, node: Node, *factors: Node) -> Node:
    """Its derivatives sum along the other axes, so all are padded."""
    return builder.pad(op(*(builder.pad(builder.computed(x), x.shape) for x in factors)), node.shape)


@erased.register
def _concatenate(op: Concatenate, builder: Erasing, node: Node, *pieces: Node) -> Node:
    if not has_dims(x.shape[op.axis] for x in pieces):
        return op(*map(builder.computed, pieces))
    result = zeros(node.type)
    for piece, window in zip(pieces, op.windows(pieces), strict=True):
        result = result if 0 in piece.shape else Update(window)(result, piece)
    return result


# Windows


@erased.register
def _read(op: Read, builder: Erasing, node: Node, source: Node, *shifts: Node) -> Node:
    if (order := _rearrangement(op.window, source.shape)) is not None:
        moved = source if order == sorted(order) else Transpose(tuple(order))(source)
        shape = tuple(n if any(step) else 1 for n, step in zip(node.shape, op.window.steps, strict=True))
        return broadcast(moved if moved.shape == shape else Reshape(shape)(moved), node.shape)
    window, indices = _padded_window(builder, op.window, source.shape, shifts)
    return Read(window)(builder.stored(source), *indices)


def _rearrangement(window: Window, source: Shape) -> list[int] | None:
    """If the window takes every element as it lies, the order in which it has the source's axes."""
    rows = Window.slab(source).steps
    walks = [(n, step) for n, step in zip(window.shape, window.steps, strict=True) if n != 1 and any(step)]
    whole = [(n, step) for n, step in zip(source, rows, strict=True) if n != 1]
    if window.shifted or any(window.starts) or len(walks) != len(whole) or set(walks) != set(whole):
        return None
    moving = (rows.index(step) for _, step in walks)
    return [axis if n == 1 else next(moving) for axis, n in enumerate(source)]


@erased.register
def _write(op: Write, builder: Erasing, node: Node, base: Node, value: Node, *shifts: Node) -> Node:
    if op.window == Window.slab(base.shape):
        return base + value if op.combine else broadcast(value, base.shape)
    window, indices = _padded_window(builder, op.window, base.shape, shifts)
    return replace(op, window=window)(builder.stored(base), builder.computed(value), *indices)


def _padded_window(
    builder: Erasing, window: Window, source: Shape, shifts: tuple[Node, ...]
) -> tuple[Window, list[Node]]:
    """The window, and its shifts and lengths. A start that is a `Dim` becomes a shift."""
    lengths, shift_of = builder.lengths(window.shape), dict(zip(window.shifted, shifts, strict=True))
    first = tuple(1 if k in lengths else n for k, n in enumerate(window.shape))
    starts = list(window.starts)
    for axis, start in enumerate(window.starts):
        if isinstance(start, Dim):
            # Where there are no elements it could be out of range.
            reach = window._replace(shape=first, starts=(0,) * len(starts)).reach(axis)
            starts[axis] = -reach.start
            shift = size_of(minimum(maximum(start + reach.start, 0), bound(source[axis]) - len(reach)))
            shift_of[axis] = shift_of[axis] + shift if axis in shift_of else shift
    shifted = tuple(sorted(shift_of))
    padded = Window(bounded(window.shape), tuple(starts), window.steps, shifted, tuple(lengths))
    return padded, [*(builder.computed(shift_of[axis]) for axis in shifted), *lengths.values()]


# Any other op


@erased.register(Library | Expandable)
def _sized(op: Primitive, builder: Erasing, node: Node, *operands: Node) -> Node:
    if isinstance(op, Ruled | Program):
        refuse()
    if isinstance(op, Solve | Cholesky | Slogdet | Det) and _is_native(builder.padded(operands[0]), operands[0].shape):
        return _with_identity(op, builder, *operands)
    sized = Sized.of(op, tuple(x.type for x in operands))
    arrays, values = list(map(builder.computed, operands)), list(map(builder.value, sized.dims))
    with builder.plain():
        return sized(*arrays, *values)


@erased.register
def _extremum(op: Extremum, builder: Erasing, node: Node, x: Node) -> Node:
    searched = [x.shape[axis] for axis in op.axes]
    if not has_dims(searched):
        return op(builder.computed(x))
    best = builder.lifted(_sized(op, builder, node, x), node.type)
    if not (filled := [size_of(n) > 0 for n in searched if limits(n)[0] < 1]):
        return best
    text = f"zero-size array to reduction operation {op.name}imum which has no identity"
    return Require(ValueError, text, covers_derivatives=False)(functools.reduce(operator.and_, filled), best)


def _is_native(padded: Node, shape: Shape) -> bool:
    """Whether the factorization of all of the padded matrices is over sooner than a call of LAPACK."""
    return is_inlined(padded) and (not has_dims(shape[:-2]) or (shape[-1] in range(5) and not has_dims(shape[-2:])))


def _with_identity(op: Primitive, builder: Erasing, a: Node, *sides: Node) -> Node:
    """Padding that is the identity leaves the elements' factors and solutions as they are."""
    matrix = builder.computed(a)
    counts = is_element(matrix.shape, lengths) if (lengths := builder.lengths(a.shape)) else None
    square = matrix if counts is None else where(counts, matrix, identity(matrix.shape[-1]))
    if not sides:
        return op(square)
    shape = op.infer(a.type, sides[0].type).shape
    if has_dims(shape[:-2]) and a.shape[:-2] != shape[:-2]:
        return op(broadcast(a, shape[:-2] + a.shape[-2:]), sides[0])
    side = _spread(builder, sides[0], shape)
    return builder.pad(op(square, builder.pad(side, shape[-len(side.shape) :])), shape)
