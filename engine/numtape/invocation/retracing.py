"""Warns, once for each function, if `jit` keeps tracing it or leaving it to Python."""

import contextlib
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numtape.capture.guards.reads import Guard
from numtape.capture.paths import Decision
from numtape.errors import describe, line_of, user_site
from numtape.ir import Type
from numtape.tracing.containers import Structure
from numtape.tracing.signatures import parameter_name

#: How often one thing may cause a new trace before it is reported.
_PATIENCE = 8
#: Calls that Python runs are reported once there have been so many, or one has taken so many seconds.
_MANY_CALLS, _LONG_CALL = 8, 1.0


class Retracing:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._causes: Counter[tuple[str, str]] = Counter()
        self._last: tuple[Structure, Sequence[Any]] | None = None
        self._uncompiled = 0
        self.is_quiet = False
        #: What to do about arguments of many lengths.
        self.for_lengths = "With jit(f, dynamic=True), one trace serves many lengths."

    def count(self, structure: Structure, parts: Sequence[Any], broken: Guard | Decision | None) -> None:
        """Note a trace, for a signature with these parts for its leaves."""
        last, self._last = self._last, (structure, parts)
        if last is None or self.is_quiet:
            return
        if isinstance(broken, Decision):
            remedy = f"It is specialised to that at {describe(broken.site)}\nnt.explain shows why."
            causes = [("the path that its arguments take", remedy)]
        elif broken is not None:
            causes = [(broken.subject, "Pass it as an argument, which may change freely if it is a float or an array.")]
        elif structure != last[0]:
            causes = [("the structure of the arguments", "Pass an array instead of a list whose length varies.")]
        else:
            changes = zip(self._paths(structure), parts, last[1], strict=True)
            causes = [_cause(path, new, old, self.for_lengths) for path, new, old in changes if new != old]
        self._causes.update(causes)
        for subject, remedy in causes:
            if self._causes[subject, remedy] >= _PATIENCE and not self.is_quiet:
                cause = f"because {subject} keeps changing. {remedy}"
                self._warn(f"jit has traced {self._name} again {_PATIENCE} times, {cause}")

    @contextlib.contextmanager
    def uncompiled(self, reason: str) -> Iterator[None]:
        """Around a call that Python runs."""
        start = time.perf_counter()
        try:
            yield
        except Exception as error:
            if not reason.endswith(str(error)):
                error.add_note(f"jit ran this call in Python, after this: {reason}")
            raise
        self._uncompiled += 1
        if not self.is_quiet and (self._uncompiled >= _MANY_CALLS or time.perf_counter() - start > _LONG_CALL):
            self._warn(f"jit runs {self._name} in Python, which is right but slow: {reason}")

    @property
    def _name(self) -> str:
        return str(getattr(self._function, "__name__", "a function"))

    def _paths(self, structure: Structure) -> list[str]:
        args, kwargs = structure.children
        names = [*(parameter_name(self._function, position) for position in range(len(args.children))), *kwargs.keys]
        return [
            x for name, child in zip(names, args.children + kwargs.children, strict=True) for x in child.paths(name)
        ]

    def _warn(self, text: str) -> None:
        self.is_quiet = True
        warnings.warn_explicit(text, RuntimeWarning, *line_of(user_site()))


def _cause(path: str, part: tuple[Any, ...], before: tuple[Any, ...], for_lengths: str) -> tuple[str, str]:
    new, old = part[1], before[1]
    is_alike = (
        isinstance(new, Type) and isinstance(old, Type) and (new.dtype, new.shape[1:]) == (old.dtype, old.shape[1:])
    )
    if is_alike and new != old and new.shape and old.shape:
        return f"the length of the argument {path}", for_lengths
    if len(part) > 2:
        return f"the shape, dtype or layout of the argument {path}", "Pad it to a few fixed shapes."
    if issubclass(part[0], int):
        return f"the value of the argument {path}", "Pass it as an np.int64, which is traced."
    return f"the argument {path}", "Make it once and pass the same object, or pass the arrays that it holds."
