"""Every record runs on arrays whose lengths are known only at run time, and gives what it gives for fixed shapes."""

import numpy as np
import pytest

import numtape as nt
from numtape.tracing.containers import flatten
from tests.support.growth import LONG, passes_over_long_axis
from tests.support.ops.derivatives import assert_close, differentiable_form, directions, has_derivative
from tests.support.ops.harness import assert_same, each
from tests.support.ops.records import RECORDS
from tests.support.ops.records.record import SUMMED

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

#: Their typical calls need a length as a Python int. `jit` takes a path for each.
NEED_FIXED_LENGTHS = {"may_share_memory", "shares_memory", "unstack"}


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


def first_length(sample, record):
    return next((np.shape(x)[0] for x in sample.draw(record.dtype) if np.shape(x)[:1] > (1,)), None)


@each([x for x in RECORDS if x.name not in NEED_FIXED_LENGTHS and first_length(x.samples[0], x)])
def test_a_group_costs_its_own_elements(record):
    sample = record.samples[0]
    is_smooth, length = has_derivative(record, sample), first_length(sample, record)
    f, point = differentiable_form(record, sample) if is_smooth else (record.bound(sample), sample.draw(record.dtype))
    shapes = list(map(np.shape, point))

    def total(arrays, starts):
        def step(g, state):
            keys = [tuple(slice(starts[g], starts[g + 1]) if n == length else slice(None) for n in x) for x in shapes]
            results = flatten(f(*[x[key].copy() if key else x for x, key in zip(arrays, keys, strict=True)]))[0]
            return np.sin(state + sum(np.sum(np.square(x, dtype=float)) for x in results if isinstance(x, nt.Tensor)))

        return nt.fori_loop(0, len(starts) - 1, step, np.float64(0))

    def grown(x):
        return np.broadcast_to(np.ones((), x.dtype), [LONG if n == length else n for n in x.shape])

    arrays = [grown(x) if np.ndim(x) else x for x in point]
    graph = nt.trace(nt.value_and_grad(total) if is_smooth else total, arrays, np.arange(8))
    assert not passes_over_long_axis(graph)
