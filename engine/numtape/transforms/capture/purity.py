"""Which library calls only compute a result, and which write into an array or draw random numbers."""

import builtins
import functools
import inspect
from typing import Any

import numpy as np

from numtape.transforms.capture.outside import CONTAINERS, IMMUTABLE

_PURE_MODULES = (
    *("math", "cmath", "operator", "_operator", "itertools", "functools", "_functools", "copy", "typing"),
    *("collections", "types", "dataclasses", "numpy", "scipy"),
)
_IMPURE_PARTS = ("numpy.random", "numpy.testing", "scipy.io", "scipy.linalg.blas", "scipy.linalg.lapack")
_IMPURE_NAMES = (
    *("print", "input", "open", "exec", "eval", "breakpoint", "setattr", "delattr", "setitem", "delitem", "call"),
    *("save", "savez", "savez_compressed", "savetxt", "load", "loadtxt", "genfromtxt", "fromfile", "memmap"),
    *("seterr", "seterrcall", "set_printoptions", "nditer", "tofile", "dump", "resize", "setflags", "setfield"),
    *("byteswap", "iadd", "isub", "imul", "itruediv", "iconcat", "id", "hash"),
)
MUTATORS = (
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault", "sort", "reverse"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear", "rotate", "move_to_end"),
)
_READERS = ("get", "keys", "values", "items", "index", "count", "copy", "_replace", "_asdict", "__getitem__")

#: These write into their first argument.
WRITERS = (np.copyto, np.put, np.put_along_axis, np.putmask, np.place, np.fill_diagonal)
WRITING_METHODS = ("fill", "sort", "partition", "put", "__setitem__", "__iadd__", "__isub__", "__imul__")


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def is_pure(function: Any, kwargs: dict[str, Any]) -> bool:
    """Whether the call changes nothing, once any array that it writes has been adopted."""
    name, owner = name_of(function), getattr(function, "__self__", None)
    if isinstance(owner, BaseException) or (isinstance(function, type) and issubclass(function, BaseException)):
        return True
    if (name in _IMPURE_NAMES and function is not np.resize) or any(kwargs[x] for x in kwargs if "overwrite" in x):
        return False
    if isinstance(function, np.ufunc) or isinstance(owner, (np.ufunc, np.ndarray, frozenset, *IMMUTABLE[:-2])):
        return True
    if isinstance(owner, CONTAINERS):
        return name in _READERS
    if owner is builtins or getattr(builtins, name, None) is function:
        return True
    is_method = owner is not None and not inspect.ismodule(owner) and not isinstance(owner, type)
    module = str((type(owner) if is_method else function).__module__ if hasattr(function, "__module__") else "")
    if is_method and module.startswith("scipy.sparse"):
        return name in ("dot", "toarray", "diagonal", "transpose", "sum", "tocsr", "tocsc", "tocoo")
    is_known = module.partition(".")[0] in _PURE_MODULES and not module.startswith(_IMPURE_PARTS)
    return is_known and not (is_method and name in MUTATORS)


def calls_back(function: Any) -> bool:
    """Whether it does nothing with a function among its arguments but call it."""
    package = str(getattr(function, "__module__", None)).partition(".")[0]
    is_known = any(function is x for x in (map, filter, sorted, min, max, functools.reduce))
    return is_known or package == "itertools" or (package in ("numpy", "scipy") and not isinstance(function, type))


def is_inspection(function: Any) -> bool:
    """These look at what their arguments are, and not at what they hold."""
    return id(function) in map(id, (isinstance, issubclass, type, id, callable, hasattr, np.random.default_rng))
