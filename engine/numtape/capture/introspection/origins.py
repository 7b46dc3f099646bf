"""Whose code a function is. The user's is rewritten, and a library's is called as it is."""

import enum
import functools
import os
import site
import sys
from types import FunctionType
from typing import Any

from numtape.capture.trace_local import TraceLocal
from numtape.errors import OWN_PACKAGES, is_library

#: The module that rewritten code calls, and that imports all the others.
HOOKS = "numtape.capture.hooks"
#: These libraries are built of objects, and so are followed as a whole, as an installed package is. But that begins
#: only when they are handed a traced value, also under `jit`.
FOLLOWED_WHOLE = ("numpy.polynomial", "sklearn")
#: These of numtape's modules are rewritten as the user's are, since they read the user's objects or call their code.
_REWRITTEN = (
    *("numtape.nn.layers", "numtape.optim.rules", "numtape.capture.overrides.vectorize"),
    *("numtape.array.subclasses.masked", "numtape.array.subclasses.matrix"),
)
_HEAP_TYPE = 1 << 9


class Origin(enum.Enum):
    USER = enum.auto()
    #: Code in `site-packages`, which counts as the user's once a transform has had to follow it.
    INSTALLED = enum.auto()
    LIBRARY = enum.auto()
    NUMTAPE = enum.auto()


class _Followed(TraceLocal):
    def __init__(self) -> None:
        #: The installed packages whose code is being followed.
        self.packages: set[str] = set()


followed = _Followed()


@functools.lru_cache(maxsize=4096)
def _locate(module: str, file: str) -> tuple[Origin, str]:
    """The origin of a module's code, and its package."""
    package = module.partition(".")[0]
    if package in OWN_PACKAGES:
        return Origin.USER if module in _REWRITTEN else Origin.NUMTAPE, package
    if whole := next((x for x in FOLLOWED_WHOLE if f"{module}.".startswith(f"{x}.")), None):
        return Origin.INSTALLED, whole
    if is_library(module, file):
        return Origin.LIBRARY, package
    folders = tuple(folder + os.sep for folder in (*site.getsitepackages(), site.getusersitepackages()))
    return Origin.INSTALLED if file.startswith(folders) else Origin.USER, package


def _located(thing: Any) -> tuple[Origin, str]:
    if isinstance(thing, FunctionType):
        return _locate(str(thing.__globals__.get("__name__")), thing.__code__.co_filename)
    if isinstance(thing, type):
        if not thing.__flags__ & _HEAP_TYPE:  # it was written in C
            return Origin.LIBRARY, ""
        thing = sys.modules.get(thing.__module__)
    if thing is None:
        return Origin.USER, ""
    if thing.__name__ in sys.builtin_module_names:
        return Origin.LIBRARY, ""
    return _locate(thing.__name__, vars(thing).get("__file__") or "")


def origin(thing: object) -> Origin:
    """Of a function, a class or a module."""
    found, package = _located(thing)
    return Origin.USER if found is Origin.INSTALLED and package in followed.packages else found


def package_of(thing: object) -> str:
    return _located(thing)[1]


def is_users(thing: object) -> bool:
    return origin(thing) is Origin.USER


def is_users_object(value: object) -> bool:
    """A namespace, such as that of `argparse`, holds only what the user put there."""
    return is_users(type(value)) or type(value).__name__ in ("Namespace", "SimpleNamespace")


def is_defined_by_hooks(function: FunctionType) -> bool:
    """Whether its `def` or `lambda` stands in rewritten code, so that it may close over traced values."""
    constants = function.__code__.co_consts
    return bool(constants) and constants[-1] is sys.modules[HOOKS]


def enter_package(thing: object) -> None:
    if origin(thing) is Origin.INSTALLED:
        followed.packages.add(package_of(thing))


def users_method(value: object, name: str) -> FunctionType | None:
    """A special method that the user wrote for this value's class."""
    method = getattr(type(value), name, None)
    return method if type(method) is FunctionType and is_users(method) else None


def python_function(function: object) -> Any:
    """The function under `numba.njit`, or None."""
    return getattr(function, "py_func", None) if type(function).__module__.startswith("numba.") else None
