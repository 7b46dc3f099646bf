"""`scipy.special`, without the wrappers that `SCIPY_ARRAY_API=1` puts around its ufuncs. A Tensor meets the ufuncs."""

from typing import Any

import numpy as np
from scipy import special


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # such as `__path__`, which an import asks for
        raise AttributeError(name)
    function = getattr(special, name)
    return inner if isinstance(inner := getattr(function, "__wrapped__", None), np.ufunc) else function
