"""`vmap`: traces a function on one lane of its arguments, and runs the batched graph on all of them."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from numtape.array import Tensor, as_tensor, cell_of, new_result
from numtape.array.lengths import matched
from numtape.batching import Lanes, Value
from numtape.capture import call_captured, standing_in
from numtape.errors import TracedShapeError, UnsupportedIndexError, message
from numtape.ir import Array, Node, Type
from numtape.ir.dimensions import Size, limits
from numtape.ops.custom import Callback
from numtape.ops.linear import Transpose
from numtape.tape import Cell, context, duplicate
from numtape.tape.examples import Example, example_from
from numtape.tape.lengths import padded, with_type
from numtape.tape.symbols import is_local, symbol_for, value_of
from numtape.tracing.boundary import as_argument, handed_back, is_array, standing_for
from numtape.tracing.containers import Structure, flatten
from numtape.tracing.subgraph import Subgraph
from numtape.transforms.differentiate import check_callable
from numtape.transforms.transformed import result_of


def vmap(f: Callable[..., Any], in_axes: object = 0, out_axes: object = 0) -> Callable[..., Any]:
    """`f`, applied to each slice of its arguments along an axis, with the results stacked.

    `in_axes` is an int, or a tuple with an entry for each positional argument: an int, None for an
    argument that all the slices share, or a container of these. Keyword arguments are mapped along
    axis 0. `out_axes` says likewise where the new axis goes in each result.

    `f` is traced, as by `jit`, and may write into its arguments, which are copies.
    """
    check_callable(f)
    for name, axes in (("in_axes", in_axes), ("out_axes", out_axes)):
        for axis in flatten(axes)[0]:
            if not (axis is None or isinstance(axis, int | np.integer)) or isinstance(axis, bool):
                raise TypeError(message(f"{name} may hold only ints and None, not {axis!r}."))

    @result_of(vmap, f, in_axes, out_axes)
    def mapped(*args: object, **kwargs: object) -> Any:
        return _Call(f, args, kwargs, in_axes, out_axes).run()

    return mapped


class _Leaf(NamedTuple):
    value: Any
    axis: int | None
    #: How the user would spell it.
    path: str
    is_pairs: bool


def _leaves(value: object, root: str, axes: object, name: str) -> list[_Leaf]:
    leaves, structure = flatten(value)
    try:
        spread = _spread(axes, structure.with_complex_leaves())
    except TypeError:
        raise ValueError(
            message(
                f"{name} has the structure {flatten(axes)[1]}, which does not fit that of {root}, {structure}.",
                "Give one int, or a container with an entry for each item. An entry may stand for all that is inside.",
            )
        ) from None
    return list(map(_Leaf, leaves, spread, structure.paths(root), structure.are_pairs()))


def _spread(axes: object, structure: Structure) -> list[Any]:
    """The axis of each leaf. One entry of `axes` may stand for a whole container."""
    if axes is None or isinstance(axes, int | np.integer):
        return [axes] * len(structure.paths(""))
    if structure.kind is None:
        raise TypeError
    entries = structure._replace(children=(Structure(),) * len(structure.children)).leaves_of(axes, "the axes")
    return [axis for entry, child in zip(entries, structure.children, strict=True) for axis in _spread(entry, child)]


def _normalized(leaf: _Leaf, rank: int, name: str) -> int:
    assert leaf.axis is not None
    rank -= leaf.is_pairs
    if not -rank <= leaf.axis < rank:
        what = f"{name} gives axis {leaf.axis} for {leaf.path}, which has {rank} dimensions."
        remedy = "" if rank else "Give None for what is not mapped, and pass arrays instead of lists of numbers."
        raise np.exceptions.AxisError(message(what, remedy))
    return operator.index(leaf.axis) % rank


class _Call:
    def __init__(self, f: Callable[..., Any], args: object, kwargs: object, in_axes: object, out_axes: object) -> None:
        self._f, self._out_axes = f, out_axes
        self._structure = flatten((args, kwargs))[1]
        self._arguments = _leaves(args, "args", in_axes, "in_axes") + _leaves(kwargs, "kwargs", 0, "in_axes")
        self._mapped = [leaf for leaf in self._arguments if _is_mapped(leaf)]

    def run(self) -> Any:
        arrays = matched("the mapped axes differ in length", *((_lanes_first(leaf), 0) for leaf in self._mapped))
        cells = list(map(cell_of, arrays))
        size = self._size(cells)
        types = [Type(cell.type.shape[1:], cell.type.dtype) for cell in cells]
        examples = [functools.partial(_first_lane, example_from(cell)) for cell in cells if size]
        traced = Subgraph("vmap", self._one_lane, types, examples=examples)
        try:
            stacks = traced.batched(size, self._placed)(cells)
        except UnsupportedIndexError:
            if any(isinstance(node.op, Callback) for node in traced.graph.walk()):  # which must not run twice
                raise
            traced = Subgraph("vmap", self._one_clipping_lane, types, examples=examples)
            stacks = traced.batched(size, self._placed)(cells)
        found = self._with_lengths(stacks, size)
        as_tensors = any(isinstance(leaf.value, Tensor) for leaf in self._arguments)

        def result(cell: Cell) -> Any:
            return handed_back(cell, is_scalar=not cell.type.shape, as_tensor=as_tensors)

        return self._returned.build([result(next(found)) if _is_stacked(x) else x.value for x in self._results])

    def _with_lengths(self, cells: list[Cell], size: Size) -> Iterator[Cell]:
        """The stacked results, from their padded forms and then the lengths that were found inside."""
        lengths = zip(self._lengths, cells[len(self._types) :], strict=True)
        outside = {length: symbol_for(cell, *limits(length)) for length, cell in lengths}
        for cell, (own, dtype), leaf in zip(cells, self._types, filter(_is_stacked, self._results), strict=False):
            shape = [outside.get(n, n) for n in own]
            if leaf.axis is not None:
                shape.insert(_normalized(leaf, len(shape) + 1, "out_axes"), size)
            yield with_type(cell, Type(tuple(shape), dtype))

    def _size(self, cells: list[Cell]) -> Size:
        if not cells:
            raise ValueError(message("vmap has no array to map over.", "Give an axis for one argument in in_axes."))
        sizes = [cell.type.shape[0] for cell in cells]
        if any(size != sizes[0] for size in sizes):
            found = ", ".join(f"{n} along axis {x.axis} of {x.path}" for n, x in zip(sizes, self._mapped, strict=True))
            raise ValueError(
                message(f"the mapped axes differ in length: {found}.", "Give None in in_axes for what is not mapped.")
            )
        return sizes[0]

    def _one_lane(self, *cells: Cell) -> list[Cell]:
        slices = map(new_result, cells)
        args, kwargs = self._structure.build([next(slices) if _is_mapped(x) else _shared(x) for x in self._arguments])
        leaves = flatten((args, kwargs))[0]
        with standing_in((x.value, copy) for x, copy in zip(self._arguments, leaves, strict=True) if x.axis is None):
            result = call_captured(self._f, *args, **kwargs)
        self._returned = flatten(result)[1]
        self._results = _leaves(result, "the result", self._out_axes, "out_axes")
        results = [cell_of(leaf.value) for leaf in self._results if _is_stacked(leaf)]
        self._types = [cell.type for cell in results]
        self._lengths: list[Any] = list({n: None for shape, _ in self._types for n in shape if is_local(n)})
        return [*map(padded, results), *map(value_of, self._lengths)]

    def _one_clipping_lane(self, *cells: Cell) -> list[Cell]:
        """For a call in which a slice such as `x[i:i+3]` passes an end."""
        assert context.staging is not None
        context.staging.clips_slices = True
        return self._one_lane(*cells)

    def _placed(self, lanes: Lanes, values: list[Value]) -> Iterator[Node]:
        for leaf, value in zip(filter(_is_stacked, self._results), values, strict=False):
            if leaf.axis is not None:
                axes = list(range(1, len(value.shape) + 1))
                axes.insert(_normalized(leaf, len(axes) + 1, "out_axes"), 0)
                yield lanes.each(value) if axes[0] == 0 else Transpose(tuple(axes))(lanes.each(value))
            elif value.is_batched:
                raise ValueError(message(f"out_axes gives None for {leaf.path}, which depends on a mapped argument."))
            else:
                yield value.node
        for length in values[len(self._types) :]:
            if length.is_batched or context.staging is None:
                what = "vmap cannot stack results whose length may differ from lane to lane."
                raise TracedShapeError(message(what, "Keep the whole array, and choose with np.where(mask, a, b)."))
            yield length.node


def _first_lane(lanes: Example) -> Array:
    return lanes()[0]


def _is_mapped(leaf: _Leaf) -> bool:
    return leaf.axis is not None and leaf.value is not None


def _is_stacked(leaf: _Leaf) -> bool:
    """Whether the graph computes this leaf of the result. None and strings pass as they are."""
    is_constant = leaf.value is None or isinstance(leaf.value, str)
    return not (is_constant or (leaf.axis is None and isinstance(leaf.value, int | float)))


def _lanes_first(leaf: _Leaf) -> Tensor:
    axis = _normalized(leaf, np.ndim(leaf.value) if is_array(leaf.value) else 0, "in_axes")
    tensor: Any = as_tensor(leaf.value)
    return as_tensor(np.moveaxis(tensor, axis, 0) if axis else tensor)


def _shared(leaf: _Leaf) -> Any:
    """A copy that a traced index can read. That of a plain array keeps its data, so Python may still branch on it."""
    if not isinstance(leaf.value, Tensor | np.ndarray):
        return leaf.value
    original = as_argument(leaf.value)
    return standing_for(original, duplicate(cell_of(original)))
