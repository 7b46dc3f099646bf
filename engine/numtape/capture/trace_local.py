"""State that the hooks of one thread share, and that a trace does not share with the transforms around it."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Self

_ALL: list["TraceLocal"] = []


class TraceLocal(threading.local):
    """Each subclass has one instance. Outside a transform it is empty, and the hooks do as Python does."""

    def __new__(cls) -> Self:
        _ALL.append(instance := super().__new__(cls))
        return instance


@contextlib.contextmanager
def afresh() -> Iterator[None]:
    """Around a trace."""
    saved = [(local, dict(vars(local))) for local in _ALL]
    try:
        for local in _ALL:
            vars(local).clear()
            type(local).__init__(local)
        yield
    finally:
        for local, before in saved:
            vars(local).clear()
            vars(local).update(before)
