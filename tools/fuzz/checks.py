"""Runs one program in NumPy and in numtape, eagerly and under `jit`, and compares values, writes and derivatives."""

import functools
import warnings

import numpy as np

import numtape as nt

STEP = 1e-6


def check(program):
    """Raises if two ways disagree. Returns whether finite differences could judge the gradient."""
    with warnings.catch_warnings(action="ignore"):
        return _Trial(program).run()


def _plain(value):
    return value.numpy() if isinstance(value, nt.Tensor) else np.asarray(value)


def _is_float(value):
    return np.asarray(value).dtype.kind == "f"


class _Trial:
    def __init__(self, program):
        self.program, self.f = program, program.function()
        self.numbers = np.random.default_rng(program.seed)
        self.expected = self.outcome(self.f, program.arguments)
        self.is_single = "single" in program.source or any(x.dtype == np.float32 for x in self.expected)
        self.eps = np.finfo(np.float32 if self.is_single else np.float64).eps
        self.floats = tuple(n for n, argument in enumerate(program.arguments) if _is_float(argument.base))
        results = self.expected[: -len(program.arguments)]
        self.weights = [(n, self.numbers.uniform(-1, 1, y.shape)) for n, y in enumerate(results) if _is_float(y)]

    def run(self):
        arguments = self.program.arguments
        self.compare("eager", self.outcome(self.f, arguments, nt.tensor), self.values)
        derived = self.derived(arguments)
        self.compare("inside grad", derived[len(self.floats) :], self.values, self.expected[: -len(arguments)])
        # Compiling takes most of the time, so a program is compiled either alone or with its gradient.
        if self.program.seed % 2:
            self.compare("jit", self.outcome(nt.jit(self.f), arguments), self.values)
        else:
            self.compare("jit of grad", self.derived(arguments, nt.jit), self.derived, derived)
        return self.check_slope(derived[: len(self.floats)])

    def outcome(self, f, arguments, copy=np.copy):
        """The results, and then the arguments as the call has left them."""
        inputs = [argument.made_by(copy) for argument in arguments]
        return [_plain(value) for value in (*f(*inputs), *inputs)]

    def values(self, arguments):
        return self.outcome(self.f, arguments)

    def loss(self, f):
        weights = self.weights

        def loss(*inputs):
            results, total = f(*inputs), np.float64(0)
            for number, weight in weights:
                total = total + np.sum(results[number] * weight)
            return total, results

        return loss

    def derived(self, arguments, transform=lambda f: f):
        """The gradients, and then the results."""
        f = transform(nt.grad(self.loss(self.f), self.floats, has_aux=True))
        gradients, results = f(*(argument.made_by(np.copy) for argument in arguments))
        return [np.asarray(x) for x in (*gradients, *results)]

    def moved(self, steps, dtype=None):
        """The arguments, with a step added to each that is a float."""
        arguments = list(self.program.arguments)
        for number, step in zip(self.floats, steps, strict=True):
            base = arguments[number].base
            base = float(base + step) if type(base) is float else (base + step).astype(dtype or base.dtype)
            arguments[number] = arguments[number]._replace(base=base)
        return arguments

    def direction(self):
        return [self.numbers.uniform(-1, 1, np.shape(self.program.arguments[n].base)) for n in self.floats]

    @functools.cached_property
    def neighbours(self):
        return [self.moved([8 * self.eps * d for d in self.direction()]) for _ in range(24)]

    def compare(self, way, found, reference, expected=None):
        """Results may differ by rounding, and by as much as rounding the arguments moves `reference`."""
        expected = expected or self.expected
        for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            label = f"result {number}, {way}"
            types = [f"{x.dtype}{list(x.shape)}" for x in (ours, theirs)]
            assert types[0] == types[1], f"{label}: {' is not '.join(types)}"
            ours, theirs = ours.astype(float), theirs.astype(float)
            slack = 200 * self.eps * np.max(abs(theirs), initial=1, where=np.isfinite(theirs))
            if not np.allclose(ours, theirs, rtol=0, atol=slack, equal_nan=True):
                noise = [np.max(abs(reference(near)[number] - theirs), initial=0) for near in self.neighbours]
                slack += 4 * np.nan_to_num(np.max(noise), nan=np.inf)
                np.testing.assert_allclose(ours, theirs, rtol=0, atol=min(slack, 1e300), err_msg=label)

    def check_slope(self, gradients):
        """Along a random direction, both modes give the slope of NumPy's own function, in double precision."""
        direction, arguments = self.direction(), self.program.arguments
        loss = self.loss(self.program.function(single=np.float64))

        def at(distance):
            return loss(*(x.made_by(np.copy) for x in self.moved([distance * d for d in direction], np.float64)))[0]

        slopes = np.diff([at(n * STEP) for n in range(-2, 3)]) / STEP
        inputs, tangents = [x.made_by(np.copy) for x in arguments], [None] * len(arguments)
        for number, step in zip(self.floats, direction, strict=True):
            step = arguments[number]._replace(base=step).made_by(np.copy)
            tangents[number] = step.astype(np.asarray(inputs[number]).dtype)
        terms = [gradient * tangents[number] for number, gradient in zip(self.floats, gradients, strict=True)]
        size = 1 + sum(np.sum(abs(term)) for term in terms)
        slack = (2e-3 if self.is_single else 1e-5) * (size if np.isfinite(size) else 1)
        if not np.ptp(slopes) < slack:
            return False  # a kink, a jump or a pole lies too near
        _, (forward, _) = nt.jvp(self.loss(self.f), inputs, tangents)
        for mode, slope in [("reverse", sum(map(np.sum, terms))), ("forward", forward)]:
            assert abs(slope - np.mean(slopes)) <= slack, f"{mode} mode gives the slope {slope}, not {slopes}"
        return True
