"""Runs a function whose algorithms must all be native kernels."""

import numpy as np

import numtape as nt
from numtape.tracing.containers import flatten
from numtape_kernels.cpu.library_calls import launches_in
from tests.support.compiler.schedules import compile_function, run_guarded


def natively(f, *arrays):
    """Its results, from memory that is poisoned and guarded. A complex one comes as pairs."""
    compiled = compile_function(f, *arrays)
    assert launches_in(compiled.executable.stages), "it calls no kernel of the library"
    assert not compiled.executable.table.callbacks, "it calls Python"
    # After the results come the checks that the trace made.
    results = run_guarded(compiled, *arrays)[: len(flatten(nt.jit(f)(*arrays))[0])]
    return results if len(results) > 1 else results[0]


def most_tasks(f, *arrays):
    """In any one phase of a call of the library."""
    return max(launch.stage.tasks for launch in launches_in(compile_function(f, *arrays).executable.stages))


def assert_near(found, expected, roundings):
    """Within this many roundings of the largest element of each matrix, or of a vector."""
    expected = np.asarray(expected)
    size = np.abs(expected).max(tuple(range(expected.ndim))[-2:], keepdims=True, initial=0)
    assert found.shape == expected.shape
    assert (np.abs(found - expected) <= roundings * np.finfo(found.dtype).eps * size).all()


def with_singular_values(rng, values, rows=None):
    """A matrix for each row of `values`."""
    *batch, n = np.shape(values)
    left, right = (np.linalg.qr(rng.normal(size=(*batch, m, n)))[0] for m in (rows or n, n))
    return left * np.expand_dims(values, -2) @ right.mT


def with_eigenvalues(rng, values):
    vectors = np.linalg.qr(rng.normal(size=(*np.shape(values), np.shape(values)[-1])))[0]
    a = vectors * np.expand_dims(values, -2) @ vectors.mT
    return a / 2 + a.mT / 2
