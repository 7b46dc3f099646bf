"""Replicas of a model on MPI ranks, which cannot drift apart unnoticed. It needs the `mpi` extra."""

from typing import TYPE_CHECKING

from numtape.distributed import data_parallel, failure

__all__ = ["DataParallel"]

if TYPE_CHECKING:
    from numtape.distributed.data_parallel import DataParallel
else:

    def __getattr__(name: str) -> type:
        """A program that asks for the class, as an import of it does, uses replicas and needs the guard."""
        if name != "DataParallel":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        failure.guard_if_launched()
        return data_parallel.DataParallel

    def __dir__() -> list[str]:
        return [*globals(), *__all__]


failure.guard_if_importer_uses_replicas()
