"""Each program gives the table that plain pandas gives, and the gradient of central differences."""

import contextlib

import numpy as np
import pandas as pd
import pytest

import numtape as nt
from numtape.errors import NeedsPython
from tests.support import table_programs
from tests.support.table_programs import COMPILED, EAGER

P = np.array([0.6, 0.8, 0.3])


def flat(result):
    if isinstance(result, list):
        return np.concatenate([flat(part) for part in result])
    return np.ravel(np.asarray(result, float))


def scored(program):
    def score(p):
        result = program(p)
        numbers = flat(result)
        return np.nansum(numbers * np.cos(np.arange(len(numbers)))), result

    return score


def assert_same(got, expected):
    if isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, pd.Series | pd.DataFrame):
        assert type(got) is type(expected)
        compare = pd.testing.assert_series_equal if expected.ndim == 1 else pd.testing.assert_frame_equal
        compare(got, expected, rtol=1e-9, check_dtype=False)
    else:
        np.testing.assert_allclose(got, expected, rtol=1e-9)


def check(program, wrap):
    score = scored(program)
    (_, result), gradient = wrap(nt.value_and_grad(score, has_aux=True))(P)
    assert_same(result, program(P))
    slopes = [(score(P + step)[0] - score(P - step)[0]) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", COMPILED | EAGER)
def test_eagerly(name):
    check((COMPILED | EAGER)[name], lambda f: f)


@pytest.mark.parametrize("name", COMPILED)
def test_compiled(name):
    check(COMPILED[name], nt.jit)


@pytest.mark.parametrize("name", EAGER)
def test_what_pandas_must_see_cannot_be_traced(name):
    with pytest.raises(NeedsPython):
        nt.trace(EAGER[name], P)


@pytest.mark.parametrize("name", ["counted groups", "interpolate", "pivot table"])
def test_jit_specialises_on_which_elements_are_missing(name):
    compiled = nt.jit(EAGER[name])
    for point in (P, np.array([-0.6, 1.8, 0.1])):
        assert_same(compiled(point), EAGER[name](point))


def test_compiled_code_checks_what_pandas_checks():
    with pytest.raises(ValueError, match="all NA"):
        nt.jit(lambda s: s.argmax())(pd.Series([np.nan, np.nan]))
    with pytest.raises(ValueError, match="skipna=False"):
        nt.jit(lambda s: s.argmin(skipna=False))(pd.Series([1.0, np.nan]))


def test_a_traced_integer_zero_does_not_divide_as_in_numpy(uncompiled):
    """`jit` may refuse the call, or leave it to pandas."""
    s = pd.Series([3, 4])
    with contextlib.suppress(NeedsPython):
        assert nt.jit(lambda s, n: s // n)(s, np.array([2, 0])).tolist() == [1, np.inf]


@pytest.mark.parametrize("name", [name for name in COMPILED if name.startswith("loop_") and "_over_" not in name])
def test_loops_are_native(name):
    assert "unrolled" not in str(nt.explain(getattr(table_programs, name), P))


@pytest.mark.parametrize(
    "refused",
    [
        lambda s: s.describe()["std"],
        lambda s: s.groupby(table_programs.df.g).rolling(2).mean().sum(),
        lambda s: s.ewm(span=2).cov(s).sum(),
        lambda s: s.interpolate("cubic").sum(),
        lambda s: np.add.at(s, [0], 1.0),
        lambda s: np.exp(s[::-1], out=s).sum(),
        lambda s: pd.Series(s.to_numpy(copy=True), copy=False).sum(),
        lambda s: s.value_counts().index[0],
        lambda s: s.set_axis(s).index[0],
    ],
)
def test_no_gradient_is_cut(refused):
    with pytest.raises(nt.Error):
        nt.grad(lambda p: refused(table_programs.r(p)))(P)
