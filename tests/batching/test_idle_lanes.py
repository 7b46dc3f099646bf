"""Under vmap, no record fails or spoils a gradient because of a lane that is not running."""

import numpy as np
import pytest

import numtape as nt
from numtape.tracing.containers import flatten
from tests.support.ops.derivatives import assert_close, is_float
from tests.support.ops.harness import each, leaves, plain
from tests.support.ops.records import RECORDS

pytestmark = pytest.mark.slow


@each(RECORDS)
def test_an_idle_lane_may_hold_anything(record):
    operands = [np.asarray(x) for x in record.samples[0].draw(record.dtype)]
    wild = [np.full_like(x, np.nan if x.dtype.kind in "fc" else x.dtype.type(~np.int64(99))) for x in operands]

    def total(scale, *operands):
        results = leaves(record.bound(record.samples[0])(*(x * scale if is_float(x) else np.copy(x) for x in operands)))
        return sum((np.sum(np.real(x)) for x in results if not isinstance(x, str | np.dtype)), scale)

    def both_lanes(scale, *lanes):
        def branching(takes, *operands):
            return nt.cond(takes, total, lambda scale, *_: 0 * scale, scale, *operands)

        return np.sum(nt.vmap(branching)(*lanes))

    args = [np.float64(1), np.array([False, True]), *map(np.stack, zip(wild, operands, strict=True))]
    with np.errstate(all="ignore"):
        expected = nt.value_and_grad(total)(args[0], *map(nt.tensor, operands))
        found = nt.trace(nt.value_and_grad(both_lanes), *args).evaluate(flatten(args)[0])
    assert_close(found, list(map(plain, expected)), 1e-12)
