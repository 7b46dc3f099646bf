"""A library op runs in Python, from inside compiled code."""

from dataclasses import dataclass

import numpy as np
import pytest

import numtape as nt
from numtape.array.convert import compute
from numtape.ops.primitive import Library


@dataclass(frozen=True)
class Flipped(Library):
    error: type = ValueError
    name = "flipped"

    def infer(self, x):
        return x

    def evaluate(self, x):
        if (x > 100).any():
            raise self.error("too large")
        return x[..., ::-1].copy()


def doubling(x, steps, op):
    return nt.fori_loop(0, steps, lambda i, s: 2 * compute(op, s.T.reshape(s.shape)), x)


def test_it_sees_the_values_in_any_layout_inside_a_loop():
    x = np.arange(12.0).reshape(3, 4)[::-1, ::2]
    np.testing.assert_array_equal(nt.jit(lambda x: compute(Flipped(), x))(x), x[:, ::-1])
    expected = x
    for _ in range(3):
        expected = 2 * expected.T.reshape(x.shape)[:, ::-1]
    np.testing.assert_array_equal(nt.jit(lambda x: doubling(x, 3, Flipped()))(x), expected)


def test_its_error_names_the_users_line():
    with pytest.raises(ValueError, match=r"(?s)too large.*2 \* compute"):
        nt.jit(lambda x: doubling(x, 20, Flipped()))(np.ones((2, 2)))


def test_an_interrupt_passes_through_and_the_function_still_works():
    f = nt.jit(lambda x: doubling(x, 5, Flipped(KeyboardInterrupt)))
    with pytest.raises(KeyboardInterrupt):
        f(np.full((2, 2), 50.0))
    np.testing.assert_array_equal(f(np.ones((2, 2))), np.full((2, 2), 32.0))
