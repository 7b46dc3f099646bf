"""From SciPy's own names to numtape's: the lookup that transforms use, and the advice for bare Tensors."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
from scipy import linalg, optimize, sparse, special, stats

import numtape as nt
from numtape.array.registry import resolve
from numtape.scipy import equivalent

X = np.array([0.25, 0.5])
A = sparse.csr_array(np.array([[1.0, 2], [0, 3]]))

#: A callable of SciPy's, and the name of numtape's.
CALLABLES = [
    (special.logsumexp, "special.logsumexp"),
    (special.softmax, "special.softmax"),
    (stats.norm.logcdf, "stats.norm.logcdf"),
    (stats.gamma(2, scale=3).logpdf, "stats.gamma.logpdf"),
    (stats.poisson(mu=2, loc=0.5).pmf, "stats.poisson.pmf"),
    (stats.multivariate_normal.logpdf, "stats.multivariate_normal.logpdf"),
    (stats.multivariate_normal([1, 2], [3, 4]).pdf, "stats.multivariate_normal.pdf"),
    (A.dot, "sparse.matmul"),
]
each = pytest.mark.parametrize(("function", "name"), CALLABLES, ids=[name for _, name in CALLABLES])


@each
def test_the_equivalent_computes_the_same(function, name):
    ours = resolve(function).real or equivalent(function)
    np.testing.assert_allclose(ours(nt.tensor(X)), function(X), rtol=1e-14)


@each
def test_a_bare_tensor_is_told_the_name(function, name):
    with pytest.raises(nt.TraceEscapeError, match=rf"(?s)test_scipy_names\.py.*Call numtape\.scipy\.{name} instead"):
        function(nt.tensor(X, requires_grad=True))


def test_the_advice_sees_through_decorators():
    with pytest.raises(nt.TraceEscapeError, match=r"Call numtape\.scipy\.linalg\.cholesky instead"):
        linalg.cholesky(nt.tensor(np.eye(2), requires_grad=True))


def test_sparse_operators_are_told_the_name():
    x = nt.tensor(X, requires_grad=True)
    for product in (lambda: A @ x, lambda: sparse.csr_matrix(A) * x, lambda: x @ A):
        with pytest.raises(nt.Error, match=r"numtape\.scipy\.sparse\.matmul"):
            product()


def test_a_missing_ufunc_is_named_in_full():
    with pytest.raises(nt.UnsupportedError, match=r"scipy\.special\.kei on a value"):
        nt.grad(special.kei)(1.0)


def test_freezing():
    frozen = equivalent(stats.t)(3, loc=nt.tensor(X))
    np.testing.assert_allclose(frozen.logpdf(x=1), stats.t(3, loc=X).logpdf(x=1), rtol=1e-14)


def test_what_has_no_equivalent():
    def softmax(x):
        return x

    class Shifted(type(stats.norm)):
        pass

    others = [softmax, len, np.sum, special.factorial, stats.norm.rvs, stats.norm._pdf, stats.norm().mean, A.toarray]
    for function in [*others, stats.chi2, stats.chi2(2).pdf, Shifted().pdf, type(stats.norm), stats.Normal().pdf]:
        assert equivalent(function) is None
        assert resolve(function).real is None or function is np.sum
    with pytest.raises(nt.TraceEscapeError, match=r"no version of scipy\.stats\.chi2\.pdf"):
        stats.chi2.pdf(nt.tensor(X, requires_grad=True), 2)


def test_an_optimizer_further_out_is_not_blamed():
    with pytest.raises(nt.TraceEscapeError, match="Keep it a Tensor"):
        optimize.minimize(lambda x: float(nt.tensor(x, requires_grad=True).sum()), X)


@pytest.mark.parametrize("part", ["fft", "integrate", "linalg", "ndimage", "signal", "special"])
def test_each_function_is_registered(part):
    theirs, ours = importlib.import_module(f"scipy.{part}"), getattr(nt.scipy, part)
    for name in ours.__all__:
        assert getattr(ours, name) in (getattr(theirs, name), resolve(getattr(theirs, name)).real)


def test_the_lookup_imports_nothing():
    script = """
import operator, sys, numtape
from numtape.scipy import equivalent
from numtape.scipy.sparse import sparse_operator
x = numtape.tensor(1.0)
equivalent(lambda: 0), equivalent(x.sum), equivalent(x), sparse_operator(operator.mul, 2, x)
assert not {"scipy.stats", "scipy.sparse", "numtape.scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
