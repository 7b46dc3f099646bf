"""Any op at run-time lengths. Its derivatives and its expansion are its own rules, run on the shapes with a `Dim`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from numtape.ir import Array, Node, Op, Type
from numtape.ir.dimensions import Dim, bound, bounded, dims_in, evaluated, symbols_in, with_dims
from numtape.ops import arithmetic
from numtape.ops.correlate import Correlate
from numtape.ops.cumulative import Sequential
from numtape.ops.erasure.builder import Erasing
from numtape.ops.extrema import Extremum
from numtape.ops.indexing import Read, Update
from numtape.ops.last_axis import picks
from numtape.ops.length import Length
from numtape.ops.linalg.decomposition import Factor
from numtape.ops.linalg.spectral import LeastSquares
from numtape.ops.linear import Reshape, broadcast, full, unbroadcast
from numtape.ops.loop import Blank, repeat
from numtape.ops.primitive import Expandable, Library, Primitive
from numtape_kernels.library.routine import Routine
from numtape_kernels.nest import identity


@dataclass(frozen=True)
class AtLengths(Op):
    """It takes the padded form of an operand of each of the `types`, and then the value of each of the `dims`."""

    op: Primitive
    types: tuple[Type, ...]
    dims: tuple[Dim, ...]
    #: Its own types are fixed. A `Dim` in it stands for an operand, and so is nobody else's concern.
    is_padded = True

    @classmethod
    def of(cls, op: Primitive, types: tuple[Type, ...]) -> Self:
        """The symbols are among its `dims`, since a rule may make new lengths of them."""
        dims = list(dims_in((op, types, op.infer(*types))))
        return cls(op, types, tuple(dict.fromkeys([*dims, *map(Dim.of, symbols_in(dims))])))

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.op.name

    @property
    def may_raise(self) -> bool:  # type: ignore[override]
        return self.op.may_raise

    def __str__(self) -> str:
        return f"sized[{self.op}]"

    @property
    def result(self) -> Type:
        return self.op.infer(*self.types)

    def infer(self, *operands: Type) -> Type:
        if list(operands[: len(self.types)]) != [Type(bounded(shape), dtype) for shape, dtype in self.types]:
            raise TypeError(f"{operands} are not the padded forms of {self.types}")
        return with_dims(self.result, bound)

    def lengths(self, operands: Sequence[Node]) -> list[dict[int, Node]]:
        """By axis, those of each array that it takes, and then of its result."""
        known = dict(zip(self.dims, operands[len(self.types) :], strict=True))
        return [{k: known[n] for k, n in enumerate(x.shape) if isinstance(n, Dim)} for x in (*self.types, self.result)]

    def for_values(self, values: Sequence[Array]) -> tuple[Op, tuple[Type, ...]]:
        """The op, and the types of its operands and its result, if the `dims` have these values."""
        known = dict(zip(self.dims, map(int, values), strict=True))
        types = with_dims((*self.types, self.result), lambda dim: max(known[dim], 0))
        return with_dims(self.op, known.__getitem__), types

    def evaluate(self, *operands: Array) -> Array:
        op, types = self.for_values(operands[len(self.types) :])
        *corners, elements = (tuple(map(slice, x.shape)) for x in types)
        result = np.zeros(*with_dims(self.result, bound))
        result[elements] = op.evaluate(*(x[corner] for x, corner in zip(operands, corners, strict=False)))
        return result[()]


class SizedCall(AtLengths, Library):
    """It is computed on the elements alone. Only an expansion emits it."""

    def routine(self, *operands: Type) -> Routine | None:
        return self.op.routine(*self.types) if isinstance(self.op, Library) else None


class Sized(AtLengths, Expandable):
    def erasing(self, operands: Sequence[Node]) -> Erasing:
        known = dict(zip(self.dims, operands[len(self.types) :], strict=True))
        return Erasing(lambda dim: known.get(dim) or evaluated(dim, lambda x: known[Dim.of(x)], arithmetic.maximum))

    def arrays(self, builder: Erasing, nodes: Sequence[Node]) -> list[Node]:
        return list(map(builder.lifted, nodes, self.types))

    def inner(self, builder: Erasing, out: Node, operands: Sequence[Node]) -> Node:
        """What stands for `out` in the rules of the op itself."""
        return builder.standing_for(out, Node(self.op, tuple(self.arrays(builder, operands)), self.result, out.site))

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        with self.erasing(operands) as builder:
            given = [x and builder.lifted(x, type) for x, type in zip(tangents, self.types, strict=False)]
            tangent = self.op.jvp(builder.lifted(out, self.result), self.arrays(builder, operands), given)
            return tangent and builder.padded(broadcast(tangent, self.result.shape))

    def vjp(
        self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]
    ) -> list[Node | None] | None:
        with self.erasing(operands) as builder:
            out, cotangent = (builder.lifted(x, self.result) for x in (out, cotangent))
            terms = self.op.vjp(out, self.arrays(builder, operands), cotangent, wanted[: len(self.types)])
            if terms is None:
                return None
            dense = [term(None) if callable(term) else term for term in terms]
            found = [x and builder.padded(unbroadcast(x, t.shape)) for x, t in zip(dense, self.types, strict=True)]
        return [*found, *[None] * len(self.dims)]

    def expand(self, *operands: Node) -> Node:
        op = self.op
        if isinstance(op, Sequential):
            return self._walk(op, operands)
        with self.erasing(operands) as builder:
            arrays = self.arrays(builder, operands)
            if isinstance(op, Extremum):
                loser = identity(op.combine, operands[0].dtype).item()
                return op(builder.pad(operands[0], arrays[0].shape, op.axes, loser))
            if isinstance(op, Correlate | Factor | Length | LeastSquares):
                return builder.padded(op.expand(*arrays))
        # Without the symbols, which differ for each group, calls at the same lengths have equal operands.
        dims = tuple(dict.fromkeys(dims_in((op, self.types, self.result))))
        known = dict(zip(self.dims, operands[len(self.types) :], strict=True))
        return SizedCall(op, self.types, dims)(*operands[: len(self.types)], *map(known.__getitem__, dims))

    def _walk(self, op: Sequential, operands: Sequence[Node]) -> Node:
        """The loop of `Sequential.run`, with as many steps as there are elements."""
        type = self.types[0]
        column = picks((*type.shape[:-1], 1))
        types = Type(column.shape, type.dtype), type

        def padded(emit: Callable[..., Sequence[Node]], *state: Node) -> list[Node]:
            with self.erasing(operands) as builder:
                given = [*map(builder.lifted, state, types), *self.arrays(builder, operands)]
                return list(map(builder.stored, emit(builder, *given)))

        def step(counter: Node, *state: Node) -> list[Node]:
            def emit(_: Erasing, carry: Node, results: Node, *arrays: Node) -> list[Node]:
                position = trips - 1 - counter if op.reverse else counter
                carried, result = op.step(counter.eq(0), carry, *(Read(column)(x, position) for x in arrays))
                return [carried, Update(column)(results, result, position)]

            return padded(emit, *state)

        is_running = self.result == type  # or else only the last result counts, and that of no elements is 1
        trips, start = padded(
            lambda builder, *_: [builder.value(type.shape[-1]), full(types[0], -0.0 if is_running else 1)]
        )
        state = repeat(trips, bound(type.shape[-1]), [start, Blank(with_dims(type, bound))()], step)
        (result,) = padded(
            lambda _, last, results, *__: [results if is_running else Reshape(self.result.shape)(last)], *state
        )
        return result
