"""How a schedule would run on many cores. Nothing is timed: the tasks of a compiled program are dealt to idle threads.

Time is counted in the instructions that the scheduler itself estimates. Only one thread at a time can claim a task, and
a stage ends with its last task. Memory is taken to keep up, and workers to be awake, so these are upper bounds.
"""

import heapq

import numpy as np

import numtape as nt
from numtape.optimize.forms import forms
from numtape.runtime.compiled import Compiled
from numtape_kernels.cpu import rows, tasks
from numtape_kernels.cpu.forks import Fork
from numtape_kernels.cpu.tile import Stage
from numtape_kernels.program import Repeat

from . import programs, scalar_programs
from .common import sampled


def _zeros(*shapes):
    return [np.zeros(shape) if isinstance(shape, tuple) else shape for shape in shapes]


#: The function, and the shapes or values of its arguments.
PROGRAMS = {
    "black_scholes": (programs.black_scholes, *[(10_000_000,)] * 4),
    "nbody_energy": (programs.nbody_energy, (20_000, 3), (20_000,)),
    "pendulums": (scalar_programs.pendulums, (200_000,), 300),
    "mixture": (scalar_programs.mixture, (25, 153), (200_000, 16)),
    "k_means": (scalar_programs.k_means, (100, 16), (1_000_000, 16)),
    "newton": (scalar_programs.newton, (10_000_000,)),
}


def stages_of(name):
    function, *shapes = PROGRAMS[name]
    arguments = _zeros(*shapes)
    graph = next(forms(nt.trace(nt.value_and_grad(function), *arguments))).graph()
    return Compiled(graph, [x.strides for x in arguments if isinstance(x, np.ndarray)]).executable.stages


def duration(items, cores):
    return sum(_duration(item, cores) for item in items)


def _duration(item, cores):
    if isinstance(item, Stage):
        setup, calls = (sum(1 + rows.work(step.nest) for step, _ in part) for part in (item.setup, item.calls))
        sizes = np.diff([*range(0, item.rows, item.rows_per_task), item.rows])
        return _dealt(setup + calls * sizes / item.rows, cores)
    if isinstance(item, Fork):
        return _dealt([_duration(part, 1) for part in item.body], cores)
    if isinstance(item, Repeat) and item.is_parallel:
        return _dealt([duration(item.body, 1)] * item.most_trips, cores)
    return (item.likely_trips if isinstance(item, Repeat) else 1) * duration(item.body, cores)


def _dealt(lengths, cores):
    if cores == 1 or len(lengths) == 1:
        return sum(lengths)
    idle_from, claimed = [0.0] * cores, 0.0
    for length in lengths:
        claimed = max(claimed, heapq.heappop(idle_from)) + tasks.CLAIM_WORK
        heapq.heappush(idle_from, claimed + length)
    return max(idle_from)


def speedup(stages, cores):
    return duration(stages, 1) / duration(stages, cores)


class SimulatedCores:
    params = (sampled(PROGRAMS), (32, 256))
    param_names = ("program", "cores")
    unit = "ratio"

    def track_speedup(self, name, cores):
        return speedup(stages_of(name), cores)
