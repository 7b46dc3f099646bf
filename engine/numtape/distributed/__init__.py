"""Replicas of a model on MPI ranks, which cannot drift apart unnoticed. It needs the `mpi` extra."""

from typing import TYPE_CHECKING

from numtape.distributed import data_parallel, launch

__all__ = ["DataParallel"]

if TYPE_CHECKING:
    from numtape.distributed.data_parallel import DataParallel
else:

    def __getattr__(name: str) -> type:
        """To ask for the class, as `from numtape.distributed import DataParallel` does, is to use replicas."""
        if name != "DataParallel":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        launch.guard()
        return data_parallel.DataParallel

    def __dir__() -> list[str]:
        return [*globals(), *__all__]


launch.guard_if_importer_uses_replicas()
