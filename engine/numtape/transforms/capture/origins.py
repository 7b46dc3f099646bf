"""Whose code a function is. The user's is rewritten, and a library's is called as it is."""

import enum
import functools
import os
import site
import sys
import sysconfig
from types import FunctionType
from typing import Any

import numpy as np

import numtape_kernels
from numtape import errors
from numtape.transforms.capture.state import state

#: The module that rewritten code calls, and that imports all the others.
HOOKS = "numtape.transforms.capture.hooks"
#: These packages never do anything with a Tensor that a rewriting would mend.
_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "pandas", "xarray", "matplotlib", "sklearn", "torch", "jax")
#: This part of NumPy is ordinary Python that does not dispatch.
_POLYNOMIALS = os.path.join(os.path.dirname(np.__file__), "polynomial", "")
#: These of numtape's files are rewritten as the user's are, since they read the user's objects or call the user's code.
_REWRITTEN = tuple(
    os.path.join(os.path.dirname(errors.__file__), name)
    for name in ("nn/layers.py", "optim/rules.py", "transforms/capture/elementwise.py")
)


class Origin(enum.Enum):
    USER = enum.auto()
    #: Code in `site-packages`, which counts as the user's once it has been given a Tensor.
    INSTALLED = enum.auto()
    LIBRARY = enum.auto()
    NUMTAPE = enum.auto()


@functools.lru_cache(maxsize=4096)
def _locate(file: str) -> tuple[Origin, str]:
    """The origin of a file, and its top-level package if it is installed."""
    if file in _REWRITTEN:
        return Origin.USER, ""
    if file.startswith(tuple(os.path.dirname(x.__file__ or "") + os.sep for x in (errors, numtape_kernels))):
        return Origin.NUMTAPE, ""
    if file.startswith(_POLYNOMIALS):
        return Origin.INSTALLED, "numpy.polynomial"
    for folder in (*site.getsitepackages(), site.getusersitepackages()):
        if file.startswith(folder + os.sep):
            package = file[len(folder) + 1 :].partition(os.sep)[0]
            return Origin.LIBRARY if package in _LIBRARIES else Origin.INSTALLED, package
    is_standard = file.startswith(("<frozen ", sysconfig.get_path("stdlib") + os.sep))
    return Origin.LIBRARY if is_standard else Origin.USER, ""


def _file(thing: Any) -> str | None:
    if isinstance(thing, FunctionType):
        return thing.__code__.co_filename
    if isinstance(thing, type):
        if not thing.__flags__ & 1 << 9:  # it is not a heap type, and so was written in C
            return None
        thing = sys.modules.get(thing.__module__)
    if thing is None or thing.__name__ == "__main__":
        return "<main>"
    return vars(thing).get("__file__") or (None if thing.__name__ in sys.builtin_module_names else "<made>")


def origin(thing: Any) -> Origin:
    """Of a function, a class or a module."""
    if (file := _file(thing)) is None:
        return Origin.LIBRARY
    found, package = _locate(file)
    return Origin.USER if found is Origin.INSTALLED and package in state.packages else found


def is_users(thing: Any) -> bool:
    return origin(thing) is Origin.USER


def is_users_object(value: Any) -> bool:
    """A namespace, such as that of `argparse`, holds only what the user put there."""
    return is_users(type(value)) or type(value).__name__ in ("Namespace", "SimpleNamespace")


def is_defined_by_hooks(function: FunctionType) -> bool:
    """Whether its `def` or `lambda` stands in rewritten code, so that it may close over traced values."""
    constants = function.__code__.co_consts
    return bool(constants) and constants[-1] is sys.modules[HOOKS]


def enter_package(thing: Any) -> None:
    if origin(thing) is Origin.INSTALLED:
        state.packages[_locate(_file(thing) or "")[1]] = None


def users_method(value: Any, name: str) -> FunctionType | None:
    """A special method that the user wrote for this value's class."""
    method = getattr(type(value), name, None)
    return method if type(method) is FunctionType and is_users(method) else None


def python_function(function: Any) -> Any:
    """The function under `numba.njit`, or None."""
    return getattr(function, "py_func", None) if type(function).__module__.startswith("numba.") else None
