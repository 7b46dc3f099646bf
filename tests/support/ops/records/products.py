"""Products of vectors, matrices and tensors."""

import numpy as np

from tests.support.ops.records.record import SUMMED, A, Given, Record, call


def pairs(*shapes):
    return [call(A(*left), A(*right)) for left, right in shapes]


COMMON = [
    *pairs(((3, 5), (5, 5)), ((5,), (5,)), ((3, 5), (5,)), ((2, 0), (0, 0)), ((0, 2), (2, 2)), ((2, 3, 4), (2, 4, 4))),
    call(A(2, 3, dtype=np.float32), A(3, 3)),
    call(np.eye(3), A(3)),
]
WITH_SCALARS = [*pairs(((), (3,)), ((), ())), call(A(3), Given(1.5)), call(2, A(3))]
LARGE = call(A(131, 127), A(127, 127))

RECORDS = [
    Record(
        np.matmul,
        [*COMMON, *pairs(((4,), (2, 4, 3)), ((2, 1, 3, 4), (5, 4, 2)), ((2, 3, 4), (4, 2)), ((1, 1), (1, 1)))],
        LARGE,
        bad=pairs(((3, 4), (3, 4)), ((), (3,)), ((2, 3, 3), (4, 3, 3))),
        unsupported=[call(A(3, 3), A(3, 3), axes=[(1, 0)] * 3)],
        ulps=SUMMED,
    ),
    *[
        Record(function, COMMON + WITH_SCALARS, LARGE, bad=pairs(((3, 4), (3, 5)), ((3,), (1,))), ulps=SUMMED)
        for function in (np.dot, np.inner)
    ],
    Record(
        np.vdot,
        pairs(((2, 3), (3, 2)), ((), ()), ((0,), (0,))),
        call(A(131, 127), A(127, 131)),
        bad=pairs(((3,), (4,))),
        ulps=SUMMED,
    ),
    Record(np.outer, [*pairs(((3,), (2, 2)), ((0,), (2,))), *WITH_SCALARS], call(A(131), A(127))),
    Record(np.kron, [*pairs(((2, 3), (3, 2)), ((2,), (2, 1, 3)), ((0, 2), (2,))), *WITH_SCALARS], call(A(131), A(127))),
    Record(
        np.tensordot,
        [
            call(A(2, 3, 4), A(3, 4, 5)),
            call(A(2, 3, 4), A(4, 5, 2), ([0, -1], [2, 0])),
            call(A(2, 3), A(2, 4), (0, 0)),
            call(A(2, 3), A(4), 0),
            call(A(2, 3), A(2, 3)),
            call(A(2, 0), A(0, 3), 1),
        ],
        call(A(31, 17, 33), A(33, 31, 5), ([0, 2], [1, 0])),
        bad=[call(A(2, 3), A(3, 2)), call(A(2, 2), A(2, 2), ([0, 1], [0])), call(A(2, 2), A(2, 2), ([0, 0], [0, 1]))],
        ulps=SUMMED,
    ),
    Record(
        np.einsum,
        [
            call("bij,bkj->bki", A(2, 3, 4), A(2, 5, 4)),
            call("ii", A(3, 3)),
            call("iji->ji", A(3, 2, 3)),
            call("ba", A(2, 3)),
            call("aB, B", A(2, 3), A(3)),
            call("aA", A(2, 3)),
            call("ij->j", A(2, 3)),
            call("aa,ab->b", A(3, 3), A(3, 2)),
            call("i,j", A(3), A(2)),
            call("ij,ij->ij", A(3, 2), A(3, 2)),
            call("ij,k->", A(3, 2), A(4)),
            call(",i", A(), A(3)),
            call(",", A(), Given(1.5)),
            call("...ij,...j", A(2, 1, 3, 4), A(5, 4)),
            call("i...,i...->...", A(3, 2), A(1, 4, 2)),
            call("ij,jk->ik", A(2, 0), A(0, 3)),
            call("i,ij,j", A(2), A(2, 3), A(3)),
            call("ij,jk,kl,l->i", A(2, 3), A(3, 4), A(4, 5), A(5), optimize=True),
            call("ni,ij,nj->n", A(4, 3), A(3, 3), A(4, 3), optimize="optimal"),
            call("i,i,i", A(3), A(3), A(3), optimize=["einsum_path", (0, 1, 2)]),
            call(A(2, 3), [0, 30], A(3, 4), [30, ...], [..., 0]),
            call(A(2, 3), [30, 1]),
            call("i,i", A(3), A(3), dtype=np.float64),
        ],
        call("bij,bjk,k->bi", A(9, 31, 67), A(9, 67, 33), A(33)),
        bad=[
            call("ij,jk", A(2, 3), A(4, 2)),
            call("ii", A(2, 3)),
            call("ii", A(1, 3)),
            call("ij", A(3)),
            call("i,i", A(3)),
            call("i->j", A(3)),
            call("i->ii", A(3)),
            call("...i->i", A(2, 3)),
            call("i$", A(2, 3)),
            call(A(3), [52]),
            call("i,i", A(3), A(3), dtype=np.float32),
        ],
        unsupported=[call("ij->ji", A(2, 3), order="F")],
        ulps=SUMMED,
    ),
    Record(
        np.einsum_path,
        [call("ij,jk,k", A(2, 3), A(3, 4), A(4)), call("i,i", A(2), A(2), optimize=False)],
        observe=lambda einsum_path, *args, **kwargs: str(einsum_path(*args, **kwargs)[0]),
    ),
    Record(
        np.cross,
        [
            call(A(2, 1, 3), A(4, 3)),
            call(A(3), [0, 0, 1]),
            call(A(3, 2), A(2, 3), 0, 1, 0),
            call(A(3, 2), A(3, 2), axis=0),
        ],
        call(A(6001, 3), A(3)),
        bad=pairs(((4,), (4,)), ((), (3,)), ((2, 3), (4, 3))),
    ),
    Record(np.vecdot, pairs(((2, 1, 3), (4, 3)), ((3,), (3,))), bad=pairs(((3,), (1,)), ((), (1,))), ulps=SUMMED),
    Record(np.linalg.vecdot, [call(A(3, 2), A(3, 1), axis=0), call(A(3), A(3))], bad=pairs(((3,), (1,))), ulps=SUMMED),
    Record(
        np.linalg.multi_dot,
        [
            call([A(2, 5), A(5, 1), A(1, 4), A(4, 3)]),
            call([A(3), A(3, 2), A(2)]),
            call([A(2, 3), np.eye(3), A(3)]),
            call([A(3), A(3)]),
        ],
        bad=[call([A(2, 2)]), call([A(2, 2), A(2), A(2, 2)]), call([A(2, 2), A(3, 2), A(2, 2)])],
        ulps=SUMMED,
    ),
    Record(np.linalg.matmul, pairs(((2, 3, 4), (4, 2)), ((3,), (3,))), bad=pairs(((), (3,))), ulps=SUMMED),
    Record(np.linalg.tensordot, [call(A(2, 3), A(3, 2), axes=1), call(A(2, 3), A(2, 3))], ulps=SUMMED),
    Record(np.linalg.outer, pairs(((2,), (3,))), bad=pairs(((2, 2), (2,)))),
    Record(np.linalg.cross, [call(A(3, 2), A(3, 1), axis=0), call(A(3), A(3))], bad=pairs(((2,), (2,)))),
    Record(np.linalg.trace, [call(A(2, 3, 4), offset=1), call(A(2, 2), dtype=np.float64)], ulps=SUMMED),
    Record(np.linalg.diagonal, [call(A(2, 3, 4), offset=-1), call(A(2, 2))], bad=[call(A(2))]),
    Record(np.linalg.matrix_transpose, [call(A(2, 3, 4))], bad=[call(A(2))]),
]

if hasattr(np, "matvec"):
    RECORDS += [
        Record(np.matvec, pairs(((2, 1, 2, 3), (4, 3)), ((2, 3), (3,))), bad=pairs(((3,), (3,))), ulps=SUMMED),
        Record(np.vecmat, pairs(((4, 3), (2, 1, 3, 2)), ((3,), (3, 2))), bad=pairs(((3,), (1, 2))), ulps=SUMMED),
    ]
