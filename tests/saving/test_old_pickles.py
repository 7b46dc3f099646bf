"""A pickle names functions by their modules. Those that version 0.1 wrote must go on loading."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import numtape as nt


@pytest.fixture(scope="module")
def saved():
    """Transforms of `np.sin`, and SciPy's functions. Never write this file again."""
    return pickle.loads(Path(__file__).with_name("version_1.pickle").read_bytes())


def test_transformed_functions(saved):
    x = np.float64(0.5)
    for name in ("jit", "checkpoint", "custom_jvp"):
        assert saved[name](x) == pytest.approx(np.sin(x))
    for name in ("grad", "jacobian"):
        assert saved[name](x) == pytest.approx(np.cos(x))
    assert saved["value_and_grad"](x) == pytest.approx((np.sin(x), np.cos(x)))
    assert saved["hessian"](x) == saved["hvp"](x, 1.0) == pytest.approx(-np.sin(x))
    assert saved["vmap"](np.array([x])) == pytest.approx([np.sin(x)])
    assert saved["defjvp"](x) == saved["custom_vjp"](x) == -x
    assert nt.grad(saved["custom_jvp"])(x) == 0  # its one rule is None


def test_scipys_functions_and_distributions(saved):
    assert len(saved["linalg"]) == 21
    assert all(function is getattr(nt.scipy.linalg, name) for name, function in saved["linalg"].items())
    assert saved["logsumexp"] is nt.scipy.special.logsumexp
    assert saved["gamma"].pdf(1.0) == pytest.approx(stats.gamma.pdf(1, 2, scale=3))
    assert saved["norm"].pdf(1.0) == pytest.approx(stats.norm.pdf(1))
    assert saved["multivariate"].pdf([0.0, 1.0]) == pytest.approx(1 / (2 * np.pi * np.sqrt(2)))
