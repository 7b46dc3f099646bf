"""Programs at singular points. Each is a function of one array, a point, and what it is to be compared with."""

import math

import numpy as np
from scipy import special

import numtape as nt

norm, inf, nan = np.linalg.norm, np.inf, np.nan
W, Y = np.array([1.0, 0.5, 2.0]), np.array([0.3, -0.7, 1.5])
PAIRS = [[0.0, 0.0], [3.0, 4.0], [1.0, -1.0]]


def differences(x):
    return x[:, None] - x[None]


def written(x):
    distances = np.zeros_like(x, shape=(3, 3))
    for i in range(3):
        for j in range(3):
            distances[i, j] = norm(x[i] - x[j] - Y[:2] * (i < j))
    return np.sum(np.exp(-(distances**2) / 9))


def looped(length):
    def f(x):
        total = 0.0
        for k in range(3):
            total = np.sin(total) + length(x * W[k]) ** 2
        return total

    return f


def twice(length, product):
    return lambda x: np.sum(np.exp(-product(length(x))))


#: For each, the root, its square as a smooth function, and a point where it is zero.
ROOTS = {
    "norm": (lambda x: norm(x - Y), lambda x: np.sum((x - Y) ** 2), Y),
    "row norms": (lambda x: norm(differences(x), axis=-1), lambda x: np.sum(differences(x) ** 2, -1), [[1, 2]] * 2),
    "abs": (lambda x: np.abs(x - Y), lambda x: (x - Y) ** 2, Y * [1, 1, 0]),
    "complex abs": (lambda x: abs(x[0] + 2j * x[1:]), lambda x: x[0] ** 2 + 4 * x[1:] ** 2, [0, 0, 1]),
    "hypot": (lambda x: np.hypot(x[0], x[1:]), lambda x: x[0] ** 2 + x[1:] ** 2, [0, 0, 1]),
    "std": (np.std, np.var, [2, 2, 2]),
    "sqrt": (lambda x: np.sqrt(2 * x), lambda x: 2 * x, [0, 1, 0]),
    "half power": (lambda x: np.sum(x * x) ** 0.5, lambda x: np.sum(x * x), [0, 0]),
}

#: Ways to write the square of `root()`, and the same in terms of its square `s`. They may use the argument `x`.
SQUARES = {
    "**2": (lambda root, x: root() ** 2, lambda s, x: s),
    "np.square": (lambda root, x: np.square(root()), lambda s, x: s),
    "np.power": (lambda root, x: np.power(root(), np.array(2.0)), lambda s, x: s),
    "**4": (lambda root, x: root() ** 4, lambda s, x: s * s),
    "r * r": (lambda root, x: (r := root()) * r, lambda s, x: s),
    "computed twice": (lambda root, x: root() * root(), lambda s, x: s),
    "-k * r * r": (lambda root, x: -0.5 * (r := root()) * r, lambda s, x: -0.5 * s),
    "r / 2 * r": (lambda root, x: (r := root()) / 2 * r, lambda s, x: s / 2),
    "scaled": (lambda root, x: (root() / np.exp(x.flat[0])) ** 2, lambda s, x: s / np.exp(2 * x.flat[0])),
    "dot": (lambda root, x: (r := np.ravel(root())) @ r, lambda s, x: np.sum(s)),
    "indexed": (lambda root, x: np.ravel(root())[0] ** 2, lambda s, x: np.ravel(s)[0]),
    "selected": (lambda root, x: np.where(x.flat[0] < 9, root(), 1.0) ** 2, lambda s, x: s),
}


def squared(root_name, square_name):
    (root, smooth, point), (square, same) = ROOTS[root_name], SQUARES[square_name]
    return (
        lambda x: np.sum(np.exp(-square(lambda: root(x), x) / 3)),
        point,
        lambda x: np.sum(np.exp(-same(smooth(x), x) / 3)),
    )


def binned(edges, cdf):
    return lambda p: np.sum(np.log(np.diff(cdf(np.array(edges), p[0], p[1]))))


def normal(x, mean, scale):
    return special.ndtr((x - mean) / scale)


def logistic(x, mean, scale):
    return 1 / (1 + np.exp(-(x - mean) * scale))


def lognormal(x, median, scale):
    return special.ndtr(np.log(x / median) / scale)


def tempered(masked, log_softmax):
    return lambda p: log_softmax(np.where([True, False, True], p[:3], masked) / p[3])[0]


def shifted(z):
    z = z - z.max()
    return z - np.log(np.sum(np.exp(z)))


def hill(doses):
    return lambda p: np.sum(1 / (1 + (p[0] / np.array(doses)) ** p[1]))


def discarded_in_a_loop(x):
    y, total = np.sqrt(x), 0.0
    y[0] = 1.0
    for k in range(3):
        total = 0.5 * total + y[k] ** 3
    return total


def springs(distances):
    return lambda x: np.sum((1 - np.eye(3)) * np.exp(x[0, 0]) * (distances(x) - 1) ** 2)


def stress(diagonal):
    return lambda x: np.sum((norm(differences(x) + diagonal * np.eye(3)[..., None], axis=-1) - (1 - np.eye(3))) ** 2)


#: A program, a point, and a program without the singularity that has the same first and second derivatives.
RIGHT = {
    "variance on its bound": (lambda v: np.sum((np.sqrt(v[0]) * W) ** 2), [0], lambda v: v[0] * np.sum(W**2)),
    "two roots": (lambda v: (np.sqrt(v[0]) * np.sqrt(v[1])) ** 2, [2, 0], lambda v: v[0] * v[1]),
    "norm of roots": (lambda v: norm(np.sqrt(v)) ** 2, [0, 0], np.sum),
    "stacked norms": (lambda x: np.sum(np.stack([norm(x), x[0] + 1]) ** 2), [0, 0], lambda x: x @ x + (x[0] + 1) ** 2),
    "distances written one by one": (
        written,
        PAIRS,
        lambda x: np.sum(np.exp(-np.sum((differences(x) - Y[:2] * np.tri(3, k=-1).T[..., None]) ** 2, -1) / 9)),
    ),
    "squares in a loop": (looped(norm), [0, 0], looped(lambda x: np.sqrt(x @ x + 1e-30))),
    "math.hypot": (lambda x: math.hypot(x[0], x[1], x[2]) ** 2, [0, 0, 0], lambda x: x @ x),
    "a softened length": (
        lambda x: np.sqrt(2 * np.sum(x * x) + 1) + abs(x[0] * x[1] - 1),
        [0, 0],
        lambda x: x @ x - x[0] * x[1],
    ),
    "cube of abs": (lambda x: np.sum(abs(x) ** 3 + x), [0, 2], lambda x: np.sum(x**3 + x)),
    "penalties at their kinks": (lambda x: x @ x + 2 * np.sum(abs(x)) + norm(x) / 3, [0, 0], lambda x: x @ x),
    "Laplace at an exact fit": (lambda p: abs(p[0]) / p[1] + np.log(p[1]), [0, 2], lambda p: np.log(p[1])),
    "distances of points from themselves": (stress(0), PAIRS, stress(1e-30)),
    "normal bins": (binned([-inf, -1, 0.5, inf], normal), [0.2, 1.3], binned([-50, -1, 0.5, 50], normal)),
    "logistic bins": (binned([-inf, -1, 0.5, inf], logistic), [0.2, 1.3], binned([-50, -1, 0.5, 50], logistic)),
    "lognormal bins": (binned([0, 1, 2, inf], lognormal), [1.2, 1.3], binned([1e-30, 1, 2, 1e30], lognormal)),
    "masked logits": (tempered(-inf, shifted), [1, 2, 3, 0.7], tempered(-1e3, shifted)),
    "masked logits in SciPy": (tempered(-inf, special.log_softmax), [1, 2, 3, 0.7], tempered(-1e3, shifted)),
    "masked softmax": (tempered(-inf, special.softmax), [1, 2, 3, 0.7], tempered(-1e3, special.softmax)),
    "a dose of zero": (hill([0.0, 2.0]), [1.5, 2], hill([2.0])),
    "zero to a power": (lambda y: np.sum(np.array([0, 2]) ** y), [1.5, 3], lambda y: 2 ** y[1]),
    "logistic growth overflows": (lambda p: 1 / (1 + p[0] * np.exp(-p[1])), [2, -800], lambda p: 0 * p[0]),
    "where": (lambda x: np.sum(np.where(x > 0, x * np.log(x), 0)), [0, -1, 2], lambda x: x[2] * np.log(x[2])),
    "missing data": (
        lambda p: np.nansum((p[0] * np.array([1, nan]) - p[1]) ** 2),
        [1, 2],
        lambda p: (p[0] - p[1]) ** 2,
    ),
    "slice": (
        lambda x: np.sum(np.cumsum(np.sqrt(x))[:2] ** 3),
        [1, 4, 0],
        lambda x: np.sum(np.cumsum(x[:2] ** 0.5) ** 3),
    ),
    "gather": (lambda x: np.sum(np.log(x)[[2, 2, 0]] ** 2), [3, 0, 2], lambda x: np.sum(np.log(x[[2, 2, 0]]) ** 2)),
    "overwrite": (discarded_in_a_loop, [0, 1, 4], lambda x: 0.5 * x[1] ** 1.5 + x[2] ** 1.5),
    "constant weights": (lambda x: np.sum([0, 2] * np.sqrt(x)), [0, 4], lambda x: 2 * np.sqrt(x[1])),
    "through ldexp": (lambda x: np.ldexp(np.sqrt(x), 3)[1], [0, 4], lambda x: 8 * np.sqrt(x[1])),
    "a zero under the root": (lambda p: np.sum(np.sqrt(np.array([0, 4]) / p)), [1, 2], lambda p: 2 / np.sqrt(p[1])),
}

#: The same, where only the gradient is sure to be finite.
RIGHT_GRADIENT = {
    "weights times a parameter": (
        springs(lambda x: np.sqrt(np.sum(differences(x) ** 2, -1))),
        PAIRS,
        springs(lambda x: norm(differences(x), axis=-1)),
    ),
    "a zero times a root": (lambda x: x[0] * np.sqrt(x[0]) + np.sqrt(x[1]) * x[1], [0, 0], lambda x: 0 * x[0]),
    "cube of a root": (lambda x: np.sum(np.sqrt(x) ** 3), [0, 4], lambda x: x[1] ** 1.5),
    "rows of a matrix product": (
        lambda x: np.sum((np.sqrt(x) @ np.ones((2, 2)))[1]),
        [[0, 0], [1, 4]],
        lambda x: 2 * np.sum(np.sqrt(x[1])),
    ),
}


@nt.custom_jvp
def own_cube(x):
    return x**3


own_cube.defjvp(lambda primals, tangents: (primals[0] ** 3, 3 * primals[0] ** 2 * tangents[0]))


@nt.custom_vjp
def own_cbrt(x):
    return np.cbrt(x)


own_cbrt.defvjp(lambda x: (np.cbrt(x), x), lambda x, g: nt.vjp(np.cbrt, x)[1](g))


def cubed_in_a_loop(x):
    y, total = np.cbrt(x), 1.0
    for _ in range(3):
        total = total * y
    return np.sum(total)


#: The same, where a derivative may be NaN or infinite, but no other finite number.
RIGHT_OR_NOT_FINITE = {
    "cube of cbrt": (lambda x: np.sum(np.cbrt(x) ** 3), [0, 1], np.sum),
    "in a loop": (cubed_in_a_loop, [0, 1], np.sum),
    "through a rule": (lambda x: np.sum(own_cube(np.cbrt(x))), [0, 1], np.sum),
    "in a rule's own derivative": (lambda x: np.sum(own_cbrt(x) ** 3), [0, 1], np.sum),
    "product by logarithms": (lambda p: np.exp(np.sum(np.log(p))), [0, 2], np.prod),
    "running product": (lambda x: np.cumprod(np.sqrt(x[[0, 0]]))[1], [0], np.sum),
    "running quotient": (lambda x: np.divide.accumulate(np.stack([x[1], 1 / x[0]]))[1], [0, 2], np.prod),
    "resistors": (lambda x: 1 / (1 + x[1] / x[0]), [0, 2], lambda x: x[0] / (x[0] + x[1])),
    "slopes that cancel": (lambda x: np.sum(np.sin(s := np.cbrt(x)) - s), [0], lambda x: -x[0] / 6),
    "different roots": (lambda x: np.sqrt(x[0]) * np.sqrt(4 * x[0]), [0], lambda x: 2 * x[0]),
    "different lengths": (lambda x: norm(x) * norm(3 * x), [0, 0], lambda x: 3 * x @ x),
    "cosine of a length": (lambda x: np.cos(norm(x)), [0, 0], lambda x: -x @ x / 2),
    "length of lengths": (lambda x: np.cos(norm(norm(x, axis=1))), [[0, 0], [0, 0]], lambda x: -np.sum(x * x) / 2),
    "complex half power": (lambda x: np.imag(((x[0] + 1j * x[1]) ** 0.5) ** 2), [0, 0], lambda x: x[1]),
    "abs of a square": (lambda x: np.sum(abs(x * x)), [0, 1], lambda x: x @ x),
    "abs of a complex square": (lambda x: abs((x[0] + 1j * x[1]) ** 2), [0, 0], lambda x: x @ x),
    "abs of z times its conjugate": (
        lambda x: np.sum(abs((z := x * (1 + 1j)) * z.conj())),
        [0, 1],
        lambda x: 2 * x @ x,
    ),
    "Huber": (lambda x: np.sum((q := np.minimum(abs(x), 1)) ** 2 + 2 * (abs(x) - q)), [0, 0.5], lambda x: x @ x),
    "cosine of a root": (lambda x: np.cos(np.sqrt(np.sum(x * x))), [0, 0], lambda x: -x @ x / 2),
    "cosine of a steep root": (lambda x: np.cos(np.sqrt(np.cbrt(x[0]) ** 2 * np.cbrt(x[0]))), [0], lambda x: -x[0] / 2),
    "cosine of std": (lambda x: np.cos(np.std(x)), [1, 1], lambda x: -np.var(x) / 2),
    "Matern": (lambda x: (1 + (r := np.hypot(*x))) * np.exp(-r), [0, 0], lambda x: -x @ x / 2),
    "softplus": (
        lambda x: np.sum(np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))),
        [0, 1],
        lambda x: np.sum(np.logaddexp(0, x)),
    ),
    "copysign": (lambda x: np.sum(np.cosh(np.copysign(x, -1))), [0, 1], lambda x: np.sum(np.cosh(x))),
    "3-norm of one element": (lambda x: norm(x, 3) ** 2, [0], lambda x: x @ x),
    "singular values": (lambda x: np.sum(np.linalg.svdvals(x) ** 2), [[1, 0], [0, 0]], lambda x: np.sum(x * x)),
    "complex root": (lambda x: np.real(np.sqrt(x[0] + 1j * x[1]) ** 2), [0, 0], lambda x: x[0]),
    "complex logarithm": (lambda x: np.real(np.exp(np.log(x[0] + 1j * x[1]))), [0, 0], lambda x: x[0]),
}
