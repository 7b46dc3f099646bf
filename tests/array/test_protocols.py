"""Operators, a ufunc's keywords and methods, and the methods of arrays."""

import operator

import numpy as np
import pytest

import numtape as nt
from tests.support.like_python import assert_jit_is_python
from tests.support.ops.harness import both_modes, check
from tests.support.ops.records.record import SUMMED, A, Given, Record, call

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
LOGIC = ["and_", "or_", "xor", "lshift", "rshift", "eq", "ne", "lt", "le", "gt", "ge"]


def agrees(f, *operands, mode, ulps=4):
    sample = call(*operands)
    check(Record(f, [sample], ulps=ulps), sample, sample.draw(), mode)


@both_modes
@pytest.mark.parametrize("name", ARITHMETIC + LOGIC)
def test_operators(name, mode):
    for left, right in [(A(3), A(3)), (2, A(3, dtype=np.uint8)), (A(3, dtype=bool), 2), (np.arange(3), A(dtype=int))]:
        agrees(getattr(operator, name), left, right, mode=mode)


@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_on_python_floats_stays_weak(name):
    agrees(lambda x, a: x * getattr(operator, name)(-a, 2), A(3, dtype=np.float32), Given(1.5), mode="jit")


@pytest.mark.parametrize("function", [np.negative, np.sum, np.prod, np.mean, np.round, np.real, np.linalg.norm])
def test_a_function_of_a_python_float(function):
    agrees(lambda x, a: x * function(a), A(3, dtype=np.float32), Given(1.5), mode="jit")


@both_modes
@pytest.mark.parametrize("compare", [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal])
def test_integers_compare_exactly(compare, mode):
    signed, unsigned = np.array([[-1], [0], [2**63 - 1]]), np.array([0, 2**63 - 1, 2**63, 2**64 - 1], np.uint64)
    for left, right in [(Given(signed), Given(unsigned)), (Given(unsigned), Given(signed))]:
        agrees(compare, left, right, mode=mode)
    for number in (-1, 2**63, 2**70, -(2**70)):
        agrees(compare, Given(unsigned), number, mode=mode)
        agrees(compare, number, Given(signed), mode=mode)


MASK = A(4, dtype=bool)
USES = {
    "out": (lambda x, y: np.add(x, y, out=x.copy()), A(3, 4), A(4)),
    "out broadcasts": (lambda x, y: np.exp(y, out=x.copy()), A(3, 4), A(4)),
    "out narrows": (lambda x, y: np.hypot(y, y, out=x.copy()), A(4, dtype=np.float32), A(4)),
    "out too small": (lambda x, y: np.add(x, y, out=y.copy()), A(3, 4), A(4)),
    "out of another kind": (lambda x, y: np.add(x, y, out=x.copy()), A(4, dtype=int), A(4)),
    "out of a function": (lambda x, y: np.clip(x, 0, 1, out=y.copy()), A(4), A(4)),
    "out of a reduction": (lambda x, y: np.prod(x, 0, out=y.copy()), A(3, 4), A(4)),
    "out by position": (lambda x, y: np.sum(x, 0, None, y.copy(), False, 2), A(3, 4), A(4)),
    "positions past out": (lambda x: (np.std(x, 0, None, None, 1), x.max(0, None, True)), A(3, 4)),
    "vecdot along an axis": (lambda x, y: np.vecdot(x, y, axis=0), A(3, 4), A(3)),
    "where": (lambda x: np.log(x, out=x.copy(), where=x > 0), A(3, 4)),
    "where with a number": (lambda x, mask: np.divide(1.5, x, out=x.copy(), where=mask), A(4, dtype=np.float32), MASK),
    "where spares an error": (lambda x: np.power(2, x, out=x.copy(), where=x >= 0), A(9, dtype=int)),
    "where of floats": (lambda x: np.exp(x, out=x.copy(), where=x), A(4)),
    "dtype": (lambda x: np.multiply(x, x, dtype=np.float32), A(4)),
    "dtype of a composite": (lambda x: np.deg2rad(x, dtype=np.float32), A(4)),
    "dtype of a comparison": (lambda x: np.less(x, 0, dtype=bool), A(4)),
    "dtype of another kind": (lambda x: np.add(x, x, dtype=int), A(4)),
    "unsafe casting": (lambda x: np.add(x, 1.5, dtype=int, casting="unsafe"), A(4)),
    "outer": (np.subtract.outer, A(2, 3), A(4)),
    "outer with a number": (np.multiply.outer, A(2, dtype=np.float32), 1.5),
    "add.reduce": (np.add.reduce, A(3, 4)),
    "multiply.reduce": (lambda x: np.multiply.reduce(x, None, keepdims=True), A(3, 4)),
    "maximum.reduce": (lambda x: np.maximum.reduce(x, axis=1), A(3, 4)),
    "minimum.reduce": (np.minimum.reduce, A(3)),
    "logical_and.reduce": (np.logical_and.reduce, A(2, 4, dtype=bool)),
    "logical_or.reduce": (np.logical_or.reduce, A(2, 4, dtype=int)),
    "clip method": (lambda x: (x.clip(0), x.clip(max=1), x.clip(-1, 1)), A(5)),
    "reduction methods": (lambda x: (x.prod(0), x.any(), x.all(1), x.argmax(), x.argmin(0), x.trace()), A(3, 4)),
    "other methods": (lambda x: (x.round(1), x.take([2, 0], 1), x.repeat(2), x.dot(x.T)), A(3, 4)),
}


@both_modes
@pytest.mark.parametrize("use", USES)
def test_keywords_and_methods(use, mode):
    agrees(*USES[use], mode=mode, ulps=SUMMED)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.subtract.reduce(x, initial=0, where=x > 0),
        lambda x: np.bincount(x.astype(int)),
        lambda x: np.histogram(x, "auto"),
        lambda x: np.partition(x, np.argmax(x)),
        lambda x: np.add(x, x, order="F"),
        lambda x: np.gcd(x.astype(int), 2),
        lambda x: np.delete(x, np.argsort(x)[:1]),
        lambda x: np.split(x, [np.argmax(x)]),
    ],
)
def test_jit_leaves_to_python_what_trace_refuses(f, uncompiled):
    with pytest.raises(nt.UnsupportedError):
        nt.trace(f, np.arange(3.0))
    assert_jit_is_python(f, (np.arange(3.0),), (np.array([1.0, 5.0, 2.0]),))
    assert len(uncompiled) == 2
