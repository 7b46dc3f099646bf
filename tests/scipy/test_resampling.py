"""The interpolation of scipy.ndimage has SciPy's values, and derivatives that agree with differences."""

import numpy as np
import pytest
from scipy import ndimage

import numtape as nt
from tests.support.complex.harness import X, assert_close, both_modes

IMAGE = X(4, 5)
MODES = ["reflect", "grid-mirror", "mirror", "nearest", "wrap", "grid-wrap", "constant", "grid-constant"]


def check(theirs, image, *args, **options):
    found = getattr(nt.scipy.ndimage, theirs.__name__)(nt.tensor(image), *args, **options)
    assert_close(found, theirs(image, *args, **options), roundings=2048)


@pytest.mark.parametrize("mode", MODES)
def test_boundaries(mode):
    for order in range(6):
        options = {"order": order, "mode": mode, "cval": 0.7}
        check(ndimage.map_coordinates, IMAGE, np.c_[8 * X(2, 30), np.round(12 * X(2, 30)) / 2], **options)
        check(ndimage.shift, X(3, 1, 2), (0.4, 0, -0.7), prefilter=order != 4, **options)
        check(ndimage.shift, X(100), 2.3, **options)


def test_transforms():
    check(ndimage.zoom, IMAGE, (1.7, 0.3))
    check(ndimage.zoom, IMAGE.astype(np.float32), 2, order=1, mode="nearest", grid_mode=True)
    check(ndimage.affine_transform, IMAGE, X(2, 3))
    check(ndimage.affine_transform, IMAGE, [[0.9, 0.2, 0.1], [0.1, 0.8, 0.3], [0, 0, 1]], output_shape=(3, 2))
    check(ndimage.affine_transform, IMAGE, [[0.9], [0.7]], (0.2, 0.1), (3,))
    check(ndimage.rotate, X(3, 2, 4), 33, (2, 0))
    check(ndimage.rotate, IMAGE, 90, reshape=False)
    check(ndimage.spline_filter, IMAGE, 4)
    check(ndimage.shift, np.array([0, 255, 255, 0, 3], np.uint8), 0.4)


PROGRAMS = {
    "points": (lambda x, at, c: ndimage.map_coordinates(x, at, cval=c), IMAGE, 1 + X(2, 6), 0.5),
    "a constant image": (lambda at: ndimage.map_coordinates(IMAGE, at, order=2, mode="mirror"), 4 * X(2, 6)),
    "shift": (lambda x, a, c: ndimage.shift(x, (a, 0.2), mode="grid-constant", cval=c), IMAGE, 0.3, 0.5),
    "angle": (lambda angle: ndimage.rotate(IMAGE, angle, reshape=False, order=1, mode="nearest"), 20.0),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_derivatives(name):
    f, *point = PROGRAMS[name]
    nt.check_grads(f, point)
    gradient = nt.grad(lambda point: np.sum(f(*point) ** 2))
    assert_close(nt.jit(gradient)(point), gradient(point), roundings=1024)


@both_modes
def test_a_wild_coordinate_gives_the_fill_value(run):
    at = np.array([[1e300, -np.inf, np.nan, 1.0]])
    value, slopes = run(nt.value_and_grad(lambda at: ndimage.map_coordinates([0.0, 2, 4], at, order=1).sum()))(at)
    assert (value, slopes.tolist()) == (2, [[0, 0, 0, 2]])


def test_what_decides_a_shape_has_no_derivative():
    for f in ndimage.zoom, ndimage.rotate:
        with pytest.raises(nt.UnsupportedError):
            nt.grad(lambda x, f=f: f(IMAGE, x).sum())(2.0)
