"""What numtape mends in Numba's simulator, which runs in a process of its own so that a GPU is no obstacle."""

from tests.support.fresh_process import run_python

# A slow allocation lets every thread of a block find that there is no shared array yet.
PROGRAM = """
import time
import numpy as np, numtape as nt

empty = np.empty
np.empty = lambda *args, **options: time.sleep(0.01) or empty(*args, **options)
a = np.arange(64.0 * 8).reshape(8, 64)
print(np.array_equal(nt.tensor(a, device="cuda").sum(axis=1).to("cpu"), a.sum(axis=1)))
"""


def test_the_threads_of_a_block_get_one_shared_array():
    assert run_python(PROGRAM, NUMBA_ENABLE_CUDASIM="1") == "True"
