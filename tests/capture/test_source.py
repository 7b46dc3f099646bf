"""Where the source comes from, and what the user sees of the rewriting."""

import importlib.util
import io
import linecache
import math
import pdb
import site
import sys
import traceback
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special

import numtape as nt
from tests.support.capture.agreement import X, assert_agrees

WRAPPERS = pytest.mark.parametrize("wrap", [nt.grad, lambda f: nt.jit(nt.grad(f))], ids=["eager", "jit"])
SOURCE = "import numpy as np\ndef f(x):\n    y = np.zeros(2)\n    y[0] = x[0] * 2\n    return y.sum()\n"


def load(path):
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


@WRAPPERS
def test_a_notebook_cell(wrap, monkeypatch):
    name, namespace = "<ipython-input-7>", {}
    monkeypatch.setitem(linecache.cache, name, (len(SOURCE), None, SOURCE.splitlines(keepends=True), name))
    exec(compile(SOURCE, name, "exec"), namespace)
    assert wrap(namespace["f"])(X)[0] == 2


@WRAPPERS
def test_without_source_the_protocols_work_and_the_rest_says_why_not(wrap):
    namespace = {}
    exec(SOURCE + "def g(x):\n    return np.sin(x).sum()", namespace)
    np.testing.assert_allclose(wrap(namespace["g"])(X), np.cos(X))
    with pytest.raises(nt.TraceEscapeError, match="source it can read"):
        wrap(namespace["f"])(X)


def test_a_file_that_was_edited_after_it_ran_is_not_believed(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return 2 * x\n")
    old = load(path).f
    path.write_text("def f(x):\n    return 30 * x\n")
    assert (nt.grad(old)(1.0), nt.grad(load(path).f)(1.0)) == (2, 30)


def test_nor_is_one_whose_edit_only_indented_a_line(tmp_path):
    source = "def f(x):\n    if x > 5:\n        x = x + 1\n    %sx = 2 * x\n    return x + x * x + x * x * x\n"
    (path := tmp_path / "indented.py").write_text(source % "")
    old = load(path).f
    path.write_text(source % "    ")
    assert nt.grad(old)(0.0) == 2


def test_a_function_that_an_edit_has_only_moved_is_found(tmp_path):
    (path := tmp_path / "moved.py").write_text(SOURCE)
    old = load(path).f
    path.write_text("def g(y):\n    return y\n" + SOURCE)
    assert nt.grad(old)(X)[0] == 2


@pytest.mark.parametrize("file", ["<string>", "<timed exec>"], ids=["python -c", "%%time"])
def test_source_that_is_in_no_file(file, monkeypatch):
    history = SimpleNamespace(input_hist_raw=["%%time\n" + SOURCE, "%time f(1)"])
    shell = SimpleNamespace(history_manager=history, transform_cell=str)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setattr(sys, "argv", ["-c", "--option"])
    monkeypatch.setattr(sys, "orig_argv", ["python", "-c", "\n" + SOURCE, "--option"])
    exec(compile("\n" + SOURCE, file, "exec"), namespace := {})
    assert nt.grad(namespace["f"])(X)[0] == 2


def test_lambdas_on_one_line_are_told_apart():
    first, second = lambda x: math.sin(x), lambda x: math.cos(x)
    assert (nt.grad(first)(0.0), nt.grad(second)(0.0)) == (1, 0)


@WRAPPERS
def test_a_traceback_has_the_users_own_lines(wrap):
    def helper(x, i):
        if i == 5:
            return x[:2] + x
        return x

    def f(x):
        for i in range(6):
            x = helper(x, i)
        return x.sum()

    with pytest.raises(ValueError, match="broadcast") as caught:
        wrap(f)(X)
    frames = [(frame.name, frame.line) for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    assert ("f", "x = helper(x, i)") in frames
    assert frames[-1] == ("helper", "return x[:2] + x")


@WRAPPERS
def test_a_debugger_stops_in_the_users_frame(wrap, uncompiled):
    output = io.StringIO()
    debugger = pdb.Pdb(stdin=io.StringIO("p doubled.shape\ncontinue\n"), stdout=output, nosigint=True, readrc=False)

    def f(x):
        doubled = 2 * x
        debugger.set_trace()
        return doubled.sum()

    wrap(f)(X)
    assert __file__ in output.getvalue()
    assert "(6,)" in output.getvalue()


def test_printing_shows_the_numbers(capsys):
    def f(x):
        print(f"{x[0]:.2f}", "%.1f" % x[1], x[:2])  # noqa: UP031
        return x.sum()

    nt.grad(f)(X)
    assert capsys.readouterr().out == "0.70 -1.3 [ 0.7 -1.3]\n"


@WRAPPERS
def test_an_escape_that_a_bare_except_swallows_is_raised_at_the_end(wrap):
    def f(x):
        try:
            return np.sum(x) * memoryview(x.numpy())[0]
        except:  # noqa: E722
            return x[0]

    with pytest.raises(nt.TraceEscapeError):
        wrap(f)(X)


def test_the_rest_of_pythons_syntax():
    def f(x, *rest, scale: float = 2.0, **options):
        total: float = 0.0
        first, *others = x
        (a, b), c = x[:2], x[2]
        with np.errstate(all="raise"):
            for k, value in {"a": a, "b": b, **options}.items():
                match k:
                    case "a" if (double := 2 * value) is not None:
                        total += double
                    case str(other):
                        total += len(other) * value**2
        try:
            total += {}["missing"]
        except KeyError as error:
            total += len(error.args) * c
        else:
            return None
        finally:
            total *= scale
        n = 0
        while (n := n + 1) < 6:
            import math as m

            total += m.sin(total)
        else:
            del n
        return total + first * sum([v**2 for v in others if v is not first]) + len(rest) + len(locals()["rest"])

    assert_agrees(f)


@WRAPPERS
def test_a_refusal_that_is_caught_unawares_is_raised_at_the_end(wrap):
    def careless(x):
        try:
            return np.sum(scipy.special.struve(1, x))
        except Exception:
            return 1e10 * x[0]

    def deliberate(x):
        try:
            return np.sum(scipy.special.struve(1, x))
        except nt.UnsupportedError:
            return 2 * x[0]

    with pytest.raises(nt.UnsupportedError, match="struve"):
        wrap(careless)(X)
    assert wrap(deliberate)(X)[0] == 2


PACKAGE = """
import math
import numpy as np

SETTINGS = {"rate": 1.0}

def rate():
    return SETTINGS["rate"]

def tabulated(f):
    return np.array([f(0), f(1)])

class Model:
    gain = 1.0

    def amplified(self):
        return self.gain * rate()

    def __call__(self, x):
        return math.exp(x[0])

    def __mul__(self, x):
        return math.sin(x[1])

    def energy(self):
        return math.cos(self.x[2])
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    (path := tmp_path / "installed.py").write_text(PACKAGE)
    monkeypatch.setattr(site, "getusersitepackages", lambda: str(tmp_path))
    monkeypatch.setitem(sys.modules, "installed", load(path))
    return sys.modules["installed"]


def test_an_installed_package_is_captured_however_a_traced_value_reaches_it(package):
    def held(x):
        model = package.Model()
        model.x = x
        return model.energy()

    model = package.Model()
    for f in (held, lambda x: model(x), lambda x: model * x, lambda x: package.tabulated(lambda i: x[i]).prod()):
        assert_agrees(f)


def test_the_settings_of_an_installed_package_are_not_stale(package):
    compiled = nt.jit(lambda x: x * package.Model().amplified())
    found = [compiled(1.0)]
    package.SETTINGS["rate"] = 2.0
    found.append(compiled(1.0))
    package.Model.gain = 3.0
    assert [*found, compiled(1.0)] == [1, 2, 6]
