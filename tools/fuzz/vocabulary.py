"""What random programs are made of. `programs.py` fills in the fields, and keeps only what NumPy accepts.

    a     any value                 b, c   values that broadcast against it     axis   one of its axes
    x     a float value             y      a float value of its shape           n      the length of that axis
    m     a float matrix            key    a subscript                          at     integers along the axis
    u, w  float vectors             part   what may be assigned to [key]        k      a small count
    z     a float value that may be written, which NumPy's `ufunc.at` does not check
    spd   a positive definite matrix with as many rows as m

No form leaves its result to chance, as the order of `np.partition` or the sign of an eigenvector would.
"""


def _each(form, names):
    return [form.replace("NAME", name) for name in names.split()]


ARITHMETIC = [
    *_each("{a} NAME {b}", "+ - * + - * / // % < >= == & | ^"),
    *_each("{b} NAME {x}", "+ - * /"),
    *_each("np.NAME({a}, {b})", "maximum minimum fmax fmin hypot arctan2 logaddexp copysign fmod heaviside"),
    *_each("np.NAME({a})", "abs negative square sign floor rint invert logical_not signbit"),
    *_each("np.NAME({x})", "sin cos tanh exp expm1 arctan arcsinh sinh cosh cbrt sinc exp2 nan_to_num"),
    *_each("np.NAME(1.5 + {x} * {x})", "sqrt log log1p log2 log10 arccosh reciprocal"),
    *_each("special.NAME({x})", "erf erfc expit log_expit ndtr log_ndtr i0e i1"),
    *_each("special.NAME(0.5 + {x} * {x})", "gammaln digamma entr"),
    *_each("special.NAME({x}, axis={axis})", "logsumexp softmax log_softmax"),
    *_each("{a}.astype(NAME)", "single float np.int64 np.int32 bool"),
    "{a} ** {k}",
    "(1 + abs({x})) ** {y}",
    "special.xlogy({x}, 1 + {y} ** 2)",
    "np.where({a} > {b}, {a}, {c})",
    "np.where({x} > 0, np.sqrt(abs({x})), {b})",
    "np.clip({a}, -0.7, {b})",
    "np.select([{x} > 1, {y} < 0], [{x}, {y}], 0.5)",
    "np.polyval({u}, {x} / 2)",
    "math.tanh({x}[{element}]) * {b}",
    "max({x}[{element}], {x}.mean()) + {b}",
]

REDUCTIONS = [
    *_each("np.NAME({a}, axis={axis})", "sum sum prod mean max min ptp var std median any all count_nonzero"),
    *_each("np.NAME({a}, axis={axis})", "argmax argmin cumsum cumprod nansum nanmax nanmean sort diff trapezoid"),
    *_each("{a}.NAME()", "sum mean max min var argmax cumsum"),
    *_each("{a} - np.NAME({a}, axis={axis}, keepdims=True)", "sum max mean"),
    *_each("np.NAME.accumulate({x}, axis={axis})", "maximum logaddexp subtract"),
    "np.sum({a}, where={a} > {b})",
    "np.sum({x}[{y} > 0] ** 2)",
    "np.argsort({a}, axis={axis}, kind='stable')",
    "np.quantile({x}, 0.3, axis={axis})",
    "np.average({x}, {axis}, 1 + {y} ** 2)",
    "np.linalg.norm({x}, axis={axis})",
    "np.gradient({x}, axis={axis})",
    "np.add.reduceat({a}, [0, {n} // 2], axis={axis})",
    "np.searchsorted(np.sort({u}), {x})",
    "np.interp({x}, np.cumsum(0.1 + {u} ** 2) - 1, np.sin({u}))",
    "np.bincount(np.arange(len({u})) % 3, {u}, minlength=3)",
    *_each("np.convolve({u}, {w}, 'NAME')", "full same valid"),
]

VIEWS = [
    *["{a}[{key}]"] * 8,
    *_each("{a}.NAME", "T T ravel() reshape(-1) reshape(2,-1) reshape(-1,3) squeeze() copy() copy('F') flatten()"),
    *_each("np.NAME({a}, {axis})", "flip expand_dims"),
    *_each("np.NAME({a}, {axis}, 0)", "swapaxes moveaxis"),
    *_each("np.NAME({m})", "rot90 diagonal triu tril diag trace"),
    "np.broadcast_to({a}, ({k}, *np.shape({a})))",
    "np.lib.stride_tricks.sliding_window_view({a}, 2, {axis})",
    "np.array_split({a}, 2, {axis})[1]",
]

ARRANGEMENTS = [
    *_each("np.NAME([{x}, {y}], {axis})", "concatenate stack"),
    *_each("np.NAME({a}, {k}, {axis})", "roll repeat"),
    *_each("np.pad({a}, ({k}, 1), 'NAME')", "constant edge reflect wrap"),
    *_each("np.NAME_like({a})", "zeros ones"),
    "np.zeros(np.shape({a}))",
    "np.array([{x}, {y}])",
    "np.append({a}, {b})",
    "np.tile({a}, {k})",
    "np.take({a}, {at}, {axis})",
    "np.take_along_axis({x}, np.argsort({y}, {axis}, kind='stable'), {axis})",
    "np.delete({a}, 0, {axis})",
    "np.insert({x}, 1, 0.5, {axis})",
    "np.linspace({x}, {y}, 3)",
]

PRODUCTS = [
    "{m} @ {m}.T",
    "{m}.T @ np.sin({m})",
    "{x} @ {u}",
    "{u} @ {x}",
    "{a} @ {b}",
    "np.dot({a}, {b})",
    "np.vdot({x}, {y})",
    "np.outer({u}, {w})",
    "np.kron({u}, {w})",
    "np.subtract.outer({a}, {u})",
    "np.einsum('...i,...i->...', {x}, {y})",
    "np.einsum('ij,kj,k->i', {m}, {m}, {m}[:, 0])",
    "np.tensordot({x}, {y}, ({axis}, {axis}))",
    "np.cross({x}, {y})",
    "np.cov({m})",
    *_each("np.linalg.NAME({spd})", "inv cholesky det eigvalsh"),
    "np.linalg.slogdet({spd})[1]",
    "np.linalg.solve({spd}, {m})",
    "np.linalg.svdvals({m})",
    "abs(np.fft.rfft({x}, axis={axis}) + 0.1)",
    "np.fft.ifft(np.fft.fft({x}) * {y}).imag",
    "(np.exp(1j * {x}) * ({y} + 2j)).real",
]

WRITES = [
    *_each("{a}[{key}] NAME {part}", "= = = = += += -= *="),
    *_each("{x}[{element}] NAME np.sin({x}[{element}])", "= += *="),
    *_each("{x} NAME {b}", "+= *="),
    "{x}[{y} > 0] = 0.5",
    "{x}[{y} < 0] *= 2",
    "{x}[1:] += {x}[:-1]",
    "{x}[::-1] = {x} * {y}",
    "np.add.at({z}, np.s_[{key}], np.broadcast_to({part}, {z}[{key}].shape).copy())",
    "np.multiply({x}, {b}, out={x})",
    "np.copyto({x}, np.cos({y}), where={y} > 0)",
    "np.fill_diagonal({m}, {u}[0] * 2)",
    "{x}.sort(axis={axis})",
]

EXPRESSIONS = [ARITHMETIC, ARITHMETIC, REDUCTIONS, VIEWS, VIEWS, ARRANGEMENTS, PRODUCTS]
