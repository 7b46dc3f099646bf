"""Library code that is handed a traced value: its source is followed, and its compiled parts run on plain data."""

import numpy as np
import pytest
from scipy import integrate, interpolate, ndimage, optimize, signal, sparse, spatial, special, stats
from scipy.sparse import csgraph
from scipy.sparse.linalg import lsqr
from scipy.spatial import distance
from sklearn import metrics, preprocessing

import numtape as nt
from tests.support.capture.agreement import X, assert_agrees, collector, slopes
from tests.support.fresh_process import run_python
from tests.support.like_python import assert_jit_is_python

GRID = np.linspace(0, 1, 6)

FOLLOWED = [
    lambda x: np.abs(np.emath.arcsin(x * (0.3 + 0.1j))),
    lambda x: np.emath.sqrt(x).imag,
    lambda x: np.real_if_close(x + 0j),
    lambda x: np.array(x, copy=np._CopyMode.IF_NEEDED),
    lambda x: optimize.rosen(x) / 1000,
    lambda x: distance.cosine(x, GRID) + distance.minkowski(x, GRID, 3),
    lambda x: stats.skew(x) + stats.gmean(x**2),
    lambda x: stats.zscore(x) * GRID,
    lambda x: stats.entropy(x**2, GRID + 1),
    lambda x: stats.trim_mean(x, 0.2),
    lambda x: integrate.fixed_quad(lambda t: np.exp(x[0] * t), 0, x[3])[0],
    lambda x: signal.chirp(GRID, x[0], 1.0, x[3]),
]


@pytest.mark.parametrize("f", FOLLOWED)
def test_source_is_followed(f):
    assert_agrees(lambda x: np.sum(np.sin(f(x))))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: metrics.mean_squared_error(GRID, x),
        lambda x: np.sum(preprocessing.normalize(x.reshape(2, 3)) * GRID[:3]),
        lambda x: np.sum(metrics.pairwise.rbf_kernel(x.reshape(3, 2), GRID.reshape(3, 2))),
    ],
)
@pytest.mark.slow
def test_scikit_learn_is_followed(f, uncompiled):
    assert_agrees(f)


def test_a_function_that_exec_has_written_to_keep_a_signature():
    namespace = {"inner": lambda values, power: np.asarray(values).sum() ** power}
    exec("def outer(values, power=2): return inner(values, power=power)", namespace)
    assert_agrees(lambda x: namespace["outer"]([x[0], x[1]]))


def test_the_flat_elements_of_an_array_with_traced_values():
    def f(x):
        matrix = np.eye(2)
        matrix[0, 0] = x[0]
        first, *_ = matrix.flat
        return first if first > 0 else 2 * x[0]

    assert_agrees(f)


def test_an_array_of_objects_holds_traced_values():
    def f(x):
        table = np.empty((2, 2), object)
        scale = 2 if table[0, 0] is None else 3
        table[0, 0], table[0, 1], table[1] = x * scale, x[0], [x[:2], x[1]]
        return table[0, 0].sum() * np.sum(table[1, 0] ** 2) + np.sum(table[:, 1] * 2)

    assert_agrees(f)


def test_code_for_the_array_api_standard():
    def f(x):
        xp = x.__array_namespace__()
        padded = xp.zeros(8)
        padded[1:-1] = xp.asarray(x, dtype=xp.float64)
        return xp.sum(xp.diff(padded) ** 2)

    assert_agrees(f)
    f(leaf := nt.tensor(X, requires_grad=True)).backward()
    np.testing.assert_allclose(leaf.grad, slopes(f, X), rtol=1e-6)


@pytest.mark.slow
def test_scipy_with_its_array_api_layer_switched_on():
    code = """
        import numpy as np, numtape as nt
        from scipy import special, stats
        x = nt.tensor([0.5, 1.5, 3.0], requires_grad=True)
        (stats.gmean(x) + special.erf(x).sum()).backward()
        expected = 2.25 ** (1 / 3) / 3 / x.numpy() + 2 / np.sqrt(np.pi) * np.exp(-x.numpy() ** 2)
        print(np.allclose(x.grad, expected))
    """
    assert run_python(code, SCIPY_ARRAY_API=1) == "True"


def test_errors_that_are_set_and_restored_by_hand():
    def f(x):
        before = np.seterr(invalid="ignore")
        roots = np.sqrt(x)
        np.seterr(**before)
        return np.sum(np.where(x > 0, roots, 0))

    assert_agrees(f)


def test_undoing_a_trace_leaves_a_classmethod_unbound(uncompiled):
    class Unit:
        @classmethod
        def name(cls):
            return cls.__name__

        def __str__(self):
            return self.name()

    unit, before = Unit(), vars(Unit)["name"]
    assert nt.jit(lambda x: x * len(str(unit)))(1.0) == 4
    assert vars(Unit)["name"] is before


SOLVERS = [
    lambda a: optimize.brute(lambda t: (t[0] - a) ** 2, [(0, 2)], Ns=3, finish=None),
    lambda a: optimize.newton_krylov(lambda t: t - a, np.ones(1))[0],
    lambda a: integrate.RK45(lambda t, y: a - y, 0, [1.0], 1).f[0],
    lambda a: integrate.nquad(np.cos, [(0, a)])[0],
    lambda a: lsqr(np.eye(2), np.array([a - 1, 0.0]))[0][0],
]


@pytest.mark.parametrize("solve", SOLVERS)
def test_an_iterative_solver_raises_even_from_a_lucky_start(solve, uncompiled):
    for gradient in (nt.grad(solve), nt.jit(nt.grad(solve))):
        with pytest.raises(nt.TraceEscapeError, match=r"iterative solver(.|\n)*test_libraries\.py"):
            gradient(1.0)
    assert nt.jit(solve)(1.0) == pytest.approx(solve(1.0))


STRUCTURAL, structural = collector()
TREE = spatial.cKDTree(GRID.reshape(3, 2))


@structural
def pairs_of_neighbours(x):
    points = x.reshape(3, 2)
    return sum(np.sum((points[i] - points[j]) ** 2) for i, j in sorted(spatial.KDTree(points).query_pairs(2.8)))


@structural
def the_nearest_in_a_tree_from_outside(x):
    _, nearest = TREE.query(x.reshape(3, 2))
    return np.sum((x.reshape(3, 2) - TREE.data[nearest]) ** 2)


@structural
def a_search_at_every_step(x):
    for _ in range(20):
        x = x + 0.1 * np.sin(x[TREE.query(x[:2])[1]])
    return x @ x


@structural
def lists_of_neighbours(x):
    points = x.reshape(3, 2)
    return sum(np.sum(points[near] ** 3) for near in spatial.cKDTree(points).query_ball_point(points, 2.0))


@structural
def a_hull(x):
    points = np.stack([x, np.sin(5 * x)], axis=1)
    hull = spatial.ConvexHull(points)
    return np.sum(points[hull.vertices] ** 2) * isinstance(hull, spatial.ConvexHull)


@structural
def an_assignment(x):
    cost = (x[:3, None] - x[3:]) ** 2
    return cost[optimize.linear_sum_assignment(cost)].sum()


@structural
def components(x):
    count, labels = csgraph.connected_components(sparse.csr_matrix(np.outer(x, x) > 0.5))
    return count * np.sum(x[labels == 0])


@structural
def peaks_and_labels(x):
    return np.sum(x[signal.find_peaks(x)[0]] ** 2) * ndimage.label(x > 0)[1]


@pytest.mark.parametrize("f", STRUCTURAL, ids=lambda f: f.__name__)
def test_a_call_that_gives_integers_just_runs(f):
    assert_agrees(f)
    gradient = nt.jit(nt.grad(f))
    for x in (X, np.roll(X, 1) * 0.6, X):
        np.testing.assert_allclose(gradient(x), slopes(f, x), rtol=1e-6, atol=1e-7)


def fills_an_argument(x):
    out = np.zeros(6)
    ndimage.maximum_filter1d(x, 3, output=out)
    return out.sum() * x[0]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: TREE.query(x[:2])[0] * x[0],
        lambda x: spatial.ConvexHull(x.reshape(3, 2)).volume * x[0],
        lambda x: spatial.cKDTree(x.reshape(3, 2)).data.sum() * x[0],
        lambda x: interpolate.UnivariateSpline(GRID, x)(0.3) * x[0],
        fills_an_argument,
    ],
)
def test_a_float_from_compiled_code_has_a_value_and_no_derivative(f, uncompiled):
    assert nt.jit(f)(X) == pytest.approx(f(X), rel=1e-12)
    for gradient in (nt.grad(f), nt.jit(nt.grad(f))):
        with pytest.raises(nt.Error, match=r"test_libraries\.py"):
            gradient(X)


TIMES = np.linspace(0, 1, 6)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: stats.skewnorm.logpdf(X, a).sum(),
        lambda a: stats.boxcox_llf(a, X + 2),
        lambda a: stats.yeojohnson(X, a).sum(),
        lambda a: signal.lsim(([1], [1, 1]), a * TIMES, TIMES)[1].sum(),
        lambda a: np.poly1d([a, 1, 2])(2.0),
        lambda a: (np.polynomial.Polynomial([1, 2, a]) ** 2)(2.0),
        lambda a: np.polynomial.Polynomial([a]).integ()(2.0),
    ],
)
def test_a_shortcut_at_a_special_value_gives_no_wrong_slope(f, uncompiled):
    for both in (nt.value_and_grad(f), nt.jit(nt.value_and_grad(f))):
        assert both(0.25)[1] == pytest.approx((f(0.25 + 1e-6) - f(0.25 - 1e-6)) / 2e-6, rel=1e-6)
        value, slope = both(0.0)
        assert (value, np.isnan(slope)) == (pytest.approx(f(0.0), rel=1e-12), True)
    assert np.isnan(nt.jvp(f, (0.0,), (1.0,))[1])


def test_a_tie_spoils_only_the_slope_by_the_tied_value(uncompiled):
    slopes = nt.grad(lambda x: stats.skewnorm.logpdf(0.5, x[0], x[1]))(np.array([0.0, 0.25]))
    assert (np.isnan(slopes[0]), slopes[1]) == (True, pytest.approx(0.25))
    assert nt.grad(lambda c: np.poly1d(c)(2.0))(np.array([1.0, 0, -1])).tolist() == [4, 2, 1]
    assert_agrees(lambda x: np.abs(np.roots([1, 0, x[0], x[1]])).sum())


def test_an_array_of_objects_keeps_the_class_of_a_traced_array():
    def f(x):
        pair = np.empty(2, object)
        pair[:] = [np.ma.masked_less(x, 0), np.ones(6)]
        return pair[0].sum()

    assert_agrees(f, modes=["eager"])


@pytest.mark.parametrize("run", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_arange_has_derivatives_by_its_start_and_step(run):
    slopes = run(nt.grad(lambda x: np.arange(x[0], x[1], x[2]).sum()))
    assert [slopes(np.array([0.5, stop, 0.5])).tolist() for stop in (1.9, 2.1)] == [[3, 0, 3], [4, 0, 6]]


def test_a_mask_that_compiled_code_fills_is_not_lost(uncompiled):
    assert_agrees(lambda x: np.sum(ndimage.binary_dilation(x * (x > 1.5)) * x))


def labelled_in_place(x):
    labels = np.zeros(6, np.int32)
    ndimage.label(x > 0, output=labels)
    return labels


def zeta_in_place(x):
    y = x**2 + 2
    special.zeta(y, 1, out=y)
    return y


@pytest.mark.parametrize("f", [labelled_in_place, zeta_in_place])
def test_a_write_by_compiled_code_is_not_lost(f, uncompiled):
    assert_jit_is_python(f, (X,), (-X,))
