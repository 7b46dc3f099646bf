"""Programs to draw, and enough of a reader for the DOT that numtape writes. test_graphviz.py has the real one."""

import re

import numpy as np

import numtape as nt

AWKWARD_NAMES = ['say "hi"', "back\\slash\\", "two\nlines", "<b>bold</b>", "\\N &amp; {a|b}", "θ\0\udc80", "x" * 20_000]


def labels(dot):
    """The lines of each node's label, in order."""
    return [label.split("\\n") for label in re.findall(r'^ *(?:n|out)\d+ \[label="(.*?)", ', dot, re.MULTILINE)]


def titles(dot):
    return [lines[0] for lines in labels(dot)]


def clusters(dot):
    return re.findall(r'subgraph cluster_\w+ \{\n *graph \[label="(.*?)"', dot)


def fills(dot, title):
    return re.findall(rf'\[label="{re.escape(title)}\\n.*fillcolor="(#\w+)"', dot)


def two_carries(a, b):
    x, y = nt.fori_loop(0, 10, lambda i, carry: (np.sin(carry[0]), np.exp(-carry[1])), (a, b))
    return x + y


def half_of_a_gradient(a, b):
    return nt.grad(two_carries, (0, 1))(a, b)[0]


def with_a_zero_cotangent(x):
    _, pullback = nt.vjp(lambda x: (np.sin(x), np.exp(x)), x)
    return pullback((np.ones(3), np.zeros(3)))


def nested(x):
    def outer(i, x):
        x = nt.while_loop(lambda x: np.sum(x) < 10, lambda x: x * x + 1, x)
        return nt.cond(x[0] > 2, np.sin, np.cos, x)

    return np.sum(nt.fori_loop(0, 3, outer, x))


def named(*names):
    return sum(nt.tensor(1.0, requires_grad=True, name=name) for name in names).graph()
