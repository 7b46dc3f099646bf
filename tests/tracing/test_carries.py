"""The types of a carry form a lattice, so that tracing a body again and again comes to an end."""

import itertools

import numpy as np
import pytest

from numtape.tracing.carries import Carry, Slot, join, widen

LEAVES = [True, 1, 1.0, np.int64(1), np.float32(1), np.float64(1), np.ones(()), np.ones(2, np.float32), np.ones(2)]
LEAVES += [np.ones((2, 3)), np.ones((3, 2)).T]
SLOTS = [Slot.of(leaf, keeps_order=True) for leaf in LEAVES]


@pytest.mark.parametrize("operation", [join, widen])
def test_a_join_is_a_fixed_point(operation):
    for a, b in itertools.product(SLOTS, repeat=2):
        joined, swapped = operation(a, b), operation(b, a)
        assert operation(a, a) == a and (joined is None) == (swapped is None)
        if joined is not None:
            assert (joined.type, joined.order) == (swapped.type, swapped.order)
            assert operation(joined, a) == joined == operation(joined, b)


def test_only_pythons_variables_widen_and_only_a_scan_broadcasts():
    number, single, double, vector = map(Slot.of, (1.0, np.float32(1), np.float64(1), np.ones(2)))
    assert join(number, single) == widen(number, single) == single
    assert join(single, double) is None and widen(single, double) == double
    assert join(number, vector) == vector and widen(number, vector) is None


def test_joining_leaves_the_carry_as_it_was():
    carry = Carry.of({"total": 0.0, "unused": None}, "carry")
    joined, values = carry.join({"unused": None, "total": np.float32(2)}, "the body")
    assert carry.slots == [Slot.of(0.0)] and joined.slots == [Slot.of(np.float32(2))] and values == [2]
