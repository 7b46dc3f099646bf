"""The register of scientific kernels: plain NumPy, as people write it who have never heard of tracing."""

import numpy as np

KERNELS = []


def kernel(*inputs, given=()):
    """Each input is a shape or a function of a generator. The `given` arguments follow, and have no derivative."""

    def register(f):
        f.inputs = lambda rng: [x(rng) if callable(x) else rng.normal(size=x) for x in inputs]
        f.given = given
        KERNELS.append(f)
        return f

    return register


def positive_definite(n):
    def draw(rng):
        root = rng.normal(size=(n, n))
        return root @ root.T + n * np.eye(n)

    return draw


def as_scalar(f):
    def loss(inputs, *given):
        results, total = f(*inputs, *given), 0.0
        for result in results if isinstance(results, tuple) else (results,):
            total += np.sum(result * np.cos(np.arange(np.size(result))).reshape(np.shape(result)))
        return total

    return loss
