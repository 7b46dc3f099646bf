"""custom_jvp and custom_vjp. Most rules here differ from the true derivative, to show that they are used."""

import gc
import weakref
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, special

import numtape as nt

X = np.array([0.5, -1.0, 2.0])
both_modes = pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])


# Both are sin, with the derivative 2 * sin. So the n-th derivative is 2**n * sin.
@nt.custom_jvp
def by_jvp(x):
    return np.sin(x)


by_jvp.defjvp(lambda primals, tangents: (by_jvp(*primals), 2 * by_jvp(*primals) * tangents[0]))
by_vjp = nt.custom_vjp(np.sin)
by_vjp.defvjp(lambda x: (by_vjp(x),) * 2, lambda y, g: (2 * y * g,))
both_kinds = pytest.mark.parametrize("f", [by_jvp, by_vjp], ids=["jvp", "vjp"])


def reverse(f):
    return nt.grad(lambda x: np.sum(f(x)))


def forward(f):
    return lambda x: nt.jvp(f, (x,), (np.ones(np.shape(x)),))[1]


@both_modes
@both_kinds
def test_every_nesting(wrap, f):
    def ways(x):
        first = [forward(f), reverse(f), nt.vmap(nt.grad(f)), reverse(nt.vmap(f)), forward(nt.vmap(f))]
        first += [lambda x: np.diag(nt.jacobian(f)(x)), reverse(nt.jit(f))]
        second = [outer(inner) for outer in (forward, reverse) for inner in first]
        second += [lambda x: np.diag(nt.hessian(lambda x: np.sum(f(x)))(x))]
        second += [lambda x: nt.hvp(lambda x: np.sum(f(x)))(x, np.ones(3))]
        return [[way(x) for way in order] for order in ([f], first, second, [reverse(forward(reverse(f)))])]

    for order, found in enumerate(wrap(ways)(X)):
        assert_allclose(found, [2**order * np.sin(X)] * len(found), err_msg=f"order {order}")


@both_kinds
def test_inside_loops_and_branches(f):
    def looping(x):
        x = nt.scan(lambda c, _: (f(c), None), x, length=2)[0]
        return nt.cond(x > 0, f, np.cos, x)

    def ways(x):
        first = [nt.vmap(nt.grad(looping)), reverse(nt.vmap(looping)), forward(nt.vmap(looping))]
        return [way(x) for way in first], [reverse(first[1])(x), forward(first[0])(x)]

    first, second = nt.jit(ways)(X)
    assert_allclose(first, [[nt.grad(looping)(x) for x in X]] * 3)
    assert_allclose(second, [[nt.grad(nt.grad(looping))(x) for x in X]] * 2)


@both_kinds
def test_backward(f):
    x = nt.tensor(X, requires_grad=True)
    (f(x) + nt.checkpoint(f)(x) + reverse(f)(x)).sum().backward()
    assert_allclose(x.grad.numpy(), 8 * np.sin(X))
    with nt.no_grad():
        assert type(f(x)) is nt.Tensor
    assert type(f(X)) is np.ndarray


@both_kinds
def test_the_value_is_computed_once(f):
    assert nt.trace(nt.value_and_grad(f), 1.0).count("sin") == 1


@nt.custom_vjp
def cube_root(a):
    assert type(a) is np.ndarray
    return np.array([optimize.brentq(lambda x, a=a: x**3 - a, -9, 9, xtol=1e-15) for a in a])


cube_root.defvjp(lambda a: (cube_root(a),) * 2, lambda x, g: (g / (3 * x**2),))


def test_code_that_cannot_be_traced_has_derivatives_of_any_order():
    nt.check_grads(cube_root, (X,), order=2)
    assert_allclose(nt.hessian(lambda a: np.sum(cube_root(a)))(X), np.diag(-2 / 9 * np.cbrt(X) ** -5))

    bessel = nt.custom_jvp(lambda n, x: special.jv(n, np.asarray(x)), nondiff_argnums=(0,))
    bessel.defjvp(lambda n, p, t: (bessel(n, *p), (bessel(n - 1, *p) - bessel(n + 1, *p)) / 2 * t[0]))
    assert_allclose(reverse(reverse(reverse(partial(bessel, 1))))(X), special.jvp(1, X, 3))


def test_rules_get_plain_arrays_and_any_residuals():
    factorizations = []

    def fwd(a, b):
        assert type(a) is type(b) is np.ndarray
        factorizations.append(linalg.lu_factor(a, overwrite_a=True))
        x = linalg.lu_solve(factorizations[-1], b)
        return x, (partial(linalg.lu_solve, factorizations[-1], trans=1), x)

    def bwd(residuals, g):
        assert type(g) is np.ndarray
        d_b = residuals[0](g)
        return -np.outer(d_b, residuals[1]), d_b

    solve = nt.custom_vjp(lambda a, b: linalg.solve(a, b))
    solve.defvjp(fwd, bwd)
    a = np.asfortranarray(np.eye(3) * 4 + np.outer(X, X**2))
    found, expected = (nt.jacobian(f, (0, 1))(a, X) for f in (solve, np.linalg.solve))
    assert len(factorizations) == 1
    assert_allclose(found[0], expected[0])
    assert_allclose(found[1], expected[1])
    # A loop on the tape makes the whole derivative native code, which calls back.
    looped = reverse(lambda b: nt.fori_loop(0, 2, lambda _, x: 2 * x, solve(a, b), checkpoint=True))
    assert_allclose(looped(X), 4 * expected[1].sum(0))


def test_jacobian_goes_forward_if_a_jvp_rule_cannot_be_transposed():
    f = nt.custom_jvp(lambda x: np.fft.irfft(np.asarray(x))[:1])
    f.defjvp(lambda primals, tangents: (f(*primals), np.fft.irfft(np.asarray(tangents[0]))[:1]))
    assert_allclose(nt.jacobian(f)(X), [[0.25, 0.5, 0.25]])


def test_under_jit_such_code_is_called_from_compiled_code():
    doubled = wrapped(lambda x: 2 * np.frombuffer(x.tobytes()), lambda _, g: (2 * g,))
    untraceable = wrapped(np.sin, lambda _, g: (3 * np.frombuffer(g.tobytes()),))
    for f, value, slope in ((doubled, 2 * X, 2), (untraceable, np.sin(X), 3)):
        assert_allclose(nt.jit(f)(X), value)
        assert_allclose(nt.jit(reverse(f))(X), np.full(3, slope))
    assert_allclose(nt.jit(wrapped(lambda x: x.__array__(), lambda _, g: (g,)))(X), X)
    assert_allclose(nt.jit(reverse(wrapped(np.sin, lambda _, g: (g.__array__(),))))(X), np.ones(3))


def test_residuals_are_freed():
    kept = []
    f = nt.custom_vjp(np.sin)
    f.defvjp(lambda x: (np.sin(x), kept.append(weakref.ref(x)) or x), lambda x, g: (g * np.cos(x),))
    reverse(f)(X)
    gc.collect()
    assert kept[0]() is None


def wrapped(f, bwd):
    custom = nt.custom_vjp(f)
    custom.defvjp(lambda *args: (f(*args), args), bwd)
    return custom


@both_modes
def test_containers_keywords_and_nondiff_arguments(wrap):
    @partial(nt.custom_vjp, nondiff_argnums=(0, 2))
    def f(function, p, scale, unused=1.0):
        return {"y": function(p["a"]) * scale, "z": p["b"] ** 2, "best": np.argmax(p["a"])}

    def bwd(function, scale, b, g):
        assert g["best"] is None
        return {"b": g["z"] * b, "a": g["y"] * scale}, None

    f.defvjp(lambda function, p, *rest: (f(function, p, *rest), p["b"]), bwd)

    def loss(p, scale):
        out = f(np.exp, scale=scale, p=p)
        assert out["z"].dtype == np.float32
        return out["y"][out["best"]] + 2 * out["z"]

    d_p, d_scale = wrap(nt.grad(loss, (0, 1)))({"a": X, "b": np.float32(3)}, 7.0)
    assert_array_equal(d_p["a"], [0, 0, 7])
    assert_array_equal(d_p["b"], np.float32(6), strict=True)
    assert d_scale == 0


@both_modes
def test_complex_values(wrap):
    first = wrapped(lambda z, c: c * z**2, lambda args, g: (g * np.conj(2 * args[0] * args[1]), None))
    second = nt.custom_jvp(lambda z, c: c * z**2)
    second.defjvp(lambda p, t: (second(*p), 2 * p[0] * p[1] * t[0] + p[0] ** 2 * t[1]))

    def derivatives(f):
        return lambda z: [mode(lambda z: np.real(f(z, 2j) * z))(z) for mode in (forward, reverse)]

    for f in (first, second):
        assert_allclose(wrap(derivatives(f))(X + 1j), derivatives(lambda z, c: c * z**2)(X + 1j))


@both_modes
def test_bwd_may_write_its_residuals(wrap):
    f = wrapped(np.square, lambda args, g: (np.multiply(args[0], 2 * g, out=args[0]),))
    assert_array_equal(wrap(nt.jacobian(f))(X), np.diag(2 * X))


@both_modes
def test_a_rule_may_solve_loop_and_differentiate(wrap):
    def g(x):
        x = nt.fori_loop(0, 3, lambda _, x: np.sin(x) * np.max(x), x)
        return np.cumsum(np.linalg.solve(np.diag(x) + 3, x)[[0, 0, 2]])

    f = nt.custom_jvp(g)
    f.defjvp(partial(nt.jvp, g))
    assert_allclose(wrap(reverse(f))(X), reverse(g)(X))


@both_modes
def test_defjvps(wrap):
    f = nt.custom_jvp(lambda x, y, z: x * y * z)
    f.defjvps(lambda t, out, x, y, z: t * out, None, lambda t, out, x, y, z: t / np.zeros(()))
    assert wrap(nt.grad(f, (0, 1)))(2.0, 3.0, 5.0) == (30, 0)


@both_modes
def test_a_shared_argument_gets_the_sum_over_the_lanes(wrap):
    f = wrapped(np.multiply, lambda args, g: (g * args[1], 10 * g * args[0]))
    assert wrap(nt.grad(lambda w: np.sum(nt.vmap(f, (0, None))(X, w))))(2.0) == 10 * X.sum()


@both_modes
def test_a_rule_that_is_not_linear_works_in_its_own_mode_alone(wrap):
    clipped = wrapped(lambda x: x, lambda _, g: (np.clip(g, -1, 1),))
    assert_array_equal(wrap(reverse(lambda x: clipped(x) * X))(X), [0.5, -1, 1])
    with pytest.raises(TypeError, match="not linear"):
        wrap(forward(clipped))(X)


def test_rules_may_close_over_traced_values():
    def loss(x, data, limit):
        def bwd(_, g):
            return (nt.fori_loop(0, 2, lambda _, g: np.minimum(g * data, limit), g),)

        f = wrapped(lambda x: x * data, bwd)
        return np.sum(nt.fori_loop(0, 1, lambda _, x: f(x), x))

    gradient = nt.jit(nt.grad(loss))
    assert_array_equal(gradient(X, X, 3.0), [0.25, 1, 3])
    assert_array_equal(gradient(X, X, 1.0), [0.25, 1, 1])


def test_jit_sees_a_change_to_an_array_that_only_a_rule_reads():
    weights = np.ones(3)
    gradient = nt.jit(reverse(nt.vmap(wrapped(np.sin, lambda _, g: (g * weights[0],)))))
    assert_array_equal(gradient(X), [1, 1, 1])
    weights += 1
    assert_array_equal(gradient(X), [2, 2, 2])


@both_modes
def test_a_derivative_by_a_closed_over_value_is_refused(wrap):
    with pytest.raises(nt.UnsupportedError, match="closes over"):
        wrap(nt.grad(lambda w: wrapped(lambda x: x * w, lambda _, g: (g * w,))(w)))(1.0)


@both_modes
def test_stop_gradient_in_a_rule_holds_at_second_order(wrap):
    f = wrapped(np.sin, lambda args, g: (g * args[0] * nt.stop_gradient(args[0]),))
    assert_allclose(wrap(reverse(reverse(nt.vmap(f))))(X), X)
    assert_allclose(wrap(reverse(reverse(f)))(X), X)


@both_modes
def test_a_fixed_point_by_the_implicit_function_theorem(wrap):
    def iterate(step, x):
        return nt.while_loop(lambda x: np.abs(step(x) - x) > 1e-14, step, x)

    @partial(nt.custom_vjp, nondiff_argnums=(0,))
    def fixed_point(f, a):
        return iterate(partial(f, a), np.float64(1))

    def bwd(f, residuals, g):
        pullback = nt.vjp(f, *residuals)[1]
        return pullback(iterate(lambda u: g + pullback(u)[1], g))[:1]

    fixed_point.defvjp(lambda f, a: (x := fixed_point(f, a), (a, x)), bwd)
    root = partial(fixed_point, lambda a, x: x - 0.2 * (x * x - a))
    assert_allclose(wrap(nt.value_and_grad(root))(4.0), (2, 0.25))
    assert len(nt.trace(nt.value_and_grad(root), 4.0).loops()) == 2


@both_modes
@pytest.mark.parametrize(
    ("bwd", "error", "text"),
    [
        (lambda _, g: g, TypeError, "bwd rule of sin must return a tuple of 1"),
        (lambda _, g: (g, g), TypeError, "returned a tuple of 2"),
        (lambda _, g: ((g, g),), TypeError, "should be float64 of shape"),
        (lambda _, g: (g[:2],), ValueError, r"cotangent of args\[0\] has shape \(2,\)"),
        (lambda _, g: (g.astype(np.float32),), TypeError, "has dtype float32"),
    ],
)
def test_a_wrong_bwd_rule(wrap, bwd, error, text):
    with pytest.raises(error, match=text):
        wrap(reverse(wrapped(np.sin, bwd)))(X)


@both_modes
@pytest.mark.parametrize(
    ("rule", "error", "text"),
    [
        (lambda p, t: t[0], TypeError, "must return a pair"),
        (lambda p, t: (p[0], np.sum(t[0])), ValueError, r"tangent from the jvp rule of sin has shape \(\)"),
        (lambda p, t: (p[0][1:], t[0]), ValueError, r"value from the jvp rule of sin has shape \(2,\)"),
        (lambda p, t: (p[0], t[0] * t[0]), TypeError, "not linear .* at multiply"),
        (lambda p, t: (p[0], np.where(t[0] > 0, t[0], 0)), TypeError, "not linear .* at where"),
        (lambda p, t: (p[0], np.sign(t[0])), TypeError, "not linear .* at sign"),
    ],
)
def test_a_wrong_jvp_rule(wrap, rule, error, text):
    f = nt.custom_jvp(np.sin)
    with pytest.raises(nt.Error, match=r"Call sin\.defjvp"):
        f(X)
    f.defjvp(rule)
    with pytest.raises(error, match=text):
        wrap(reverse(f))(X)
