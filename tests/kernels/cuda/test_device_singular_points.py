"""Singular points give the CPU's derivatives, NaNs included."""

import numpy as np
import pytest

import numtape as nt
from tests.support.cuda.harness import check, modes, through_the_host
from tests.support.gradients.singular_cases import RIGHT, RIGHT_OR_NOT_FINITE, squared

pytestmark = through_the_host

CASES = {
    **{name: RIGHT[name] for name in ("normal bins", "masked logits", "slice", "gather", "overwrite", "where")},
    **{name: RIGHT_OR_NOT_FINITE[name] for name in ("cube of cbrt", "running product", "cosine of a length")},
    "squared norm": squared("norm", "computed twice"),
    "squared root": squared("sqrt", "scaled"),
}


@modes
@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(name, mode):
    f, point, _ = CASES[name]

    def derivatives(x, v):
        return nt.jvp(f, (x,), (v,))[1], *nt.jvp(nt.grad(f), (x,), (v,))

    x = np.array(point, float)
    with np.errstate(all="ignore"):
        check(mode(derivatives), x, np.ones_like(x))
