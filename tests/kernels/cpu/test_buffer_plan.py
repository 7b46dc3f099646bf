"""How much memory a compiled program takes, and which values it never stores."""

import itertools

import numpy as np

import numtape as nt
from numtape_kernels.cpu.memory import ALIGNMENT as ALARM_LINE
from tests.support.compiler.schedules import compile_function, nests_of, workspace_bytes


def test_an_elementwise_gradient_needs_no_workspace():
    assert (
        workspace_bytes(compile_function(nt.grad(lambda x: np.sum(np.exp(x) * np.sin(x))), np.ones(5000))) == ALARM_LINE
    )


def test_pairwise_intermediates_are_not_stored():
    def energy(points):
        delta = points[:, None, :] - points[None, :, :]
        return np.sum(1 / np.sqrt(np.sum(delta**2, axis=2) + 0.01))

    one_pairwise_array = 1000 * 1000 * 8
    assert workspace_bytes(compile_function(nt.value_and_grad(energy), np.ones((1000, 3)))) < one_pairwise_array / 8


def test_temporaries_that_are_not_alive_together_share_memory():
    def f(x):
        for _ in (k for k in range(20)):  # a loop over a generator is unrolled
            x = np.tanh(x) + np.tanh(x)[::-1]
        return x

    x = np.ones(1024)
    compiled = compile_function(f, x)
    assert len(compiled.executable.workspace.offsets) >= 20
    assert workspace_bytes(compiled) <= 3 * x.nbytes


def test_the_buffers_of_one_nest_never_overlap():
    def f(x):
        for step in range(6):
            x = np.tanh(np.concatenate([x, np.exp(x[: 10 * step + 3])[::-1]]))
        return np.sum(x)

    compiled = compile_function(nt.grad(f), np.ones(100))
    offsets = compiled.executable.workspace.offsets
    for nest in nests_of(compiled):
        spans = sorted((offsets[b], offsets[b] + b.nbytes) for b in nest.reads | nest.writes if b in offsets)
        assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))


def recurrence(x):
    y = 2 * x
    for t in (k for k in range(1, 30)):
        y[t] = y[t - 1] * y[t] + 1
    return y


def test_element_writes_happen_in_place():
    x = np.ones(10_000)
    compiled = compile_function(recurrence, x)
    assert sum(nest.points > 1 for nest in nests_of(compiled)) == 1
    assert workspace_bytes(compiled) < x.nbytes / 10


def test_the_adjoints_of_element_writes_happen_in_place():
    x = np.ones(10_000)
    compiled = compile_function(nt.grad(lambda x: np.sum(recurrence(x) ** 2)), x)
    assert sum(nest.points > 1 for nest in nests_of(compiled)) <= 4
    assert workspace_bytes(compiled) < 3 * x.nbytes


def test_results_share_no_memory():
    x = np.ones(10)
    f = nt.jit(lambda x: (x, x[::2], 2 * x, 2 * x, (2 * x).reshape(2, 5)))
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations([x, *f(x), *f(x)], 2))
