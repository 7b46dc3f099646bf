"""Calls of every family of functions on complex arrays."""

import numpy as np
import pytest
from numpy import fft, linalg
from numpy.lib.stride_tricks import sliding_window_view

from tests.support.complex.harness import X, Z

MASK, PLAIN = X(3, 4) > 0, Z(3, 4, seed=3)

#: Each takes a complex matrix, another, and a real one.
CASES = {
    "parts": lambda z, w, x: (z.real, np.imag(z), z.conj(), np.angle(z, deg=True), x.imag, np.real(z[0, 0])),
    "kinds": lambda z, w, x: (np.iscomplexobj(z), np.isrealobj(z), np.iscomplex(z), np.isreal(z * 0), z / z.size),
    "casts": lambda z, w, x: (x.astype(complex), z.astype(bool), np.astype(x, "complex128"), np.copy(z), z.copy("F")),
    "like": lambda z, w, x: (np.zeros_like(z), np.ones_like(x, complex), np.full_like(z, w[0]), np.ones_like(z, float)),
    "basic_keys": lambda z, w, x: (z[1], z[..., ::-2], z[None, :, 1], z[1, 2], z[1, 2, ...], z[1, 2][None], z[:0]),
    "array_keys": lambda z, w, x: (z[[0, 0, 2]], z[MASK], z[..., [1, 0]], z[[0, 1], None, [2, 3]], z[True]),
    "transposes": lambda z, w, x: (z.T, z.mT, np.moveaxis(z, 0, -1), np.flip(z), np.rot90(z), z.diagonal(1)),
    "reshapes": lambda z, w, x: (z.reshape(2, -1), z.T.reshape(-1), z.T.reshape(-1, order="A"), z[0, 0].reshape(1)),
    "ravels": lambda z, w, x: (z.ravel(), z.T.ravel(), z.T.ravel("K"), z[:, ::2].ravel(), z.flatten()),
    "axes": lambda z, w, x: (
        np.expand_dims(z, -1),
        z[:1].squeeze(),
        *np.atleast_3d(z, x),
        np.broadcast_to(z, (2, 3, 4)),
    ),
    "windows": lambda z, w, x: (sliding_window_view(z, 2, -1), *np.split(z, 2, -1), *np.unstack(z)),
    "joins": lambda z, w, x: (np.concatenate([z, x], -1), np.stack([x, w], -1), np.vstack([z, w]), np.append(x, 1j)),
    "picks": lambda z, w, x: (np.take(z, [1, 5]), np.roll(z, 1, -1), np.repeat(z, 2), np.tile(z, 2), np.triu(z)),
    "edits": lambda z, w, x: (
        np.insert(x.astype(complex), 1, 1j, 0),
        np.delete(z, 1, 1),
        np.resize(z, 5),
        np.diagflat(w[0]),
    ),
    "chosen": lambda z, w, x: (
        np.choose(MASK * 1, [x, w]),
        z.compress(MASK[0], 1),
        np.extract(MASK, z),
        np.block([z, x]),
    ),
    "padding": lambda z, w, x: (np.pad(z, 1), np.pad(z, (1, 2), "wrap"), np.pad(z, 1, constant_values=(1j, 2))),
    "grids": lambda z, w, x: (
        np.linspace(z[0], 2, 3),
        *np.meshgrid(z[0], x[1]),
        np.vander(w[0]),
        *np.broadcast_arrays(z[0], x),
    ),
    "applied": lambda z, w, x: (np.apply_along_axis(np.prod, 1, z), np.apply_over_axes(np.sum, z, 0)),
    "puts": lambda z, w, x: (y := z.copy(), np.fill_diagonal(y, x[0]), y.put([1, 2], 1j), np.putmask(y, MASK, w))[:1],
    "vectors": lambda z, w, x: (np.vecdot(z, w), np.cross(z.T, w.T), linalg.multi_dot([z, w.T, x]), linalg.trace(z)),
    "sampled": lambda z, w, x: (
        *np.gradient(z),
        np.trapezoid(z, w),
        np.interp([0.5], [0, 1, 2], z[:, 0]),
        np.ediff1d(z),
    ),
    "signals": lambda z, w, x: (np.convolve(z[0], w[1, :2]), np.correlate(z[0], w[1, :2], "full"), np.sinc(z)),
    "averages": lambda z, w, x: (*np.average(z, 1, x * x, True), np.nansum(z), np.nanmean(z, 0), z.sum(initial=1j)),
    "tests": lambda z, w, x: (np.select([MASK], [z], 1j), np.nan_to_num(z), np.isclose(z, z * 1), np.count_nonzero(z)),
    "where": lambda z, w, x: (np.where(MASK, z, x), np.where(MASK, x, 1j), np.where(MASK, 0, w), np.diag(z[0])),
    "sums": lambda z, w, x: (z.sum(), z.sum(-1, keepdims=True), z.mean(0), np.trace(z), np.sum(x, 0, complex)),
    "running": lambda z, w, x: (z.cumsum(), np.cumsum(z, -1), z.cumprod(0), z.cumprod(), np.diff(z, prepend=1j)),
    "prod": lambda z, w, x: (z.prod(), z.prod(0), np.prod(z, -1, keepdims=True), z[:0].prod(0), z.all(), z.any(0)),
    "spread": lambda z, w, x: (z.var(), z.var(0, ddof=1), z.std(-1), np.polyval(z[0], w)),
    "matmul": lambda z, w, x: (z @ w.T, z @ x.T, x[0] @ w.T, z[0] @ w[1], PLAIN[:2, :3] @ x, z.dot(w[0])),
    "products": lambda z, w, x: (np.vdot(z, w), np.vdot(PLAIN, x), np.outer(z[0], w[1]), np.kron(z[:2], w[:, :2])),
    "contractions": lambda z, w, x: (np.inner(z, w), np.tensordot(z, w), np.tensordot(z, x, axes=(0, 0))),
    "einsum": lambda z, w, x: (
        np.einsum("ij,kj,kl,il->", z, w, x, z.conj()),
        np.einsum("ii->i", z[:, :3]),
        np.einsum("...j,...j", z, w[:1]),
        np.einsum(x, [0, 1], w, [2, 1]),
    ),
    "fft": lambda z, w, x: (fft.fft(z), fft.ifft(z, 5, 0, "ortho"), fft.fft2(z), fft.ifftn(z, (2, 5), (0, 1))),
    "irfft": lambda z, w, x: (fft.irfft(z), fft.irfft(z, 7), fft.irfft(z, 2, 0), fft.hfft(z), fft.irfft2(z, (2, 5))),
    "shifts": lambda z, w, x: (fft.fftshift(z), fft.ifftshift(z, 0), fft.fftn(z, (-1, 3), (0, 0))),
}

each_case = pytest.mark.parametrize("f", CASES.values(), ids=CASES)


def operands(dtype=complex):
    return Z(3, 4, dtype=dtype), Z(3, 4, seed=2, dtype=dtype), X(3, 4, dtype=np.finfo(dtype).dtype)
