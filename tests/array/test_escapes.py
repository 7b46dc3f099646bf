"""A tracked value never becomes a plain one silently, even in code that capture cannot rewrite."""

import contextlib
import math
import re

import numpy as np
import pytest

import numtape as nt
from tests.support.like_python import assert_jit_is_python

TRANSFORMS = {
    "grad": lambda f, x: nt.grad(f)(x),
    "jvp": lambda f, x: nt.jvp(f, (x,), (x,)),
    "trace": nt.trace,
    "jit of grad": lambda f, x: nt.jit(nt.grad(f))(x),
}

IMPLICIT = [
    "np.asarray(t)",
    "np.array([t[0], t[1]])",
    "np.float64(t[0])",
    "float(t[0])",
    "math.exp(t[0])",
    "plain[...] = t",
    "plain[[0, 1]] = t",
    "plain += t",
    "np.exp(t, out=plain)",
    "np.copyto(plain, t)",
    "np.add.at(plain, [0, 1], t)",
    "np.asarray(t, np.float32)",
]
#: NumPy reports any failure to convert one element as a ValueError.
INTO_AN_ELEMENT = ["plain[0] = t[0]", "plain[0] += t[0]", "plain.fill(t[0])"]
EXPLICIT = ["t[0].item()", "t.tolist()", "t.numpy()"]


def function_with(statement, folder):
    """A function whose fifth line is `statement`, and the plain array that it can see.

    Its file is then edited, so that the lines can be shown but do not count as its source.
    """
    file = folder / "users_code.py"
    file.write_text(f"# a user's module\n\n\ndef f(t, plain=plain):\n    {statement}\n    return t.sum()\n")
    names = {"np": np, "math": math, "plain": np.zeros(2)}
    exec(compile(file.read_text(), file, "exec"), names)
    file.write_text(file.read_text().replace("t.sum()", "t.max()"))
    return names["f"], names["plain"]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("statement", IMPLICIT + INTO_AN_ELEMENT + EXPLICIT)
def test_an_escape_from_a_transform_names_the_line_and_the_remedy(transform, statement, tmp_path):
    f, plain = function_with(statement, tmp_path)
    with pytest.raises(nt.TraceEscapeError, match=re.escape(f"users_code.py:5: {statement}\nnumtape follows")):
        TRANSFORMS[transform](f, np.ones(2))
    assert not plain.any()


@pytest.mark.parametrize("statement", IMPLICIT + INTO_AN_ELEMENT + EXPLICIT[:2])
def test_jit_leaves_an_escape_to_python(statement, tmp_path, uncompiled):
    (f, plain), (g, expected) = function_with(statement, tmp_path), function_with(statement, tmp_path)
    compiled = nt.jit(f)
    for x in (np.array([1.0, 2.0]), np.array([3.0, -1.0])):
        assert compiled(x) == g(x)
        np.testing.assert_array_equal(plain, expected)
    assert len(uncompiled) == 2
    assert f"users_code.py:5: {statement}\nnumtape follows" in uncompiled[0]


def test_jit_leaves_a_request_for_a_tensors_data_to_python(tmp_path, uncompiled):
    f, _ = function_with("t.numpy()", tmp_path)
    assert nt.jit(f)(nt.tensor([1.0, 2.0])) == 3
    assert "users_code.py:5: t.numpy()" in uncompiled[0]
    with pytest.raises(AttributeError, match=r"(?s)no attribute 'numpy'.*users_code.py:5"):
        nt.jit(f)(np.ones(2))


@pytest.mark.parametrize("statement", IMPLICIT)
def test_a_tensor_that_requires_a_gradient_does_not_escape_unasked(statement, tmp_path):
    f, _ = function_with(statement, tmp_path)
    t = nt.tensor(np.ones(2), requires_grad=True)
    with pytest.raises(nt.TraceEscapeError, match=r"users_code.py:5(.|\n)*Keep it a Tensor"):
        f(t)
    f(t.detach())
    with nt.no_grad():
        f(t)


@pytest.mark.parametrize("statement", INTO_AN_ELEMENT)
def test_outside_a_transform_numpy_wraps_the_error_for_an_element(statement, tmp_path):
    with pytest.raises(ValueError, match="setting an array element") as caught:
        function_with(statement, tmp_path)[0](nt.tensor(np.ones(2), requires_grad=True))
    assert isinstance(caught.value.__cause__, nt.TraceEscapeError)


def test_outside_a_transform_data_can_be_asked_for_by_name():
    t = nt.tensor([1.0, 2.0], requires_grad=True)
    assert (t[0].item(), t.tolist(), t.numpy().tolist(), f"{t[1]:.1f}") == (1, [1, 2], [1, 2], "2.0")


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_an_escape_that_is_caught_is_raised_again(transform):
    def f(t):
        with contextlib.suppress(Exception):
            return t.numpy()[0]
        return 0.0

    with pytest.raises(nt.TraceEscapeError):
        TRANSFORMS[transform](f, np.ones(2))


def test_jit_leaves_an_escape_that_is_caught_to_python(uncompiled):
    def f(t):
        with contextlib.suppress(Exception):
            return t.numpy()[0]
        return 0.0

    assert nt.jit(f)(nt.tensor([2.0, 3.0])) == 2
    assert ".numpy() needs the data" in uncompiled[0]


def test_what_has_no_derivative_may_leave():
    def f(t):
        assert (int(t[1]), bool(t[0] > 0), float(nt.stop_gradient(t[1]))) == (2, True, 2.5)
        assert str(t) == "[1.  2.5]"
        return t[np.argmax(t)] * t.detach().numpy()[1]

    assert nt.grad(f)(np.array([1.0, 2.5])).tolist() == [0, 2.5]


def test_a_tracked_value_cannot_be_written_under_a_plain_view():
    def f(t, view):
        y = np.zeros_like(t)
        plain = view(y)
        y[:] = t
        return np.sum(plain)

    with pytest.raises(nt.TraceEscapeError, match=r"np.array\(t\)"):
        nt.grad(f)(np.ones(2), eval("lambda y: y.__array__()"))
    for run in (nt.value_and_grad(f), nt.jit(nt.value_and_grad(f))):  # with source, the view is followed
        value, gradient = run(np.array([1.0, 2.0]), lambda y: y.__array__())
        assert (value, gradient.tolist()) == (3, [1, 1])


def test_jit_is_specialised_to_a_traced_shape():
    assert_jit_is_python(lambda n: np.zeros(n), (np.int64(2),), (np.int64(3),), (np.int64(2),))


def test_a_traced_shape_gives_the_remedy():
    with pytest.raises(nt.UnsupportedError, match=r"differ from lane to lane(.|\n)*np.where"):
        nt.vmap(lambda n: np.zeros(n))(np.array([2, 3]))
    with pytest.raises(nt.TraceEscapeError, match="at its largest size"):
        nt.trace(lambda n: [0.0] * n, np.int64(2))


def test_jit_is_specialised_to_an_unseen_branch_and_trace_gives_the_remedy():
    f = eval("lambda t: t if t[0] > 0 else -t")  # without source, nothing can rewrite it
    with pytest.raises(nt.TraceEscapeError, match=r"np\.where"):
        nt.trace(f, np.ones(2))
    assert_jit_is_python(f, (np.ones(2),), (np.array([-1.0, 2.0]),))


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    ("call", "name"), [("np.roots(t)", "numpy.roots"), ("np.gcd(t, t)", "gcd"), ("t.ctypes", "ctypes")]
)
def test_an_unknown_function_is_named(transform, call, name, tmp_path):
    with pytest.raises(nt.UnsupportedError, match=rf"{name}.*\n.*users_code.py:5"):
        TRANSFORMS[transform](function_with(call, tmp_path)[0], np.ones(2))


@pytest.mark.parametrize(
    ("call", "name"), [("np.roots(t)", "numpy.roots"), ("np.gcd(t, t)", "gcd"), ("t.ctypes", "ctypes")]
)
def test_jit_leaves_an_unknown_function_to_python(call, name, tmp_path, uncompiled):
    assert_jit_is_python(function_with(call, tmp_path)[0], (np.array([4, 6]),))
    assert re.search(rf"{name}.*\n.*users_code.py:5", uncompiled[0])


def test_an_unknown_function_cannot_write_into_a_tensor():
    with pytest.raises(nt.UnsupportedError, match=r"numpy\.is_busday writing into a Tensor"):
        np.is_busday(["2001-01-01"], out=nt.tensor([True]))


def test_an_unknown_function_works_where_nothing_is_tracked():
    np.testing.assert_array_equal(np.roots(nt.tensor([1.0, 2.0])), np.roots([1.0, 2.0]))
