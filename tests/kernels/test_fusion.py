"""What a compiled program consists of: its nests, its kernels and its native calls."""

import re
import sys

import numpy as np
import pytest

import numtape as nt
from numtape_kernels.cpu import kernel, loader, loops
from tests.support.compiler.schedules import compile_function, nests_of


def chain(x):
    return np.sum(np.tanh(np.exp(x) * x + 1) ** 2)


def test_an_elementwise_chain_and_its_adjoint_are_one_kernel():
    compiled = compile_function(nt.value_and_grad(chain), np.ones(500))
    (nest,) = [nest for nest in nests_of(compiled) if nest.points > 1]
    assert len(nest.stores) == 2
    assert sorted(expr.attr for expr in nest.exprs if expr.op == "call") == ["exp", "tanh"]


def test_reductions_of_one_array_share_a_pass():
    compiled = compile_function(lambda x: (x.sum(), x.max(), (x * x).sum()), np.ones(500))
    assert [len(nest.stores) for nest in nests_of(compiled) if nest.points > 1] == [3]


def test_views_cost_no_nest():
    compiled = compile_function(lambda x: 2 * x.reshape(20, 30).T[::-2, 1:], np.ones(600))
    assert len(nests_of(compiled)) == 1


def test_a_costly_value_is_computed_before_it_is_broadcast():
    compiled = compile_function(lambda a, b: a[:, None] * np.exp(b), np.ones(50), np.ones(60))
    assert [nest.extents for nest in nests_of(compiled) if any(e.op == "call" for e in nest.exprs)] == [(60,)]


def test_nests_of_one_structure_share_a_kernel():
    def smooth(x, steps):
        for step in (k for k in range(steps)):  # a loop over a generator is unrolled
            x = np.concatenate([x[1:], x[:1]]) * (0.3 + step) + x
        return x

    few, many = (compile_function(lambda x, n=steps: smooth(x, n), np.ones(300)) for steps in (4, 40))
    assert len(nests_of(many)) > 5 * len(nests_of(few))
    assert many.executable.table.kernels == few.executable.table.kernels


def test_a_call_enters_native_code_once():
    f, x = nt.jit(nt.grad(lambda x: chain(x @ x) + chain(x[1:]))), np.full((40, 40), 0.01)
    f(x)
    built_ins = []
    sys.setprofile(lambda frame, event, function: event == "c_call" and built_ins.append(function.__name__))
    try:
        f(x)
    finally:
        sys.setprofile(None)
    assert built_ins.count("run") == 1


@pytest.mark.parametrize(
    ("dtype", "packed_multiply"), [(np.float32, r"mulps|fmul.*\.4s"), (np.float64, r"mulpd|fmul.*\.2d")]
)
def test_kernels_use_vector_instructions(dtype, packed_multiply):
    (stage,) = compile_function(lambda x: np.exp(x) * x, np.ones(512, dtype)).executable.stages
    ((step, rows),) = stage.calls
    description, _ = kernel.describe(step.nest, step.vector_axis, rows, generic=False)
    assembly = loader.assembly(loops.kernel_module(description))
    assert re.search(packed_multiply, assembly)
    assert not re.search(r"\b(callq?|bl)\s", assembly)


@pytest.mark.parametrize(
    "step", [lambda x: 0.999 * x + 0.001, lambda x: x[::-1] * 0.999, lambda x: x + 0.001 * np.sum(x * 0.01)]
)
def test_a_trace_of_thousands_of_ops_compiles(step):
    def f(x):
        for _ in range(700):
            x = step(x)
        return np.sum(x * x)

    x = np.linspace(0, 1, 12)
    value, gradient = nt.jit(nt.value_and_grad(f))(x)
    assert value == pytest.approx(f(x), rel=1e-11)
    np.testing.assert_allclose(gradient, nt.grad(f)(x), rtol=1e-11)
