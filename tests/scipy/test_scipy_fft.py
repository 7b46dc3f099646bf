"""`numtape.scipy.fft` is SciPy's, and SciPy's names lead to it."""

import numpy as np
import pytest
import scipy.fft

import numtape as nt
from numtape.array.registry import resolve
from numtape.scipy import fft
from tests.support.complex.harness import X, assert_close


@pytest.mark.parametrize("name", fft.__all__)
def test_as_scipy(name):
    theirs, ours, x = getattr(scipy.fft, name), getattr(fft, name), X(2, 3, 4)
    assert resolve(theirs).real is ours
    sized = {"s": (5, 3)} if name[-1] in "2n" else {"n": 5, "axis": 1}
    for options in [{}] if "shift" in name else [{}, {**sized, "norm": "ortho", "workers": 2}]:
        assert_close(ours(nt.tensor(x, requires_grad=True), **options), theirs(x, **options))


def test_errors():
    with pytest.raises(ValueError, match="repeated axis"):
        fft.fftn(nt.tensor(np.ones(3)), axes=(0, 0))
    with pytest.raises(nt.UnsupportedError):
        fft.fft(nt.tensor(np.ones(3)), plan=object())
