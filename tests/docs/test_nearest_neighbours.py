"""The example of dead carries, and the benchmark's claim about it."""

import re

import numpy as np

import numtape as nt
from asv_benchmarks.dead_carries import EXAMPLE, lean_loss
from tests.support.loops.harness import assert_close, carries

ARGS = EXAMPLE.problem(points=30, queries=20, candidates=12)


def by_sorting(points, labels, queries, answers, candidates):
    """The loss with no loop, and its gradient derived on paper."""
    order = np.argsort(np.sum((points[candidates] - queries) ** 2, axis=2), axis=0)
    nearest = np.take_along_axis(candidates, order[: EXAMPLE.K], axis=0)
    offset, is_wrong = points[nearest] - queries, labels[nearest] != answers
    say = 1 / (0.1 + np.sum(offset**2, axis=2))
    share = np.sum(say * is_wrong, axis=0) / say.sum(axis=0)
    gradient = np.zeros_like(points)
    np.add.at(gradient, nearest, (-2 * say**2 * (is_wrong - share) / say.sum(axis=0))[..., None] * offset)
    return share.mean(), gradient / len(queries)


def test_the_example_prints_its_counts_and_learns(capsys):
    EXAMPLE.main()
    printed = capsys.readouterr().out
    assert "Carries: 10 written, 2 compiled, 2 in reverse" in printed
    first, *_, last = map(float, re.findall(r"([\d.]+)% of the vote", printed))
    assert last < 0.6 * first


def test_the_gradient():
    step = nt.value_and_grad(EXAMPLE.loss)
    assert_close(nt.jit(step)(*ARGS), by_sorting(*ARGS), "jit")
    assert_close(step(*ARGS), by_sorting(*ARGS), "eager")


def test_the_dead_carries_leave_no_op_behind():
    full, lean = (nt.trace(nt.value_and_grad(loss), *ARGS) for loss in (EXAMPLE.loss, lean_loss))
    assert (carries(full), full.count("add_at"), full.count("exp")) == ([2, 2], 1, 0)
    assert sorted(str(node.op) for node in full.walk()) == sorted(str(node.op) for node in lean.walk())
