"""Every entry must be alone in the sweep that finds it."""

import numpy as np
import pytest
from scipy import sparse

from numtape.transforms.colouring import colouring


@pytest.mark.parametrize("allowed", [{}, {"forward": False}, {"reverse": False}], ids=["both", "reverse", "forward"])
@pytest.mark.parametrize("seed", range(12))
def test_the_sweeps_give_back_the_matrix(seed, allowed):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 60, 2)
    density = 0.04 + (random.random((height, 1)) < 0.05) + (random.random(width) < 0.05)
    matrix = random.integers(1, 1000, (height, width)) * (random.random((height, width)) < density)
    found = colouring(sparse.csr_array(matrix != 0), **allowed)
    for row, column, is_by_row in zip(*matrix.nonzero(), found.is_by_row, strict=True):
        assert allowed.get("reverse" if is_by_row else "forward", True)
        colours, number, line = (
            (found.rows, row, matrix[:, column]) if is_by_row else (found.columns, column, matrix[row])
        )
        assert colours[number] >= 0
        assert line[colours == colours[number]].sum() == matrix[row, column]


def test_a_dense_column_beside_long_rows():
    found = colouring(sparse.csr_array(np.hstack([np.ones((20, 1)), np.kron(np.eye(20), np.ones(30))]) != 0))
    assert (found.columns.max(), found.rows.max()) == (0, 0)
