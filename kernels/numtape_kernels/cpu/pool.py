"""The process's one pool of threads. They are native, run only the driver's loop, and start on demand."""

import ctypes
import functools
import operator
import os
import threading
from collections.abc import Callable

import numpy as np

from numtape_kernels import resource_limits
from numtape_kernels.cpu.driver import WORKER_WORDS, Pool, Worker, driver_module
from numtape_kernels.cpu.loader import Code
from numtape_kernels.python_api import python_api

MAX_THREADS = 256
_METH_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Pool:
    def __init__(self) -> None:
        self._code = Code.of(driver_module(), "run", "start", "work")
        self._state = np.zeros(Pool.WORKERS + MAX_THREADS * WORKER_WORDS, np.int64)
        #: Of `start` and of its first argument, for a caller that is native too.
        self.addresses = self._code.address("start"), self._state.ctypes.data
        self._method = _MethodDefinition(b"run", self._code.address("run"), _METH_FASTCALL)
        built_in = python_api("PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        self.run: Callable[..., int] = built_in(ctypes.addressof(self._method), self._state, None)
        self._reset()
        # Workers outlive the interpreter's clean-up, so their code and state must never be freed.
        python_api("Py_IncRef", None, ctypes.py_object)(self)
        self._code.keep_forever()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._state[:] = 0
        self._starting = threading.Lock()
        self._started = 1  # the caller is thread 0

    def start_workers(self, threads: int) -> int:
        """Start workers until there are `threads` in all, or no more can start. Returns how many to use."""
        if threads > self._started:
            with self._starting:
                while self._started < threads and self._start(self._started):
                    self._started += 1
        return min(threads, self._started)

    def _start(self, number: int) -> bool:
        lock = python_api("PyThread_allocate_lock", ctypes.c_void_p)()
        python_api("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(lock, 1)
        record = self._state[Pool.WORKERS + number * WORKER_WORDS :]
        record[Worker.NUMBER], record[Worker.LOCK] = number, lock
        start = python_api("PyThread_start_new_thread", ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
        return bool(start(self._code.address("work"), record.ctypes.data) != -1)


_creating = threading.Lock()
_create = functools.cache(_Pool)
_threads: int | None = None
#: The same setting, where native code can read it.
LIMIT = ctypes.c_int64(MAX_THREADS)


def shared_pool() -> _Pool:
    with _creating:
        return _create()


def num_threads() -> int:
    """How many threads a kernel may use, the caller included."""
    return _threads or _default_threads()


@functools.cache
def _default_threads() -> int:
    setting = os.environ.get("NUMTAPE_NUM_THREADS")
    if not setting:
        return min(resource_limits.cores(), MAX_THREADS)
    if not (setting.strip().isdecimal() and 1 <= int(setting) <= MAX_THREADS):
        raise ValueError(
            f"NUMTAPE_NUM_THREADS is {setting!r}. Set it to a whole number from 1 to {MAX_THREADS}, "
            "or unset it to use every core."
        )
    return int(setting)


# The worker of a process pool often pins itself to fewer cores than its parent has.
os.register_at_fork(after_in_child=_default_threads.cache_clear)


def set_num_threads(n: int) -> None:
    """Use `n` threads from now on, the calling one included. No result depends on this setting."""
    global _threads
    if not 1 <= operator.index(n) <= MAX_THREADS:
        raise ValueError(f"set_num_threads({n}): give a whole number from 1 to {MAX_THREADS}.")
    _threads = LIMIT.value = operator.index(n)
