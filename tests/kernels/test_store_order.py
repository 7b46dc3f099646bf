"""Fusing writes into one nest keeps their order, and the elements that they leave alone."""

import itertools

import numpy as np
import pytest

from tests.support.compiler.differential import check_all_ways
from tests.support.compiler.schedules import nests_of

WRITES = {"set": lambda y, key, value: y.__setitem__(key, value), "add": np.add.at}


@pytest.mark.parametrize("order", list(itertools.product(WRITES, repeat=3)), ids="-".join)
@pytest.mark.parametrize("shape", [(3,), (3, 11)])
def test_sets_and_additions(order, shape, rng):
    def f(x, values):
        y = 2 * x
        for name, value in zip(order, values, strict=True):
            WRITES[name](y, 1, value)
        return (y,)

    _, compiled = check_all_ways(f, (rng.normal(size=shape), rng.normal(size=shape)))
    assert len(nests_of(compiled)[-1].stores) == 3


@pytest.mark.parametrize("shape", [(), (11,)])
def test_a_filled_array_whose_only_write_is_fused_away_is_still_filled(shape, rng):
    def f(row):
        y = np.ones_like(row, shape=(2, *row.shape))
        y[0] = row
        return (y[0] * y[1],)

    check_all_ways(f, (rng.normal(size=shape),))
