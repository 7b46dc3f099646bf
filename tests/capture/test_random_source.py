"""Random programs of loops, branches and writes agree across NumPy, eager and jit, and with finite differences."""

import pytest
from random_source import check, check_trace


@pytest.mark.parametrize("seed", [0, 2, 7])
def test_values_and_gradients(seed):
    check(seed)


@pytest.mark.parametrize("seed", [*range(10, 15), *range(1000, 1005)])
def test_traces(seed):
    check_trace(seed)
