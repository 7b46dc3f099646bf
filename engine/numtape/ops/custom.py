"""Ops whose derivatives the user wrote. A rule becomes a graph only when asked for, since it may call its own op."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal, TypeAlias

import numpy as np

from numtape.ir import Array, Graph, Node, Type
from numtape.ops.linear import View
from numtape.ops.primitive import Expandable, Library, Primitive

Mode: TypeAlias = Literal["forward", "reverse"]

#: Takes a mode, and flags the operands that move. Its graph takes `(result, *operands, *seeds)`. Forward, the seeds
#: are the tangents of those operands, and it gives the result's. In reverse it is the other way round.
Rule: TypeAlias = Callable[[Mode, Sequence[bool]], Graph]


@dataclass(frozen=True, eq=False)
class Ruled(Primitive):
    rule: Rule
    #: The mode that the user wrote. The other is its transpose, which not every rule has.
    mode: Mode
    is_reusable = False

    def moving(self, flags: Sequence[bool]) -> list[bool]:
        """Those of the flagged operands that the rule answers for."""
        return list(flags)

    def jvp(self, out: Node, operands: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        moving = self.moving([tangent is not None for tangent in tangents])
        seeds = list(filter(None, compress(tangents, moving)))
        return self._emit("forward", moving, [out, *operands, *seeds])[0] if seeds else None

    def vjp(self, out: Node, operands: Sequence[Node], cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
        moving = self.moving(wanted)
        terms = iter(self._emit("reverse", moving, [out, *operands, cotangent]) if any(moving) else ())
        return [next(terms) if moves else None for moves in moving]

    def _emit(self, mode: Mode, moving: list[bool], arguments: list[Node]) -> list[Node]:
        """As with any other rule, the nodes have the site that names the forward op."""
        return self.rule(mode, moving).inline(arguments, keeps_sites=False)


@dataclass(frozen=True, eq=False)
class Custom(Ruled, Expandable, View):
    """`custom(value, *arguments)` is `value`, whose derivatives come from the arguments and by the rule alone.

    The value is computed by ordinary ops before this one, so they fuse and batch as any others do.
    """

    #: Equal for two calls of one function whose arguments differ at most in these operands.
    callee: object
    #: Which operands have derivatives. The value has none, and nor have those that the user has named.
    counted: tuple[bool, ...]

    @property
    def name(self) -> str:  # type: ignore[override]
        return "custom_jvp" if self.mode == "forward" else "custom_vjp"

    def __str__(self) -> str:
        return self.name

    def moving(self, flags: Sequence[bool]) -> list[bool]:
        return [flag and counts for flag, counts in zip(flags, self.counted, strict=True)]

    def infer(self, *operands: Type) -> Type:
        return operands[0]

    def evaluate(self, *operands: Array) -> Array:
        return np.array(operands[0])[()]

    def expand(self, *operands: Node) -> Node:
        return operands[0]


@dataclass(frozen=True, eq=False)
class Callback(Ruled, Library):
    """Calls a rule on plain arrays, which lets it run code that cannot be traced. It has no batch axes."""

    function: Callable[..., Array]
    type: Type
    name = "callback"

    def __str__(self) -> str:
        return self.name

    def infer(self, *operands: Type) -> Type:
        return self.type

    def evaluate(self, *operands: Array) -> Array:
        return self.function(*operands)
