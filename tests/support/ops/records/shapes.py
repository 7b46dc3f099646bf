"""Functions that only move elements: views, copies, joining, splitting and picking."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.support.ops.records.record import A, Given, Record, call


def of_views(function, a, b):
    pairs = (a, b), (a, a[1:]), (a[::2], a[1::2]), (a[:2], a[2:]), (a, a.copy()), (a, a[0])
    return [np.bool_(function(*pair)) for pair in pairs]


def written(function, target, *args, **kwargs):
    target = target.copy("K")
    function(target, *args, **kwargs)
    return target


def joining(function, *more, bad=()):
    samples = [call([A(2, 3), A(2, 3)]), call((A(3), np.arange(3), A(3, dtype=np.float32))), call([A(0, 2), A(0, 2)])]
    return Record(function, [*samples, *more], call([A(131, 127)] * 2), [call([A(2, 3), A(3, 4)]), *bad])


def splitting(function, *more, bad=()):
    samples = [call(A(4, 4, 2), 2), call(A(4, 4, 2), [1, -1, 9]), call(A(0, 0, 0), 1)]
    return Record(function, [*samples, *more], bad=[call(A(4, 4, 2), 0), *bad])


ANY_SHAPE = [call(A(3, 4)), call(A()), call(A(0, 2))]
LIKE = [*ANY_SHAPE, call(A(3), np.int32), call(A(3, 4), order="F", shape=(2, 3))]

VIEWS = [
    Record(np.reshape, [call(A(3, 4), (2, -1)), call(A(3, 4), 12, order="F"), call(A(), 1)], bad=[call(A(3), 2)]),
    Record(np.ravel, [*ANY_SHAPE, call(A(3, 4), "F"), call(A(3, 4), "K")], bad=[call(A(3), "Z")]),
    Record(np.transpose, [call(A(2, 3, 4), (1, -1, 0)), *ANY_SHAPE], bad=[call(A(2, 3), (0, 0))]),
    Record(np.matrix_transpose, [call(A(2, 3, 4))], bad=[call(A(3))]),
    Record(np.swapaxes, [call(A(2, 3, 4), 0, -1)], bad=[call(A(2, 3), 0, 2)]),
    Record(np.moveaxis, [call(A(2, 3, 4), 0, -1), call(A(2, 3, 4), [0, 1], [2, 0])], bad=[call(A(2, 3), 0, 2)]),
    Record(np.rollaxis, [call(A(2, 3, 4), 2, 1)], bad=[call(A(2, 3), 2)]),
    Record(np.squeeze, [call(A(1, 3, 1, 2)), call(A(1, 3, 1), axis=-1), call(A(1))], bad=[call(A(2, 3), 0)]),
    Record(np.expand_dims, [call(A(2, 3), (0, -1)), call(A(), 0)], bad=[call(A(2), 3)]),
    Record(np.flip, [*ANY_SHAPE, call(A(2, 3, 4), (0, 2))], bad=[call(A(2), 1)]),
    Record(np.fliplr, [call(A(2, 3))], bad=[call(A(2))]),
    Record(np.flipud, [call(A(2, 3))], bad=[call(A())]),
    Record(np.rot90, [call(A(2, 3)), call(A(2, 3, 4), 3, (2, 0))], bad=[call(A(2))]),
    Record(np.broadcast_to, [call(A(3, 1), (2, 3, 4)), call(A(), (0, 2))], bad=[call(A(3), (4,))]),
    Record(np.diagonal, [call(A(3, 4), 1), call(A(3, 2, 4), -1, 2, 0), call(A(2, 2), 3)], bad=[call(A(3))]),
    Record(
        sliding_window_view,
        [call(A(4, 5), (2, 3)), call(A(4, 5), 2, axis=0)],
        bad=[call(A(3), 4)],
        unsupported=[call(A(3), 2, writeable=True)],
    ),
    *[
        Record(function, [*ANY_SHAPE, call(A(3), A(), A(2, 1, 2), 1.5)])
        for function in (np.atleast_1d, np.atleast_2d, np.atleast_3d)
    ],
    splitting(np.array_split, call(A(2, 7), 3, -1)),
    splitting(np.split, call(A(2, 6), 3, -1), bad=[call(A(5), 2), call(A(4), 2, 1)]),
    splitting(np.hsplit, call(A(4), 2), bad=[call(A(), 1)]),
    splitting(np.vsplit, bad=[call(A(4), 2)]),
    splitting(np.dsplit, bad=[call(A(4, 4), 2)]),
    Record(np.unstack, [call(A(3, 2), axis=1), call(A(3))], bad=[call(A())]),
]

COPIES = [
    Record(np.copy, [*ANY_SHAPE, call(A(3, 4), "F")], bad=[call(A(3), "Z")]),
    Record(
        np.astype,
        [call(A(3, 4), np.float64), call(A(5), np.int32), call(A(5), bool), call(A(3), float, copy=False)],
        call(A(131, 127), np.float32),
        unsupported=[call(A(3), np.float16)],
    ),
    Record(np.zeros_like, LIKE),
    Record(np.ones_like, LIKE),
    Record(np.empty_like, LIKE, observe=lambda empty_like, *args, **kwargs: np.ones_like(empty_like(*args, **kwargs))),
    Record(np.full_like, [call(A(3, 4), A(4)), call(A(3), 2), call(A(3), A(), shape=2)], bad=[call(A(3), A(4))]),
    Record(
        np.copyto,
        [call(A(3, 4), A(4)), call(A(3, 4), A(3, 1), where=A(4, dtype=bool)), call(A(3), 1)],
        bad=[call(A(3), A(4)), call(A(3, dtype=int), A(3))],
        observe=written,
    ),
    Record(
        np.fill_diagonal,
        [call(A(3, 4), A(2)), call(A(7, 2), A(), wrap=True), call(A(2, 2, 2), 1)],
        bad=[call(A(3), 1), call(A(2, 3, 2), 1)],
        observe=written,
    ),
]

QUERIES = [
    *[Record(function, [call(A(6), A(6))], observe=of_views) for function in (np.shares_memory, np.may_share_memory)],
    *[Record(function, ANY_SHAPE) for function in (np.shape, np.ndim, np.iscomplexobj, np.isrealobj)],
    Record(np.diag_indices_from, [call(A(3, 3)), call(A(2, 2, 2))], bad=[call(A(3)), call(A(2, 3))]),
    *[
        Record(function, [call(A(3, 4)), call(A(3, 3), k=-1)], bad=[call(A(3))])
        for function in (np.tril_indices_from, np.triu_indices_from)
    ],
    Record(np.size, [*ANY_SHAPE, call(A(3, 4), -1)], bad=[call(A(3), 1)]),
    Record(
        np.result_type,
        [call(A(2, 2), np.float32), call(A(2), Given(1.5)), call(A(), 1)],
        observe=lambda result_type, *args: result_type(*args).name,
    ),
]

JOINS = [
    joining(
        np.concatenate,
        call([A(2, 3), A(2, 1), A(2, 0)], -1),
        call([A(2, 3), A(), Given(1.5)], axis=None),
        call([A(2), A(3)], dtype=np.float64),
        bad=[call([A(), A()]), call([A(2), A(2)], 1), call([A(2), A(2)], dtype=int)],
    ),
    joining(np.stack, call([A(2, 3)] * 3, -1), call([A(), Given(1.5), 2]), call(A(3, 2), 1), bad=[call([A(2)], 2)]),
    joining(np.hstack, call([A(), A(2), 1.5]), call([A(2), A(3)], dtype=np.float64)),
    joining(np.vstack, call([A(), Given(1.5)]), call([A(3), A(2, 3)])),
    joining(np.dstack, call([A(), A()]), call([A(2, 3), A(2, 3, 2)])),
    joining(np.column_stack, call([A(3), A(3, 2)]), call([A(), Given(1.5)])),
    Record(
        np.append,
        [call(A(2, 3), A(1, 3), 0), call(A(2, 3), A(2)), call(A(3), 1.5), call(A(0), [A(), 2])],
        bad=[call(A(2, 3), A(3), 0)],
    ),
]

PICKS = [
    Record(
        np.take,
        [
            call(A(3, 4), Given([[3, 0], [-1, 3]]), 1),
            call(A(3, 4), [11, 0, 0]),
            call(A(3, 4), 1, 0),
            call(A(3, 4), Given(2), -1),
            call(A(3), 1),
            call(A(3), []),
            call(A(3), Given([True, False])),
            call(A(3), Given([-4, 7, 1]), mode="wrap"),
            call(A(3), Given([-4, 7, 1]), mode="clip"),
        ],
        call(A(131, 127), A(200, dtype=int, within=(-131, 130)), 0),
        bad=[
            call(A(3), Given([3])),
            call(A(3), Given([1.0])),
            call(A(3), [0], 1),
            call(A(3), [0], mode="nearest"),
            call(A(0), [0], mode="wrap"),
        ],
    ),
    Record(
        np.take_along_axis,
        [
            call(A(2, 4), Given([[3, 3], [0, -1]]), 1),
            call(A(2, 3), np.array([[1]]), 0),
            call(A(2, 3), Given([5]), None),
        ],
        bad=[call(A(2, 3), Given([0]), 0), call(A(2), Given([0.0]), 0), call(A(2), Given([2]), 0)],
    ),
    Record(
        np.roll,
        [
            call(A(3, 4), 1, 1),
            call(A(3, 4), -5),
            call(A(3, 4), (1, -2, 7), (0, 1, 1)),
            call(A(3, 4), 3, (0, 1)),
            call(A(3, 4), Given([-4, 6]), (0, 1)),
            call(A(2, 3), Given(4)),
            call(A(3), 3),
            call(A(), 1),
            call(A(0, 2), 1, 0),
        ],
        call(A(131, 127), 3, 1),
        bad=[call(A(3), 1, 1), call(A(3, 3), (1, 2, 3), (0, 1)), call(A(3), [[1]], 0)],
    ),
    Record(
        np.repeat,
        [
            call(A(2, 3), 2, 1),
            call(A(2, 3), 3),
            call(A(3, 2), [2, 0, 1], 0),
            call(A(3), 1),
            call(A(3), 0),
            call(A(), 2),
            call(A(2), [1.0, 2.0]),  # NumPy casts a list, where it refuses an array
        ],
        call(A(131, 127), 2, 0),
        bad=[call(A(3), -1), call(A(3), [1, 2]), call(A(3), 2, 1)],
    ),
    Record(
        np.tile,
        [call(A(2, 3), 2), call(A(3), (2, 1, 2)), call(A(2, 3), (1, 1)), call(A(), 3), call(A(), ()), call(A(2), 0)],
        call(A(131, 127), (2, 1)),
        bad=[call(A(3), -1), call(A(3), 1.5)],
    ),
    Record(
        np.diff,
        [
            call(A(3, 5)),
            call(A(5, 2), 2, 0),
            call(A(3, 2), prepend=0, append=A(3, 2)),
            call(A(3), prepend=A()),
            call(A(3), 0),
            call(A(2), 3),
        ],
        call(A(131, 128)),
        bad=[call(A()), call(A(3), -1), call(A(3), axis=1), call(A(3, 2), prepend=A(2))],
    ),
    Record(
        np.diag,
        [call(A(3)), call(A(3), 2), call(A(2), -3), call(A(0), 1), call(A(3, 4), 1)],
        call(A(131)),
        bad=[call(A()), call(A(2, 2, 2))],
    ),
    *[
        Record(
            function,
            [call(A(3, 4)), call(A(2, 4, 3), -1), call(A(3), k=1), call(A(0, 2))],
            call(A(131, 127)),
            bad=[call(A())],
        )
        for function in (np.tril, np.triu)
    ],
]

RECORDS = [*VIEWS, *COPIES, *QUERIES, *JOINS, *PICKS]
