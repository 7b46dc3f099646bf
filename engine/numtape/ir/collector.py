"""Keeps Python's cycle collector out of the way of the compiler and the tape."""

import contextlib
import gc
import os
import weakref
from collections.abc import Callable, Iterator

_pauses: list[None] = []


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Graphs have no cycles. On a long one, the collector's searches for some would take a third of the time."""
    if not gc.isenabled():
        yield
        return
    _pauses.append(None)
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        del _pauses[-1:]


def _resume_in_child() -> None:
    """The thread that would have ended the pause does not exist here."""
    if _pauses:
        _pauses.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)


class FullCollectionsPostponed:
    """Around the recording of a tape, each node of which refers to the object `tape`.

    Python searches its whole heap whenever that has grown by a quarter. A long tape brings this on at every gradient,
    though it is freed a moment later, and the search takes as long as the gradient. Young objects are searched as
    usual. So is the heap while an earlier tape is alive, since a cycle of the user's may be what holds it.
    """

    #: The third of `gc.get_threshold()`, which is 10 by default.
    _THRESHOLD = 100
    _earlier: Callable[[], object] = type(None)

    def __init__(self, tape: object) -> None:
        self._usual = gc.get_threshold()
        self._applies = self._usual[2] < self._THRESHOLD and FullCollectionsPostponed._earlier() is None
        if self._applies:
            FullCollectionsPostponed._earlier = weakref.ref(tape)

    def __enter__(self) -> None:
        if self._applies:
            gc.set_threshold(*self._usual[:2], self._THRESHOLD)

    def __exit__(self, *error: object) -> None:
        if self._applies and (now := gc.get_threshold())[2] == self._THRESHOLD:  # unless the user has chosen another
            gc.set_threshold(*now[:2], self._usual[2])
