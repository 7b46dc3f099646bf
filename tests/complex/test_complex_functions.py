"""Functions of complex arrays have NumPy's values, views and dtypes, and the derivatives of finite differences."""

import numpy as np
import pytest
from complex_cases import each_case, operands
from complex_tools import assert_close

import numtape as nt


@each_case
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_values_and_views(f, dtype):
    arrays = operands(dtype)
    tensors = list(map(nt.tensor, arrays))
    found, expected = f(*tensors), f(*arrays)
    roundings = 64 * float(np.finfo(dtype).eps)
    assert list(map(np.isscalar, found)) == list(map(np.isscalar, expected))
    for _ in range(2):
        for ours, theirs in zip(found, expected, strict=True):
            assert_close(ours, theirs, roundings / np.finfo(np.result_type(theirs, 1j)).eps)
        for operand in (*arrays, *tensors):  # a view follows this, and a copy does not
            operand[...] = 0


@each_case
def test_derivatives(f):
    nt.check_grads(f, operands(), order=2)
