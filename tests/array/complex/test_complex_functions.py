"""Functions of complex arrays have NumPy's values, views and dtypes, and the derivatives of finite differences."""

import numpy as np
import pytest

import numtape as nt
from tests.support.complex.cases import each_case, operands
from tests.support.complex.harness import assert_close, listed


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


@pytest.mark.slow
@each_case
def test_compiled(f):
    """The function and its gradient agree with the eager ones."""

    def loss(*operands):
        results = [y for y in listed(f(*operands)) if np.result_type(y).kind in "fc"]
        return (
            sum(np.sum((y * y * np.exp(1j * np.arange(1, y.size + 1)).reshape(y.shape)).real) for y in results)
            + operands[2].sum()
        )

    def both(*operands):
        return *f(*operands), *nt.grad(loss, (0, 1, 2))(*operands)

    assert_close(nt.jit(both)(*operands()), both(*operands()), roundings=512)


@pytest.mark.parametrize(
    "call",
    [
        lambda z: np.var(z, dtype=float),
        lambda z: np.std(z, dtype=float),
        lambda z: np.insert(z.real, 1, z[0]),
        lambda z: np.insert(arr=z.real, obj=1, values=z[0]),
        lambda z: np.var(z.real, mean=z[0]),
    ],
)
def test_a_call_in_which_numpy_would_discard_an_imaginary_part_is_refused(call):
    with pytest.raises(nt.UnsupportedError, match=r"\.real"):
        call(nt.tensor([1 + 2j, 3 - 1j]))


def test_a_real_array_by_keyword_beside_a_complex_one():
    x = np.array([1.0, 4.0, 2.0])
    assert_close(np.diff(a=nt.tensor(x), append=2j), np.diff(x, append=2j))


def test_a_complex_tolerance_does_not_embed_a_matrix_for_ever():
    a = np.array([[2.0, 1.0], [0.0, 1.0]])
    assert_close(np.linalg.pinv(nt.tensor(a + 0j), np.array(1e-9 + 0j)), np.linalg.pinv(a + 0j))
