"""A loop that Python runs while it is traced, and what the user is told of that."""

import warnings

from numtape.errors import line_of, user_site
from numtape.tape.scopes import context
from numtape.transforms.capture.flow.native import Plain
from numtape.transforms.capture.state import state

#: A loop that adds more nodes than this to a trace keeps the user waiting.
_MANY_NODES = 100_000


def note(outcome: str) -> None:
    """Say, for `explain`, what became of the loop at the user's present line."""
    if state.loops is not None:
        state.loops[user_site()] = outcome


class Unrolling:
    """The context of each step."""

    def __init__(self, why: Exception | str) -> None:
        self.cause = why if isinstance(why, Exception) and not isinstance(why, Plain) else None
        self._is_plain, self._was_plain = state.is_plain or isinstance(why, Plain), state.is_plain
        self._reason = why if isinstance(why, str) else getattr(why, "reason", None) or _headline(why)
        self._start = _trace_size()
        note(
            "run while tracing, since it touches no traced value"
            if self._is_plain
            else f"unrolled, since {self._reason}"
        )

    def __enter__(self) -> None:
        state.is_plain = self._is_plain

    def __exit__(self, kind: object, *_: object) -> None:
        state.is_plain = self._was_plain
        if kind is None and not state.has_warned and _trace_size() - self._start > _MANY_NODES:
            state.has_warned = True
            text = (
                f"jit is unrolling this loop into more than {_MANY_NODES:,} operations, which is slow to compile, "
                f"since {self._reason}. A loop over a range that keeps its values in arrays is traced only once."
            )
            warnings.warn_explicit(text, RuntimeWarning, *line_of(user_site()))


def _trace_size() -> int:
    return 0 if context.staging is None else len(context.staging.nodes)


def _headline(error: Exception) -> str:
    return " ".join(line.strip() for line in f"tracing a step raised {type(error).__name__}: {error}".split("\n")[:2])
