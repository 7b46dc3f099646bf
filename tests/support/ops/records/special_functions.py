"""SciPy's special functions. The tolerances are mostly for SciPy's own errors; tests/scipy asks mpmath."""

import numpy as np
from scipy import special

from tests.support.ops.records.record import A, Record, call
from tests.support.ops.records.ufuncs import POSITIVE, PROBABILITY, UNIT, ufunc, ufuncs

#: Clear of the roots, where SciPy's relative error has no bound.
LARGE = (2.5, 6)


def subnormal(x):
    return (x != 0) & (np.abs(x) < np.finfo(x.dtype).tiny)


def extreme(a, b):
    """SciPy overflows on a subnormal, and takes no negative integer beyond 2^31 for one."""
    return subnormal(a) | subnormal(b) | (np.minimum(a, b) < -(2**31)) | (np.minimum(a, b) > 1e30)


def evaluated(function, *fixed, within=POSITIVE):
    """One whose values are SciPy's own. It has no derivative by the `fixed` arguments, which come first."""
    rest = [A(3, within=within)] * (function.nin - len(fixed) - 1)
    return Record(function, [call(*fixed, *rest, A(2, 3, within=within))], disputed=slow)


def slow(*operands):
    """SciPy sums as many terms as a huge argument asks for."""
    return np.any([np.abs(x) > 3 for x in operands], axis=0)


RECORDS = [
    ufunc(special.gammaln, LARGE, ulps=32, disputed=subnormal),
    ufunc(special.gamma, POSITIVE, ulps=8),
    ufunc(special.gammasgn),
    ufunc(special.digamma, LARGE, ulps=8),
    # With an operand of 300, SciPy has lost three digits.
    ufunc(special.betaln, LARGE, LARGE, ulps=256, disputed=extreme),
    Record(
        special.beta,
        [call(A(3, 1, within=POSITIVE), A(7, within=POSITIVE))],
        bad=[call(A(3), A(4))],
        ulps=4096,
        signed_zeros=False,
        disputed=lambda a, b: extreme(a, b) | (a <= 0) & (b <= 0),  # at two poles, its infinity has either sign
    ),
    *ufuncs(special.erfcx, special.log_ndtr, ulps=16),
    ufunc(special.erfinv, UNIT, ulps=8, signed_zeros=False),
    ufunc(special.erfcinv, PROBABILITY, ulps=8, signed_zeros=False, disputed=subnormal),
    ufunc(special.ndtri, PROBABILITY, ulps=8),
    *ufuncs(special.i0, special.i1, special.i0e, special.i1e, ulps=8, signed_zeros=False),
    ufunc(special.expm1, ulps=4, signed_zeros=False),
    ufunc(special.log1p, POSITIVE, ulps=4, signed_zeros=False),
    ufunc(special.entr, POSITIVE, ulps=4),
    ufunc(special.rel_entr, POSITIVE, POSITIVE, ulps=4),
    evaluated(special.jv, 1.5),
    evaluated(special.boxcox),
    Record(np.i0, [call(A(3, 4)), call(A()), call(A(0))], call(A(131, 127)), ulps=8),
]

#: These are the same op as the two `evaluated` ones above, so only their values and their partials need a test.
EVALUATED = [
    *map(evaluated, [special.j0, special.j1, special.y0, special.y1, special.k0, special.k1, special.wrightomega]),
    *map(
        evaluated,
        [special.exp1, special.expi, special.erfi, special.dawsn, special.exprel, special.sindg, special.cosdg],
    ),
    *map(evaluated, [special.boxcox1p, special.voigt_profile, special.cbrt, special.exp2, special.exp10]),
    *[evaluated(f, 1.5) for f in (special.yv, special.iv, special.kv, special.ive, special.kve)],
    *[evaluated(f, 2.5) for f in (special.gammainc, special.gammaincc, special.chdtr, special.chdtrc, special.stdtr)],
    *[evaluated(f, 2.5, within=PROBABILITY) for f in (special.gammaincinv, special.stdtrit)],
    *[evaluated(f, 2.5, 1.5, within=PROBABILITY) for f in (special.betainc, special.betaincc, special.betaincinv)],
    *[evaluated(f, 2.0) for f in (special.pdtr, special.pdtrc)],
    evaluated(special.gammainccinv, 2.5, within=PROBABILITY),
    *map(evaluated, [special.binom, special.loggamma, special.huber, special.airy, special.fresnel, special.sici]),
    *[evaluated(f, 3) for f in (special.eval_legendre, special.eval_chebyt, special.eval_chebyu)],
    *[evaluated(f, 3) for f in (special.eval_laguerre, special.eval_hermite, special.eval_hermitenorm)],
    *[evaluated(f, 3, 0.7) for f in (special.eval_gegenbauer, special.eval_genlaguerre)],
    evaluated(special.eval_jacobi, 3, 0.7, 1.5),
    evaluated(special.hyp1f1, 2.5, 1.5),
    *[evaluated(f, within=UNIT) for f in (special.ellipk, special.ellipe)],
    evaluated(special.hyp2f1, 0.5, 1.5, 2.5, within=UNIT),
]
