"""Functions that factorize a matrix."""

import numpy as np

from tests.support.ops.records.record import SUMMED, A, Given, Record, call


class Definite(A):
    """Far from singular in every dtype, and positive definite by either triangle, though not symmetric."""

    def draw(self, random, dtype):
        n, a = self.shape[-1], super().draw(random, dtype)
        return np.where(np.eye(n, dtype=bool), np.abs(a) + 5 * n, a if a.dtype != bool else 0).astype(a.dtype)


class Shuffled(Definite):
    """Its rows are out of order, so elimination has to swap them."""

    def draw(self, random, dtype):
        return np.roll(super().draw(random, dtype), 1, -2)


SHAPES = [(2, 2, 2), (1, 1), (3, 3), (2, 5, 5), (0, 0), (2, 0, 0), (0, 3, 3)]
NOT_SQUARE = [call(A()), call(A(3)), call(A(2, 3)), call(A(3, 3, 2))]
SINGULAR = Given([[1.0, 2.0], [2.0, 4.0]])

RECORDS = [
    Record(
        np.linalg.solve,
        [
            *[call(Shuffled(*shape), A(shape[-1], 2)) for shape in SHAPES],
            call(Shuffled(2, 2, 2), A(2)),
            call(Shuffled(2, 1, 2, 2), A(3, 2, 1)),
            call(Shuffled(5, 5), A(2, 5, 3)),
            call(Shuffled(2, 2), A(2, 0)),
            call(Shuffled(2, 2, dtype=np.float32), A(2, dtype=np.int8)),
            call([[0, 2], [1, 1]], A(2)),
            call(Shuffled(2, 2), [1, 2]),
        ],
        call(Shuffled(40, 40), A(40, 3)),
        bad=[
            call(A(3), A(3)),
            call(A(2, 3), A(2)),
            call(A(2, 2), A()),
            call(A(2, 2), A(3)),
            call(A(3, 2, 2), A(3, 2)),
            call(A(2, 2, 2), A(3, 2, 2)),
            call(SINGULAR, A(2)),
        ],
        ulps=SUMMED,
    ),
    Record(
        np.linalg.tensorsolve,
        [
            call(A(2, 2, 4), A(2, 2)),
            call(A(6, 2, 3), A(6)),
            call(A(2, 6, 3), A(6), axes=(2, 0)),
            call(Shuffled(2, 2), [1, 2], axes=()),
            call([[0, 2], [1, 1]], A(2)),
            call(A(1, 1), A()),
            call(A(0, 0), A(0)),
        ],
        bad=[call(A(2, 3), A(2)), call(A(2, 2), A(3)), call(A(2, 2), A(2), axes=(-1,)), call(SINGULAR, A(2))],
        ulps=SUMMED,
    ),
    Record(
        np.linalg.inv,
        [call(Shuffled(*shape)) for shape in SHAPES],
        call(Shuffled(40, 40)),
        bad=[*NOT_SQUARE, call(SINGULAR)],
        ulps=SUMMED,
    ),
    Record(
        np.linalg.cholesky,
        [*[call(Definite(*shape)) for shape in SHAPES], call(Definite(2, 2, 2), upper=True)],
        call(Definite(40, 40)),
        bad=[*NOT_SQUARE, call(A(3), upper=True), call(SINGULAR)],
        ulps=SUMMED,
    ),
    Record(
        np.linalg.slogdet,
        [*[call(Shuffled(*shape)) for shape in SHAPES], call(SINGULAR)],
        call(Shuffled(40, 40)),
        bad=NOT_SQUARE,
        ulps=SUMMED,
    ),
]
