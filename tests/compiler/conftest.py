import numpy as np
import pytest

from numtape_kernels.cpu import pool, tile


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
    monkeypatch.setattr(tile, "TASK_WORK", 100)
    monkeypatch.setattr(tile, "_TILE_BYTES", 512)
