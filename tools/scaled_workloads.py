"""The twelve workloads, as they are written, at any scale."""

import types

import numpy as np

from asv_benchmarks.programs import WORKLOADS

#: For a short run of those that have a fixed number of steps.
_STEPS = {"lorenz96": 3, "heat": 2}


def _singles(random, *shapes):
    return tuple((random.normal(size=shape) / shape[0] ** 0.5).astype(np.float32) for shape in shapes)


def arguments(name, n):
    """For `n` of 1 they have a few dozen elements, and the largest grow as `n ** 2`."""
    r = np.random.default_rng(0)
    match name:
        case "rosenbrock":
            return (r.normal(size=41 * n * n),)
        case "hierarchical_logit":
            rows = 21 * n * n
            return 0.3 * r.normal(size=3 + 1 + 5), r.normal(size=(rows, 3)), r.integers(5, size=rows), r.random(rows)
        case "black_scholes":
            return tuple(r.uniform(a, b, 37 * n * n) for a, b in [(80, 120), (0.1, 0.5), (80, 120), (0.2, 2)])
        case "cross_entropy":
            return *_singles(r, (6 * n, 9 * n)), r.integers(9 * n, size=6 * n)
        case "gaussian_mixture":
            return r.normal(size=5), r.normal(size=(5, 6)), 0.1 * r.normal(size=(5, 6)), r.normal(size=(7 * n * n, 6))
        case "nbody_energy":
            return r.normal(size=(7 * n, 3)), r.uniform(1, 2, 7 * n)
        case "mlp":
            shapes = (6 * n, 5 * n), (5 * n, 5 * n), (5 * n, 3), (7 * n, 6 * n)
            return *_singles(r, *shapes), r.integers(3, size=7 * n)
        case "attention":
            return _singles(r, *[(5 * n, 5 * n)] * 3, (2, 6 * n, 5 * n))
        case "lorenz96":
            return 8 + r.normal(size=6 * n), np.array(8.0)
        case "heat":
            return r.normal(size=(7 * n, 9 * n)), np.array(0.2)
        case "kalman":
            return 0.9 * np.eye(4) + 0.03 * r.normal(size=(4, 4)), r.normal(size=(2, 4)), r.normal(size=(2 * n, 2))
    return np.array([0.1, 0.1, 0.8]), r.normal(size=6 * n)


def function(name, *, is_short=True):
    """A short one is the same code, with a `range` that ends early."""
    f = WORKLOADS[name][0]
    if not (is_short and name in _STEPS):
        return f
    return types.FunctionType(f.__code__, f.__globals__ | {"range": lambda _: range(_STEPS[name])})
