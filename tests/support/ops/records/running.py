"""Running sums and products."""

import numpy as np

from tests.support.ops.records.record import A, Record, call

SAMPLES = [call(A(3, 5), 0), call(A(2, 3, 2), -1), call(A(2, 3)), call(A()), call(A(0, 2), 1), call(A(2, 1), 1, float)]
INITIAL = [call(A(2, 5), axis=1, include_initial=True), call(A(4), dtype=float), call(A(0), include_initial=True)]
LARGE = call(A(131, 127, within=(0.9, 1.1)), axis=1)

RECORDS = [
    *[Record(function, SAMPLES, LARGE, [call(A(3), 1), call(A(3, 2), (0, 1))]) for function in (np.cumsum, np.cumprod)],
    *[Record(function, SAMPLES[:1]) for function in (np.nancumsum, np.nancumprod)],
    *[Record(function, INITIAL, bad=[call(A(2, 2))]) for function in (np.cumulative_sum, np.cumulative_prod)],
]
