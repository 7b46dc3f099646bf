"""Calls of a library's compiled code on traced values, which it gets as plain arrays.

Integers and bools that come back, such as the neighbours of a point, have no derivative to lose. A float does, so a
derivative that reaches one raises. An object, such as a search tree, stays behind a proxy that treats it likewise.
"""

import copy
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType, NoneType
from typing import Any, NoReturn

import numpy as np

from numtape.array import Tensor, cell_of, storage_of
from numtape.array.escape import plain
from numtape.capture.escapes.callbacks import Unlike, as_plain_python, example, pure_call, severed
from numtape.capture.introspection.objects import attributes_of, is_constant
from numtape.capture.introspection.purity import name_of
from numtape.capture.state import state
from numtape.errors import NeedsPython, TraceEscapeError, line_of, message, user_site
from numtape.ir import Array, Type
from numtape.tape import Differentiation, context, open_scopes
from numtape.tracing.carries import Slot
from numtape.tracing.containers import flatten
from numtape.tracing.outlines import Outline, is_numeric
from numtape.tracing.packing import Packing
from numtape_kernels.scalar import BOOL

#: In a result with more leaves, such as a list of lists of neighbours, Python's ints are constants of the trace.
_FEW_LEAVES = 8
#: Nothing of a float is in one of these.
_EXACT = (int, str, slice, np.dtype, NoneType)


class Opaque:
    """Stands for an object that a library has made from traced values."""

    __slots__ = ("_kind", "_make", "_operands", "_refusal")
    __array_ufunc__ = None

    def __init__(self, kind: type, make: Callable[..., Any], operands: list[Tensor], refusal: Exception) -> None:
        """`make` gives the object, from an array for each operand. The `refusal` says why it has no derivative."""
        self._kind, self._make, self._operands, self._refusal = kind, make, operands, refusal

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return call(getattr, (self, name), {}, self._refusal)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return call(operator.call, (self, *args), kwargs, self._refusal)

    def __iter__(self) -> Iterator[Any]:
        items: list[Any] = call(list, (self,), {}, self._refusal)
        return iter(items)

    def __len__(self) -> int:
        return int(call(len, (self,), {}, self._refusal))

    def __bool__(self) -> bool:
        return bool(call(bool, (self,), {}, self._refusal))

    def __repr__(self) -> str:
        if context.staging is None:
            return f"<{self._kind.__name__} of traced values>"
        context.staging.has_shown = True
        return ""

    def __float__(self) -> float:
        _refuse(self._refusal)

    def __hash__(self) -> int:
        _refuse(self._refusal)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError(f"cannot pickle a {self._kind.__name__} of traced values")


def _forwarded(function: Callable[..., Any], *, is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Opaque, *others: object) -> Any:
        return call(function, (*others, self) if is_reflected else (self, *others), {}, self._refusal)

    return method


for _name in ("getitem", "contains", "neg", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Opaque, f"__{_name}__", _forwarded(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "truediv", "matmul", "pow"):
    setattr(Opaque, f"__{_name}__", _forwarded(getattr(operator, _name)))
    setattr(Opaque, f"__r{_name}__", _forwarded(getattr(operator, _name), is_reflected=True))


def class_of(value: Opaque) -> type:
    return value._kind


def refuse_proxy(value: Opaque) -> NoReturn:
    _refuse(value._refusal)


def refusal_among(values: Sequence[object]) -> Exception | None:
    """That of the first proxy among a call's arguments, if there is one."""
    return next((x._refusal for x in values if type(x) is Opaque), None)


class Recipe:
    """A call, as a function of an array for each of its operands."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._function = function
        self._outline, tensors = Outline.of((tuple(args), kwargs), lambda leaf: isinstance(leaf, Tensor))
        leaves = self._outline.leaves
        self._proxies = [x for x in leaves if type(x) is Opaque]
        self.operands: list[Tensor] = [*(x.copy() for x in tensors), *(x for y in self._proxies for x in y._operands)]
        #: Equal for calls whose results should have the same outline.
        self.key = name_of(function), *self._outline.slots, *(x for x in leaves if type(x) in (str, int))
        leaves[:] = [x.copy("K") if type(x) is np.ndarray else x for x in leaves]

    def __call__(self, *arrays: Array) -> Any:
        given = iter(arrays)
        own = [next(given) for _ in self._outline.slots]
        leaves = [
            x._make(*itertools.islice(given, len(x._operands))) if type(x) is Opaque else x
            for x in self._outline.leaves
        ]
        args, kwargs = self._outline._replace(leaves=leaves).build(own)
        exposed = [getattr(x, "__self__", x) for x in (self._function, *flatten((args, kwargs))[0])]
        before = _contents(exposed)
        result = as_plain_python(self._function, *args, **kwargs)
        if before != _contents(exposed):
            raise _Changed(
                message(f"{name_of(self._function)} has changed an argument, which compiled code cannot see.")
            )
        return result


class _Changed(NeedsPython):
    """The library has left something in an object that it was handed, where it would be a constant."""


def _contents(values: list[Any]) -> list[Any]:
    objects = [x for x in values if not (is_constant(x) or isinstance(x, np.ndarray | type | ModuleType))]
    attributes = [(name, id(part)) for x in objects for name, part in attributes_of(x) if not name.startswith("_")]
    return [attributes, *(x.tobytes() for x in values if isinstance(x, np.ndarray))]


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    refusal: Exception,
    *,
    is_pure: bool = True,
) -> Any:
    """Raises the `refusal` if a gradient would be lost. A function that may not be pure is trusted with less."""
    recipe, staging = Recipe(function, args, kwargs), context.staging
    operands = recipe.operands
    try:
        outline, leaves = (_first_outline(recipe), []) if staging else _outlined(recipe(*map(_data, operands)))
    except _Changed:
        _refuse(refusal)
    are_floats = [isinstance(x, Slot) and x.type.is_float for x in outline.leaves]
    is_differentiated = any(isinstance(s, Differentiation) for x in operands for s in open_scopes(cell_of(x)))
    # In `vmap` or a custom rule, the refusal lets the function around this call be called back as a whole.
    if are_floats and all(are_floats) and (is_differentiated or (staging and staging.is_mapped)):
        _refuse(refusal)
    if (is_differentiated or staging) and _may_have_kept_them(function, outline, is_pure=is_pure):
        _refuse(refusal)

    def proxy(number: int, leaf: Any) -> Any:
        if not isinstance(leaf, _Object):
            return copy.copy(leaf)
        if staging:
            return Opaque(leaf.kind, lambda *arrays: flatten(recipe(*arrays))[0][number], operands, refusal)
        return Opaque(leaf.kind, lambda *arrays: leaves[number], operands, refusal)

    arrays = _staged(recipe, outline) if staging else _arrays(outline, leaves)
    result = outline._replace(leaves=list(itertools.starmap(proxy, enumerate(outline.leaves)))).build(arrays)
    return severed(result, operands, TraceEscapeError, str(refusal)) if any(are_floats) else result


def deferred(
    kind: type, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], refusal: Exception
) -> Opaque:
    """A proxy for the result of a call that is not made yet."""
    recipe = Recipe(function, args, kwargs)
    _make_under_try(recipe)
    return Opaque(kind, recipe, recipe.operands, refusal)


def _make_under_try(recipe: Recipe) -> None:
    """An object is made only where it is used, unless its error would be caught."""

    def function(*arrays: Array) -> Array:
        recipe(*arrays)
        return packing.pack([np.True_])

    if state.handlers.open:
        pure_call(function, packing := Packing([Type((), BOOL)]), recipe.operands)


def _may_have_kept_them(function: object, outline: Outline, *, is_pure: bool) -> bool:
    """Whether the call looks like one that stores its arguments, for a later one to compute with."""
    if outline.structure.kind is None and outline.leaves[0] is None:
        return function is not getattr
    if is_pure:
        return False
    if any(isinstance(leaf, _Object) for leaf in outline.leaves):
        return not isinstance(function, type)
    return all(x.is_scalar and x.type.dtype != BOOL for x in outline.slots)  # as a status is


def _arrays(outline: Outline, leaves: list[Any]) -> list[Array]:
    return [np.asarray(x) for x, y in zip(leaves, outline.leaves, strict=True) if isinstance(y, Slot)]


def _data(tensor: Tensor) -> Array:
    return plain(tensor, "A library", "constant")


def _refuse(refusal: Exception) -> NoReturn:
    if state.depth:
        state.caught_refusal = state.caught_refusal or refusal
    raise refusal from None


@dataclass(frozen=True)
class _Object:
    """In an outline, stands for an object of this class."""

    kind: type


def _outlined(result: object) -> tuple[Outline, list[Any]]:
    leaves, structure = flatten(result)

    def outlined(leaf: Any) -> Any:
        if is_numeric(leaf) and (len(leaves) <= _FEW_LEAVES or type(leaf) not in (int, bool)):
            return Slot.of(leaf)
        parts = flatten(list(leaf))[0] if type(leaf) is set else [leaf]
        return leaf if all(isinstance(x, _EXACT) for x in parts) else _Object(type(leaf))

    return Outline(structure, list(map(outlined, leaves))), leaves


def _first_outline(recipe: Recipe) -> Outline:
    """A body has no examples, and goes by the step that Python has run before it."""
    key = line_of(user_site()), recipe.key
    if state.deciding() or key not in state.outlines:
        arrays = [example(cell_of(operand)) for operand in recipe.operands]
        try:
            state.outlines[key] = _outlined(recipe(*arrays))[0]
        except Exception as error:
            if state.path is None or isinstance(error, _Changed | AttributeError):
                raise
            raise state.path.failure(error) from error
    outline: Outline = state.outlines[key]
    return outline


def _staged(recipe: Recipe, outline: Outline) -> list[Any]:
    """The arrays of the result. If a call gives other shapes or constants, it has left the path of this trace."""
    if outline.structure.kind is None and isinstance(outline.leaves[0], _Object):
        _make_under_try(recipe)
        return []
    path, text = state.deciding(), message("a library has given a result of another shape than at its first call.")
    is_decided = path is not None
    packing = Packing([Type((), BOOL), *(slot.type for slot in outline.slots)])

    def function(*arrays: Array) -> Array:
        found, leaves = _outlined(recipe(*arrays))
        if found == outline:
            return packing.pack([np.True_, *_arrays(outline, leaves)])
        if not is_decided:
            raise Unlike(text)
        return np.zeros(*packing.type)

    is_like, *values = pure_call(function, packing, recipe.operands)
    if path is not None:
        path.assume(is_like, "a library gives a result of the same shape")
    elif state.checks_passed is not None:
        state.checks_passed[...] = state.checks_passed & is_like  # so that the call is made
    return values


class Trial:
    """Made before these values are handed to code that may try to make them plain, if there is another way to go."""

    def __init__(self, values: Sequence[object]) -> None:
        cells = [storage_of(x) for x in flatten(list(values))[0] if isinstance(x, Tensor)]
        scopes = [*filter(None, [context.staging]), *(scope for cell in cells for scope in open_scopes(cell))]
        self._escapes, self._caught = {scope: scope.escape for scope in scopes}, state.caught_refusal
        self._staging, self._has_shown = context.staging, context.staging is not None and context.staging.has_shown

    def escape(self) -> Exception | None:
        """The refusal that the code has met, even if it has gone on to raise an error of its own."""
        return next((scope.escape for scope, old in self._escapes.items() if scope.escape is not old), None)

    def retract(self) -> None:
        for scope, escape in self._escapes.items():
            scope.escape = escape
        state.caught_refusal, context.formatted = self._caught, None
        if self._staging is not None:  # an error's text may have shown them
            self._staging.has_shown = self._has_shown
