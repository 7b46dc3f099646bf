"""More seeds of the random programs of loops, branches and writes."""

import pytest
from random_source import check, check_trace


@pytest.mark.parametrize("seed", [*range(20, 26), *range(1040, 1046)])
def test_values_and_gradients(seed):
    check(seed)


@pytest.mark.parametrize("seed", [*range(100, 130), *range(1005, 1040)])
def test_traces(seed):
    check_trace(seed)
