"""The methods and attributes of an ndarray that are no function of NumPy's, such as `.flat` and `.flags`."""

import math

import numpy as np
import pytest

import numtape as nt
from numtape.array.functions.joining import concatenate_subscript
from tests.support.ops.harness import DENSE, LAYOUTS, both_modes, check
from tests.support.ops.records.record import A, Given, Record, call


def agrees(f, *operands, mode):
    sample = call(*operands)
    for layout in (DENSE, LAYOUTS["fortran"]):
        check(Record(f, [sample]), sample, sample.draw(), mode, layout)


def after(write):
    def f(x, *rest):
        x = x.copy("K")
        write(x, *rest)
        return x

    return f


KEYS = {
    "integer": 7,
    "negative": -5,
    "beyond the end": 12,
    "before the start": -13,
    "traced": Given(-2),
    "traced beyond the end": Given(12),
    "slice": slice(10, 1, -3),
    "empty": slice(0),
    "everything": ...,
    "indices": Given([[11, 0], [-3, 5]]),
    "mask": np.arange(12) % 5 < 2,
    "two axes": (0, 1),
}


@both_modes
@pytest.mark.parametrize("key", KEYS)
def test_reading_flat(key, mode):
    agrees(lambda x, key: x.flat[key], A(3, 4), KEYS[key], mode=mode)


@both_modes
@pytest.mark.parametrize("key", KEYS)
def test_writing_flat(key, mode):
    write = after(lambda x, key, value: x.flat.__setitem__(key, value))
    for value in [A()] if key.startswith(("integer", "negative", "traced")) else [A(), A(3)]:
        agrees(write, A(3, 4), KEYS[key], value, mode=mode)


def add_to_diagonal(x, jitter):
    x.flat[:: len(x) + 1] += jitter


def assign_flat(x, values):
    x.flat = values


def clear_negatives(x):
    x.flat[x.ravel() < 0] = 0


def write_through_view(x):
    x.view()[0] = 1


USES = {
    "flat increment": (after(add_to_diagonal), A(3, 3), A()),
    "flat assigned": (after(assign_flat), A(3, 3), A(2)),
    "flat from flat": (after(lambda x, y: assign_flat(x, y.flat)), A(2, 3), A(3, 2)),
    "flat under a traced mask": (after(clear_negatives), A(3, 4)),
    "flat iterated": (lambda x: (sum(x.flat), next(x.flat), len(x.flat), x.flat.copy()), A(2, 3)),
    "flat compared": (lambda x: (x.flat > 0, x.flat == x.T.flat), A(3, 3)),
    "view": (after(write_through_view), A(3, 2)),
    "view of the same dtype": (lambda x: (x.view(float), x.view(np.ndarray)), A(3, 2)),
    "put": (after(lambda x, v: x.put([0, 4], v)), A(3, 2), A(2)),
    "compress": (lambda x: x.compress([True, False, True], axis=0), A(3, 2)),
    "choose": (lambda i, x: i.choose(x), Given([1, 0, 1]), A(2, 3)),
    "sort": (after(lambda x: x[1:].sort(0)), A(4, 3)),
    "sort without an axis": (after(lambda x: x.sort(None)), A(2, 3)),
    "partition": (lambda x: after(lambda y: y.partition(2))(x)[:, 2], A(2, 5)),
    "argpartition": (lambda x: x.argpartition(2)[:, 2], A(2, 5)),
    "searchsorted": (lambda x, v: x.searchsorted(v, side="right"), Given([-1.0, 0.0, 1.0]), A(4)),
    "imag": (lambda x: x.imag, A(2, 3)),
}


@both_modes
@pytest.mark.parametrize("use", USES)
def test_methods(use, mode):
    agrees(*USES[use], mode=mode)


@pytest.mark.parametrize("use", ["flat increment", "flat assigned", "put", "sort", "partition"])
def test_derivatives_of_writes(use):
    f, *operands = USES[use]
    nt.check_grads(f, [np.array(x, order="F") for x in call(*operands).draw()], order=2)


def test_sorting_in_place_spoils_nothing_that_backward_needs():
    x = nt.tensor([3.0, 1.0, 2.0], requires_grad=True)
    y = x + 0
    y.sort()
    (y * [1, 10, 100]).sum().backward()
    assert x.grad.tolist() == [100, 1, 10]


@pytest.mark.parametrize(
    "make", [lambda x: x, np.transpose, lambda x: x[:, ::2], lambda x: x[0], lambda x: x.T + 1, np.diagonal]
)
def test_flags(make):
    ours, theirs = make(nt.tensor(np.ones((3, 4)))).flags, make(np.ones((3, 4))).flags
    assert repr(ours) == repr(theirs)
    for key in ("C", "F_CONTIGUOUS", "FNC", "FORC", "W", "CONTIGUOUS"):
        assert ours[key] == theirs[key]


def test_clearing_the_writeable_flag():
    x = nt.tensor([1.0, 2.0])
    x.setflags(write=False)
    for target in (x, x[::-1]):
        with pytest.raises(ValueError, match="read-only"):
            target[0] = 0
    x.flags.writeable = True
    x[0] = 0
    assert x.tolist() == [0, 2]
    with pytest.raises(ValueError, match="broadcast"):
        np.broadcast_to(x, (2, 2)).flags.writeable = True


def test_a_view_cannot_reinterpret_bits():
    with pytest.raises(nt.UnsupportedError, match="another dtype"):
        nt.tensor([1.0]).view(np.int64)


def reshaped_in_place(x):
    y = x * x
    alias, row = y, y[:3]
    y.shape = (-1, 3)
    row[0] = 5
    return np.sum(alias[:, 0] * [1, 10])


@pytest.mark.parametrize("wrap", [lambda f: f, nt.jit])
def test_assigning_shape(wrap):
    x = np.arange(6.0)
    value, gradient = wrap(nt.value_and_grad(reshaped_in_place))(x)
    assert (value, gradient.tolist()) == (reshaped_in_place(x), [0, 0, 0, 60, 0, 0])


def test_shapes_that_cannot_be_assigned(uncompiled):
    def assigning(shape, make=lambda x: x):
        return lambda x: setattr(make(x), "shape", shape)

    x = np.ones((2, 3))
    with pytest.raises(ValueError, match="cannot reshape"):
        nt.vjp(assigning(5), x)
    with pytest.raises(AttributeError, match="Incompatible shape"):
        nt.vjp(assigning(6, np.transpose), x)
    for refused in (lambda: nt.trace(assigning(6), x), lambda: assigning(6)(nt.tensor(x))):
        with pytest.raises(nt.UnsupportedError, match=r"x\.reshape"):
            refused()
    nt.jit(assigning(6))(x)
    assert x.shape == (6,)
    assert "x.reshape" in uncompiled[0]


def test_rounding_a_scalar_to_an_int_cuts_no_gradient():
    assert nt.grad(lambda x: x * (math.floor(x) + 10 * math.ceil(x) + 100 * math.trunc(x)))(-2.5) == -223


@both_modes
@pytest.mark.parametrize("maker", [np.r_, np.c_])
def test_concatenating_subscripts(maker, mode):
    def joined(*key):
        return concatenate_subscript(maker, key) if any(isinstance(x, nt.Tensor) for x in key) else maker[key]

    agrees(lambda x, y: joined(x, y, np.s_[0:1:3j]), A(3), A(3), mode=mode)
    agrees(lambda x, y: joined(1.5, x, y), A(1, dtype=np.float32), A(dtype=np.float32), mode=mode)
    agrees(lambda x, y: joined("0,2,0", x, y), A(2), A(3, 1), mode=mode)


@pytest.mark.parametrize("run", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_is_integer(run):
    slope = run(nt.grad(lambda x: 2 * x if x.is_integer() else 3 * x))
    assert [slope(x) for x in (4.0, 4.5, math.inf, math.nan)] == [2, 3, 3, 3]


@pytest.mark.parametrize("method", ["hex", "as_integer_ratio"])
def test_the_exact_forms_of_a_float(method):
    assert getattr(nt.tensor([0.75])[0], method)() == getattr(0.75, method)()
    with pytest.raises(nt.TraceEscapeError, match=method):
        nt.grad(lambda x: x * len(getattr(x, method)()))(0.75)


@both_modes
@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.5.0", reason="NumPy refuses these")
@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")
def test_cross_products_in_a_plane(mode):
    agrees(
        lambda a, b: (np.cross(a, b[:2]), np.cross(a, b), np.cross(b, a.T, axisb=0, axisc=0)), A(4, 2), A(3), mode=mode
    )
