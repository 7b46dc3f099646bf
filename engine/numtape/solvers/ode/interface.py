"""`solve_ivp` and `odeint`: SciPy's arguments on the way in, and its results on the way out."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import integrate
from scipy.optimize import OptimizeResult

from numtape.array import Tensor, as_tensor
from numtape.array.escape import is_traced
from numtape.array.functions.common import is_tracked
from numtape.capture.entry import taking_apart
from numtape.capture.escapes.failures import check
from numtape.capture.escapes.values import use
from numtape.errors import UnsupportedAttributeError, message, needs_python, unsupported
from numtape.invocation.closures import ClosedFunction, convert_closure
from numtape.invocation.custom.own_rules import nan_slope_unless
from numtape.solvers.ode import explicit
from numtape.solvers.ode.automatic import Automatic
from numtape.solvers.ode.events import Event
from numtape.solvers.ode.forward import Plan, Samples
from numtape.solvers.ode.problem import Data, Problem, Solution
from numtape.solvers.ode.radau import Radau
from numtape.solvers.ode.stepping import EPSILON, TINY, Control, Method
from numtape.solvers.reports import Report, has_succeeded, plain_number, real, require, warn
from numtape.solvers.running import evaluate, natively
from numtape.tape import context
from numtape.transforms.differentiate import stop_gradient

_METHODS: dict[str, Method] = {
    **{name: getattr(explicit, name) for name in ("RK23", "RK45", "DOP853")},
    **dict.fromkeys(["Radau", "BDF"], Radau()),
    "LSODA": Automatic(),
}
#: By method, the options that tell SciPy of the Jacobian. Here its entries and its pattern are exact.
_OF_THE_JACOBIAN = {
    "Radau": ("jac", "jac_sparsity"),
    "BDF": ("jac", "jac_sparsity"),
    "LSODA": ("jac", "lband", "uband"),
}
_MESSAGES: dict[int, str] = {
    -1: integrate.OdeSolver.TOO_SMALL_STEP,
    0: "The solver successfully reached the end of the integration interval.",
    1: "A termination event occurred.",
}
#: The steps or crossings that a first run has room for: about so many numbers, within these limits.
_ROOM_NUMBERS, _ROOM_LIMITS = 2**19, (256, 4096)
_ODEINT_TOLERANCE = 1.49012e-8


def solve_ivp(
    fun: Callable[..., Any],
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> OptimizeResult:
    name, args, (start, end) = _name_of(method), _as_arguments(args), map(real, t_span)
    states = _States(y0)
    times = real([] if t_eval is None else t_eval)
    require(times.ndim == 1, "`t_eval` must be 1-dimensional.")
    direction = np.where(end < start, -1, 1)
    is_within = np.all((direction * times >= direction * start) & (direction * times <= direction * end))
    require(is_within, "Values in `t_eval` are not within `t_span`.")
    require(np.all(direction * np.diff(times) > 0) | (end == start), "Values in `t_eval` are not properly sorted.")
    control = _control(states, name, np.abs(end - start), options)
    watched = [] if events is None else [events] if callable(events) else list(events)

    def rate(t: Any, y: Any) -> Any:
        return np.ravel(evaluate(fun, t, y[:, None], *args)) if vectorized else evaluate(fun, t, y, *args)

    levels = [functools.partial(_level, event, args) for event in watched]
    (closed, *others), written, parameters = states.closed("solve_ivp", start, rate, *levels)
    kinds = tuple(map(_event, others, watched))
    room = int(np.clip(_ROOM_NUMBERS // len(states.first), *_ROOM_LIMITS))
    plan = Plan(kinds, room, keeps_mesh=t_eval is None, written=written)
    problem = Problem(closed, _METHODS[name], plan, (is_tracked(start), is_tracked(end), is_tracked(times)))
    data = Data(start, end, times, states.first, parameters, control)
    samples, crossings, status, work = _solved(problem, data)

    is_right = has_succeeded(status >= 0)
    may_stop = any(event.limit < np.inf for event in kinds)
    if not plan.keeps_mesh:
        samples = samples._replace(times=times)
    elif not (may_stop or any(problem.moving)):  # so that any library takes them
        samples = samples._replace(times=stop_gradient(samples.times))
    if not may_stop and is_traced(status):
        status = 0 if is_right is True else status
        samples = samples if plan.keeps_mesh else samples._replace(number=len(times))
    t, y = states.rows(samples)
    found = list(map(states.rows, crossings))
    return _Result(
        t=t,
        y=y.T,
        sol=_DenseOutput(problem, data, states, is_right) if dense_output else None,
        t_events=None if events is None else [t for t, _ in found],
        y_events=None if events is None else [y for _, y in found],
        **{key: plain_number(count) for key, count in work._asdict().items()},
        status=(status := plain_number(status)),
        **({} if is_traced(status) else {"message": _MESSAGES[status]}),
        success=is_right,
    )


def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: bool = False,
    full_output: bool = False,
    ml: int | None = None,
    mu: int | None = None,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    h0: Any = 0.0,
    hmax: Any = 0.0,
    hmin: Any = 0.0,
    ixpr: bool = False,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: bool = False,
    tfirst: bool = False,
) -> Any:
    """`Dfun`, `col_deriv`, `ml` and `mu` tell SciPy of the Jacobian. Here its entries and its pattern are exact."""
    of_lsoda = {
        "tcrit": tcrit is not None,
        "ixpr": ixpr,
        "mxhnil": mxhnil,
        "mxordn": mxordn != 12,
        "mxords": mxords != 5,
    }
    if given := [name for name, is_given in of_lsoda.items() if is_given]:
        raise unsupported(f"odeint's option {given[0]} with traced values", "Leave it out.")
    states, times, args = _States(np.atleast_1d(as_tensor(y0))), np.atleast_1d(real(t)), _as_arguments(args)
    if states.is_complex:
        raise TypeError(message("odeint takes no complex state.", "Use solve_ivp."))
    gaps = np.diff(times)
    text = "The values in t must be monotonically increasing or monotonically decreasing; repeated values are allowed."
    require(np.all(gaps >= 0) | np.all(gaps <= 0), text)

    def rate(t: Any, y: Any) -> Any:
        return np.ravel(evaluate(func, *((t, y) if tfirst else (y, t)), *args))

    # Long steps of a high order could pass over a pulse that LSODA's own would meet.
    longest = np.where(hmax > 0, hmax, np.max(np.abs(gaps), initial=0) + TINY)
    rtol, atol = states.tolerances(*(_ODEINT_TOLERANCE if x is None else x for x in (rtol, atol)))
    control = Control(rtol, atol, real(hmin), longest, np.abs(real(h0)) if h0 else None)
    (closed,), written, parameters = states.closed("odeint", times[0], rate)
    problem = Problem(closed, _METHODS["LSODA"], Plan(written=written), (is_tracked(times), False, is_tracked(times)))
    data = Data(times[0], times[-1], times, states.first, parameters, control, mxstep * len(gaps) or np.inf)
    solution = _solved(problem, data)

    has_failed = has_succeeded(solution.status >= 0) is False
    text = "Excess work done on this call (perhaps wrong Dfun type)." if has_failed else "Integration successful."
    if has_failed or printmessg:
        warn(text, integrate.ODEintWarning)
    return (solution.samples.states, Report("odeint", message=text)) if full_output else solution.samples.states


def _solved(problem: Problem, data: Data) -> Solution:
    """Compiled code leaves a result that needs more room to Python."""
    solution: Solution = natively(problem, data)
    kept = [solution.samples] * problem.plan.keeps_mesh + solution.crossings
    if context.staging is None:
        needed = max((int(samples.number) for samples in kept), default=0)
        if needed <= problem.plan.room:
            return solution
        return _solved(replace(problem, plan=problem.plan._replace(room=4 << needed.bit_length())), data)
    for samples in kept:
        what = f"a solution with more than {problem.plan.room:,} steps or events"
        check(samples.number <= len(samples.times), needs_python(what, "Ask for the times that you need, by t_eval."))
    return solution


class _States:
    """A complex state is a real vector of its parts in turn."""

    def __init__(self, y0: Any) -> None:
        y = as_tensor(y0)
        require(y.ndim == 1, "`y0` must be 1-dimensional.")
        if not y.size:
            raise unsupported("an empty state with traced values")
        self.is_complex, self._size = y.dtype.kind == "c", y.size
        self.first = self.slope(y)
        require(np.all(np.isfinite(self.first)), "All components of the initial state `y0` must be finite.")

    def closed(
        self, name: str, start: Any, rate: Callable[..., Any], *others: Callable[..., Any]
    ) -> tuple[list[ClosedFunction], ClosedFunction | None, list[Tensor]]:
        """The functions on vectors, what the rate leaves in its argument if it writes there, and their parameters."""
        writes = []

        def on_vector(t: Tensor, vector: Tensor) -> list[Any]:
            slope = self.slope(rate(t, y := self.given(vector)))
            writes.append(y.version > 0)
            return [slope, *(function(t, self.given(vector)) for function in others), self.slope(y)]

        closed, parameters = convert_closure(name, on_vector, start, self.first)
        *functions, written = map(closed.only, range(len(closed.types)))
        return functions, written if any(writes) else None, parameters

    def slope(self, value: Any) -> Any:
        if value.shape not in ((), (1,), (self._size,)):
            raise ValueError(
                message(f"the function has given shape {value.shape} for a state of {self._size} elements.")
            )
        value = np.broadcast_to(value, self._size)
        return real(np.stack([value.real, value.imag], -1).ravel() if self.is_complex else value)

    def given(self, vectors: Any) -> Any:
        return vectors[..., ::2] + 1j * vectors[..., 1::2] if self.is_complex else vectors.copy()

    def rows(self, samples: Samples) -> tuple[Any, Any]:
        number = plain_number(samples.number)
        return samples.times[:number].copy(), self.given(samples.states[:number])

    def tolerances(self, rtol: Any, atol: Any) -> list[Any]:
        rtol, atol = real(rtol), real(atol)
        require(atol.shape in ((), (self._size,)), "`atol` has wrong shape.")
        require(np.all(atol >= 0), "`atol` must be positive.")
        if not is_traced(rtol) and np.any(rtol < 100 * EPSILON):
            warn(f"At least one element of `rtol` is too small. Setting `rtol = np.maximum(rtol, {100 * EPSILON})`.")
        both = np.maximum(rtol, 100 * EPSILON), atol
        return [np.repeat(x, 2) if x.ndim and self.is_complex else x for x in both]


def _control(states: _States, method: str, span: Any, options: dict[str, Any]) -> Control:
    rtol, atol = states.tolerances(options.pop("rtol", 1e-3), options.pop("atol", 1e-6))
    max_step, first_step = real(options.pop("max_step", np.inf)), options.pop("first_step", None)
    min_step = real(options.pop("min_step", 0.0) if method == "LSODA" else 0.0)
    require(max_step > 0, "`max_step` must be positive.")
    if first_step is not None:
        require((first_step := real(first_step)) > 0, "`first_step` must be positive.")
        require(first_step <= span, "`first_step` exceeds bounds.")
    if others := [f"`{name}`" for name in options if name not in _OF_THE_JACOBIAN.get(method, ())]:
        warn(f"The following arguments have no effect for a chosen solver: {', '.join(others)}.")
    return Control(rtol, atol, min_step, max_step, first_step)


def _name_of(method: Any) -> str:
    name = next((name for name in _METHODS if method == name or method is getattr(integrate, name)), None)
    if name is None and isinstance(method, type) and issubclass(method, integrate.OdeSolver):
        raise unsupported(f"the method {method.__name__} with traced values", f"Use one of {', '.join(_METHODS)}.")
    if name is None:
        raise ValueError(message(f"`method` must be one of {list(_METHODS)} or OdeSolver class."))
    return name


def _as_arguments(args: Any) -> Sequence[Any]:
    try:
        return () if args is None else tuple(args)
    except TypeError:
        raise TypeError(message("Supplied 'args' cannot be unpacked.", "Write args=(value,).")) from None


def _event(function: Any, event: object) -> Event:
    taking_apart(event, ["terminal", "direction"])
    limit = getattr(event, "terminal", None) or np.inf
    is_valid = limit == np.inf or (limit > 0 and int(limit) == limit)
    require(is_valid, "The `terminal` attribute of each event must be a boolean or positive integer.")
    return Event(function, float(getattr(event, "direction", 0)), float(limit))


def _level(event: Callable[..., Any], args: Sequence[Any], t: Any, y: Any) -> Any:
    value = evaluate(event, t, y, *args)
    require(value.size == 1, f"an event function must give one number, not shape {value.shape}.")
    return real(value).reshape(())[()]


class _Result(OptimizeResult):  # type: ignore[misc]
    def __missing__(self, key: str) -> str:
        """Only a program that reads the message needs a trace for each status."""
        if key != "message":
            raise KeyError(key)
        return _MESSAGES[int(self["status"])]


class _DenseOutput:
    """Each call takes the same steps again. So it keeps nothing, and its derivatives have their own error control."""

    def __init__(self, problem: Problem, data: Data, states: _States, is_right: Any) -> None:
        self._problem, self._data, self._states, self._is_right = problem, data, states, is_right

    def __call__(self, t: Any) -> Any:
        data, times = self._data, np.atleast_1d(t := real(use(t)))
        require(times.ndim == 1, "`t` must be a float or a 1-D array.")
        direction = np.where(data.end < data.start, -1.0, 1.0)
        order = np.argsort(direction * times) if len(times) > 1 else np.arange(len(times))
        end = direction * np.max(np.append(direction * times, direction * data.end))
        moving = self._problem.moving[0], False, is_tracked(times)
        problem = replace(self._problem, plan=Plan(ends_with_times=True), moving=moving)
        rows = natively(problem, data._replace(end=end, times=times[order])).samples.states
        y = np.zeros_like(rows)
        y[order] = rows
        # The derivatives at earlier times are those at the start.
        is_later = direction * (times - data.start) >= -np.min(data.control.rtol) * np.abs(end - data.start)
        y = self._states.given(nan_slope_unless(self._is_right & is_later[:, None], y))
        return y.T if t.ndim else y[0]

    def __getattr__(self, name: str) -> Any:
        what = f"numtape does not support .{name} on a dense output of traced values."
        raise UnsupportedAttributeError(message(what, "Call it, or take the times from the result's t."))
