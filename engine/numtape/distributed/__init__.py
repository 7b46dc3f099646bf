"""Replicas of a model on MPI ranks, which cannot drift apart unnoticed. It needs the `mpi` extra."""

from numtape.distributed.data_parallel import DataParallel

__all__ = ["DataParallel"]
