"""Ends the job at an uncaught exception. Left alone, that rank waits in MPI_Finalize for others that wait for it.

Python first shuts down as usual, so that `atexit` handlers run and files are closed.

A rank may fail before its first `DataParallel`, as it loads its data. So a program that names that class is guarded
from the start. Any other may run under a launcher too, and is left as it is.
"""

import atexit
import contextlib
import ctypes
import functools
import gc
import importlib.util
import inspect
import io
import os
import signal
import sys
import time
from collections.abc import Iterator
from types import CodeType, ModuleType, TracebackType

#: How long shutting down may take. A thread or an `atexit` handler may be waiting for another rank.
_SECONDS_TO_EXIT = 15
#: The launchers of MPICH and Intel MPI, of Open MPI, and of Slurm set one of these.
_SET_BY_LAUNCHERS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


def guard_if_launched() -> None:
    if _is_launched():
        abort_on_exceptions()


def guard_if_importer_uses_replicas() -> None:
    """Looks in each module whose import has led here for `distributed.DataParallel`."""
    frame = inspect.currentframe() if _is_launched() else None
    while frame is not None:
        is_own = str(frame.f_globals.get("__name__")).partition(".")[0] == "numtape"
        if not is_own and {"distributed", "DataParallel"} <= set(_names(frame.f_code)):
            abort_on_exceptions()
        frame = frame.f_back


def _is_launched() -> bool:
    return any(name in os.environ for name in _SET_BY_LAUNCHERS)


def _names(code: CodeType) -> Iterator[str]:
    for name in code.co_names:
        yield name.removeprefix("numtape.")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def running_mpi() -> ModuleType | None:
    """mpi4py's `MPI` module, if this process is one of several ranks."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1 else None


def has_failed() -> bool:
    """Whether the process is ending at an uncaught exception."""
    return _end_job.cache_info().currsize > 0


def wait_for_output() -> None:
    """mpiexec drops the output that it has not yet forwarded, and other ranks may be flushing their files."""
    time.sleep(0.4)


def _is_awaited() -> bool:
    """Whether other ranks may be waiting in MPI_Init for this one. MPICH ends them only if a signal ends it."""
    has_started = "mpi4py.MPI" in sys.modules
    return not has_started and os.getenv("PMI_SIZE", "1") != "1" and importlib.util.find_spec("mpi4py") is not None


@functools.cache
def abort_on_exceptions() -> None:
    report = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        mpi = running_mpi()
        # A program may also call the hook itself, to print an error that it survives.
        is_uncaught = error is getattr(sys, "last_value", None)
        if is_uncaught and (mpi or _is_awaited()):
            rank, size = (mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size) if mpi else map(os.getenv, ("PMI_RANK", "PMI_SIZE"))
            error.add_note(f"This ends the job, from rank {rank} of {size}.")
            _end_job()
        report(kind, error, traceback)

    sys.excepthook = hook


@functools.cache
def _end_job() -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_SECONDS_TO_EXIT)
    if running_mpi():
        from mpi4py.run import set_abort_status

        set_abort_status(1)
    else:
        libc = ctypes.CDLL(None)  # whose handlers run after all of Python's
        libc["__cxa_atexit"](libc["raise"], ctypes.c_void_p(signal.SIGKILL), None)
    atexit.register(wait_for_output)
    _flush_files()


def _flush_files() -> None:
    """Now, since another rank's failure may end this one before it has shut down."""
    for file in gc.get_objects():
        if issubclass(type(file), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                file.flush()
