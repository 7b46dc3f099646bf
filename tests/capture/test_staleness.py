"""What a compiled function reads from outside its arguments is never stale."""

import copy
import dataclasses
import functools
import os
import random
import re
import sys
import types
import warnings
from collections import defaultdict

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.sparse
from scipy import stats
from scipy.optimize import OptimizeResult

import numtape as nt
from tests.support.capture.agreement import loop_outcomes

X = np.array([1.0, 2.0, 3.0])
SCALE = 2.0
WEIGHTS = np.ones(3)


def assert_follows(f, *changes):
    compiled, gradient = nt.jit(f), nt.jit(nt.grad(f))
    seen = []
    for change in (lambda: None, *changes):
        change()
        for _ in range(2):  # the second call takes the short cut
            np.testing.assert_allclose(compiled(X), f(X))
            np.testing.assert_allclose(gradient(X), nt.grad(f)(X))
        assert f(X) not in seen
        seen.append(f(X))


def scaled(x):
    return SCALE * (WEIGHTS @ x)


def test_globals_of_a_helper(monkeypatch):
    rebind = functools.partial(monkeypatch.setattr, sys.modules[__name__])
    rebind("WEIGHTS", np.ones(3))
    assert_follows(
        lambda x: scaled(x),
        lambda: rebind("SCALE", 3.0),
        lambda: rebind("WEIGHTS", np.arange(3.0)),
        lambda: WEIGHTS.fill(7),
        lambda: rebind("scaled", np.prod),
    )


def test_closure_variables_and_defaults():
    power, shift = 2, np.zeros(3)

    def f(x, shift=shift):
        return np.sum((x + shift) ** power)

    def rebind():
        nonlocal power
        power = 3

    assert_follows(f, rebind, lambda: shift.fill(1))


class Solver:
    order = 2

    def __init__(self):
        self.dt, self.grid, self.options = 0.1, np.arange(3.0), {"steps": [4]}

    @property
    def half(self):
        return self.dt / 2

    def loss(self, x):
        for _ in range(self.options["steps"][0]):
            x = x + self.half * np.cos(self.grid) * x
        return np.sum(x**self.order)

    __call__ = loss

    @nt.jit
    def compiled(self, x):
        return self.loss(x)


@pytest.mark.parametrize(
    "reach",
    [lambda s: s.loss, lambda s: s, lambda s: functools.partial(Solver.loss, s), lambda s: lambda x: s.loss(x)],
    ids=["method", "callable", "partial", "closure"],
)
def test_attributes(reach, monkeypatch):
    solver = Solver()
    assert_follows(
        reach(solver),
        lambda: setattr(solver, "dt", 0.2),
        lambda: solver.grid.fill(0.5),
        lambda: solver.options["steps"].insert(0, 6),
        lambda: monkeypatch.setattr(Solver, "order", 3),
    )


def test_an_object_as_an_argument():
    first, second = Solver(), Solver()
    second.dt = 0.5
    for _ in range(2):
        assert (first.compiled(X), second.compiled(X)) == pytest.approx((first.loss(X), second.loss(X)))
        first.dt *= 3


@pytest.mark.parametrize(
    "read",
    [
        lambda a, x: x[0] * a[1],
        lambda a, x: x @ a[::-1],
        lambda a, x: x.dot(a),
        lambda a, x: np.dot(a, x),
        lambda a, x: x @ (a * 2),
        lambda a, x: x.sum() * a.sum(),
        lambda a, x: x.sum() * (1 if a[1] > 5 else 2),
        lambda a, x: x[a.argmax()],
        lambda a, x: x[a > 1.5].sum(),
        lambda a, x: x @ np.array([a, a]).sum(0),
        lambda a, x: sum(u * v for u, v in zip(a, x, strict=True)),
        lambda a, x: x.sum() * max(*a),
        lambda a, x: x.sum() * float(f"{a[1]}"),
        lambda a, x: x.sum() * scipy.interpolate.CubicSpline(X, a)(1.5),
        lambda a, x: x.sum() * eval("lambda: a[1]", {"a": a})(),
    ],
)
def test_an_array_that_is_changed_in_place(read):
    array = np.array([0.0, 1.0, 2.0])
    assert_follows(lambda x: read(array, x), lambda: array.put(1, 9))


def test_containers_modules_and_the_objects_of_libraries():
    @dataclasses.dataclass(slots=True)
    class Settings:
        rate: float

    terms, module, settings = [1.0], types.ModuleType("settings"), Settings(1.0)
    module.gain = 1.0
    matrix, frame, normal = scipy.sparse.eye_array(3, format="csr"), pd.DataFrame({"y": X}), stats.norm(np.zeros(3))

    def f(x):
        total = sum(terms) * module.gain * settings.rate * x[0] + (matrix @ x) @ frame["y"].to_numpy()
        return total + normal.logpdf(x).sum()

    def change_frame():
        frame.loc[0, "y"] = 10.0

    changes = [lambda: terms.append(2.0), lambda: setattr(module, "gain", 2.0), lambda: setattr(settings, "rate", 3.0)]
    assert_follows(f, *changes, lambda: matrix.data.fill(2), change_frame, lambda: normal.args[0].fill(1))


def test_a_function_without_source_is_guarded_by_its_bytecode():
    namespace = {"np": np, "w": np.ones(3), "c": 1.0}
    f = eval("lambda x: c * np.sum(w * x)", namespace)
    assert_follows(f, lambda: namespace.update(c=2.0), lambda: namespace["w"].fill(3))


def rebinding(name, value):
    return lambda: globals().update({name: value})


class Hidden:
    """Python, or a library, calls each of these by itself."""

    def __enter__(self):
        return SCALE

    def __exit__(self, *error):
        pass

    def __int__(self):
        return int(SCALE)

    def __call__(self, t):
        return self.named(t)

    def named(self, t):
        return SCALE * t

    def __get__(self, owner, kind):
        return np.full(2, SCALE)


@dataclasses.dataclass
class Initialized:
    factory: float = dataclasses.field(default_factory=lambda: SCALE)
    described = Hidden()


def entered():
    with Hidden() as value:
        return value


def imported():
    from tests.capture.test_staleness import SCALE as local

    return local


@pytest.mark.parametrize(
    "read",
    [
        entered,
        imported,
        lambda: int(Hidden()),
        lambda: scipy.integrate.quad(Hidden(), 0, 1)[0],
        lambda: Initialized().factory,
        lambda: Initialized(1.0).described[0],
        lambda: np.frompyfunc(Hidden(), 1, 1)(1.0),
        lambda: globals()["SCALE"],
        lambda: eval("SCALE"),
    ],
)
def test_a_global_that_is_read_in_a_roundabout_way(read, monkeypatch):
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert_follows(lambda x: read() * x[0], rebinding("SCALE", 3.0))


def test_code_that_is_replaced(monkeypatch):
    class Base:
        rate = 1.0

    class Model(Base):
        def __call__(self, x, shift=0.0, *, scale=1.0):
            return super().rate * scale * x[0] + shift

    call = Model.__call__
    assert_follows(
        lambda x: Model()(x) + helper(),
        lambda: setattr(Base, "rate", 2.0),
        lambda: setattr(call, "__defaults__", (1.0,)),
        lambda: call.__kwdefaults__.update(scale=4.0),
        lambda: monkeypatch.setattr(helper, "__code__", (lambda: 100.0).__code__),  # as %autoreload does
        lambda: setattr(Model, "__call__", lambda self, x: x[2]),
    )


def helper():
    return 0.0


def test_a_function_that_needs_the_elements_of_an_array_gets_them_inside_a_loop():
    levels = np.array([0.25, 0.5])

    def f(x):
        for _ in range(5):
            x = x + 0.1 * np.quantile(x, q=levels).sum()
        return x.sum()

    assert loop_outcomes(f, X) == ["native"]
    assert_follows(f, lambda: levels.fill(0.8))


def test_a_cache_is_asked_again():
    nodes = functools.lru_cache(lambda n: np.arange(n) * settings["step"])
    settings = {"step": 1.0}
    assert_follows(
        lambda x: x @ nodes(3), lambda: nodes(3).fill(5), lambda: (settings.update(step=2.0), nodes.cache_clear())
    )


def deep(value):
    return functools.reduce(lambda inner, _: types.SimpleNamespace(part=inner), range(5), value)


def leaf(holder):
    return holder.part.part.part.part.part


@pytest.mark.parametrize(
    ("make", "read", "change"),
    [
        (Solver, lambda o: getattr(o, "new", 1.0), lambda o: setattr(o, "new", 2.0)),
        (Solver, lambda o: 1 + hasattr(o, "new"), lambda o: setattr(o, "new", 2.0)),
        (Solver, lambda o: vars(o)["dt"], lambda o: setattr(o, "dt", 2.0)),
        (lambda: OptimizeResult(fun=1.0), lambda o: o.fun, lambda o: o.update(fun=2.0)),
        (lambda: deep([1.0]), lambda o: leaf(copy.deepcopy(o))[0], lambda o: leaf(o).insert(0, 2.0)),
        (lambda: np.ones(6), lambda o: len(o), lambda o: o.resize(2, 3)),
        (lambda: np.ones(2), lambda o: o.flat[0], lambda o: o.fill(2)),
        (lambda: np.ones(2, "f8,f8")[0], lambda o: o["f0"], lambda o: o.base.fill(2)),
        (lambda: np.array([[1.0], None], object), lambda o: o[0][0], lambda o: o[0].insert(0, 2.0)),
        (lambda: np.ma.array([1.0, 2.0]), lambda o: o.sum(), lambda o: o.__setitem__(0, np.ma.masked)),
        (lambda: pd.DataFrame({"a": [1.0], "b": [2.0]}), lambda o: o.a[0], lambda o: setattr(o, "columns", ["b", "a"])),
        (lambda: pd.Series([1.0, 2.0], ["a", "b"]), lambda o: o["a"], lambda o: setattr(o, "index", ["b", "a"])),
        (lambda: scipy.sparse.lil_array(np.eye(2)), lambda o: o.sum(), lambda o: o.__setitem__((0, 1), 4.0)),
    ],
)
def test_what_an_object_holds(make, read, change):
    held = make()
    assert_follows(lambda x: read(held) * x[0], lambda: change(held))


def test_views_of_a_dict_and_the_environment(monkeypatch):
    table = {"a": 1.0}
    values, proxy = table.values(), types.MappingProxyType(table)
    for read in (lambda: sum(values), lambda: proxy["a"]):
        assert_follows(lambda x, read=read: read() * x[0], lambda: table.update(a=table["a"] + 1))
    for read in (lambda: os.environ["RATE"], lambda: os.getenv("RATE")):
        monkeypatch.setenv("RATE", "1")
        assert_follows(lambda x, read=read: float(read()) * x[0], lambda: monkeypatch.setenv("RATE", "2"))


def test_a_table_that_stays_as_it_is_costs_one_trace(traces):
    table = pd.DataFrame({"y": X, "name": list("abc")})
    compiled = nt.jit(lambda x: x @ table["y"].to_numpy() + table.iloc[0, 0])
    assert [compiled(X) for _ in range(3)] == [15] * 3
    assert len(traces) == 1


class Bunch(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


@pytest.mark.parametrize(
    ("given", "read", "change"),
    [
        ({1}, len, lambda o: o.add(2)),
        (defaultdict(float, a=1.0), lambda o: o["a"], lambda o: o.update(a=2.0)),
        (Bunch(a=1.0), lambda o: o.a, lambda o: o.update(a=2.0)),
    ],
    ids=["set", "defaultdict", "bunch"],
)
def test_an_argument_that_is_another_kind_of_container(given, read, change):
    gradient = nt.jit(nt.grad(lambda x, given: x * read(given)))
    assert gradient(1.0, given) == 1
    change(given)
    assert gradient(1.0, given) == 2


def test_an_iterator_from_outside_moves_at_every_call(uncompiled):
    source = iter([1, 2, 3])
    compiled = nt.jit(lambda x: x * next(source))
    assert [compiled(2.0) for _ in range(3)] == [2, 4, 6]


def test_a_transform_of_a_compiled_function_is_compiled(traces):
    for transform in (nt.grad, nt.hessian, lambda f: nt.vmap(nt.grad(f))):
        traces.clear()
        found = transform(nt.jit(lambda x: np.sum(x**3)))
        for x in (X, 2 * X, 3 * X):
            np.testing.assert_allclose(found(x), transform(lambda x: np.sum(x**3))(x))
        assert len(traces) == 1


def test_an_array_that_only_meets_traced_values_changes_without_a_new_trace(traces):
    data = np.ones((4, 3))

    def f(x):
        total = np.sum(data.T[:, 1:] * x[:, None])
        for i in range(4):
            total += np.tanh(data[i] @ x)
        return total

    compiled = nt.jit(f)
    for value in (0.1, 0.2, 0.3):
        data.fill(value)
        assert compiled(X) == pytest.approx(f(X))
    assert len(traces) == 1


def test_a_function_that_changes_what_it_reads_is_traced_every_time():
    clock = types.SimpleNamespace(time=0.0)

    @nt.jit
    def f(x):
        clock.time += 1
        return x * clock.time

    assert [f(2.0) for _ in range(3)] == [2, 4, 6]


def test_a_write_to_an_array_outside_happens_at_every_call():
    count = np.zeros(2, int)

    @nt.jit
    def f(x):
        count[0] += 1
        return x * count[0]

    assert [f(2.0) for _ in range(3)] == [2, 4, 6]
    assert count.tolist() == [3, 0]


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("f", "is_compiled"),
    [
        (lambda x: x + GENERATOR.normal(size=3), True),
        (lambda x: x + np.random.rand(3), True),
        (lambda x: x + np.random.default_rng().uniform(), False),
        (lambda x: x + random.random(), False),
        (lambda x: x + stats.norm.rvs(size=3), False),
    ],
)
def test_random_numbers_are_drawn_at_every_call(f, is_compiled, uncompiled):
    compiled = nt.jit(f)
    assert np.all(compiled(X) != compiled(X))
    if is_compiled:
        assert not uncompiled
    else:
        assert re.search(r"(?s)random numbers.*lambda x: x \+.*pass them as an argument", uncompiled[0])
    np.testing.assert_array_equal(nt.grad(lambda x: f(x).sum())(X), 1)


@numba.njit
def noise(n):
    return np.random.standard_normal(n)


@pytest.mark.parametrize(
    "draw", [noise, eval("lambda n: np.random.rand(n)"), eval("lambda n: g.random(n)", {"g": GENERATOR})]
)
def test_random_numbers_are_drawn_at_every_call_in_numba_and_without_source(draw, uncompiled):
    compiled = nt.jit(lambda x: x + draw(3))
    assert np.all(compiled(X) != compiled(X))
    assert "random numbers" in uncompiled[0]


def test_repeated_tracing_warns_once_and_says_why():
    solver = Solver()

    def with_dt(step):
        solver.dt = 1 / step
        return (X,)

    for f, arguments, cause in [
        (solver.loss, with_dt, "the attribute Solver.dt"),
        (lambda x, n: x * n, lambda step: (X, step), "the value of the argument n"),
        (lambda x: x, lambda step: (np.ones((2, step)),), "the shape, dtype or layout of the argument x"),
        (lambda x: x, lambda step: (np.ones(step),), "the length of the argument x"),
    ]:
        compiled = nt.jit(f)
        with warnings.catch_warnings(record=True, action="always") as caught:
            for step in range(1, 20):
                compiled(*arguments(step))
        assert [(cause in str(x.message), x.filename) for x in caught] == [(True, __file__)]
