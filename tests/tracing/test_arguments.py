"""Arguments as users bring them."""

import numpy as np
import pandas as pd
import pytest

import numtape as nt

modes = pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])

DATA = np.array([[0.5, -1.0, 2.0], [1.5, 3.0, -2.5]])


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


def unaligned(a):
    records = np.zeros(a.shape, [("tag", "u1"), ("value", "f8")])
    records["value"] = a
    return records["value"]


def mapped(folder, a, mode):
    np.save(folder / "data.npy", a)
    return np.load(folder / "data.npy", mmap_mode=mode)


FORMS = {
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "memory-mapped": None,
}


@pytest.fixture(params=FORMS)
def form(request, tmp_path):
    return FORMS[request.param] or (lambda a: mapped(tmp_path, a, "r"))


def loss(x, y):
    return np.sum(y * np.sin(x)) + np.sum(x @ y.T)


def assert_gradient(found, x, y):
    assert type(found) is np.ndarray and found.dtype == np.float64
    np.testing.assert_allclose(found, y * np.cos(x) + np.sum(y, 0), rtol=1e-14)


@modes
def test_forms_of_array(wrap, form):
    gradient, given = wrap(nt.grad(loss)), form(DATA)
    for _ in range(2):  # the second call of compiled code takes a short cut
        assert_gradient(gradient(given, 2 * DATA), DATA, 2 * DATA)
        assert_gradient(gradient(2 * DATA, given), 2 * DATA, DATA)
    assert_gradient(wrap(nt.grad(lambda x: loss(x, given)))(DATA), DATA, DATA)
    np.testing.assert_array_equal(wrap(nt.jvp)(np.negative, (given,), (given,)), [-DATA, -DATA])
    np.testing.assert_array_equal(nt.tensor(given).numpy(), DATA, strict=True)


def doubled_in_place(x):
    x[0] *= 2
    return np.sum(x**2)


@modes
def test_a_gradient_writes_into_a_copy(wrap, form):
    given = form(DATA)
    np.testing.assert_array_equal(wrap(nt.grad(doubled_in_place))(given), [[8], [2]] * DATA)
    np.testing.assert_array_equal(given, DATA)


def test_jit_writes_into_what_can_be_written(tmp_path):
    for given in (mapped(tmp_path, DATA, "r+"), FORMS["byte-swapped"](DATA), unaligned(DATA)):
        nt.jit(doubled_in_place)(given)
        np.testing.assert_array_equal(given, [[2], [1]] * DATA)
    np.testing.assert_array_equal(np.load(tmp_path / "data.npy"), [[2], [1]] * DATA)
    with pytest.raises(ValueError, match="read-only"):
        nt.jit(doubled_in_place)(read_only(DATA))


@modes
def test_byte_swapped_indices(wrap):
    indices = np.array([2, 0, 2], np.dtype(np.int32).newbyteorder())
    assert wrap(nt.grad(lambda x, i: np.sum(x[i])))(np.ones(3), indices).tolist() == [1, 0, 2]


@modes
def test_python_floats_and_lists(wrap):
    assert wrap(nt.grad(lambda x: x**3))(2.0) == 12
    assert wrap(nt.grad(lambda p: p[0] * p[1] ** 2))([2.0, 3.0]) == [9, 12]
    assert wrap(nt.grad(lambda x, data: np.sum(data * x) + np.dot(x, data)))(np.ones(2), [2.0, 3]).tolist() == [4, 6]


@modes
@pytest.mark.parametrize("dtype", ["float64", "Float64"])
def test_series(wrap, dtype):
    series = pd.Series([1.0, 2.0, 4.0], index=pd.date_range("2001-01-01", periods=3), dtype=dtype)

    def f(x, data):
        return np.sum(data * x + x * data + np.multiply(data, x)) + x @ data + np.dot(data, x)

    assert wrap(nt.grad(f))(np.ones(3), series).tolist() == [5, 10, 20]
    assert wrap(nt.grad(lambda x: f(x, series)))(np.ones(3)).tolist() == [5, 10, 20]
    assert wrap(nt.grad(f))(series, np.ones(3)).tolist() == [5, 5, 5]
    assert wrap(nt.grad(lambda scale, data: np.sum(data / scale)))(2.0, series) == -1.75


SERIES = pd.Series([1.0, 2.0, 7.0])
PANDAS_PROGRAMS = {
    "residuals": lambda x, y: (y - x).std() + np.exp(x * y)[1:].copy().var() + (x + y).std(ddof=0),
    "functions": lambda x, y: np.std(y * x) + np.var(y) + (x * y).values.std() + x.std(),
    "positions": lambda x, y: y.iloc[-1] * y[0] * y.to_numpy(float) @ x + y.iloc[:2].var() + sum(y),
}


@modes
@pytest.mark.parametrize("program", PANDAS_PROGRAMS)
def test_methods_keep_the_defaults_of_pandas(wrap, program):
    f = PANDAS_PROGRAMS[program]
    value, _ = wrap(nt.value_and_grad(f))(DATA[0], SERIES)
    assert value == pytest.approx(f(DATA[0], SERIES), rel=1e-14)


def test_a_series_keeps_its_labels():
    assert nt.grad(lambda x: x.loc[0])(SERIES[::-1]).tolist() == [0, 0, 1]


def test_a_data_frame_means_what_it_does_in_pandas():
    frame = pd.DataFrame(DATA, columns=["a", "b", "c"])
    gradient = nt.grad(lambda x, data: np.sum(np.dot(data, x)) + np.sum(data["a"] * x[0]))
    assert gradient(np.ones(3), frame).tolist() == [4, 2, -0.5]
    pd.testing.assert_series_equal(nt.jit(lambda data: data.mean())(frame), frame.mean())
    pd.testing.assert_frame_equal(nt.vjp(lambda x: frame * x, 2.0)[0], frame * 2)


@modes
@pytest.mark.parametrize("integers", [np.arange(3), np.ones(3, bool), pd.Series([1, 2])])
def test_differentiating_by_integers(wrap, integers):
    with pytest.raises(TypeError, match=rf"dtype {integers.dtype}(.|\n)*astype\(float\)"):
        wrap(nt.grad(np.sum))(integers)


class WithUnits(np.ma.MaskedArray):
    pass


REFUSED = {
    "dtype object": np.array([1.0, 2.0], object),
    "masked array": np.ones(2).view(WithUnits),
}


@modes
@pytest.mark.parametrize("cause", REFUSED)
def test_arrays_that_are_more_than_their_numbers(wrap, cause):
    given = REFUSED[cause]
    for refused in (
        lambda: wrap(nt.grad(np.sum))(given),
        lambda: wrap(nt.grad(lambda x, y: np.sum(x * y)))(np.ones(2), given),
        lambda: wrap(nt.grad(lambda x: np.sum(given * x)))(np.ones(2)),
        lambda: wrap(nt.grad(lambda x: np.dot(given, x)))(np.ones(2)),
        lambda: nt.tensor(given),
    ):
        with pytest.raises(nt.Error, match=cause):
            refused()
