"""What this thread's hooks share while a transform runs. Outside one it is empty, and they do as Python does."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from numtape.errors import Place

if TYPE_CHECKING:
    from numtape.array.tensor import Tensor
    from numtape.tape.staging import Staging
    from numtape.transforms.capture.adoption import Adoption
    from numtape.transforms.capture.effects import Attempt
    from numtape.transforms.capture.outside import Outside


class _State(threading.local):
    #: How many captured calls are running, and the trace that the innermost began in.
    depth = 0
    staging: Staging | None = None
    #: What the function has read from outside itself, if its trace will be used again.
    outside: Outside | None = None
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
        #: The installed packages whose code has been given a Tensor.
        self.packages: dict[Any, None] = {}


state = _State()
