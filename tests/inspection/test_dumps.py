"""NUMTAPE_DUMP_GRAPHS."""

import itertools

import numpy as np
import pytest

import numtape as nt
from numtape.inspection import dumps
from tests.support.fresh_process import run_python
from tests.support.pictures import fills, nested, titles


@pytest.fixture
def dumped(monkeypatch, tmp_path):
    """Turns dumps on, and gives a function that reads them."""
    monkeypatch.setattr(dumps, "FOLDER", str(tmp_path))
    monkeypatch.setattr(dumps, "_numbers", itertools.count(1))
    return lambda: {file.stem: file.read_text() for file in sorted(tmp_path.iterdir())}


def test_the_variable_is_read_once_and_each_order_is_written(tmp_path):
    code = """
        import os, numpy as np, numtape as nt
        del os.environ["NUMTAPE_DUMP_GRAPHS"]
        print(nt.grad(nt.grad(np.log10))(2.0))
    """
    folder = tmp_path / "not" / "there"
    assert float(run_python(code, NUMTAPE_DUMP_GRAPHS=folder)) == nt.grad(nt.grad(np.log10))(2.0)
    expected = [f"000{order}-{kind}.dot" for order in (1, 2) for kind in ("backward", "forward", "optimized")]
    assert sorted(file.name for file in folder.iterdir()) == expected


def test_a_folder_that_cannot_be_written_gives_one_warning(tmp_path):
    code = """
        import warnings, numpy as np, numtape as nt
        with warnings.catch_warnings(record=True, action="always") as caught:
            print(nt.grad(np.exp)(0.0), nt.grad(nt.grad(np.exp))(0.0), len(caught), caught[0].message)
    """
    (tmp_path / "file").touch()
    printed = run_python(code, NUMTAPE_DUMP_GRAPHS=tmp_path / "file" / "graphs")
    assert printed.startswith(f"1.0 1.0 1 numtape cannot write graphs into {tmp_path}")


@pytest.mark.parametrize("mode", [nt.jit, lambda f: f], ids=["jit", "eager"])
def test_what_the_three_graphs_hold(dumped, mode):
    mode(nt.grad(lambda params: np.sin(params["w"])))({"w": 1.0})
    files = dumped()
    assert titles(files["0001-forward"]) == ["params['w']", "sin", "output #0"]
    assert titles(files["0001-backward"]) == ["params['w']", "head grad #0", "sin", "cos", "chain", "output #0"]
    assert titles(files["0001-optimized"]) == ["params['w']", "head grad #0", "cos", "chain", "output #0"]
    assert fills(files["0001-backward"], "sin") != fills(files["0001-backward"], "cos")


def test_backward_vjp_and_jvp(dumped):
    np.sin(nt.tensor(1.0, requires_grad=True, name="w")).backward()
    nt.vjp(lambda x: (np.sin(x), np.cos(x)), 1.0)[1]((1.0, 2.0))
    nt.jvp(np.sin, (1.0,), (1.0,))
    files = dumped()
    assert titles(files["0001-backward"])[:2] == ["w", "head grad #0"]
    assert titles(files["0002-backward"])[:3] == ["x", "head grad #0", "head grad #1"]
    assert titles(files["0003-tangent"])[1] == "tangent #0"


def test_scalars_are_shown_in_dumps_alone(request):
    def tape():
        return np.sum(nt.tensor([1.0], requires_grad=True) * 3 + np.ones(1))

    usual = tape().graph().to_dot()
    dumped = request.getfixturevalue("dumped")
    nt.grad(lambda x: x / 4)(1.0)
    assert titles(dumped()["0001-forward"]) == ["x", "divide(·, 4.0)", "output #0"]
    assert tape().graph().to_dot() == usual


def test_a_constant_function_and_a_repeated_call(dumped):
    assert nt.grad(lambda x: 1.0)(1.0) == 0
    nt.grad(np.sin)(1.0), nt.grad(np.sin)(2.0)
    files = dumped()
    assert len(files) == 9 and files["0002-backward"] == files["0003-backward"]


@pytest.mark.parametrize("mode", [nt.jit, lambda f: f], ids=["jit", "eager"])
def test_no_bit_changes(request, mode):
    def curvature(x):
        return nt.jvp(nt.grad(nested), (x,), (x,))[1]

    x = np.array([0.3, 0.7])
    expected = mode(curvature)(x).tobytes()
    dumped = request.getfixturevalue("dumped")
    assert mode(curvature)(x).tobytes() == expected
    assert len(dumped()) == 6
