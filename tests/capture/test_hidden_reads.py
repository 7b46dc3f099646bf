"""A jitted function sees changes that no comparison of attributes would show."""

import configparser
import contextvars
import functools
import io
import os
import queue
import subprocess
import sys
import time
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from scipy import sparse
from scipy.spatial.transform import Rotation

import numtape as nt
from tests.support.capture.agreement import assert_like_python, collector

X = np.array([0.5, 1.5, 2.5])
CHANGES, changes = collector()


class Setting:
    """Each special method gives away its value."""

    def __init__(self, value):
        self.value = value

    def __bool__(self):
        return self.value > 2

    def __contains__(self, item):
        return item < self.value

    def __index__(self):
        return self.value

    def __float__(self):
        return float(self.value)

    def __lt__(self, other):
        return self.value < other.value

    def __eq__(self, other):
        return self.value == other

    def __hash__(self):
        return hash(self.value)

    def __iter__(self):
        return iter(range(self.value))

    def __format__(self, _):
        return "x" * self.value

    def __array__(self, dtype=None, copy=None):
        return np.full(3, self.value)


@pytest.mark.parametrize(
    "read",
    [
        lambda s: 2 if s else 1,
        lambda s: 2 in s,
        lambda s: len(range(s)),
        lambda s: [1, 2, 4, 8][s],
        lambda s: np.arange(5)[:s].sum(),
        lambda s: float(s),
        lambda s: sorted([s, Setting(2)])[0] is s,
        lambda s: max(s, Setting(2)) is s,
        lambda s: s in [3, 4],
        lambda s: {1: 10, 3: 30}[s],
        lambda s: sum(s),
        lambda s: len(f"{s}"),
        lambda s: np.sum(np.asarray(s)),
    ],
)
def test_special_methods(read):
    setting = Setting(1)
    f = nt.jit(lambda x: x * read(setting))
    for setting.value in (1, 3):
        np.testing.assert_array_equal(f(X), X * read(setting))


@pytest.mark.parametrize(
    "read",
    [
        lambda x, n: sum(x for _ in range(n)),
        lambda x, n: x[:n].sum(),
        lambda x, n: x * [1, 2, 4][n],
        lambda x, n: sum(k * y for k, y in enumerate(x, n)),
        lambda x, n: x * len([0] * n),
        lambda x, n: np.tile(x, n).sum(),
    ],
)
def test_an_array_without_dimensions_as_a_bound(read):
    n = np.array(1)
    f = nt.jit(lambda x: read(x, n))
    for n[...] in (1, 2):
        np.testing.assert_array_equal(f(X), read(X, n))


@changes
def a_parser(_):
    config = configparser.ConfigParser()
    return lambda: config.getfloat("model", "rate"), lambda n: config.read_dict({"model": {"rate": n}})


@changes
def a_section_of_a_parser(_):
    config = configparser.ConfigParser()
    return lambda: float(config["model"]["rate"]), lambda n: config.read_dict({"model": {"rate": n}})


@changes
def a_context_variable(_):
    variable = contextvars.ContextVar("rate")
    return lambda: variable.get(), variable.set


@changes
def a_weak_reference(_):
    setting = Setting(0)
    reference = weakref.ref(setting)
    return lambda: reference().value, lambda n: setattr(setting, "value", n)


@changes
def another_case_of_a_generic_function(_):
    rate = functools.singledispatch(lambda _: 0)
    return lambda: rate(1), lambda n: rate.register(int, lambda _: n)


@changes
def a_queue(_):
    waiting = queue.Queue()
    return lambda: waiting.get(), waiting.put


@changes
def the_environment(_):
    return lambda: float(os.environ["MODEL_RATE"]), lambda n: os.environ.update(MODEL_RATE=str(n))


@changes
def a_table_in_a_file(folder):
    return lambda: np.loadtxt(folder / "rate"), lambda n: np.savetxt(folder / "rate", [n])


@changes
def an_open_file(folder):
    def read():
        with open(folder / "rate") as file:
            return float(file.read())

    return read, lambda n: (folder / "rate").write_text(str(n))


@changes
def a_model_that_is_fitted_again(_):
    from sklearn.linear_model import LinearRegression

    model = LinearRegression()
    return lambda: model.predict(np.ones((1, 1)))[0], lambda n: model.fit([[0.0], [1.0]], [0.0, n])


@pytest.mark.parametrize("make", CHANGES)
def test_hidden_state(make, tmp_path, uncompiled, monkeypatch):
    monkeypatch.setenv("MODEL_RATE", "0")

    def scenario(jit):
        read, change = make(tmp_path)
        f = jit(lambda x: x * read())
        return [(change(n), f(X))[1] for n in (2, 3, 3, 4)]

    assert_like_python(scenario)


def test_an_open_archive():
    np.savez(file := io.BytesIO(), a=X)
    file.seek(0)
    data = np.load(file)
    assert nt.jit(lambda x: np.sum(x * data["a"]))(2.0) == 9


@pytest.mark.parametrize(
    "read",
    [
        time.perf_counter_ns,
        lambda: Rotation.random().as_matrix()[0, 0],
        lambda: pd.Series(np.arange(1000.0) ** 0.5).sample(9).sum(),
        lambda: sparse.random(9, 9, 0.5).sum(),
        lambda: int.from_bytes(os.urandom(6)),
    ],
)
def test_the_clock_and_draws_through_any_library(read, uncompiled):
    f = nt.jit(lambda x: x * read())
    assert len({f(1.0) for _ in range(3)}) == 3


def test_scipy_is_recognised_wherever_it_is_installed(tmp_path):
    (tmp_path / "scipy").symlink_to(Path(scipy.__file__).parent)
    (script := tmp_path / "fit.py").write_text(
        "import numpy as np, pytest, scipy.linalg, scipy.optimize, numtape as nt\n"
        f"assert scipy.__file__.startswith({str(tmp_path)!r})\n"
        "assert np.isclose(nt.grad(lambda s: scipy.linalg.expm(s * np.eye(2))[0, 0])(1.0), np.e)\n"
        "with pytest.raises(nt.Error):\n"
        "    nt.grad(lambda a: scipy.optimize.newton_krylov(lambda x: x - a, np.ones(1))[0])(1.0)"
    )
    subprocess.run([sys.executable, script], check=True)
