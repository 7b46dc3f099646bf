"""Gradients that autodiff libraries are known to get wrong, with the right values.

Each function takes one float64 array, leaves it unchanged and returns a scalar. Some overflow or
make a NaN in a discarded value on purpose. Tags that open a reason:

[convention]  The function is not differentiable there. PyTorch and JAX agree on the value.
[singular]    It is, but the chain rule meets a singular step. NaN is tolerable, and another number is not.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    f: Callable
    point: list
    gradient: list
    reason: str


CASES = {}


def case(point, gradient, reason):
    return lambda f: CASES.setdefault(f.__name__, Case(f, point, gradient, reason))


@case([3.0, -3.0], [6.0, -0.25], "each point lies strictly inside one branch: 2x and -1/(2 sqrt(1-x))")
def where_dead_sqrt(x):
    return np.sum(np.where(x > 1.0, x * x, np.sqrt(1.0 - x)))


@case([1.0, 2.0, 3.0], [0.5, 0.0, 0.25], "1/d where d is nonzero; the other entry is constant")
def where_dead_divide(x):
    d = np.array([2.0, 0.0, 4.0])
    return np.sum(np.where(d != 0.0, x / d, 0.0))


@case([4.0, 16.0, -1.0], [0.25, 0.125, 0.0], "the last entry never reaches the output")
def slice_drops_nan(x):
    return np.sum(np.sqrt(x)[:2])


@case([4.0, -9.0], [0.5, 0.0], "the NaN entry is replaced by a constant")
def overwrite_drops_nan(x):
    y = 2.0 * np.sqrt(x)
    y[x < 0.0] = 0.0
    return np.sum(y)


@case([800.0, 0.0], [0.0, 1.0], "constant above the cap, exp(0) below it")
def minimum_caps_overflow(x):
    return np.sum(np.minimum(np.exp(x), np.array([5.0, 5.0])))


@case([2.0, -3.0], [0.5, 1.0], "unselected entries keep the old content of out, which is x")
def ufunc_where_out(x):
    y = x.copy()
    np.log(x, out=y, where=x > 0.0)
    return np.sum(y)


@case([-800.0, 0.0], [0.0, 0.25], "[singular] s(1-s) rounds to 0 at -800")
def logistic_overflow(x):
    return np.sum(1.0 / (1.0 + np.exp(-x)))


@case([3.0, 3.0], [0.0, 5.545177444479562], "0^p is 0 for all p near 3; the other slope is 8 ln 2")
def pow_zero_base(x):
    return np.sum(np.array([0.0, 2.0]) ** x)


@case([-2.0, 1.0], [12.0, 3.0], "the exponent is the constant 3, so log(x) plays no part")
def pow_negative_base_scratch_exponent(x):
    e = np.zeros_like(x)
    e += 3.0
    return np.sum(x**e)


@case([5.0, 0.0], [0.0, 1.6094379124341003], "p b^(p-1) = 0 and b^p ln b = ln 5")
def pow_traced_zero_exponent(x):
    return x[0] ** x[1]


@case(
    [[0.0, 3.0, 0.0], [4.0, 0.0, 2.0], [1.0, 2.0, 3.0]],
    [[0.0, 0.0, 0.0], [0.0, 8.0, 0.0], [6.0, 3.0, 2.0]],
    "product of the others in rows with two, one and no zeros",
)
def prod_rows_mixed_zeros(x):
    return np.sum(np.prod(x, axis=1))


@case([1e-200, 1e-200, 1e200], [1.0, 1.0, 0.0], "product of the others, although the full product underflows")
def prod_underflow(x):
    return np.prod(x)


@case([0.0, 0.0], [1.0, 1.0], "smooth function with gradient 2x+1")
def norm_squared_at_zero(x):
    return np.linalg.norm(x) ** 2 + np.sum(x)


@case(
    [[0.0, 0.0], [3.0, 4.0]], [[-1.2, -1.6], [1.2, 1.6]], "self-distances are identically 0, leaving twice one distance"
)
def pair_distances_norm(x):
    return np.sum(np.linalg.norm(x[:, None, :] - x[None, :, :], axis=2))


@case([[0.0, 0.0], [3.0, 4.0]], [[-1.2, -1.6], [1.2, 1.6]], "[singular] same function as pair_distances_norm")
def pair_distances_sqrt(x):
    d = x[:, None, :] - x[None, :, :]
    return np.sum(np.sqrt(np.sum(d * d, axis=2)))


@case([3e200, 4e200], [0.6, 0.8], "x/hypot, with no squaring needed")
def hypot_huge(x):
    return np.hypot(x[0], x[1])


@case([1e-200, 2e-200], [5e199, -2.5e199], "1/b and -(a/b)/b are finite although b*b underflows")
def divide_tiny(x):
    return x[0] / x[1]


@case([3.0, 1.0, 3.0], [0.5, 0.0, 0.5], "[convention] tied maxima share equally")
def max_tie(x):
    return np.max(x)


@case([0.0, 2.0, -1.0], [0.5, 1.0, 0.0], "[convention] tied operands get half each")
def maximum_tie(x):
    return np.sum(np.maximum(x, np.zeros_like(x)))


@case([0.0, 2.0, -1.0], [1.0, 1.0, 1.0], "the two parts add up to x")
def positive_plus_negative_part(x):
    z = np.zeros_like(x)
    return np.sum(np.maximum(x, z) + np.minimum(x, z))


@case([0.0], [0.5], "equals the smooth log(1+e^x); needs matching kink rules for maximum and abs")
def stable_softplus_at_zero(x):
    return np.sum(np.maximum(x, np.zeros_like(x)) + np.log1p(np.exp(-np.abs(x))))


@case([1.0, 2.0, 3.0], [2.0, 0.0, 8.0], "weights of repeated reads add: 1+3+4")
def gather_repeated(x):
    return np.sum(x[np.array([2, 0, 2, -1])] * np.array([1.0, 2.0, 3.0, 4.0]))


@case([1.0, 2.0, 4.0], [0.0, 3.0, 5.0], "NumPy keeps the last write, so x[0] is lost")
def scatter_repeated(x):
    y = np.zeros_like(x, shape=(2,))
    y[np.array([1, 0, 1])] = x
    return 3.0 * y[0] + 5.0 * y[1]


@case([1.0, 5.0, 3.0], [10.0, 0.0, 6.0], "a slot written twice counts once: 5a^2 + c^2")
def scatter_scalar_repeated(x):
    y = x.copy()
    y[np.array([1, 1])] = 2.0 * x[0]
    return np.sum(y * y)


@case([1.0, 2.0, 4.0], [6.0, 6.0, 8.0], "add.at accumulates: (a+b)^2 + c^2")
def add_at_repeated(x):
    y = np.zeros_like(x, shape=(2,))
    np.add.at(y, np.array([0, 0, 1]), x)
    return np.sum(y * y)


@case([1.0, 2.0, 3.0, 4.0], [1.0, 11.0, 11.0, 10.0], "inner entries appear in two windows")
def sliding_windows(x):
    w = np.lib.stride_tricks.sliding_window_view(x, 2)
    return np.sum(w * np.array([1.0, 10.0]))


@case([2.0, 3.0, 5.0], [4.0, 7.0, 3.0], "old values are read: a+ab+bc")
def overlap_imul(x):
    y = x.copy()
    y[1:] *= y[:-1]
    return np.sum(y)


@case([[2.0, -1.0], [5.0, 3.0]], [[2.0, 5.0], [5.0, 8.0]], "y is x + x.T, so the gradient is W + W.T")
def overlap_add_transpose(x):
    y = x.copy()
    y += y.T
    return np.sum(y * np.array([[1.0, 2.0], [3.0, 4.0]]))


@case([[1.0, 2.0, 4.0], [3.0, 7.0, 5.0]], [[-8.0, 2.0, 6.0], [-12.0, 8.0, 4.0]], "each row gives (b-a)^2 + (c-a)^2")
def overlap_own_column(x):
    y = x.copy()
    y -= y[:, :1]
    return np.sum(y * y)


@case([4.0, 5.0, 7.0], [3.0, 2.0, 1.0], "the weights in reverse")
def overlap_reverse(x):
    y = x.copy()
    y[:] = y[::-1]
    return np.sum(y * np.array([1.0, 2.0, 3.0]))


@case([[1.0, 2.0], [3.0, 4.0]], [[7.0, 11.0], [9.0, 13.0]], "sum(x @ x): column sum i plus row sum j")
def overlap_matmul_out(x):
    y = x.copy()
    np.matmul(y, y, out=y)
    return np.sum(y)


@case([1.0, 2.0, 3.0], [2.0, 36.0, 54.0], "a^2 + 9b^2 + 9c^2")
def view_write_reaches_base(x):
    y = x.copy()
    v = y[1:]
    v *= 3.0
    return np.sum(y * y)


@case(
    [[2.0, 1.0, 3.0], [4.0, 5.0, 6.0]],
    [[12.0, 2.0, 1.0], [2.0, 1.0, 2.0]],
    "flat entries 1, 3 and 5 are scaled by x[0, 0]",
)
def view_chain_write(x):
    y = x.copy()
    v = y.reshape(3, 2).T[1]
    v *= x[0, 0]
    return np.sum(y)


@case(
    [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]],
    [[3.0, 3.0, 1.0], [0.0, 1.0, 0.0]],
    "a write into a temporary view still changes y",
)
def view_then_fancy_write(x):
    y = x.copy()
    y[1][np.array([0, 2])] = 2.0 * x[0, :2]
    return np.sum(y)


@case([[1.0, 2.0], [3.0, 4.0]], [[2.0, 2.0], [1.0, 2.0]], "flattening a transpose copies, so y keeps the entry")
def reshape_that_copies(x):
    y = x.copy()
    flat = y.T.reshape(-1)
    flat[1] = 0.0
    return np.sum(y) + np.sum(flat)


@case([[1.0, 2.0], [3.0, 4.0]], [[2.0, 0.0], [0.0, 8.0]], "the anti-diagonal of y is zeroed through a flipped view")
def view_fill_antidiagonal(x):
    y = x.copy()
    np.fill_diagonal(y[::-1], 0.0)
    return np.sum(y * y)


@case([1.0, 2.0], [10.0, 1.0], "integer indexing yields a value, not a view, so the swap is real")
def swap_elements(x):
    y = x.copy()
    y[0], y[1] = y[1], y[0]
    return y[0] + 10.0 * y[1]


@case([0.0, 1.0], [1.0, 2.718281828459045], "exp(x), from before the write")
def saved_output_overwritten(x):
    y = np.exp(x)
    y += 1.0
    return np.sum(y)


@case([[1.0, 2.0], [3.0, 4.0]], [[6.0, 6.0], [14.0, 14.0]], "sum(x.T @ x) is the sum of squared row sums")
def saved_view_overwritten(x):
    y = x.copy()
    s = np.sum(y.T @ x)
    y *= 0.0
    return s + np.sum(y)


@case([1.0, -2.0], [28.0, -56.0], "(1+4+9) x^2")
def scratch_reused(x):
    buf = np.zeros_like(x)
    s = 0.0
    for k in (1.0, 2.0, 3.0):
        buf[:] = k * x
        s = s + np.sum(buf * buf)
    return s


@case([1.0, 2.0], [8.0, 4.0], "4a^2 + b^2")
def block_into_zeros(x):
    y = np.zeros_like(x, shape=(3, 5))
    y[1, 1:3] = x
    y[:, 4] = x[0]
    return np.sum(y * y)


@case([1.0, 1.0], [2.0, 3.0], "c as it was when multiplied")
def constant_changed_later(x):
    c = np.array([2.0, 3.0])
    s = np.sum(x * c)
    c[:] = 100.0
    return s


@case([1.0, 1.0, 1.0], [2.0, 3.0, 4.0], "c as it was when multiplied; the older view bypasses a read-only flag on c")
def constant_changed_via_old_view(x):
    c = np.array([2.0, 3.0, 4.0])
    tail = c[1:]
    s = np.sum(x * c)
    tail *= -1.0
    return s


@case([1.0, 2.0, 3.0], [2.0, 14.0, 10.0], "a^2 + b^2 + 10(b+c)")
def index_changed_later(x):
    i = np.array([0, 1])
    s = np.sum(x[i] ** 2)
    i += 1
    return s + 10.0 * np.sum(x[i])


@case([1.0, 2.0, 3.0], [1.0, 2.0, 0.0], "count of True in each column")
def where_broadcast_operand(x):
    m = np.array([[True, True, False], [False, True, False]])
    return np.sum(np.where(m, x, -7.0))


@case([1.0, 2.0], [6.0, 12.0], "three copies of x^2")
def broadcast_to_new_axis(x):
    return np.sum(np.broadcast_to(x, (3, 2)) ** 2)


@case([1.0, 2.0, 3.0], [2.0, 4.0, 6.0], "assignment adds, then drops, a leading unit axis")
def setitem_unit_axes(x):
    a = np.zeros_like(x, shape=(1, 3))
    a[:] = x
    b = np.zeros_like(x)
    b[:] = a
    return np.sum(b * b)


@case([1.5, 2.25], [1.0, 2.0], "the truncated factor is locally constant")
def integer_cast_is_constant(x):
    return np.sum(x * x.astype(np.int64))


@case([], [], "the gradient has the input's shape")
def empty_input(x):
    return np.sum(x * x)


@case([2.0], [12.0], "x^3 by way of a 0-d array")
def zero_d_indexing(x):
    z = x.reshape(())
    return z[None][0] * z[...] * np.sum(z)


@case([[1.0, 2.0], [3.0, 4.0]], [[10.0, 0.0], [0.0, 10.0]], "2 trace(x) on the diagonal")
def einsum_trace(x):
    return np.einsum("aa->", x) ** 2


@case([[1.0, 2.0], [3.0, 4.0]], [[4.0, 1.0], [4.0, 11.0]], "a(a+b) + d(c+d)")
def einsum_repeat_two_operands(x):
    return np.sum(np.einsum("aa,ab->b", x, x))


@case(
    [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0], [9.0, 10.0]],
    [[1.0, 0.0], [0.0, 1.0], [0.0, 0.0], [0.0, 0.0], [0.0, 0.0]],
    "the diagonal ends at the shorter side",
)
def trace_tall(x):
    return np.trace(x)


@case([1.0, 2.0, 3.0], [0.0, 0.0, 1.0], "the function is x[2]; the inner sum is always -inf")
def logaddexp_dead_state(x):
    a = x + np.array([-np.inf, -np.inf, 0.0])
    return np.logaddexp(np.logaddexp(a[0], a[1]), a[2])


@case([1.0, 2.0], [-8.0, 8.0], "8x(x-3)")
def loop_carries_start_aliased(x):
    a = b = x
    for _ in range(3):
        a, b = a + a, b - 1.0
    return np.sum(a * b)


@case([1.0, 2.0], [52.0, 102.0], "25x^2 + 2x; adding into a's adjoint must leave b's alone")
def adjoint_shared_by_two_parents(x):
    a, b = 2.0 * x, 3.0 * x
    early = np.sum(a)
    c = a + b
    return np.sum(c * c) + early


@case([1.0, 2.0], [1.0, 1201.0], "a + 1201b")
def deep_inplace_chain(x):
    y = x.copy()
    for _ in range(1200):
        y[0] += x[1]
    return np.sum(y)


@case([1.0, 2.0], [0.0, 1.0], "the empty product is 1 and the empty sum is 0")
def empty_reductions(x):
    return np.prod(x[:0]) * x[1] + np.sum(x[:0])


@case([0.0, 2.0], [0.0, 1.6931471805599454], "the entry at 0 is replaced by a constant; the other slope is 1 + ln 2")
def where_dead_entropy(x):
    return np.sum(np.where(x > 0.0, x * np.log(x), 0.0))


@case([800.0, 0.0], [1.0, 0.5], "the branch that overflows is not taken")
def where_dead_overflow(x):
    return np.sum(np.where(x > 30.0, x, np.log1p(np.exp(x))))


@case([4.0, -1.0, 0.0], [0.25, 0.0, 0.0], "only the first entry is read")
def gather_drops_nan(x):
    return np.sum(np.sqrt(x)[np.array([0])])


@case([-1.0, 4.0], [0.0, 0.25], "the later write to the slot replaces the NaN")
def repeated_write_drops_nan(x):
    y = np.zeros_like(x)
    y[np.array([0, 0])] = np.sqrt(x)
    return np.sum(y)


@case([[0.0, 4.0], [1.0, 0.0]], [[0.0, -0.0625], [-1.0, 0.0]], "the infinite diagonal is overwritten")
def fill_diagonal_drops_infinity(x):
    y = 1.0 / x
    np.fill_diagonal(y, 0.0)
    return np.sum(y)


@case([0.0, 2.0], [0.0, -0.25], "where= leaves the first entry at its constant")
def divide_where(x):
    return np.sum(np.divide(1.0, x, out=np.zeros_like(x), where=x != 0.0))


@case([0.0, 2.0], [0.0, 0.5], "the infinite logarithm lies below the bound")
def clip_caps_infinity(x):
    return np.sum(np.clip(np.log(x), -5.0, 5.0))


@case([0.0, 2.0], [0.0, 0.5], "the infinite logarithm is not the maximum")
def max_ignores_infinity(x):
    return np.max(np.log(x))


@case([0.0], [1.0], "the polynomial 1 + x + x^2, whose first term has no slope")
def powers_at_zero(x):
    return np.sum(x ** np.arange(3.0))


@case([3e200, 4e200], [2.5e-201, -1.875e-201], "1/b and -(a/b)/b are not 0 although b*b overflows")
def divide_huge(x):
    return x[0] / x[1]


@case([3e200, 4e200], [1.6e-201, -1.2e-201], "b/r^2 and -a/r^2 are not 0 although r^2 overflows")
def arctan2_huge(x):
    return np.arctan2(x[0], x[1])


@case([3e-200, 4e-200], [1.6e199, -1.2e199], "b/r^2 and -a/r^2 are finite although r^2 underflows")
def arctan2_tiny(x):
    return np.arctan2(x[0], x[1])


@case([1e200, -1e200], [1e-200, 1e-200], "1/abs(x), although x*x overflows")
def arcsinh_huge(x):
    return np.sum(np.arcsinh(x))


@case([1e200], [1e-200], "1/x, although x*x overflows")
def arccosh_huge(x):
    return np.sum(np.arccosh(x))


@case([-40.0], [4.248354255291589e-18], "exp(x), although expm1 rounds to -1")
def expm1_saturated(x):
    return np.sum(np.expm1(x))


@case([1000.0, 1000.0], [0.5, 0.5], "equal terms share equally, although each exp overflows")
def logaddexp_huge(x):
    return np.logaddexp(x[0], x[1])


@case([[2.0, 2.0], [1.0, 3.0]], [[0.5, 0.5], [1.0, 0.0]], "[convention] ties share within their own row")
def min_tie_in_one_row(x):
    return np.sum(np.min(x, axis=1))


@case([2.0], [1.0], "both operands are x, so the halves add up")
def maximum_with_itself(x):
    return np.sum(np.maximum(x, x))


@case([1.0, 2.0, 3.0], [2.0, 0.0, 1.0], "a negative index names the same slot: the writes leave c, a, a")
def scatter_repeated_negative(x):
    y = np.ones_like(x) * x[0]
    y[np.array([0, -3])] = x[1:]
    return np.sum(y)


@case([1.0, 2.0, 3.0], [1.0, 0.0, 1.0], "+= through an index array is buffered, so the last term wins")
def fancy_iadd_repeated(x):
    y = np.zeros_like(x)
    y[np.array([0, 1, 1])] += x
    return np.sum(y)


@case([1.0, 2.0, 3.0], [2.0, 2.0, 1.0], "add.at reads its overlapping operand first")
def add_at_overlap(x):
    y = x.copy()
    np.add.at(y, np.array([1, 2]), y[:2])
    return np.sum(y)


@case([1.0, 2.0, 3.0], [11.0, 100.0, 0.0], "a shift copies old values: a, a, b")
def overlap_shift(x):
    y = x.copy()
    y[1:] = y[:-1]
    return np.sum(y * np.array([1.0, 10.0, 100.0]))


@case([[1.0, 2.0], [3.0, 4.0]], [[0.0, 0.0], [11.0, 11.0]], "rows are views, so this swap copies one row twice")
def swap_rows(x):
    y = x.copy()
    y[0], y[1] = y[1], y[0]
    return np.sum(y[0] + 10.0 * y[1])


@case([[1.0, 2.0], [3.0, 4.0]], [[2.0, 2.0], [2.0, 2.0]], "the product is in Fortran order, so flattening it copies")
def result_keeps_its_order(x):
    y = x.T * 2.0
    y.reshape(-1)[0] = 0.0
    return np.sum(y)


@case([1.0, 2.0], [2.0, 4.0], "the view that was taken first sees the later write")
def old_view_sees_write(x):
    y = np.zeros_like(x)
    v = y[::-1]
    y += x
    return np.sum(v * v)


@case([1.0, 2.0, 3.0], [2.0, 0.0, 6.0], "one slot is written with a constant, then with itself")
def element_written_twice(x):
    y = x.copy()
    y[1, ...] = 0.5
    y[1, ...] = y[1]
    return np.sum(y * y)


@case([1.0, -2.0], [2.0, 1.0], "the mask as it was when it chose")
def mask_changed_later(x):
    mask = x > 0.0
    y = np.where(mask, 2.0 * x, x)
    mask[:] = False
    return np.sum(y)
