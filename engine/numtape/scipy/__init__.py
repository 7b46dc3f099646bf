"""SciPy's functions for Tensors, under SciPy's names. Each module is imported when it is first used.

Inside a transform, SciPy's own names lead here. Code on bare Tensors names these modules itself.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from numtape.scipy import _advice  # noqa: F401 (it registers itself)

if TYPE_CHECKING:
    from numtape.scipy import fft, integrate, linalg, sparse, special, stats

__all__ = ["fft", "integrate", "linalg", "sparse", "special", "stats"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
