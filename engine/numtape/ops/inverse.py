"""The inverse trigonometric and hyperbolic functions.

The partials factor `1 - x**2`, which would cancel near 1, and leave `1 + x**2` to `hypot`.
"""

import numpy as np

from numtape.ops.arithmetic import sqrt, square
from numtape.ops.elementwise import ufunc
from numtape.ops.length import cosine, hypot, sine, turning
from numtape.ops.links import saturating, steep
from numtape.ops.transcendental import c_function

arcsin = ufunc(np.arcsin, c_function("asin"), lambda out, x: steep(1 / sqrt((1 - x) * (1 + x))))
arccos = ufunc(np.arccos, c_function("acos"), lambda out, x: steep(-1 / sqrt((1 - x) * (1 + x))))
arctan = ufunc(np.arctan, c_function("atan"), lambda out, x: saturating(square(1 / hypot(1, x))))
arctan2 = ufunc(
    np.arctan2,
    c_function("atan2"),
    lambda out, y, x: saturating(turning(cosine, x, y)),
    lambda out, y, x: saturating(-turning(sine, x, y)),
)

arcsinh = ufunc(np.arcsinh, c_function("asinh"), lambda out, x: 1 / hypot(1, x))
arccosh = ufunc(np.arccosh, c_function("acosh"), lambda out, x: steep(1 / (sqrt(x - 1) * sqrt(x + 1))))
arctanh = ufunc(np.arctanh, c_function("atanh"), lambda out, x: 1 / ((1 - x) * (1 + x)))
