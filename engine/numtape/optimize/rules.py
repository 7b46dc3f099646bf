"""The table of rewrite rules."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from numtape.ir import Node, Op

#: Takes an op, its result's type and its operands. Emits a simpler equivalent, or returns None.
Rule: TypeAlias = Callable[..., Node | None]

_RULES: dict[Op | type, list[Rule]] = {}
R = TypeVar("R", bound=Rule)


def rule(*targets: Op | type[Op]) -> Callable[[R], R]:
    """Register a rule for these ops, and for all the ops of these classes."""

    def register(function: R) -> R:
        for target in targets:
            _RULES.setdefault(target, []).append(function)
        return function

    return register


def rules_for(op: Op) -> list[Rule]:
    keys: list[Any] = [op, *type(op).__mro__]
    return [function for key in keys for function in _RULES.get(key, ())]
