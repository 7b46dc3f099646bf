"""Sorting, searching, statistics, and functions of sampled values. `numerical_uses.py` has their options."""

import numpy as np

from tests.support.ops.records.record import SUMMED, A, Given, Record, call
from tests.support.ops.records.ufuncs import ufunc

KNOTS = np.array([-1.5, -0.25, 0.1, 1, 1.75])
BINS = A(6, dtype=np.int64, within=(0, 3))


def totals(function, *args, **options):
    """For results whose length is traced."""
    results = function(*args, **options)
    return [np.sum(x * x) for x in (results if isinstance(results, tuple) else [results])]


def by_sides(function, x, kth, *args, **options):
    """NumPy leaves the order on either side of `kth` undefined, and which of two tied elements goes where."""
    found = function(x, kth, *args, **options)
    if function.__name__ == "argpartition":
        return [np.sort(found), *by_sides(lambda *_: np.take_along_axis(x, found, -1), x, kth)]
    return [np.sort(side) for side in (found[..., :kth], found[..., kth : kth + 1], found[..., kth + 1 :])]


def piecewise(function, x):
    return function(x, [x < 0, x > 1], [np.abs, lambda x: x * x, 1])


def one(function, *args, bad=(), ulps=0, observe=None, **options):
    return Record(function, [call(*args, **options)], bad=bad, ulps=ulps, observe=observe, signed_zeros=False)


RECORDS = [
    *map(ufunc, (np.frexp, np.nextafter, np.spacing)),
    Record(np.ldexp, [call(A(3, 4), A(4, dtype=np.int32)), call(A(), 3)], bad=[call(A(3), A(3))]),
    one(np.fix, A(6)),
    one(np.sinc, A(6), ulps=SUMMED),
    one(np.select, [A(5, dtype=bool), A(5, dtype=bool)], [A(5), 2.0], bad=[call([A(2)], [A(2)]), call([], [A(2)])]),
    one(np.piecewise, A(6), observe=piecewise),
    one(np.nan_to_num, A(6)),
    # Order
    Record(np.sort, [call(A(5, 2), 0)], call(A(131, 127)), [call(A()), call(A(3), kind="?")], signed_zeros=False),
    one(np.partition, A(2, 5), 2, observe=by_sides, bad=[call(A(3), 3), call(A(3), 1.0)]),
    one(np.argsort, A(5, 2), 0, bad=[call(A(3), 1)]),
    one(np.argpartition, A(2, 5), 2, observe=by_sides, bad=[call(A(3), -4)]),
    one(np.lexsort, (A(5), A(5, dtype=bool)), bad=[call((A(3), A(2)))]),
    one(np.unique, A(6), observe=totals, ulps=SUMMED),
    *[one(function, A(2, 4), 1, ulps=SUMMED, bad=[call(A(3), 1)]) for function in (np.median, np.nanmedian)],
    *[one(function, A(5), 0.3, ulps=SUMMED, bad=[call(A(3), 2)]) for function in (np.quantile, np.nanquantile)],
    *[one(function, A(5), 30, ulps=SUMMED, bad=[call(A(3), -1)]) for function in (np.percentile, np.nanpercentile)],
    # Positions and tests
    one(np.searchsorted, KNOTS, A(5), bad=[call(A(2, 2), 0), call(A(2), 0, "middle")]),
    one(np.digitize, A(5), KNOTS, bad=[call(A(2), [0, 2, 1])]),
    one(np.isin, A(5), [0, 1]),
    *[one(function, A(2, 3), observe=totals) for function in (np.nonzero, np.flatnonzero, np.argwhere)],
    *[one(function, A(2, 3), 1) for function in (np.count_nonzero, np.nanargmax, np.nanargmin)],
    *[one(function, A(5), A(5), 0.5) for function in (np.isclose, np.allclose)],
    *[one(function, A(5), A(5)) for function in (np.array_equal, np.array_equiv)],
    *[one(function, A(5)) for function in (np.isposinf, np.isneginf)],
    # Statistics
    *[one(f, A(2, 4), 1, ulps=SUMMED) for f in (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd)],
    *[one(function, A(2, 3), 1, bad=[call(A(0))]) for function in (np.nanmax, np.nanmin)],
    *[one(function, A(2, 5), ulps=SUMMED, bad=[call(A(2, 2, 2))]) for function in (np.cov, np.corrcoef)],
    one(np.bincount, BINS, A(6), 5, bad=[call(A(2), minlength=2), call(Given([-1, 0]), A(2), 2)]),
    one(np.histogram, KNOTS, 3, weights=A(5), ulps=SUMMED, bad=[call(A(2), 0), call(A(2), [1, 0])]),
    # Polynomials
    one(np.polyval, A(3), A(5)),
    *[one(function, A(2), A(4)) for function in (np.polyadd, np.polysub)],
    Record(
        np.polymul,
        [call(A(3, within=(1, 3)), A(4, within=(1, 3))), call(A(), A(2)), call([0, 0, 1, 2], A(3)), call(A(0), [0, 0])],
        bad=[call(A(2, 2), A(2))],
        unsupported=[call(A(2), np.poly1d([1, 2]))],
        ulps=SUMMED,
        signed_zeros=False,
    ),
    one(np.polyder, A(5), 2, bad=[call(A(3), -1)]),
    one(np.polyint, A(3), 2, A(2), ulps=SUMMED, bad=[call(A(3), -1), call(A(3), 3, [1, 2])]),
    one(np.polyfit, KNOTS, A(5), 1, ulps=SUMMED, bad=[call(A(3), A(4), 1), call(A(3), A(3), -1)]),
    # Sampled values
    one(np.interp, A(6), Given(KNOTS), A(5), ulps=SUMMED, bad=[call(A(2), [0, 1], A(3)), call(A(2), [], [])]),
    one(np.ediff1d, A(5)),
    one(np.unwrap, A(5), period=3.0, ulps=SUMMED),
    one(np.trapezoid, A(2, 5), A(5), ulps=SUMMED),
    one(np.gradient, A(5), KNOTS, ulps=SUMMED, bad=[call(A(1)), call(A(3), 1, 1), call(A(3), A(2))]),
    *[
        Record(
            f, [call(A(6), A(3), "same")], call(A(17000), A(6)), [call(A(0), A(2)), call(A(2, 2), A(2))], ulps=SUMMED
        )
        for f in (np.convolve, np.correlate)
    ],
]
