"""A family of rewrite rules, indexed by op."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

from numtape.ir import Node, Op

#: Takes an op, its result's type and its operands. Emits a simpler equivalent, or returns None.
Simplification: TypeAlias = Callable[..., Node | None]
S = TypeVar("S", bound=Simplification)


class Rules(dict[object, list[Simplification]]):
    """By an op, or by a class of ops."""

    def on(self, *targets: Op | type[Op]) -> Callable[[S], S]:
        def add(rule: S) -> S:
            for target in targets:
                self.setdefault(target, []).append(rule)
            return rule

        return add

    def __add__(self, later: "Rules") -> "Rules":
        return Rules({target: [*self.get(target, ()), *later.get(target, ())] for target in (*self, *later)})

    def for_op(self, op: Op) -> list[Simplification]:
        """The op's own come first, and then those of its classes, from the narrowest on."""
        return [rule for target in (op, *type(op).__mro__) for rule in self.get(target, ())]
