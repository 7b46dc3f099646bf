"""Ends the job at an uncaught exception. Left alone, that rank waits in MPI_Finalize for others that wait for it."""

import functools
import importlib.util
import os
import signal
import sys
import time
from types import TracebackType
from typing import Any

#: The launchers of MPICH and Intel MPI, of Open MPI, and of Slurm set one of these.
_SET_BY_LAUNCHERS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


def running_mpi() -> Any:
    """mpi4py's `MPI` module, if this process is one of several ranks."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1 else None


def _is_awaited() -> bool:
    """Whether other ranks may be waiting in MPI_Init for this one. MPICH ends them only if a signal ends it."""
    has_started = "mpi4py.MPI" in sys.modules
    return not has_started and os.getenv("PMI_SIZE", "1") != "1" and importlib.util.find_spec("mpi4py") is not None


@functools.cache
def abort_on_exceptions() -> None:
    report = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        mpi = running_mpi()
        if mpi is None and not _is_awaited():
            report(kind, error, traceback)
            return
        try:
            rank, size = (mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size) if mpi else map(os.getenv, ("PMI_RANK", "PMI_SIZE"))
            error.add_note(f"This ends the job, from rank {rank} of {size}.")
            report(kind, error, traceback)
            sys.stderr.flush()
            sys.stdout.flush()
            time.sleep(0.3)  # mpiexec drops the output that it has not yet forwarded
        finally:
            if mpi:
                mpi.COMM_WORLD.Abort(1)
            signal.raise_signal(signal.SIGKILL)

    sys.excepthook = hook


# A rank may fail before it comes to its first DataParallel, as it builds its model or loads its data.
if any(name in os.environ for name in _SET_BY_LAUNCHERS):
    abort_on_exceptions()
