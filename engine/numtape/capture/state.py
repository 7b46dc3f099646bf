"""What most hooks share while a transform runs."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from numtape.array import Tensor
from numtape.capture.guards.journal import Journal
from numtape.capture.guards.reads import Guards
from numtape.capture.introspection.locations import Location
from numtape.capture.paths import Hints, Path
from numtape.capture.trace_local import TraceLocal
from numtape.errors import Place
from numtape.tape import Staging, context


class Attempt:
    """One tracing of a body."""

    def __init__(self, *, is_loop: bool, trips: int | None = None, is_known: bool = False) -> None:
        outer = self.outer = state.attempt
        #: The trace or the body around it.
        self.home = context.staging
        #: Whether Python could tell how often the body runs.
        self.is_known = is_known
        #: Whether a failure has a way out, which is to run a loop as Python.
        self.can_unroll: bool = is_known or (outer is not None and outer.can_unroll)
        #: Whether a failure has another, which is to decide the conditions of the branches around it.
        self.can_decide = False
        self.is_loop = is_loop
        self.in_loop: bool = is_loop or (outer is not None and outer.in_loop)
        #: How often the body runs in all, if that is known.
        self.runs: int | None = trips if is_loop else 1
        if outer is not None and self.runs is not None:
            self.runs = outer.runs and outer.runs * self.runs
        #: The objects that the body made, and so may change.
        self.fresh: dict[int, Any] = {}
        #: What each location that it stored to held before.
        self.journal: dict[Hashable, tuple[Location, Any]] = {}
        #: For `appends.py`: by `id`, the tally of each list that outlives it, and each item with what it held then.
        self.appends: dict[int, Any] = {}
        self.appended: list[Any] = []
        #: The exception of its latest `raise` statement, and the place.
        self.raised: tuple[BaseException, Place] | None = None


class Handlers:
    """The `try` statements of one trace, and the context managers that may swallow an exception."""

    def __init__(self) -> None:
        self.open = 0
        self.were_entered = False


@dataclass(eq=False)
class Seeded:
    """The state of a generator that the trace has made from a seed."""

    staging: Staging
    #: Whether the graph draws from a copy of it, so that it no longer moves itself.
    is_staged: bool = False


class _State(TraceLocal):
    #: How many captured calls are running, and the trace that the innermost began in.
    depth = 0
    staging: Staging | None = None
    #: What the function has read from outside itself, if its trace will be used again.
    guards: Guards | None = None
    #: What it has done outside itself.
    journal: Journal | None = None
    #: Its decisions. Only a trace that has these may leave the call to Python, by raising `NeedsPython`.
    path: Path | None = None
    #: What earlier tries at this trace have shown, if there can be another.
    hints: Hints | None = None
    #: In the body of a construct under `jit`, the objects that the body has made, by `id`, and the body's closure.
    body: tuple[dict[int, Any], tuple[Any, ...]] | None = None
    #: Whether the running source is that of a Numba function, whose `math.log(-1.0)` is NaN.
    is_numba = False
    #: Whether it is that of NumPy or SciPy, or has been called from there.
    is_in_library = False
    #: The innermost loop or branch that is being traced.
    attempt: Attempt | None = None
    #: True, unless a `raise` under a traced condition has been reached.
    checks_passed: Tensor | None = None
    #: The loop that is running touches no traced value, so those inside it need no attempt.
    is_plain = False
    #: What became of each Python loop, if somebody asks.
    loops: dict[Place, str] | None = None
    #: A refusal that the user's `except` has caught unawares. Its fallback is not what plain Python would compute.
    caught_refusal: Exception | None = None
    #: Whether any array has been filled with `POISON` since the outermost transform began.
    has_poisoned = False
    #: What `np.geterr` gave before the trace first changed that.
    errstate: Any = None
    #: How many `catch_warnings` are open in the trace.
    warning_scopes = 0
    #: Whether this trace has warned of a long unrolling.
    has_warned = False
    #: The latest absolute value that a library has taken, and of what.
    magnitude: tuple[Any, Any] = (None, None)
    #: How many lists have been given up, since they grow a traced number of times.
    lost_lists = 0

    def __init__(self) -> None:
        #: What stands in for each `lru_cache` that has been given a traced value.
        self.caches: dict[Any, dict[Any, Any]] = {}
        #: The side effects that a traced condition guards even when no loop around them is being traced.
        self.guarded_effects: dict[Place, None] = {}
        self.handlers = Handlers()
        #: The rows of the lists that native loops have filled.
        self.rows: list[Any] = []
        #: By `id`, the generators, bit generators and seed sequences that the trace has made.
        self.seeded: dict[int, tuple[Any, Seeded]] = {}
        #: By `id`, the bit generators from outside that its graph draws from.
        self.drawn: dict[int, Any] = {}
        #: For `shortcuts.py`: a zero with a slope of NaN, for each tie that the running call of a library has met.
        self.ties: list[Tensor] = []
        #: For `searches.py`: the scopes whose values each comparison in a loop has met, the loops that have then
        #: given a plain float, by scope, and those that the outermost transform has warned of.
        self.steered: dict[Any, tuple[Any, ...]] = {}
        self.searches: dict[Any, dict[Any, None]] = {}
        self.known_searches: set[Any] = set()
        #: What leads to all that its callbacks may use.
        self.callbacks: list[Any] = []
        #: The types of the results of the calls of Python that have been tried, for a body that has no examples.
        self.outlines: dict[Hashable, Any] = {}
        #: The entries that were taken out of the function's caches: the dict, the key, the value, and the place.
        self.forgotten: list[tuple[Any, Any, Any, Place]] = []
        #: By `id`, each of those dicts, with its keys in the order that they had.
        self.orders: dict[int, tuple[Any, list[Any]]] = {}
        #: The texts, by `id`, and the files, by path, that hold the digits of a value that is being differentiated.
        #: Each is kept with that value.
        self.texts: dict[int | str, tuple[Any, Tensor]] = {}

    @property
    def can_fall_back(self) -> bool:
        return self.path is not None

    def deciding(self) -> Path | None:
        """The path, if a decision can be made here."""
        return self.path if self.path is not None and self.path.can_decide() else None


state = _State()
