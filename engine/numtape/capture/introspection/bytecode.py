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
