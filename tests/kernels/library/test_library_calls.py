"""How compiled programs reach the library's kernels: from loops, from Numba, through the cache, without Python."""

import numba
import numpy as np
import pytest
import scipy.linalg
import threadpoolctl

import numtape as nt
from numtape.invocation.for_numba.frozen import Frozen
from numtape_kernels.cpu import inline
from numtape_kernels.program import Repeat, blocks
from tests.support.compiler.library import natively
from tests.support.compiler.schedules import compile_function
from tests.support.fresh_process import run_python

STEPS = {
    "sort": lambda a: np.sort(a) + np.partition(a, 1)[:, 1] + np.argsort(a) + np.searchsorted(np.sort(a[0]), a),
    "fft": lambda a: np.abs(np.fft.fft2(a)),
    "eigh": lambda a: np.linalg.eigh(a).eigenvectors + np.linalg.eigvalsh(a),
    "svd": lambda a: np.linalg.svd(a).U + np.linalg.svdvals(a),
    "qr": lambda a: np.linalg.qr(a).Q,
    "lu": lambda a: scipy.linalg.lu(a)[2],
    "banded": lambda a: scipy.linalg.solve_banded((1, 1), a[:3] + 9 * np.eye(3)[1, :, None], a),
    "expm": lambda a: scipy.linalg.expm(a),
}


def recurrence(step):
    def run(a):
        for _ in range(5):
            a = a + 0.1 * np.sin(step(a))
        return np.sum(a**2)

    return run


def loops_of(compiled):
    return [block for block in blocks(compiled.executable.stages) if isinstance(block, Repeat)]


@pytest.mark.parametrize("name", STEPS)
def test_a_loop_around_one_is_a_single_kernel(name, rng):
    f, a = recurrence(STEPS[name]), rng.normal(size=(4, 4))
    loops = loops_of(compile_function(f, a))
    assert loops
    assert all(map(inline.is_light, loops))
    value, gradient = natively(nt.value_and_grad(f), a)
    np.testing.assert_allclose(value, f(a), rtol=1e-12)
    np.testing.assert_allclose(gradient, nt.grad(f)(a), rtol=1e-9, atol=1e-11)


def test_threads_share_a_loop_over_groups(rng, threads):
    def f(x, ends):
        total = 0.0
        for k in range(len(ends) - 1):
            group = x[ends[k] : ends[k + 1]]
            total += np.sum(np.sort(group) * np.arange(len(group))) + np.sum(np.abs(np.fft.fft(group)))
        return total

    ends = np.cumsum([0, 1, *rng.integers(1, 40, 3000)])
    x, results = rng.normal(size=ends[-1]), set()
    assert any(loop.is_parallel for loop in loops_of(compile_function(f, x, ends)))
    compiled = nt.jit(f)
    for count in (1, 3):
        threads(count)
        results.add(compiled(x, ends))
    (found,) = results
    np.testing.assert_allclose(found, f(x, ends), rtol=1e-12)


def test_explain_counts_the_tasks_of_a_loop_that_becomes_a_batch(rng):
    def f(a):
        total = 0.0
        for matrix in a:
            total += np.linalg.svd(matrix).S[0]
        return total

    assert "threaded, in up to" in str(nt.explain(f, rng.normal(size=(200, 6, 6))))


@pytest.mark.parametrize("name", ["sort", "fft", "eigh", "svd", "qr", "expm"])
def test_run_time_lengths(name, rng):
    def f(a, n):
        return np.sum(np.sin(STEPS[name](a[:n, :n])))

    a = rng.normal(size=(20, 20))
    for n in (2, 7, 20):
        np.testing.assert_allclose(natively(f, a, np.int64(n)), f(a, n), rtol=1e-9)


@pytest.mark.slow
def test_numba_calls_them_all_without_python_and_blas_gets_its_threads_back(rng, monkeypatch):
    def f(a, large):
        factor = np.linalg.cholesky(large @ large.T)
        return sum(np.sum(np.sin(step(a))) for step in STEPS.values()) + np.sum(np.linalg.solve(factor, large))

    a, large = rng.normal(size=(4, 4)), rng.normal(size=(400, 400))
    step = nt.jit(nt.value_and_grad(f))
    compiled = step.compile(a, large)
    monkeypatch.setattr(Frozen, "run", lambda *_: pytest.fail("the call went through Python"))
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        found = numba.njit(nogil=True)(lambda a, large: compiled(a, large))(a, large)
        assert threadpoolctl.threadpool_info() == before
    for ours, theirs in zip(found, step(a, large), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.fixture
def run_file(tmp_path):
    """SciPy's functions are recognised only in source that capture can read."""

    def run(code):
        (tmp_path / "program.py").write_text(code)
        return run_python(f"import runpy; runpy.run_path({str(tmp_path / 'program.py')!r})")

    return run


EVERY_KERNEL = """
import sys, numpy as np, scipy.linalg as sl, numtape as nt
a = np.random.default_rng(0).normal(size=(520, 520))
small = a[:16, :4].reshape(4, 4, 4)
def f(a, small):
    spd, linalg = a @ a.T + np.eye(520), np.linalg
    results = [
        np.sort(a), np.argsort(a), np.partition(a, 9)[:, 9], np.argpartition(a, 9)[:, 9], abs(np.fft.rfft(a)),
        abs(np.fft.rfft(small)), linalg.cholesky(spd), linalg.solve(spd, a), linalg.solve(spd, a[0]),
        linalg.eigvalsh(spd), linalg.eigvalsh(small), linalg.eigvalsh(small + 1j * small.mT), linalg.svdvals(small),
        linalg.svd(small, hermitian=True).S, linalg.qr(a[:30, :30]).R, sl.lu(small[0])[2], sl.expm(small),
        sl.solve_banded((1, 1), a[:3, :9], a[0, :9]), sl.solve_banded((1, 2), a[:4, :9], a[0, :9]),
        *(sl.eigh(small[0], driver=driver)[1] for driver in ("evr", "evx", "ev")),
    ]
    return [np.sum(np.abs(x)) for x in results]
"""


@pytest.mark.slow
def test_a_warm_cache_needs_no_numba(run_file):
    code = EVERY_KERNEL + "print(np.allclose(nt.jit(f)(a, small), f(a, small), rtol=1e-8), 'numba' in sys.modules)"
    assert run_file(code).startswith("True")
    assert run_file(code) == "True False"


@pytest.mark.slow
def test_integers_of_64_bits(run_file):
    """NumPy's wheels bring an OpenBLAS that has them, which stands in for that of such a build of SciPy."""
    code = """
import ctypes, scipy.__config__, threadpoolctl, numba
from numtape_kernels.library import symbols
(library,) = [x.dynlib for x in threadpoolctl.ThreadpoolController().lib_controllers if "openblas64_" in x.filepath]
symbols.fortran_routine = lambda name: ctypes.cast(library[f"scipy_{name}_64_"], ctypes.c_void_p).value
numba.njit(lambda: 0)()  # it checks the flag against its own build, once
scipy.__config__.CONFIG["Build Dependencies"]["blas"]["cython blas ilp64"] = True
from numtape_kernels.cpu import product
product._MATRIX_BYTES = 0
"""
    code += EVERY_KERNEL + "print(np.allclose(nt.jit(f)(a, small), f(a, small), rtol=1e-8))"
    assert run_file(code) == "True"


@pytest.mark.slow
def test_numbas_switch_for_debugging_does_not_reach_them(tmp_path):
    code = "import numpy as np, numtape as nt; print(nt.jit(np.sort)(np.array([2, 1])))"
    assert run_python(code, NUMBA_DISABLE_JIT=1, NUMTAPE_CACHE_DIR=tmp_path) == "[1 2]"
