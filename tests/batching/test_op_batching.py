"""Every record gives under vmap what a Python loop gives, and so do its derivatives."""

import numpy as np
import pytest

import numtape as nt
from tests.support.lanes import looped
from tests.support.ops.derivatives import DIFFERENTIABLE, assert_close, differentiable_form, directions
from tests.support.ops.harness import assert_same, each, leaves
from tests.support.ops.records import RECORDS
from tests.support.ops.records.record import SUMMED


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
    count, cotangents = len(point), directions(f(*point))

    def derivatives(scale, *values):
        pullback = nt.vjp(f, *values[:count])[1]
        return [*nt.jvp(f, values[:count], values[count:])[1], *pullback([scale * x for x in cotangents])]

    for in_axes in ((0,) * (1 + 2 * count), (0, *[None] * count, *[0] * count)):
        args = in_lanes([1.0, *point, *directions(point)], in_axes)
        assert_close(nt.vmap(derivatives, in_axes)(*args), looped(derivatives, in_axes)(*args), 1e-12)
