"""What this thread's hooks share while a transform runs. Outside one it is empty, and they do as Python does."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from numtape.errors import Place

if TYPE_CHECKING:
    from numtape.array.tensor import Tensor
    from numtape.capture.aliasing.adoption import Adoption
    from numtape.capture.aliasing.argument_copies import Copy
    from numtape.capture.effects import Attempt
    from numtape.capture.guards.journal import Journal
    from numtape.capture.guards.reads import Outside
    from numtape.tape.staging import Staging


class Handlers:
    """The `try` statements of one trace, and the context managers that may swallow an exception."""

    def __init__(self) -> None:
        self.open = 0
        self.were_entered = False


class _State(threading.local):
    #: How many captured calls are running, and the trace that the innermost began in.
    depth = 0
    staging: Staging | None = None
    #: What the function has read from outside itself, if its trace will be used again.
    outside: Outside | None = None
    #: What it has done outside itself.
    journal: Journal | None = None
    #: Whether Python will run the call if the trace, or its compiled code, raises `NeedsPython`.
    can_fall_back = False
    #: In the body of a construct under `jit`, the objects that the body has made, by `id`, and the body's closure.
    body: tuple[dict[int, Any], tuple[Any, ...]] | None = None
    #: Whether the running source is that of a Numba function, whose `math.log(-1.0)` is NaN.
    is_numba = False
    #: The innermost loop or branch that is being traced.
    attempt: Attempt | None = None
    #: True, unless a `raise` under a traced condition has been reached.
    all_is_well: Tensor | None = None
    #: The loop that is running touches no traced value, so those inside it need no attempt.
    is_plain = False
    #: What became of each Python loop, if somebody asks.
    loops: dict[Place, str] | None = None
    #: A refusal that the user's `except` has caught unawares. Its fallback is not what plain Python would compute.
    swallowed: Exception | None = None
    #: Whether any array has been filled with `POISON` since the outermost transform began.
    has_poisoned = False
    #: How many `catch_warnings` are open in the trace.
    warning_scopes = 0
    #: Whether this trace has warned of a long unrolling.
    has_warned = False
    #: How many lists have been given up, since they grow a traced number of times.
    lost_lists = 0

    def __init__(self) -> None:
        #: By the `id` of the plain array that owns the memory.
        self.adoptions: dict[int, Adoption] = {}
        #: By `id`, each list, dict or dataclass that may be another, with all those that it may be.
        self.twins: dict[int, dict[int, Any]] = {}
        #: What stands in for each `lru_cache` that has been given a traced value.
        self.caches: dict[Any, dict[Any, Any]] = {}
        #: The side effects that a traced condition guards even when no loop around them is being traced.
        self.guarded_effects: dict[Place, None] = {}
        #: The installed packages whose code is being followed.
        self.packages: dict[Any, None] = {}
        self.handlers = Handlers()
        #: The entries that were taken out of the function's caches: the dict, the key, the value, and the place.
        self.forgotten: list[tuple[Any, Any, Any, Place]] = []
        #: By `id`, each of those dicts, with its keys in the order that they had.
        self.orders: dict[int, tuple[Any, list[Any]]] = {}
        #: By `id`, what the transforms have handed on in place of their arguments.
        self.copies: dict[int, Copy] = {}
        #: By the `id` of the owner of its memory, each plain array that has such copies, or is one.
        self.copied: dict[int, list[Copy]] = {}
        #: The texts, by `id`, and the files, by path, that hold the digits of a value that is being differentiated.
        #: Each is kept with that value.
        self.texts: dict[int | str, tuple[Any, Tensor]] = {}

    @contextlib.contextmanager
    def afresh(self) -> Iterator[None]:
        """For a trace, which shares nothing with the transforms around it."""
        before = dict(vars(self))
        try:
            vars(self).clear()
            _State.__init__(self)
            yield
        finally:
            vars(self).clear()
            vars(self).update(before)


state = _State()
