"""Random programs of loops, branches and writes agree across NumPy, eager and jit, and with finite differences."""

import pytest

from tests.support.capture.random_source import check, check_trace


def slow(*seeds):
    return [pytest.param(seed, marks=pytest.mark.slow) for seed in seeds]


@pytest.mark.parametrize("seed", [0, 2, 7, *slow(*range(20, 26), *range(1040, 1046))])
def test_values_and_gradients(seed):
    check(seed)


@pytest.mark.parametrize("seed", [*range(10, 15), *range(1000, 1005), *slow(*range(100, 130), *range(1005, 1040))])
def test_traces(seed):
    check_trace(seed)
