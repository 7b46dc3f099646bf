"""Run as a script, prints a digest of every value, gradient and graph of some programs, as JSON.

Its one argument is JSON too, and holds the fields of `Circumstances`.
"""

import hashlib
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

import numtape as nt
from numtape.scipy.linalg import expm


class Circumstances(NamedTuple):
    #: How many bytes past a cache line each argument starts.
    offset: int = 0
    #: The programs run last to first, twice each and from several threads, while another thread keeps BLAS busy.
    is_crowded: bool = False
    #: Only the large scatter runs, on its samples last to first. So the same terms add up in another order.
    is_control: bool = False


# Every op depends on the first argument. Eagerly, NumPy itself would compute one that does not.
def reductions(x, weights):
    return np.sum(np.tanh(x) * weights) + np.sum(np.mean(x.reshape(-1, 100), axis=0) ** 3) + x @ weights


def scatter(effects, y, group):
    totals = np.zeros_like(effects)
    np.add.at(totals, group, np.exp(effects[group]) * y)
    return np.sum(totals**2)


def products(w, x, v):
    return np.sum(np.tanh(x @ w) @ v) + (w @ v) @ (w[0] @ x.T @ x)


def factorizations(a, b):
    spd = a @ a.T + len(a) * np.eye(len(a))
    return np.sum(np.linalg.solve(spd, b) ** 2) + np.sum(np.linalg.cholesky(spd)) + np.linalg.slogdet(spd)[1]


def decompositions(a, weights):
    values, vectors = np.linalg.eigh(a + a.T)
    left, singular, right = np.linalg.svd(a)
    return np.sum((vectors * np.tanh(values) @ vectors.T + left * singular**2 @ right + np.linalg.qr(a).R) * weights)


def small_matrices(a, weights):
    """Some are tied, singular or ill-conditioned."""
    a = np.concatenate([a, a * np.eye(4)[0], a * np.logspace(0, -12, 4), a[:, :1, :1] * np.eye(4)])
    values = np.linalg.eigvalsh(a) + np.linalg.svdvals(a) + np.sort(np.round(a[:, 0], 1) + 0 * a[:, 1])
    full = a[: len(weights)]
    return np.sum(np.sin(values)) + np.sum((np.linalg.qr(full).Q + expm(full)) * weights)


def recurrence(state, inputs):
    def step(state, x):
        state = np.tanh(state * 0.9 + x * np.mean(state))
        return state, np.sum(state)

    return np.sum(nt.scan(step, state, inputs)[1] ** 2)


def branches(x, y):
    return np.sum(np.cumsum(np.sin(x)) ** 2) + np.sum(np.cumsum(np.cos(y)) * x)


def orderings(x, weights):
    return np.sort(np.round(x, 2) + x) @ weights + np.median(x) + np.sum(np.cumprod(1 + x / 1000))


def spectrum(x, weights):
    return np.sum(np.abs(np.fft.fft2(x) * weights) ** 2) + np.sum(np.fft.irfft(np.fft.rfft(x) ** 2) * weights)


def per_sample(w, x):
    return np.sum(nt.vmap(nt.grad(lambda w, row: np.sum(np.tanh(row @ w))), (None, 0))(w, x) ** 2)


def programs():
    """Sizes on both sides of where NumPy hands over to kernels, and above NumPy's own buffer of 8,192."""
    random = np.random.default_rng(0)

    def normal(*shapes):
        return [random.normal(size=shape) / 8 for shape in shapes]

    return {
        "small reductions": (reductions, normal(12_000, 12_000)),
        "large reductions": (reductions, normal(400_000, 400_000)),
        "small scatter": (scatter, [*normal(20, 999), random.integers(20, size=999)]),
        "large scatter": (scatter, [*normal(20, 200_001), random.integers(20, size=200_001)]),
        "small products": (products, normal((17, 17), (23, 17), 17)),
        "large products": (products, normal((600, 600), (512, 600), 600)),
        "products for BLAS": (lambda w, x: np.sum(np.tanh(x @ w)), normal((1500, 1500), (130, 1500))),
        "small factorizations": (factorizations, normal((9, 9), 9)),
        "large factorizations": (factorizations, normal((520, 520), (520, 7))),
        "decompositions": (decompositions, normal((150, 150), (150, 150))),
        "small matrices": (small_matrices, normal((1100, 4, 4), (1100, 4, 4))),
        "recurrence": (recurrence, normal(40_000, (6, 40_000))),
        "branches": (branches, normal(100_000, 100_000)),
        "orderings": (orderings, normal(50_001, 50_001)),
        "spectrum": (spectrum, normal((150, 128), (150, 128))),
        "per sample": (per_sample, normal((30, 20), (300, 30))),
    }


def moved(array, offset):
    """A copy at that offset. It is read-only, so that a transform uses it where it lies."""
    block = np.empty(array.nbytes + 128, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, block, -block.ctypes.data % 64 + offset)
    copy[...] = array
    copy.flags.writeable = False
    return copy


def digest(data):
    return hashlib.sha256(data.encode() if isinstance(data, str) else data.tobytes()).hexdigest()


def fingerprint(f, compiled, args):
    leaf = nt.tensor(args[0], requires_grad=True, name="leaf")
    (loss := f(leaf, *args[1:])).backward()
    graph = nt.trace(nt.value_and_grad(f), *args)
    found = {"backward": leaf.grad.numpy(), "tape": loss.graph().to_dot(), "text": str(graph), "dot": graph.to_dot()}
    found["marked dot"] = graph.to_dot(kernels=True, removed=True)
    found["eager value"], found["eager gradient"] = nt.value_and_grad(f)(*args)
    found["jit value"], found["jit gradient"] = compiled(*args)
    return {name: digest(data) for name, data in found.items()}


def keep_blas_busy(is_done):
    matrix = np.ones((200, 200))
    while not is_done.wait(0.01):
        matrix @ matrix


def main(circumstances):
    chosen = programs()
    if circumstances.is_control:
        f, (effects, y, group) = chosen["large scatter"]
        chosen = {"large scatter": (f, [effects, y[::-1], group[::-1]])}
    jobs = {
        name: (f, nt.jit(nt.value_and_grad(f)), [moved(x, circumstances.offset) for x in args])
        for name, (f, args) in chosen.items()
    }
    if not circumstances.is_crowded:
        return {name: fingerprint(*job) for name, job in jobs.items()}
    is_done = threading.Event()
    with ThreadPoolExecutor(4) as pool:
        noise = pool.submit(keep_blas_busy, is_done)
        try:
            runs = {name: [pool.submit(fingerprint, *jobs[name]) for _ in range(2)] for name in reversed(jobs)}
            pairs = {name: [run.result() for run in pair] for name, pair in runs.items()}
        finally:
            is_done.set()
        noise.result()
    for name, (first, second) in pairs.items():
        assert first == second, name
    return {name: second for name, (_, second) in pairs.items()}


if __name__ == "__main__":
    print(json.dumps(main(Circumstances(**json.loads(sys.argv[1])))))
