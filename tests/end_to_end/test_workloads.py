"""The benchmark programs, eager and compiled, against NumPy's values and finite differences."""

import numpy as np
import pytest

import numtape as nt
from asv_benchmarks.programs import WORKLOADS, garch, heat
from tests.support.compiler.schedules import check_bounds, compile_function, run_guarded


def short_lorenz96(x, forcing):
    def rate(s):
        ring = np.concatenate([s[-2:], s, s[:1]])
        return (ring[3:] - ring[:-3]) * ring[1:-2] - s + forcing

    for _ in range(10):
        x = x + 0.01 * rate(x + 0.005 * rate(x))
    return np.sum(x**2)


PROGRAMS = dict(list(WORKLOADS.items())[:8]) | {
    "lorenz96": (short_lorenz96, lambda r: (8 + r.normal(size=40), np.array(8.0)), (0, 1)),
    "heat": (heat, lambda r: (r.normal(size=(21, 18)), np.array(0.2)), (0, 1)),
    "garch": (garch, lambda r: (np.array([0.1, 0.1, 0.8]), r.normal(size=60)), (0,)),
}


def slope_by_differences(f, args, number, direction, step=1e-6):
    wide = [arg.astype(np.float64) if arg.dtype.kind == "f" else arg for arg in args]
    ahead, behind = (f(*wide[:number], wide[number] + h * direction, *wide[number + 1 :]) for h in (step, -step))
    return (ahead - behind) / (2 * step)


@pytest.mark.parametrize("name", PROGRAMS)
def test_value_and_gradients(name, rng):
    f, make_args, argnums = PROGRAMS[name]
    args, step = make_args(rng), nt.value_and_grad(f, argnums)
    tolerance = 1e-5 if args[0].dtype == np.float32 else 1e-11

    (value, gradients), (eager_value, eager_gradients) = nt.jit(step)(*args), step(*args)
    np.testing.assert_allclose([value, eager_value], [f(*args)] * 2, rtol=tolerance, strict=True)
    for number, gradient, eager in zip(argnums, gradients, eager_gradients, strict=True):
        np.testing.assert_allclose(gradient, eager, rtol=0, atol=tolerance * abs(eager).max(), strict=True)
        direction = rng.normal(size=gradient.shape)
        error = np.sum(gradient * direction) - slope_by_differences(f, args, number, direction)
        assert abs(error) <= 1e-5 * np.linalg.norm(gradient)


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_stray_memory_access(name, rng):
    f, make_args, argnums = PROGRAMS[name]
    args = make_args(rng)
    compiled = compile_function(nt.value_and_grad(f, argnums), *args)
    check_bounds(compiled)
    for guarded, plain in zip(run_guarded(compiled, *args), compiled(*args), strict=True):
        assert guarded.tobytes() == plain.tobytes()
