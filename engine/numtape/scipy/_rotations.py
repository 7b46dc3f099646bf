"""The compiled kernels under `scipy.spatial.transform.Rotation`, by the private names that SciPy 1.17 gives them.

A quaternion lies along the last axis, with its scalar part last. Each formula is smooth at the identity, where a fit
usually starts.
"""

import functools
import itertools
from typing import Any

import numpy as np

from numtape.array import as_tensor
from numtape.array.functions.common import checked
from numtape.array.registry import F, implements
from numtape.array.types import ArrayLike
from numtape.errors import message

#: Below this square of an angle, four terms of a series are exact.
_SMALL = 1e-4
#: A second Euler angle this close to an end of its range leaves only the sum or difference of the others determined.
_LOCKED = 1e-7
#: Scaled, Newton's iteration for the polar factor converges in this many steps for any matrix that is not singular.
_POLAR_STEPS = 9


def _kernel(ours: F) -> F:
    return implements(f"scipy.spatial.transform._rotation_cy.{ours.__name__}")(ours)


def _floats(value: ArrayLike, *last_axes: int) -> Any:
    array = as_tensor(value).astype(float)
    if array.shape[array.ndim - len(last_axes) :] != last_axes:
        raise ValueError(message(f"Expected an array whose shape ends in {last_axes}, got {array.shape}."))
    return array


def _squared(vectors: Any) -> Any:
    return np.sum(vectors * vectors, -1, keepdims=True)


def _split(quat: ArrayLike) -> tuple[Any, Any]:
    q = _floats(quat, 4)
    return q[..., :3], q[..., 3:]


def _canonical(q: Any) -> Any:
    """Of `q` and `-q`, the one whose first nonzero part is positive, with the scalar part counted first."""
    leading = q[..., 2:3]
    for k in 1, 0, 3:
        leading = np.where(q[..., k : k + 1] == 0, leading, q[..., k : k + 1])
    return np.where(leading < 0, -q, q)


def _axes(seq: str, least: int) -> list[int]:
    if not least <= len(seq) <= 3 or not (set(seq) <= set("xyz") or set(seq) <= set("XYZ")):
        raise ValueError(message(f"Expected {least} to 3 axes, all from 'xyz' or all from 'XYZ', got {seq!r}."))
    if any(a == b for a, b in itertools.pairwise(seq)):
        raise ValueError(message(f"Expected consecutive axes to be different, got {seq!r}."))
    return ["xyz".index(letter) for letter in seq.lower()]


# To quaternions


@_kernel
def from_quat(quat: ArrayLike, normalize: bool = True, copy: bool = True, scalar_first: bool = False) -> Any:
    q = np.roll(_floats(quat, 4), -1, -1) if scalar_first else _floats(quat, 4)
    if not normalize:
        return q
    return checked(q, _squared(q) > 0, "Found zero norm quaternions in `quat`.") / np.sqrt(_squared(q))


@_kernel
def from_rotvec(rotvec: ArrayLike, degrees: bool = False) -> Any:
    v = np.deg2rad(_floats(rotvec, 3)) if degrees else _floats(rotvec, 3)
    is_small = (square := _squared(v)) < _SMALL
    angle = np.sqrt(np.where(is_small, 1, square))
    scale = np.where(is_small, np.polyval([-1 / 645120, 1 / 3840, -1 / 48, 1 / 2], square), np.sin(angle / 2) / angle)
    w = np.where(is_small, np.polyval([-1 / 46080, 1 / 384, -1 / 8, 1], square), np.cos(angle / 2))
    return np.concatenate([scale * v, w], -1)


@_kernel
def from_mrp(mrp: ArrayLike) -> Any:
    v = _floats(mrp, 3)
    return np.concatenate([2 * v, 1 - _squared(v)], -1) / (1 + _squared(v))


@_kernel
def from_euler(seq: str, angles: ArrayLike, degrees: bool = False) -> Any:
    axes, unit = _axes(seq, least=1), np.eye(4)
    halves = _floats(np.atleast_1d(as_tensor(angles)), len(axes))[..., None] * (np.pi / 360 if degrees else 0.5)
    sines, cosines = np.sin(halves), np.cos(halves)
    turns = [sines[..., k, :] * unit[axis] + cosines[..., k, :] * unit[3] for k, axis in enumerate(axes)]
    return functools.reduce(compose_quat, turns if seq.isupper() else turns[::-1])


def _cofactors(m: Any) -> tuple[Any, Any]:
    """And the determinant, with two axes of length 1."""
    cofactors = np.cross(m[..., [1, 2, 0], :], m[..., [2, 0, 1], :])
    return cofactors, np.sum(m[..., :1, :] * cofactors[..., :1, :], -1, keepdims=True)


def _nearest_rotation(m: Any) -> Any:
    """SciPy takes it from singular vectors, which have no derivative where `m` is a rotation already."""
    m = checked(m, _cofactors(m)[1] > 0, "Non-positive determinant (left-handed or null coordinate frame).")
    for _ in range(_POLAR_STEPS):
        # The cofactors are the inverse transpose but for a factor, and each term is scaled to the norm of a rotation.
        a, b = (x / np.sqrt(np.sum(x * x, (-2, -1), keepdims=True) / 3) for x in (m, _cofactors(m)[0]))
        m = (a + b) / 2
    return m


@_kernel
def from_matrix(matrix: ArrayLike, assume_valid: bool = False) -> Any:
    """Each row of the table is a multiple of the quaternion, and the one with the largest diagonal is the best."""
    m = _floats(matrix, 3, 3) if assume_valid else _nearest_rotation(_floats(matrix, 3, 3))
    trace = np.trace(m, axis1=-2, axis2=-1)[..., None, None]
    skew = (m - m.mT)[..., None, [2, 0, 1], [1, 2, 0]]
    upper = np.concatenate([m + m.mT + (1 - trace) * np.eye(3), skew.mT], -1)
    table = np.concatenate([upper, np.concatenate([skew, 1 + trace], -1)], -2)
    best = np.argmax(np.concatenate([np.diagonal(m, 0, -2, -1), trace[..., 0]], -1), -1)
    q = np.take_along_axis(table, best[..., None, None], -2)[..., 0, :]
    return q / np.sqrt(_squared(q))


# From quaternions


@_kernel
def as_quat(quat: ArrayLike, canonical: bool = False, scalar_first: bool = False) -> Any:
    q = _canonical(_floats(quat, 4)) if canonical else _floats(quat, 4)
    return np.roll(q, 1, -1) if scalar_first else q


@_kernel
def as_matrix(quat: ArrayLike) -> Any:
    v, w = _split(quat)
    rows, w = v[..., None, :], w[..., None]
    return (w * w - _squared(rows)) * np.eye(3) + 2 * (rows.mT * rows + w * np.cross(np.eye(3), rows))


@_kernel
def as_rotvec(quat: ArrayLike, degrees: bool = False) -> Any:
    v, w = _split(_canonical(_floats(quat, 4)))
    is_small = (square := _squared(v)) < _SMALL
    sine, cosine = np.sqrt(np.where(is_small, 1, square)), np.where(is_small, w, 1)
    series = np.polyval([-1 / 7, 1 / 5, -1 / 3, 1], square / cosine**2) / cosine
    # As in SciPy, the result grows with a quaternion that was not normalized.
    scale = np.sqrt(square + w * w) * np.where(is_small, series, np.arctan2(sine, w) / sine)
    return (360 / np.pi if degrees else 2) * scale * v


@_kernel
def as_mrp(quat: ArrayLike) -> Any:
    v, w = _split(quat)
    return v / np.where(w < 0, w - 1, w + 1)


@_kernel
def as_euler(quat: ArrayLike, seq: str, degrees: bool = False, suppress_warnings: bool = False) -> Any:
    """By Bernardes and Viollet's direct method, which is for turns about fixed axes."""
    q, is_intrinsic = _floats(quat, 4), seq.isupper()
    i, j, last = _axes(seq, least=3)[:: -1 if is_intrinsic else 1]
    k, sign = 3 - i - j, 1 if (j - i) % 3 == 1 else -1
    a, b, c, d = q[..., 3], q[..., i], q[..., j], sign * q[..., k]
    if last != i:
        a, b, c, d = a - c, b + d, c + a, d - b
    second = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
    mean, spread = np.arctan2(b, a), np.arctan2(d, c)
    # In a lock, SciPy sets the last angle of `seq` to zero.
    toward = 1 if is_intrinsic else -1
    mean = np.where(np.abs(second - np.pi) <= _LOCKED, toward * spread, mean)
    spread = np.where(second <= _LOCKED, toward * mean, spread)
    first, third = mean - spread, mean + spread
    if last != i:
        second, third = second - np.pi / 2, sign * third
    angles = np.stack([third, second, first] if is_intrinsic else [first, second, third], -1)
    angles = angles - 2 * np.pi * np.sign(angles) * (np.abs(angles) > np.pi)
    return np.rad2deg(angles) if degrees else angles


# Operations


@_kernel
def compose_quat(p: ArrayLike, q: ArrayLike) -> Any:
    (u, s), (v, t) = _split(p), _split(q)
    return np.concatenate([s * v + t * u + np.cross(u, v), s * t - np.sum(u * v, -1, keepdims=True)], -1)


@_kernel
def inv(quat: ArrayLike) -> Any:
    return _floats(quat, 4) * np.array([-1, -1, -1, 1])


@_kernel
def magnitude(quat: ArrayLike) -> Any:
    v, w = _split(quat)
    return 2 * np.arctan2(np.linalg.norm(v, axis=-1), np.abs(w[..., 0]))


@_kernel
def apply(quat: ArrayLike, vectors: ArrayLike, inverse: bool = False) -> Any:
    return np.sum(as_matrix(inv(quat) if inverse else quat) * _floats(vectors, 3)[..., None, :], -1)


@_kernel
def pow(quat: ArrayLike, n: ArrayLike) -> Any:
    q, exponent = _floats(quat, 4), as_tensor(n).reshape(())
    power = from_rotvec(exponent * as_rotvec(q))
    # For 1 and -1, SciPy keeps the sign of the quaternion.
    return np.where((np.abs(exponent) == 1) & (_canonical(q) != q), -power, power)
