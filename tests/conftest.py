import functools
import gc
import math
import os
import warnings
import weakref

import numpy as np
import pytest

from numtape import optimize
from numtape.invocation import retracing
from numtape.invocation.lookup import Specializations
from numtape.ir import verify
from numtape_kernels.cpu import pool, tasks, tile


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Tests start from an empty cache of their own, unless the caller names one. The workers of a run share it."""
    with pytest.MonkeyPatch.context() as patch:
        if "NUMTAPE_CACHE_DIR" not in os.environ:
            own = tmp_path_factory.getbasetemp()
            patch.setenv(
                "NUMTAPE_CACHE_DIR", str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "kernels")
            )
        yield


@pytest.fixture(scope="session", autouse=True)
def verified_passes():
    """Every graph is verified before and after every pass. One that a pass hands on is verified only once."""
    sound = weakref.WeakSet()

    def verify_once(graph):
        if graph not in sound:
            verify(graph)
            sound.add(graph)
        return graph

    def verified(run):
        return functools.wraps(run)(lambda graph: verify_once(run(verify_once(graph))))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(optimize, "PASSES", [verified(run) for run in optimize.PASSES])
        yield


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Walking what pytest and earlier modules keep alive would take the collector a tenth of the run."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def only_compiled_calls(monkeypatch):
    """A call that `jit` leaves to Python warns at once. So it fails its test, which was meant for compiled code."""
    monkeypatch.setattr(retracing, "_MANY_CALLS", 1)
    warnings.filterwarnings("error", "jit runs .* in Python")  # also in a test that ignores NumPy's RuntimeWarnings


@pytest.fixture
def uncompiled(only_compiled_calls, monkeypatch):
    """The reason for each call that `jit` leaves to Python, which is then no failure."""
    reasons, run = [], retracing.Retracing.uncompiled
    monkeypatch.setattr(retracing, "_MANY_CALLS", math.inf)
    monkeypatch.setattr(retracing, "_LONG_CALL", math.inf)
    monkeypatch.setattr(retracing.Retracing, "uncompiled", lambda self, why: reasons.append(why) or run(self, why))
    return reasons


@pytest.fixture
def traces(monkeypatch):
    """The functions that `jit` traces, once for each trace."""
    found, trace = [], Specializations._trace
    monkeypatch.setattr(
        Specializations, "_trace", lambda self, *args: found.append(self._function) or trace(self, *args)
    )
    return found


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def threads(monkeypatch):
    """`set_num_threads`, undone after the test."""
    monkeypatch.setattr(pool, "_threads", None)
    pool._default_threads.cache_clear()
    yield pool.set_num_threads
    pool._default_threads.cache_clear()


@pytest.fixture
def small_tiles(monkeypatch):
    """Small arrays are cut into tasks and tiles, as only large ones would be."""
    monkeypatch.setattr(tasks, "TASK_WORK", 100)
    monkeypatch.setattr(tasks, "CLAIM_WORK", 2)
    monkeypatch.setattr(tile, "_TILE_BYTES", 512)


@pytest.fixture
def loops_as_written(monkeypatch):
    """Each loop stays a loop, even if its iterations are independent."""
    monkeypatch.setenv("NUMTAPE_LOOP_PASSES", "0")
