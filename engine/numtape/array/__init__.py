"""`Tensor`, and the NumPy and SciPy functions that reach it through NumPy's own dispatch.

These names are what most of numtape knows of it. Nothing outside this package touches a Tensor's private fields.
"""

from numtape.array.tensor import Scalar, Tensor

# isort: split
from numtape.array.base import DTYPES, holds_complex, is_complex
from numtape.array.convert import as_tensor, cell_of, compute, holds_tensor, new_array, new_result
from numtape.array.internal import (
    ObservedTensor,
    awaits_values,
    initializer_of,
    is_detached,
    is_same_view,
    is_weak,
    is_whole,
    mark_read_only,
    mark_weak,
    may_overlap,
    printed_data,
    python_kind,
    read_only_reason,
    selection_of,
    storage_of,
    store_grad,
    stored_form,
    stored_grad,
    view_layout,
    weak_flag,
)
from numtape.array.lengths import dims_of, is_dynamic
from numtape.array.parameter import Parameter
