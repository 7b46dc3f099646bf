"""jacobian and hessian with sparse=True. The patterns of single ops and loops are in tests/analysis."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import numtape as nt
from numtape.transforms import sparse_jacobian
from numtape.transforms.sparse_jacobian import jacobian_entries
from tests.support.loops.random_loops import N, Program

random = np.random.default_rng(0)
X = np.array([0.3, 0.9, 0.1, 0.7, 0.6, 0.2])


def stored(matrix):
    return sparse.csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape).toarray()


def band(*offsets, n=6):
    return sum(np.eye(n, k=k) for k in offsets) != 0


def checked(f, x, *rest, transform=nt.jacobian):
    """The sparse derivative, which must agree with the dense one."""
    matrix = transform(f, sparse=True)(x, *rest)
    assert type(matrix) is sparse.csr_array
    matrix.check_format()
    assert_allclose(matrix.toarray(), transform(f)(x, *rest).reshape(matrix.shape), 1e-12, 1e-14, strict=True)
    return matrix


def chain(x):
    return np.sin(x) * np.append(x[1:], 1.0)


def defects(z):
    angle, speed, force = z.reshape(3, -1)
    push, h = force - np.sin(angle), 1 / (len(angle) - 1)
    steps = np.diff(angle) - h / 2 * (speed[1:] + speed[:-1]), np.diff(speed) - h / 2 * (push[1:] + push[:-1])
    return np.concatenate([*steps, [angle[0], speed[0], angle[-1] - 1, speed[-1]]])


@pytest.fixture
def sweeps(monkeypatch):
    """How many go forward and in reverse, for each pattern that is coloured."""
    counts, colouring = [], sparse_jacobian.colouring

    def counted(*args, **kwargs):
        found = colouring(*args, **kwargs)
        counts.append((found.columns.max(initial=-1) + 1, found.rows.max(initial=-1) + 1))
        return found

    monkeypatch.setattr(sparse_jacobian, "colouring", counted)
    return counts


# Values and patterns


@pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["plain", "jit"])
def test_a_large_jacobian_is_coloured_once_and_takes_few_sweeps(wrap, sweeps):
    derivative = wrap(nt.jacobian(defects, sparse=True))
    for z, v in random.normal(size=(2, 2, 9000)):
        matrix = derivative(z)
        assert (matrix.shape, matrix.nnz) == ((6002, 9000), 10 * 2999 + 4)
        assert_allclose(matrix @ v, nt.jvp(defects, (z,), (v,))[1], 0, 1e-14)
    assert len(sweeps) == 1
    assert sum(sweeps[0]) <= 6


def test_the_pattern_has_both_sides_of_a_branch_and_keeps_zeros():
    def upwind(x):
        out = np.zeros(6)
        for i in range(1, 5):
            if x[i] > 0.5:
                out[i] = math.exp(x[i - 1]) * x[i]
            else:
                out[i] = math.log(x[i + 1]) * x[i]
        return out

    expected = band(-1, 0, 1)
    expected[[0, 5]] = False
    for x in X, np.ones(6):
        assert_array_equal(stored(checked(upwind, x)), expected)


def test_one_dense_row_and_one_dense_column_take_three_sweeps(sweeps):
    matrix = checked(lambda x: np.append(x[1:] * x[0], np.sum((x - x.mean()) ** 2)), random.normal(size=40))
    assert (matrix.nnz, sweeps) == (2 * 39 + 40, [(2, 1)])


def test_long_rows_go_in_reverse(sweeps):
    checked(lambda x: np.sum(x.reshape(3, 20) ** 2, axis=1), random.normal(size=60))
    assert sweeps == [(0, 1)]


def test_a_hessian_with_the_shape_of_an_arrow(sweeps):
    matrix = checked(lambda x: np.sum(np.sin(x[0] * x[1:])), random.normal(size=40), transform=nt.hessian)
    assert (matrix.nnz, sweeps) == (3 * 39 + 1, [(2, 1)])


def test_the_hessian_of_a_lagrangian_keeps_its_pattern_for_multipliers_of_zero():
    for v in random.normal(size=6), np.zeros(6):
        matrix = checked(lambda x, v: v @ chain(x), X, v, transform=nt.hessian)
        assert_array_equal(stored(matrix), band(-1, 0, 1))


@pytest.mark.parametrize("seed", [1, 4, 7])
def test_random_loops(seed):
    program = Program(seed)
    program.source = program.source.rsplit("return", 1)[0] + "return np.concatenate([u, v, w, m.ravel()])"
    f, (x, y, picks) = program.function(nt), program.inputs
    checked(lambda z: f(z[:N], z[N:], nt.tensor(picks)), np.concatenate([x, y]))


def test_a_singular_entry_spares_the_others_of_its_colour():
    x = np.array([1.0, 0.0, 4.0, -1.0, 9.0, 16.0])
    with np.errstate(all="ignore"):
        matrix = nt.jacobian(lambda x: np.sqrt(x[:-1]) + 3 * x[1:], sparse=True)(x)
    assert_array_equal(matrix.data, [0.5, 3, np.inf, 3, 0.25, 3, np.nan, 3, 1 / 6, 3])


@pytest.mark.parametrize(
    ("f", "x", "shape"),
    [(np.floor, X, (6, 6)), (lambda x: np.ones(2), X, (2, 6)), (np.sin, np.zeros(0), (0, 0))],
    ids=["steps", "constant", "empty"],
)
def test_no_entries(f, x, shape):
    matrix = checked(f, x)
    assert (matrix.shape, matrix.nnz) == (shape, 0)


# Arguments and results


def test_float32():
    matrix = nt.jacobian(chain, sparse=True)(X.astype(np.float32))
    assert matrix.dtype == np.float32
    assert_allclose(matrix.toarray(), nt.jacobian(chain)(X), 1e-6)


def test_arrays_are_flattened_in_c_order():
    checked(lambda x: (x[1:] * x[:-1]).T, np.asfortranarray(X.reshape(3, 2)))
    assert checked(lambda x: x**2, 3.0).toarray().tolist() == [[6.0]]


def test_containers_are_laid_end_to_end_and_argnums_give_a_matrix_each():
    def f(state, scale, force, power=1):
        return [state["a"] * force, scale * state["b"] ** power]

    by_force, by_state = nt.jacobian(f, (2, 0), sparse=True)({"a": X[:2], "b": 3.0}, 2.0, X[2:4], power=2)
    assert_array_equal(by_force.toarray(), [[0.3, 0], [0, 0.9], [0, 0]])
    assert_array_equal(by_state.toarray(), np.diag([0.1, 0.7, 12]))


def test_the_blocks_of_a_hessian():
    def f(x, y):
        return np.sum(x[:2] ** 2 * y**3)

    found, expected = (nt.hessian(f, (1, 0), sparse=flag)(X[:3], X[3:5]) for flag in (True, False))
    for i, j in np.ndindex(2, 2):
        assert_allclose(found[i][j].toarray(), expected[i][j], strict=True)


def test_a_caller_may_change_the_matrix():
    derivative = nt.jacobian(lambda x: np.diff(x) * np.arange(5), sparse=True)
    first = derivative(X)
    expected = first.copy()
    first.eliminate_zeros()
    first.data[:], first.indices[:], first.indptr[:] = 7, 0, 0
    second = derivative(X)
    for name in "data", "indices", "indptr":
        assert_array_equal(getattr(second, name), getattr(expected, name))


def test_a_tensor_and_a_pickle():
    derivative = pickle.loads(pickle.dumps(nt.jacobian(chain, sparse=True)))
    assert_allclose(derivative(nt.tensor(X)).toarray(), nt.jacobian(chain)(X), strict=True)


def test_a_function_for_any_length():
    derivative = nt.jacobian(nt.jit(chain, dynamic=True), sparse=True)
    for x in X, X[:4]:
        assert_allclose(derivative(x).toarray(), nt.jacobian(chain)(x))


def test_refusals():
    with pytest.raises(nt.UnsupportedError, match="complex values"):
        nt.jacobian(lambda x: x * 1j, sparse=True)(X)
    with pytest.raises(TypeError, match="scalar"):
        nt.hessian(chain, sparse=True)(X)
    with pytest.raises(MemoryError, match="not sparse"):
        nt.jacobian(lambda x: x - x.mean(), sparse=True)(np.ones(500_000))


# What the pattern may rely on


def test_changes_outside_are_noticed():
    order, weights = np.arange(6), np.eye(6)

    def gathered(x):
        out = np.zeros(6)
        for i in range(6):
            out[i] = x[order[i]] ** 2
        return out

    by_order, by_weights = nt.jacobian(gathered, sparse=True), nt.jacobian(lambda x: weights @ x, sparse=True)
    assert (by_order(X).nnz, by_weights(X).nnz) == (6, 36)
    order[:], weights[0, 5] = order[::-1].copy(), 2
    assert_array_equal(by_order(X).toarray(), np.diag(2 * X)[::-1])
    assert_array_equal(by_weights(X).toarray(), weights)


def test_an_index_that_is_an_argument_may_reach_any_element():
    assert checked(lambda x, picks: x[picks] ** 2, X, np.array([4, 1])).nnz == 12


def test_each_path_has_its_own_pattern():
    derivative = nt.jacobian(lambda x: x[x > 0.5] ** 2, sparse=True)
    for x in X, 1 - X, X:
        assert_array_equal(derivative(x).toarray(), np.diag(2 * x)[x > 0.5])


def test_a_call_that_is_left_to_python(tmp_path, uncompiled):
    def f(x):
        (tmp_path / "log").write_text("called")
        return x[np.argsort(x)] * (x if x[0] > 0.5 else x[::-1])

    for x in X, 1 - X:
        assert checked(f, x).nnz <= 12
    assert len(uncompiled) == 2


# Custom derivatives


def test_the_pattern_is_that_of_a_forward_rule():
    rounded = nt.custom_jvp(lambda x: np.round(x))
    rounded.defjvp(lambda primals, tangents: (rounded(*primals), tangents[0] + np.append(tangents[0][1:], 0.0)))
    assert_array_equal(stored(checked(lambda x: rounded(x * x), X)), band(0, 1))


def test_the_pattern_is_that_of_a_reverse_rule():
    scaled = nt.custom_vjp(lambda x, y: x * y)
    scaled.defvjp(lambda x, y: (x * y, y), lambda y, g: (np.append(0.0, g[:-1]) * y, nt.stop_gradient(g)))
    assert_array_equal(stored(checked(lambda x: scaled(x, np.sin(x)), X)), band(0, 1))


def test_a_rule_that_calls_its_own_function_on_the_tangent():
    shifted = nt.custom_jvp(lambda x: np.append(x[1:], 0.0))
    shifted.defjvp(lambda primals, tangents: (shifted(*primals), shifted(*tangents)))
    assert_array_equal(stored(checked(lambda x: shifted(x**2), X)), band(1))


# With other transforms, and with SciPy


@pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("is_made_inside", [False, True])
def test_it_is_differentiable(wrap, is_made_inside):
    outside = nt.jacobian(chain, sparse=True)

    def loss(x):
        return np.sum(((nt.jacobian(chain, sparse=True) if is_made_inside else outside)(x) @ X) ** 2)

    assert_allclose(wrap(nt.grad(loss))(X), nt.grad(lambda x: np.sum((nt.jacobian(chain)(x) @ X) ** 2))(X))


def test_the_zeros_of_a_constant_are_entries_if_it_is_differentiated():
    def loss(weights, x):
        return np.sum(nt.jacobian(lambda x: weights @ x, sparse=True)(x) @ x)

    assert_array_equal(nt.jit(lambda x: nt.grad(loss)(np.eye(6), x))(X), np.tile(X, (6, 1)))


def test_under_vmap_and_backward():
    derivative, points = nt.jacobian(chain, sparse=True), random.normal(size=(3, 6))
    assert_allclose(nt.vmap(lambda x: derivative(x) @ X)(points), [nt.jacobian(chain)(x) @ X for x in points])
    x = nt.tensor(X, requires_grad=True)
    nt.jacobian(lambda x: x**3, sparse=True)(x).sum().backward()
    assert_allclose(x.grad.numpy(), 6 * X)


def test_entries_eagerly_and_in_the_body_of_a_loop():
    order, expected = np.array([2, 0, 1]), ([0, 1, 2], [2, 0, 1])

    def step(x, _):
        def f(y):
            return np.array([y[order[i]] ** 2 for i in range(3)])

        values, rows, columns = jacobian_entries(f, x)
        assert (rows.tolist(), columns.tolist()) == expected
        return x + 1, values

    assert_array_equal(step(nt.tensor(X[:3]), None)[1].numpy(), 2 * X[order])
    assert_array_equal(nt.jit(lambda x: nt.scan(step, x, np.zeros(2))[1])(X[:3]), 2 * (X[order] + [[0], [1]]))


def test_least_squares():
    def residuals(x):
        return np.concatenate([10 * (x[1:] - x[:-1] ** 2), 1 - x[:-1]])

    fit = optimize.least_squares(residuals, np.full(30, 0.5), nt.jacobian(residuals, sparse=True), gtol=1e-12)
    assert_allclose(fit.x, 1, 1e-7)


def test_trust_constr():
    def effort(z):
        return np.sum(z.reshape(3, -1)[2] ** 2) / 10

    def solve(**options):
        curvature = nt.hessian(lambda z, v: v @ defects(z), **options)
        constraint = optimize.NonlinearConstraint(defects, 0, 0, nt.jacobian(defects, **options), curvature)
        derivatives = {"jac": nt.grad(effort), "hess": nt.hessian(effort, **options)}
        return optimize.minimize(effort, np.zeros(24), method="trust-constr", constraints=constraint, **derivatives)

    found = solve(sparse=True)
    assert found.success
    assert_allclose(found.x, solve().x, 0, 1e-6)
