"""Functions share memory exactly where NumPy's do, and no later write reaches a gradient unseen.

A function that rearranged an operand's value behind its storage's back would fail here.
"""

import numpy as np
import pytest

import numtape as nt

CALLS = [
    *("+a", "a.real", "a.conj()", "np.conjugate(a)", "a ** 1", "a.astype(float)", "a.astype(float, copy=False)"),
    *("a.sum(())", "a[:1].sum(0)", "a.max(())", "a.max(1, keepdims=True)", "a.prod(0, keepdims=True)", "a.mean(())"),
    *("a @ b", "a @ b[0]", "b[0] @ a", "a[None] @ b.T", "np.dot(a, b)", "np.inner(a, b)", "np.vdot(a, b)"),
    *("np.outer(a, b)", "np.kron(a, b)", "np.tensordot(a, b, (0, 1))", "np.einsum('ij,kj->ki', a, b)"),
    *("np.einsum('ii,ij->j', b, a)", "np.einsum('ij,ij->ij', a, b)", "np.einsum('ij->ji', a)", "np.einsum('ii->i', a)"),
    *("np.linalg.norm(a, axis=0, keepdims=True)", "np.average(a, 0, b)", "a.std(1, keepdims=True)"),
    *("np.where(True, a, b)", "np.clip(a, b, None)", "np.clip(a, None, None)", "np.hypot(a, b)", "b ** a"),
    *("np.concatenate([a])", "np.stack([a])", "np.vstack([a])", "np.append(a, [])", "np.atleast_3d(a)"),
    *("np.diag(a)", "np.tril(a, 5)", "np.roll(a, 0)", "np.tile(a, 1)", "np.repeat(a, 1, 0)", "np.take(a, [0], 0)"),
    *("np.take(a, 0, 0)", "np.diff(a, 0)", "np.split(a, 3)[1]", "np.unstack(a)[1]", "np.full_like(a, a)"),
]


def operands():
    return np.random.default_rng(0).uniform(0.5, 1.5, (2, 3, 3))


@pytest.mark.parametrize("call", CALLS)
def test_a_write_to_the_operands_reaches_the_result_as_in_numpy(call):
    def result(a, b):
        found = eval(call)
        a *= 2
        b *= 3
        return found

    np.testing.assert_allclose(result(*map(nt.tensor, operands())), result(*operands()), rtol=1e-13)


@pytest.mark.parametrize("other", [np.array, nt.tensor])
@pytest.mark.parametrize("call", CALLS)
def test_later_writes_leave_the_gradient_alone(call, other):
    def f(x, overwrites):
        a, b = x.copy(), other(operands()[1])
        result = eval(call)
        loss = np.sum(np.sin(result))
        for array in (result, a, b) if overwrites else ():
            if not np.isscalar(array) and not (array is result and call == "np.diag(a)"):  # read-only
                array[...] = 7.0
        return loss

    x = operands()[0]
    np.testing.assert_array_equal(nt.grad(f)(x, True), nt.grad(f)(x, False))
