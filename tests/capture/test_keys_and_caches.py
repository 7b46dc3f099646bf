"""Floats as keys and as text, and functions that remember their results."""

import collections
import dataclasses
import functools
import json

import numpy as np
import pytest

import numtape as nt
from tests.support.capture.agreement import assert_agrees, collector, slopes

X = np.array([0.5, 1.0, 2.0])
DOSES = {0.0: 1.0, 2.0: 3.0, 4.0: 5.0}


def test_a_time_finds_its_entry():
    def level(x):
        c = 0.0
        for t in np.arange(0, 5, 0.5):
            c = x[0] * c + DOSES.get(t, 0.0) + (t in {1.0, 1.5})
        return c

    assert_agrees(level, X)


@pytest.mark.parametrize(
    "look_up", [lambda t: DOSES.get(t, 0.0), lambda t: DOSES[t], lambda t: 3.0 * (t in set(DOSES))]
)
def test_an_argument_finds_its_entry(look_up, uncompiled):
    for transform in (nt.value_and_grad, lambda f: nt.jit(nt.value_and_grad(f))):
        assert transform(lambda t: t * look_up(t))(2.0) == (6, 3)


@pytest.mark.parametrize(
    "through_text",
    [
        lambda v: float(f"{v:.17f}"),
        lambda v: float("{:.17f}".format(v)),  # noqa: UP032
        lambda v: float("%.17f" % v),  # noqa: UP031
        lambda v: float(format(v, "e").strip()),
        lambda v: float(f"x = {v:.3f}".split("=")[1]),
        lambda v: np.float64(str(v)),
        lambda v: float(repr(v)),
        lambda v: np.array(",".join(map(str, [v, v])).split(","), float)[1],
        lambda v: json.loads(f"[{v:.3f}]")[0],
        lambda v: eval(f"2 * {v:.3f}"),
    ],
)
def test_a_number_that_is_read_back_from_text(through_text, uncompiled):
    with pytest.raises(nt.TraceEscapeError, match=r"(?s)read back from the text.*test_keys_and_caches\.py"):
        nt.grad(lambda v: v * through_text(v))(0.5)
    assert nt.jit(through_text)(0.5) == through_text(0.5)


@pytest.mark.parametrize("read", [lambda path: float(path.read_text()), np.loadtxt])
def test_a_number_that_is_read_back_from_a_file(read, tmp_path):
    def f(v):
        with open(tmp_path / "input", "w") as file:
            file.write(f"{v:.17f}")
        return v * read(tmp_path / "input")

    with pytest.raises(nt.TraceEscapeError, match="read back from the text"):
        nt.grad(f)(0.5)


def test_a_number_from_text_that_no_derivative_reaches_is_fine():
    history = []
    assert nt.grad(lambda v: (history.append(float(f"{v:.1f}")), v * v)[1])(0.54) == 1.08
    assert history == [0.5]


def test_a_tally_by_float_keys_goes_on_from_call_to_call():
    visits, groups = {}, {}

    def f(v):
        visits[v] = visits.get(v, 0) + 1
        groups.setdefault(v, []).append(1)
        return v * visits[v] * len(groups[v])

    assert [nt.grad(f)(0.5) for _ in range(3)] == [1, 4, 9]


def test_text_that_is_only_shown_is_fine():
    lines = []
    assert nt.grad(lambda v: (lines.append(f"v = {v:.1f}"), v * float("2.5"))[1])(0.5) == 2.5
    assert lines == ["v = 0.5"]


CACHES, cache = collector()


@cache
class LastPoint:
    x = None

    def __call__(self, x):
        if self.x is None or not np.array_equal(x, self.x):
            self.x, self.y = x.copy(), np.sin(x)
        return self.y


@cache
class EarlyReturn:
    def __init__(self):
        self.last = {"x": np.full(3, np.nan)}

    def __call__(self, x):
        if np.all(x == self.last["x"]):
            return self.last["y"]
        self.last["x"] = np.array(x)
        self.last["y"] = y = np.sin(x)
        return y


@cache
class Distance:
    x = np.zeros(3)

    def __call__(self, x):
        if np.linalg.norm(x - self.x) > 1e-14:
            self.y = np.sin(x)
        self.x = x.copy()
        return self.y


@cache
class Helpers:
    key = None

    def is_current(self, p):
        return tuple(p) == self.key

    def update(self, p):
        self.key, self.y = tuple(p), np.sin(p)

    def __call__(self, x):
        if not self.is_current(x):
            self.update(x)
        return self.y


@cache
class Invalidated:
    x, y = np.zeros(3), None

    def move(self, x):
        if not np.allclose(x, self.x, rtol=0, atol=1e-15):
            self.x, self.y = x.copy(), None

    def __call__(self, x):
        self.move(x)
        if self.y is None:
            self.y = np.sin(self.x)
        return self.y


@cache
def closure():
    last = result = None

    def simulate(x):
        nonlocal last, result
        if last is None or (x != last).any():
            last, result = x.copy(), np.sin(x)
        return result

    return simulate


@cache
def memo():
    results = {}

    def simulate(x):
        key = tuple(x)
        if key not in results:
            results[key] = np.sin(x)
        return results[key]

    return simulate


@cache
def memo_with_try():
    results = {}

    def simulate(x):
        try:
            return results[tuple(x)]
        except KeyError:
            results[tuple(x)] = y = np.sin(x)
            return y

    return simulate


@cache
def memo_by_hash():
    results = {}
    return lambda x: results.setdefault(hash(tuple(x)), np.sin(x))


@cache
def least_recently_used():
    sine = functools.lru_cache(np.sin)
    return lambda x: sine(tuple(x))


@cache
def rounded_keys_in_a_class_of_its_own():
    class Cache:
        def __init__(self):
            self.entries = collections.OrderedDict()

        def get(self, key):
            return self.entries.get(key)

        def put(self, key, value):
            self.entries[key] = value
            return value

    results = Cache()

    def simulate(x):
        found = results.get(key := tuple(round(float(v), 8) for v in x))
        return results.put(key, np.sin(x)) if found is None else found

    return simulate


@cache
def text_as_a_key():
    results = {}

    def simulate(x):
        if (key := str(x)) not in results.keys():  # noqa: SIM118
            results[key] = np.sin(x)
        return results[key]

    return simulate


@cache
def one_entry_for_each_number():
    class Sines(dict):
        def __missing__(self, key):
            self[key] = np.sin(key)
            return self[key]

    sines = Sines()
    return lambda x: np.array([sines[v] for v in x])


@cache
class History:
    def __init__(self):
        self.history = []

    def __call__(self, x):
        for point, y in self.history:
            if all(a == b for a, b in zip(x, point, strict=True)):
                return y
        self.history.append((x.copy(), y := np.sin(x)))
        return y


@cache
class Pair:
    last = None, None

    def __call__(self, x):
        point, y = self.last
        if not np.array_equal(point, x):
            y = np.sin(x)
            self.last = x.copy(), y
        return y


@cache
class StaleProperty:
    x = None

    @functools.cached_property
    def y(self):
        return np.sin(self.x)

    def __call__(self, x):
        if not np.array_equal(x, self.x):
            self.x = x.copy()
            vars(self).pop("y", None)
        return self.y


@pytest.mark.parametrize("make", CACHES)
@pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_a_remembered_point_has_its_gradient(make, wrap, uncompiled):
    simulate = make()

    def loss(x):
        return np.sum(simulate(x) ** 2) + simulate(x)[0]

    gradient = wrap(nt.grad(loss))
    for x in (X, X, 2 * X, np.ones(3)):
        loss(x)
        np.testing.assert_allclose(gradient(x), np.sin(2 * x) + np.array([np.cos(x[0]), 0, 0]))


def test_an_entry_that_was_given_is_not_replaced():
    results = {0.0: 1.0}

    def sinc(t):
        if t not in results:
            results[t] = np.sin(t) / (t + 1e-300)
        return results[t]

    with pytest.raises(nt.UnsupportedError, match=r"(?s)same value again.*if t not in results"):
        nt.grad(sinc)(0.0)
    assert results == {0.0: 1.0}


def test_a_dict_of_results_keeps_its_order():
    squares = {1.0: 1.0, 2.0: 4.0}
    assert nt.grad(lambda t: squares.setdefault(t, t * t))(1.0) == 2
    assert list(squares.items()) == [(1, 1), (2, 4)]


class NoCache:
    """These look like caches, and their comparisons matter."""

    def __init__(self):
        self.last, self.output, self.switches, self.tally = X.copy(), X.copy(), 0, {}

    def penalty(self, x):
        cost = x.sum()
        if np.any(x != self.last):
            cost = cost + 10
            self.switches += 1
        self.last = x.copy()
        return cost

    def dead_band(self, x):
        if np.abs(x - self.last).max() > 0.1:
            self.last, self.output = x.copy(), 2 * x
        return self.output.sum() + x[0]

    def rate(self, x):
        slope = (x - self.last) / 0.1
        self.last, self.output = x.copy(), slope
        return slope.sum()

    def change(self, x):
        if not np.array_equal(x, self.last):
            self.output = (x - self.last) ** 2 + 1
            self.last = x.copy()
        return np.sum(self.output * x)

    def stall(self, x):
        if np.allclose(x, self.last):
            self.switches += 1
        else:
            self.last, self.switches = x.copy(), 0
        return x.sum() * self.switches

    def sample(self, x, other=3.0):
        if np.any(x != self.last):
            self.last, self.output = x.copy(), other * np.ones(3)
        return self.output @ x

    def iteration(self, x):
        y = x
        for _ in range(50):
            y = np.round(np.cos(y), 3)
            if np.array_equal(y, self.last):
                break
            self.last, self.output = y, 2 * y
        return y @ x

    def count(self, x):
        for value in (x[0], x[0], x[1]):
            self.tally[value] = self.tally.get(value, 0) + value
        return self.tally[x[0]]


@pytest.mark.parametrize("name", ["penalty", "dead_band", "rate", "change", "stall", "sample", "iteration", "count"])
def test_other_comparisons_keep_their_answers(name):
    assert nt.value_and_grad(getattr(NoCache(), name))(X)[0] == getattr(NoCache(), name)(X)


@pytest.mark.parametrize("name", ["penalty", "dead_band", "rate", "iteration", "count"])
def test_other_comparisons_have_the_slope_around_them(name):
    gradient = nt.grad(getattr(NoCache(), name))(X)
    np.testing.assert_allclose(gradient, slopes(lambda x: getattr(NoCache(), name)(x), X), atol=1e-6)


def test_a_cached_property_of_an_argument_is_computed_again():
    @dataclasses.dataclass
    class Spring:
        k: float

        @functools.cached_property
        def frequency(self):
            return np.sqrt(self.k)

    spring = Spring(4.0)
    assert spring.frequency == 2
    assert nt.grad(lambda s: s.frequency)(spring).k == 0.25
