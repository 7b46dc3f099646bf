"""The functions that may be given real values and belong to complex ones. `support.complex` has complex operands."""

import numpy as np

from tests.support.ops.records.record import SUMMED, A, Record, call


def _parts(function, *args, **kwargs):
    result = function(*args, **kwargs)
    return [result.real.copy(), result.imag.copy()] if result.dtype.kind == "c" else result


_ONE_AXIS = [call(A(2, 6)), call(A(5)), call(A(5, 2), 8, 0, "ortho"), call(A(2, 6), n=3, norm="forward")]
_TWO_AXES = [call(A(3, 4)), call(A(2, 3, 3), (4, 3), (2, 0), "ortho")]
_BAD_ONE = [call(A(4), 0), call(A(4), axis=1), call(A(4), norm="none")]
_BAD_TWO = [call(A(3, 4), (2, 3, 4), (0, 1)), call(A(4), axes=(0, 1))]

RECORDS = [
    *[
        Record(getattr(np.fft, name), _ONE_AXIS, bad=_BAD_ONE, ulps=SUMMED, observe=_parts)
        for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    ],
    *[
        Record(getattr(np.fft, name + suffix), _TWO_AXES, bad=_BAD_TWO, ulps=SUMMED, observe=_parts)
        for name in ("fft", "ifft", "rfft", "irfft")
        for suffix in "2n"
    ],
    *[
        Record(function, [call(A(3, 4)), call(A(5, 2), 0), call(A(3, 3, 2), axes=(0, -1))])
        for function in (np.fft.fftshift, np.fft.ifftshift)
    ],
    Record(np.angle, [call(A(5)), call(A(), deg=True)], ulps=2),
    *[Record(function, [call(A(2, 3)), call(A())]) for function in (np.isreal, np.iscomplex)],
]
