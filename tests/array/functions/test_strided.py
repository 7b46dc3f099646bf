"""`as_strided`, which does not dispatch, and so works only inside a transform."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import numtape as nt
from tests.support.complex.harness import X, Z, assert_close, both_modes

VIEWS = {
    "frames": lambda x: as_strided(x, (4, 5), (2 * x.itemsize, x.itemsize)),
    "backwards from a row": lambda x: as_strided(x[1], (3, 4), (-x.strides[1], x.strides[1])),
    "repeated": lambda x: as_strided(x.T, (2, 4), (0, x.strides[1])),
    "only a shape": lambda x: as_strided(x, (2, 5)),
    "of a row that the data picks": lambda x: as_strided(x[np.argmax(x.real[:, 0])], (3, 2), x.strides[1:] * 2),
}


@both_modes
@pytest.mark.parametrize("name", VIEWS)
def test_as_numpy(name, run):
    view = VIEWS[name]
    for x in X(3, 4), Z(3, 4):
        assert_close(run(lambda x: nt.jvp(view, (x,), (2 * x,)))(x), (view(x), 2 * view(x)))
    nt.check_grads(view, (X(3, 4),))


@pytest.mark.parametrize(
    ("x", "shape", "strides"), [(X(4), (3,), (16,)), (X(4), (2,), (-8,)), (X(4), (2,), (4,)), (X(8)[::2], (2,), (8,))]
)
def test_other_memory_is_refused(x, shape, strides):
    with pytest.raises(nt.UnsupportedError, match="as_strided"):
        nt.grad(lambda x: as_strided(x, shape, strides).sum())(x)
