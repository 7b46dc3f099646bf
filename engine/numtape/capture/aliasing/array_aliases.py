"""Two names that may be one array, as far as the trace can tell.

After `u, v = v, u` in a loop, or `if c: x = y`, which array a name means is known only at run time.
Each such name gets a storage of its own, and a link to those that it may really be: a traced flag.
A write to one storage reaches the others, under their flags, when they are next read. So it costs
nothing if they never are. A name that may be a part of another array has a link without a flag, and
a read through that after a write is refused.
"""

import functools
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, TypeAlias

from numtape.array import Scalar, Tensor, cell_of, is_whole, mark_read_only, read_only_reason, storage_of, stored_form
from numtape.array.lengths import ALIAS_WATCHERS
from numtape.errors import Place, describe, unsupported, user_site
from numtape.ir.dimensions import has_dims
from numtape.ops.elementwise import where
from numtape.tape import Cell, Staging, apply, context, duplicate
from numtape.tape.storage import replace

#: True, a traced bool, or None where the two may share only some elements.
Flag: TypeAlias = Any
#: The first is the key of a value that a construct hands on. The second is another, or a storage from before it.
Pair: TypeAlias = tuple[Hashable, Hashable]

#: Marks a Scalar that another name may hold as an array. Its links have no flags.
_EITHER = "is a 0-d array on one path through a traced loop or branch, and a scalar on another"


class _Links:
    """The links of one storage, as one trace knows them. The trace calls it after each write to that storage."""

    def __init__(self, storage: Cell) -> None:
        self._storage = storage
        self.flags: dict[Cell, Flag] = {}

    def __call__(self) -> None:
        staging = context.staging
        assert staging is not None
        value = duplicate(self._storage)
        for other, flag in self.flags.items():
            overdue = staging.overdue.setdefault(other, {})
            overdue.pop(self._storage, None)  # only the last write counts, and it comes last
            overdue[self._storage] = functools.partial(_catch_up, other, flag, value, user_site())


def _catch_up(storage: Cell, flag: Flag, value: Cell, written: Place) -> None:
    if flag is None:
        raise unsupported(
            "a read of an array that may share some elements with one that has been written since, depending on a "
            f"traced loop, branch or length.\n  The write is at {describe(written)}",
            "Where the loop or branch assigns a slice or a row to a name, assign its .copy(). If the name may hold "
            "a scalar or a 0-d array, assign it array[()].",
        )
    if value.type.dtype != storage.type.dtype:  # one of the names has widened on another path
        value = cell_of(Tensor(value), storage.type.dtype)
    replace(storage, apply(where, cell_of(flag), value, storage), is_news=False)


def link(a: Cell, b: Cell, flag: Flag) -> None:
    assert context.staging is not None
    if has_dims((*a.type.shape, *b.type.shape)) and a.type.shape != b.type.shape:
        flag = None
    for storage, other in ((a, b), (b, a)):
        links = context.staging.watchers.setdefault(storage, _Links(storage))
        assert isinstance(links, _Links)
        links.flags[other] = flag


ALIAS_WATCHERS.append(lambda a, b: link(a, b, None))


def unlink(staging: Staging, a: Cell, b: Cell) -> None:
    if isinstance(links := staging.watchers.get(a), _Links):
        links.flags.pop(b, None)


def links_of(storage: Cell) -> Iterator[tuple[Cell, Flag]]:
    yield storage, True
    staging: Staging | None = context.staging
    while staging is not None:
        if isinstance(links := staging.watchers.get(storage), _Links):
            yield from links.flags.items()
        staging = staging.outer


def relations(values: Mapping[Hashable, Any], before: int | None) -> dict[Pair, Flag]:
    """How these values may alias each other, and the storages that were made before this tick, or ever."""
    arrays = [(key, x) for key, x in values.items() if isinstance(x, Tensor) and _may_be_array(x)]
    found: dict[Pair, Flag] = {}
    for number, (key, array) in enumerate(arrays):
        for storage, flag in links_of(storage_of(array)):
            flag = flag if is_whole(array) else None
            if (before is None or storage.born < before) and storage.born >= 0:
                found[key, storage] = flag
            for other_key, other in arrays[:number]:
                if storage_of(other) is storage:
                    found[key, other_key] = flag if is_whole(other) else None
    return found


def _may_be_array(value: Tensor) -> bool:
    return not isinstance(value, Scalar) or read_only_reason(value) is _EITHER


def identity_flag(a: Tensor, b: Tensor) -> Flag:
    """The answer to `a is b`, for two objects."""
    a, b = (stored_form(x) for x in (a, b))
    for storage, flag in list(links_of(storage_of(a)))[1:]:
        if storage is storage_of(b) and a.shape == b.shape:
            if flag is None or not (is_whole(a) and is_whole(b)):
                raise unsupported("`is` between views that a traced loop or branch has chosen", "Keep a flag instead.")
            return flag
    return False


def link_all(flags: Mapping[Pair, Flag], tensors: Mapping[Any, Tensor]) -> None:
    """Link the new storages of the values with these keys."""
    for (key, other), flag in flags.items():
        if key in tensors and (isinstance(other, Cell) or other in tensors):
            ends = [tensors[x] for x in (key, other) if not isinstance(x, Cell)]
            scalars = [x for x in ends if isinstance(x, Scalar)]
            for scalar in scalars:
                mark_read_only(scalar, _EITHER)
            link(
                storage_of(ends[0]),
                other if isinstance(other, Cell) else storage_of(ends[1]),
                None if scalars else flag,
            )
