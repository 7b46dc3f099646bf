"""Writes to one element keep their order when they are fused into one nest."""

import itertools

import numpy as np
import pytest
from differential import check_all_ways
from schedules import nests_of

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
