"""What a jitted function does outside itself happens at every call."""

import collections
import contextlib
import dataclasses
import enum
import functools
import io
import itertools
import logging
import random
import sys
import threading
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import numtape as nt
from numtape.invocation.specializations import commit
from tests.support.capture.agreement import assert_like_python, collector

X = np.array([0.5, 1.5, 2.5])
COMPILED, compiled = collector()
IN_PYTHON, in_python = collector()
COUNT = 0


def thrice(f, *args):
    return [f(*(args or [n * X])) for n in (1, 2, 3)]


@compiled
def counts_and_clocks(jit):
    state = types.SimpleNamespace(t=0.0, steps=0, name="", total=0.0)

    def step(x, dt):
        state.t += dt
        state.steps += 1
        state.name += "a"
        state.total += x.sum()
        state.steps *= 2

    thrice(jit(step), X, 0.25)
    return vars(state), type(state.t), type(state.steps)


@compiled
def a_store_of_the_value_that_is_there(jit):
    state, table, seen = types.SimpleNamespace(cached=None), {"flag": False}, []

    @jit
    def step(x):
        state.cached, table["flag"] = None, False

    for _ in range(3):
        step(X)
        seen.append((state.cached, table["flag"]))
        state.cached, table["flag"] = 1, True
    return seen


@compiled
def globals_and_closure_variables(jit):
    global COUNT
    COUNT, last, calls = 0, None, 0

    def step(x):
        global COUNT
        nonlocal last, calls
        COUNT += 1
        calls += 2
        return (last := 2 * x) + 1

    return thrice(jit(step)), COUNT, last, calls


@compiled
def deletions(jit):
    state, table, seen = types.SimpleNamespace(), {}, []

    @jit
    def step(x):
        del state.stale, table["stale"]
        table.pop("other", None)

    for n in range(3):
        state.stale, table["stale"], table[n] = 1, 2, 3
        step(X)
        seen.append((dict(vars(state)), dict(table)))
    return seen


@compiled
def containers_grow(jit):
    history, window, seen, table = [], collections.deque(maxlen=2), set(), {}

    def step(x):
        history.append({"x": 2 * x, "sum": x.sum()})
        history.extend([1, x[0]])
        window.append(x[1])
        seen.add("step")
        table.update(last=x[2])

    thrice(jit(step))
    return history, list(window), seen, table


@compiled
def new_objects_are_new_at_every_call(jit):
    @dataclasses.dataclass
    class Record:
        value: np.ndarray
        notes: list

    records = []
    thrice(jit(lambda x: records.append(Record(x + 1, []))))
    records[0].notes.append(1)
    return [(x.value, x.notes) for x in records]


@compiled
def a_stored_argument_is_that_argument(jit):
    state, x = types.SimpleNamespace(), X.copy()

    @jit
    def keep(x):
        state.x, state.tail = x, x[1:]
        state.a = state.b = x + 1

    keep(X.copy())
    keep(x)
    x[1] = 9
    return state.x is x, state.tail, state.a is state.b


@compiled
def setters_and_context_managers(jit):
    class Model:
        scale, entered = 1.0, 0

        @property
        def size(self):
            return self._size

        @size.setter
        def size(self, value):
            self._size = 2 * value

        def __enter__(self):
            self.old, self.scale = self.scale, 3.0
            self.entered += 1

        def __exit__(self, *_):
            self.scale = self.old

    model = Model()

    def step(x):
        with model:
            model.size = model.scale * x

    thrice(jit(step))
    return vars(model)


@compiled
def printing(jit):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        thrice(jit(lambda x: print("sum", x.sum(), x, sep="|")))
    return output.getvalue()


@compiled
def a_flag_that_takes_turns(jit):
    state = types.SimpleNamespace(is_odd=False)

    def step(x):
        state.is_odd = not state.is_odd
        return x if state.is_odd else -x

    compiled = jit(step)
    return [compiled(X) for _ in range(20)]


@in_python
def a_file_is_written(jit):
    file = io.StringIO()
    thrice(jit(lambda x: file.write(f"{x.sum():.2f}\n")))
    return file.getvalue()


@in_python
def an_iterator_advances(jit):
    numbers = itertools.count()
    return thrice(jit(lambda x: x * next(numbers))), next(numbers)


@compiled
def a_count_under_a_traced_condition(jit):
    state = types.SimpleNamespace(clipped=0)

    def step(x):
        if x.sum() > 5:
            state.clipped += 1
        return x

    return thrice(jit(step)), state.clipped


@in_python
def a_warning_and_a_log(jit):
    logger, file = logging.Logger("model"), io.StringIO()
    logger.addHandler(logging.StreamHandler(file))
    with warnings.catch_warnings(record=True, action="always") as caught:
        thrice(jit(lambda x: warnings.warn("careful", UserWarning, stacklevel=1)))
    thrice(jit(lambda x: logger.warning("sum %s", x.sum())))
    return len(caught), file.getvalue()


@in_python
def an_effect_in_the_body_of_a_construct(jit):
    seen = []
    thrice(jit(lambda x: nt.fori_loop(0, 2, lambda _, y: seen.append(1) or y, x)))
    return seen


@in_python
def effects_before_an_error(jit):
    state, x = types.SimpleNamespace(before=0, after=0), X.copy()

    @jit
    def step(x, i):
        state.before += 1
        x[0] += 1
        x[i] = 0
        state.after += 1

    step(x, np.int64(1))
    with pytest.raises(IndexError):
        step(x, np.int64(3))
    return vars(state), x


@pytest.mark.parametrize("scenario", COMPILED)
def test_compiled_code_repeats(scenario, traces):
    assert_like_python(scenario)
    assert len(traces) <= 2


@pytest.mark.parametrize("scenario", IN_PYTHON)
def test_python_runs(scenario, uncompiled):
    assert_like_python(scenario)
    assert uncompiled


def test_a_call_that_python_runs_is_reported_once_and_explained():
    f = nt.jit(lambda x: x + random.random())
    with pytest.warns(RuntimeWarning, match=r"(?s)runs <lambda> in Python.*random\.random\(\)") as caught:
        thrice(f)
    assert len(caught) == 1
    assert "random numbers" in nt.explain(f, X)


def set_one(out, i):
    out[i] = 1.0


def set_slice(out, _):
    out[:2] += 1


def set_masked(out, _):
    out[np.arange(4) < 2] = 1.0


def set_in_a_loop(out, i):
    for k in range(i + 1):
        out[k] = 1.0


@pytest.mark.parametrize("write", [set_one, set_slice, set_masked, set_in_a_loop])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("is_argument", [True, False])
def test_a_call_leaves_alone_what_another_thread_has_written_meanwhile(write, order, is_argument, monkeypatch):
    out, expected = np.zeros((4, 2), order=order), np.zeros((4, 2))

    def meanwhile(steps):
        out[3] = 7
        commit(steps)

    monkeypatch.setattr("numtape.invocation.specializations.commit", meanwhile)
    nt.jit(write)(out, np.int64(1)) if is_argument else nt.jit(lambda i: write(out, i))(np.int64(1))
    write(expected, 1)
    expected[3] = 7
    np.testing.assert_array_equal(out, expected)


def test_threads_fill_one_array():
    @nt.jit
    def solve(out, i):
        for _ in range(200_000):
            out[i] = np.cos(out[i])

    def job(i):
        together.wait()
        solve(out, np.int64(i))

    out, together = np.zeros(4), threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(job, range(4)))
    np.testing.assert_allclose(out, np.cos(out))


def test_an_interrupt_at_any_line_leaves_all_of_a_call_or_none():
    state, history = types.SimpleNamespace(steps=0), []

    @nt.jit
    def step(a, b, i):
        a += 1
        state.steps += 1
        history.append(a[0])
        b[i] += 1

    def interrupting(frame, event, _):
        if next(countdown) == 0:
            raise KeyboardInterrupt
        return interrupting

    a, b, interrupted, delay = np.zeros(2), np.zeros(2), True, -1
    step(a, b, np.int64(0))
    while interrupted:
        delay += 1
        countdown, before = itertools.count(-delay), sys.gettrace()
        try:
            sys.settrace(interrupting)
            step(a, b, np.int64(0))
            interrupted = False
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(before)
        assert a[0] == b[0] == state.steps == len(history)
    assert 3 < state.steps < delay


class Shelf:
    """Python calls its special methods by itself."""

    def __init__(self):
        self.reads, self.log, self.marks = 0, [], np.zeros(2)

    def __iter__(self):
        self.reads += 1
        self.log.append(self.reads)
        self.marks[0] += 1
        return iter([1.0, 2.0])


def counted_twice(shelf, x):
    shelf.reads += 1
    return x * sum(shelf)


def read_before_the_change(shelf, x):
    return x[:2] * shelf.marks * sum(shelf)


def written_before_the_change(shelf, x):
    shelf.marks[:] = x[:2]
    return sum(shelf)


def a_list_that_is_changed_in_every_way(shelf, x):
    shelf.log += [1.0, 2.0]
    shelf.log.reverse()
    shelf.log[-1] += x[0]
    return shelf.log.pop()


def counted_before_and_in_a_loop(shelf, x):
    shelf.reads += x[0]
    for _ in range(6):
        shelf.reads += x[1]


def stored_before_vars(shelf, x):
    shelf.marks[0] += 1
    shelf.marks = np.ones(2)
    vars(shelf).pop("cached", None)


@pytest.mark.parametrize(
    "f",
    [
        counted_twice,
        read_before_the_change,
        written_before_the_change,
        a_list_that_is_changed_in_every_way,
        counted_before_and_in_a_loop,
        stored_before_vars,
    ],
)
def test_effects_of_several_kinds_keep_their_order(f, uncompiled):
    def scenario(jit):
        shelf = Shelf()
        return thrice(jit(f), shelf, X), vars(shelf)

    assert_like_python(scenario)


def test_a_cached_property_is_computed_once_and_only_on_its_path(uncompiled):
    class Field:
        runs = 0

        @functools.cached_property
        def double(self):
            self.runs += 1
            return 2 * X

    def scenario(jit):
        field = Field()
        f = jit(lambda x: field.double + field.double if x[0] > 0.7 else x)
        return [(f(n * X), dict(vars(field))) for n in (1, 2, 3)]

    assert_like_python(scenario)


@numba.njit
def advance(counts):
    counts[0] += 1
    return counts[0]


@pytest.mark.parametrize("change", [advance, eval("lambda counts: np.add(counts, 1, out=counts)[0]")])
def test_code_without_hooks_writes_into_an_array_from_outside(change, uncompiled):
    def scenario(jit):
        counts = np.zeros(3)
        return thrice(jit(lambda x: (x * counts + change(counts), time.time())[0])), counts

    assert_like_python(scenario)


def test_numbas_own_code_and_an_enum_stay_compiled():
    Sign = enum.Enum("Sign", {"MINUS": -1})
    np.testing.assert_array_equal(nt.jit(lambda x: x * advance(np.ones(1)) * Sign(-1).value)(X), -2 * X)
