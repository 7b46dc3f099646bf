"""Version counters, and the two policies for a write to a value that a gradient needs."""

import numpy as np
import pytest

import numtape as nt


def leaf(values=(1.0, 2.0, 3.0), **options):
    return nt.tensor(values, requires_grad=True, **options)


@pytest.fixture
def a():
    return leaf(np.ones((4, 2, 3)))


def test_each_write_adds_one_and_views_share_the_count():
    t = nt.tensor(np.zeros((3, 3)))
    view, copy = t.T[1:], t.copy()
    writes = [
        "t[0, 0] = 1",
        "t[1:] = 2",
        "t[t > 1] = 3",
        "t[[0, 0]] = 4",
        "t += 1",
        "t[1:] *= 2",
        "t[[0, 1]] -= 2",
        "t @= np.eye(3)",
        "view[0] = 5",
        "np.sin(t, out=t)",
        "np.add(t, 1, out=t, where=t > 0)",
        "np.sum(copy, axis=0, out=view[0])",
        "np.add.at(t, [0, 0], 1)",
        "np.copyto(t, 2)",
        "t.fill(3)",
        "np.fill_diagonal(t, 0)",
        "t.detach()[0] = 1",
        "view.bump_version()",
    ]
    assert t.version == 0
    for count, write in enumerate(writes, 1):
        exec(write, {"np": np, "t": t, "view": view, "copy": copy})
        assert (t.version, view.version, t.detach().version, copy.version) == (count, count, count, 0), write


def test_a_write_after_the_use_raises(a):
    b = a**2
    c = b**2
    b[1:2] = 3.3
    with pytest.raises(nt.InplaceError) as caught:
        c.sum().backward()
    what, made, used, written, remedy = str(caught.value).splitlines()
    assert "f64[4,2,3]" in what
    assert "the gradient of square needs it" in what
    assert "expected version 0, found version 1" in what
    for line, source in ((made, "b = a**2"), (used, "c = b**2"), (written, "b[1:2] = 3.3")):
        assert f"{__file__}:" in line
        assert line.endswith(source)
    assert all(way_out in remedy for way_out in ("after backward()", ".copy()", 'inplace_policy("preserve")'))
    assert a.grad is None


def test_a_gradient_that_never_reads_the_value_succeeds(a):
    b = a**2
    b[1:2] = 3
    c = b + b
    loss = c.sum()
    b[1:2] = 3
    loss.backward()
    assert a.grad[:, 0, 0].tolist() == [4, 0, 4, 4]


def test_a_write_before_the_use_succeeds(a):
    b = a**2
    b[1:2] = 3
    c = b**2
    c.sum().backward()
    assert a.grad[:, 0, 0].tolist() == [4, 0, 4, 4]


def test_a_failed_backward_changes_no_grad():
    first, second = leaf(), leaf(name="weights")
    (first + second).sum().backward()
    loss = np.sum(np.sin(second)) + np.sum(first * first)
    for _ in range(2):
        with nt.no_grad():
            second -= 0.1 * second.grad
    with pytest.raises(nt.InplaceError, match=r"'weights'.* sin .*expected version 0, found version 2"):
        loss.backward()
    assert first.grad.tolist() == second.grad.tolist() == [1, 1, 1]


def under_no_grad(y):
    with nt.no_grad():
        y[0] = 0.0


def through_detach(y):
    y.detach()[0] = 0.0


def through_a_view(y):
    y[::-1].reshape(3, 1)[2] = 0.0


@pytest.mark.parametrize("write", [under_no_grad, through_detach, through_a_view, nt.Tensor.bump_version])
def test_every_kind_of_write_counts(write):
    x = leaf()
    y = np.exp(x)
    loss = y.sum()
    write(y)
    with pytest.raises(nt.InplaceError, match="gradient of exp"):
        loss.backward()


@pytest.mark.parametrize("write", [under_no_grad, through_detach])
def test_an_unrecorded_write_cuts_only_what_it_overwrites(write):
    x = leaf()
    y = 2 * x
    write(y)
    y.sum().backward()
    assert x.grad.tolist() == [0, 2, 2]


def test_a_write_from_outside_cannot_be_preserved():
    x = leaf()
    with nt.inplace_policy("preserve"):
        y = np.exp(x)
    loss = y.sum()
    y[0] = 1.0
    y.bump_version()
    with pytest.raises(nt.InplaceError, match=r"y.bump_version\(\)") as caught:
        loss.backward()
    assert 'preserve"' not in str(caught.value)


def unused(x, b):
    np.sin(b)
    return x.sum()


def overwritten(x, b):
    c = np.sin(b)
    c[...] = x
    return c.sum()


def truncated(x, b):
    return np.sum(x + np.sin(b).astype(int))


def stopped(x, b):
    return np.sum(x + nt.stop_gradient(np.sin(b)))


@pytest.mark.parametrize("f", [unused, overwritten, truncated, stopped])
def test_a_removed_adjoint_raises_nothing(f):
    x = leaf()
    b = 2 * x
    loss = f(x, b)
    b[0] = 0.0
    loss.backward()
    assert x.grad.tolist() == [1, 1, 1]


def test_an_adjoint_that_nobody_asked_for_raises_nothing():
    w = leaf()

    def f(x):
        y = 2 * x
        loss = np.sum(y * w)  # only the gradient for w reads y
        y[0] = 0.0
        return loss

    with nt.inplace_policy("error"):
        assert nt.grad(f)(np.ones(3)).tolist() == [2, 4, 6]


def test_an_update_in_place_keeps_its_own_operand():
    x = leaf()
    y = x.copy()
    y *= x
    np.sin(y, out=y)
    y.sum().backward()
    np.testing.assert_allclose(x.grad, 2 * x.numpy() * np.cos(x.numpy() ** 2), rtol=1e-15)


def test_a_recurrence_over_elements_needs_no_policy():
    x = leaf()
    y = np.ones_like(x)
    for i in range(3):
        y[i] = y[i - 1] * x[i]
    y[-1].backward()
    assert x.grad.tolist() == [6, 3, 2]


def late_write(a):
    b = a**2
    c = b**2
    b[1:2] = 3.3
    return c.sum()


def test_preserve_overrides_the_default_of_backward(a):
    with nt.inplace_policy("preserve"):
        loss = late_write(a)
    loss.backward()
    assert np.all(a.grad == 4)


def test_preserve_survives_an_early_optimizer_step():
    w = leaf()
    with nt.inplace_policy("preserve"):
        loss = np.sum(w**3)
    for _ in range(2):
        with nt.no_grad():
            w *= 10
        loss.backward(retain_graph=True)
    assert w.grad.tolist() == [6, 24, 54]


@pytest.mark.parametrize("transform", [nt.grad, lambda f: nt.jit(nt.grad(f))], ids=["eager", "jit"])
def test_error_overrides_the_default_of_transforms(transform):
    gradient, x = transform(late_write), np.ones((4, 2, 3))
    assert np.all(gradient(x) == 4)
    refusal = r"expected version 0, found version 1(.|\n)*c = b\*\*2\n.*b\[1:2\] = 3.3"
    with nt.inplace_policy("error"), pytest.raises(nt.InplaceError, match=refusal):
        gradient(x)
    with pytest.raises(nt.InplaceError, match=refusal):
        transform(nt.inplace_policy("error")(late_write))(x)
    assert np.all(gradient(x) == 4)


def test_an_unknown_policy_is_refused():
    with pytest.raises(ValueError, match='"error" or "preserve"'):
        nt.inplace_policy("ignore")


def test_a_leaf_takes_writes_only_while_nothing_is_recorded():
    w = leaf()
    with pytest.raises(nt.InplaceError, match="no_grad"):
        w[1:] -= 1
    assert (w.version, w.tolist()) == (0, [1, 2, 3])
    with nt.no_grad():
        w -= 1
    w.detach()[0] = 5
    (w * w).sum().backward()
    assert w.grad.tolist() == [10, 2, 4]


def test_a_gradient_cannot_be_hidden_behind_detach():
    x = leaf()
    with pytest.raises(nt.InplaceError, match="detach"):
        (2 * x).detach()[0] = x[1]
