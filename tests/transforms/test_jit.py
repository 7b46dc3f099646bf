"""`jit` and `trace`: signatures, closures, writes into arguments, and values that outlive a trace."""

import dataclasses
import re
import types

import numpy as np
import pytest

import numtape as nt


def test_each_signature_is_traced_once(traces):
    def f(x, c=1):
        return x * (3 if c is None else len(c) if isinstance(c, str) else c)

    compiled = nt.jit(f)
    square = np.arange(4.0).reshape(2, 2)
    calls = [(square,), (square.T,), (square[0],), (square.astype(np.float32),), (square.astype(">f8")[:1],)]
    calls += [(square, c) for c in (1, 2, True, None, "ab", 2.0, np.float32(2), np.int64(2))]
    for count, (x, *rest) in enumerate(calls, 1):
        for _ in range(3):
            x += 1
            np.testing.assert_array_equal(compiled(x, *rest), f(x, *rest), strict=True)
        assert len(traces) == count


def test_floats_and_numpy_scalars_are_inputs(traces):
    f = nt.jit(lambda x, *, scale, i: x[i] * scale)
    x = np.array([1.0, 2.0], np.float32)
    results = [f(x, scale=scale, i=np.int64(i)) for scale, i in [(2.0, 0), (3.0, 1)]]
    assert (results, len(traces)) == ([2, 6], 1)
    assert type(results[0]) is np.float32


def test_an_argument_that_could_change_unseen_is_refused():
    with pytest.raises(TypeError, match="cannot take a range_iterator"):
        nt.jit(len)(iter(range(3)))


def test_a_method_of_a_dataclass():
    @dataclasses.dataclass
    class Line:
        slope: float

        @nt.jit
        def at(self, x):
            return self.slope * x

    line = Line(2.0)
    assert line.at(3.0) == 6
    line.slope = 5.0
    assert line.at(3.0) == 15


def test_results_share_no_memory():
    f = nt.jit(lambda x: (x, x[::-1], x + 1, x + 1, np.ones(2), np.broadcast_to(x[0], 2)))
    x = np.ones(2)
    arrays = [x, *f(x), *f(x), *f(x)]
    assert sum(np.shares_memory(a, b) for a in arrays for b in arrays) == len(arrays)
    assert all(array.flags.writeable for array in arrays)


def step(x, state):
    before = x.sum()
    x[1:] += x[:-1]
    state["count"] += 1
    return before, x


@pytest.mark.parametrize("kind", [np.array, nt.tensor])
def test_writes_reach_the_arguments(kind):
    base, state, f = kind(np.ones(6)), {"count": kind(0)}, nt.jit(step)
    f(base[::2], state)
    before, after = f(base[::2], state)
    assert (before, after.tolist(), base.tolist(), state["count"]) == (5, [1, 3, 4], [1, 1, 3, 1, 4, 1], 2)


def test_a_write_into_a_tensor_counts_as_one_and_is_noticed():
    w = nt.tensor([1.0, 2.0], requires_grad=True)
    loss = np.sum(w * w)

    @nt.jit
    def descend(w):
        w -= 1
        w *= 2

    with nt.no_grad():
        descend(w)
    assert (w.tolist(), w.version) == ([0, 2], 1)
    with pytest.raises(nt.InplaceError, match=r"descend\(w\)"):
        loss.backward()


def test_what_an_unrecorded_write_leaves_alone_keeps_its_gradient():
    x = nt.tensor([1.0, 2.0], requires_grad=True)
    y = 2 * x
    with nt.no_grad():
        nt.jit(lambda y: y[:1].fill(0))(y)
    y.sum().backward()
    assert x.grad.tolist() == [0, 2]


@pytest.mark.parametrize("kind", [np.array, nt.tensor])
@pytest.mark.parametrize("second", [np.s_[:2], np.s_[1:3], np.s_[1::-1], np.s_[2:]], ids=str)
def test_overlapping_arguments_see_each_others_writes(kind, second):
    def f(x, y):
        x *= 2
        y += 1
        return x * y

    compiled = nt.jit(f)
    compiled(kind(np.ones(2)), kind(np.ones(2)))
    ours, numpys = kind(np.arange(4.0)), np.arange(4.0)
    assert compiled(ours[:2], ours[second]).tolist() == f(numpys[:2], numpys[second]).tolist()
    assert ours.tolist() == numpys.tolist()


def test_an_argument_that_overlaps_itself():
    windows = np.lib.stride_tricks.sliding_window_view(np.ones(3), 2, writeable=True)
    nt.jit(lambda x: x[0].fill(0))(windows)
    assert windows.tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize("statement", ["w=state['w'] * 2", "time=state['time'] + 0.1", "new=1"])
def test_a_change_to_an_arguments_container_is_never_lost(statement, uncompiled):
    change = eval(f"lambda state: state.update({statement})")
    states = [{"w": np.ones(2), "time": 0.0} for _ in range(2)]
    for f, state in zip((change, nt.jit(change)), states, strict=True):
        f(state)
        f(state)
    np.testing.assert_equal(*states)
    assert "Return the new values" in uncompiled[0]


def test_a_result_that_could_hide_a_traced_value_is_left_to_python(uncompiled):
    def f(x):
        return types.SimpleNamespace(y=2 * x)

    with pytest.raises(TypeError, match="cannot return a SimpleNamespace"):
        nt.trace(f, 1.0)
    compiled = nt.jit(f)
    assert [compiled(x) for x in (1.0, 2.0)] == [f(1.0), f(2.0)]
    assert "cannot return a SimpleNamespace" in uncompiled[0]


def test_a_failed_call_writes_what_python_would(uncompiled):
    def f(x, y, i):
        x += 1
        y[i] = 1.0

    x, frozen = np.zeros(2), np.zeros(2)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        nt.jit(f)(x, frozen, 0)
    assert x.tolist() == [1, 1]
    with pytest.raises(IndexError):
        nt.jit(f)(x, np.zeros(2), np.int64(2))
    assert x.tolist() == [2, 2]


def test_a_failed_trace_is_not_remembered():
    failures = [KeyError()]

    def f(x):
        if failures:
            raise failures.pop()
        return x + 1

    compiled = nt.jit(f)
    with pytest.raises(KeyError):
        compiled(1.0)
    assert compiled(1.0) == 2


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("transform", [nt.jit, lambda f: nt.jit(nt.grad(f))], ids=["jit", "grad"])
def test_a_closed_over_tensor_is_never_stale(transform, requires_grad):
    w = nt.tensor(np.ones((2, 2)), requires_grad=requires_grad)
    row, index = w.T[1], nt.tensor(0)
    f = transform(lambda x: x * (np.exp(0 * w).sum() + row.sum() + w.detach()[index, 0]))
    with nt.no_grad():
        assert f(1.0) == 4 + 2 + 1
        w[1] = 5.0
        index += 1
        assert f(1.0) == 4 + 6 + 5
    assert f(1.0) == 15


def test_a_closed_over_tensor_may_come_to_need_a_gradient():
    w, x = nt.tensor([0.0, 0.0]), nt.tensor(3.0, requires_grad=True)
    f = nt.jit(lambda c: c * np.sum(w * w))
    assert f(1.0) == 0
    w[0] = x
    f(1.0).backward()
    assert x.grad.item() == 6


def test_a_closed_over_tensor_sees_a_write_into_its_view():
    w = nt.tensor([1.0, 2.0])

    def f(x):
        x[0] = 10.0
        return w.sum()

    assert nt.jit(f)(w[:1]) == 12


def test_a_write_to_a_tensor_from_outside_happens_at_every_call():
    count, w = nt.tensor([0, 0]), nt.tensor([1.0], requires_grad=True)

    @nt.jit
    def halve(alias):
        count[1:] += 1
        with nt.no_grad():
            w[...] *= 0.5
        return alias[1] + w.detach()

    assert [halve(x).item() for x in (np.zeros(2), np.zeros(2), count, np.asarray(count))] == [0.5, 0.25, 3.125, 4.0625]
    assert (count.tolist(), w.item(), w.requires_grad) == ([0, 4], 0.0625, True)
    with pytest.raises(nt.InplaceError, match="requires_grad=True cannot be written"):
        nt.jit(lambda: w.fill(0))()


@pytest.mark.parametrize("use", [lambda w: w.grad, lambda w: w.sum().backward(), lambda w: w[:1].grad])
def test_state_that_compiled_code_could_not_keep_up_is_left_to_python(use, uncompiled):
    def outcome(transform):
        w = nt.tensor([1.0], requires_grad=True)
        w.grad = [2.0]
        return repr(transform(lambda: use(w))()), w.grad.tolist()

    assert outcome(nt.jit) == outcome(lambda f: f)
    assert re.search(r"inside jit.* from outside it", uncompiled[0])


def test_a_differentiated_value_has_no_grad_and_asking_compiles():
    def f(x):
        return np.sum(x) * (2 if x.grad is None and np.sin(x).grad is None else 3)

    w = nt.tensor([1.0], requires_grad=True)
    w.grad = [5.0]
    assert nt.jit(nt.grad(f))(w).tolist() == nt.grad(f)(w).tolist() == [2]


def test_backward_on_a_leaf_made_inside_jit():
    def f(x):
        leaf = nt.tensor(x, requires_grad=True)
        np.sum(leaf**3).backward()
        return leaf.grad

    assert nt.jit(f)(np.array([1.0, 2.0])).tolist() == [3, 12]


@pytest.mark.parametrize(
    "use",
    [
        lambda kept: kept + 1,
        lambda kept: kept[0],
        lambda kept: kept.numpy(),
        lambda kept: kept.fill(0),
        lambda kept: nt.tensor(np.zeros(2)).__setitem__(..., kept),
        lambda kept: nt.jit(np.sin)(kept),
        lambda kept: nt.jit(lambda: kept)(),
        lambda kept: nt.jit(lambda x: x + kept)(1.0),
        lambda kept: nt.grad(np.sum)(kept),
    ],
)
def test_a_traced_value_cannot_outlive_its_trace(use):
    kept = []
    nt.vmap(lambda x: kept.append(2 * x) or x)(np.ones((3, 2)))
    with pytest.raises(nt.TraceEscapeError, match="Return the value"):
        use(kept[0])
    assert (kept[0].version, "traced" in repr(kept[0])) == (0, True)


def test_trace_shows_only_the_adjoints_that_were_asked_for():
    def f(x, y):
        return np.sum(np.exp(x)) + np.sum(np.sin(y))

    x = np.ones(3)
    graph, whole = nt.trace(nt.grad(f), x, x), nt.trace(nt.grad(f), x, x, optimize=False)
    assert [graph.count(name) for name in ("exp", "sin", "cos")] == [1, 0, 0]
    assert [whole.count(name) for name in ("exp", "sin", "cos")] == [1, 1, 0]


def test_trace_runs_nothing():
    x = np.ones(3)
    assert nt.trace(step, x, {"count": np.array(0)}).count("add_at") == 1
    assert x.tolist() == [1, 1, 1]


def test_repeated_calls_follow_every_leaf_of_the_arguments():
    def f(params, scale, *, power=1, shift=0.0):
        return scale * params["w"][0] ** power + shift

    compiled, w = nt.jit(f), np.arange(1, 5, dtype=np.float32)
    calls = [(2.0, {}), (3.0, {}), (np.float64(3), {}), (3, {}), (True, {}), (2.0, {"power": 2}), (2.0, {"shift": 2.0})]
    for array in (w, w[::-1], w.astype(">f4"), w, w.astype(">f4")):
        for scale, options in calls * 2:
            found, expected = (g({"w": [array]}, scale, **options) for g in (compiled, f))
            np.testing.assert_array_equal(found, expected, strict=True)
