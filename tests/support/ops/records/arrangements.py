"""Functions that pick, put, pad and build arrays."""

import numpy as np

from tests.support.ops.records.record import SUMMED, A, Given, Record, call
from tests.support.ops.records.shapes import written

MASK = np.array([[True, False, True], [False, True, True]])

PICKS = [
    Record(
        np.compress,
        [
            call([1, 0, 1], A(2, 3), 1),
            call([True, False], A(2, 3)),
            call([0, 1, 0, 0], A(2, 3), axis=0),
            call([], A(2)),
        ],
        bad=[call([[True]], A(2)), call([0, 0, 1], A(2))],
    ),
    Record(np.extract, [call(MASK, A(2, 3)), call([0.0, 2.0], A(3))], bad=[call([0, 1], A(1))]),
    Record(
        np.choose,
        [
            call(Given([[2, 0, 1], [1, 1, 0]]), [A(2, 3), A(3), 1]),
            call([1, 0], A(2, 3, 2)),
            call(Given(1), [A(), Given(1.5)]),
            call(A(3, dtype=bool), [A(3), 2.5]),
            call(Given([-4, 7, 1]), A(3, 3), mode="wrap"),
            call(Given([-4, 7, 1]), A(3, 3), mode="clip"),
        ],
        bad=[call(Given([-1]), A(2, 1)), call(Given([2]), A(2, 1)), call(Given([0.0]), A(2, 1)), call([0, 1], A(2, 3))],
    ),
    Record(
        np.delete,
        [
            call(A(3, 4), 1, 1),
            call(A(3, 4), [0, -1, 5, 5]),
            call(A(4, 2), Given(-1), 0),
            call(A(4), Given(0)),
            call(A(15, 2), slice(1, None, 2), 0),
            call(A(3), np.array([True, False, True])),
            call(A(3), []),
            call(A(1), 0),
        ],
        call(A(131, 128), 7, 1),
        bad=[call(A(3), 3), call(A(3), Given(-4)), call(A(3), 0, 1), call(A(3), [0.0])],
    ),
    Record(
        np.insert,
        [
            call(A(3, 4), 1, A(3), 1),
            call(A(3), 0, 2.5),
            call(A(3), 3, A(2)),
            call(A(2, 3), [1], A(2, 2), 1),
            call(A(2, 2), [3, -1, 0], A(3)),
            call(A(4, 2), slice(0, 4, 2), A(2), 0),
            call(A(3, 2), Given(-1), A(2, 2), 0),
            call(A(3), Given(3), A()),
            call([1.0, 2.0], 1, A()),
            call(A(3), [], 1),
        ],
        bad=[call(A(3), 4, 1), call(A(3), Given(4), 1), call(A(3), [0, 1], A(3)), call(A(3), [[0]], 1)],
    ),
    Record(
        np.resize,
        [call(A(2, 3), (2, 7)), call(A(2, 3), 4), call(A(), (2, 2)), call(A(0), 2), call(A(3), (0, 2)), call(A(3), ())],
        bad=[call(A(3), -1)],
    ),
    Record(
        np.unravel_index,
        [call(Given([[0, 23], [7, 13]]), (2, 3, 4)), call(Given(5), (2, 3), "F"), call(Given([1]), 2)],
        bad=[call(Given(6), (2, 3)), call(Given([-1]), (2, 3)), call(Given([1.0]), (2, 3))],
    ),
    Record(
        np.ravel_multi_index,
        [
            call((Given([0, 1]), Given([[2], [0]])), (2, 3)),
            call((Given(1), 2), (2, 3), order="F"),
            call(Given([[-1, 5], [-1, 5]]), (2, 3), ("clip", "wrap")),
        ],
        bad=[call((Given(1), 3), (2, 3)), call((Given(1),), (2, 3))],
    ),
    Record(np.ix_, [call(Given([0, 2]), [True, False, True], []), call(A(2))], bad=[call(Given([[0]]))]),
]

PUTS = [
    Record(
        np.put,
        [
            call(A(3, 4), Given([[11, 0], [-2, 0]]), A(3)),
            call(A(3), 1, A(2)),
            call(A(2, 2), Given([-9, 6]), 1, mode="wrap"),
            call(A(2, 2), Given([-9, 6]), A(5), "clip"),
            call(A(3), [0], []),
            call(A(), 0, 1),
        ],
        bad=[call(A(3), Given([3]), 1), call(A(3), Given([0.0]), 1), call(A(3), 0, 1, "nearest")],
        observe=written,
    ),
    Record(
        np.put_along_axis,
        [
            call(A(2, 4), Given([[3, 1], [0, -1]]), A(2, 1), 1),
            call(A(2, 3), np.array([[1]]), 7, 0),
            call(A(3), Given([2, 0]), A(2), None),
        ],
        bad=[call(A(2, 3), Given([0]), 1, 0), call(A(2), Given([2]), 1, 0), call(A(3), Given([0, 1]), A(3), 0)],
        observe=written,
    ),
    *[
        Record(
            function,
            [
                call(A(2, 3), Given(MASK), A(3)),
                call(A(2, 3), MASK.ravel().astype(int), A(2, 4)),
                call(A(2, 3), Given(MASK), 2.5),
                call(A(2), Given([False, True]), [A(), 2]),
            ],
            bad=[call(A(3), [True], 1), call(A(2, dtype=int), [True, True], A(2))],
            observe=written,
        )
        for function in (np.putmask, np.place)
    ],
]

BUILDS = [
    Record(
        np.block,
        [
            call([[A(2, 2), A(2, 1)], [A(1, 3)]]),
            call([[A(), 1], [A(2)]]),
            call([A(2, 1, 2), np.ones((2, 1, 1))]),
            call([[[A(2)]]]),
            call(A(2, 3)),
        ],
        bad=[call([A(2), [A(2)]]), call([(A(2), A(2))]), call([[A(2)], []]), call([[A(2)], [A(3)]])],
    ),
    Record(
        np.pad,
        [
            call(A(3, 4), ((1, 2), (0, 3)), constant_values=((1, 2), (3, 4))),
            call(A(3), 2),
            call(A(2, 2), (1, 0), constant_values=-7),
            call(A(0, 2), [[1], [2]]),
            call(A(3), 0, "edge"),
            call(A(), 1),
            *[call(A(3, 1, 2), ((1, 2), (2, 1), (0, 1)), mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
            *[call(A(3), (14, 9), mode) for mode in ("wrap", "reflect", "symmetric")],
            *[call(A(3, 1), (7, 1), mode, reflect_type="odd") for mode in ("reflect", "symmetric")],
            call(A(3, 2), (2, 3), "linear_ramp", end_values=(1, 5)),
            call(A(4, 3), 1, "mean", stat_length=(2, 9)),
            call(A(4, 3), (1, 0), "maximum"),
            call(A(4, 3), (2, 1), "median"),
            call(A(4), 2, "minimum", stat_length=3),
        ],
        call(A(131, 127), 1, "wrap"),
        bad=[
            call(A(3), -1),
            call(A(3), 1.0),
            call(A(3), (1, 2, 3)),
            call(A(3), 1, "nearest"),
            call(A(3), 1, "edge", constant_values=1),
            call(A(0), 1, "edge"),
            call(A(3), 1, "maximum", stat_length=0),
        ],
        unsupported=[call(A(3), 1, lambda vector, widths, axis, options: None)],
        ulps=SUMMED,
    ),
    Record(np.diagflat, [call(A(2, 2)), call(A(2), -1), call(A())]),
    Record(np.broadcast_arrays, [call(A(3, 1), A(4), 1.5), call(A(2)), call(A(), A(0))], bad=[call(A(2), A(3))]),
    Record(
        np.meshgrid,
        [
            call(A(2), A(3)),
            call(A(2), A(2, 2), [1, 2, 3], indexing="ij"),
            call(A(2), A(3), A(), sparse=True),
            call(A(2), A(3), copy=False),
            call(A(2)),
        ],
        bad=[call(A(2), indexing="yx")],
    ),
    Record(
        np.linspace,
        [
            call(A(2, 1), A(3), 4),
            call(0, Given(1.5), 7),
            call(A(), 2.5, 3, False, True),
            call(A(2), A(2), 3, axis=-1, dtype=np.float64),
            call(A(), 9, 4, dtype=int),
            call(A(), A(), 1),
            call(A(2), 1, 0),
        ],
        bad=[call(A(), 1, -1), call(A(), 1, 2.0), call(A(2), A(3)), call(A(), 1, axis=1)],
        ulps=SUMMED,
    ),
    Record(
        np.logspace,
        [
            call(A(2, 1), A(3), 4),
            call(0, 1, 3, False, A(within=(1, 3))),
            call(A(), 1, 3, base=A(2, within=(1, 3)), axis=-1),
        ],
        ulps=32,
    ),
    Record(
        np.geomspace,
        [
            call(A(2, 1, within=(1, 3)), A(3, within=(4, 9)), 4),
            call(Given(-1.5), -100, 3, False),
            call(1, A(2, within=(1, 3)), 3, axis=1),
            call(A(within=(1, 3)), 5, 1),
        ],
        bad=[call(Given([1.0, 0.0]), 2), call(A(), 0)],
        ulps=32,
    ),
    Record(
        np.vander,
        [call(A(4)), call(Given([0.0, -2.0]), 4, increasing=True), call(A(2), 1), call(A(2), 0), call(A(0), 2)],
        bad=[call(A(2, 2)), call(A(2), -1)],
        ulps=4,
    ),
    Record(
        np.apply_along_axis,
        [
            call(lambda line: line[::-1] * line[0], 0, A(3, 2)),
            call(np.sum, -1, A(2, 1, 3)),
            call(np.outer, 1, A(2, 3, 1), A(2)),
            call(np.max, 0, A(3)),
        ],
        bad=[call(np.sum, 2, A(2, 3)), call(np.sum, 0, A(2, 0))],
        ulps=SUMMED,
    ),
    Record(
        np.apply_over_axes,
        [call(np.sum, A(2, 3, 2), [0, -1]), call(np.flip, A(2, 3), 1)],
        bad=[call(lambda a, axis: a.sum(), A(2, 3), 0)],
        ulps=SUMMED,
    ),
    Record(np.common_type, [call(A(2), A(3, dtype=np.float32))], observe=lambda f, *args: f(*args).__name__),
    Record(np.can_cast, [call(A(2), np.float32), call(A(2), np.int64, "same_kind")]),
]

RECORDS = [*PICKS, *PUTS, *BUILDS]
