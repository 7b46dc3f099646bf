"""A compiled function that keeps its state outside itself, or whose arrays are swapped between calls."""

import types

import numpy as np
import pytest

import numtape as nt
from tests.support.capture.agreement import loop_outcomes

X = np.array([1.0, 2.0, 3.0])
FIELD = np.ones(3)


@pytest.mark.parametrize("read", [lambda a: a[0], lambda a: a[::-1, ::-1].T[:, 0]])
def test_another_array_of_the_same_kind_is_read_without_a_new_trace(read, traces):
    batch = {"data": np.zeros((2, 3))}
    compiled = nt.jit(lambda x: x @ read(batch["data"]))
    for step in range(4):
        batch["data"] = (np.arange(24.0) ** 2).reshape(4, 2, 3)[step]
        assert compiled(X) == compiled(X) == X @ read(batch["data"])
    assert len(traces) == 1


@pytest.mark.parametrize(
    "read",
    [
        lambda o: np.cos(o.a),
        lambda o: o.a if o.a is o.b else o.b[::-1],
        lambda o: o.pair[0] if len(o.a) else o.a,
        lambda o: o.view if len(o.a) else o.a,
    ],
    ids=["contents", "identity", "in a tuple", "a view"],
)
def test_an_array_that_matters_in_another_way_is_not_just_swapped(read):
    a = np.arange(3.0)
    holder = types.SimpleNamespace(a=a, b=np.array([5.0, 7.0, 1.0]), pair=(a, None), view=a[::-1])
    compiled = nt.jit(lambda x: x @ read(holder))
    for new in (a, holder.b, np.full(3, 9.0), np.ones(3, np.float32), np.arange(6.0)[::2]):
        holder.a = new
        assert compiled(X) == pytest.approx(X @ read(holder))


class Oscillator:
    def __init__(self):
        self.u, self.v, self.time, self.calls = np.ones(3), np.zeros(3), 0.0, 0

    def step(self, stiffness):
        self.v = self.v - 0.1 * stiffness * self.u
        self.u = self.shown = self.u + 0.1 * self.v
        self.energy = np.sum(self.v**2)

    def loss(self, stiffness):
        self.u, self.v, self.time = np.ones(3), np.zeros(3), 0.0
        for _ in range(50):
            self.step(stiffness * (1 + self.time))
            self.time += 0.1
        return self.energy


def test_traced_values_that_are_assigned_outside_are_stored_at_every_call(traces):
    ours, theirs = Oscillator(), Oscillator()
    compiled = nt.jit(ours.step)
    for _ in range(12):
        compiled(X), theirs.step(X)
        for name, value in vars(theirs).items():
            assert type(getattr(ours, name)) is type(value)
            np.testing.assert_allclose(getattr(ours, name), value)
    assert ours.shown is ours.u
    assert len(traces) == 1


def test_a_loop_that_steps_an_object_from_outside_is_native(traces):
    ours, theirs = Oscillator(), Oscillator()
    assert loop_outcomes(ours.loss, X) == ["native"]
    gradient = nt.jit(nt.grad(ours.loss))
    for scale in (1, 2, 3):
        np.testing.assert_allclose(gradient(scale * X), nt.grad(Oscillator().loss)(scale * X))
        theirs.loss(scale * X)
        np.testing.assert_allclose([*ours.u, ours.time, ours.energy], [*theirs.u, theirs.time, theirs.energy])
    assert len(traces) == 1


def test_an_array_that_a_native_loop_rebinds_costs_one_trace(traces):
    state = Oscillator()

    def drift(x):
        for _ in range(10):
            state.v = state.v + x

    compiled = nt.jit(drift)
    for _ in range(3):
        compiled(X)
    assert (state.v.tolist(), len(traces)) == ([30, 60, 90], 1)


def test_globals_and_closure_variables_are_stored_too(monkeypatch):
    monkeypatch.setitem(globals(), "FIELD", field := np.ones(3))
    total, history = 0.0, np.zeros(3)

    @nt.jit
    def f(x):
        global FIELD
        nonlocal total, history
        FIELD += x
        total += x[1]
        history = history + FIELD

    for _ in range(3):
        f(X)
    assert FIELD is field
    np.testing.assert_array_equal([*FIELD, total, *history], [*(1 + 3 * X), 6, *(3 + 6 * X)])


def reset(state, x):
    state.u, state.time = np.ones(3), 1.0
    return state.u @ x


def two_names(state, x):
    state.u += x
    state.v = state.u


def on_a_condition(state, x):
    if x[0] > 1.5:
        state.u = state.u + x


def until_large(state, x):
    while state.u.sum() < 20 * x[0]:
        state.u = 1.5 * state.u


def swapped_buffers(state, x):
    for _ in range(7):
        state.v[:] = np.sin(state.u) + x
        state.u, state.v = state.v, state.u


@pytest.mark.parametrize("step", [reset, two_names, on_a_condition, until_large, swapped_buffers])
def test_the_state_is_pythons_whatever_the_caller_does_between_calls(step):
    ours, theirs = Oscillator(), Oscillator()
    compiled = nt.jit(step)
    for scale in range(1, 5):
        assert compiled(ours, scale * X) == step(theirs, scale * X)
        np.testing.assert_allclose([*ours.u, *ours.v, ours.time], [*theirs.u, *theirs.v, theirs.time])
        for state in (ours, theirs):
            state.u[0], state.v, state.time = 7, state.v + 1, 5.0


def test_a_trace_that_is_only_looked_at_leaves_the_state_alone():
    model = Oscillator()
    before = dict(vars(model))
    nt.trace(model.step, X)
    with pytest.raises(ZeroDivisionError):
        nt.trace(lambda x: (model.step(x), 1 / 0), X)
    assert vars(model).keys() == before.keys()
    assert all(getattr(model, name) is value for name, value in before.items())
