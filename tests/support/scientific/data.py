"""Filters, dynamic programs, optimizers and the loops of image processing."""

import math

import numpy as np

from tests.support.scientific.register import kernel

N = 8
SERIES = np.sin(np.arange(24.0)).reshape(12, 2)
SERIES[5] = np.nan


@kernel((2, 2), (2,))
def kalman(F, noise):
    x, P, likelihood = np.zeros(2), np.eye(2), 0
    for z in SERIES:
        x, P = 0.5 * F @ x, 0.25 * F @ P @ F.T + np.diag(noise**2)
        if np.isnan(z).any():
            continue
        S = P + np.eye(2)
        K, innovation = P @ np.linalg.inv(S), z - x
        likelihood -= 0.5 * (np.log(np.linalg.det(S)) + innovation @ np.linalg.solve(S, innovation))
        x, P = x + K @ innovation, (np.eye(2) - K) @ P
    return likelihood, x


@kernel((N,), (10, N), (10,))
def particle_filter(particles, noise, observations):
    weights, means = np.full(N, 1 / N), np.zeros(10)
    for t, y in enumerate(observations):
        particles = 0.9 * particles + noise[t]
        weights *= np.exp(-0.5 * (y - particles) ** 2)
        weights /= weights.sum()
        means[t] = np.average(particles, weights=weights)
        if 1 / np.sum(weights**2) < N / 2:
            positions, cumulative = (np.arange(N) + 0.4) / N, np.cumsum(weights)
            chosen, i, j = np.zeros(N, "i"), 0, 0
            while i < N:
                if positions[i] < cumulative[j]:
                    chosen[i] = j
                    i += 1
                else:
                    j += 1
            particles[:] = particles[chosen]
            weights.fill(1.0 / N)
    return means


@kernel((5, 5), (N, 5, 3), given=(np.array([0, 2, 1, 1, 0, 2, 2, 1]),))
def viterbi(transition, emission, symbols):
    score, back = np.zeros((N, 5)), np.zeros((N, 5), dtype=int)
    score[0] = emission[0, :, symbols[0]]
    for t in range(1, N):
        for s in range(5):
            options = score[t - 1] + transition[:, s]
            back[t, s] = np.argmax(options)
            score[t, s] = options[back[t, s]] + emission[t, s, symbols[t]]
    path = np.zeros(N, dtype=int)
    path[-1] = np.argmax(score[-1])
    for t in range(N - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return score[np.arange(N), path]


@kernel((N,), (10,))
def time_warping(a, b):
    D = np.full((N + 1, 11), np.inf)
    D[0, 0] = 0
    for i in range(1, N + 1):
        for j in range(max(1, i - 4), min(10, i + 4) + 1):
            D[i, j] = abs(a[i - 1] - b[j - 1]) + min(D[i - 1, j], D[i, j - 1], D[i - 1, j - 1])
    i, j, along = N, 10, 0.0
    while i > 1 or j > 1:
        along += a[i - 1] * b[j - 1]
        move = np.argmin([D[i - 1, j - 1], D[i - 1, j], D[i, j - 1]])
        i, j = (i - 1, j - 1) if move == 0 else (i - 1, j) if move == 1 else (i, j - 1)
    return D[-1, -1], along


def match(a, b):
    if a + b == 3:
        return 1
    else:
        return 0


@kernel(lambda rng: rng.uniform(1, 2, N), given=(np.array([(i + 1) % 4 for i in range(N)], np.int32),))
def nussinov(weight, bases):
    table = np.zeros((N, N))
    for i in range(N - 1, -1, -1):
        for j in range(i + 1, N):
            if j - 1 >= 0:
                table[i, j] = max(table[i, j], table[i, j - 1])
            if i + 1 < N:
                table[i, j] = max(table[i, j], table[i + 1, j])
            if j - 1 >= 0 and i + 1 < N:
                bonus = weight[i] * weight[j] * match(bases[i], bases[j]) if i < j - 1 else 0
                table[i, j] = max(table[i, j], table[i + 1, j - 1] + bonus)
            for k in range(i + 1, j):
                table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])
    return table


@kernel(lambda rng: rng.uniform(size=(N, N)))
def floyd_warshall(path):
    for k in range(path.shape[0]):
        path[:] = np.minimum(path[:], np.add.outer(path[:, k], path[k, :]))
    return path


@kernel(lambda rng: rng.uniform(size=(N, N)))
def dijkstra(lengths):
    distance, done = np.full(N, np.inf), np.zeros(N, dtype=bool)
    distance[0] = 0
    while not done.all():
        u = min((v for v in range(N) if not done[v]), key=lambda v: distance[v])
        done[u] = True
        for v in range(N):
            if not done[v] and distance[u] + lengths[u, v] < distance[v]:
                distance[v] = distance[u] + lengths[u, v]
    return distance


@kernel((N, 7))
def deriche(image):
    y1, y2 = np.empty_like(image), np.empty_like(image)
    y1[:, 0], y2[:, -1] = 0.3 * image[:, 0], 0.0
    y1[:, 1], y2[:, -2] = 0.3 * image[:, 1] + 0.8 * y1[:, 0], 0.2 * image[:, -1]
    for j in range(2, image.shape[1]):
        y1[:, j] = 0.3 * image[:, j] + 0.1 * image[:, j - 1] + 0.8 * y1[:, j - 1] - 0.6 * y1[:, j - 2]
    for j in range(image.shape[1] - 3, -1, -1):
        y2[:, j] = 0.2 * image[:, j + 1] + 0.4 * image[:, j + 2] + 0.8 * y2[:, j + 1] - 0.6 * y2[:, j + 2]
    return y1 + y2


@kernel((2, 10, 10, 2), (3, 3, 2, 3))
def convolve_and_pool(image, weights):
    K = weights.shape[0]
    out = np.empty((2, 8, 8, 3))
    for i in range(8):
        for j in range(8):
            window = image[:, i : i + K, j : j + K, :, np.newaxis]
            out[:, i, j, :] = np.sum(window * weights[np.newaxis, :, :, :], axis=(1, 2, 3))
    pooled = np.empty([2, 4, 4, 3], dtype=out.dtype)
    for i in range(4):
        for j in range(4):
            pooled[:, i, j, :] = np.max(out[:, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2, :], axis=(1, 2))
    return pooled


@kernel((N, N))
def clipped_windows(image):
    out = np.zeros_like(image)
    for i in range(N):
        for j in range(N):
            window = image[max(0, i - 1) : min(N, i + 2), max(0, j - 1) : min(N, j + 2)]
            out[i, j] = window.mean() + np.median(window) + window.std() / window.size
    return out


@kernel((30,), (4,))
def adaptive_filter(x, w):
    errors = np.zeros(30)
    for n in range(4, 30):
        recent = x[n - 1 : n - 5 : -1] if n > 4 else x[3::-1]
        errors[n] = x[n] - w @ recent
        w = w + 0.1 * errors[n] * recent / (1 + recent @ recent)
    return errors


@kernel((20,), (5,))
def recursive_filter(x, b):
    y = np.zeros(len(x))
    for n in range(len(x)):
        for k in range(min(n + 1, len(b))):
            y[n] += b[k] * x[n - k]
        y[n] -= sum([0.1 * b[k] * y[n - k] for k in range(1, len(b)) if n - k >= 0])
    return y


@kernel((40,))
def autocorrelation(x):
    return np.array([np.dot(x[: len(x) - lag], x[lag:]) / (len(x) - lag) for lag in range(20)])


@kernel((40,), given=(np.linspace(0, 1, 40) ** 2,))
def radial_means(data, radius):
    means = np.zeros(5)
    for i in range(5):
        ring = np.logical_and(radius.max() * i / 5 <= radius, radius < radius.max() * (i + 1) / 5)
        means[i] = data[ring].mean()
    return means


@kernel((30, 2))
def k_means(points):
    centres, labels = points[:4].copy(), np.full(30, -1)
    while True:
        nearest = np.argmin(((points[:, None] - centres) ** 2).sum(-1), axis=1)
        if np.array_equal(nearest, labels):
            return centres
        labels = nearest
        for k in range(4):
            members = points[labels == k]
            if len(members) > 0:
                centres[k] = members.mean(axis=0)


@kernel((N,))
def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key
    return a


@kernel((N,), (6,))
def interpolation(values, points):
    knots, out = np.linspace(-4, 4, N), np.empty(6)
    for n, x in enumerate(points):
        low, high = 0, N - 1
        while high - low > 1:
            middle = (low + high) // 2
            if knots[middle] > x:
                high = middle
            else:
                low = middle
        terms = (
            values[j] * math.prod((x - knots[m]) / (knots[j] - knots[m]) for m in range(N) if m != j) for j in range(N)
        )
        out[n] = values[low] + (x - knots[low]) * values[high] + sum(terms)
    return out


@kernel(lambda rng: rng.uniform(0.2, 0.4, 2))
def binomial_tree(market):
    up, steps = np.exp(market[0] * 0.3), 10
    p = (np.exp(0.01 * market[1]) - 1 / up) / (up - 1 / up)
    values = np.maximum(1.05 - up ** np.arange(-steps, steps + 1, 2), 0)
    for i in range(steps - 1, -1, -1):
        prices = up ** np.arange(-i, i + 1, 2)
        values[: i + 1] = np.maximum(0.99 * (p * values[1 : i + 2] + (1 - p) * values[: i + 1]), 1.05 - prices)
    return values[0]


@kernel((2,))
def romberg(shape):
    R = np.zeros((6, 6))
    R[0, 0] = 0.5 * (np.sin(shape[1]) + np.sin(shape[0] + shape[1]))
    for i in range(1, 6):
        h = 1 / 2**i
        R[i, 0] = 0.5 * R[i - 1, 0] + h * sum(
            np.sin(shape[0] * (2 * k - 1) * h + shape[1]) for k in range(1, 2 ** (i - 1) + 1)
        )
        for j in range(1, i + 1):
            R[i, j] = R[i, j - 1] + (R[i, j - 1] - R[i - 1, j - 1]) / (4**j - 1)
    return R[-1, -1]


@kernel((4,))
def series(x):
    total, term, k = np.zeros(4), np.ones(4), 0
    while np.any(np.abs(term) > 1e-15):
        total += (-1) ** k * term
        k += 1
        term = term * x / k
    return total


@kernel((12, 4), (12,))
def descent_with_line_search(A, b):
    def loss(x):
        return np.sum(np.logaddexp(0, b * (A @ x))) + x @ x

    x = np.zeros(4)
    for _ in range(6):
        gradient, step = A.T @ (b / (1 + np.exp(-b * (A @ x)))) + 2 * x, 1
        while loss(x - step * gradient) > loss(x) - 0.3 * step * gradient @ gradient:
            step /= 2
        x -= step * gradient
    return x


@kernel((12, 5), (12,))
def lasso(X, y):
    beta, converged, sweeps = np.zeros(5), False, 0
    while not converged and sweeps < 200:
        before = beta.copy()
        for j in range(5):
            others = np.arange(5) != j
            rho = X[:, j] @ (y - X[:, others] @ beta[others])
            beta[j] = np.sign(rho) * max(abs(rho) - 0.5, 0) / (X[:, j] ** 2).sum()
        converged = all(abs(new - old) < 1e-13 for new, old in zip(beta, before, strict=True))
        sweeps += 1
    return beta
