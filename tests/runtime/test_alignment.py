"""NumPy takes other paths for a misaligned array. No op on a Tensor does."""

import numpy as np
import pytest

import numtape as nt
from tests.support.scripts.fingerprints import moved

VIEWS = {"dense": lambda x: x, "transposed": lambda x: x.T, "strided": lambda x: x[::-1, ::2]}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_plain_operand(view):
    data = np.random.default_rng(0).normal(size=(120, 120))

    def results(offset):
        plain = view(moved(data, offset))
        tensor = nt.tensor(view(data))
        found = tensor[0, :30] @ plain[:30, :30], plain[:30, :30] @ tensor[0, :30], np.average(tensor, weights=plain)
        return [x.numpy().tobytes() for x in found]

    assert results(1) == results(0)


def test_a_field_of_a_packed_record():
    records = np.zeros(5, [("flag", "u1"), ("value", "f8")])
    records["value"] = np.arange(5)
    assert (nt.tensor(2.0) * records["value"]).tolist() == [0, 2, 4, 6, 8]
