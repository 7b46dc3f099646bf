"""Lists that grow a traced number of times, such as the residuals of a solver that runs until it has converged.

Compiled code cannot fill one. But most are never read on the way to the result, and then nothing is lost. So such a
list has its items replaced by markers, and only a read of it is refused.
"""

from typing import Any, NoReturn

from numtape.capture.aliasing import container_aliases
from numtape.capture.state import state
from numtape.errors import UnsupportedError, describe, message, user_site


class LostItem:
    def __init__(self) -> None:
        self._site = user_site()

    def refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise UnsupportedError(
            message(
                f"a list is used whose length depends on a traced value. It grows at {describe(self._site)}",
                "Keep the values in an array that is made at its largest size, or call the function without jit.",
            )
        )

    __array__ = __float__ = __bool__ = __repr__ = __eq__ = refuse
    __hash__ = object.__hash__


def is_lost(value: object) -> bool:
    return type(value) is list and len(value) > 0 and type(value[-1]) is LostItem


def reading(value: Any) -> None:
    if is_lost(value):
        value[-1].refuse()


def check_item(item: object) -> None:
    """For a leaf of the result, and for what an iterator gives that may have started before its list was lost."""
    if type(item) is LostItem:
        item.refuse()
    if type(item) is tuple:
        for part in item:
            check_item(part)


def drops_append(owner: Any) -> bool:
    """Whether an `append` to this list is given up, which it is only if no unrolling would let it happen."""
    if is_lost(owner):
        return True
    attempt, outermost = state.attempt, None
    while attempt is not None and id(owner) not in attempt.fresh:
        attempt, outermost = attempt.outer, attempt
    if outermost is None or outermost.is_known or state.guards is None or state.guards.is_outside(owner):
        return False
    container_aliases.changing(owner)
    owner[:] = [LostItem()] * (len(owner) + 1)  # a loop that is running over it meets one too
    state.lost_lists += 1
    return True
