"""Holds BLAS and LAPACK to one thread, since OpenBLAS gives different bits on different numbers of them.

The setting is process-wide, so its users are counted. The count is kept by native code, which the driver calls too.
"""

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from numtape_kernels.cpu.llvm import Module, Value
from numtape_kernels.cpu.loader import Code
from numtape_kernels.library.symbols import fortran_routine
from numtape_kernels.python_api import python_api

_GETTER, _SETTER = ctypes.CFUNCTYPE(ctypes.c_int), ctypes.CFUNCTYPE(None, ctypes.c_int)


class State(IntEnum):
    """The first two are functions of the state's address. A `_Library` for each that is loaded follows the last."""

    HOLD = 0
    RELEASE = 1
    LOCK = 2
    USERS = 3
    END = 4


class _Library(IntEnum):
    GET_THREADS = 0
    SET_THREADS = 1
    THREADS_BEFORE = 2


def _controls(library: Any) -> list[Any]:
    """C functions that get and set the thread count of a library that threadpoolctl found.

    Those of threadpoolctl need the GIL, and its setter for OpenBLAS may serve only the first thread to use it.
    """
    if library.internal_api == "openblas" and library.threading_layer != "openmp":
        for name in (
            f"{start}openblas_{{}}_num_threads{end}" for start in ("", "scipy_") for end in ("", "64_", "_64")
        ):
            if hasattr(library.dynlib, name.format("set")):
                return [getattr(library.dynlib, name.format(verb)) for verb in ("get", "set")]
    return [_GETTER(library.get_num_threads), _SETTER(library.set_num_threads)]


def _module() -> Module:
    module = Module()
    for name, change in (("hold", 1), ("release", -1)):
        f = module.define(name, "void", "ptr")
        (state,) = f.parameters
        lock = state.at(State.LOCK).load("ptr")
        f.call("i32", "PyThread_acquire_lock", lock, f.constant("i32", 1))
        users = state[State.USERS]
        state[State.USERS] = users + change
        with f.when(users.min(users + change).eq(0)), f.range(len(State), state[State.END], len(_Library)) as start:
            _switch(state.at(start), to_one=change > 0)
        f.call("void", "PyThread_release_lock", lock)
        f.give()
    return module


def _switch(library: Value, *, to_one: bool) -> None:
    f, before = library.function, library.at(_Library.THREADS_BEFORE)
    if to_one:
        before.store(f.call("i32", library.at(_Library.GET_THREADS).load("ptr")))
    with f.when(before.load("i32").ne(1)):
        count = f.constant("i32", 1) if to_one else before.load("i32")
        f.call("void", library.at(_Library.SET_THREADS).load("ptr"), count)


class _Setting:
    def __init__(self) -> None:
        import threadpoolctl

        fortran_routine("dgemm")  # loads SciPy's library, which must be among those found
        libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
        self._code, self._controls = Code.of(_module(), "hold", "release"), list(map(_controls, libraries))
        self._state = np.zeros(len(State) + len(_Library) * len(libraries), np.int64)
        self._state[[State.HOLD, State.RELEASE]] = functions = self._code.address("hold"), self._code.address("release")
        self._state[State.END] = len(self._state)
        for words, controls in zip(self._state[len(State) :].reshape(-1, len(_Library)), self._controls, strict=True):
            words[: _Library.THREADS_BEFORE] = [ctypes.c_size_t.from_buffer(function).value for function in controls]
        self.address = self._state.ctypes.data
        self.hold, self.release = map(ctypes.CFUNCTYPE(None, ctypes.c_void_p), functions)
        self._reset()
        # Another thread may be inside while the interpreter exits.
        python_api("Py_IncRef", None, ctypes.py_object)(self)
        self._code.keep_forever()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """In the child of a fork, the threads that were inside are gone."""
        self._state[State.LOCK] = python_api("PyThread_allocate_lock", ctypes.c_void_p)()
        if self._state[State.USERS]:
            self._state[State.USERS] = 1
            self.release(self.address)


_creating = threading.Lock()
_create = functools.cache(_Setting)


def setting() -> _Setting:
    with _creating:
        return _create()


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    shared = setting()
    shared.hold(shared.address)
    try:
        yield
    finally:
        shared.release(shared.address)
