"""Compiles pickled kernels to PTX and assembles them, which needs no GPU but a process without the simulator.

python compile_kernels.py KERNELS RESULTS
"""

import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cuda import pathfinder
from numba import cuda

from numtape_kernels.cuda.gpu import function_of

PTXAS = pathfinder.find_nvidia_binary_utility("ptxas")


def compiled(kernel):
    """The PTX and what ptxas says of it, or None and the error."""
    try:
        ptx, _ = cuda.compile_ptx(*function_of(kernel), cc=(9, 0))
    except Exception as error:
        return None, f"{error}\n{kernel.text}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        done = subprocess.run([PTXAS, "-arch=sm_90", "-v", "kernel.ptx"], cwd=folder, capture_output=True, text=True)
    return None if done.returncode else ptx, done.stderr


if __name__ == "__main__":
    kernels, results = map(Path, sys.argv[1:])
    with ProcessPoolExecutor(2) as pool:
        results.write_bytes(pickle.dumps(list(pool.map(compiled, pickle.loads(kernels.read_bytes()), chunksize=8))))
