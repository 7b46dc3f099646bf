"""Holds BLAS and LAPACK to one thread, since OpenBLAS gives different bits on different numbers of them."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from numtape_kernels.cpu.blas import routine
from numtape_kernels.scalar import FLOAT64


def _thread_setter(library: Any) -> Callable[[int], object]:
    """What sets the thread count of a library that threadpoolctl found, from any thread.

    threadpoolctl's own setter may serve only the first thread to use it, and silently ignore the rest.
    """
    setter: Callable[[int], object] = library.set_num_threads
    if library.internal_api != "openblas" or library.threading_layer == "openmp":
        return setter
    names = [f"{start}openblas_set_num_threads{end}" for start in ("", "scipy_") for end in ("", "64_", "_64")]
    return next((getattr(library.dynlib, name) for name in names if hasattr(library.dynlib, name)), setter)


class _SingleThreaded:
    """A context in which BLAS uses one thread. The setting is process-wide, so users are counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[tuple[Callable[[int], object], int]] = []

    @functools.cached_property
    def _controls(self) -> list[tuple[Callable[[], int], Callable[[int], object]]]:
        import threadpoolctl

        routine(FLOAT64)  # loads SciPy's library, which must be among those found

        libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
        return [(library.get_num_threads, _thread_setter(library)) for library in libraries]

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                counts = [(set_threads, get_threads()) for get_threads, set_threads in self._controls]
                self._before = [(set_threads, count) for set_threads, count in counts if count != 1]
                for set_threads, _ in self._before:
                    set_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._restore()

    def _restore(self) -> None:
        for set_threads, count in self._before:
            set_threads(count)

    def forget_users(self) -> None:
        """For the child of a fork, in which the threads that were inside are gone."""
        if self._users:
            self._restore()
        self._lock, self._users = threading.Lock(), 0


single_threaded = _SingleThreaded()
os.register_at_fork(after_in_child=single_threaded.forget_users)
