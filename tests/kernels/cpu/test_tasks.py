"""The number of tasks serves a machine of 256 cores. The schedule is simulated, so nothing here is timed."""

import pytest

from asv_benchmarks.simulated_cores import speedup, stages_of
from numtape_kernels.cpu.tasks import task_count


@pytest.mark.parametrize(("name", "least"), [("black_scholes", 200), ("pendulums", 180), ("nbody_energy", 100)])
def test_a_large_program_fills_many_cores(name, least):
    stages = stages_of(name)
    assert speedup(stages, 256) > least
    assert speedup(stages, 2) > 1.95


def test_partial_sums_stay_small():
    assert task_count(10**12) == 1024
    assert task_count(10**12, 2**20) == 64
    assert task_count(10**6, 2**20) == task_count(1000) == 1
