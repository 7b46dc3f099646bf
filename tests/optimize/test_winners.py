"""The adjoint of a minimum or a maximum does the work of the winners alone."""

import numpy as np
import pytest

import numtape as nt
from tests.support.loops.nests import agrees, lowered

RNG = np.random.default_rng(0)
CENTRES, POINTS = RNG.normal(size=(16, 8)), RNG.normal(size=(300, 8))


def by_distances(centres, points):
    return np.sum(np.min(np.sum(np.abs(points[:, None] - centres), axis=2), axis=1) ** 2)


def by_products(centres, points):
    return np.sum(np.max(np.tanh(points @ centres.T), axis=1))


def of_all_pairs(centres, points):
    return np.max(np.sum(np.sin(points[:, None] * centres), axis=2))


def in_loops(centres, points):
    total = 0.0
    for point in points:
        nearest = np.inf
        for centre in centres:
            if (distance := np.sum(np.abs(point - centre))) < nearest:
                nearest = distance
        total += nearest
    return total


@pytest.mark.parametrize("f", [by_distances, by_products, of_all_pairs, in_loops])
def test_no_loser_has_an_adjoint(f):
    adjoints = [node for node in lowered(f, CENTRES, POINTS).nodes if node.op.name == "chain"]
    assert 0 < max(node.size for node in adjoints) <= POINTS.size
    agrees(f, CENTRES, POINTS)


@pytest.mark.parametrize("f", [by_distances, by_products, of_all_pairs])
def test_ties_still_share_equally(f):
    step, twice = nt.jit(nt.grad(f)), np.concatenate([CENTRES[:8], CENTRES[:8]])
    before = step(CENTRES, POINTS)
    np.testing.assert_allclose(step(twice, POINTS), np.tile(nt.grad(f)(CENTRES[:8], POINTS) / 2, (2, 1)), atol=1e-11)
    np.testing.assert_array_equal(step(CENTRES, POINTS), before)
