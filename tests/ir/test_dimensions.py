"""The forms of run-time lengths, against the integers that they stand for."""

import itertools
import operator
import random

import pytest

import numtape as nt
from numtape.ir.dimensions import Dim, Symbol, evaluated, limits, maximum, minimum, positive

SYMBOLS = [Symbol(0, 5), Symbol(-3, 4)]
M, N = map(Dim.of, SYMBOLS)
STEPS = [(operator.add,) * 2, (operator.sub,) * 2, (operator.mul,) * 2, (maximum, max), (minimum, min)]
POINTS = list(itertools.product(range(6), range(-3, 5)))


@pytest.mark.parametrize("seed", range(5))
def test_a_form_has_the_value_and_keeps_within_its_limits(seed):
    draw = random.Random(seed)
    for _ in range(30):
        known = [(M, [m for m, _ in POINTS]), (N, [n for _, n in POINTS]), (3, [3] * len(POINTS))]
        for _ in range(5):
            (a, first), (b, second), (ours, theirs) = draw.choice(known), draw.choice(known), draw.choice(STEPS)
            divisor = draw.choice([1, 1, 2, -3])
            form, values = ours(a, b) // divisor, [theirs(x, y) // divisor for x, y in zip(first, second, strict=True)]
            assert [evaluated(form, dict(zip(SYMBOLS, point, strict=True)).get) for point in POINTS] == values
            assert limits(form)[0] <= min(values) <= max(values) <= limits(form)[1]
            known.append((form, values))


def test_equal_lengths_have_one_form():
    assert M - minimum(1, M) == positive(M - 1) == maximum(M, 1) - 1
    assert limits(M - positive(M - 2)) == (0, 2)


def test_an_order_is_proved_or_refused():
    assert M + 1 > M >= 0
    with pytest.raises(nt.UnsupportedError, match="known only at run time"):
        max(M, N)
