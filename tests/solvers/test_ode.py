"""`solve_ivp` and `odeint`, against closed forms and SciPy's own results."""

import numpy as np
import pytest
from scipy import integrate, linalg
from scipy.integrate import odeint, solve_ivp

import numtape as nt
from numtape.solvers.ode import backward
from tests.support.capture.agreement import loop_outcomes

TIGHT = {"rtol": 1e-10, "atol": 1e-12}
P = np.array([1.2, 0.3])
TIMES = np.linspace(0, 3, 7)


def pendulum(t, y, a, b):
    return [y[1], np.cos(t) - a * np.sin(y[0]) - b * y[1]]


def logistic(p, t):
    return p[1] / (p[1] + (1 - p[1]) * np.exp(-p[0] * t))


def solved_logistic(p, method="RK45", **options):
    return solve_ivp(lambda t, y: p[0] * y * (1 - y), (0, 3), [p[1]], method, TIMES, **options).y[0]


def assert_same_derivatives(transform, f, closed_form, x, rtol=1e-7):
    np.testing.assert_allclose(transform(f)(x), transform(closed_form)(x), rtol=rtol, atol=1e-9)


def compiled_grad(f):
    return nt.jit(nt.grad(f))


# Values


@pytest.mark.parametrize("method", ["RK23", "RK45", integrate.DOP853])
def test_an_explicit_method_takes_scipys_steps(method):
    def f(p):
        found = solve_ivp(pendulum, (3, -2), [1, 0], method, args=p, dense_output=True, max_step=0.9)
        return found.t, found.y, found.sol([0.1, 2.5, -1]), found.success, found.status

    for ours, theirs in zip(nt.jit(f)(P), f(P), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


def test_a_call_without_traced_values_is_scipys_own():
    def f(a):
        found = solve_ivp(pendulum, (0, 1), [1, 0], "BDF", args=(1.2, 0.3))
        return a * found.y[0, -1]

    assert nt.grad(f)(1.0) == f(1.0)


# Derivatives


@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_derivatives_converge_with_the_tolerances(method):
    def f(p, tolerance):
        return solved_logistic(p, method, rtol=tolerance, atol=tolerance)

    rows, gradient = nt.jit(nt.jacobian(f)), compiled_grad(lambda p, tolerance: np.sum(f(p, tolerance)))
    exact = nt.jacobian(logistic)(P, TIMES)
    for tolerance in (1e-3, 1e-6, 1e-9, 1e-12):
        assert np.abs(rows(P, tolerance) - exact).max() < 20 * tolerance
        assert np.abs(gradient(P, tolerance) - exact.sum(0)).max() < 10 * len(TIMES) * tolerance


@pytest.mark.parametrize("method", ["RK45", pytest.param("BDF", marks=pytest.mark.slow)])
def test_a_steady_state_has_sensitivities_that_move(method):
    def f(a):
        return solve_ivp(lambda t, y: a * np.cos(20 * t) - y, (0, 3), [0.0], method, [3], rtol=1e-8, atol=1e-10).y[0, 0]

    exact = (np.cos(60) + 20 * np.sin(60) - np.exp(-3)) / 401
    assert compiled_grad(f)(0.0) == pytest.approx(exact, rel=1e-6)
    assert nt.jit(lambda a: nt.jvp(f, (a,), (1e-30,))[1])(0.0) == pytest.approx(1e-30 * exact, rel=1e-6, abs=0)


def test_a_tiny_cotangent_keeps_its_digits():
    def f(p):
        return 1e-30 * np.sum(solved_logistic(p, **TIGHT))

    np.testing.assert_allclose(nt.grad(f)(P), 1e-30 * nt.grad(lambda p: np.sum(logistic(p, TIMES)))(P), rtol=1e-8)


@pytest.mark.parametrize(
    "second",
    [nt.hessian, pytest.param(lambda f: nt.grad(lambda p: nt.grad(f)(p) @ [1, 2, 3, 4]), marks=pytest.mark.slow)],
    ids=["forward over reverse", "reverse over reverse"],
)
def test_second_derivatives_by_a_parameter_the_state_and_both_ends(second):
    def f(p):
        return solve_ivp(lambda t, y: p[0] * t * y, (p[2], p[3]), [p[1]], **TIGHT).y[0, -1] ** 2

    def exact(p):
        return (p[1] * np.exp(p[0] * (p[3] ** 2 - p[2] ** 2) / 2)) ** 2

    assert_same_derivatives(lambda f: nt.jit(second(f)), f, exact, np.array([0.7, 0.3, 1.5, 0.4]))


def test_derivatives_by_the_times_of_the_results():
    def f(p):
        found = solve_ivp(
            lambda t, y: p[0] * y * (1 - y), (0, 5), [p[1]], t_eval=p[0] * TIMES, dense_output=True, **TIGHT
        )
        return found.y[0] @ found.t + found.sol(p[1])[0]

    assert_same_derivatives(
        compiled_grad, f, lambda p: logistic(p, p[0] * TIMES) @ (p[0] * TIMES) + logistic(p, p[1]), P
    )


def test_a_complex_state():
    def hamiltonian(p):
        return p[0] * np.array([[0, 1], [1, 0]]) + p[1] * np.diag([1, -1])

    def f(p):
        return abs(solve_ivp(lambda t, y: -1j * hamiltonian(p) @ y, (0, 2), [1, 0j], **TIGHT).y[1, -1]) ** 2

    def rabi(p):
        return (p[0] * np.sin(2 * np.hypot(*p)) / np.hypot(*p)) ** 2

    assert_same_derivatives(nt.grad, f, rabi, P)


def test_lanes_and_loops():
    def f(p):
        return sum([solved_logistic(p * scale, **TIGHT)[-1] for scale in np.linspace(1, 2, 5)])

    def exact(p):
        return np.sum(logistic(np.outer(p, np.linspace(1, 2, 5)), 3))

    assert_same_derivatives(lambda f: nt.vmap(nt.grad(f)), f, exact, np.array([P, P / 3]))


def test_a_run_that_is_longer_than_the_ring_has_the_same_gradient(monkeypatch):
    def f(p):
        return np.sum(solve_ivp(pendulum, (0, 30), [1, 0], t_eval=10 * TIMES, args=p, **TIGHT).y)

    whole = compiled_grad(f)(P)
    monkeypatch.setattr(backward, "_RING_STEPS", 16)
    np.testing.assert_array_equal(compiled_grad(f)(P), whole)


@pytest.mark.slow
def test_a_mesh_outgrows_its_room():
    def f(a):
        found = solve_ivp(lambda t, y: [y[1], -(a**2) * y[0]], (0, 20), [0, a], max_step=0.004, **TIGHT)
        return found.y[0, -1], len(found.t)

    with pytest.warns(RuntimeWarning, match="more than 4,096 steps"):
        slope, length = nt.jit(nt.grad(f, has_aux=True))(1.0)
    assert (slope, length) == (pytest.approx(20 * np.cos(20)), f(1.0)[1])


# Stiff problems


def robertson(y, t, k):
    first, second, third = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [third - first, first - second - third, second]


def test_robertsons_reaction_through_odeint():
    def f(log_k):
        return odeint(robertson, [1, 0, 0], [0, 40, 4e9], (np.exp(log_k),), rtol=1e-11, atol=1e-17, mxstep=10**6)[1:, 0]

    log_k = np.log([0.04, 3e7, 1e4])
    values, pullback = nt.vjp(f, log_k)
    np.testing.assert_allclose(values, f(log_k), rtol=1e-7)
    # Scaling all the constants scales time. Late on, A falls as 1 / t and as the square of the first constant.
    (late,) = pullback(np.array([0, 1 / values[1]]))
    np.testing.assert_allclose(late, [-2, -1, 2], rtol=1e-4)


@pytest.mark.slow
def test_van_der_pols_oscillator_agrees_in_both_modes_and_with_differences():
    def f(p):
        rate = lambda t, y: [y[1], 1e5 * p[0] * ((1 - y[0] ** 2) * y[1] - y[0])]  # noqa: E731
        return solve_ivp(rate, (0, p[1]), [2, 0], "Radau", rtol=1e-9, atol=1e-9).y[0, -1]

    point, along = np.array([1.0, 1.0]), np.array([0.0, 1.0])
    gradient = compiled_grad(f)(point)
    assert nt.jit(lambda p: nt.jvp(f, (p,), (1 - along,))[1])(point) == pytest.approx(gradient[0], rel=1e-4)
    assert gradient[1] == pytest.approx((f(point + 1e-4 * along) - f(point - 1e-4 * along)) / 2e-4, rel=1e-4)


def test_a_large_stiff_system_on_a_ring():
    n = 60
    start = np.exp(np.cos(np.arange(n)))

    def laplacian(y):
        return n**2 * (np.roll(y, 1, 0) - 2 * y + np.roll(y, -1, 0))

    def f(a):
        return np.sum(solve_ivp(lambda t, y: a * laplacian(y), (0, 0.05), start, "BDF", [0.05], **TIGHT).y ** 2)

    end = linalg.expm(0.05 * laplacian(np.eye(n))) @ start
    assert compiled_grad(f)(1.0) == pytest.approx(0.1 * end @ laplacian(end), rel=1e-7)


# Events


def test_a_bouncing_ball_in_a_native_loop():
    def f(p):
        t, y = 0.0, np.array([p[0], 0.0])
        for _ in range(4):

            def ground(t, y):
                return y[0]

            ground.terminal, ground.direction = True, -1
            found = solve_ivp(lambda t, y: [y[1], -10.0], (t, t + 9), y, events=ground, **TIGHT)
            t, y = found.t[-1], found.y_events[0][0] * np.array([0, -p[1]]) + [1e-13, 0]
        return t

    def exact(p):
        return np.sqrt(p[0] / 5) * (1 + 2 * (p[1] + p[1] ** 2 + p[1] ** 3))

    assert_same_derivatives(compiled_grad, f, exact, P)
    assert loop_outcomes(f, P) == ["native"]


def crossings(p):
    def level(t, y):
        return y[0] - p[1]

    def turn(t, y):
        return y[1]

    turn.terminal = 3
    return solve_ivp(
        lambda t, y: [p[0] * y[1], -p[0] * y[0]], (0, 30), [0, 1], "RK45", TIMES * 3, events=[level, turn], **TIGHT
    )


def test_events_are_reported_as_scipy_reports_them():
    def f(p):
        found = crossings(p)
        return [found.t, found.y, *found.t_events, *found.y_events, found.status], found.message

    (ours, message), (theirs, their_message) = nt.jit(f)(P), f(P)
    assert message == their_message
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-9, strict=True)


@pytest.mark.slow
def test_the_times_of_events_to_second_order():
    def exact(p):
        return (3 * np.pi + np.arcsin(p[1])) / p[0] + np.sqrt(1 - p[1] ** 2)

    def f(p):
        found = crossings(p)
        return np.sum(found.t_events[0]) + found.y_events[0][0, 1]

    assert_same_derivatives(lambda f: nt.jit(nt.hessian(f)), f, exact, P, rtol=1e-6)


# Rates that jump


def with_a_lag(p):
    def rate(t, y):
        dose = 0.0
        for start in np.arange(5.0):
            if start + p[1] < t < start + p[1] + 0.5:
                dose = p[0]
        return dose - y

    return solve_ivp(rate, (0, 2), [0.0], max_step=0.2, **TIGHT).y[0, -1]


def with_a_thermostat(p):
    return solve_ivp(lambda t, y: -p[0] * y if y[0] > p[1] else -0.1 * y, (0, 2), [1.0], **TIGHT).y[0, -1]


def up_to_the_end_of_an_infusion(p):
    return solve_ivp(lambda t, y: (p[0] if t < p[1] else 0) - y, (0, p[1]), [0.0], **TIGHT).y[0, -1]


def with_a_table(p):
    def rate(t, y):
        return -np.array([p[0], 3.0])[np.searchsorted([p[1]], y[0])] * y

    return solve_ivp(rate, (0, 2), [1.0], **TIGHT).y[0, -1]


def until_the_rate_stops(p):
    def ground(t, y):
        return y[0]

    ground.terminal = True
    rate = lambda t, y: [y[1], -p[1]] if y[0] > 0 else [0.0, 0.0]  # noqa: E731
    return solve_ivp(rate, (0, np.inf), [p[0], 0], events=ground, **TIGHT).t[-1]


@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (with_a_lag, lambda p: p[0] * np.exp(p[1] - 2) * (np.exp(0.5) - 1) * (1 + np.e)),
        (with_a_thermostat, lambda p: p[1] * np.exp(-0.1 * (2 + np.log(p[1]) / p[0]))),
        (up_to_the_end_of_an_infusion, lambda p: p[0] * (1 - np.exp(-p[1]))),
        pytest.param(with_a_table, lambda p: p[1] * np.exp(-p[0] * (2 + np.log(p[1]) / 3)), marks=pytest.mark.slow),
        (until_the_rate_stops, lambda p: np.sqrt(2 * p[0] / p[1])),
    ],
    ids=["lag", "thermostat", "at the end", "table", "at an event"],
)
def test_a_jump_that_moves_has_its_term(f, exact):
    assert_same_derivatives(compiled_grad, f, exact, P, rtol=1e-6)


@pytest.mark.slow
def test_a_kink_has_its_term_in_the_second_derivative():
    def f(p):
        return solve_ivp(lambda t, y: -p[0] * np.maximum(y, p[1]), (0, 2), [1.0], **TIGHT).y[0, -1]

    assert_same_derivatives(lambda f: nt.jit(nt.hessian(f)), f, lambda p: p[1] * (1 - 2 * p[0] - np.log(p[1])), P, 1e-6)


@pytest.mark.parametrize(
    ("rate", "text"),
    [
        (lambda t, y, p: 0.3 - 2 * p[0] * np.sign(y), "sticks to a jump"),
        (lambda t, y, p: (t > p[0] / 4) + 2.0 * (t > p[1]) - y, "two jumps that move apart coincide"),
    ],
    ids=["sliding", "coinciding"],
)
def test_a_jump_without_a_derivative_is_refused(rate, text):
    with pytest.raises(nt.UnsupportedError, match=text):
        nt.grad(lambda p: solve_ivp(rate, (0, 0.6), [1.0], args=(p,), rtol=1e-5, atol=1e-5).y[0, -1])(P)


@pytest.mark.slow
def test_an_event_whose_function_only_jumps_has_no_slope():
    def f(a):
        found = solve_ivp(lambda t, y: -a * y, (0, 3), [2.0], events=lambda t, y: 1.0 if y[0] > 1 else -1.0)
        return found.t_events[0][0]

    assert np.isnan(nt.jvp(f, (1.0,), (1.0,))[1])


def test_a_state_may_start_at_a_root_of_zero():
    def f(a):
        return solve_ivp(lambda t, y: [a, np.sqrt(y[0])], (0, 1), [0, 0], rtol=1e-7, atol=1e-7).y[1, -1]

    assert nt.grad(f)(4.0) == pytest.approx(1 / 6, rel=1e-5)


def test_a_constant_solution_takes_traced_times():
    found = solve_ivp(pendulum, (3, 0), [1, 0], "LSODA", dense_output=True, args=P, **TIGHT)
    values, slopes = nt.jvp(lambda t: found.sol(t), (TIMES,), (np.ones(7),))
    np.testing.assert_allclose(values, found.sol(TIMES), atol=1e-12)
    np.testing.assert_allclose(slopes[0], values[1], atol=1e-6)


# Failures and options


def test_a_rate_that_changes_the_state_is_refused():
    def rate(t, y, a):
        y[0] = a
        return -y

    with pytest.raises(nt.UnsupportedError, match="by writing into it"):
        nt.grad(lambda a: solve_ivp(rate, (0, 1), [1.0], args=(a,)).y[0, -1])(2.0)


def blowing_up(a):
    found = solve_ivp(lambda t, y: a * y**2, (0, 1), [2.0], t_eval=[0.1, 0.4, 0.9])
    return np.sum(found.y), (found.success, found.status, found.message, len(found.t))


def test_a_failure_is_reported_as_scipy_does_and_has_no_gradient():
    with pytest.warns(RuntimeWarning, match="a solver that has failed"):
        (value, report), slope = nt.jit(nt.value_and_grad(blowing_up, has_aux=True))(1.0)
    assert (value, report) == (pytest.approx(blowing_up(1.0)[0]), blowing_up(1.0)[1])
    assert np.isnan(slope)


def test_a_failure_spoils_only_its_lane():
    def f(a):
        found = solve_ivp(lambda t, y: a * y**2, (0, 1), [2.0], t_eval=[1], **TIGHT)
        return found.y[0, 0], found.success

    slopes, successes = nt.vmap(nt.grad(f, has_aux=True))(np.array([1.0, 0.25]))
    np.testing.assert_allclose(slopes, [np.nan, 16])
    assert successes.tolist() == [False, True]


def test_odeint_warns_of_too_many_steps():
    with pytest.warns(integrate.ODEintWarning, match="Excess work"):
        (value,), (tangent,) = nt.jvp(
            lambda a: odeint(lambda y, t: np.cos(a * t), 0, [0, 99], mxstep=5)[1], (1.0,), (1.0,)
        )
    assert np.isnan([value, tangent]).all()


@pytest.mark.slow
def test_odeint_takes_equal_times():
    def f(a):
        return np.sum(odeint(lambda y, t: -a * y, a**2, [1, 1]))

    assert nt.value_and_grad(f)(3.0) == (18, 12)


class Euler(integrate.OdeSolver):
    pass


@pytest.mark.parametrize(
    ("solve", "error", "text"),
    [
        (lambda rate: solve_ivp(rate, (0, 1), [1], Euler), nt.UnsupportedError, "the method Euler"),
        (lambda rate: solve_ivp(rate, (0, 1), [1], "rk45"), ValueError, "`method` must be one of"),
        (lambda rate: solve_ivp(rate, (0, 1), [1], t_eval=[2]), ValueError, "not within `t_span`"),
        (lambda rate: solve_ivp(rate, (0, 1), [1], t_eval=[1, 0]), ValueError, "not properly sorted"),
        (lambda rate: solve_ivp(rate, (0, 1), [1], atol=[1, 1]), ValueError, "`atol` has wrong shape"),
        (lambda rate: solve_ivp(rate, (0, 1), [1], rtoll=1), UserWarning, "no effect for a chosen solver: `rtoll`"),
        (lambda rate: solve_ivp(rate, (0, 1), [[1]]), ValueError, "1-dimensional"),
        (lambda rate: solve_ivp(rate, (0, 1), [1, 2, 3]), ValueError, r"shape \(2,\) for a state of 3"),
        (lambda rate: odeint(rate, [1, 2], [0, 1], tcrit=[0.5]), nt.UnsupportedError, "option tcrit"),
        (lambda rate: odeint(rate, [1, 2], [0, 1, 0]), ValueError, "monotonically"),
    ],
)
def test_bad_arguments_are_refused(solve, error, text):
    def f(a):
        rate = lambda t, y: [a, a]  # noqa: E731
        return solve(rate)

    with pytest.raises(error, match=text):
        nt.grad(f)(1.0)
