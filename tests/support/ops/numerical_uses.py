"""The options of the numerical functions and of ufuncs' methods: a function, and then its operands."""

import numpy as np

from tests.support.ops.harness import check
from tests.support.ops.records.numerical import KNOTS, totals
from tests.support.ops.records.record import SUMMED, A, Given, Record, call

inf, nan = np.inf, np.nan

MASK, POSITIVE, FRACTIONS = A(4, dtype=bool), A(5, within=(1, 2)), A(2, 2, within=(0, 1))
HOLES = Given([[1.5, nan, -2, 0.25], [nan, nan, nan, nan], [3, 1, 7, 2], [nan, 5, nan, nan]])
TIES = Given([3, 1, 3, 0, 1, 3])
REPEATS = [2, 0, 2, -2, 1]
METHODS = (
    *("inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf", "hazen"),
    *("weibull", "linear", "median_unbiased", "normal_unbiased", "lower", "higher", "midpoint", "nearest"),
)


def at(ufunc, x, *arguments):
    y = x.copy()
    ufunc.at(y, *arguments)
    return y


def in_place(x):
    y = x.copy()
    np.nan_to_num(y, copy=False)
    return y


def every_method(quantile, x, q):
    return [quantile(x, q, -1, method=method) for method in METHODS]


def weighted(quantile, x, weights):
    return quantile(x, [0, 0.25, 0.6, 1], 1, method="inverted_cdf", weights=weights)


ORDERED = [
    np.median,
    lambda x: np.percentile(x, [10, 75]),
    lambda x: np.sort(x)[1],
    lambda x: np.sum(x.cumsum() * np.cumprod(x)),
]

USES = {
    # Polynomials
    "polyfit": (lambda x, y, w: np.polyfit(x + KNOTS, y, 1, w=w), A(5, within=(0, 0.1)), A(5, 2), POSITIVE),
    "polyint": (lambda p, k: (np.polyint(p), np.polyint(p, 2, k), np.polyder(p, 4)), A(3), A()),
    # Ufuncs
    "two outputs": (lambda x: np.modf(x, out=(x.copy(), x.copy()), where=x > 0), A(4)),
    "ldexp to the ends": (np.ldexp, Given([[1.5], [5e-324], [1.7e308]]), Given([-(2**62), -2098, -1074, 1100, 2097])),
    "ldexp of float32": (np.ldexp, Given(np.float32([[1.25], [1e-45], [3e38]])), Given([-277, -149, -148, 130, 276])),
    "reduce": (lambda x: [f.reduce(x) for f in (np.logaddexp, np.hypot, np.subtract, np.divide, np.fmax)], A(3, 2)),
    "reduce many axes": (lambda x: np.logaddexp2.reduce(x, (0, 2), keepdims=True), A(2, 3, 2)),
    "reduce from": (lambda x, mask: np.hypot.reduce(x, 1, initial=2, where=mask), A(2, 4), MASK),
    "reduce of one or none": (lambda x: (np.hypot.reduce(x), np.logaddexp.reduce(x[:0])), Given([-3.0])),
    "reduce out": (lambda x: np.add.reduce(x, out=x[0].copy()), A(3, 2)),
    "reduce bits": (lambda x: [f.reduce(x) for f in (np.bitwise_and, np.logical_xor, np.logical_and)], TIES),
    "reduce without an identity": (np.subtract.reduce, A(0)),
    "reduce without an order": (lambda x: np.subtract.reduce(x, None), A(2, 2)),
    "accumulate": (lambda x: [f.accumulate(x, 1) for f in (np.add, np.logaddexp, np.minimum, np.arctan2)], A(2, 4)),
    "accumulate NaN": (lambda x: (np.maximum.accumulate(x), np.fmax.accumulate(x)), HOLES),
    "accumulate integers": (lambda x: (np.power.accumulate(x), np.logical_or.accumulate(x)), Given([-2, 3, 0])),
    "accumulate a scalar": (np.add.accumulate, A()),
    "reduceat": (lambda x, i: (np.add.reduceat(x, i), np.maximum.reduceat(x, i)), A(6, 2), Given([1, 3, 3, 4])),
    "reduceat backwards": (lambda x: np.multiply.reduceat(x, [0, 4, 1, 3], 1), A(2, 5)),
    "reduceat outside": (lambda x: np.add.reduceat(x, [0, -1]), A(3)),
    "at": (lambda x, v: [at(f, x, REPEATS, v) for f in (np.maximum, np.multiply, np.logaddexp)], A(4), A(5)),
    "at traced": (lambda x, i, v: at(np.minimum, x, (i, slice(1, None)), v), A(4, 3), TIES, A(6, 1)),
    "at with one operand": (lambda x: at(np.sin, x, REPEATS), A(4)),
    "at a mask": (lambda x, mask: at(np.multiply, x, mask, 2), A(4), MASK),
    # Reductions
    "masked": (lambda x, m: [f(x, 1, where=m) for f in (np.sum, np.prod, np.mean, np.std, np.any)], A(3, 4), MASK),
    "initial": (lambda x, y: [f(x, 0, initial=y) for f in (np.sum, np.prod, np.max, np.nanmin)], A(4, 2), A()),
    "initial of nothing": (lambda x: np.max(x, 0, initial=-1, keepdims=True), A(0, 2)),
    "mask without initial": (lambda x, mask: np.max(x, where=mask), A(4), MASK),
    "mask too large": (lambda x: np.sum(x, where=np.ones((2, 4), bool)), A(4)),
    "mask of floats": (lambda x: np.sum(x, where=x), A(4)),
    "given mean": (lambda x, mean: np.var(x, 1, mean=mean, correction=1), A(3, 4), A(3, 1)),
    "NaN": (lambda x: [f(x, 1) for f in (np.nansum, np.nanprod, np.nanmean, np.nanmax, np.nanmedian)], HOLES),
    "NaN and freedom": (lambda x: (np.nanvar(x, 1, ddof=1), np.nanstd(x, 0, ddof=2, keepdims=True)), HOLES),
    "NaN and a mask": (lambda x, m: (np.nanmean(x, 1, where=m), np.nanmax(x, 1, where=m, initial=0)), HOLES, MASK),
    "only NaN": (lambda x: np.nanargmax(x, 1), HOLES),
    "nan_to_num": (lambda x: (np.nan_to_num(x, nan=2, posinf=3), in_place(x)), Given([1, nan, inf, -inf])),
    # Order
    "sort": (lambda x: (np.sort(x, None), np.sort(x[:0]), np.partition(x, [0, -1], 0)), A(3, 4)),
    "stable": (lambda x: (np.argsort(x, stable=True), np.lexsort((x[::-1], x)), np.argsort(x[0])), TIES),
    "unique": (lambda x: totals(np.unique, x.reshape(2, 3), True, True, True), TIES),
    "unique slices": (lambda x: [totals(np.unique, x[[1, 0, 1]], True, True, True, k) for k in (0, -1)], A(2, 2, 3)),
    "median": (lambda x: (np.median(x), np.median(x, (2, 0), keepdims=True), np.median(x[:0], 0)), A(3, 2, 3)),
    "median of NaN": (lambda x: (np.median(x, 1), np.quantile(x, [0.1, 1], 0)), HOLES),
    "quantile": (lambda x: every_method(np.quantile, x, np.linspace(0, 1, 17)), A(2, 4)),
    "quantile at traced levels": (lambda x, q: np.quantile(x, q, 0, keepdims=True), A(5, 3), FRACTIONS),
    "quantile at a bad level": (np.quantile, A(5), Given(1.5)),
    "quantile of integers": (lambda x: (np.quantile(x, 1), np.percentile(x, [25, 50]), np.median(x)), TIES),
    "quantile of NaN": (lambda x: every_method(np.nanpercentile, x, [0, 30, 50, 100]), HOLES),
    "weighted quantile": (
        lambda x, holes, w: [weighted(np.quantile, x, w), weighted(np.nanquantile, holes[::2], np.stack([w, w]))],
        *(A(2, 4), HOLES, Given([1, 0, 2, 1])),
    ),
    "quantile with bad weights": (lambda x, w: weighted(np.quantile, x, -w), A(2, 5), POSITIVE),
    "order of a selection": (lambda x: [f(x[x < 1]) for f in ORDERED], A(9)),
    "order of a selection with NaN": (lambda x: [np.median(x[x != 7]), np.median(x[x < 7])], HOLES),
    "order of a slice": (lambda x, i: [f(x[i:]) for f in ORDERED], A(6), Given(2)),
    # Positions
    "search": (
        lambda a, v: [np.searchsorted(a[:n], v, side) for n in (0, 1, 4, 7) for side in ("left", "right")],
        Given([-inf, 0, 0, 1, 2, inf, nan]),
        Given([-inf, -1, 0, 1, 1.5, inf, nan]),
    ),
    "search with a sorter": (lambda x: np.searchsorted(x, 1, sorter=np.argsort(x)), TIES),
    "digitize": (lambda x, bins: (np.digitize(x, bins[::-1]), np.digitize(x, bins, True)), TIES, Given(KNOTS)),
    "isin": (lambda x: np.isin(x, np.arange(1, 12), invert=True), TIES),
    "where": (lambda x: x[np.where(x > 0)].sum(), A(5)),
    "isclose": (lambda x: (np.isclose(x, x.T, equal_nan=True), np.isclose(x, 1.5)), HOLES),
    # Statistics
    "cov": (lambda x, y: (np.cov(x, y, False, True), np.cov(y), np.corrcoef(x.T, y)), A(5, 2), A(5)),
    "cov with weights": (
        lambda x, w: (np.cov(x, aweights=w), np.cov(x, fweights=[1, 2, 0, 3, 1], aweights=w)),
        A(2, 5),
        POSITIVE,
    ),
    "cov with a negative weight": (lambda x, w: np.cov(x, aweights=-w), A(2, 5), POSITIVE),
    "bincount": (lambda i, w: (np.bincount([0, 4, 0], w), np.bincount(i, minlength=4)), TIES, A(3)),
    "histogram": (lambda x, w: np.histogram(x, 3, density=True, weights=w), A(5), POSITIVE),
    "histogram in a range": (lambda x: (*np.histogram(x, 2, (1, 3)), *np.histogram(x, [0, 1, 1, 2])), TIES),
    "histogram of NaN": (np.histogram, HOLES),
    # Sampled values
    "interp with ends": (lambda x, y: np.interp(x, KNOTS / 2, y, y[1], 7), A(2, 4), A(5)),
    "interp with a period": (np.interp, A(6), A(4), A(4), None, None, 1.5),
    "interp with one knot": (lambda x, y: (np.interp(x, [0], y, 3), np.interp(x[0], [0], y)), A(4), A(1)),
    "interp with a bad table": (
        lambda x: np.interp(x, [0, 1, 1, 2, 3, 4, 5, 5], [0, 1, 2, inf, inf, nan, 1, 3]),
        Given([*np.arange(-1, 6, 0.5), nan]),
    ),
    "gradient": (lambda x, h: (*np.gradient(x, h, edge_order=2), np.gradient(x, axis=0)), A(3, 4), A()),
    "gradient on a grid": (lambda x, t: np.gradient(x, t, 2, axis=(1, 0), edge_order=2), A(3, 5), Given(KNOTS)),
    "trapezoid": (lambda y, x: (np.trapezoid(y, x, axis=0), np.trapezoid(y, dx=x[0, 0])), A(3, 4), A(3, 4)),
    "ediff1d": (np.ediff1d, A(2, 2), A(2), 1),
    "unwrap": (lambda x: (np.unwrap(5 * x, axis=0), np.unwrap(np.arange(4) * 3, period=4)), A(4, 2)),
    "filters": (
        lambda a, v: [
            f(*x, m) for f in (np.convolve, np.correlate) for x in ((a, v), (v, a)) for m in ("full", "same", "valid")
        ],
        A(5),
        A(2),
    ),
    "an infinite filter": (np.convolve, A(5), Given([1, inf, 2])),
}


def record_of(use):
    f, *operands = USES[use]
    return Record(f, [call(*operands)], ulps=SUMMED)


def check_values(use, mode, dtype=np.float64):
    record = record_of(use)
    check(record, record.samples[0], record.samples[0].draw(dtype), mode)
