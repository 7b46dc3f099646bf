"""The report of `explain`."""

import numpy as np

import numtape as nt
from tests.support.pictures import half_of_a_gradient, nested, with_a_zero_cotangent


def sections(f, *args):
    parts = [part.splitlines() for part in nt.explain(f, *args).split("\n\n")]
    return {title: [line[2:] for line in lines] for title, *lines in parts}


def layer(w, x):
    return np.sum(np.sin(np.tanh(x @ w) @ w))


def test_what_each_pass_removed():
    lines = sections(with_a_zero_cotangent, np.ones(3))["Optimizer passes"]
    assert "remove_dead_code removed 1 dead (sin)" in lines
    assert any(line.startswith("simplify removed") and "3 zero (reached, speculative, chain)" in line for line in lines)
    assert lines[-1] == "remove_dead_code removed 1 dead (exp)"


def test_the_kernels():
    assert sections(layer, np.ones((64, 64)), np.ones((100, 64)))["Kernels"] == [
        "kernel 0, matrix product over 100 x 64 x 64: matmul",
        "kernel 1, fused over 100 x 64: tanh",
        "kernel 2, matrix product over 100 x 64 x 64: matmul",
        "kernel 3, fused over 100 x 64: sin, sum",
    ]


def test_the_memory_kept_for_backward():
    lines = sections(nt.grad(layer), np.ones((64, 64)), np.ones((128, 64)))["Memory kept for backward"]
    assert lines[0] == "128.0 KiB in 2 arrays, besides the arguments"
    assert [line.split(f", at {__file__}")[0] for line in lines[1:]] == [
        "64.0 KiB: f64[128,64], matmul",
        "64.0 KiB: f64[128,64], tanh",
    ]


def test_what_fuses_with_its_adjoint_is_not_kept():
    f = nt.value_and_grad(lambda x: np.sum(np.exp(np.tanh(x))))
    assert sections(f, np.ones(1000))["Memory kept for backward"] == ["0 bytes in 0 arrays, besides the arguments"]


def test_loops_and_their_logs():
    report = sections(half_of_a_gradient, 1.0, 2.0)
    assert [line.split(", at /")[0] for line in report["Loops"]] == [
        "loop, at most 10 iterations, carries f64[]",
        "derivative of a loop, at most 10 iterations, carries f64[]",
    ]
    assert report["Memory kept for backward"][1].startswith("80 bytes: f64[10], a loop's log")
    assert "merge_loops removed 1 loop that a derivative repeated" in report["Optimizer passes"]


def test_nested_and_unbounded_loops():
    report = sections(nt.jit(nt.grad(nested)), np.ones(2))
    assert [line.split(",")[0] for line in report["Loops"][:3]] == ["loop", "  while loop", "  branch"]
    assert report["Memory kept for backward"][1].startswith("logs without a bound take 16 bytes an iteration")


def test_it_prints_as_text_and_long_lists_are_cut():
    def unrolled(x):
        return {n: np.sum(np.sin(x[:n])) for n in range(300, 360)}

    report = nt.explain(unrolled, np.ones(400))
    assert repr(report) == str(report)
    assert sections(unrolled, np.ones(400))["Kernels"][-1] == "and 20 more"
