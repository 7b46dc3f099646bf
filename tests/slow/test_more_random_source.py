"""More seeds of the random programs of loops, branches and writes."""

import pytest
from random_source import check, check_trace


@pytest.mark.parametrize("seed", range(20, 35))
def test_values_and_gradients(seed):
    check(seed)


@pytest.mark.parametrize("seed", range(100, 160))
def test_traces(seed):
    check_trace(seed)
