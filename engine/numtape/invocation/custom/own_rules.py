"""Derivatives that numtape itself writes on Tensors, for a value that an iteration has found."""

import functools
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from numtape.array import Tensor, cell_of, compute, new_result
from numtape.array.lengths import zeros
from numtape.invocation.recording import Recording, seed
from numtape.ir import Graph
from numtape.ops.custom import Custom, Mode
from numtape.ops.linear import Perturbation, StopGradient
from numtape.tape import Cell
from numtape.tracing.subgraph import Subgraph

#: One for each operand. None is zero.
Derivatives: TypeAlias = Sequence[Any | None]
#: `forward(result, operands, tangents)` gives the tangent of the result.
Forward: TypeAlias = Callable[[Any, Sequence[Any], Derivatives], Any | None]
#: `reverse(result, operands, cotangent, wanted)` gives the adjoints, at least of the operands that are wanted.
Reverse: TypeAlias = Callable[[Any, Sequence[Any], Any, Sequence[bool]], Derivatives]


def with_rules(name: str, value: Any, operands: Sequence[Any], forward: Forward, reverse: Reverse) -> Tensor:
    """`value`, with derivatives by the operands that come from these rules alone.

    A rule is traced when a derivative first asks for it, so it must close over no Tensor.
    """
    value = compute(StopGradient(), value)
    result, *types = (cell_of(x).type for x in (value, *operands))

    @functools.cache
    def graph_of(mode: Mode, moving: tuple[bool, ...]) -> Graph:
        moved = list(compress(types, moving))

        def traced(*cells: Cell) -> list[Cell]:
            out, _, *rest = map(new_result, cells)
            given, seeds = rest[: len(types)], rest[len(types) :]
            if mode == "forward":
                found = [forward(out, given, spread(seeds, moving))]
            else:
                found = list(compress(reverse(out, given, seeds[0], moving), moving))
            pairs = zip(found, [result] if mode == "forward" else moved, strict=True)
            return [cell_of(zeros(type) if x is None else x, type.dtype) for x, type in pairs]

        return Subgraph(name, traced, [result, result, *types, *(moved if mode == "forward" else [result])]).graph

    counted = (False, *(type.is_float for type in types))
    op = Custom(lambda mode, moving: graph_of(mode, tuple(moving[1:])), "forward", object(), counted)
    return compute(op, value, *operands)


def spread(values: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    """The inverse of `compress`, with None in the gaps."""
    given = iter(values)
    return [next(given) if flag else None for flag in flags]


def push_forward(function: Callable[..., Any], operands: Sequence[Any], tangents: Derivatives) -> tuple[Any, Any]:
    """As `jvp`, but an operand without a tangent is not differentiated at all."""
    positions = [number for number, tangent in enumerate(tangents) if tangent is not None]
    recording = Recording("a rule", function, operands, {}, positions)
    return recording.values(), recording.tangents([seed(tangents[n], operands[n], "a tangent") for n in positions])


def pull_back(
    function: Callable[..., Any], operands: Sequence[Any], cotangent: Any, wanted: Sequence[bool]
) -> list[Any]:
    """The adjoints of the wanted operands, and None for the others."""
    positions = list(compress(range(len(operands)), wanted))
    return spread(Recording("a rule", function, operands, {}, positions).pullback()(cotangent), wanted)


def perturbation(x: Any) -> Any:
    """Zeros with the derivatives of `x`. Unlike `x - stop_gradient(x)`, they are zeros also where `x` is not finite."""
    return compute(Perturbation(), x) if isinstance(x, Tensor) else np.zeros_like(x)[()]


def nan_slope_unless(condition: Any, x: Any) -> Any:
    """`x`, whose derivatives are NaN where the condition fails, as they must be after an iteration has."""
    if not isinstance(x, Tensor):
        return x
    return compute(StopGradient(), x) - perturbation(x * np.where(condition, -1, np.nan).astype(x.dtype))
