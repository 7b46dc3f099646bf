"""What a picture shows."""

from collections import OrderedDict

import numpy as np
import pytest

import numtape as nt
from tests.support.pictures import (
    clusters,
    fills,
    half_of_a_gradient,
    labels,
    named,
    nested,
    titles,
    with_a_zero_cotangent,
)


def removals(dot):
    return [(lines[0], lines[-1].removeprefix("removed: ")) for lines in labels(dot) if "removed" in lines[-1]]


def test_a_small_graph_in_full():
    assert nt.trace(lambda x, y: np.sin(x) / y + 2, np.ones(3, np.float32), 1.0).to_dot().splitlines()[4:] == [
        r'  n0 [label="x\nf32[3]", shape="ellipse", fillcolor="#ffffff"];',
        r'  n1 [label="y\nf64[]", shape="ellipse", fillcolor="#ffffff"];',
        r'  n2 [label="sin\nf32[3]", fillcolor="#cfe2f7"];',
        r'  n3 [label="astype[float32]\nf32[]", fillcolor="#cfe2f7"];',
        r'  n4 [label="divide\nf32[3]", fillcolor="#cfe2f7"];',
        r'  n5 [label="add(·, 2.0)\nf32[3]", fillcolor="#cfe2f7"];',
        '  out0 [label="output #0", shape="plain", style=""];',
        "  n0 -> n2;",
        "  n1 -> n3;",
        '  n2 -> n4 [label=" 0"];',
        '  n3 -> n4 [label=" 1"];',
        "  n4 -> n5;",
        "  n5 -> out0;",
        "}",
    ]


def test_inputs_have_the_names_of_arguments_and_tensors():
    scale = nt.tensor(2.0, name="scale")

    def f(params, mode, given, *rest):
        return params["w"] * params["b"][1] * given * rest[0] * scale

    graph = nt.trace(nt.grad(f), OrderedDict(w=1.0, b=(2.0, 3.0)), "fast", nt.tensor(1.0, name="t"), 4.0)
    assert titles(graph.to_dot())[:6] == ["params['w']", "params['b'][0]", "params['b'][1]", "t", "rest[0]", "scale"]


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (["w", "w", "w"], ["w", "w#1", "w#2"]),
        ([None, None], ["input", "input#1"]),
        (["w", "w#1", "w", "w#1"], ["w", "w#1", "w#2", "w#1#1"]),
    ],
)
def test_equal_names_stay_apart(names, shown):
    assert titles(named(*names).to_dot())[: len(names)] == shown


def test_a_name_is_escaped():
    assert r'label="a\"b\\c\\nd&amp;\nf64[]"' in named('a"b\\c\nd&').to_dot()


def test_seeds_are_numbered_by_output():
    shown = titles(nt.trace(with_a_zero_cotangent, np.ones(3), optimize=False).to_dot())
    assert [title for title in shown if "head" in title] == ["head grad #0", "head grad #1"]
    assert "head grad #0 = 1.0" in titles(nt.trace(nt.grad(np.sin), 1.0, optimize=False).to_dot())
    assert "tangent #0" in titles(nt.trace(lambda x: nt.jvp(np.sin, (x,), (x,)), 1.0, optimize=False).to_dot())


@pytest.mark.parametrize("optimize", [False, True])
def test_each_order_has_its_colour(optimize):
    def f(x):
        return np.tan(x), nt.grad(np.cosh)(x), nt.grad(nt.grad(np.sin))(x)

    dot = nt.trace(f, 1.0, optimize=optimize).to_dot()
    assert len({*fills(dot, "tan"), *fills(dot, "sinh"), *fills(dot, "negative")}) == 3
    assert ["negative", "f64[]  ∂∂ sin"] in labels(dot)


def test_a_remembered_derivative_does_not_lend_its_colours():
    def first(x):
        return nt.grad(np.cos)(x)

    def second(x):
        return nt.grad(nt.grad(np.sin))(x)

    pictures = [nt.trace(f, 1.0).to_dot() for f in (first, second, first)]
    assert pictures[0] == pictures[2] != pictures[1]


def test_loops_and_branches_are_clusters():
    found = [title.split("[")[0] for title in clusters(nt.trace(nt.grad(nested), np.ones(2)).to_dot())]
    assert found == ["loop", "loop", "cond", "cond", "∂ loop", "∂ cond", "∂ cond", "∂ loop"]


def test_fused_kernels_are_clusters():
    dot = nt.trace(lambda w, x: np.tanh(np.exp(x) @ w) + 1, np.ones((64, 64)), np.ones((64, 64))).to_dot(kernels=True)
    assert [titles(part) for part in dot.split("subgraph")] == [
        ["w", "x"],
        ["exp"],
        ["matmul[ik,kj->ij]"],
        ["tanh", "add(·, 1.0)", "output #0"],
    ]


@pytest.mark.parametrize("optimize", [False, True])
def test_dead_adjoints_in_a_loop_are_greyed(optimize):
    dot = nt.trace(half_of_a_gradient, 1.0, 2.0, optimize=optimize).to_dot(removed=True)
    removed = removals(dot)
    assert {("exp", "dead"), ("chain", "dead"), ("carry 1", "dead")} <= set(removed)
    assert not {"sin", "cos", "carry 0"} & dict(removed).keys()
    assert fills(dot, "exp") == ["#f2f2f2"]


def test_zero_adjoints_are_greyed():
    removed = removals(nt.trace(with_a_zero_cotangent, np.ones(3)).to_dot(removed=True))
    assert {("chain", "zero"), ("exp", "dead"), ("sin", "dead")} <= set(removed)
    assert "cos" not in dict(removed)


def test_drawing_changes_no_graph():
    graph = nt.trace(nt.grad(nested), np.ones(2))
    before = str(graph), graph.to_dot(), graph.to_dot(kernels=True, removed=True)
    assert (str(graph), graph.to_dot(), graph.to_dot(kernels=True, removed=True)) == before


def test_a_notebook_without_graphviz_falls_back(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert nt.trace(np.sin, 1.0)._repr_svg_() is None
