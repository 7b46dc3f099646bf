"""numtape's own errors. Each says what happened, where in the user's code, and what to do."""

from __future__ import annotations

import linecache
import os
import sys
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Literal, TypeAlias

#: A place in the user's code: the function and the offset of an instruction in it. Every recorded
#: op has one, so finding the line is left until somebody asks.
Place: TypeAlias = tuple[CodeType, int]


@dataclass(eq=False)
class Provenance:
    """A site that says more about a node than its place. It follows the node through every rewrite."""

    place: Place | None


@dataclass(eq=False)
class Derived(Provenance):
    """The site of a node that a derivative wrote. Its place is that of the forward op."""

    #: The name of the forward op, which is empty if that is not known, or for a seed its label.
    name: str
    order: int = 1
    #: A "result" is an adjoint or a tangent. A "step" only leads to one, and may be infinite where that is not.
    role: Literal["seed", "step", "result"] = "step"


Site: TypeAlias = Place | Provenance

#: These packages are never the user's code, wherever they are installed.
LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "pandas", "xarray", "matplotlib", "sklearn", "torch", "jax")
OWN_PACKAGES = ("numtape", "numtape_kernels")
_STANDARD_FILES = ("<frozen ", os.path.dirname(linecache.__file__) + os.sep)


class Error(Exception):
    """The base of numtape's own errors."""


class TraceEscapeError(Error):
    """A value that is being differentiated or traced was about to become a plain one."""


class UnsupportedError(Error):
    """numtape cannot do this yet."""


class NeedsPython(UnsupportedError):
    """Compiled code cannot do this as Python does. `jit` then runs the call uncompiled, and anything else refuses."""

    #: Whether it lies under a traced condition.
    is_guarded = False

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.site = user_site()


class UnsupportedAttributeError(UnsupportedError, AttributeError):
    """NumPy or SciPy has this attribute, and numtape does not. `hasattr` must stay quiet."""


class NoVersionError(UnsupportedError):
    """numtape has no version of a function of NumPy's that takes this call."""

    function: object = None


class TracedShapeError(UnsupportedError):
    """This needs the shape of an array whose length is traced."""


class UnsupportedTypeError(UnsupportedError, TypeError):
    """A library has raised TypeError for a Tensor."""


class UnsupportedIndexError(NeedsPython, IndexError):
    """NumPy takes this subscript, but compiled code cannot, as it finds when it runs."""


class InplaceError(Error):
    """A write would make a gradient wrong."""


class DeviceError(Error):
    """A device is missing or out of memory, or Tensors on two devices met."""


class AnomalyError(Error, FloatingPointError):
    """An op gave a NaN or an infinity inside `detect_anomaly`."""


class StateError(Error, ValueError):
    """A saved file is damaged, or a state does not fit the model or the optimizer that it is loaded into."""


class ReplicaMismatchError(Error):
    """The ranks of a `DataParallel` job hold different models, or are doing different things."""


class OutOfMemoryError(MemoryError):
    """A MemoryError that has the user's line and a remedy."""


def is_library(module: str, file: str) -> bool:
    """Whether this module is Python's, or one of the `LIBRARIES`. A user's own `random.py` is neither."""
    package = module.partition(".")[0]
    return package in LIBRARIES or (package in sys.stdlib_module_names and file.startswith(_STANDARD_FILES))


#: By the name of a file. Every op asks about every frame above it.
_IS_PASSED_OVER: dict[str, bool] = {}


def _is_passed_over(frame: FrameType) -> bool:
    file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
    is_theirs = module.partition(".")[0] in OWN_PACKAGES or is_library(module, file)
    if file != "<string>":  # anyone's `exec` makes that name
        _IS_PASSED_OVER[file] = is_theirs
    return is_theirs


def user_site(own_frames: int = 0) -> Place:
    """The innermost running code that belongs neither to numtape nor to a library.

    To look at a frame, Python must first make an object of it. So a caller may say how many are surely numtape's.
    """
    frame = sys._getframe(1 + own_frames)
    while True:
        try:
            is_passed_over = _IS_PASSED_OVER[frame.f_code.co_filename]
        except KeyError:
            is_passed_over = _is_passed_over(frame)
        if not is_passed_over or (caller := frame.f_back) is None:
            return frame.f_code, frame.f_lasti
        frame = caller


def place_of(site: Site | None) -> Place | None:
    return site.place if isinstance(site, Provenance) else site


def line_of(place: Place) -> tuple[str, int]:
    code, offset = place
    line = next((n for start, end, n in code.co_lines() if n and start <= offset < end), code.co_firstlineno)
    return code.co_filename, line


def describe(site: Site | None) -> str:
    """`file:line`, with the source where it can be read."""
    if (place := place_of(site)) is None:
        return "an unknown line"
    file, line = line_of(place)
    source = linecache.getline(file, line).strip()
    return f"{file}:{line}" + (f": {source}" if source else "")


def message(what: str, remedy: str = "", site: Site | None = None) -> str:
    """The text of an error at `site`, by default the user's current line."""
    place = f"\n  at {describe(site or user_site())}"
    # An eager op that runs as compiled code has named the place already.
    return what.removesuffix(place) + place + (f"\n{remedy}" if remedy else "")


def unsupported(what: str, remedy: str = "") -> UnsupportedError:
    return UnsupportedError(message(f"numtape does not support {what}.", remedy))


def needs_python(what: str, remedy: str = "") -> NeedsPython:
    return NeedsPython(message(f"compiled code does not support {what}.", remedy))


def out_of_memory(cause: MemoryError | str) -> OutOfMemoryError:
    if isinstance(cause, OutOfMemoryError):
        return cause
    remedy = (
        "Check for shapes that broadcast by mistake, or work in batches. jit does not store what a reduction "
        "consumes, hvp forms no Hessian, and checkpoint makes a gradient keep less."
    )
    return OutOfMemoryError(message(str(cause) or "out of memory", remedy))
