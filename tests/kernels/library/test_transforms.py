"""The kernels for FFTs. The reference is NumPy's transform in extended precision, where the processor has that."""

import numpy as np
import pytest

from tests.support.compiler.library import assert_near, most_tasks, natively


def all_four(x, n, axis, norm):
    z = x + 0.5j * x[::-1, ::-1]
    spectra = (np.fft.fft(z, n, axis, norm), np.fft.ifft(z, n, axis, norm), np.fft.rfft(x, n, axis, norm))
    return [*(part for y in spectra for part in (y.real, y.imag)), np.fft.irfft(z, n, axis, norm)]


def check(x, n, axis, norm=None):
    found = natively(lambda x: all_four(x, n, axis, norm), x)
    for ours, theirs in zip(found, all_four(x.astype(np.longdouble), n, axis, norm), strict=True):
        assert ours.dtype == x.dtype
        assert_near(ours, theirs, 8)


@pytest.mark.parametrize("n", [1, 2, 4, 8, 11, 14, 32, 64, 1009, 4096, 8192])
def test_powers_of_two_and_other_lengths(n, rng):
    check(rng.normal(size=(11, n)), n, 1)


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
@pytest.mark.parametrize(("shape", "axis"), [((32, 13), 0), ((5, 32, 2), 1), ((2, 32), 1)])
def test_axes_and_norms(shape, axis, norm, rng):
    check(rng.normal(size=shape), 32, axis, norm)


@pytest.mark.slow
@pytest.mark.parametrize("n", [13, 128])
def test_single_precision(n, rng):
    check(rng.normal(size=(9, n)).astype(np.float32), n, 1)


def test_what_is_not_finite_stays_in_its_signal_and_spreads_as_in_numpy(rng):
    x = rng.normal(size=(12, 16))
    x[1, 3], x[4, 0], x[10, 7] = np.nan, np.inf, -np.inf
    with np.errstate(all="ignore"):
        spectrum = np.fft.rfft(x)
    found = natively(np.fft.rfft, x)
    np.testing.assert_allclose(found, np.stack([spectrum.real, spectrum.imag], -1), rtol=0, atol=1e-14)


def test_the_ends_of_a_real_spectrum_are_exactly_real(rng):
    assert not natively(np.fft.rfft, rng.normal(size=(8, 64)))[:, [0, -1], 1].any()


def test_threads_share_each_axis_of_an_image(rng):
    x = rng.normal(size=(256, 256))
    assert min(most_tasks(lambda x, axis=axis: np.fft.fft(x, axis=axis), x) for axis in (0, 1)) >= 8
