"""Sorts, FFTs and factorizations: large ones with their gradients, and small ones in a compiled loop."""

import numba
import numpy as np
import scipy.linalg

import numtape as nt

from .common import best_seconds, first_call_seconds, gradient_call, ratio_of_times, sampled

STEPS = 1000


def positive(a):
    return a @ a.mT + a.shape[-1] * np.eye(a.shape[-1])


#: The function, the shape of its argument, and what is made of that first.
LARGE = {
    "sort_rows": (lambda a: np.sum(np.sort(a)[:, :3] ** 2), (100_000, 8), np.asarray),
    "fft_rows": (lambda a: np.sum(np.abs(np.fft.rfft(a)) ** 3), (4_000, 128), np.asarray),
    "sort_long": (lambda a: np.sum(np.sort(a)[::2] ** 2), (1_000_000,), np.asarray),
    "fft_image": (lambda a: np.sum(np.abs(np.fft.fft2(a)) ** 3), (1024, 1024), np.asarray),
    "eigh_3": (lambda a: np.sum(np.log(np.linalg.eigvalsh(a))), (20_000, 3, 3), positive),
    "eigh_vectors_3": (lambda a: np.sum(np.linalg.eigh(a).eigenvectors ** 4), (20_000, 3, 3), positive),
    "svd_3": (lambda a: np.sum(np.linalg.svdvals(a)), (20_000, 3, 3), np.asarray),
    "qr_6": (lambda a: np.sum(np.linalg.qr(a).R ** 4), (5_000, 6, 6), np.asarray),
    "cholesky_1500": (lambda a: np.sum(np.linalg.cholesky(a) ** 3), (1500, 1500), positive),
    "solve_1500": (lambda a: np.sum(np.linalg.solve(a, a[:, :8] ** 2) ** 2), (1500, 1500), positive),
    "eigh_600": (lambda a: np.sum(np.log(np.linalg.eigvalsh(a))), (600, 600), positive),
    "matmul_1200": (lambda a: np.sum((a @ a) ** 2), (1200, 1200), np.asarray),
    "gram_1200": (lambda a: np.sum((a @ a.T) ** 2), (1200, 1200), np.asarray),
}

#: The function, and the shape of its argument.
SMALL = {
    "sort": (lambda x: np.sort(x), (8,)),
    "fft": (lambda x: np.fft.fft(x).real, (16,)),
    "eigh": (lambda a: np.linalg.eigh(a)[1], (3, 3)),
    "eigvalsh": (lambda a: np.linalg.eigvalsh(a), (3, 3)),
    "svd": (lambda a: np.linalg.svd(a)[0], (3, 3)),
    "qr": (lambda a: np.linalg.qr(a)[0], (4, 4)),
    "expm": (lambda a: scipy.linalg.expm(a), (4, 4)),
}


def large_call(name):
    f, shape, prepare = LARGE[name]
    return gradient_call(f, (prepare(np.random.default_rng(0).normal(size=shape)),), "jit")


def _in_a_loop(f, x):
    """Each step needs the one before."""

    @nt.jit
    def repeated(x):
        y = x
        for _ in range(STEPS):
            y = x + 1e-3 * f(y)
        return y

    return lambda: repeated(x)


class Large:
    params = (sampled(LARGE),)
    param_names = ("program",)
    unit = "seconds"

    def track_value_and_gradient(self, name):
        return best_seconds(large_call(name))


class Small:
    params = (sampled(SMALL),)
    param_names = ("program",)
    unit = "ratio"

    def track_step_of_a_loop_over_numpys_call(self, name):
        f, shape = SMALL[name]
        x = np.random.default_rng(0).normal(size=shape)
        return ratio_of_times(_in_a_loop(f, x), lambda: f(x)) / STEPS


def track_numba_callback_in_a_loop():
    double = numba.njit(lambda x: 2 * x)
    return best_seconds(_in_a_loop(lambda y: nt.callback(double, y, like=y), np.ones(3))) / STEPS


def track_first_call_with_a_cold_cache():
    return first_call_seconds(__name__, "large_call('sort_rows')")


for _time in (track_numba_callback_in_a_loop, track_first_call_with_a_cold_cache):
    _time.unit = "seconds"
