"""Programs as people write them. Each has a twin: the same function, rewritten for speed."""

import math

import numba
import numpy as np

#: By name: the program, its twin, and what makes their arguments from a generator.
SPELLINGS = {}


def twin_of(program, arguments):
    def add(twin):
        SPELLINGS[program.__name__] = program, twin, lambda: arguments(np.random.default_rng(0))
        return twin

    return add


def adjoint_sum(taps, signal):
    """A filter's taps."""
    out = np.zeros(len(signal) - len(taps))
    for k in range(len(taps)):
        for t in range(len(out)):
            out[t] += taps[k] * signal[t + k]
    return np.sum(out**2)


@twin_of(adjoint_sum, lambda rng: (rng.normal(size=2000), rng.normal(size=4000)))
def _(taps, signal):
    out = np.zeros(len(signal) - len(taps))
    for k in range(len(taps)):
        out += taps[k] * signal[k : k + len(out)]
    return np.sum(out**2)


def branch_per_element(x):
    """An if and an else for each element."""
    y = np.zeros(len(x))
    for i in range(len(x)):
        if x[i] > 0:
            y[i] = x[i] * x[i]
        else:
            y[i] = math.exp(x[i])
    return np.sum(y * y)


@twin_of(branch_per_element, lambda rng: (rng.normal(size=1000000),))
def _(x):
    return np.sum(np.where(x > 0, x * x, np.exp(x)) ** 2)


def dense_min(templates, patches):
    """Matching patches to templates."""
    return np.sum(np.min(np.sum(np.abs(patches[:, None] - templates), axis=2), axis=1))


@twin_of(dense_min, lambda rng: (rng.normal(size=(256, 32)), rng.normal(size=(3000, 32))))
def _(templates, patches):
    best = np.argmin(np.sum(np.abs(patches[:, None] - templates), axis=2), axis=1)
    return np.sum(np.abs(patches - templates[best]))


def independent_iterations(theta, t):
    """A Weibull log likelihood."""
    total = 0.0
    for i in range(len(t)):
        z = theta[0] * (math.log(t[i]) - theta[1])
        total += z - math.exp(z)
    return total


@twin_of(independent_iterations, lambda rng: (np.array([1.3, 0.2]), rng.weibull(1.5, 500000)))
def _(theta, t):
    z = theta[0] * (np.log(t) - theta[1])
    return np.sum(z - np.exp(z))


def integer_powers(weights, x, target):
    """Matching the first moments of a weighted sample."""
    return np.sum((weights @ x[:, None] ** np.arange(len(target)) - target) ** 2)


@twin_of(integer_powers, lambda rng: (rng.random(20000) / 10000, rng.uniform(-1, 1, 20000), rng.random(24)))
def _(weights, x, target):
    total, term = 0.0, weights
    for wanted in target:
        total += (np.sum(term) - wanted) ** 2
        term = term * x
    return total


def invariant_solve(matrix, x):
    """Implicit Euler."""
    for _ in range(500):
        x = np.linalg.solve(matrix, x) + 0.1
    return np.sum(x)


@twin_of(invariant_solve, lambda rng: (0.1 * rng.normal(size=(64, 64)) + 3 * np.eye(64), rng.normal(size=64)))
def _(matrix, x):
    inverse = np.linalg.inv(matrix)
    for _ in range(500):
        x = inverse @ x + 0.1
    return np.sum(x)


def invariant_work(w, x):
    """A recurrent map."""
    for _ in range(500):
        x = np.tanh(np.exp(w) / 64 @ x)
    return np.sum(x)


@twin_of(invariant_work, lambda rng: (0.1 * rng.normal(size=(64, 64)), rng.normal(size=64)))
def _(w, x):
    matrix = np.exp(w) / 64
    for _ in range(500):
        x = np.tanh(matrix @ x)
    return np.sum(x)


def loop_product(left, right, target):
    """Low-rank reconstruction."""
    total = 0.0
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            entry = 0.0
            for r in range(left.shape[1]):
                entry += left[i, r] * right[j, r]
            total += (entry - target[i, j]) ** 2
    return total


@twin_of(
    loop_product, lambda rng: (rng.normal(size=(500, 32)), rng.normal(size=(500, 32)), rng.normal(size=(500, 500)))
)
def _(left, right, target):
    return np.sum((left @ right.T - target) ** 2)


def negative_base(line, x, y):
    """An 8-norm fit."""
    return np.sum((line[0] * x + line[1] - y) ** 8)


@twin_of(negative_base, lambda rng: (np.array([0.5, 0.1]), rng.normal(size=500000), rng.normal(size=500000)))
def _(line, x, y):
    return np.sum(np.abs(line[0] * x + line[1] - y) ** 8)


def outer_loop(coupons, rates):
    """Pricing bonds."""
    total = 0.0
    for b in range(len(rates)):
        price, discount = 0.0, 1.0
        for year in range(len(coupons)):
            discount *= 1 - rates[b]
            price += coupons[year] * discount
        total += (price - 1) ** 2
    return total


@twin_of(outer_loop, lambda rng: (rng.random(120) / 50, rng.random(20000) / 100))
def _(coupons, rates):
    total = 0.0
    for block in rates.reshape(-1, 200):
        price, discount = np.zeros(200), np.ones(200)
        for year in range(len(coupons)):
            discount = discount * (1 - block)
            price = price + coupons[year] * discount
        total += np.sum((price - 1) ** 2)
    return total


def packed_counter(couplings, spins):
    """Ising energy with packed couplings."""
    total = 0.0
    for s in range(spins.shape[0]):
        at = 0
        for i in range(spins.shape[1]):
            for j in range(i):
                total += couplings[at] * spins[s, i] * spins[s, j]
                at += 1
    return total


@twin_of(packed_counter, lambda rng: (rng.normal(size=64 * 63 // 2), rng.normal(size=(4000, 64))))
def _(couplings, spins):
    total = 0.0
    for s in range(spins.shape[0]):
        for i in range(spins.shape[1]):
            for j in range(i):
                total += couplings[i * (i - 1) // 2 + j] * spins[s, i] * spins[s, j]
    return total


@numba.njit(parallel=True)
def pair_potential(x):
    """A softened pair energy."""
    energy = 0.0
    for i in numba.prange(len(x)):
        for j in range(len(x)):
            dx, dy, dz = x[i, 0] - x[j, 0], x[i, 1] - x[j, 1], x[i, 2] - x[j, 2]
            energy += 1.0 / math.sqrt(dx * dx + dy * dy + dz * dz + 0.01)
    return energy


@twin_of(pair_potential, lambda rng: (rng.normal(size=(1000, 3)),))
def _(x):
    gap = x[:, None] - x
    return np.sum(1.0 / np.sqrt(np.sum(gap * gap, axis=2) + 0.01))


def per_sample(w, samples):
    """One dense layer."""
    total = 0.0
    for sample in samples:
        total += np.sum(np.tanh(w @ sample) ** 2)
    return total


@twin_of(per_sample, lambda rng: (0.1 * rng.normal(size=(64, 64)), rng.normal(size=(5000, 64))))
def _(w, samples):
    return np.sum(np.tanh(samples @ w.T) ** 2)


def running_max(line, x, y):
    """The worst error of a line."""
    worst = 0.0
    for i in range(len(x)):
        worst = max(worst, abs(line[0] * x[i] + line[1] - y[i]))
    return worst


@twin_of(running_max, lambda rng: (np.array([0.5, 0.1]), rng.normal(size=1000000), rng.normal(size=1000000)))
def _(line, x, y):
    i = np.argmax(np.abs(line[0] * x + line[1] - y))
    return abs(line[0] * x[i] + line[1] - y[i])


def scratch_accumulator(weights, samples):
    """A one-layer network."""
    hidden = np.empty(weights.shape[1])
    total = 0.0
    for s in range(len(samples)):
        for j in range(weights.shape[1]):
            hidden[j] = 0.0
        for i in range(weights.shape[0]):
            for j in range(weights.shape[1]):
                hidden[j] += samples[s, i] * weights[i, j]
        for j in range(weights.shape[1]):
            total += hidden[j] * hidden[j]
    return total


@twin_of(scratch_accumulator, lambda rng: (rng.normal(size=(64, 64)), rng.normal(size=(4000, 64))))
def _(weights, samples):
    total = 0.0
    for s in range(len(samples)):
        hidden = np.zeros(weights.shape[1])
        for i in range(weights.shape[0]):
            for j in range(weights.shape[1]):
                hidden[j] += samples[s, i] * weights[i, j]
        for j in range(weights.shape[1]):
            total += hidden[j] * hidden[j]
    return total


def shrinking_products(features):
    """Similarities of each item to the later ones."""
    n = features.shape[1]
    similar = np.zeros((n, n))
    for item in range(n - 1):
        similar[item, item + 1 :] = features[:, item] @ features[:, item + 1 :]
    return np.sum(similar**2)


@twin_of(shrinking_products, lambda rng: (rng.normal(size=(800, 700)),))
def _(features):
    return np.sum(np.triu(features.T @ features, 1) ** 2)


def tiny_vectors(start, steps):
    """A planet round a sun."""
    x, v = start[:2], start[2:]
    for _ in range(steps):
        v = v - 0.001 * x / np.linalg.norm(x) ** 3
        x = x + 0.001 * v
    return x @ x


@twin_of(tiny_vectors, lambda rng: (np.array([1.0, 0.0, 0.0, 1.1]), 100000))
def _(start, steps):
    x, y, vx, vy = start
    for _ in range(steps):
        r = math.sqrt(x * x + y * y) ** 3
        vx, vy = vx - 0.001 * x / r, vy - 0.001 * y / r
        x, y = x + 0.001 * vx, y + 0.001 * vy
    return x * x + y * y
