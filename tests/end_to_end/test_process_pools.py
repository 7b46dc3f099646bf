"""Many processes on one cache, every way of starting a worker, and Ctrl-C from outside."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.support.fresh_process import run_python

pytestmark = pytest.mark.slow

PRELUDE = """
import os, signal, sys, warnings, numpy as np, numtape as nt

@nt.jit
@nt.grad
def slope(x, scale):
    return np.sum(np.tanh(scale * x)) + np.sum(x) ** 2

def is_right(found, scale):
    return np.allclose(found, scale / np.cosh(scale * X) ** 2 + 2 * X.sum(), rtol=1e-12, atol=1e-9)

X = np.linspace(-1, 2, 200_000)
"""


@pytest.fixture
def start(tmp_path):
    """Starts a script, which has the prelude's names, three threads, and a cache that begins empty."""
    started = []

    def start(code):
        script = tmp_path / f"script_{len(started)}.py"
        script.write_text(PRELUDE + textwrap.dedent(code))
        settings = {"NUMTAPE_CACHE_DIR": str(tmp_path / "kernels"), "NUMTAPE_NUM_THREADS": "3"}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(subprocess.Popen([sys.executable, script], env=os.environ | settings, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def output_of(process):
    output, errors = process.communicate(timeout=300)
    assert (process.returncode, errors) == (0, "")
    return output.split()


def test_eight_processes_start_cold_on_one_folder(start, tmp_path):
    code = """
        print("ready", flush=True)
        input()
        found = slope(X, 2.0)
        print(is_right(found, 2.0), found.sum().hex())
    """
    processes = [start(code) for _ in range(8)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 8
    for process in processes:
        print(file=process.stdin, flush=True)
    outputs = list(map(output_of, processes))
    assert outputs == [["True", outputs[0][1]]] * 8
    assert {file.suffix for file in (tmp_path / "kernels").iterdir()} == {".kernel", ".tally"}


def test_a_process_that_is_killed_while_it_writes_leaves_a_miss(start, tmp_path):
    victim = start("""
        import resource

        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        slope(X, 2.0)
    """)
    assert victim.wait(300) == -signal.SIGXFSZ
    assert [(file.suffix, file.stat().st_size) for file in (tmp_path / "kernels").iterdir()] == [(".kernel-draft", 500)]
    assert output_of(start("print(is_right(slope(X, 2.0), 2.0))")) == ["True"]


def test_a_write_that_the_system_cuts_short_costs_one_warning(start, tmp_path):
    process = start("""
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        with warnings.catch_warnings(record=True, action="always") as given:
            print(is_right(slope(X, 2.0), 2.0), len(given))
    """)
    assert output_of(process) == ["True", "1"]
    assert not list((tmp_path / "kernels").iterdir())


def test_every_kind_of_pool_gives_the_parents_bits(start):
    process = start("""
        if __name__ == "__main__":
            import concurrent.futures as futures, multiprocessing, joblib

            warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
            scales = [0.5, 1.0, 2.0]
            expected = [slope(X, scale) for scale in scales]
            pools = [futures.ThreadPoolExecutor(2)]
            pools += [futures.ProcessPoolExecutor(2, multiprocessing.get_context(x)) for x in ("fork", "spawn")]
            for pool in pools:
                with pool:
                    print(np.array_equal(list(pool.map(slope, [X] * 3, scales)), expected))
            print(np.array_equal(joblib.Parallel(2)(joblib.delayed(slope)(X, x) for x in scales), expected))
    """)
    assert output_of(process) == ["True"] * 4


def test_a_fork_while_another_thread_is_in_native_code(start):
    process = start("""
        import threading

        warnings.simplefilter("ignore", DeprecationWarning)
        expected, is_done = slope(X, 2.0), threading.Event()

        def keep_busy():
            while not is_done.is_set():
                assert np.array_equal(slope(X, 2.0), expected)

        (thread := threading.Thread(target=keep_busy)).start()
        for _ in range(10):
            if os.fork() == 0:
                os._exit(not np.array_equal(slope(X, 2.0), expected))
            print(os.wait()[1])
        is_done.set()
    """)
    assert output_of(process) == ["0"] * 10


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_a_forked_worker_follows_its_own_affinity():
    code = """
        import os, numtape
        from numtape_kernels.cpu.pool import num_threads

        before = num_threads()
        if os.fork() == 0:
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            os._exit(num_threads())
        print(os.waitstatus_to_exitcode(os.wait()[1]), num_threads() == before)
    """
    assert run_python(code, NUMTAPE_NUM_THREADS="", OPENBLAS_NUM_THREADS=1) == "1 True"


def test_ctrl_c_stops_an_endless_python_while(start):
    process = start("""
        @nt.jit
        def settle(x, tolerance):
            while abs(np.cos(x) - x) > tolerance:
                x = np.cos(x)
            return x

        before = settle(1.0, 1e-9)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGVTALRM, lambda *_: print("looping", flush=True))
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            settle(1.0, -1.0)
        except KeyboardInterrupt:
            print(settle(1.0, 1e-9) == before, is_right(slope(X, 2.0), 2.0))
    """)
    assert process.stdout.readline() == "looping\n"
    process.send_signal(signal.SIGINT)
    assert output_of(process) == ["True", "True"]
