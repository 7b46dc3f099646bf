"""Large matrix products, as calls of SciPy's BLAS on one thread each.

A product is cut into tiles by its shape alone, and numtape's own pool shares them out. See `single_threaded`.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from numtape_kernels.cpu import instructions as ins
from numtape_kernels.cpu.blocked import Matrix, Sizes
from numtape_kernels.cpu.llvm import Value
from numtape_kernels.cpu.loader import python_api
from numtape_kernels.scalar import FLOAT64, DType


class Call:
    """Writes a call of gemm."""

    def __init__(self, routine: Value, dtype: DType) -> None:
        self._routine = routine
        self._dtype = dtype

    def __call__(self, sizes: Sizes, a: Matrix, b: Matrix, c: Matrix) -> None:
        f = self._routine.function

        def by_reference(value: Value, type: str = "i32") -> Value:
            slot = f.allocate(type)
            slot.store(value if value.type == type else value.to(type, "trunc"))
            return slot

        def form(x: Matrix) -> tuple[Value, Value]:
            is_plain = x.across.eq(1)
            letter = f.select(is_plain, f.word(ord("N")), f.word(ord("T")))
            return by_reference(letter, "i8"), by_reference(f.select(is_plain, x.down, x.across))

        # Fortran sees each matrix transposed, so it is asked for b.T @ a.T.
        (flip_a, lead_a), (flip_b, lead_b) = form(a), form(b)
        m, n, k = map(by_reference, sizes)
        one = by_reference(ins.literal(f, 1, self._dtype), c.element)
        operands = (b.first, lead_b, a.first, lead_a, one, c.first, by_reference(c.down))
        f.call("void", self._routine, flip_b, flip_a, n, m, k, one, *operands)


@functools.cache
def routine(dtype: DType) -> int:
    """The address of gemm, from the table that SciPy exports for Cython."""
    from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__["dgemm" if dtype.itemsize == 8 else "sgemm"]
    name = python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)(capsule)
    address: int = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(capsule, name)
    return address


# BLAS and LAPACK are held to one thread, since OpenBLAS gives different bits on different numbers of them.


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
