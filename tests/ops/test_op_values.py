"""Every record's values, shapes, dtypes and errors are NumPy's."""

import numpy as np
import pytest

import numtape as nt
from tests.support.ops.harness import DTYPES, LAYOUTS, assert_beyond_kernels, both_modes, check, each
from tests.support.ops.records import RECORDS
from tests.support.ops.records.record import A, Given, call, keywords

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ELEMENTWISE = [x for x in RECORDS if isinstance(x.function, np.ufunc) and x.function.signature is None]


def affordable(variations, mode):
    """Compiling takes too long to try them all. test_op_variations.py compiles more."""
    return variations[:1] if mode == "jit" else variations


@both_modes
@each(RECORDS)
def test_samples(record, mode):
    for sample in record.samples:
        check(record, sample, sample.draw(record.dtype), mode)


@both_modes
@each([record.by_keyword() for record in RECORDS if 0 in keywords(record.function)])
def test_arguments_by_keyword(record, mode):
    for sample in affordable(record.samples, mode):
        check(record, sample, sample.draw(record.dtype), mode)


@both_modes
@each(RECORDS)
def test_dtypes(record, mode):
    for sample in affordable(record.samples, mode):
        for dtype in affordable(DTYPES, mode):
            check(record, sample, sample.draw(dtype), mode)


@both_modes
@each(RECORDS)
def test_layouts(record, mode):
    for sample in affordable(record.samples, mode):
        for layout in affordable([*LAYOUTS.values()], mode):
            check(record, sample, sample.draw(record.dtype), mode, layout)


@both_modes
@each([record for record in RECORDS if record.large])
def test_large(record, mode):
    check(record, record.large, record.large.draw(record.dtype), mode)


MIXED = [
    call(A(5, dtype=np.float32), 1.5),
    call(Given(1.5), A(5, dtype=np.float32)),
    call(A(5, dtype=np.int32), Given(1.5)),
    call(3, A(5, dtype=np.uint8)),
    call(A(5, dtype=np.uint8), 300),
    call(A(5, dtype=np.int32), True),
    call(A(5, dtype=np.float32), np.float64(1.5)),
    call(A(5, dtype=np.float32), A(5, dtype=np.int32)),
    call(A(5, dtype=np.uint32), A(dtype=np.int8, within=(0, 5))),
]


@both_modes
@each([record for record in ELEMENTWISE if record.function.nin == 2])
def test_promotion(record, mode):
    for sample in MIXED:
        check(record, sample, sample.draw(), mode)


def special_values(dtype):
    if np.dtype(dtype).kind == "f":
        limits = np.finfo(dtype)
        sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2.5, 3, 1e20, limits.max, np.inf], dtype)
        return np.array([*sizes, *-sizes, np.nan], dtype)
    limits = np.iinfo(dtype)
    numbers = [limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 7, limits.bits - 1, limits.bits, limits.max]
    return np.array([n for n in numbers if n >= limits.min], dtype)


@each(ELEMENTWISE)
def test_special_values_in_kernels(record):
    has_integer_loop = any(types[0] in "lq" for types in record.function.types)
    for dtype in [np.float32, np.float64, *([np.int8, np.int64, np.uint64] if has_integer_loop else [])]:
        operands = np.meshgrid(*[special_values(dtype)] * record.function.nin)
        trusted = ~record.disputed(*operands) if record.disputed else np.full(operands[0].shape, True)
        check(record, record.samples[0], [operand[trusted] for operand in operands], "jit")


@both_modes
@each([record for record in RECORDS if record not in ELEMENTWISE])
def test_infinities_and_nan(record, mode):
    for sample in affordable(record.samples, mode):
        operands = sample.draw()
        if (first := next((x for x in operands if np.size(x) > 4 and x.dtype.kind == "f"), None)) is not None:
            first.flat[[0, 1, 3, -1]] = np.inf, -0.0, np.nan, -np.inf
        check(record, sample, operands, mode)


@both_modes
@each([record for record in RECORDS if record.bad])
def test_bad_calls(record, mode):
    for sample in record.bad:
        operands = sample.draw(record.dtype)
        with pytest.raises((TypeError, ValueError, IndexError, ZeroDivisionError)):
            record.bound(sample)(*operands)
        check(record, sample, operands, mode)


@each([record for record in RECORDS if record.unsupported])
def test_unsupported_options_are_left_to_numpy_by_jit_and_refused_by_a_derivative(record):
    for sample in record.unsupported:
        f, operands = record.bound(sample), sample.draw()
        assert_beyond_kernels(f, operands)
        with pytest.raises(nt.UnsupportedError):
            nt.vjp(f, *operands)
