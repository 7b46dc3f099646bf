"""The interpreter runs neighbouring large ops as one piece of native code."""

import numpy as np
import pytest

import numtape as nt
from numtape.runtime.groups import grouped
from numtape.runtime.interpreter import Interpreter

SHAPE = (150, 130)


def views_leave_the_group(x, y):
    shared = np.exp(x * y)
    return np.sort(shared.T[::2], axis=0) + 1, np.broadcast_to(shared[0], (3, SHAPE[1])), shared, shared


def a_view_is_read_after_a_write(x, y):
    total = np.cumsum(x, axis=0)
    before = total[1:] * 2 + y[1:]
    total[3, 4] = 7.0
    total[:-1] += before * 3
    return total - y, before


def stencil(x, y):
    def steps(u, count):  # a loop would be traced as one op
        u[1:-1] += 0.1 * (u[2:] + u[:-2] - 2 * u[1:-1]) * y[1:-1]
        return steps(u, count - 1) if count else u

    return (steps(x.copy(), 8),)


def scatter_into_zeros(x, y):
    totals = np.zeros_like(x)
    np.add.at(totals, ([0, 0, 5], [1, 1, 2]), y[0, :3])
    return (np.where(x > 0, totals, 0.0) @ y.T,)


def arguments():
    return list(np.random.default_rng(0).normal(size=(2, *SHAPE)))


@pytest.mark.parametrize("f", [views_leave_the_group, a_view_is_read_after_a_write, stencil, scatter_into_zeros])
def test_groups_give_what_numpy_gives(f):
    given = arguments()
    graph = nt.trace(f, *given)
    assert grouped(graph).count("group") > 0
    found = Interpreter(graph)(given.__getitem__)
    for ours, theirs in zip(found, f(*arguments()), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12)
    np.testing.assert_array_equal(given, arguments())
    arrays = [*given, *found]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_small_ops_are_left_to_numpy():
    graph = nt.trace(lambda x: np.exp(x) * x + 1, np.ones(100))
    assert grouped(graph) is graph


def test_a_write_of_one_element_stays_in_place():
    def f(x):
        total = np.cumsum(x)
        scale = np.sum(np.exp(x))
        total[3] = scale
        return np.tanh(total * 2)

    assert grouped(nt.trace(f, np.ones(20_000))).count("update") == 1


def test_the_trips_of_a_loop_share_their_groups():
    def f(x):
        for _ in range(150):
            x = np.tanh(x * x + x) - x
        return x

    x = nt.tensor(np.ones(20_000), requires_grad=True)
    ops = [node.op for node in grouped(f(x).graph()).nodes if node.op.name == "group"]
    assert len(ops) > 8
    assert len(set(ops)) == 2


def test_another_number_needs_no_other_group():
    graphs = [nt.trace(lambda x, rate=rate: np.exp(x) * rate + x, np.ones(20_000)) for rate in (0.3, 0.4)]
    first, second = ([node.op for node in grouped(graph).nodes if node.op.name == "group"] for graph in graphs)
    assert first == second != []
