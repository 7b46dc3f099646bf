"""The options of the numerical functions, compiled."""

import pytest

from tests.support.ops.derivatives import check_compiled, first_derivatives, has_derivative
from tests.support.ops.numerical_uses import USES, check_values, record_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]


@pytest.mark.parametrize("use", USES)
def test_uses(use):
    check_values(use, "jit")
    record = record_of(use)
    if has_derivative(record, record.samples[0]):
        check_compiled(record, record.samples[0], first_derivatives)
