"""The pool's workers, its settings, and its life through a fork and an exit."""

import os
import time

import numpy as np
import pytest

import numtape as nt
from numtape_kernels.cpu import executable, pool
from tests.support.compiler.schedules import POISON, compile_function, workspace_bytes
from tests.support.fresh_process import run_python


def test_workers_run_tasks(threads, monkeypatch):
    """Each thread has scratch memory of its own, so the second thread's shows whether it worked."""
    threads(2)
    x = np.ones((4000, 100))
    compiled = compile_function(lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), x)
    workspace = np.full(workspace_bytes(compiled, threads=2), POISON, np.uint8)
    monkeypatch.setattr(executable._thread, "workspaces", [workspace])
    workers_scratch = workspace[workspace_bytes(compiled, threads=1) :]
    give_up = time.monotonic() + 60  # the caller never waits for a worker, so one call may not do
    while (workers_scratch == POISON).all() and time.monotonic() < give_up:
        compiled(x)
    assert (workers_scratch != POISON).any()


@pytest.mark.parametrize("position", [0, 150_000, -1])
def test_a_bad_index_in_any_task_is_reported_once(position, threads):
    threads(3)
    f, table, index = nt.jit(lambda table, index: np.exp(table[index])), np.zeros(5), np.zeros(300_000, int)
    index[position] = 10**12
    with pytest.raises(IndexError, match="index 1000000000000 is out of bounds for axis 0 with size 5"):
        f(table, index)
    index[position] = -5
    assert (f(table, index) == 1).all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_works():
    code = """
        import os, warnings, numpy as np, numtape as nt

        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        f, x = nt.jit(lambda x: np.sum(np.tanh(x @ x))), np.full((300, 300), 0.01)
        before = f(x)
        if os.fork() == 0:
            os._exit(0 if f(x) == before and nt.jit(np.max)(x) == 0.01 else 1)
        print(os.wait()[1], f(x) == before)
    """
    assert run_python(code, NUMTAPE_NUM_THREADS=3) == "0 True"


def test_the_process_exits_cleanly_with_workers_and_a_daemon_still_running():
    code = """
        import threading, numpy as np, numtape as nt

        f, x, started = nt.jit(lambda x: np.sum(np.exp(x))), np.zeros(1_000_000), threading.Event()

        def forever():
            while f(x):
                started.set()

        threading.Thread(target=forever, daemon=True).start()
        started.wait()
        print(f(x))
    """
    assert run_python(code, NUMTAPE_NUM_THREADS=4) == "1000000.0"


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (-1, ValueError), (257, ValueError), (2.0, TypeError)])
def test_a_bad_thread_count_changes_nothing(n, error, threads):
    threads(3)
    with pytest.raises(error):
        nt.set_num_threads(n)
    assert pool.num_threads() == 3


def test_the_environment_sets_the_default_count(threads, monkeypatch):
    monkeypatch.setenv("NUMTAPE_NUM_THREADS", "5")
    assert pool.num_threads() == 5
    threads(np.int64(2))
    assert pool.num_threads() == 2


@pytest.mark.parametrize("setting", ["0", "-2", "257", "1.5", "many"])
def test_a_bad_setting_in_the_environment_is_named(setting, threads, monkeypatch):
    monkeypatch.setenv("NUMTAPE_NUM_THREADS", setting)
    with pytest.raises(ValueError, match=f"NUMTAPE_NUM_THREADS is '{setting}'"):
        nt.jit(np.exp)(np.ones(1_000_000))
