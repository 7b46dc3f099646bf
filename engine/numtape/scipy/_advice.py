"""What to tell a user whose Tensor reached a function of SciPy's that converts it to a plain array."""

import sys
import traceback
from types import FrameType, FunctionType
from typing import Any

from numtape.array.escape import ADVISERS, OWN_RULE
from numtape.array.registry import resolve


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _entry() -> FrameType | None:
    """The frame by which the user's innermost code entered SciPy."""
    entry = None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if _package(frame) not in ("numtape", "numpy", "scipy"):
            break
        if _package(frame) == "scipy":
            entry = frame
        elif entry is not None and _package(frame) == "numtape":
            break  # a transform called it, and any SciPy further out is only the optimizer that runs that
    return entry


def _identify(frame: FrameType) -> tuple[str, list[str]]:
    """The subpackage that a frame belongs to, and the path to its function from there."""
    module, name = frame.f_globals["__name__"], frame.f_code.co_name
    # A decorator's wrapper holds the function that the user named.
    held = [frame.f_locals.get(variable) for variable in frame.f_code.co_freevars]
    if wrapped := next((x for x in held if isinstance(x, FunctionType)), None):
        module, name = wrapped.__module__, wrapped.__name__
    part, owner = module.partition("._")[0].removeprefix("scipy."), frame.f_locals.get("self")
    if part == "sparse" and name in ("dot", "__matmul__", "__rmatmul__", "__mul__", "__rmul__"):
        return part, ["matmul"]
    if part == "stats" and owner is not None:
        family = type(getattr(owner, "dist", owner)).__name__.rpartition("_")[0]
        return part, [family] if name == "__call__" else [family, name]
    return part, [name if owner is None else type(owner).__name__]


def _has_version(part: str, name: str, method: str | None = None) -> bool:
    module: Any = sys.modules["numtape.scipy"]
    for step in part.split("."):
        module = getattr(module, step, None)
    if module is None or name not in module.__all__:
        return False
    return method is None or hasattr(getattr(module, name), method)


def _advise() -> str | None:
    if (frame := _entry()) is None:
        return None
    part, path = _identify(frame)
    name = ".".join([part, *path])
    if _has_version(part, *path):
        return f"SciPy converts its arguments. Call numtape.scipy.{name} instead."
    if resolve(getattr(sys.modules.get(f"scipy.{part}"), path[0], None)).solver:
        return f"numtape takes over scipy.{name} in a function whose source it can read, under nt.jit or a transform."
    return f"SciPy converts its arguments, and numtape has no version of scipy.{name}. {OWN_RULE}"


ADVISERS.append(_advise)
