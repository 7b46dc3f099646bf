"""`np.ma` with traced data and traced masks, against NumPy's own."""

import numpy as np
import pytest
from numpy import ma
from scipy import stats

import numtape as nt
from tests.support.plain_python import X, assert_alike, check, check_results

modes = pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])

GAPS = ma.masked_invalid([1.0, np.nan, 3.0, 4.0])
GRID = ma.masked_invalid([[1.0, 2.0, np.nan, 4.0], [2.0, np.nan, np.nan, 1.0], [5.0, 3.0, np.nan, 2.0]])
WHOLE = ma.asarray([1.0, 2.0, 3.0, 4.0])
ZERO = np.array([1.0, 2.0, 0.0, 4.0])


def making(x):
    return [
        *(ma.array(x, mask=[0, 1, 0, 0]), ma.masked_array(ZERO, x > 1), ma.asarray(x), ma.array([GAPS * x, x])),
        *(ma.masked_where(x > 1, x), ma.masked_less(x, 0.5), ma.masked_less(x, 0.0), ma.masked_equal(x * ZERO, 0)),
        *(ma.masked_invalid(np.log(x - 0.5)), ma.masked_invalid(x), ma.masked_outside(x, 0.4, 0.8)),
        *(ma.fix_invalid(GAPS.data * x), ma.where(x > 0.5, GAPS, x), ma.where(x > 0.5, ma.masked, x)),
    ]


def arithmetic(x):
    m = ma.masked_greater(x, 1)
    return [
        *(GAPS - x, x - GAPS, WHOLE * x, x[0] * GAPS, m / ZERO, (GAPS - x) ** 2, ma.array(x - 0.5) ** 0.5, -m),
        *(np.log(GAPS * x - 1), np.sqrt(WHOLE - 3 * x), np.divide(m, ZERO), np.maximum(m, GAPS), np.clip(m, 0.4, 0.6)),
        *(ma.log(x - 0.5), ma.sqrt(x - 0.5), ma.divide(x, ZERO), ma.minimum(m, 0.5), m > 0.5, m == GAPS),
    ]


def reductions(x):
    m, grid = ma.masked_greater(x, 1), GRID * x
    return [
        *(np.sum(m), m.mean(), np.std(m), m.var(ddof=1), m.min(), np.max(grid), m.prod(), m.count(), m.argmax()),
        *(grid.sum(0), grid.mean(0), grid.var(0, ddof=1), grid.std(1), grid.min(0), np.cumsum(grid, 1)),
        *(ma.average(m, weights=GAPS), ma.average(GRID, 1, x), ma.median(grid, 1), ma.dot(GRID, x), ma.cov(m, GAPS)),
    ]


def parts(x):
    m = ma.masked_greater(x, 1)
    return [
        *(m.data, m.mask, m[:2].mask, ma.getmask(ma.masked_greater(x, 5)), ma.getmaskarray(x), m.filled(x[0])),
        *((GAPS * x).filled(), (GAPS * x).compressed(), m.compressed().sum(), m[m > 0.5].sum(), m[1:], m[0]),
        *((GRID * x).T, np.diff(m), ma.concatenate([m, GAPS]), np.concatenate([m, m]), ma.sort(m), np.dot(m, x)),
    ]


def writes(x):
    a, b, c = GAPS.copy(), ma.zeros(4), GAPS.copy()
    a[1], a[2] = x[1], ma.masked
    b[:] = x
    b[x > 0.5] = ma.masked
    c *= x
    c += ma.masked_less(x, 0.4)
    c /= ZERO
    d = ma.array(2 * x)
    d.mask = x > 1
    d[1:][0] = ma.masked
    return [a, b, c, d]


@pytest.mark.parametrize("f", [making, arithmetic, reductions, parts, writes])
def test_data_and_masks_are_those_of_numpy(f):
    check_results(f)


def stepped(x):
    u, total = GAPS * x, 0.0
    for _ in range(50):
        u = u + 0.01 * np.sin(u) * x
    for i in range(30):
        total += ((GRID[i % 3] - x) ** 2).mean()
    for i in range(4):
        if not GAPS.mask[i]:
            total += GAPS[i] * x[i] ** 2
    return u.sum() + total


LOSSES = {
    "residuals": lambda x: np.sqrt(np.mean((GAPS - x) ** 2)) + (GRID * np.exp(x)).std(1).sum(),
    "domains": lambda x: ma.log(x - 0.5).sum() + np.sqrt(GAPS * x - 1).sum() + (x / ma.array(ZERO)).sum(),
    "products": lambda x: float(ma.dot(GAPS * x, x)) + ma.masked_invalid(GAPS.data * x).max(),
    "loops": stepped,
}


@pytest.mark.parametrize("name", LOSSES)
def test_what_is_masked_does_not_reach_a_derivative(name):
    with np.errstate(invalid="ignore"):
        check(LOSSES[name])


@modes
def test_a_result_may_be_the_masked_constant(wrap):
    f = wrap(nt.grad(lambda x: x.sum() if ma.masked_greater(x, 1).sum() is ma.masked else -x.sum()))
    assert f(X).tolist() == [-1] * 4 and f(X + 1).tolist() == [1] * 4


def test_a_masked_element_in_a_native_loop_is_left_to_python(uncompiled):
    def f(x):
        total = 0.0
        for term in GAPS * x:
            total += 0.0 if term is ma.masked else term
        return total

    assert nt.jit(nt.grad(f))(X).tolist() == [1, 0, 3, 4]
    assert "np.ma.masked" in str(uncompiled[0])


@modes
def test_a_masked_array_as_an_argument(wrap):
    gradients = wrap(nt.grad(lambda x, data: ((data - x) ** 2).mean(), (0, 1)))
    for data in (GAPS, GAPS[::-1].copy(), WHOLE):
        expected = (2 * (X - data) / data.count()).filled(0)
        assert_alike(np.array(gradients(X, data)), np.array([expected, -expected]))


def test_jit_sees_changes_to_the_data_the_mask_and_the_fill_value():
    data = ma.array([1.0, 2.0, 3.0, 4.0])

    def f(x):
        return (data * x).filled().sum() + data.sum()

    compiled = nt.jit(f)
    for key, value in ((0, 5.0), (1, ma.masked), (2, ma.masked), (1, 7.0)):
        data[key], data.fill_value = value, key
        assert_alike(compiled(X), f(X))


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: np.eye(4) @ (GAPS * x), "np.ma.dot"),
        (lambda x: (GAPS * x).flat[0], "MaskedArray.flat"),
        (lambda x: stats.norm.logpdf(GAPS, x), "compressed"),
        (lambda x: ma.array(x, hard_mask=True).__setitem__(0, 1.0), "hard mask"),
    ],
)
def test_refusals(f, cause):
    with pytest.raises(nt.UnsupportedError, match=rf"(?s)(?=.*test_masked\.py).*{cause}"):
        nt.vjp(f, X)


def test_jit_gives_the_masked_constant_and_leaves_a_masked_product_to_python(uncompiled):
    assert nt.jit(lambda x: np.ma.masked_less(x, 5).mean())(np.ones(3)) is np.ma.masked

    def square(x):
        a = np.ma.masked_less(x, 0)
        return (a @ a).sum()

    x = np.array([[1.0, -1], [2, 3]])
    assert nt.jit(square)(x) == square(x)


def masked_in_place(x):
    a = np.ma.array(x * 1)
    np.ma.masked_greater(a, 1, copy=False)
    return a.sum()


def masked_through_a_view(x):
    a = np.ma.masked_greater(x, 5)
    a[1:][1] = np.ma.masked
    return a.sum()


def masked_through_a_result(x):
    a = np.ma.array(x, mask=[False, True, False])
    np.sin(a)[0], (-a)[1] = np.ma.masked, 2.0
    return a.sum()


def written_through_filled(x):
    a = np.ma.masked_greater(x, 5)
    a.filled(0)[0] = 3
    return a.sum()


@pytest.mark.parametrize("f", [masked_in_place, masked_through_a_view, masked_through_a_result, written_through_filled])
@pytest.mark.parametrize("transform", [lambda f: f, nt.jit])
def test_memory_is_shared_as_in_numpy(f, transform):
    both = transform(nt.value_and_grad(f))
    for x in (np.array([0.5, 2, 4]), np.array([0.5, 7, 4])):
        value, gradient = both(x)
        assert value == f(x.copy())
        assert gradient == pytest.approx([(f(x + step) - f(x - step)) / 2e-3 for step in 1e-3 * np.eye(3)])
