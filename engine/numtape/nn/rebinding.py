"""Makes what a module holds point into its copy: bound methods, closures, partials and transformed functions.

Only what leads to a replaced object is made anew. All else, such as a closure's counter, stays shared.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar

from numtape.array import Tensor, is_detached, mark_read_only, read_only_reason, selection_of, storage_of
from numtape.capture import taking_apart
from numtape.capture.introspection.objects import cell_contents, cells_of
from numtape.capture.state import state
from numtape.tape import layout_of
from numtape.tracing.containers import Composite, assembler, take_apart
from numtape.transforms.transformed import Transformed

#: A longer container is taken for data, which would be slow to search at every call.
_LONGEST = 1000
T = TypeVar("T")


class Rebinder:
    """Gives the counterpart of any of the `roots`, if each of the `pairs` has its first replaced by its second."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]], roots: Iterable[Any]) -> None:
        pairs = list(pairs)
        self._made = {id(old): new for old, new in pairs}
        self._by_storage = {storage_of(old): new for old, new in pairs if _are_laid_out_alike(old, new)}
        self._affected = self._search(roots)
        self._unfilled: list[Callable[[], None]] = []
        #: The pairs of an object and the counterpart that was made for it.
        self.rebuilt: list[tuple[Any, Any]] = []

    def __call__(self, value: object) -> Any:
        result = self._counterpart(value)
        while self._unfilled:
            self._unfilled.pop()()
        return result

    def _search(self, roots: Iterable[Any]) -> set[int]:
        """The ids of the objects that lead to a replaced one."""
        holders, pending = defaultdict(list), list(roots)
        seen: dict[int, Any] = {}
        found = []
        while pending:
            if id(value := pending.pop()) in seen:
                continue
            seen[id(value)] = value
            if id(value) in self._made or self._is_view(value):
                found.append(id(value))
                continue
            for part in _parts(value):
                holders[id(part)].append(id(value))
                pending.append(part)
        affected = set()
        while found:
            affected.add(key := found.pop())
            found += holders.pop(key, ())
        return affected

    def _is_view(self, value: Any) -> bool:
        return type(value) is Tensor and not is_detached(value) and storage_of(value) in self._by_storage

    def _counterpart(self, value: object) -> Any:
        if id(value) not in self._made:
            if id(value) not in self._affected:
                return value
            self._made[id(value)] = new = self._rebuild(value)
            self.rebuilt.append((value, new))
        return self._made[id(value)]

    def _each(self, values: Iterable[Any]) -> list[Any]:
        return list(map(self._counterpart, values))

    def _by_key(self, entries: Mapping[Any, Any]) -> dict[Any, Any]:
        return {key: self._counterpart(value) for key, value in entries.items()}

    def _rebuild(self, old: Any) -> Any:
        """Mutable objects are filled later. Every cycle passes through one, so the recursion ends."""
        taking_apart(old)
        later, new = self._unfilled.append, old
        if isinstance(old, Tensor):
            new = Tensor(storage_of(self._by_storage[storage_of(old)]), selection_of(old))
            mark_read_only(new, read_only_reason(old))
        elif isinstance(old, MethodType):
            new = MethodType(*self._each(_parts(old)))
        elif isinstance(old, FunctionType):
            new = self._function(old)
        elif isinstance(old, functools.partial):
            new = functools.partial(self._counterpart(old.func), *self._each(old.args), **self._by_key(old.keywords))
            vars(new).update(vars(old))
        elif isinstance(old, Transformed):
            new = old._transform(self._counterpart(old._function), *old._options)
            later(lambda: vars(new).update(self._by_key(old.__getstate__() or {})))
        elif isinstance(old, tuple):
            new = assembler(type(old), ())(self._each(old))
        elif isinstance(old, CellType):
            new = CellType()
            later(lambda: setattr(new, "cell_contents", self._counterpart(old.cell_contents)))
        elif isinstance(old, list):
            new = type(old)(())
            later(lambda: new.extend(self._each(old)))
        elif isinstance(old, dict):
            new = type(old)()
            later(lambda: new.update(self._by_key(old)))
        else:
            new = shallow_copy(old)
            later(lambda: vars(new).update(self._by_key(vars(old))))
        return new

    def _function(self, old: FunctionType) -> FunctionType:
        cells = cells_of(old)
        if state.guards is not None:  # the trace will read only the new cells
            state.guards.watch_variables(old, tuple(name for name in cells if id(cells[name]) in self._affected))
        new = FunctionType(old.__code__, old.__globals__, closure=tuple(self._each(cells.values())))
        for name in (*functools.WRAPPER_ASSIGNMENTS, "__dict__"):
            setattr(new, name, getattr(old, name))

        def fill() -> None:
            new.__defaults__ = self._counterpart(old.__defaults__)
            new.__kwdefaults__ = self._counterpart(old.__kwdefaults__)

        self._unfilled.append(fill)
        return new


def release(modules: Sequence[Any], rebuilt: Sequence[tuple[Any, Any]]) -> None:
    """After the call, point what the copied modules hold at the originals again.

    Each rebuilt callable closes a cycle, which would keep the copied parameters alive until a full collection.
    """
    if not rebuilt:
        return
    modules = [*modules, *(new for _, new in rebuilt if isinstance(new, Composite))]
    pairs = [*((new, old) for old, new in rebuilt), *((module, module) for module in modules)]
    rebind = Rebinder(pairs, [value for module in modules for value in vars(module).values()])
    for module in modules:
        vars(module).update({key: rebind(value) for key, value in vars(module).items()})
        vars(module).pop("_lineage", None)


def shallow_copy(old: T) -> T:
    """A copy, made without running any code of its class."""
    new = object.__new__(type(old))
    vars(new).update(vars(old))
    return new


def _are_laid_out_alike(old: Any, new: Any) -> bool:
    """Whether a view of one selects the same elements of the other."""
    is_whole = all(isinstance(x, Tensor) and selection_of(x) is None for x in (old, new))
    return is_whole and layout_of(storage_of(old)) == layout_of(storage_of(new))


def _parts(value: Any) -> Iterable[Any]:
    """What it holds, if it can be made anew around other values."""
    kind = type(value)  # a weak proxy would deceive `isinstance`
    if kind is FunctionType:
        return *(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__
    if kind is CellType:
        return [cell_contents(value)]
    if kind is MethodType:
        return value.__func__, value.__self__
    if kind is functools.partial:
        return value.func, *value.args, *value.keywords.values()
    if issubclass(kind, Transformed):
        return value._function, *(value.__getstate__() or {}).values()
    if issubclass(kind, Composite) or hasattr(kind, "__dataclass_fields__"):
        return getattr(value, "__dict__", {}).values()
    if issubclass(kind, tuple | list | dict) and len(value) <= _LONGEST and (parts := take_apart(value)):
        return parts[1]
    return ()
