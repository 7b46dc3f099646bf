"""What a call of a library does. Only what is listed here is taken to be harmless."""

import contextlib
import enum
import fnmatch
import functools
import inspect
import io
import os
import pickle
import random
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from numtape.capture.introspection.bytecode import mentions
from numtape.capture.introspection.objects import IMMUTABLE
from numtape.capture.introspection.origins import Origin, origin, python_function
from numtape.tape import left_to_python
from numtape.tracing.containers import CONTAINERS


class Kind(enum.Enum):
    #: The result follows from the arguments, as far as guards can see into them. A trace may keep it.
    PURE = enum.auto()
    #: It reads something hidden and changes nothing, so a guard can make the call again.
    READS = enum.auto()
    #: It changes what it is bound to, or else its first argument, and nothing more.
    CHANGES = enum.auto()
    UNKNOWN = enum.auto()


#: Their functions compute, and their objects keep all their state in attributes and buffers, except as listed below.
_PURE_MODULES = (
    *("numpy", "scipy", "pandas", "xarray", "uarray", "numtape", "builtins", "abc", "array", "bisect", "cmath"),
    *("collections", "copy", "dataclasses", "datetime", "decimal", "enum", "fractions", "functools", "hashlib"),
    *("heapq", "itertools", "json", "math", "numbers", "operator", "pathlib", "posixpath", "ntpath", "re", "zlib"),
    *("statistics", "string", "struct", "textwrap", "types", "typing", "argparse", "contextlib", "inspect", "numba"),
)
_IMPURE_PARTS = (
    *("numpy.random", "numpy.ctypeslib", "numpy.f2py", "scipy.io", "scipy.datasets", "pandas.io", "pandas.plotting"),
    *("xarray.backends", "xarray.plot", "numba.typed", "numba.experimental", "numba.cuda"),
)
#: By package, the functions and methods that do more. A `*` stands for any letters.
_EXCEPTIONS = {
    "builtins": ("print", "input", "open", "exec", "breakpoint", "id", "__import__", "globals", "help", "exit"),
    "numpy": (
        *("save*", "load*", "genfromtxt", "fromfile", "fromregex", "memmap", "open_memmap", "tofile", "dump", "flush"),
        *("set_*", "seterr*", "geterr*", "setbufsize", "get_printoptions", "printoptions", "info", "show_*"),
    ),
    "scipy": ("save_npz", "load_npz", "set_*", "seterr"),
    "pandas": (
        *("read_*", "to_csv", "to_excel", "to_pickle", "to_parquet", "to_feather", "to_hdf", "to_sql", "to_json"),
        *("to_clipboard", "to_stata", "plot", "hist", "boxplot", "info", "now", "today", "utcnow", "*_option"),
    ),
    "xarray": ("open_*", "load_*", "to_netcdf", "to_zarr"),
    "datetime": ("now", "today", "utcnow"),
    "decimal": ("getcontext", "setcontext", "localcontext"),
    "functools": ("cache_clear", "cache_info"),
    "json": ("dump", "load"),
    "operator": ("call", "methodcaller", "delitem", "iconcat", "ior", "iand", "ixor", "imod", "ifloordiv"),
    "statistics": ("samples",),
    "numba": ("set_*", "get_*"),
}
#: Of these packages, only the names given here are pure.
_ONLY = {
    "contextlib": ("contextmanager", "_GeneratorContextManager", "nullcontext", "suppress"),
    "inspect": ("signature", "bind", "apply_defaults", "is*", "getfullargspec", "getattr_static"),
    "argparse": ("Namespace",),
    "posixpath": ("join", "basename", "dirname", "split*", "normpath"),
    "ntpath": ("join", "basename", "dirname", "split*", "normpath"),
    "pathlib": ("*Path", "with_*", "joinpath", "as_posix", "relative_to"),
    "warnings": ("catch_warnings",),
    "_io": ("StringIO", "BytesIO"),
    "sys": ("exc_info", "exception", "intern"),
}
#: By package, what only reads a file, a setting, or an object whose state guards cannot see.
_READERS = {
    "numpy": ("load", "loadtxt", "genfromtxt", "fromfile", "geterr"),
    "pathlib": ("read_text", "read_bytes", "exists", "is_file", "is_dir"),
    "genericpath": ("exists", "isfile", "isdir", "getsize"),
    "configparser": ("get*", "has_*", "sections", "options"),
    "logging": ("getLogger", "isEnabledFor", "getEffectiveLevel"),
    "queue": ("qsize", "empty", "full"),
    "threading": ("is_set",),
    "sklearn": ("predict*", "transform", "inverse_transform", "decision_function", "score*", "get_params"),
}
#: The methods of Python's containers that change them and give nothing back, and so need no guard on the contents.
BLIND_CHANGES = (
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "subtract", "discard", "clear"),
    *("reverse", "rotate", "difference_update", "intersection_update", "symmetric_difference_update"),
)
_CHANGES = (
    *BLIND_CHANGES,
    *("setdefault", "sort", "pop", "popleft", "popitem", "remove", "move_to_end", "resize", "setflags", "setfield"),
    *("byteswap", "setdiag", "eliminate_zeros", "sum_duplicates", "prune", "set_*", "reset", "integrate", "step"),
    *("__set*", "__del*", "__iadd__", "__isub__", "__imul__", "__ior__", "__iand__", "__ixor__", "__init__"),
)
_CHANGE_THEIR_ARGUMENT = ("heappush*", "heappop", "heapify", "heapreplace", "insort*", "nditer")
_ROUTINES = (type, FunctionType, MethodType, BuiltinFunctionType, MethodWrapperType)

#: These write into their array.
WRITING_METHODS = ("fill", "sort", "partition", "put", "__setitem__", "__iadd__", "__isub__", "__imul__")


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def receiver_of(function: object) -> Any:
    """The object that a method is bound to. None for a function, and for a method of a class."""
    owner = getattr(function, "__self__", None)
    return None if isinstance(owner, ModuleType | type) else owner


def module_of(function: object) -> str:
    """Where it is defined, without the underscore of a part in C, as in `_operator`."""
    owner = getattr(function, "__self__", None)
    if isinstance(function, MethodType):
        module = getattr(function.__func__, "__module__", None)
    elif owner is not None and not isinstance(owner, ModuleType):
        bases = owner.__mro__ if isinstance(owner, type) else type(owner).__mro__
        module = next((base for base in bases if name_of(function) in vars(base)), bases[0]).__module__
    else:
        module = getattr(function, "__module__", None) or type(function).__module__
    module = str(module)
    return module[1:] if module[0] == "_" and module[1:] in sys.stdlib_module_names and module != "_io" else module


@functools.lru_cache(maxsize=4096)
def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def kind_of(function: object, args: tuple[Any, ...] = (), kwargs: Mapping[str, Any] | None = None) -> Kind:
    """Of a call, once any array that it writes has been adopted."""
    kwargs = kwargs or {}
    if isinstance(function, np.ufunc) or (
        isinstance(function, type) and issubclass(function, (BaseException, enum.Enum))
    ):
        return Kind.PURE
    if type(function).__module__.startswith(("numba.core.", "numba.np.")):  # it counts as the user's code without hooks
        return Kind.PURE
    if kwargs.get("inplace") or any(value for key, value in kwargs.items() if key.startswith("overwrite")):
        return Kind.CHANGES
    owner, name = receiver_of(function), name_of(function)
    if owner is not None and (found := _kind_of_method(owner, name)) is not None:
        return found
    if isinstance(function, weakref.ref):
        return Kind.READS
    if getattr(function, "__objclass__", None) is np.ndarray:  # as the code of a subclass names its methods
        return kind_by_name("numpy", name, True)
    if type(function).__module__ == "builtins" and not isinstance(function, _ROUTINES):  # as f2py makes
        return Kind.UNKNOWN
    found = kind_by_name(module_of(function), name, owner is not None)
    is_from_a_path = owner is not None or not args or isinstance(args[0], str | os.PathLike)
    return Kind.UNKNOWN if found is Kind.READS and not is_from_a_path else found


def _kind_of_method(owner: object, name: str) -> Kind | None:
    """If the class of its object decides."""
    if isinstance(owner, (np.ufunc, BaseException, frozenset, *IMMUTABLE)):
        return Kind.PURE
    if isinstance(owner, np.ndarray) and name in WRITING_METHODS:
        return Kind.PURE
    if name.startswith("set_") and type(owner).__module__.startswith(("pandas", "xarray")):  # it gives a new one
        return Kind.PURE
    if isinstance(owner, CONTAINERS):
        return Kind.CHANGES if _is_among(name, _CHANGES) else Kind.PURE
    if isinstance(owner, io.StringIO | io.BytesIO | bytearray | memoryview):
        return Kind.CHANGES
    if isinstance(owner, io.IOBase):
        return Kind.UNKNOWN
    if isinstance(owner, Iterator):
        return Kind.CHANGES
    if isinstance(owner, ContextVar) or (has_hidden_state(owner) and isinstance(owner, Mapping)):
        return Kind.READS if name in ("get", "__getitem__", "__contains__", "__len__") else None
    return None


@functools.lru_cache(maxsize=4096)
def kind_by_name(module: str, name: str, is_method: bool) -> Kind:
    package = module.partition(".")[0]
    if _is_among(name, _READERS.get(package, ())):
        return Kind.READS
    if package in _ONLY:
        return Kind.PURE if _is_among(name, _ONLY[package]) else Kind.UNKNOWN
    if not _is_pure_module(module) or _is_among(name, _EXCEPTIONS.get(package, ())):
        return Kind.UNKNOWN
    return Kind.CHANGES if _is_among(name, _CHANGES if is_method else _CHANGE_THEIR_ARGUMENT) else Kind.PURE


def _is_pure_module(module: str) -> bool:
    return module.partition(".")[0] in _PURE_MODULES and not module.startswith(_IMPURE_PARTS)


def has_hidden_state(value: object) -> bool:
    """Whether it is a library's object that can change without a guard on its attributes noticing."""
    kind = type(value)
    if origin(kind) is not Origin.LIBRARY or hasattr(kind, "__array__"):
        return False
    if isinstance(value, Mapping) and not isinstance(value, dict | MappingProxyType):  # such as an open .npz file
        return True
    return not _is_pure_module(kind.__module__.lstrip("_"))


def calls_back(function: object) -> bool:
    """Whether it does nothing with a function among its arguments but call it."""
    package = module_of(function).partition(".")[0]
    is_known = any(function is x for x in (map, filter, sorted, min, max, functools.reduce))
    is_numerical = package in ("numpy", "scipy") and not isinstance(function, type)
    is_sort = isinstance(receiver_of(function), list) and name_of(function) == "sort"
    return is_known or is_numerical or is_sort or package in ("itertools", "heapq", "bisect")


def may_change_a_list(function: object) -> bool:
    return _is_among(name_of(function), (*_CHANGE_THEIR_ARGUMENT, "shuffle"))


def is_inspection(function: object) -> bool:
    """These look at what their arguments are, and not at what they hold."""
    return id(function) in map(id, (isinstance, issubclass, type, callable, hasattr, inspect.signature))


# Random numbers, which a trace would draw once for all its calls.


GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
#: What `np.random.normal` and its kin draw from.
GLOBAL_GENERATOR: Any = np.random.normal.__self__  # type: ignore[attr-defined]
_SEEDS = ("rng", "seed", "random_state")


def refuse_a_draw(
    function: object, args: tuple[Any, ...], kwargs: dict[str, Any], is_foldable: Callable[[Any], bool]
) -> None:
    """Unless the call has a seed of its own, or a generator whose numbers the trace may keep."""
    generators = [x for x in (*args, *kwargs.values()) if isinstance(x, GENERATORS)]
    if not all(map(is_foldable, generators)) and module_of(function) != "builtins":
        raise draw_refusal(function)
    if _draws(function) and not (generators or any(type(kwargs.get(name)) is int for name in _SEEDS)):
        raise draw_refusal(function)


def _draws(function: object) -> bool:
    name, owner = name_of(function), receiver_of(function)
    if isinstance(owner, GENERATORS) or getattr(np.random, name, None) is function:
        return True
    if not module_of(function).startswith(("scipy.", "pandas.", "sklearn.")):
        return False
    return name in ("rvs", "random", "resample", "sample") or _takes_a_seed(getattr(function, "__func__", function))


def _takes_a_seed(function: object) -> bool:
    """Such a function may seed a generator of its own from the system. A constructor only keeps the seed."""
    return inspect.isroutine(function) and _has_seed_parameter(function)


@functools.lru_cache(maxsize=1024)
def _has_seed_parameter(function: Any) -> bool:
    try:
        return any(name in _SEEDS for name in inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return False


@contextlib.contextmanager
def refusing_draws(function: object) -> Iterator[None]:
    """Around a call into code without hooks, which gives itself away by moving a global generator."""
    before = np.random.get_state(legacy=False), random.getstate()
    yield
    now = np.random.get_state(legacy=False), random.getstate()
    if pickle.dumps(now[0]) != pickle.dumps(before[0]) or now[1] != before[1]:
        np.random.set_state(before[0])  # Python is about to make the same draws
        random.setstate(before[1])
        raise draw_refusal(function)


def may_draw(function: FunctionType, seen: tuple[FunctionType, ...] = ()) -> bool:
    """For one of Numba's functions, whose generator cannot be watched."""
    found = mentions(function.__code__)
    values = [function.__globals__.get(name) for name in found.variables]
    helpers = [x for x in map(python_function, values) if x is not None and x not in (function, *seen)]
    return (
        "random" in (*found.attributes, *found.variables)
        or any(callable(x) and _draws(x) for x in values)
        or any(may_draw(helper, (function, *seen)) for helper in helpers)
    )


def draw_refusal(function: object) -> Exception:
    return left_to_python(
        f"drawing random numbers, as {name_of(function)} does. They would be the same at every call and in every step",
        "Draw them outside, and pass them as an argument.",
    )
