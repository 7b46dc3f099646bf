"""Elementwise ufuncs, whose samples differ only in their domains, and the functions that resemble them."""

import numpy as np
from scipy import special

from tests.support.ops.records.record import A, Given, Record, call

POSITIVE, UNIT, PROBABILITY = (0.3, 3), (-0.9, 0.9), (0.1, 0.9)


def ufunc(function, *domains, **details):
    def operands(*shapes):
        pairs = zip(shapes, domains or [None, None], strict=False)
        return call(*[A(*shape, within=domain) for shape, domain in pairs][: function.nin])

    samples = [operands((3, 7), (3, 7)), operands((), ()), operands((0, 2), (2,))]
    bad = [call(*[A(3)] * function.nin, dtype="no such dtype")]
    if function.nin == 2:
        samples.append(operands((2, 1, 3), (4, 1)))
        bad.append(operands((3,), (4,)))
    return Record(function, samples, operands((131, 127), (127,)), bad, **details)


def ufuncs(*functions, **details):
    return [ufunc(function, **details) for function in functions]


RECORDS = [
    *ufuncs(np.add, np.subtract, np.multiply, np.divide, np.negative, np.positive, np.conjugate, np.square),
    *ufuncs(np.absolute, np.fabs, np.sign, np.copysign, np.heaviside),
    *ufuncs(np.maximum, np.minimum, np.fmax, np.fmin, signed_zeros=False),
    ufunc(np.reciprocal, refused_kinds="biu"),
    ufunc(np.sqrt, POSITIVE),
    ufunc(np.cbrt, ulps=4),
    ufunc(np.hypot, ulps=2),
    ufunc(np.power, POSITIVE, POSITIVE, ulps=4),
    ufunc(np.float_power, POSITIVE, None, ulps=4),
    # Rounding
    *ufuncs(np.floor, np.ceil, np.trunc, np.rint, np.modf, np.floor_divide, np.remainder, np.fmod, np.divmod),
    # Exponentials and logarithms
    *ufuncs(np.exp, np.exp2, np.expm1, np.sinh, np.cosh, np.tanh, ulps=4),
    *[ufunc(function, POSITIVE, ulps=4) for function in (np.log, np.log2, np.log10, np.log1p)],
    *[ufunc(function, POSITIVE, POSITIVE, ulps=4) for function in (np.logaddexp, np.logaddexp2)],
    # Angles
    *ufuncs(np.sin, np.cos, np.arctan, np.arctan2, np.arcsinh, ulps=4),
    *[ufunc(function, UNIT, ulps=4) for function in (np.tan, np.arcsin, np.arccos, np.arctanh)],
    ufunc(np.arccosh, (1.2, 4), ulps=4),
    *ufuncs(np.deg2rad, np.radians, np.rad2deg, np.degrees, ulps=2),
    # Logic
    *ufuncs(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *ufuncs(np.isnan, np.isinf, np.isfinite, np.signbit),
    *ufuncs(np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
    *ufuncs(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift, dtype=np.int64),
    # SciPy. Its erfc and ndtr are themselves several ulp from the truth.
    *ufuncs(special.erf, special.expit, special.log_expit, ulps=4),
    *ufuncs(special.erfc, special.ndtr, ulps=16),
    ufunc(special.logit, PROBABILITY, ulps=4),
    *[ufunc(function, None, POSITIVE, ulps=4) for function in (special.xlogy, special.xlog1py)],
    Record(
        np.where,
        [
            call(A(3, 4, dtype=bool), A(3, 4), A(4)),
            call(A(3, 1, dtype=np.int32), 2, A(4)),
            call(A(4, dtype=bool), A(4), Given(0.5)),
            call(A(4, dtype=bool), 1.5, 0),
            call(A(dtype=bool), A(), A(dtype=np.float32)),
            call(np.array([True, False]), A(0, 2), 0.0),
        ],
        call(A(131, 127, dtype=bool), A(127), A(131, 1)),
        bad=[call(A(3, dtype=bool), A(3)), call(A(3, dtype=bool), A(3), A(4))],
    ),
    Record(
        np.clip,
        [
            call(A(3, 4), -1, 1),
            call(A(3, 4), A(4), A(3, 1)),
            call(A(5), None, 0.5),
            call(A(5), min=Given(-0.5)),
            call(A(5), -1000, 1000),
            call(A(), 1, -1),
            call(A(0), 0, 1),
            call(A(3), None, None),
            call(Given(0.25), A(3), 1),
        ],
        call(A(131, 127), -1, A(127)),
        bad=[call(A(3), A(4), 1), call(A(3), 0, 1, min=0)],
        signed_zeros=False,
    ),
    *[
        Record(
            function,
            [call(A(3, 4), 1), call(A(5)), call(A(5, within=(0, 120)), decimals=-1), call(A(), 2), call(A(0))],
            call(A(131, 127), 2),
            bad=[call(A(3), 1.5)],
        )
        for function in (np.round, np.around)
    ],
    Record(np.real, [call(A(3, 4)), call(A())]),
    Record(np.imag, [call(A(3, 4)), call(A())], observe=lambda imag, a: imag(a) * 1),
]
