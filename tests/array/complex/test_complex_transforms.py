"""Complex values through the transforms and the loop constructs."""

import cmath

import numpy as np
import pytest

import numtape as nt
from tests.support.complex.harness import X, Z, assert_close, both_modes
from tests.support.like_python import assert_jit_is_python


@both_modes
def test_gradients_have_the_form_of_their_arguments(run):
    def f(p):
        return sum(np.sum(np.abs(z) ** 2) for z in p.values())

    p = {"python": 1 + 2j, "scalar": np.complex64(1j), "0-d": np.array(2j), "array": Z(2, 3).T, "real": X(2)}
    gradient = run(nt.grad(f))(p)
    assert_close(list(gradient.values()), [2 * z for z in p.values()])
    assert [type(x) for x in gradient.values()] == [np.complex128, np.complex64, *[np.ndarray] * 3]


def test_jit_takes_complex_numbers_as_inputs_and_writes_into_arrays(traces):
    @nt.jit
    def turn(z, c):
        z *= c

    z, double = Z(3), nt.jit(lambda z: 2 * z)
    turn(z, 1j)
    turn(z, 2j)
    assert len(traces) == 1
    assert_close(z, -2 * Z(3))
    assert_close([double(Z(3)), double(z)], [2 * Z(3), 2 * z])


def evolve(psi, potential):
    """The split-step method for Schrödinger's equation."""
    kinetic = np.exp(-0.1j * np.fft.fftfreq(len(psi)) ** 2)
    return nt.fori_loop(0, 5, lambda i, psi: np.fft.ifft(kinetic * np.fft.fft(np.exp(-1j * potential) * psi)), psi)


def filtered(z, x):
    return nt.scan(lambda state, sample: (state * z[0] + sample, state), 0j, z * x)


def converged(z, x):
    return nt.while_loop(lambda w: np.abs(w).sum() > 0.5, lambda w: w * (0.5 + 0.1j * np.tanh(x)), z)


def chosen(z, x):
    return [nt.cond(sign * x[0] > 0, lambda z: z[0] * z[1], lambda z: 0.5, z) * 1j for sign in (1, -1)]


def substituted(z, x):
    def row(i, y):
        y[i] = (x[i] - z[:i] @ y[:i]) / z[i] + np.sum(np.abs(y[:i])) + y[:i].imag.sum()
        y[:i] *= 0.5j
        return y

    return nt.fori_loop(0, len(x), row, np.zeros_like(z))


def recomputed(z, x):
    return nt.checkpoint(lambda z, x: np.sin(z) * x)(z, x)


@pytest.mark.parametrize("f", [evolve, filtered, converged, chosen, substituted, recomputed])
def test_control_flow(f):
    def derivatives(z, x):
        out, pull = nt.vjp(f, z, x)
        return *pull(out), *nt.jvp(lambda z: nt.vjp(f, z, x)[1](out), (z,), (z,))[1]

    z, x = Z(4), X(4)
    assert_close(nt.jit(f)(z, x), f(z, x))
    assert_close(nt.jit(derivatives)(z, x), derivatives(z, x), roundings=1024)
    nt.check_grads(f, (z, x))


@both_modes
def test_a_python_carry_takes_the_dtype_of_the_body(run):
    z = Z(3, dtype=np.complex64)
    for start in (0j, 0.0, 0):
        last, before = run(lambda z, start: nt.scan(lambda total, x: (total + x, total * x), start, z))(z, start)
        assert_close([last, before], [z.sum(), (z.cumsum() - z) * z])
    gradient = nt.grad(lambda s: abs(nt.while_loop(lambda w: abs(w) < 3, lambda w: 2j * w, s)))
    assert run(gradient)(1.0) == 4


@both_modes
def test_a_real_array_cannot_become_complex(run):
    with pytest.raises(TypeError, match="complex128"):
        run(lambda z: nt.fori_loop(0, 3, lambda i, total: total + z[i], np.zeros(())))(nt.tensor(Z(3)))


def test_a_complex_scalar_has_no_axis():
    with pytest.raises(ValueError, match="no axis"):
        nt.scan(lambda carry, x: (carry, x), 0.0, 1j)


def test_a_traced_selection():
    def f(z):
        part = z[z.real > 0]
        return part.sum(), part.prod(), part.mean(), np.dot(part, part.conj()), np.where(part.imag > 0, part, 1j).sum()

    def spread(x):
        return np.var(1j * x[x > 0])

    assert_close(nt.jit(f)(Z(9)), f(Z(9)))
    nt.trace(spread, X(4))
    assert_jit_is_python(spread, (np.array([1.0, -2, 3, 5]),), (np.array([-1.0, 2, -3, 5]),))


def test_a_chain_of_arithmetic_stores_no_pairs():
    def loss(x, y):
        return np.abs(np.exp(1j * x) * (y + 2j) / (x - 1j * y) - 1).sum()

    graph = nt.trace(nt.value_and_grad(loss), X(8), X(8))
    assert [graph.count(name) for name in ("concatenate", "read", "add_at")] == [0, 0, 0]


@both_modes
def test_vmap_counts_axes_as_the_user_does(run):
    def f(z, c, x):
        return np.fft.irfft(np.fft.rfft(x) * c) * z, z[0] * c

    z, x = Z(4, 3), X(3, 4)
    expected = [np.stack(rows, -1) for rows in zip(*[f(z[:, k], 2j, x[k]) for k in range(3)], strict=True)]
    assert_close(run(nt.vmap(f, in_axes=(-1, None, 0), out_axes=-1))(z, 2j, x), expected)
    assert_close(run(nt.vmap(nt.grad(abs)))(z[0]), z[0] / abs(z[0]))
    with pytest.raises(np.exceptions.AxisError):
        nt.vmap(abs, in_axes=1)(z[0])


@both_modes
def test_jacobian_and_hessian(run):
    a, x, z = Z(2, 3), X(3), Z(3)
    by_x, by_s = run(nt.jacobian(lambda x, s: {"y": s * a @ x}, (0, 1)))(x, 2.0)["y"]
    assert_close([by_x, by_s], [2 * a, a @ x])
    assert_close(run(nt.jacobian(np.abs))(z), np.diag(z / abs(z)))
    assert_close(run(nt.jacobian(lambda x: np.exp(x + z)))(np.zeros(3)), np.diag(np.exp(z)))
    assert_close(run(nt.hessian(lambda x: np.sum(np.abs(np.fft.fft(x)) ** 2)))(x), 6 * np.eye(3))
    assert_close(run(nt.hvp(lambda z: np.sum(np.abs(a @ z) ** 2)))(z, 1j * z), 2j * a.conj().T @ a @ z)
    with pytest.raises(nt.UnsupportedError, match="two matrices"):
        nt.jacobian(np.conj)(z)


@both_modes
def test_custom_rules(run):
    @nt.custom_vjp
    def backward(z):
        return z * z

    @nt.custom_jvp
    def forward(z):
        return z * z

    backward.defvjp(lambda z: (z * z, z), lambda z, g: (3 * z.conj() * g,))
    forward.defjvp(lambda primals, tangents: (primals[0] ** 2, 3 * primals[0] * tangents[0]))
    for f in (backward, forward):
        assert_close(run(nt.grad(lambda z, f=f: f(z).real.sum()))(Z(3)), 3 * Z(3).conj())


def transfer_matrices(x):
    product = np.eye(2, dtype=complex)
    for d in x:
        product = product @ np.array([[np.cos(d), 0.5j * np.sin(d)], [2j * np.sin(d), np.cos(d)]])
    return abs(product[0, 1]) ** 2


def written_out_dft(x):
    terms, total = np.zeros(len(x), complex), 0.0
    for k in range(len(x)):
        for j in range(len(x)):
            terms[k] += x[j] * cmath.exp(-2j * cmath.pi * k * j / len(x))
        total += terms[k] ** 3
    return abs(total) + np.linalg.norm(terms + np.r_[x[1:], 1j])


@pytest.mark.parametrize("f", [transfer_matrices, written_out_dft])
def test_unchanged_python(f):
    x = X(9)
    nt.check_grads(f, (x,))
    assert nt.trace(f, x).loops()
    assert_close(nt.jit(nt.value_and_grad(f))(x), [f(x), nt.grad(f)(x)], roundings=1024)


def test_a_traced_real_variable_becomes_complex_in_a_loop_of_traced_length():
    def f(x, n):
        z = x[0]
        for i in range(n):
            z = z * (1 + 1j * x[i])
        return abs(z) ** 2

    x, both = np.linspace(0.5, 1.5, 6), nt.value_and_grad(f)
    compiled = nt.jit(both)
    for n in (0, 1, 5):
        np.testing.assert_allclose(np.hstack(compiled(x, np.int64(n))), np.hstack(both(x, n)), 1e-12)
        np.testing.assert_allclose(both(x, n)[0], f(x, n))
