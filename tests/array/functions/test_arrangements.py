"""What the records of the shape functions and the products cannot say."""

import numpy as np
import pytest

import numtape as nt
from tests.support.ops.harness import DENSE, LAYOUTS, laid_out
from tests.support.ops.records import arrangements, shapes

X = np.array([0.5, -1.0, 2.0, 1.5, 3.0])


@pytest.mark.parametrize(
    "rearranged", [lambda x, i: np.roll(x, i - 2), np.delete, lambda x, i: np.insert(x, i, x[0] * x[1])]
)
def test_a_loop_counter_as_the_position(rearranged):
    def term(x, i):
        y = rearranged(x, i)
        return np.sin(y @ np.arange(len(y)))

    looped = nt.jit(nt.value_and_grad(lambda x: nt.fori_loop(0, 5, lambda i, total: total + term(x, i), 0.0)))
    unrolled = nt.value_and_grad(lambda x: sum(term(x, i) for i in range(5)))
    np.testing.assert_allclose(np.hstack(looped(X)), np.hstack(unrolled(X)), rtol=1e-12)


@pytest.mark.parametrize("select", [np.compress, np.extract])
def test_a_traced_condition(select):
    value, gradient = nt.jit(nt.value_and_grad(lambda x: np.sum(select(x[:4] > 1, x) ** 2)))(X)
    assert (value, gradient.tolist()) == (6.25, [0, 0, 4, 3, 0])


@pytest.mark.parametrize(("mode", "option"), [("constant", "constant_values"), ("linear_ramp", "end_values")])
def test_padding_with_traced_values(mode, option):
    def padded(x, before, after):
        return np.pad(x, (2, 3), mode, **{option: (before, after)})

    np.testing.assert_allclose(nt.jit(padded)(X, 7.0, 9.0), padded(X, 7.0, 9.0), rtol=1e-15)
    nt.check_grads(padded, (X, 7.0, 9.0))


@pytest.mark.parametrize("mode", ["edge", "wrap", "reflect", "symmetric"])
def test_padding_for_a_stencil_gathers_nothing(mode):
    assert "i64" not in str(nt.trace(nt.grad(lambda u: np.sum(np.pad(u, 2, mode) ** 2)), np.ones((9, 9))))


def test_the_ends_of_a_range_are_exact():
    for space in (np.linspace, np.geomspace):
        assert nt.jit(space)(0.1, 0.7, 12)[[0, -1]].tolist() == [0.1, 0.7]


def test_vander_has_derivatives_at_zero():
    slope = nt.grad(lambda x: np.sum(np.vander(x, 4) @ [1.0, 10.0, 100.0, 1000.0]))
    assert [x.tolist() for x in nt.jvp(slope, (np.zeros(1),), (np.ones(1),))] == [[100], [20]]


@pytest.mark.parametrize(
    "product", [lambda *factors: np.linalg.multi_dot(factors), lambda *factors: np.einsum("ab,bc,cd,de", *factors)]
)
def test_a_chain_of_products_makes_no_large_intermediate(product):
    graph = nt.trace(product, np.ones((50, 2)), np.ones((2, 50)), np.ones((50, 2)), np.ones((2, 40)))
    assert sorted(node.type.shape for node in graph.nodes)[0] == (2, 2)
    assert graph.count("matmul") == 3 and "[50,50]" not in str(graph).replace(" ", "")


@pytest.mark.parametrize("write", [np.put, np.putmask, np.place])
def test_a_gradient_cannot_be_put_into_a_plain_array(write):
    target = np.zeros(2)
    write(target, [0, 1], nt.tensor([5.0]))
    assert target[1] == 5
    with pytest.raises((nt.TraceEscapeError, nt.UnsupportedError)):
        write(target, [0, 1], nt.tensor([5.0], requires_grad=True))


@pytest.mark.parametrize("record", [*arrangements.PICKS, *arrangements.BUILDS, *shapes.PICKS], ids=lambda x: x.name)
def test_results_lie_in_memory_as_in_numpy(record):
    """That decides whether a later `ravel` or `reshape` gives a view, and what `order="K"` means."""
    for sample in record.samples:
        for layout in (DENSE, LAYOUTS["fortran"]):
            f, operands = record.bound(sample), sample.draw()
            found, expected = (f(*laid_out(operands, layout, copy)) for copy in (nt.tensor, np.array))
            if isinstance(expected, np.ndarray):
                assert [found.flags[k] for k in "CF"] == [expected.flags[k] for k in "CF"], sample
