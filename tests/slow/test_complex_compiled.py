"""Compiled functions of complex arrays, and their gradients, agree with eager ones."""

import numpy as np
from complex_cases import each_case, operands
from complex_tools import assert_close, listed

import numtape as nt


@each_case
def test_compiled(f):
    def loss(*operands):
        results = [y for y in listed(f(*operands)) if np.result_type(y).kind in "fc"]
        return (
            sum(np.sum((y * y * np.exp(1j * np.arange(1, y.size + 1)).reshape(y.shape)).real) for y in results)
            + operands[2].sum()
        )

    def both(*operands):
        return *f(*operands), *nt.grad(loss, (0, 1, 2))(*operands)

    assert_close(nt.jit(both)(*operands()), both(*operands()), roundings=512)
