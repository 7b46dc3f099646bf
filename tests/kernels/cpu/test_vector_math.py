"""The vectorized math library, run natively, against mpmath, NumPy and SciPy."""

import functools
from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.typing import NDArray

from numtape_kernels import scalar
from numtape_kernels.cpu.math import VECTORIZED
from tests.support.compiler.kernel_harness import run_elementwise

Array = NDArray[Any]
Float = type[np.floating[Any]]

EXACT: dict[str, Callable[..., Any]] = {
    "exp": mp.exp,
    "exp2": lambda x: 2**x,
    "expm1": mp.expm1,
    "tanh": mp.tanh,
    "log": mp.log,
    "log1p": mp.log1p,
    "log2": lambda x: mp.log(x, 2),
    "log10": mp.log10,
    "pow": lambda x, y: mp.exp(y * mp.log(x)),  # mp.power loses digits on a huge half-integer y
    "sin": mp.sin,
    "cos": mp.cos,
    "atan2": mp.atan2,
    "erf": mp.erf,
    "erfc": mp.erfc,
    "ndtr": mp.ncdf,
}
COMPOSED = ["sinh", "cosh", "tan", "asin", "acos", "atan", "asinh", "acosh", "atanh"]
EXACT |= {name: getattr(mp, name) for name in COMPOSED}
UNARY = [name for name in EXACT if name not in ("pow", "atan2")]
ULP_LIMIT = dict.fromkeys(EXACT, 2) | dict.fromkeys([*COMPOSED, "erf", "erfc", "ndtr"], 4)
COUNT = 600

both_widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the references overflow on purpose


def run(name: str, *arrays: Array) -> Array:
    return np.asarray(run_elementwise(functools.partial(scalar.call, name), *arrays))


def library(name: str, *arrays: Array) -> Array:
    function = getattr(np, name, None) or getattr(scipy.special, name)
    return np.asarray(function(*(array.astype(np.float64) for array in arrays)), arrays[0].dtype)


def assert_accurate(name: str, *arrays: Array) -> None:
    info = np.finfo(arrays[0].dtype)
    results = run(name, *arrays)
    with mp.workprec(90):
        for result, *point in zip(results.tolist(), *(array.tolist() for array in arrays), strict=True):
            exact = EXACT[name](*map(mp.mpf, point))
            if np.isinf(info.dtype.type(float(exact))):
                assert result == mp.sign(exact) * mp.inf, point
            else:
                exponent = max(mp.frexp(exact)[1] - 1, info.minexp) if exact else info.minexp
                assert abs(result - exact) <= mp.ldexp(ULP_LIMIT[name], exponent - info.nmant), point


def assert_identical(actual: Array, expected: Array) -> None:
    np.testing.assert_array_equal(actual, expected, strict=True)
    number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[number]), np.signbit(expected[number]))


def around(points: Any, dtype: Float) -> Array:
    """Each point, and the two floats on either side of it."""
    centres = np.asarray(points, dtype).reshape(-1, 1)
    return np.asarray(centres + np.spacing(centres) * np.arange(-2, 3, dtype=dtype)).ravel()


def samples(name: str, dtype: Float) -> Array:
    """Every magnitude, the ordinary range, and the places where this function's method is strained."""
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)
    ln2, underflow = np.log(2), np.log(float(info.smallest_subnormal))
    subnormal = rng.uniform(underflow - 1, np.log(float(info.tiny)) + 1, COUNT)
    parts = [
        2 ** rng.uniform(info.minexp - info.nmant, info.maxexp, COUNT),
        2 ** rng.uniform(-30, 6, COUNT),
        rng.uniform(0, 2, COUNT),
        rng.uniform(0, 10, COUNT),
    ]
    if name.startswith("log"):
        near_one = 1 + rng.uniform(-1, 1, COUNT) * 2 ** rng.uniform(-info.nmant, 0, COUNT)
        edges = around([*2 ** np.arange(-30, 30, 0.5), info.tiny, 2.0 ** (info.maxexp - 2)], dtype)
        parts += [near_one, edges, edges - 1]
    elif name.startswith("a"):
        parts += [1 + rng.uniform(-1, 1, COUNT) * 2 ** rng.uniform(-info.nmant, 0, COUNT), around([0.5, 1, 2], dtype)]
    elif name in ("sin", "cos", "tan"):
        turns = np.concatenate([np.arange(1, 200), np.rint(2 ** rng.uniform(0, 43, COUNT))])
        # The last two come unusually close to a multiple of pi/2, in float32 and in float64.
        parts += [
            around(turns * (np.pi / 4), dtype),
            around([2**16, 2**40, 252.89821, 45.553093477052], dtype),
        ]
    elif name in ("erf", "erfc", "ndtr"):
        parts += [np.sqrt(-subnormal * (2 if name == "ndtr" else 1)), rng.uniform(0, 40, COUNT)]
    else:
        unit = {"exp2": 1, "tanh": ln2 / 2}.get(name, ln2)
        wide = [subnormal, rng.uniform(0, -3 * underflow, COUNT), around(np.log(float(info.max)), dtype)]
        parts += [around((np.arange(60) + 0.5) * unit, dtype), np.concatenate(wide) * (unit / ln2)]

    x = np.concatenate(parts).astype(dtype)
    x = np.concatenate([x, -x])
    # The special values cover what lies beyond, where mpmath cannot hold the result or has none.
    if name.startswith("log"):
        return np.asarray(x[x > (-1 if name == "log1p" else 0)])
    if name.startswith("a"):
        return np.asarray(x[np.isfinite(library(name, x))])
    return x if name in ("sin", "cos", "tan", "tanh") else np.asarray(x[abs(x) < 1e6])


def special_values(dtype: Float) -> Array:
    info = np.finfo(dtype)
    # A NaN's payload reaches the integer arithmetic on exponents.
    word = np.array([np.nan], dtype).view(f"u{info.bits // 8}")
    payloads = (word | np.array([1, 1954, 2**20 - 1], word.dtype)).view(dtype)
    values = np.array([0, info.smallest_subnormal, info.tiny, 1, 1e4, 1e30, info.max, np.inf, np.nan], dtype)
    return np.concatenate([values, -values, payloads, -payloads])


def test_every_function_is_tested() -> None:
    assert set(VECTORIZED) == set(EXACT)


@both_widths
@pytest.mark.parametrize("name", UNARY)
def test_accuracy(name: str, dtype: Float) -> None:
    assert_accurate(name, samples(name, dtype))


@both_widths
def test_pow_accuracy(dtype: Float) -> None:
    rng = np.random.default_rng(0)
    # The series is at its worst near sqrt(1/2) and sqrt(2), and a large result magnifies that.
    x = np.concatenate([samples("log", dtype), rng.uniform(0.69, 1.43, 3 * COUNT).astype(dtype)])
    x = x[x != 1]
    reach = -1.05 * np.log(float(np.finfo(dtype).smallest_subnormal))
    assert_accurate("pow", x, (rng.uniform(-reach, reach, x.size) / np.log(x)).astype(dtype))


@both_widths
def test_atan2_accuracy(dtype: Float) -> None:
    x = samples("atan", dtype)
    x, rng = x[x != 0], np.random.default_rng(1)
    y = np.concatenate([rng.permutation(x), x * rng.uniform(-3, 3, x.size).astype(dtype)])
    assert_accurate("atan2", *(z[np.isfinite(y) & (y != 0)] for z in (y, np.tile(x, 2))))


@both_widths
@pytest.mark.parametrize("name", UNARY)
def test_special_values(name: str, dtype: Float) -> None:
    x = special_values(dtype)
    actual, expected = run(name, x), library(name, x)
    exact = ~np.isfinite(expected) | np.isin(abs(expected), [0, 0.5, 1, 2]) | (expected == x)
    assert_identical(actual[exact], expected[exact])
    np.testing.assert_array_max_ulp(actual[~exact], expected[~exact], ULP_LIMIT[name])


@both_widths
@pytest.mark.parametrize("name", ["pow", "atan2"])
def test_special_pairs(name: str, dtype: Float) -> None:
    values = np.concatenate([special_values(dtype), np.array([0.5, -0.5, 2, -2, 3, -3], dtype)])
    x, y = (array.ravel() for array in np.meshgrid(values, values))
    actual, expected = run(name, x, y), library(name, x, y)
    exact = ~np.isfinite(expected) | np.isin(abs(expected), [0, 1])
    assert_identical(actual[exact], expected[exact])
    np.testing.assert_array_max_ulp(actual[~exact], expected[~exact], ULP_LIMIT[name])


@both_widths
def test_representable_results_are_exact(dtype: Float) -> None:
    info = np.finfo(dtype)
    k = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_identical(run("exp2", k.astype(dtype)), np.ldexp(dtype(1), k))
    assert_identical(run("log2", np.ldexp(dtype(1), k)), k.astype(dtype))
    assert_identical(run("log10", (10 ** np.arange(11)).astype(dtype)), np.arange(11, dtype=dtype))
    x, y = (array.ravel() for array in np.meshgrid(np.arange(1, 60), np.arange(5)))
    assert_identical(run("pow", x.astype(dtype), y.astype(dtype)), (x**y).astype(dtype))


@both_widths
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf", "ndtr"])
def test_bounded_functions_stay_in_bounds(name: str, dtype: Float) -> None:
    assert abs(run(name, np.linspace(-40, 40, 200_001, dtype=dtype))).max() <= 1


@both_widths
@pytest.mark.parametrize("name", ["log", "log1p", "sin"])
def test_a_rare_lane_leaves_its_neighbours_alone(name: str, dtype: Float) -> None:
    x = np.random.default_rng(0).uniform(0, 10, 1001).astype(dtype)
    rare = np.arange(x.size) % 3 == 0
    assert_identical(run(name, np.where(rare, np.inf, x))[~rare], run(name, x)[~rare])
