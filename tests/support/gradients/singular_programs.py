"""Random compositions of elementwise ops and reductions at their zeros, poles and edges, with mpmath as the oracle."""

import itertools
import operator
import random

import mpmath
import numpy as np
from mpmath import mp
from scipy import special

import numtape as nt

SIZE = 2
_POINTS = [0.0, 0.0, 0.0, 1.0, 1.0, -1.0, 0.5, 2.0]
_CONSTANTS = [0.0, 0.0, 1.0, -1.0, 0.5, 2.0, 3.0]


def _divide(x, y):
    return x / y if y else x * mp.inf if x else mp.nan


def _power(x, y):
    return mp.inf if x == 0 and y < 0 else mp.power(x, y)


def _exp(x):
    return mp.inf if x > 1e9 else mp.zero if x < -1e9 else mp.exp(x)


def _periodic(function):
    return lambda x: function(x) if abs(x) < 1e9 else mp.nan


def _std(xs):
    return mp.sqrt(sum((x - sum(xs) / len(xs)) ** 2 for x in xs) / len(xs))


#: NumPy's form and mpmath's.
_UNARY = {
    "sqrt": (np.sqrt, mp.sqrt),
    "cbrt": (np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "square": (np.square, lambda x: x * x),
    "times_itself": (lambda x: 0.5 * x * x, lambda x: x * x / 2),
    "cube": (lambda x: x**3, lambda x: x**3),
    "to_1_5": (lambda x: x**1.5, lambda x: x**1.5),
    "negative": (np.negative, operator.neg),
    "reciprocal": (np.reciprocal, lambda x: _divide(1, x)),
    "log": (np.log, mp.log),
    "log1p": (np.log1p, lambda x: mp.log(1 + x)),
    "exp": (np.exp, _exp),
    "tanh": (np.tanh, lambda x: 1 - 2 / (1 + _exp(2 * x))),
    "expit": (special.expit, lambda x: 1 / (1 + _exp(-x))),
    "sin": (np.sin, _periodic(mp.sin)),
    "cos": (np.cos, _periodic(mp.cos)),
    "arccos": (np.arccos, mp.acos),
    "arctan": (np.arctan, mp.atan),
    "arctanh": (np.arctanh, mp.atanh),
    "abs": (np.abs, abs),
}
_BINARY = {
    "add": (np.add, operator.add),
    "subtract": (np.subtract, operator.sub),
    "multiply": (np.multiply, operator.mul),
    "divide": (np.divide, _divide),
    "power": (np.power, _power),
    "hypot": (np.hypot, mp.hypot),
    "xlogy": (special.xlogy, lambda x, y: x * mp.log(y) if x else mp.zero),
}
#: Each gives a vector again.
_WHOLE = {
    "sum": (np.sum, lambda xs: [sum(xs)]),
    "prod": (np.prod, lambda xs: [mp.fprod(xs)]),
    "norm": (np.linalg.norm, lambda xs: [mp.sqrt(sum(x * x for x in xs))]),
    "std": (np.std, lambda xs: [_std(xs)]),
    "dot": (lambda x: x @ x, lambda xs: [sum(x * x for x in xs)]),
    "cumsum": (np.cumsum, lambda xs: list(itertools.accumulate(xs))),
    "cumprod": (np.cumprod, lambda xs: list(itertools.accumulate(xs, operator.mul))),
    "flip": (np.flip, lambda xs: xs[::-1]),
    "first": (lambda x: x[0], lambda xs: xs[:1]),
    "where": (lambda x: np.where([False, True], x, 1.0), lambda xs: [mp.one, xs[1]]),
}
_KINKED = ("abs", "hypot", "norm", "std")
_FAVOURITES = ["sqrt", "square", "times_itself", "log", "exp", "multiply", "multiply", "divide", "subtract"]


def _operands(values, operands):
    return [values[k] if isinstance(k, int) else list(map(mp.mpf, k)) for k in operands]


class Program:
    """Steps on vectors, each of which may use any before it. The result is the sum of the last."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.point = np.array(rng.choices(_POINTS, k=SIZE))
        self.steps = []
        for last in range(rng.randint(2, 6)):
            name = rng.choice([*_UNARY, *_BINARY, *_WHOLE, *_FAVOURITES])
            operands = [last]
            if name in _BINARY:
                is_constant = rng.random() < 0.4
                operands.append(rng.choices(_CONSTANTS, k=SIZE) if is_constant else rng.randint(0, last))
                rng.shuffle(operands)
            self.steps.append((name, operands))

    def __repr__(self):
        return f"{self.steps} at {self.point}"

    def __call__(self, x):
        values = [x]
        for name, operands in self.steps:
            function = (_UNARY | _BINARY | _WHOLE)[name][0]
            result = function(*[values[k] if isinstance(k, int) else np.array(k) for k in operands])
            values.append(np.broadcast_to(result, (SIZE,)))
        return np.sum(values[-1])

    def values(self, offsets):
        """The result of each step, near the point."""
        values = [[mp.mpf(x) + offset for x, offset in zip(self.point, offsets, strict=True)]]
        for name, operands in self.steps:
            given = _operands(values, operands)
            if name in _WHOLE:
                result = (_WHOLE[name][1](*given) * SIZE)[:SIZE]
            else:
                result = list(map((_UNARY | _BINARY)[name][1], *given))
            values.append([x if isinstance(x, mpmath.mpf) else mp.nan for x in result])
        return values

    def exactly(self, offsets):
        """The value near the point, or None outside the domain."""
        total = sum(self.values(offsets)[-1])
        return total if mp.isfinite(total) else None

    def kinks(self):
        """The steps and the elements at which the slope is a convention."""
        values = self.values([0] * SIZE)
        for step, (name, operands) in enumerate(self.steps, 1):
            for k, given in enumerate(zip(*_operands(values, operands), strict=True)):
                if (name in _KINKED and values[step][k] == 0) or (name == "power" and given == (0, 0)):
                    yield step, k

    def is_conventional(self, axes, is_smooth):
        """A smooth function may have a kink inside, and is still to be right.

        But not if the slope of 0 hides the curvature of the kink's own operand, as in `abs(x * x)`.
        """
        h = mp.mpf(10) ** -40
        moved = [self.values([side * h * (k == axis) for k in range(SIZE)]) for axis in axes for side in (1, -1)]
        moved.append(self.values([h * (k + 1) * (k in axes) for k in range(SIZE)]))
        return any(not is_smooth or any(0 < x[step][k] < h**1.2 for x in moved) for step, k in self.kinks())

    def quotient(self, axes, sides, h):
        """A one-sided difference quotient. Along two axes, the second step is far smaller than the first."""
        steps = [side * h ** (1 if len(set(axes)) == 1 else 1 + 3 * k) for k, side in enumerate(sides)]
        total = 0
        for taken in itertools.product((0, 1), repeat=len(axes)):
            offsets = [sum(s * t for a, s, t in zip(axes, steps, taken, strict=True) if a == k) for k in range(SIZE)]
            if (value := self.exactly(offsets)) is None:
                return None
            total += (-1) ** (len(axes) - sum(taken)) * value
        return total / mp.fprod(steps)

    def is_wrong(self, axes, found):
        """Whether a derivative is a finite number that the quotients do not approach, away from any kink."""
        if not np.isfinite(found):
            return False
        orders = {axes, axes[::-1]}
        sides = [s for s in itertools.product((1, -1), repeat=len(axes)) if len(set(s)) <= len(set(axes))]
        ways = list(itertools.product(orders, sides))
        pairs = [[self.quotient(*way, mp.mpf(10) ** -digits) for digits in (40, 80)] for way in ways]
        pairs = [pair for pair in pairs if None not in pair]

        def approaches(limit, coarse, fine):
            # Some, such as that of x / log(x), do so only as fast as a logarithm grows.
            return abs(fine - limit) <= max(1e-6 * (1 + abs(limit)), 0.9 * abs(coarse - limit))

        if not pairs or any(approaches(found, *pair) for pair in pairs):
            return False
        is_smooth = len(pairs) == len(ways) and all(abs(fine - pairs[0][0]) < 1e-6 for _, fine in pairs)
        return not self.is_conventional(axes, is_smooth)


def forward(f):
    return lambda x: np.stack([nt.jvp(f, (x,), (unit,))[1] for unit in np.eye(SIZE)], -1)


def reverse(f):
    def jacobian(x):
        value, pullback = nt.vjp(f, x)
        units = np.eye(np.size(value)).reshape(-1, *np.shape(value))
        return np.stack([pullback(unit)[0] for unit in units]).reshape(*np.shape(value), SIZE)

    return jacobian


def derivatives(f):
    """Both first derivatives, and all four second ones."""
    return lambda x: {
        "forward": forward(f)(x),
        "reverse": nt.grad(f)(x),
        "forward over forward": forward(forward(f))(x),
        "forward over reverse": forward(nt.grad(f))(x),
        "reverse over forward": reverse(forward(f))(x),
        "reverse over reverse": reverse(nt.grad(f))(x),
    }


def check(seed, run):
    """Gives how many derivatives were finite and how many not."""
    program = Program(seed)
    with np.errstate(all="ignore"), mp.workdps(600):
        value, exact = program(program.point), program.exactly([0] * SIZE)
        # A zero that rounding has made or missed, as in sin(pi), is another singular point than the oracle's.
        if exact is None or not np.isfinite(value) or not np.isclose(value, float(exact), rtol=1e-9, atol=0):
            return 0, 0
        found = run(derivatives(program))(program.point)
        verdicts = {}
        for mode, derivative in found.items():
            for axes in np.ndindex(derivative.shape):
                key = axes, float(derivative[axes])
                if key not in verdicts:
                    verdicts[key] = program.is_wrong(*key)
                assert not verdicts[key], f"seed {seed}, {mode} by {axes} gave {derivative[axes]}: {program}"
    finite = np.isfinite(np.concatenate([x.ravel() for x in found.values()]))
    return int(finite.sum()), int((~finite).sum())


def check_all(seeds, run):
    """NaN everywhere would be no wrong number either, so most must be finite."""
    finite, singular = np.sum([check(seed, run) for seed in seeds], 0)
    assert singular < finite / 3
