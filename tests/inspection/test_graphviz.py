"""Pictures as the real `dot` reads them."""

import json
import subprocess
import xml.etree.ElementTree as xml

import numpy as np
import pytest

import numtape as nt
from numtape.inspection import dumps
from tests.support.pictures import AWKWARD_NAMES, half_of_a_gradient, labels, named, nested, with_a_zero_cotangent

pytestmark = pytest.mark.slow

GRAPHS = {
    "empty": lambda: nt.trace(lambda: None),
    "constant": lambda: nt.trace(lambda x: (np.float64(1), x, x), 1.0),
    "second derivative": lambda: nt.trace(nt.grad(nt.grad(np.log10)), 2.0, optimize=False),
    "dead adjoints": lambda: nt.trace(half_of_a_gradient, 1.0, 2.0),
    "zero adjoints": lambda: nt.trace(with_a_zero_cotangent, np.ones(3)),
    "nested loops": lambda: nt.trace(nt.grad(nested), np.ones(2)),
    "solve": lambda: nt.trace(nt.grad(lambda a: np.sum(np.linalg.solve(a, a[0]))), np.eye(20)),
    "tape": lambda: named("w", "w", None),
}


def run_dot(source, form):
    done = subprocess.run(["dot", f"-T{form}"], input=source, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def nodes(source):
    return [x for x in json.loads(run_dot(source, "json0")).get("objects", ()) if not x["name"].startswith("cluster")]


def texts(svg):
    return [element.text for element in xml.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("removed", [False, True])
@pytest.mark.parametrize("kernels", [False, True])
@pytest.mark.parametrize("name", GRAPHS)
def test_dot_finds_the_nodes_that_were_written_and_no_others(name, kernels, removed):
    source = GRAPHS[name]().to_dot(kernels=kernels, removed=removed)
    assert sorted(node["label"].split("\\n") for node in nodes(source)) == sorted(labels(source))


def test_a_loop_holds_its_body_alone():
    source = nt.trace(lambda x: np.cos(nt.fori_loop(0, 3, lambda i, x: np.sin(x), np.exp(x))), 1.0).to_dot()
    objects = json.loads(run_dot(source, "json0"))["objects"]
    (cluster,) = (x for x in objects if "nodes" in x)
    assert [objects[n]["label"].split("\\n")[0] for n in cluster["nodes"]] == ["counter", "carry 0", "sin"]


def test_awkward_names_stay_text():
    shown = texts(run_dot(named(*AWKWARD_NAMES).to_dot(), "svg"))
    expected = ['say "hi"', "back\\slash\\", "two\\nlines", "<b>bold</b>", "\\N &amp; {a|b}", "θ\\x00\\udc80"]
    assert {*expected, "x" * 200 + "..."} <= set(shown)


def test_a_notebook_shows_the_picture():
    assert {"x", "log10", "output #0"} <= set(texts(nt.trace(lambda x: np.log10(x), 1.0)._repr_svg_()))


def test_dumps(monkeypatch, tmp_path):
    monkeypatch.setattr(dumps, "FOLDER", str(tmp_path))
    nt.trace(nt.grad(lambda x: nt.grad(lambda x: nt.fori_loop(0, 3, lambda i, x: np.log10(x), x))(x)), 1.0)
    files = list(tmp_path.iterdir())
    assert len(files) == 6
    for file in files:
        assert len(nodes(file.read_text())) == len(labels(file.read_text())) > 0
