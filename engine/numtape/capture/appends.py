"""`append` to a list from outside a native loop, which then writes the rows of an array instead.

The first `append` has the outermost loop that the list outlives make room, and start again. Each body tallies what it
appends, and if that shows how much room is needed, the step is traced once more.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from numtape.array import Scalar, Tensor, as_tensor, storage_of
from numtape.capture.aliasing import array_aliases, container_aliases
from numtape.capture.aliasing.adoption import adopted, can_adopt
from numtape.capture.effects import SideEffect, is_fresh, is_outside, refuse
from numtape.capture.growing_lists import (
    GROWTH,
    Marker,
    Pieces,
    Rows,
    are_pieces,
    first_capacity,
    marker_of,
    reading,
    rows_of,
)
from numtape.capture.introspection.objects import is_constant, is_equal
from numtape.capture.paths import TraceAgain
from numtape.capture.state import Attempt, state
from numtape.errors import Place, user_site
from numtape.ir import Node, Type
from numtape.ir.dimensions import bound
from numtape.ops.program import Sealed
from numtape.tape import Cell
from numtape.tape.symbols import is_known_in
from numtape.tracing.carries import Slot, widen
from numtape.tracing.lengths import any_length, varying_axes
from numtape.tracing.outlines import Outline

#: A list that gets no more items, such as the stages of a Runge-Kutta step, is better left to Python.
_FEW_ITEMS = 16


class Tally(NamedTuple):
    """What one run of a body appends to a list."""

    owner: list[Any]
    site: Place
    outline: Outline
    #: How many items at most, if that is known, and whether it is always so many.
    most: int | None
    is_exact: bool
    #: The lists, dicts and dataclasses in those items.
    containers: list[Any]


class NeedsRoom(TraceAgain):
    """For the loop whose attempt this is."""

    def __init__(self, attempt: Attempt, tally: Tally) -> None:
        super().__init__("")
        self.attempt, self.tally = attempt, tally


def append(owner: list[Any], item: object) -> bool:
    """Whether it has been taken care of."""
    if isinstance(marker := marker_of(owner), Marker) and not isinstance(marker, Rows):
        return True
    outermost = _outermost_inside(owner)
    if outermost is None and marker is not None:
        container_aliases.changing(owner)
        owner.append(item)
        return True
    site = user_site()
    if outermost is None or not _may_be_marked(owner):
        return False
    assert state.attempt is not None
    container_aliases.changing(owner)
    outline, values = Outline.of(item)
    outside = _seen_from_outside(outline, outermost)
    containers = container_aliases.containers_in(item)
    if outermost.is_loop and _can_be_rows(outline, values, containers) and (joined := _joined(outside, owner)):
        is_piece = are_pieces(joined)
        tally = Tally(owner, site, joined, None if is_piece else 1, not is_piece, containers)
        rows = rows_of(owner)
        if rows is None or not rows.is_filling or rows.outline != joined:
            raise NeedsRoom(outermost, tally._replace(most=None, is_exact=False))
        _add(state.attempt, tally)
        state.attempt.appended.append((item, outline, values))
        _write(rows, values)
        return True
    if outermost.is_known:
        return False
    owner[:] = [Marker(site)] * (len(owner) + 1)  # a loop that is running over it meets one too
    state.lost_lists += 1
    return True


def _seen_from_outside(outline: Outline, loop: Attempt) -> Outline:
    """With any length in the place of each that may differ from step to step."""

    def widened(slot: Slot) -> Slot:
        assert loop.home is not None
        shape = tuple(n if is_known_in(loop.home, n) else any_length(bound(n)) for n in slot.type.shape)
        return slot._replace(type=Type(shape, slot.type.dtype))

    return outline._replace(leaves=[widened(x) if isinstance(x, Slot) else x for x in outline.leaves])


def indexing(owner: list[Any]) -> None:
    """Before a read at a traced position, as in `ys.append(f(ys[i]))`. That comes before the `append`."""
    outermost = _outermost_inside(owner)
    if outermost is None or not outermost.is_loop or not owner or not _may_be_marked(owner):
        return
    if marker_of(owner) is None and (outline := _joined(Outline.of(owner[0])[0], owner)):
        raise NeedsRoom(outermost, Tally(owner, user_site(), outline, None, False, []))


def _outermost_inside(owner: list[Any]) -> Attempt | None:
    """Of the bodies that the list outlives."""
    attempt, outermost = state.attempt, None
    while attempt is not None and id(owner) not in attempt.fresh:
        attempt, outermost = attempt.outer, attempt
    return outermost


def _may_be_marked(owner: list[Any]) -> bool:
    return state.hints is not None and not is_outside(owner) and user_site() not in state.hints.python_appends


def _can_be_rows(outline: Outline, values: list[Any], containers: list[Any]) -> bool:
    arrays = [x for x in values if isinstance(x, np.ndarray)]
    return (
        bool(values)
        and all(isinstance(x, Slot) or is_constant(x) for x in outline.leaves)
        and all(type(x) is np.ndarray and x.flags.writeable and can_adopt(x) for x in arrays)
        and all(Slot.of(x, keeps_order=True).order in (None, tuple(range(np.ndim(x)))) for x in values)
        and all(map(is_fresh, containers))
        and outline.is_plain
    )


def _join(a: Outline, b: Outline) -> Outline | None:
    if a.structure != b.structure:
        return None
    leaves = []
    for x, y in zip(a.leaves, b.leaves, strict=True):
        if isinstance(x, Slot) and isinstance(y, Slot) and (slot := widen(x, y)) is not None:
            leaves.append(slot)
        elif is_equal(x, y):
            leaves.append(x)
        else:
            return None
    return a._replace(leaves=leaves)


def _joined(outline: Outline, items: list[Any]) -> Outline | None:
    """The outline that also holds these items, if there is one."""
    found: Outline | None = outline
    for item in items:
        found = found and _join(found, item.outline if isinstance(item, Rows) else Outline.of(item)[0])
    is_ragged = found is not None and any(varying_axes(slot.type) for slot in found.slots)
    return None if found and is_ragged and not are_pieces(found) else found


def _as_tensor(value: Any) -> Tensor:
    return adopted(value) if isinstance(value, np.ndarray) else as_tensor(value)


def _write(rows: Rows, values: list[Any], position: Any = None) -> None:
    if isinstance(rows, Pieces):
        return rows.extend(_as_tensor(*values))
    if position is None:
        position = rows.count[()] % rows.capacity
        rows.count[...] += 1
    for array, tensor in zip(rows.arrays, map(_as_tensor, values), strict=True):
        array[position] = tensor
        if not isinstance(tensor, Scalar):
            rows.freeze(tensor)


def _add(attempt: Attempt, tally: Tally) -> None:
    if (old := attempt.appends.get(id(tally.owner))) is not None:
        most = None if old.most is None or tally.most is None else old.most + tally.most
        is_exact, containers = old.is_exact and tally.is_exact, old.containers + tally.containers
        tally = old._replace(most=most, is_exact=is_exact, containers=containers)
    attempt.appends[id(tally.owner)] = tally


def check_items(attempt: Attempt, leaving: list[Any]) -> None:
    """At the end of a body. A row is a copy, so a container that is an item must stay as it was, and have no name."""
    for item, outline, values in attempt.appended:
        now, held = Outline.of(item)
        if now != outline or (outline.is_mutable and not container_aliases.are_same(values, held)):
            refuse("changes an item that it has appended to a list")
    containers = {id(x) for tally in attempt.appends.values() for x in tally.containers}
    if containers and any(id(x) in containers for x in container_aliases.containers_in(leaving)):
        refuse("appends a container that it also keeps")
    attempt.appended.clear()


def hand_on(attempt: Attempt, runs: int | None = 1, *, is_exact: bool = False) -> None:
    """Tell the body around this one of its appends, now that it is part of the graph."""
    for tally in _times(attempt, runs, is_exact):
        if attempt.outer is not None and not is_fresh(tally.owner):
            _add(attempt.outer, tally)


def _times(attempt: Attempt, runs: int | None, is_exact: bool) -> list[Tally]:
    return [
        x._replace(most=None if runs is None or x.most is None else runs * x.most, is_exact=is_exact and x.is_exact)
        for x in attempt.appends.values()
    ]


def iterates(nodes: Sequence[Node]) -> bool:
    """Whether a step has loops of its own, as a solver does. Even a few copies of it then take long to compile."""
    return any(isinstance(node.op, Sealed) or node.op.name == "loop" for node in nodes)


class Room:
    """Around the tries at one loop: the rows for the lists that it is the outermost loop of."""

    def __init__(self, most_steps: int | None, *, is_exact: bool) -> None:
        self._steps, self._is_exact = most_steps, is_exact
        #: By `id`, each list's rows, what it held before, and the tally that the room was made for.
        self._lists: dict[int, tuple[Rows, list[Any], Tally]] = {}

    def __enter__(self) -> Self:
        return self

    @property
    def storages(self) -> list[Cell]:
        rows = [rows for rows, _, _ in self._lists.values()]
        return [*(x.witness for x in rows), *(storage_of(array) for x in rows for array in (x.count, *x.arrays))]

    def suffices_for(self, attempt: Attempt, nodes: Sequence[Node]) -> bool:
        """For a step with these nodes. If not, it does from now on."""
        if not self._lists.keys() <= attempt.appends.keys():
            raise SideEffect("needs its counter as a position in a list")
        suffices = True
        for tally in _times(attempt, self._steps, self._is_exact):
            if id(tally.owner) not in self._lists:
                continue
            _, before, old = self._lists[id(tally.owner)]
            is_short = tally.is_exact and tally.most is not None and tally.most <= _FEW_ITEMS
            if is_short and marker_of(before) is None and not iterates(nodes):
                raise SideEffect("appends a few items to a list", tally.site)
            if (old.most, old.is_exact) != (tally.most, tally.is_exact):
                self.make(tally)
                suffices = False
        return suffices

    def make(self, tally: Tally) -> None:
        self._restore(id(tally.owner))
        owner, site, _, most, is_exact, _ = tally
        hints = state.hints
        assert hints is not None
        earlier = marker_of(owner)
        if isinstance(earlier, Rows) and (
            earlier.length is None or rows_of(owner) is None or are_pieces(tally.outline)
        ):
            reading(owner)
            earlier = None
        before, start = list(owner), earlier.length if isinstance(earlier, Rows) else len(owner)
        outline = _joined(tally.outline, before)
        items = [] if earlier is not None else [Outline.of(x)[1] for x in before]
        if outline is None or start is None or not all(_can_be_rows(outline, x, []) for x in items):
            raise SideEffect("appends to a list of other things", site)
        guess, capacity = None, start + (most or 0)
        # If a loop may stop early, or append only sometimes, a large bound says little about the room that it needs.
        if most is None or (not is_exact and most > GROWTH * first_capacity(outline) and state.deciding()):
            guess = site, sum(rows.site == site for rows in state.rows)
            capacity = hints.capacities.get(guess, first_capacity(outline))
            while capacity < start:
                capacity *= GROWTH
        if are_pieces(outline):
            rows: Rows = Pieces(site, outline, capacity, guess)
        else:
            rows = Rows(site, outline, capacity, earlier.first if isinstance(earlier, Rows) else before, start, guess)
        if isinstance(earlier, Rows):
            for array, column in zip(rows.arrays, earlier.columns(), strict=True):
                array[:start] = column
        for position, values in enumerate(items):
            _write(rows, values, position)
        self._lists[id(owner)] = rows, before, tally
        owner[:] = [rows] * (len(owner) + 1)

    def _restore(self, key: int) -> None:
        if key in self._lists:
            rows, before, tally = self._lists.pop(key)
            for staging, storage in rows.links:
                array_aliases.unlink(staging, storage, rows.witness)
            tally.owner[:] = before

    def __exit__(self, kind: object, *_: object) -> None:
        for key in list(self._lists) if kind is not None else ():
            self._restore(key)
        for rows, _before, tally in self._lists.values():
            assert state.hints is not None
            rows.is_filling, rows.length = False, rows.capacity if tally.is_exact else None
            state.rows.append(rows)
            if rows.is_read or rows.guess in state.hints.capacities:
                rows.settle()


def check_rows(since: int = 0) -> None:
    """At the end of a trace or a body: no array that is an item of its lists may have been written."""
    while len(state.rows) > since:
        state.rows.pop().check()
