"""Guards a rank from the start, since it may fail before its first `DataParallel`, as it loads its data.

Only a program that names that class is guarded. Any other may run under a launcher too, and is left as it is.
"""

import inspect
import os
from collections.abc import Iterator
from types import CodeType

from numtape.distributed.failure import abort_on_exceptions

#: The launchers of MPICH and Intel MPI, of Open MPI, and of Slurm set one of these.
_SET_BY_LAUNCHERS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


def guard() -> None:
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
