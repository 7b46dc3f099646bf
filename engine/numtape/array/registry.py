"""What a call of NumPy, SciPy or Python means to numtape: one entry for each function, defined in one place."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict, TypeVar, Unpack

Implementation: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Implementation)


@dataclass(frozen=True, slots=True)
class Entry:
    #: The version for each kind of argument. Each is given `out=` for free. A call with a complex argument
    #: never goes to `real`. An elementwise ufunc's complex version takes the `Parts` of its operands.
    real: Implementation | None = None
    complex: Implementation | None = None

    #: It takes a list of arrays, where others take a list of numbers as one array.
    joins_arrays: bool = False
    writes_first_argument: bool = False
    #: The result has no derivative, so NumPy may compute it from any Tensor that has data.
    is_piecewise_constant: bool = False
    #: NumPy leaves it to the first argument's own method, subscript or ufuncs. So a pandas table keeps its labels.
    calls_method: bool = False

    #: What captured code calls in its place, whatever the arguments.
    override: Implementation | None = None
    #: The same if a Tensor is among them, which the function would make plain. NotImplemented declines the call.
    tensor_override: Implementation | None = None
    #: For a solver, what takes over a call once a traced value has reached it, also through a closure.
    solver: Implementation | None = None
    #: For a class of callables: given one of them, what captured code calls in its place. None declines.
    unwrap: Callable[[Any], Implementation | None] | None = None


@dataclass(frozen=True, slots=True)
class FromReal:
    """A recipe for a version: `make` is given the function, and its version for real values."""

    make: Callable[[Any, Implementation], Implementation]


#: As in `implements(np.polyval, complex=SAME)`: the code for real values is right for these too.
SAME = FromReal(lambda function, real: real)


class Slots(TypedDict, total=False):
    """The fields of an `Entry`, for a type checker."""

    complex: Implementation | FromReal
    joins_arrays: bool
    writes_first_argument: bool
    calls_method: bool


#: That of a function which numtape does not know.
UNKNOWN = Entry()

#: By `id`, since a callable may define `==` as it likes. Each is kept with its function, so that the `id` stays taken.
_BY_ID: dict[int, Entry] = {}
_FUNCTIONS: list[object] = []
#: By name and then by module, for the functions of modules that are too slow to import just for this.
_BY_NAME: dict[str, dict[str, Entry]] = {}
_FUSED = "__pyx_fuse_"


def define(entry: Entry, *functions: object) -> None:
    """Give these functions their entry. A dotted name stands for one whose module need not be imported yet."""
    for function in functions:
        if isinstance(function, str):
            module, _, name = function.rpartition(".")
            earlier = _BY_NAME.setdefault(name, {}).setdefault(module, entry)
        else:
            earlier = _BY_ID.setdefault(id(function), entry)
            _FUNCTIONS.append(function)
        if earlier is not entry:
            raise ValueError(f"{function!r} has an entry already")


def implements(*functions: object, **slots: Unpack[Slots]) -> Callable[[F], F]:
    """Define an entry, with the decorated function as its version for real values."""

    def decorate(real: F) -> F:
        for function in functions:
            define(entry_with(function, real, slots), function)
        return real

    return decorate


def overrides(function: object, with_tensors: Implementation | None = None) -> Callable[[F], F]:
    def decorate(override: F) -> F:
        define(Entry(override=override, tensor_override=with_tensors), function)
        return override

    return decorate


def overrides_for_tensors(*functions: object) -> Callable[[F], F]:
    def decorate(override: F) -> F:
        define(Entry(tensor_override=override), *functions)
        return override

    return decorate


def unwraps(*classes: type | str) -> Callable[[F], F]:
    def decorate(unwrap: F) -> F:
        define(Entry(unwrap=unwrap), *classes)
        return unwrap

    return decorate


def entry_with(function: object, real: Implementation, slots: Mapping[str, Any]) -> Entry:
    """The entry that has these slots, with each recipe among them carried out."""
    fields: dict[str, Any] = {key: x.make(function, real) if isinstance(x, FromReal) else x for key, x in slots.items()}
    return Entry(real, **fields)


def defined() -> list[Any]:
    """The functions that have an entry. One that was defined by its name is among them once it has been resolved."""
    return list(_FUNCTIONS)


def entry_of(function: object) -> Entry:
    return _BY_ID.get(id(function), UNKNOWN)


def resolve(function: object) -> Entry:
    """As `entry_of`, and it also finds a function that was defined by its name."""
    if (entry := _BY_ID.get(id(function))) is not None:
        return entry
    name = getattr(function, "__name__", "")
    # Cython makes a function of its own for each dtype of a generic one.
    if is_fused := type(name) is str and name.startswith(_FUSED):
        name = name.removeprefix(_FUSED).lstrip("0123456789_")
    for module, entry in _BY_NAME.get(name, {}).items():
        # Looking in `vars` wakes none of the hooks by which SciPy warns of deprecated names.
        found = vars(sys.modules[module]).get(name) if module in sys.modules else None
        if found is function or (is_fused and function in getattr(found, "__signatures__", {}).values()):
            define(entry, function)
            return entry
    return UNKNOWN
