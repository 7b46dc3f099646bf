"""The records and the manual keep up with what is registered."""

from tests.support.ops.harness import each
from tests.support.ops.records import RECORDS
from tests.support.ops.records.special_functions import EVALUATED
from tools import list_functions


def test_every_function_has_one_record():
    registered = list_functions.supported()
    assert sorted(x.function.__name__ for x in RECORDS + EVALUATED) == sorted(key.__name__ for key in registered)


@each(RECORDS)
def test_the_typical_sample_is_valid(record):
    """The suites accept any error that NumPy also raises, so a mistaken sample would test nothing."""
    sample = record.samples[0]
    assert record.bound(sample)(*sample.draw(record.dtype)) is not None


def test_the_manual_is_current():
    assert list_functions.PAGE.read_text() == list_functions.page(), "run python tools/list_functions.py"
