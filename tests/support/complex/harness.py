import numpy as np
import pytest

import numtape as nt

both_modes = pytest.mark.parametrize("run", [lambda f: f, nt.jit], ids=["eager", "jit"])


def Z(*shape, seed=0, dtype=complex):
    random = np.random.default_rng([seed, *shape])
    return np.asarray(random.normal(size=shape) + 1j * random.normal(size=shape), dtype)


def X(*shape, seed=1, dtype=float):
    return np.array(Z(*shape, seed=seed).real, dtype)


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def assert_close(found, expected, roundings=64):
    """The same shapes and dtypes, and values within some roundings of the largest."""
    for ours, theirs in zip(listed(found), listed(expected), strict=True):
        ours, theirs = ours.numpy() if isinstance(ours, nt.Tensor) else np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        epsilon = np.finfo(theirs.dtype).eps if theirs.dtype.kind in "fc" else 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=roundings * epsilon * np.max(np.abs(theirs), initial=1))
