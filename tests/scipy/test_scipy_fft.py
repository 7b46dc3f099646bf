"""`numtape.scipy.fft` is SciPy's, and SciPy's names lead to it."""

import itertools

import numpy as np
import pytest
import scipy.fft
import scipy.fftpack

import numtape as nt
from numtape.array.registry import resolve
from numtape.scipy import fft
from tests.support.complex.harness import X, Z, assert_close


@pytest.mark.parametrize("name", fft.__all__)
def test_as_scipy(name):
    theirs, ours, x = getattr(scipy.fft, name), getattr(fft, name), X(2, 3, 4)
    assert resolve(theirs).real is ours
    sized = {"s": (5, 3)} if name[-1] in "2n" else {"n": 5, "axis": 1}
    for options in [{}] if "shift" in name else [{}, {**sized, "norm": "ortho", "workers": 2}]:
        assert_close(ours(nt.tensor(x, requires_grad=True), **options), theirs(x, **options))


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_cosines_and_sines(name, kind):
    theirs, ours = getattr(scipy.fft, name), getattr(fft, name)
    arrays = X(2), X(2, 5, dtype=np.float32)
    for x, n, norm, orthogonalize in itertools.product(arrays, [None, 3], ["backward", "ortho", "forward"], [0, 1]):
        options = {"n": n, "norm": norm, "orthogonalize": orthogonalize}
        assert_close(ours(nt.tensor(x), kind, **options), theirs(x, kind, **options))
    assert_close(ours(nt.tensor(Z(3)), kind), theirs(Z(3), kind))


def test_errors():
    with pytest.raises(ValueError, match="repeated axis"):
        fft.fftn(nt.tensor(np.ones(3)), axes=(0, 0))
    with pytest.raises(nt.UnsupportedError):
        fft.fft(nt.tensor(np.ones(3)), plan=object())


@pytest.mark.parametrize("name", ["fft", "ifft2", "dct", "idct", "dst", "idst"])
def test_the_older_interface(name):
    theirs = getattr(scipy.fftpack, name)
    assert_close(nt.vjp(theirs, X(2, 3))[0], theirs(X(2, 3)))
