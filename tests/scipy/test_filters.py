"""The filters of scipy.ndimage and scipy.signal have SciPy's values, and derivatives that agree with differences."""

import itertools

import numpy as np
import pytest
from scipy import ndimage, signal

import numtape as nt
from tests.support.complex.harness import X, Z, assert_close

IMAGE, KERNEL = X(4, 5), X(3, 2)
B, A = np.array([0.5, 0.2, -0.1]), np.array([1.5, -0.6, 0.3, 0.1])
SECTIONS = signal.butter(3, 0.3, output="sos")


def check(theirs, *args, **options):
    ours = getattr(getattr(nt.scipy, theirs.__module__.split(".")[1]), theirs.__name__)
    tensors = [nt.tensor(x) if isinstance(x, np.ndarray) else x for x in args]
    assert_close(ours(*tensors, **options), theirs(*args, **options))


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "constant", "grid-wrap"])
def test_images(mode):
    edge = {"mode": mode, "cval": 0.7}
    for size, origin in (1, 0), (2, -1), (3, 1), (4, 1), (13, 0):
        check(ndimage.correlate1d, IMAGE, X(size), 0, origin=origin, **edge)
        check(ndimage.convolve1d, IMAGE, X(size), origin=origin, **edge)
        check(ndimage.uniform_filter, IMAGE, size, origin=origin, **edge)
    for function in ndimage.correlate, ndimage.convolve:
        check(function, IMAGE, KERNEL, origin=(1, -1), **edge)
        check(function, IMAGE.astype(np.float32), X(2), axes=0, **edge)
    for order in range(4):
        check(ndimage.gaussian_filter, IMAGE, (0.8, 1.3), (order, 0), **edge)
    check(ndimage.gaussian_filter, IMAGE, np.array([0, 2.0]), radius=2, **edge)
    for function in ndimage.sobel, ndimage.prewitt, ndimage.laplace:
        check(function, X(3, 4, 2), **edge)
    for function in ndimage.gaussian_laplace, ndimage.gaussian_gradient_magnitude:
        check(function, IMAGE, (0.8, 1.3), truncate=2, **edge)
    for function in ndimage.minimum_filter, ndimage.maximum_filter, ndimage.median_filter:
        check(function, IMAGE, (2, 3), origin=(-1, 1), **edge)
        check(function, IMAGE, footprint=[[1, 0, 1], [0, 1, 1]], **edge)
    check(ndimage.rank_filter, IMAGE, -2, 3, axes=1, **edge)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolutions(mode):
    for x, y in (IMAGE, KERNEL), (KERNEL, IMAGE), (Z(4, 4), Z(2, 1)), (X(1, 3), X(4, 4)):
        for function in signal.convolve, signal.correlate:
            check(function, x, y, mode, "direct")
            check(function, x, y, mode, "fft")
        for function, boundary in itertools.product([signal.convolve2d, signal.correlate2d], ["fill", "wrap", "symm"]):
            check(function, x, y, mode, boundary, 0.7)
    check(signal.fftconvolve, IMAGE, X(4, 2), mode, 1)
    check(signal.convolve, np.arange(5), np.arange(2), mode)


def test_feedback():
    for b, a in (B, A), (A, B), (B, A[:1]), (B[:1], A):
        check(signal.lfilter, b, a, IMAGE, 0)
        check(signal.lfilter, b, a, IMAGE[:, :2], -1, X(4, max(len(a), len(b)) - 1))
    check(signal.sosfilt, SECTIONS, IMAGE)
    check(signal.sosfilt, SECTIONS, IMAGE, 0, X(2, 2, 5))


PROGRAMS = {
    "convolve": (lambda x, w, c: ndimage.convolve(x, w, mode="constant", cval=c), IMAGE, KERNEL, 0.5),
    "the width of a blur": (lambda x, sigma: ndimage.gaussian_filter(x, sigma, radius=2), IMAGE, 0.9),
    "median": (lambda x: ndimage.median_filter(x, 3), IMAGE),
    "lfilter": (lambda b, a, x, zi: signal.lfilter(b, a, x, zi=zi), B, A, IMAGE, X(4, 3)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_derivatives(name):
    f, *point = PROGRAMS[name]
    nt.check_grads(f, point, order=2)
    gradient = nt.grad(lambda point: np.sum(f(*point)[0] ** 2))
    assert_close(nt.jit(gradient)(point), gradient(point))


def test_scipys_own_python_solves_for_the_initial_state():
    nt.check_grads(lambda a, x: signal.filtfilt(B, a, x), (A, X(16)))


def test_each_lane_has_its_own_feedback():
    found = nt.vmap(lambda a: signal.lfilter(B, a, IMAGE))(np.stack([A, A + 0.1]))
    assert_close(found, np.stack([signal.lfilter(B, a, IMAGE) for a in (A, A + 0.1)]))


def test_an_output_array_is_refused():
    with pytest.raises(nt.UnsupportedError, match="output"):
        nt.grad(lambda x: ndimage.uniform_filter(x, output=np.zeros((4, 5))).sum())(IMAGE)


def test_a_complex_correlation_with_the_larger_operand_second():
    small, large = X(1, 2) * (1 + 2j), X(4, 2) + 1j
    np.testing.assert_allclose(
        nt.jit(signal.correlate2d)(small, large, "valid"), signal.correlate2d(small, large, "valid")
    )
