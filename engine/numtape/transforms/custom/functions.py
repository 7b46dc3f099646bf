"""The two decorators, with JAX's interface."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.capture import call_captured
from numtape.capture.state import state
from numtape.errors import Error, message
from numtape.invocation.custom.applying import apply_custom
from numtape.invocation.custom.call import RuleArguments, copied
from numtape.invocation.custom.rules import ForwardRules, ReverseRules, Rules
from numtape.tracing.containers import flatten
from numtape.transforms.differentiate import check_callable
from numtape.transforms.transformed import Transformed


class _CustomFunction(Transformed):
    #: The attribute that holds the rules.
    _SLOT: str

    def __init__(self, f: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        check_callable(f)
        super().__init__(type(self), f, nondiff_argnums)
        self._name: str = getattr(f, "__name__", repr(f))
        self._nondiff = sorted(map(operator.index, nondiff_argnums))
        self._made_under = state.guards

    def __getstate__(self) -> dict[str, Any]:
        return {self._SLOT: getattr(self, self._SLOT)}

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        args = self._by_position(args, kwargs)
        if not all(0 <= position < len(args) for position in self._nondiff):
            what = f"nondiff_argnums is {tuple(self._nondiff)}, but {self._name} has {len(args)} arguments."
            raise TypeError(message(what))
        if state.guards is not None and state.guards is not self._made_under:
            state.guards.watch_attribute(self, self._SLOT)  # the rules may be defined again
        return apply_custom(self._rules(RuleArguments(args, self._nondiff)))

    @functools.cached_property
    def _signature(self) -> inspect.Signature | None:
        try:
            return None if isinstance(self._function, np.ufunc) else inspect.signature(self._function)
        except ValueError:
            return None

    def _by_position(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The rules take every argument by position, those left at their defaults too."""
        if self._signature is not None:
            bound = self._signature.bind(*args, **kwargs)
            kwargs = bound.kwargs
            bound.apply_defaults()
            args, kwargs = bound.args, {key: value for key, value in kwargs.items() if key in bound.kwargs}
        if kwargs:
            what = f"{self._name} has custom derivatives, so its arguments {list(kwargs)} must have positions."
            raise TypeError(message(what, "Make them positional, or bind them with functools.partial first."))
        return args

    def _rules(self, arguments: RuleArguments) -> Rules:
        raise NotImplementedError

    def _undefined(self, method: str) -> Error:
        return Error(message(f"{self._name} has no derivative yet.", f"Call {self._name}.{method} before using it."))


class custom_jvp(_CustomFunction):
    """`f`, with the forward derivative that `defjvp` or `defjvps` gives it. The reverse one is its transpose.

    The arguments at `nondiff_argnums` are constants, and come first in the calls of the rule.
    """

    _SLOT = "_jvp"
    _jvp: Callable[..., Any] | None = None

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """`jvp(*nondiff, primals, tangents)` gives `(value, tangent)`, and is linear in the tangents."""
        check_callable(jvp)
        self._jvp = functools.partial(_by_rule, jvp)
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """A rule for each argument: `jvp(tangent, value, *primals)` gives its term of the tangent. None is zero."""
        if self._nondiff:
            raise TypeError(message("defjvps cannot be used with nondiff_argnums.", "Give None as that rule."))
        self._jvp = functools.partial(custom_jvp._by_terms, self, jvps)

    def _by_terms(
        self, jvps: Sequence[Any], nondiff: Sequence[object], primals: Any, tangents: Any, still: Sequence[bool]
    ) -> tuple[Any, Any]:
        if len(jvps) != len(primals):
            raise TypeError(message(f"defjvps gave {len(jvps)} rules for {len(primals)} arguments of {self._name}."))
        value = copied(self(*primals))
        leaves, structure = flatten(value)
        totals: list[Any] = [None] * len(leaves)
        for rule, tangent, is_zero in zip(jvps, tangents, still, strict=True):
            if rule is not None and not is_zero:
                term = copied(call_captured(rule, tangent, value, *primals))
                totals = list(map(_sum, totals, structure.leaves_of(term, f"a tangent of {self._name}")))
        return value, structure.build(totals)

    def _rules(self, arguments: RuleArguments) -> Rules:
        if self._jvp is None:
            raise self._undefined("defjvp")
        return ForwardRules(self._name, self._function, arguments, self._jvp)


def _by_rule(
    jvp: Callable[..., Any], nondiff: Sequence[object], primals: object, tangents: object, still: Sequence[bool]
) -> Any:
    return call_captured(jvp, *nondiff, primals, tangents)


def _sum(first: object, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    return first + second


class custom_vjp(_CustomFunction):
    """`f`, with the reverse derivative that `defvjp` gives it. If that is linear, the forward one is its transpose.

    The arguments at `nondiff_argnums` are constants, and come first in the calls of `bwd`.
    Outside `jit`, `vmap` and traced loops, a first derivative calls the rules on plain arrays.
    """

    _SLOT = "_pair"
    _pair: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(value, residuals)`, and `bwd(*nondiff, residuals, cotangent)` a tuple of cotangents."""
        check_callable(fwd)
        check_callable(bwd)
        self._pair = fwd, bwd

    def _rules(self, arguments: RuleArguments) -> Rules:
        if self._pair is None:
            raise self._undefined("defvjp")
        return ReverseRules(self._name, self._function, arguments, *self._pair)
