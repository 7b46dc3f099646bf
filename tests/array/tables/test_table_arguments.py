"""Tables as arguments and results of transforms, and beside Tensors outside any."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import numtape as nt

modes = pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])

SERIES = pd.Series([1.0, 2.0, np.nan, 8.0], list("dcba"), name="s")
FRAME = pd.DataFrame({"x": [1.0, 2.0, 3.0], "g": list("uvu"), "k": [1, 0, 1], "y": [0.5, np.nan, 4.0]}, [7, 5, 3])


def test_numtape_does_not_import_pandas():
    code = "import sys, numtape as nt; nt.jit(nt.grad(lambda x: x * x))(1.0); assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float64"])
def test_jit_keeps_labels_name_and_dtype(dtype):
    def f(s, scale):
        return s * scale[0] - s["a"]

    series = SERIES.astype(dtype)
    pd.testing.assert_series_equal(nt.jit(f)(series, np.ones(1)), f(series, np.ones(1)))


def test_jit_takes_and_gives_a_frame():
    def f(frame, scale):
        return frame.assign(z=frame.groupby("g").x.transform("sum") * scale + frame.y * frame.k)

    compiled = nt.jit(f)
    for frame in (FRAME, FRAME.assign(x=5.0), FRAME.assign(g=list("uuv")), FRAME.assign(k=3), FRAME[::-1]):
        pd.testing.assert_frame_equal(compiled(frame, 2.0), f(frame, 2.0))


@modes
def test_gradients_by_tables(wrap):
    by_series = wrap(nt.grad(lambda s: s["c"] * s.sum()))(SERIES)
    assert type(by_series) is np.ndarray and by_series.tolist() == [2, 13, 0, 2]
    by_frame = wrap(nt.grad(lambda frame: (frame.x * frame.y * frame.k).sum()))(FRAME)
    pd.testing.assert_frame_equal(by_frame, pd.DataFrame({"x": [0.5, 0, 4], "y": [1.0, 0, 3]}, FRAME.index))


def test_the_other_transforms():
    s = SERIES.fillna(3.0)

    def f(s):
        return s * s["a"]

    jacobian = 8 * np.eye(4) + np.outer(s, [0, 0, 0, 1])
    np.testing.assert_array_equal(nt.jacobian(f)(s), jacobian)
    np.testing.assert_array_equal(nt.hessian(lambda s: (s**2).sum())(s), 2 * np.eye(4))
    np.testing.assert_array_equal(nt.hvp(lambda s: (s**2).sum())(s, s), 2 * s)
    pd.testing.assert_series_equal(nt.jvp(f, (s,), (np.ones(4),))[1], s + 8)
    np.testing.assert_array_equal(nt.vjp(f, s)[1](s)[0], s.to_numpy() @ jacobian)
    with pytest.raises(TypeError, match="labels"):
        nt.vjp(f, s)[1](s[::-1])
    np.testing.assert_array_equal(nt.vmap(lambda c: (c * SERIES).sum())(np.arange(3.0)), [0, 11, 22])
    np.testing.assert_array_equal(nt.vmap(lambda c: c * s)(np.arange(2.0)), [0 * s, s])
    np.testing.assert_array_equal(nt.vmap(np.square)(s), s**2)
    pd.testing.assert_series_equal(nt.jit(lambda s: nt.fori_loop(0, 3, lambda _, s: f(s), s))(s), f(f(f(s))))
    assert nt.grad(lambda c: (c * nt.stop_gradient(c * SERIES)).sum())(2.0) == 22
    nt.check_grads(f, (s,))


def test_batches_with_other_labels_share_one_trace(traces):
    def loss(w, x, y):
        return ((y - w * np.exp(x).shift().fillna(0)) ** 2).mean() + y[y > 0].std() + x.values[0] * x.iloc[1]

    data = pd.DataFrame(np.random.default_rng(0).uniform(size=(40, 2)), columns=["x", "y"])
    compiled = nt.jit(nt.value_and_grad(loss))
    for seed in range(5):
        batch = data.sample(8, random_state=seed)
        assert compiled(0.5, batch.x, batch.y)[0] == pytest.approx(loss(0.5, batch.x, batch.y))
    assert len(traces) == 1
    # These two have to be aligned.
    for x in (batch.x[::-1], batch.x.sort_index(), batch.x):
        assert compiled(0.5, x, batch.y)[0] == pytest.approx(loss(0.5, x, batch.y))


@pytest.mark.parametrize(
    "f",
    [
        lambda s: s[1],
        lambda s: s.loc[2:].sum(),
        lambda s: s.index[0] * s.sum(),
        lambda s: (s * pd.Series([1.0, 5.0, 9.0])).sum(),
        lambda s: (pd.Series([1.0, 5.0, 9.0], [0, 2, 1]) - s).prod(),
        lambda s: s.sort_index().iloc[0],
        lambda s: (2 * s).iloc[1:],
        lambda s: 2 * s,
    ],
)
def test_labels_that_are_read_belong_to_the_signature(f, traces):
    compiled = nt.jit(f)
    for index in 2 * ([0, 2, 1], [1, 2, 0], [2, 0, 1]):
        s = pd.Series([1.0, 2.0, 4.0], index)
        pd.testing.assert_series_equal(pd.Series(compiled(s)), pd.Series(f(s)))
    assert len(traces) == 3


def test_a_table_from_outside_is_followed():
    start = pd.Series([1.0, 2.0])

    def f(rate):
        s = start
        for _ in range(10):
            s = s * rate
        return s

    for function in (f, lambda rate: start):
        compiled = nt.jit(function)
        for value in (3.0, 4.0):
            start.iloc[0] = value
            pd.testing.assert_series_equal(compiled(1.1), function(1.1))


def test_a_write_into_an_argument_is_not_lost():
    def f(s):
        s.iloc[0] = 5.0
        return s.sum()

    with pytest.raises(nt.UnsupportedError):
        nt.trace(f, SERIES)
    assert nt.grad(f)(SERIES).tolist() == [0, 1, 0, 1]
    assert SERIES.iloc[0] == 1


def test_backward_outside_any_transform():
    w = nt.tensor([2.0, 3.0], requires_grad=True)
    s = SERIES[::-1] - w[0] * SERIES
    s += w[1]
    assert isinstance(s, pd.Series) and repr(s) == repr(SERIES[::-1] - 2 * SERIES + 3)
    (np.sum(s**2) + s["a"] + np.where(s > 0, s, 0).sum() + (FRAME[["x", "y"]] * w).sum().sum()).backward()
    assert w.grad.tolist() == [72 - 8 - 3 + 6, -4 + 1 + 2 + 4.5]


@modes
def test_xarray(wrap):
    observed, basis = xr.DataArray(SERIES), xr.DataArray(SERIES[::-1].fillna(1.0)[:3])

    def f(p, observed):
        residuals = observed - p[0] * basis
        return (residuals**2).mean() + float(np.exp(p[1] * basis).std()) + residuals.sel(dim_0="a").values, residuals

    p, step = np.array([0.5, 0.1]), wrap(nt.value_and_grad(f, has_aux=True))
    for _ in range(2):
        (value, residuals), gradient = step(p, observed)
        xr.testing.assert_allclose(value, f(p, observed)[0])
        xr.testing.assert_allclose(residuals, f(p, observed)[1])
        slopes = [float(f(p + h, observed)[0] - f(p - h, observed)[0]) / 2e-6 for h in 1e-6 * np.eye(2)]
        np.testing.assert_allclose(gradient, slopes, rtol=1e-6)
        basis["dim_0"] = list("dab")
    assert wrap(nt.grad(lambda array: array.sum()))(observed).tolist() == [1, 1, 0, 1]


@modes
@pytest.mark.parametrize(
    "f",
    [
        lambda c: xr.DataArray(c * SERIES).mean(),
        lambda c: xr.Dataset({"s": c * SERIES}).s.sum(),
        lambda c: (c * xr.DataArray(np.arange(4.0)) + c * SERIES).mean(),
    ],
)
def test_xarray_skips_the_nan_of_a_series(wrap, f):
    value, slope = wrap(nt.value_and_grad(f))(2.0)
    assert (float(value), slope) == pytest.approx((float(f(2.0)), float(f(1.0))))


@modes
def test_a_store_by_the_labels_of_xarray(wrap):
    def f(c):
        array = c * xr.DataArray(SERIES)
        array.loc["a"] = c**2
        return array.sum()

    assert wrap(nt.grad(f))(2.0) == 7


@modes
@pytest.mark.parametrize(
    "refused",
    [
        lambda c: (c * SERIES).to_xarray().mean(),
        lambda c: (c * SERIES + xr.DataArray(SERIES)).mean(),
        lambda c: c * xr.Dataset({"s": SERIES}).mean(),
    ],
)
def test_what_xarray_cannot_do_is_refused(wrap, refused):
    with pytest.raises(nt.UnsupportedError):
        wrap(nt.grad(refused))(2.0)


class Named:
    def __init__(self, values, labels):
        self.values, self.labels = np.array(values), labels

    def __array__(self, dtype=None, copy=None):
        return self.values

    def __getitem__(self, label):
        return self.values[self.labels.index(label)]


class Aligning(Named):
    def __array_ufunc__(self, *args, **kwargs):
        return NotImplemented


@modes
def test_other_labelled_containers(wrap):
    assert wrap(nt.grad(lambda c, named: c * named[0]))(1.0, Named([3.0, 4.0], [1, 0])) == 4
    with pytest.raises(nt.UnsupportedError, match="Named"):
        wrap(nt.grad(lambda named: named[0]))(Named([3.0, 4.0], [1, 0]))
    with pytest.raises(nt.UnsupportedError, match="Aligning"):
        wrap(nt.grad(lambda c: np.sum(c * Aligning([3.0], [0]))))(1.0)
