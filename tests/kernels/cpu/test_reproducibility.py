"""Results have the same bytes whatever the threads and the alignment."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import numtape as nt
from numtape_kernels.cpu import blas_threads
from tests.support.compiler.schedules import compile_function


def network(w, x, labels):
    logits = np.tanh(x @ w)
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(labels)), labels])


def grouped(effects, y, group):
    return np.sum((np.exp(effects[group]) - y) ** 2)


def pairwise(points):
    return np.sum(1 / np.sqrt(np.sum((points[:, None] - points) ** 2, axis=2) + 0.01))


def wide(w, x):
    return np.sum(np.tanh(x @ w))


PROGRAMS = {
    wide: lambda r: (r.normal(size=(1500, 1500)) / 40, r.normal(size=(512, 1500))),
    network: lambda r: (r.normal(size=(50, 30)) / 8, r.normal(size=(2001, 50)), r.integers(30, size=2001)),
    grouped: lambda r: (r.normal(size=20), r.normal(size=200_001), r.integers(20, size=200_001)),
    pairwise: lambda r: (r.normal(size=(301, 3)).astype(np.float32),),
}


@pytest.fixture(params=PROGRAMS, ids=lambda f: f.__name__)
def program(request, rng):
    return nt.value_and_grad(request.param), PROGRAMS[request.param](rng)


@pytest.fixture(params=[nt.jit, lambda f: f], ids=["jit", "eager"])
def result_bytes(request, program):
    """Runs the program, by default on its own arguments."""
    f, args = request.param(program[0]), program[1]
    return lambda args=args: b"".join(result.tobytes() for result in f(*args))


def moved(array, offset):
    """A copy that starts `offset` bytes past a cache line."""
    block = np.empty(array.nbytes + 128, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, block, -block.ctypes.data % 64 + offset)
    copy[...] = array
    return copy


def test_the_programs_have_tasks_to_share(program):
    f, args = program
    assert max(stage.tasks for stage in compile_function(f, *args).executable.stages) >= 8


def test_one_of_the_programs_calls_blas(rng):
    assert compile_function(nt.value_and_grad(wide), *PROGRAMS[wide](rng)).executable.table.uses_blas


def test_any_number_of_threads(result_bytes, threads):
    assert len({threads(n) or result_bytes() for n in (1, 2, 3, 8)}) == 1


def test_any_number_of_blas_threads(result_bytes):
    results = set()
    for n in (1, 2):
        with threadpoolctl.threadpool_limits(n, "blas"):
            before = threadpoolctl.threadpool_info()
            results.add(result_bytes())
            assert threadpoolctl.threadpool_info()[: len(before)] == before
    assert len(results) == 1


def test_blas_is_held_to_one_thread_from_any_python_thread():
    def counts():
        return {library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"}

    def held():
        with blas_threads.single_threaded():
            return counts()

    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as executor:
        before = counts()
        assert held() == executor.submit(held).result() == {1}
        assert counts() == before


def test_any_alignment(result_bytes, program):
    _, args = program
    assert len({result_bytes([moved(array, offset) for array in args]) for offset in (0, 1, 8, 24)}) == 1


def test_several_python_threads_at_once(result_bytes, program, threads):
    threads(3)
    first, *rest = program[1]
    calls = [(first * scale, *rest) for scale in (1, 0.5, 0.25, 0.75)] * 4
    with ThreadPoolExecutor(4) as executor:
        together = list(executor.map(result_bytes, calls))
    assert together == [result_bytes(args) for args in calls[:4]] * 4
