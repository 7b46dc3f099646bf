"""Every record runs on arrays whose lengths are known only at run time, and gives what it gives for fixed shapes."""

import numpy as np
import pytest

import numtape as nt
from tests.support.ops.derivatives import assert_close, differentiable_form, directions, has_derivative
from tests.support.ops.harness import assert_same, each
from tests.support.ops.records import RECORDS
from tests.support.ops.records.record import SUMMED

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

#: Their typical calls need a length as a Python int. `jit` takes a path for each.
NEED_FIXED_LENGTHS = {"apply_along_axis", "may_share_memory", "shares_memory", "unstack"}


def with_padding(operands):
    """Each array inside a larger one, and for each of their extents the traced ends of a slice."""
    extents = {n: (np.int64(0), np.int64(n)) for x in operands for n in np.shape(x) if n > 1}

    def padded(x):
        filler = {"f": np.nan, "c": np.nan, "b": True}.get(x.dtype.kind, 99)
        return np.pad(x, [(0, 2 * (n > 1)) for n in x.shape], constant_values=filler)

    return [padded(x) if np.ndim(x) else x for x in operands], extents


def on_slices(f, operands):
    """`f`, as a function of what `with_padding` gives."""
    shapes = list(map(np.shape, operands))

    def sliced(arrays, extents):
        # Neither end is known, as with a group's.
        keys = [tuple(slice(*extents[n]) if n > 1 else slice(None) for n in shape) for shape in shapes]
        return f(*[x[key] if key else x for x, key in zip(arrays, keys, strict=True)])

    return sliced


@each(RECORDS)
def test_values_and_derivatives(record):
    sample = record.samples[0]
    operands = sample.draw(record.dtype)
    expected = record.bound(sample)(*map(np.copy, operands))
    sliced = on_slices(record.bound(sample), operands)
    if record.name in NEED_FIXED_LENGTHS:
        with pytest.raises((nt.UnsupportedError, nt.TraceEscapeError)):
            nt.trace(sliced, *with_padding(operands))
    else:
        nt.trace(sliced, *with_padding(operands))
    assert_same(nt.jit(sliced)(*with_padding(operands)), expected, SUMMED)
    if not has_derivative(record, sample):
        return

    f, point = differentiable_form(record, sample)
    v, seeds = directions(point), directions(f(*point))

    def derivatives(f, point, v):
        return [*nt.jvp(f, point, v)[1], *nt.vjp(f, *point)[1](seeds)]

    def padded_derivatives(arrays, extents, v):
        return derivatives(lambda *arrays: on_slices(f, point)(arrays, extents), arrays, v)

    wanted = derivatives(f, point, v)
    wanted[len(seeds) :] = [np.nan_to_num(x) for x in with_padding(wanted[len(seeds) :])[0]]
    arguments = *with_padding(point), with_padding(v)[0]
    if record.name not in NEED_FIXED_LENGTHS:
        nt.trace(padded_derivatives, *arguments)
    assert_close(nt.jit(padded_derivatives)(*arguments), wanted, 1e-12)
