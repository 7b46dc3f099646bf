"""Every record gives under vmap what a Python loop gives, and so do its derivatives."""

import numpy as np
import pytest
from op_derivatives import DIFFERENTIABLE, assert_close, differentiable_form, directions, first_derivatives, is_float
from op_harness import assert_same, each, leaves, plain
from op_records import RECORDS
from op_records.record import SUMMED

import numtape as nt
from lanes import looped
from numtape.transforms.structure import flatten


def in_lanes(operands, in_axes):
    """Three lanes that differ. Floats keep the properties of their sample, such as an order or a symmetry."""

    def stacked(x):
        x = np.asarray(x)
        return np.stack([x, x * (63 / 64), x * (31 / 32)] if x.dtype.kind in "fc" else [x, np.flip(x), x])

    return [x if axis is None else stacked(x) for x, axis in zip(operands, in_axes, strict=True)]


def choices(count):
    """All the operands are mapped, and then each alone."""
    alone = [tuple(0 if k == mapped else None for k in range(count)) for mapped in range(count)]
    return list(dict.fromkeys([(0,) * count, *alone])) if count else []


@pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:Degrees of freedom", "ignore:All-NaN")
@each(RECORDS)
def test_values(record):
    for number, sample in enumerate(record.samples):
        operands = [np.asarray(x) for x in sample.draw(record.dtype)]

        def f(*operands, sample=sample):
            results = leaves(record.bound(sample)(*map(np.copy, operands)))
            return [x for x in results if not isinstance(x, str | np.dtype)]

        for in_axes in choices(len(operands))[: None if number == 0 else 1]:
            args = in_lanes(operands, in_axes)
            with np.errstate(all="ignore"):
                try:
                    expected = looped(f, in_axes)(*args)
                except (TypeError, ValueError, IndexError):
                    assert number > 0, "NumPy takes the typical sample"
                    continue
                assert_same(nt.vmap(f, in_axes)(*args), expected, SUMMED)


@each(DIFFERENTIABLE)
def test_derivatives(record):
    """Mapping only the seeds is what `jacobian` does."""
    f, point = differentiable_form(record, record.samples[0])
    count = len(point)

    def derivatives(scale, *values):
        tangents, pullback = first_derivatives(f, values[:count], list(values[count:])), nt.vjp(f, *values[:count])
        return [*tangents, *pullback[1]([scale * x for x in directions(pullback[0])])]

    for in_axes in ((0,) * (1 + 2 * count), (0, *[None] * count, *[0] * count)):
        args = in_lanes([1.0, *point, *directions(point)], in_axes)
        assert_close(nt.vmap(derivatives, in_axes)(*args), looped(derivatives, in_axes)(*args), 1e-12)


@each(RECORDS)
def test_a_lane_that_does_not_take_the_branch_may_hold_anything(record):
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
