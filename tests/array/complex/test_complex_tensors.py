"""A complex Tensor: its views, writes and versions, `backward`, and what it refuses."""

import copy
import inspect
import pickle

import numpy as np
import pytest

import numtape as nt
from numtape.array.registry import defined, entry_of
from tests.support.complex.harness import X, Z, assert_close, both_modes


def test_it_is_a_tensor_like_an_array():
    data = np.asfortranarray(Z(2, 3, dtype=np.complex64))
    z = nt.tensor(data)
    assert isinstance(z, nt.Tensor)
    assert (z.shape, z.dtype, z.strides, z.nbytes, len(z)) == (data.shape, data.dtype, data.strides, data.nbytes, 2)
    assert (z.imag.strides, (z * 2).strides) == (data.imag.strides, (data * 2).strides)
    assert (z.tolist(), z.item(1), complex(z[1, 1]), str(z)) == (data.tolist(), data.item(1), data[1, 1], str(data))
    assert repr(nt.tensor([1j], dtype=np.complex64)) == "tensor([0.+1.j], dtype=complex64)"
    assert np.shares_memory(np.asarray(z), np.asarray(z.real))
    assert np.allclose(z, data)
    assert z[0, 0] and not nt.tensor(0j)


def test_arrays_as_users_bring_them():
    z = Z(4)
    for given in (z.astype(">c16"), z.tolist(), np.repeat(z, 2)[::2], [nt.tensor(z[0]), *z[1:]]):
        assert_close(nt.tensor(given), z)
        assert_close(nt.jit(lambda z: np.stack(z) * 1)(given), z)
    with pytest.raises(nt.UnsupportedError, match="MaskedArray"):
        nt.tensor(np.ma.array(z))
    with pytest.raises(nt.UnsupportedError, match="complex256"):
        nt.tensor(z.astype(np.clongdouble))


def test_pickles_and_dlpack():
    z = nt.tensor(Z(2, 3).T, requires_grad=True)
    z.grad = Z(3, 2)
    leaf, scalar = pickle.loads(pickle.dumps([z, z.detach()[0, 0]]))
    assert_close([leaf, leaf.grad, scalar, np.from_dlpack(z.detach())], [Z(2, 3).T, Z(3, 2), Z(2, 3)[0, 0], Z(2, 3).T])
    assert leaf.requires_grad and leaf.flags.f_contiguous and np.isscalar(scalar)


def test_views_between_real_and_complex():
    def f(x):
        z = x.view(complex)
        z[0] *= 1j
        return x, (z * z).view(float), z.view().flat[1::2]

    assert_close(nt.jit(f)(X(2, 4)), f(X(2, 4)))
    nt.check_grads(f, (X(2, 4),))
    for bad in (X(3), X(4)[::2]):
        with pytest.raises(ValueError, match="last axis"):
            nt.jit(lambda x: x.view(complex))(bad)


def test_parts_are_views_with_one_version():
    z = nt.tensor(np.zeros(3, complex))
    re, element = z.real, z[0]
    z[0] = 1 + 2j
    z.imag[1] = 3
    z[1:] += 1
    z.real = z.real * 2
    assert (z.tolist(), re.tolist(), complex(element)) == ([2 + 2j, 2 + 3j, 2], [2, 2, 2], 0)
    assert z.version == re.version == 4


def writes(z, x):
    z = z.copy()
    z[0] = x[1]
    z[1, 1:] *= z[2, :-1]
    z[[0, 0], [1, 1]] = z[2, :2]
    z.imag *= x
    z[z.real > 0] *= 1j
    z[2, 0] += 1j * x[0, 0]
    z /= z[::-1] + 3
    np.copyto(z[0], 2j, where=np.array([True, False, False, True]))
    return z


@both_modes
def test_writes(run):
    z, x = Z(3, 4), X(3, 4)
    assert_close(run(writes)(nt.tensor(z), nt.tensor(x)), writes(z, x))

    def pull(z, x):
        return nt.vjp(writes, z, x)[1](1j * z)

    assert_close(run(pull)(z, x), pull(z, x))


def test_derivatives_of_writes():
    nt.check_grads(writes, (Z(3, 4), X(3, 4)), order=2)


def test_gradient_descends():
    target, z = Z(3), nt.tensor(Z(3, seed=1), requires_grad=True)
    for _ in range(2):
        (np.abs(z - target) ** 2).sum().backward()
    assert_close(z.grad, 4 * (Z(3, seed=1) - target))
    assert_close(copy.deepcopy(z).grad, z.grad.numpy())
    with nt.no_grad():
        z -= z.grad / 4
    assert_close(z.detach(), target)
    z.grad = None
    (z * 2j).backward(np.ones(3))
    assert z.grad.tolist() == [-2j] * 3


def test_backward_needs_a_real_loss():
    with pytest.raises(TypeError, match="real scalar"):
        nt.tensor(Z(3), requires_grad=True).sum().backward()
    with pytest.raises(TypeError, match="complex128"):
        nt.grad(np.sum)(Z(3))


def test_a_write_to_a_needed_value_is_caught():
    leaf = nt.tensor(Z(3), requires_grad=True)
    z = leaf * 1
    loss = np.abs(z).sum()
    z.imag[0] = 0
    with pytest.raises(nt.InplaceError):
        loss.backward()


def test_no_imaginary_part_is_dropped_silently():
    x, z = nt.tensor(X(3)), nt.tensor(Z(3))
    for write in [lambda: x.__setitem__(..., z), lambda: x.fill(1j), lambda: np.sum(z[None], 0, out=x)]:
        with pytest.raises(TypeError):
            write()
    with pytest.warns(np.exceptions.ComplexWarning):
        assert_close(z.astype(float), Z(3).real)
    with pytest.raises(nt.TraceEscapeError):
        nt.grad(lambda z: abs(z.numpy()))(1j)


def test_every_other_function_refuses():
    entries = {f: entry_of(f) for f in defined() if hasattr(f, "_implementation")}
    others = [f for f, entry in entries.items() if entry.real and not (entry.complex or entry.is_piecewise_constant)]
    assert np.max in others
    z = nt.tensor(Z(3, 3), requires_grad=True)
    for function in others:
        parameters = inspect.signature(entries[function].real).parameters.values()
        count = sum(x.default is x.empty and x.kind < x.VAR_POSITIONAL for x in parameters)
        with pytest.raises(nt.UnsupportedError, match="of complex values"):
            z.__array_function__(function, (), [z] * max(count, 1), {})
