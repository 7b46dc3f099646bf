"""One program for each path through the scheduler, with proof that it takes that path."""

import numpy as np
import pytest

import numtape as nt
from tests.support.compiler.differential import check_all_ways
from tests.support.compiler.schedules import nests_of


@pytest.fixture(autouse=True)
def several_threads(threads):
    threads(3)


def checked(f, *arrays):
    return check_all_ways(lambda *given: (f(*given),), arrays)[1]


def softmax(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int8])
@pytest.mark.parametrize("length", [1, 3, 7, 8, 9, 17, 33])
def test_vector_tails(dtype, length, rng):
    x = rng.integers(-5, 5, 2 * length).astype(dtype)
    check_all_ways(lambda a, b: (a * b, np.sum(a + 1), np.max(b - 9), a < b), (x[:length], x[::-2]))


def test_a_tiny_axis_is_unrolled(rng):
    compiled = checked(lambda points, scale: points * scale, rng.normal(size=(101, 3)), rng.normal(size=3))
    assert [(nest.extents, len(nest.stores)) for nest in nests_of(compiled)] == [((101,), 3)]


def test_a_strided_operand_that_is_used_often_is_packed(rng):
    compiled = checked(lambda a, b: a[:, None] * b, rng.normal(size=50), rng.normal(size=122)[::2])
    assert [nest.extents for nest in nests_of(compiled)] == [(61,), (50, 61)]


@pytest.mark.parametrize("rows", [640, 641])
def test_a_band_keeps_its_temporaries_in_scratch_tiles(rows, rng):
    x = rng.normal(size=(rows, 100))
    (stage,) = checked(softmax, x).executable.stages
    assert stage.scratch and stage.tasks > 1
    assert all(buffer.size < x.size for buffer in stage.scratch)
    assert (stage.rows % stage.rows_per_tile != 0) == (rows == 641)


def test_a_task_runs_several_tiles(rng, small_tiles):
    (stage,) = checked(softmax, rng.normal(size=(10_001, 10))).executable.stages
    assert stage.rows > stage.rows_per_task > stage.rows_per_tile


@pytest.mark.parametrize("reduce", [np.sum, np.max, np.min])
@pytest.mark.parametrize("axis", [None, 0])
def test_tasks_reduce_into_partial_results(reduce, axis, rng, small_tiles):
    compiled = checked(lambda x: reduce(x - 10, axis=axis), rng.normal(size=(1001, 7)))
    assert any(stage.partials and stage.tasks > 1 for stage in compiled.executable.stages)


def test_tasks_scatter_into_partial_sums(rng, small_tiles):
    def histogram(bins, weights):
        counts = np.zeros_like(weights, shape=5)
        np.add.at(counts, bins, weights)
        return counts

    compiled = checked(histogram, rng.integers(-5, 5, 999), rng.normal(size=999))
    assert any(stage.partials and stage.tasks > 1 for stage in compiled.executable.stages)


def test_the_last_of_repeated_writes_wins(rng, small_tiles):
    def scatter(index, values):
        target = np.zeros_like(values, shape=5)
        target[index] = values
        return target

    checked(scatter, rng.integers(5, size=(37, 21)), rng.normal(size=(37, 21)))


def test_a_write_in_place_spares_the_values_computed_from_the_old_elements(rng):
    def f(x):
        y = np.exp(x)
        before = y[2:5] + 1
        y[1:-1] = y[2:] - y[:-2]
        return before * y[2:5], y

    check_all_ways(f, (rng.normal(size=40),))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, bool])
@pytest.mark.parametrize("step", [-1, 2])
def test_loads_that_are_put_in_order_by_a_shuffle(dtype, step):
    for size in (3, 7, 64, 77):
        x = np.random.default_rng(size).integers(3, size=size).astype(dtype)
        np.testing.assert_array_equal(nt.jit(lambda x: x[::step] * x[::step])(x), x[::step] * x[::step], strict=True)
