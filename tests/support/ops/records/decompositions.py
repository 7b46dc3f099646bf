"""Eigenvalues, singular values, QR, and what is built on them."""

import numpy as np

from tests.support.ops.records.factorizations import NOT_SQUARE, SINGULAR, Definite, Shuffled
from tests.support.ops.records.record import SUMMED, A, Given, Record, call


class Spaced(A):
    """In every dtype it has full rank, and its eigenvalues and singular values are well apart."""

    def draw(self, random, dtype):
        a, (rows, columns) = super().draw(random, dtype), self.shape[-2:]
        diagonal = np.eye(rows, columns, dtype=bool)
        return np.where(diagonal, 8 * np.arange(1, columns + 1), a if a.dtype != bool else 0).astype(a.dtype)


def finite(function, a, *args, **kwargs):
    """What LAPACK makes of an infinity or a NaN depends on the routine, and it may never return."""
    return function(np.where(np.isfinite(a), a, a.dtype.type(1)), *args, **kwargs)


def determined(svd, *args, **kwargs):
    """Without the vectors beyond the first `k`, which are tied, and so have no derivative."""
    u, s, vh = finite(svd, *args, **kwargs)
    return u[..., : s.shape[-1]], s, vh[..., : s.shape[-1], :]


def as_complex(function, a):
    """The dtype of a real matrix's eigenvalues depends on its elements. test_general_spectra.py has those."""
    found = finite(function, a.astype(np.result_type(a, np.complex64)))
    return [part for z in (found if isinstance(found, tuple) else [found]) for part in (z.real, z.imag)]


NOT_MATRIX = [call(A()), call(A(3))]
SQUARE = [call(Spaced(2, 3, 3)), call(Spaced(1, 1)), call(Spaced(2, 0, 0))]
#: It has a real eigenvalue and a complex pair.
TURNING = Given(np.array([[0.2, -2, 0.1], [1, 0.5, 0.3], [0.4, 0.1, 3]]))
OBLONG = [call(Spaced(2, 3, 2)), call(Spaced(2, 4)), call(Spaced(2, 2)), call(Spaced(0, 2, dtype=float))]


def record(function, samples, observe=finite, **options):
    return Record(function, samples, ulps=SUMMED, observe=observe, **options)


RECORDS = [
    record(
        np.linalg.det,
        [*SQUARE, call(Shuffled(2, 2)), call(A(4, 4)), call(A(5, 5)), call(SINGULAR)],
        bad=NOT_SQUARE,
    ),
    *[
        record(function, [*SQUARE, call(TURNING)], as_complex, bad=NOT_SQUARE)
        for function in (np.linalg.eig, np.linalg.eigvals)
    ],
    record(np.linalg.eigh, [*SQUARE, call(Spaced(2, 2), "U")], bad=[*NOT_SQUARE, call(A(2, 2), "X")]),
    record(np.linalg.eigvalsh, [call(Spaced(2, 2), UPLO="u"), *SQUARE], bad=NOT_SQUARE),
    record(
        np.linalg.svd,
        [*OBLONG, call(Spaced(4, 2), full_matrices=False), call(Spaced(3, 3), hermitian=True)],
        determined,
        bad=[*NOT_MATRIX, call(A(2, 3), hermitian=True)],
    ),
    record(np.linalg.svdvals, OBLONG, bad=NOT_MATRIX),
    record(
        np.linalg.qr,
        [*OBLONG, call(Spaced(2, 4, 2), "complete"), call(Spaced(2, 3), "complete"), call(Spaced(3, 2), mode="r")],
        bad=[*NOT_MATRIX, call(A(2, 2), "thin")],
        unsupported=[call(A(2, 2), "raw")],
    ),
    record(
        np.linalg.pinv,
        [*OBLONG, call(Spaced(3, 3), hermitian=True), call(Spaced(2, 4, 3), [0.5, 0.1]), call(Spaced(2, 3), rtol=None)],
        bad=[*NOT_MATRIX, call(A(2, 2), 0.1, rtol=0.1)],
    ),
    record(
        np.linalg.lstsq,
        [
            call(Spaced(3, 2), A(3)),
            call(Spaced(4, 2), A(4, 2), rcond=-1),
            call(Spaced(2, 3), A(2, 2)),
            call(Spaced(3, 3), A(3), 0.5),
            call(Spaced(0, 2), A(0)),
        ],
        bad=[call(A(3), A(3)), call(A(3, 2), A(2)), call(A(2, 3, 2), A(3)), call(A(3, 2), A())],
    ),
    record(
        np.linalg.matrix_rank,
        [
            *OBLONG,
            call(SINGULAR),
            call(A(3)),
            call(Spaced(2, 3, 3), [12, 20]),
            call(Spaced(3, 3), hermitian=True, rtol=0.5),
        ],
        lambda matrix_rank, *args, **kwargs: np.int64(0) + finite(matrix_rank, *args, **kwargs),
        bad=[call(A(2, 2), 0.1, rtol=0.1)],
    ),
    record(
        np.linalg.cond,
        [
            call(Spaced(2, 3, 2)),
            *[call(Spaced(2, 2), p) for p in (-2, 1, "fro", -np.inf)],
            call(SINGULAR, 1),
            call(Given(np.zeros((2, 2)))),
        ],
        bad=[*NOT_MATRIX, call(A(0, 0)), call(A(2, 3), 1), call(A(2, 2), 3)],
    ),
    record(
        np.linalg.matrix_power,
        [call(A(2, 2, 2), 3), *[call(A(2, 2), n) for n in (0, 1, 6)], call(Definite(3, 3), -2)],
        bad=[call(A(3), 2), call(A(2, 3), 2), call(A(2, 2), 1.5), call(SINGULAR, -1)],
    ),
    record(
        np.linalg.matrix_norm,
        [
            call(A(2, 2, 3)),
            *[call(A(2, 3, 2), ord=order) for order in (2, -2, "nuc", 1)],
            call(A(2, 3), ord=2, keepdims=True),
        ],
        bad=[call(A(3)), call(A(2, 2), ord=3)],
    ),
    record(
        np.linalg.vector_norm,
        [call(A(2, 3)), call(A(2, 3, 2), axis=(0, 2), ord=3), call(A(2, 3), axis=1, ord=np.inf, keepdims=True)],
        None,
        bad=[call(A(3), ord="fro"), call(A(3), axis=1)],
    ),
]
