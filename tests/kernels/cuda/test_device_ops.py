"""Every op record gives the CPU's values and gradients."""

import numpy as np
import pytest

import numtape as nt
from tests.support.cuda.harness import STRICT, assert_alike, check, on, through_the_host
from tests.support.ops.derivatives import DIFFERENTIABLE, differentiable_form, directions
from tests.support.ops.harness import each, leaves
from tests.support.ops.records import RECORDS

pytestmark = [through_the_host, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

UFUNCS = [x for x in RECORDS if isinstance(x.function, np.ufunc) and x.function.signature is None]


def typical(record):
    return record.bound(record.samples[0]), record.samples[0].draw(record.dtype)


def is_array(value):
    return isinstance(value, nt.Tensor | np.ndarray | np.generic)


@each([record for record in RECORDS if record not in UFUNCS or record not in DIFFERENTIABLE])
def test_eager_values(record):
    """A ufunc is one scalar body either way, and the next test has those with a gradient."""
    f, operands = typical(record)
    found, expected = (leaves(f(*on(device, *operands))) for device in ("cuda", "cpu"))
    assert_alike(list(filter(is_array, found)), list(filter(is_array, expected)))
    assert [x for x in found if not is_array(x)] == [x for x in expected if not is_array(x)]
    devices = {x.device for x in found if isinstance(x, nt.Tensor)}
    assert "cuda:0" in devices or not devices or not any(isinstance(x, np.ndarray) for x in operands)


@each(DIFFERENTIABLE)
def test_compiled_values_and_gradients(record):
    f, point = differentiable_form(record, record.samples[0])
    point, seeds = list(map(np.asarray, point)), directions(f(*point))

    def both(*args):
        values, pullback = nt.vjp(f, *args[: len(point)])
        return values, pullback(list(args[len(point) :]))

    check(nt.jit(both), *point, *seeds, device="cuda", reference=both)


@pytest.mark.parametrize("dtype", [np.float32, np.uint64, np.int8, np.bool_])
def test_ufuncs_in_other_dtypes(dtype):
    """Together they make a few long kernels, which compile sooner than many short ones."""
    calls = []
    for record in (x for x in UFUNCS if hasattr(np, x.function.__name__)):
        f, operands = record.bound(record.samples[0]), record.samples[0].draw(dtype)
        try:
            results = leaves(f(*on("cpu", *operands)))
        except (TypeError, ValueError, nt.UnsupportedError):
            continue
        if all(x.dtype.kind in "biu" or x.dtype == dtype for x in results) and len(operands) == record.function.nin:
            calls.append((f, operands))
    assert len(calls) > 15

    def everything(*operands):
        given = iter(operands)
        return [f(*[next(given) for _ in own]) for f, own in calls]

    check(nt.jit(everything), *[x for _, own in calls for x in own], device=STRICT, reference=everything)
