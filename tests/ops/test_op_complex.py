"""A function whose entry has a complex version takes its record's samples as complex numbers too."""

import contextlib
import itertools
import warnings

import numpy as np
import pytest

import numtape as nt
from numtape.array.registry import entry_of
from tests.support.complex.harness import assert_close
from tests.support.ops.harness import each, leaves, plain, run
from tests.support.ops.records import RECORDS
from tests.support.ops.records.record import keywords

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "error::numpy.exceptions.ComplexWarning")

COMPLEX = [record for record in RECORDS if entry_of(record.function).complex is not None]
#: These refuse some of their options for complex values.
PARTIAL = (np.average, np.pad, np.linalg.svd)


def samples(record):
    """Those that NumPy takes with complex operands, without discarding an imaginary part."""
    for sample in record.samples:
        try:
            record.bound(sample)(*sample.draw(complex))
        except (TypeError, ValueError, IndexError, np.exceptions.ComplexWarning):
            continue
        yield sample


@contextlib.contextmanager
def allowing_refusal(record):
    """`jit` leaves to Python what is refused."""
    if record.function not in PARTIAL:
        yield
        return
    with contextlib.suppress(nt.UnsupportedError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "jit runs .* in Python")
        yield


def is_inexact(value):
    return isinstance(value, np.ndarray | np.generic | nt.Tensor) and value.dtype.kind in "fc"


def check_values(record, sample, mode):
    f = record.bound(sample)
    with allowing_refusal(record):
        found, expected = run(f, sample.draw(complex), mode), f(*sample.draw(complex))
        for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
            if is_inexact(theirs):
                assert_close(ours, theirs)
            else:
                np.testing.assert_equal(plain(ours) if isinstance(ours, nt.Tensor) else ours, theirs, repr(sample))


def check_derivatives(record, sample):
    operands = sample.draw(complex)
    point = list(filter(is_inexact, operands))

    def f(*point):
        given = iter(point)
        result = record.bound(sample)(*[next(given) if is_inexact(x) else x for x in operands])
        return list(filter(is_inexact, leaves(result)))

    if point and f(*point):
        with allowing_refusal(record):
            nt.check_grads(f, point, order=1)


@each(COMPLEX)
def test_values(record):
    for sample in samples(record):
        check_values(record, sample, "eager")


@each(COMPLEX)
def test_the_typical_sample_compiled_and_differentiated(record):
    for sample in itertools.islice(samples(record), 1):
        check_values(record, sample, "jit")
        check_derivatives(record, sample)


@each([record for record in COMPLEX if 0 in keywords(record.function)])
def test_arguments_by_keyword(record):
    for sample in itertools.islice(samples(record), 1):
        check_values(record.by_keyword(), sample, "jit")
