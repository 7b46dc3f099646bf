"""Compares a call through `jit` with the same call without it."""

import copy

import numpy as np
import pytest

import numtape as nt
from numtape.tracing.containers import flatten


def assert_jit_is_python(f, *calls, rtol=1e-13):
    """For each tuple of arguments, one `jit(f)` gives `f`'s results or raises its error, and writes what it writes."""
    compiled = nt.jit(f)
    for args in calls:
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        try:
            expected = f(*theirs)
        except Exception as error:
            with pytest.raises(type(error)) as caught:
                compiled(*ours)
            assert str(caught.value) == str(error)
            found = expected = None
        else:
            found = compiled(*ours)
        (found, structure), (expected, expected_structure) = flatten((found, ours)), flatten((expected, theirs))
        assert structure == expected_structure
        for a, b in zip(found, expected, strict=True):
            if np.asarray(b).dtype.kind in "fc":
                np.testing.assert_allclose(a, b, rtol=rtol, strict=True)
            else:
                np.testing.assert_array_equal(a, b, strict=True)
