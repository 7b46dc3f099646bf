"""Reductions, statistics and norms."""

import numpy as np

from tests.support.ops.records.record import SUMMED, A, Record, call

WEIGHTS = (1, 2)


def reduction(function, *more, **details):
    samples = [
        call(A(3, 5, 2), 1),
        call(A(3, 7)),
        call(A(3, 5, 2), axis=-1, keepdims=True),
        call(A(2, 1), 1),
        call(A()),
        call(A(0, 3), 1),
        call(A(0, 3), 0),
    ]
    details.setdefault("large", call(A(131, 127), 0))
    return Record(function, [*samples, *more], bad=[call(A(3, 4), 2), call(A(3, 4), 1.0)], **details)


AXES = [call(A(3, 5, 2), (2, 0)), call(A(3, 2), ()), call(A(3, 2), (0, 0)), call(A(3, 2), keepdims=True)]
DTYPES = [call(A(3, 4), 0, np.float64), call(A(3, 4, dtype=np.int32), dtype=np.int8)]
MASKED = call(A(2, 3), 1, where=np.array([True, False, True]))
SEEDED = call(A(2, 3), 0, initial=1, where=np.array([True, False, True]))

RECORDS = [
    reduction(np.sum, *AXES, *DTYPES, SEEDED, ulps=SUMMED),
    reduction(np.prod, *AXES, *DTYPES, SEEDED, ulps=SUMMED, large=call(A(7, 8200, within=(0.5, 1.5)), 0)),
    reduction(np.mean, *AXES, *DTYPES, MASKED, ulps=SUMMED),
    *[
        reduction(function, *AXES, DTYPES[0], call(A(4, 3), 0, ddof=1), MASKED, ulps=SUMMED)
        for function in (np.var, np.std)
    ],
    *[reduction(function, *AXES, SEEDED, signed_zeros=False) for function in (np.max, np.amax, np.min, np.amin)],
    reduction(np.ptp, *AXES, signed_zeros=False),
    *[reduction(function, *AXES, MASKED) for function in (np.any, np.all)],
    *[reduction(function, call(A(3, 2), keepdims=True), call(A(3, 2), (0, 1))) for function in (np.argmax, np.argmin)],
    Record(
        np.average,
        [
            call(A(3, 4), 1, A(4, within=WEIGHTS)),
            call(A(3, 4)),
            call(A(3, 4), weights=A(3, 4, within=WEIGHTS), keepdims=True),
            call(A(2, 3, 4), (2, 0), A(4, 2, within=WEIGHTS), returned=True),
            call(A(3, 4), 0, returned=True),
            call(A(3), weights=[1, 2, 3], returned=True),
            call(np.arange(3.0), weights=A(3, within=WEIGHTS)),
        ],
        call(A(131, 127), 1, A(127, within=WEIGHTS)),
        bad=[call(A(3, 4), weights=A(4)), call(A(3, 4), 0, A(4)), call(A(2), weights=[1, -1])],
        ulps=SUMMED,
    ),
    Record(
        np.linalg.norm,
        [
            call(A(5, 3), axis=1),
            call(A(2, 3, 4)),
            call(A()),
            call(A(0)),
            call(A(0, 3), axis=0),
            call(A(3, 4), "fro", keepdims=True),
            *[call(A(3, 4), order, 0) for order in (0, 1, 2, 3, 0.5, -1, np.inf, -np.inf)],
            *[call(A(2, 3, 4), order, (2, 1)) for order in (None, 1, -1, np.inf, -np.inf)],
        ],
        call(A(131, 127), axis=1),
        bad=[
            call(A(3), "fro"),
            call(A(3, 3), 3),
            call(A(2, 2, 2), 2),
            call(A(3), axis=1),
            call(A(3, 3), axis=(0, 0)),
        ],
        ulps=SUMMED,
    ),
    Record(
        np.trace,
        [call(A(4, 3)), call(A(3, 3), 1), call(A(3, 2, 4), -1, 2, 0), call(A(3, 3), 5), call(A(2, 2), dtype=float)],
        bad=[call(A(3)), call(A(3, 3), 0, 1, 1)],
        ulps=SUMMED,
    ),
]
