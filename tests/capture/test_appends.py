"""A loop that appends to a list is native."""

import numpy as np
import pytest

import numtape as nt
from tests.support.capture.agreement import X, assert_agrees, assert_alike, collector, loop_outcomes
from tests.support.like_python import assert_jit_is_python

NATIVE, native = collector()
ALIASED, aliased = collector()


def trajectory(x, steps=40):
    y = np.array([1.0, 0.5])
    out = [y]
    for _ in range(steps):
        y = y + 0.05 * np.array([x[0] * y[1], x[1] * np.sin(y[0])])
        out.append(y)
    return out


def decay(x):
    ts, ys = [0], [1.0]
    while ts[-1] < 2:
        dt = 0.05 / (1 + abs(x[0] * ys[-1]))
        ys.append(ys[-1] - dt * x[0] * ys[-1] ** 2)
        ts.append(ts[-1] + dt)
    return ts, ys


def weighted(array):
    return np.sum(array * np.cos(np.arange(array.size)).reshape(array.shape))


USES = [
    *(np.array, np.asarray, np.stack, np.vstack, np.hstack, np.concatenate, np.column_stack, np.mean, np.cumsum),
    lambda out: np.stack(out, axis=-1),
    lambda out: np.array(out[3::7]),
    lambda out: out[-1] * out[7] * out[0] * len(out),
    lambda out: np.array([out, out]),
    lambda out: np.array([y @ y for y in out]),
    lambda out: sum(out),
    lambda out: np.array([*out[-3:], out.pop(), out[-1]]),
    lambda out: out.append(out[1] * 2) or np.array(out),
]


@pytest.mark.parametrize("use", USES)
def test_uses_of_the_list(use):
    def f(x):
        return weighted(use(trajectory(x)))

    assert_agrees(f, modes=["jit"])
    assert loop_outcomes(f, X)[0] == "native"


@native
def reads_earlier_items(x):
    ys = [x[0], x[1]]
    for i in range(1, 60):
        ys.append(np.sin(ys[i]) + 0.5 * ys[-2] + ys[0] / len(ys))
    return max(ys) + sum(ys)


@native
def starts_empty(x):
    out = []
    for k in range(30):
        out.append(np.sin(k * x[0]))
        out.append(k)
    return weighted(np.array(out))


@native
def tuples_and_complex_values(x):
    out, z = [], x[0] + 1j
    for k in range(30):
        z = z * np.exp(0.1j * x[1])
        out.append((z, k * z))
    return weighted(np.abs(np.array(out) - 1))


@native
def records(x):
    history = []
    for k in range(30):
        x = np.sin(x) + 0.1
        history.append({"step": k, "energy": x @ x, "kind": "plain"})
    return history[-1]["energy"] * history[4]["step"]


@native
def nested_loops(x):
    table, flat = [], []
    for i in range(20):
        row = []
        for j in range(20):
            row.append(np.sin(i * x[0] + j * x[1]))
            flat.append(row[-1] * x[2])
        table.append(np.array(row))
    return weighted(np.array(table)) + weighted(np.array(flat))


@native
def two_phases(x):
    out = trajectory(x)
    for _ in range(30):
        out.append(out[-1] * x[0])
    return weighted(np.array(out))


@native
def only_sometimes(x):
    out = []
    for k in range(100):
        x = np.sin(x) * 1.1
        if k % 10 == 0 and x[0] > 0:
            out.append(x)
    return np.sum(np.array(out) ** 2) / len(out)


@native
def until_a_time(x):
    ts, ys = decay(x)
    return np.sum(np.interp([0.5, 1, 1.5], ts, ys) ** 2) + np.mean(ys)


@native
def until_there_are_enough(x):
    out = [x[0]]
    while len(out) < 700:
        out.append(np.cos(out[-1]) * x[2])
    return np.sum(out)


@native
def copies_of_a_buffer(x):
    y, out = np.ones(6), []
    for _ in range(30):
        y += 0.1 * np.sin(x * y)
        out.append(y.copy())
    return weighted(np.array(out))


@pytest.mark.parametrize("f", NATIVE, ids=lambda f: f.__name__)
def test_the_loop_is_native(f):
    assert_agrees(f, modes=["jit"])
    assert set(loop_outcomes(f, X)) == {"native"}


@aliased
def one_buffer_many_times(x):
    y, out = x * 1, []
    for _ in range(20):
        y += 0.1 * np.sin(y)
        out.append(y)
    return weighted(np.array(out))


@aliased
def written_in_the_next_step(x):
    y, out = x * 1, []
    for _ in range(20):
        y[0] = 0.3
        y = np.sin(y)
        out.append(y)
    return weighted(np.array(out))


@aliased
def written_after_the_loop(x):
    out = []
    for _ in range(20):
        x = np.sin(x)
        out.append(x)
    x[0] = 5.0
    return weighted(np.array(out))


@aliased
def the_first_item_written_later(x):
    start = np.ones(6)
    out = [start]
    for _ in range(20):
        out.append(out[-1] * x)
    start[1] = 5.0
    return weighted(np.array(out))


@aliased
def written_through_the_list(x):
    out = trajectory(x, 20)
    out[5][0] = x[3]
    return weighted(np.array(out))


@aliased
def a_row_that_grows_after_it_is_appended(x):
    table = []
    for k in range(20):
        row = [x[0] * k]
        table.append(row)
        row[0] = row[0] + x[1]
    return weighted(np.array(table))


@aliased
def a_list_that_something_runs_over(x):
    out, total = [x[0]], 0.0
    for count, value in zip(range(3), out, strict=False):
        for k in range(20):
            out.append(np.sin(value + k))
        total += value * count
    return total


@aliased
def constants_stay_pythons(x):
    sizes = []
    for k in range(30):
        sizes.append(k % 3 + 1)
    return sum(np.ones(n).sum() * x[n] for n in sizes[:4])


@pytest.mark.parametrize("f", ALIASED, ids=lambda f: f.__name__)
def test_a_list_holds_objects_and_not_their_values(f):
    assert_agrees(f, modes=["jit"])


def test_a_list_can_be_returned():
    assert_alike(nt.jit(trajectory)(X), trajectory(X))


def test_one_trace_serves_a_while_of_many_lengths(traces):
    def f(x):
        return np.sum(np.array(decay(x)[1]) ** 2)

    compiled = nt.jit(f)
    for rate in (0.5, 1.0, 3.0, 9.0):
        assert compiled(np.array([rate])) == pytest.approx(f([rate]), rel=1e-12)
    assert len(traces) == 1


def test_room_grows_with_the_list_and_bits_do_not_depend_on_it():
    def f(x):
        out = []
        while x > 1:
            x = x * 0.99
            out.append(x)
        return np.sum(out)

    compiled = nt.jit(f)
    found = [compiled(x) for x in (2.0, 1e9, 2.0)]
    assert found == pytest.approx([f(2.0), f(1e9), f(2.0)], rel=1e-12)
    assert found[0] == found[2]


def test_the_graph_does_not_grow_with_the_steps():
    short, long = (nt.trace(nt.grad(lambda x, n: np.sum(np.array(trajectory(x, n)))), X, n) for n in (50, 5000))
    assert len(list(short.walk())) == len(list(long.walk()))


@pytest.mark.parametrize("use", [np.array, np.stack, lambda out: np.sum(out, axis=0), lambda out: np.array(out).ndim])
@pytest.mark.parametrize("item", [lambda k, x: k * x, lambda k, x: k])
def test_a_list_that_stays_empty(use, item, uncompiled):
    def f(x):
        out = []
        for k in range(50):
            if k * x[0] > 20:
                out.append(item(k, x))
        return use(out)

    assert_jit_is_python(f, (X,), (X / 10,), (X,))


def test_an_item_is_the_array_that_was_appended():
    def f(x):
        out = []
        for _ in range(30):
            x = 0.9 * x
            out.append(x)
        return out[-1] is x, out[5] is out[5], out[5] is x

    assert nt.jit(f)(X) == (True, True, False)


def test_items_keep_their_order_in_memory():
    def f(x):
        out, y = [], np.outer(x, x + 1).T
        for _ in range(30):
            y = 0.9 * y
            out.append(y)
        return out[-1].ravel("K"), np.stack(out).ravel("K")

    assert_jit_is_python(f, (X,))


def test_a_loop_that_stops_early_gets_no_room_for_all_its_steps():
    def f(x):
        out, u = [], np.ones(100_000) * x[0]
        for k in range(1000):
            u = 0.9 * u
            out.append(u)
            if k > x[1] + 4:
                break
        return np.sum(out)

    assert_jit_is_python(f, (X,))
    assert "a list has at most 4 items" in nt.explain(f, X)
