"""`jit(f, dynamic=True)`: one trace for many lengths of the arguments' first axes."""

import pickle

import numpy as np
import pytest

import numtape as nt

DATA = np.random.default_rng(0).normal(size=(5000, 3))


def garch(theta, returns):
    variance = np.ones(len(returns))
    for t in range(1, len(returns)):
        variance[t] = theta[0] + theta[1] * returns[t - 1] ** 2 + theta[2] * variance[t - 1]
    return 0.5 * np.sum(np.log(variance) + returns**2 / variance)


def regression(weights, features, targets):
    a, b, c = weights
    return np.mean((features @ weights - targets) ** 2) + a * b * c


@pytest.mark.parametrize(
    ("f", "data"),
    [
        (garch, lambda n: [DATA[:n, 0]]),
        (regression, lambda n: [DATA[:n], DATA[:n, 1].copy()]),
        (regression, lambda n: [np.asfortranarray(DATA[:n]), DATA[:n, 1]]),
    ],
)
def test_one_trace_gives_the_value_and_gradient_at_any_length(f, data, traces):
    both = nt.value_and_grad(f, (0, 1))
    compiled, theta = nt.jit(both, dynamic=True), np.array([0.1, 0.1, 0.8])
    for n in (40, 4, 300, 17, 40):
        (value, gradients), (wanted, expected) = compiled(theta, *data(n)), both(theta, *data(n))
        for ours, theirs in zip((value, *gradients), (wanted, *expected), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-14, strict=True)
    assert len(traces) == 1


def test_the_bits_do_not_depend_on_the_lengths_before():
    def f(x):
        return np.sum(np.exp(x)), x.T @ x

    fresh, used = nt.jit(f, dynamic=True), nt.jit(f, dynamic=True)
    for n in (5000, 1, 70):
        used(DATA[:n])
    for n in (1234, 2049):
        assert [x.tobytes() for x in used(DATA[:n])] == [x.tobytes() for x in fresh(DATA[:n])]


def test_writes_reach_the_elements_of_an_argument_alone():
    @lambda f: nt.jit(f, dynamic=True)
    def running(x):
        x[1:] += x[:-1].copy()
        x[0] = len(x)

    for n in (5, 9):
        memory = np.ones(12)
        running(memory[:n])
        assert memory.tolist() == [n, *[2] * (n - 1), *[1] * (12 - n)]


def test_lengths_pair_up_by_numpys_rules():
    add = nt.jit(lambda a, b: a + b, dynamic=True)
    for m, n in ((20, 20), (20, 1), (0, 0), (1, 30)):
        np.testing.assert_array_equal(add(DATA[:m, 0], DATA[:n, 1]), DATA[:m, 0] + DATA[:n, 1], strict=True)
    with pytest.raises(ValueError, match="broadcast"):
        add(DATA[:20, 0], DATA[:21, 1])
    with pytest.raises(IndexError):
        nt.jit(lambda x: x[30], dynamic=True)(DATA[:20, 0])


def test_code_that_needs_the_length_is_still_compiled():
    f = nt.jit(lambda x: np.stack(np.unstack(x)[::2]) if len(x) > 3 else -x, dynamic=True)
    for n in (2, 5, 6):
        np.testing.assert_array_equal(f(DATA[:n]), DATA[:n:2] if n > 3 else -DATA[:n], strict=True)


def test_a_transform_and_a_pickle_keep_the_option(traces):
    slope = nt.grad(pickle.loads(pickle.dumps(nt.jit(garch, dynamic=True))))
    for n in (10, 20, 30):
        slope(np.array([0.1, 0.1, 0.8]), DATA[:n, 0])
    assert len(traces) == 1


def test_an_eager_tape_records_one_program_for_all_lengths(traces):
    def residuals(p, data):
        data[0] = 0
        return np.cumsum(np.sin(p[0] * data)) * p[1], data[data > 0]

    def loss(p, data, model):
        data = data * p[1]
        found, positive = model(p, data)
        return found @ found + np.sum(positive**3) + np.sum(data)

    compiled, slopes = nt.jit(residuals, dynamic=True), nt.grad(loss, (0, 1))
    for n in (30, 9, 200):
        found, expected = (slopes(np.array([0.3, 0.8]), DATA[:n, 0], f) for f in (compiled, residuals))
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-11, strict=True)
    assert len(traces) == 1


def test_a_jacobian_has_a_row_for_each_element(traces):
    jacobian = nt.jacobian(lambda p, data: np.sin(data @ p))
    compiled = nt.jit(jacobian, dynamic=True)
    for n in (30, 9, 200):
        np.testing.assert_allclose(compiled(DATA[0], DATA[:n]), jacobian(DATA[0], DATA[:n]), rtol=1e-11, strict=True)
    assert len(traces) == 1


def test_the_warning_about_new_lengths_names_the_option():
    f = nt.jit(lambda data: data.sum())
    with pytest.warns(RuntimeWarning, match=r"length of the argument data .*dynamic=True"):
        [f(np.ones(n)) for n in range(2, 12)]
