"""The uses of `jit(f).compile(...)` that Numba takes long to compile."""

import subprocess
import sys
from collections import namedtuple

import numpy as np

import numtape as nt

X = np.array([0.5, -1.0, 2.0])
Pair = namedtuple("Pair", "first second")


def test_tuples_constants_and_every_kind_of_number_go_in_and_out():
    def f(pair, flag, mode, z, nothing):
        matrix, (count, small) = pair
        return Pair(matrix.T * count, (small * 2, ~flag, 7)), z * z, np.sum(z), mode, nothing

    args = Pair(np.arange(30.0).reshape(5, 6), (np.int32(3), np.float32(1.5))), np.True_, "a", X * (1 + 2j), None
    found, expected = nt.jit(f).compile(*args)(*args), f(*args)
    np.testing.assert_equal(found, expected)
    assert type(found[0]) is Pair
    assert isinstance(found[2], complex)


PARALLEL = """
import numba, numpy as np, numtape as nt

nt.set_num_threads(2)
numba.set_num_threads(2)
x = np.linspace(0, 1, 200_000)
f = nt.jit(lambda x, i: np.sum(np.exp(x * x[i])))
compiled = f.compile(x, np.int64(0))

@numba.njit(parallel=True)
def each(x, positions):
    found = np.zeros(len(positions))
    for k in numba.prange(len(positions)):
        found[k] = compiled(x, positions[k])
    return found

positions = np.arange(0, 200_000, 10_000)
assert each(x, positions).tolist() == [f(x, i) for i in positions] == [compiled(x, i) for i in positions]
positions[-1] = len(x)
try:
    assert np.isnan(each(x, positions)[-1])
except (IndexError, SystemError) as error:  # the iteration fell to the calling thread
    print(repr(error.__cause__ or error))
"""


def test_prange_gives_the_same_bits_and_loses_no_error(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")  # in a process of its own, since Numba's threads do not survive a fork
    done = subprocess.run([sys.executable, "-c", PARALLEL], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert "index 200000 is out of bounds" in done.stdout + done.stderr
