"""CPython's C API, through ctypes."""

import ctypes
from typing import Any


def python_api(name: str, result: Any, *parameters: Any) -> Any:
    """One of its functions, with a prototype of its own instead of the one that all of ctypes shares."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def capsule_address(capsule: object) -> int:
    name = python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)(capsule)
    address: int = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(capsule, name)
    return address
