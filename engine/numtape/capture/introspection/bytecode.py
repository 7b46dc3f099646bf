"""What a function may read, as its bytecode shows. That needs no source."""

import dis
import functools
import importlib.util
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple


class Mentions(NamedTuple):
    #: The globals and the closure variables.
    variables: tuple[str, ...]
    #: Those that it assigns or deletes.
    assigned: tuple[str, ...]
    attributes: tuple[str, ...]
    #: The module, with any leading dots, and the name, for each `from module import name` inside it.
    imports: tuple[tuple[str, str], ...]


@functools.lru_cache(maxsize=4096)
def mentions(code: CodeType) -> Mentions:
    """Those of the functions that it defines count too."""
    variables, assigned, attributes, imports = [], [], [], []
    module, instructions = "", list(_instructions(code))
    for position, (name, value) in enumerate(instructions):
        if name in ("LOAD_GLOBAL", "LOAD_NAME") or (name == "LOAD_DEREF" and value in code.co_freevars):
            variables.append(value)
        elif name in ("STORE_GLOBAL", "DELETE_GLOBAL") or (name == "STORE_DEREF" and value in code.co_freevars):
            assigned.append(value)
        elif name in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR") or (name == "LOAD_CONST" and type(value) is str):
            attributes.append(value)  # a string may be for `getattr`
        elif name == "IMPORT_NAME":
            module = "." * instructions[position - 2][1] + value
        elif name == "IMPORT_FROM":
            imports.append((module, value))
    return Mentions._make(tuple(dict.fromkeys(found)) for found in (variables, assigned, attributes, imports))


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            yield instruction.opname, instruction.argval


#: By their first letters, the instructions that pass values on to a call, and return its result.
_FORWARDING = (
    *(
        "RESUME",
        "COPY_FREE_VARS",
        "PUSH_NULL",
        "LOAD_FAST",
        "LOAD_CONST",
        "LOAD_SMALL_INT",
        "LOAD_GLOBAL",
        "LOAD_DEREF",
    ),
    *("BUILD_TUPLE", "BUILD_LIST", "BUILD_MAP", "BUILD_CONST_KEY_MAP", "LIST_", "DICT_", "MAP_ADD", "KW_NAMES"),
    *("PRECALL", "CALL", "POP_TOP", "RETURN_"),
)


@functools.lru_cache(maxsize=4096)
def only_forwards(code: CodeType) -> bool:
    """Whether it is like `return f(a, b=b, **rest)`."""
    names = [name for name, _ in _instructions(code)]
    calls = [name for name in names if name.startswith("CALL") and "INTRINSIC" not in name]
    first = next(name for name in names if name.startswith("LOAD_"))
    return len(calls) == 1 and first in ("LOAD_GLOBAL", "LOAD_DEREF") and all(x.startswith(_FORWARDING) for x in names)


def imported(function: FunctionType) -> Iterator[tuple[ModuleType, str]]:
    """The names that it imports from modules that have been loaded."""
    package = function.__globals__.get("__package__")
    for path, name in mentions(function.__code__).imports:
        if (package or not path.startswith(".")) and (module := sys.modules.get(_absolute(path, package))):
            yield module, name


def _absolute(path: str, package: str | None) -> str:
    try:
        return importlib.util.resolve_name(path, package)
    except ImportError:  # the statement itself says so, if it runs
        return ""
