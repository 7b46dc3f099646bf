"""Programs in scalar loops, as users of Numba write them. Each has a function that makes its arguments."""

import math

import numpy as np

PROGRAMS = {}


def program(arguments):
    """`arguments` takes a generator. The first of them is differentiated."""

    def add(f):
        PROGRAMS[f.__name__] = f, lambda: arguments(np.random.default_rng(0))
        return f

    return add


@program(lambda rng: (0.1 * rng.normal(size=(25, 1 + 2 * 16 + 120)), rng.normal(size=(2000, 16))))
def mixture(parameters, points):
    """Each row has a weight, a mean, and the diagonal and the packed triangle of a precision's factor."""
    (n, d), components = points.shape, len(parameters)
    centred, scaled, terms = np.empty(d), np.empty(d), np.empty(components)
    total = 0.0
    for s in range(n):
        for k in range(components):
            log_determinant = 0.0
            for i in range(d):
                centred[i] = points[s, i] - parameters[k, 1 + i]
                scaled[i] = math.exp(parameters[k, 1 + d + i]) * centred[i]
                log_determinant += parameters[k, 1 + d + i]
            at = 1 + 2 * d
            for i in range(d):
                for j in range(i + 1, d):
                    scaled[j] += parameters[k, at] * centred[i]
                    at += 1
            square = 0.0
            for i in range(d):
                square += scaled[i] * scaled[i]
            terms[k] = parameters[k, 0] + log_determinant - 0.5 * square
        largest = terms[0]
        for k in range(1, components):
            largest = max(largest, terms[k])
        spread = 0.0
        for k in range(components):
            spread += math.exp(terms[k] - largest)
        total += largest + math.log(spread)
    return total


@program(lambda rng: (rng.normal(size=(100, 16)), rng.normal(size=(10_000, 16))))
def k_means(centres, points):
    total = 0.0
    for i in range(len(points)):
        nearest = np.inf
        for k in range(len(centres)):
            distance = 0.0
            for j in range(points.shape[1]):
                distance += (points[i, j] - centres[k, j]) ** 2
            if distance < nearest:
                nearest = distance
        total += nearest
    return total


@program(lambda rng: (8 + rng.normal(size=1000), 200))
def runge_kutta(start, steps):
    """Lorenz's model of 1996."""
    n, h = len(start), 0.001
    x, trial, slopes = start.copy(), np.empty(n), np.empty((4, n))
    for _ in range(steps):
        trial[:] = x
        for stage in range(4):
            for i in range(n):
                slopes[stage, i] = (trial[(i + 1) % n] - trial[i - 2]) * trial[i - 1] - trial[i] + 8
            for i in range(n):
                trial[i] = x[i] + (h if stage == 2 else h / 2) * slopes[stage, i]
        for i in range(n):
            x[i] += h / 6 * (slopes[0, i] + 2 * slopes[1, i] + 2 * slopes[2, i] + slopes[3, i])
    return np.sum(x * x)


@program(lambda rng: (rng.random(5000) + 0.5, 300))
def pendulums(lengths, steps):
    total = 0.0
    for p in range(len(lengths)):
        angle, speed = 1.0, 0.0
        for _ in range(steps):
            speed -= 0.01 * math.sin(angle) / lengths[p]
            angle += 0.01 * speed
        total += angle * angle
    return total


@program(lambda rng: (rng.normal(size=(200, 3)), 20))
def gravity(start, steps):
    n = len(start)
    x, v = start.copy(), np.zeros((n, 3))
    for _ in range(steps):
        for i in range(n):
            for j in range(n):
                if i != j:
                    dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
                    square = dx * dx + dy * dy + dz * dz + 0.01
                    pull = 0.001 / (square * math.sqrt(square))
                    v[i, 0] += pull * dx
                    v[i, 1] += pull * dy
                    v[i, 2] += pull * dz
        for i in range(n):
            for k in range(3):
                x[i, k] += 0.01 * v[i, k]
    return np.sum(x * x)


@program(lambda rng: (rng.normal(size=(1500, 3)),))
def triangle_of_pairs(x):
    energy = 0.0
    for i in range(len(x)):
        for j in range(i):
            square = (x[i, 0] - x[j, 0]) ** 2 + (x[i, 1] - x[j, 1]) ** 2 + (x[i, 2] - x[j, 2]) ** 2
            energy += math.exp(-square) / math.sqrt(square + 0.01)
    return energy


@program(lambda rng: (rng.random((200, 200)), 50))
def diffusion(start, steps):
    u, new = start.copy(), start.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
                new[i, j] = u[i, j] + 0.1 * around + 0.01 * u[i, j] * (1 - u[i, j])
        u, new = new, u
    return np.sum(u * u)


def _definite(rng):
    half = rng.normal(size=(300, 300))
    return (half @ half.T + 300 * np.eye(300),)


@program(_definite)
def cholesky(a):
    n = len(a)
    factor = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = math.sqrt(rest) if i == j else rest / factor[j, j]
    return np.sum(factor)


@program(_definite)
def elimination(matrix):
    a, n = matrix.copy(), len(matrix)
    for k in range(n):
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    return np.sum(np.log(np.diag(a)))


@program(lambda rng: (rng.normal(size=64), np.linspace(-1, 1, 16_000)))
def polynomial_fit(coefficients, points):
    total = 0.0
    for i in range(len(points)):
        error, power = np.sign(points[i]), 1.0
        for j in range(len(coefficients)):
            error -= coefficients[j] * power
            power *= points[i]
        total += error * error
    return total / 2


@program(lambda rng: (rng.normal(size=1_000_000), rng.integers(1000, size=1_000_000)))
def histogram(weights, bins):
    totals = np.zeros(1000)
    for i in range(len(weights)):
        totals[bins[i]] += math.exp(weights[i])
    return np.sum(np.log(totals))


@program(
    lambda rng: (
        rng.normal(size=20_000),
        rng.normal(size=400_000),
        rng.integers(20_000, size=400_000),
        np.arange(0, 400_001, 20),
    )
)
def sparse_rows(x, entries, columns, starts):
    total = 0.0
    for row in range(len(x)):
        product = 0.0
        for p in range(starts[row], starts[row + 1]):
            product += entries[p] * x[columns[p]]
        total += math.tanh(product)
    return total


@program(lambda rng: (rng.random(100_000) + 0.5,))
def newton(squares):
    total = 0.0
    for i in range(len(squares)):
        root = 1.0
        while abs(root * root - squares[i]) > 1e-12:
            root = (root + squares[i] / root) / 2
        total += root
    return total


@program(lambda rng: (rng.random(6) + 0.5, 50_000))
def small_system(rates, steps):
    y, slope = np.ones(6), np.empty(6)
    for _ in range(steps):
        for i in range(6):
            slope[i] = rates[i] * (y[i - 1] - y[i] * y[i])
        for i in range(6):
            y[i] += 0.0001 * slope[i]
    return np.sum(y)
