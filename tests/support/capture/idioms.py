"""Programs that NumPy's protocols alone cannot follow. Each is a function of `agreement.X`."""

import cmath
import contextlib
import copy
import dataclasses
import functools
import math
import operator
import types
from collections import deque, namedtuple
from collections.abc import Iterable

import numba
import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse
import scipy.spatial
from numpy import zeros
from scipy import special, stats

from tests.support.capture.agreement import collector

IDIOMS, idiom = collector()
GRID = np.linspace(0.1, 1, 6)
MATRIX = np.cos(np.arange(36.0)).reshape(6, 6)
SPARSE = scipy.sparse.csr_array(np.where(MATRIX > 0.3, MATRIX, 0))


@idiom
def fresh_arrays_take_traced_values(x):
    arrays = [np.zeros(3), zeros(3), np.empty(3), np.ones(3), np.full(3, 2.0), np.eye(3)[1], np.ndarray(3)]
    arrays += [GRID.copy()[:3], np.zeros_like(GRID)[3:], np.sin(GRID[:3]), np.arange(3.0), np.zeros(3, np.float64)]
    for k, array in enumerate(arrays):
        array[:2] = x[k % 5] * x[1:3]
        array[2] = 0.5
    return sum(np.sum(array**2) for array in arrays)


@idiom
def an_array_passed_by_keyword_takes_traced_values(x):
    vector, matrix = np.zeros(6), np.ones((6, 6))
    np.copyto(dst=vector, src=x**2)
    np.put(a=vector, ind=[1], v=x[0])
    np.fill_diagonal(a=matrix, val=x)
    return np.sum(matrix @ vector)


@idiom
def views_made_before_the_write_see_it(x):
    whole = np.ones((3, 4), order="F")
    row, column, flat = whole[1], whole.T[2, ::-1], whole.reshape(-1, order="F")
    row[1:] = x[:3]
    column *= x[3:]
    return whole.sum() + flat @ np.arange(12) + row[2] + np.concatenate([row, column]).prod()


@idiom
def every_way_to_write(x):
    a, b, c, d, e, f, g = np.ones((7, 6))
    a += x
    np.multiply(x, x, out=b)
    np.exp(x, c)
    np.add.at(d, [0, 0, 3], x[:3])
    np.copyto(e, x, where=GRID > 0.5)
    f.fill(x[0])
    g[[1, 4]] *= x[:2]
    g.flat[5] = x[5]
    square = np.zeros((2, 2))
    np.fill_diagonal(square, x[:2])
    return np.sum(a * b + c * d + e * f + g**2) + np.linalg.det(square)


@idiom
def arrays_from_lists(x):
    a, b, c, d = x[:4]
    matrix = np.array([[a, b], [1, d]])
    parts = np.sum([a, b]) + np.linalg.norm([c, d]) + np.sin((a, c)).sum() + np.maximum.reduce([a, b])
    joined = np.r_[a, 1.0, x[2:]] @ np.hstack([b, x[1:]]) + np.c_[x, GRID].prod(axis=1).sum()
    return np.sum(matrix @ matrix) + parts + joined + np.full(3, a).prod() + np.full_like(GRID, b).dot(x)


@idiom
def asarray_is_no_copy(x):
    same, other = np.asarray(x, dtype=float), np.array(x)
    same[0] *= 3
    other[1] *= 5
    return np.sum(x * other) + np.ascontiguousarray(x[::2]).prod() + np.atleast_2d(np.asarray(x[2])).sum()


@idiom
def methods_of_plain_arrays(x):
    return MATRIX.dot(x).dot(x) + GRID.clip(x[2], 0.9).sum() + np.float64(x[0]) * GRID[1]


@idiom
def the_math_module(x):
    a, b = x[0], x[3]
    total = math.exp(a) * math.log(b, 3) + math.sqrt(b) + math.atan2(a, b) + math.hypot(a, b, 2) + math.erf(a)
    total += math.pow(b, a) + math.lgamma(b) + math.fabs(x[1]) + math.fsum(v * v for v in x) + math.prod(x)
    return total + math.floor(b) * a + cmath.exp(1j * a).real + (0.0 if math.isnan(a) else b)


@idiom
def builtins(x):
    total = float(x[0]) * x[1].item() + sum(x) ** 2 + sum(v**3 for v in x) + abs(x[1]) + x.tolist()[2] ** 2
    total += max(x) * min(x) + max(x[0], x[1], 0.1) + min(0, x[4]) + max(v * v for v in x) + min([x[2], x[3]])
    return total + int(x[3]) * x[0] + round(x[5]) * x[1] + (x[0] if any(x > 1) and not all(x > 0) else 0.0)


@idiom
def type_tests(x):
    kinds = isinstance(x, np.ndarray), isinstance(x[0], float), isinstance(x[0], np.ndarray), type(x) is np.ndarray
    return x.sum() * np.dot(kinds, [1, 2, 4, 8])


@idiom
def constants_go_to_any_library(x):
    points = np.zeros((5, 2))
    for i in range(5):
        points[i] = GRID[i], GRID[i] ** 2
    distances, _ = scipy.spatial.cKDTree(points).query(points, 2)
    return np.sum(distances[:, 1] * x[:5] ** 2)


@idiom
def scipy_by_its_own_names(x):
    covariance = MATRIX @ MATRIX.T + np.diag(1 + x**2)
    solved = scipy.linalg.cho_solve(scipy.linalg.cho_factor(covariance), x)
    density = stats.norm.logpdf(GRID, x, 2).sum() + stats.gamma(3, scale=x[0]).logpdf(GRID).sum()
    return solved @ x + special.logsumexp(x) + density + (SPARSE @ x) @ SPARSE.dot(x) + pd.Series(GRID) @ x


Point = namedtuple("Point", "a b")


@dataclasses.dataclass
class Pair:
    first: float
    second: float

    def __add__(self, other):
        return Pair(self.first + other.first, math.sin(self.second) + other.second)

    @property
    def array(self):
        return np.array([self.first, self.second])


class Base:
    def energy(self, x):
        return math.exp(x[0])


class Model(Base):
    def __init__(self, size):
        self.__work = np.zeros(size)

    def energy(self, x):
        self.__work[:2] = x[:2]
        return super().energy(x) + self.__work @ self.__work

    def __call__(self, x):
        return self.energy(x) * self.scale(x[1])

    @staticmethod
    def scale(value):
        return math.cos(value)


@idiom
def classes_closures_and_lambdas(x):
    def helper(value, *, shift=1.0):
        return math.tanh(value + shift) * x[2]

    pair = Pair(*x[:2]) + Pair(*Point(x[2], x[3]))
    mapped = sum(map(lambda v: math.sin(v), x)) + functools.reduce(lambda a, b: a + math.cos(b), x)  # noqa: C417
    return Model(3)(x) + pair.array.prod() + functools.partial(helper, shift=2)(x[0]) + mapped


def pairs(values):
    for i in range(len(values) - 1):
        yield np.array([values[i], values[i + 1]])


@idiom
def generators_and_recursion(x):
    def power(base, n):
        return 1.0 if n == 0 else float(base) * power(base, n - 1)

    return sum(pair.prod() for pair in pairs(x)) + power(x[0], 4)


@numba.njit(parallel=True)
def smoothed(x):
    out = np.empty(len(x) - 1)
    for i in numba.prange(len(out)):
        out[i] = math.exp(0.5 * (x[i] + x[i + 1]))
    return out


@numba.njit
def weights(n):
    return np.cumsum(np.ones(n))


@idiom
def calls_numba(x):
    return smoothed(x) @ weights(5)


@idiom
def complex_buffers(x):
    z = np.zeros(6, complex)
    z.real = x
    z[::2] += 1j * x[:3]
    return np.sum(np.abs(np.fft.fft(z)) ** 3)


@np.errstate(over="raise")
def strict(x):
    return math.sin(x[0]) * np.array([x[1], x[2]]).prod()


@contextlib.contextmanager
def scaled(x):
    yield math.cos(x[3])


@functools.singledispatch
def by_class(value):
    return 0.0


by_class.register(np.ndarray, lambda value: strict(value))
by_class.register(float, lambda value: math.exp(value))


@functools.lru_cache
def cached_sine(value):
    return math.sin(value)


@idiom
def decorators_from_libraries(x):
    @functools.cache
    def chebyshev(n):
        return math.cos(n * x[0]) if n < 2 else 2 * math.cos(x[0]) * chebyshev(n - 1) - chebyshev(n - 2)

    with scaled(x) as scale:
        return scale * by_class(x) + by_class(x[4]) + cached_sine(x[5]) + chebyshev(40)


@np.vectorize
def ramp(value, level=0.5):
    return (math.sin(value), value) if value > level else (value**2, level)


@numba.vectorize
def damped(value, rate):
    return value * math.exp(-rate) if value > 0 else 0.0


@idiom
def vectorized_functions(x):
    first, second = ramp(x[:, None], level=GRID[1:] - 0.01)
    closed = np.vectorize(lambda t: math.sin(t * x[0]), otypes=[float])
    return np.sum(first * second) + closed(GRID).sum() + damped(x, x[1]) @ GRID


@dataclasses.dataclass(frozen=True)
class Derived:
    angle: float
    scale: dataclasses.InitVar[float] = 2.0
    work: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))

    def __post_init__(self, scale):
        self.work[:] = math.sin(self.angle), scale * self.angle


class Lazy:
    def __init__(self, x):
        self.x = x

    @functools.cached_property
    def cached(self):
        return math.exp(self.x[0])

    def __getattr__(self, name):
        return math.tanh(self.x[len(name)])

    def __neg__(self):
        return np.array([self.x[2], 1.0])

    def __float__(self):
        return math.atan(self.x[3])

    @functools.singledispatchmethod
    def times(self, other):
        return 0.0

    @times.register
    def _(self, other: np.ndarray):
        return self.x @ other


@idiom
def code_that_python_calls_by_itself(x):
    lazy, pair = Lazy(x), sum([Pair(*x[:2]), Pair(*x[2:4])], Pair(0.0, 0.0))
    found = lazy.cached + lazy.a + (-lazy).prod() + float(lazy) + lazy.times(x) + getattr(pair, "array", None).prod()
    return found + Derived(x[4]).work.prod() + Derived(x[5], 3.0).work.prod()


@idiom
def a_traced_number_is_no_sequence(x):
    answers = [(hasattr(v, "__len__"), isinstance(v, Iterable), v.__class__ is np.ndarray) for v in (x, x[0])]
    return np.ravel(answers) @ x


@idiom
def iterators_copies_and_functions_for_operators(x):
    holder = types.SimpleNamespace(grid=np.zeros(4))
    operator.setitem(holder.grid, slice(2), x[:2])
    twin = copy.deepcopy(holder)
    operator.iadd(twin.grid, x[2:])
    total = sum(
        value * (1 + i + 2 * j) for (i, j), value in np.ndenumerate(holder.grid.reshape(2, 2))
    ) + np.ndarray.prod(twin.grid)
    return total + np.fromiter(map(float, x), float).prod() + np.mean(deque(x**2, maxlen=3))
