"""`Rotation` inside a transform, which follows its Python down to numtape's versions of its kernels."""

import itertools

import numpy as np
import pytest
from scipy.spatial import transform
from scipy.spatial.transform import Rotation, Slerp

import numtape as nt
from tests.support.complex.harness import X, assert_close, both_modes

pytestmark = pytest.mark.skipif(not hasattr(transform, "_rotation_cy"), reason="this SciPy has other kernels")

FIXED = Rotation.from_rotvec([0.3, -0.2, 0.9])
#: Small turns, large ones, and nearly half a turn about each axis.
VECTORS = np.concatenate([1e-3 * X(1, 3), 2 * X(4, 3), 3 * np.eye(3) + 0.01])


def forms(r):
    quats = r.as_quat(), r.as_quat(True, scalar_first=True)
    return [*quats, r.as_matrix(), r.as_rotvec(degrees=True), r.as_mrp(), r.as_euler("ZYX", True), r.magnitude()]


CALLS = {
    "forms": lambda v: forms(Rotation.from_rotvec(v)),
    "one": lambda v: forms(Rotation.from_rotvec(40 * v[1], degrees=True)),
    "quaternions": lambda v: Rotation.from_quat(v.reshape(6, 4), scalar_first=True).as_quat(),
    "not normalized": lambda v: forms(Rotation(v.reshape(6, 4), normalize=False)),
    "mrp": lambda v: Rotation.from_mrp(v).as_quat(),
    "euler": lambda v: [Rotation.from_euler(s, v[:, : len(s)], s == "zy").as_quat() for s in ("x", "zy", "ZXZ", "xyz")],
    "one angle": lambda v: Rotation.from_euler("y", v[1, 0]).as_quat(),
    "matrices": lambda v: Rotation.from_matrix(Rotation.from_rotvec(v).as_matrix()).as_quat(),
    "skewed matrix": lambda v: Rotation.from_matrix(v[-3:] * [1, 10, 0.01] + 0.01 * v[1:4]).as_quat(),
    "products": lambda v: (FIXED * Rotation.from_rotvec(v) * Rotation.from_mrp(v)[2].inv()).as_quat(),
    "powers": lambda v: [(Rotation.from_mrp(v) ** n).as_quat() for n in (0, 1, -1, 2.5, v[1, 1])],
    "apply": lambda v: [FIXED.apply(v), Rotation.from_mrp(v).apply(v[1], inverse=True), FIXED.apply(v[2])],
    "slerp": lambda v: Slerp([0, 1, 3], Rotation.from_rotvec(v[1:4]))(1.5 + np.sin(v[4])).as_matrix(),
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_derivatives(name):
    f = CALLS[name]
    assert_close(nt.vjp(f, VECTORS)[0], f(VECTORS), roundings=1024)
    nt.check_grads(f, (VECTORS,))


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_every_order_of_euler_angles(case):
    for seq in (case("".join(s)) for s in itertools.product("xyz", repeat=3) if s[0] != s[1] != s[2]):
        locked = [[0.3, middle, 0.5] for middle in ((0, np.pi) if seq[0] == seq[2] else (np.pi / 2, -np.pi / 2))]
        quats = Rotation.from_euler(seq, [*locked, *VECTORS]).as_quat()
        found = nt.vjp(lambda q, seq=seq: Rotation.from_quat(q).as_euler(seq), quats)[0]
        assert_close(found, Rotation.from_quat(quats).as_euler(seq), roundings=1024)


@both_modes
def test_the_identity_is_no_singular_point(run):
    def round_trip(v):
        return Rotation.from_matrix(Rotation.from_rotvec(v).as_matrix()).as_rotvec() @ np.array([1.0, 2, 3])

    assert_close(run(nt.grad(round_trip))(np.zeros(3)), np.array([1.0, 2, 3]))


def test_second_derivatives_at_the_identity():
    nt.check_grads(lambda v: (Rotation.from_rotvec(v) ** 0.5).apply([1, 2, 3]), (np.zeros(3),), order=2)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: Rotation.from_quat(0 * x),
        lambda x: Rotation.from_rotvec(x),
        lambda x: Rotation.from_matrix(-np.diag(x[:3])),
        lambda x: Rotation.from_euler("xxy", x[:3]),
        lambda x: Rotation.from_euler("xY", x[:2]),
        lambda x: Rotation.from_euler("xy", x[:3]),
    ],
)
def test_errors(f):
    for call in f, nt.grad(lambda x: f(x).as_quat().sum()):
        with pytest.raises(ValueError):
            call(np.ones(4))
