"""A training step of `DataParallel`, on real ranks. `mpiexec` runs this module on each of them."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import numtape as nt
from numtape import nn

#: These keep MPICH's ranks on this machine, in shared memory and on the loopback interface.
_LOCAL = {"UCX_TLS": "self,sm", "UCX_NET_DEVICES": "lo", "FI_PROVIDER": "shm"}
_RANKS, _SHARDS, _BATCH, _STEPS = (1, 2), 2, 512, 50


def launch(ranks, *arguments, timeout=250, **environment):
    """Run Python on each rank, with one thread and a hash seed of its own."""
    command = [Path(sys.executable).with_name("mpiexec"), "-launcher", "fork", "-iface", "lo"]
    for rank in range(ranks):
        command += ["-n", "1", "-env", "PYTHONHASHSEED", str(rank + 1), sys.executable, *arguments, ":"]
    environment = os.environ | _LOCAL | {"NUMTAPE_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": str(timeout)} | environment
    return subprocess.run(command[:-1], env=environment, cwd=Path(__file__).parents[1], capture_output=True, text=True)


class DataParallelStep:
    """Adam on a perceptron of 85,000 parameters. The batch and its shards are the same on any number of ranks."""

    params = (_RANKS,)
    param_names = ("ranks",)

    def setup_cache(self):
        jobs = {ranks: launch(ranks, "-m", "asv_benchmarks.replicas") for ranks in _RANKS}
        for job in jobs.values():
            if job.returncode:
                raise RuntimeError(job.stderr)
        return {ranks: json.loads(job.stdout) for ranks, job in jobs.items()}

    def track_step_time(self, figures, ranks):
        return 1e3 * figures[ranks]["step"]

    track_step_time.unit = "milliseconds"

    def track_communicating(self, figures, ranks):
        """All that `average` spends outside the gradient: copying, adding up, sending, and waiting for other ranks."""
        return 100 * figures[ranks]["share"]

    track_communicating.unit = "percent"


def _loss(model, x, labels):
    return nn.cross_entropy(model(x), labels)


def _measure():
    layers = [nn.Linear(*shape, dtype=np.float32) for shape in ((64, 256), (256, 256), (256, 10))]
    model = nn.Sequential(layers[0], np.tanh, layers[1], np.tanh, layers[2]).initialize(0)
    replicas = nt.distributed.DataParallel(model, shards=_SHARDS)
    gradient, update = nt.jit(nt.grad(_loss)), nt.jit(nt.optim.Adam(model.parameters()).step)
    rng = np.random.default_rng(0)
    batch = rng.standard_normal((_BATCH, 64), np.float32), rng.integers(10, size=_BATCH)
    computing, steps, shares = [], [], []

    def timed(*args):
        start = time.perf_counter()
        gradients = gradient(*args)
        computing.append(time.perf_counter() - start)
        return gradients

    for _ in range(_STEPS):
        computing.clear()
        start = time.perf_counter()
        gradients = replicas.average(timed, *batch)
        averaging = time.perf_counter() - start
        update(gradients)
        steps.append(time.perf_counter() - start)
        shares.append((averaging - sum(computing)) / steps[-1])
    if replicas.rank == 0:
        print(json.dumps({"step": np.median(steps), "share": np.median(shares)}))


if __name__ == "__main__":
    _measure()
