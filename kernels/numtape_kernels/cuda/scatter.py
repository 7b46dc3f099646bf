"""Stores whose addresses may repeat, in a fixed order and without atomics.

Each term gets a key: its address, then its position. The keys are sorted, so the terms of one element
become neighbours, in C order. They are merged in a tree, and one thread stores the result. That takes
O(n log^2 n) work in O(log n) launches, even if every term has the same address.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from numtape_kernels.cuda.errors import DeviceFailure
from numtape_kernels.cuda.expressions import write_merge
from numtape_kernels.cuda.geometry import Geometry
from numtape_kernels.cuda.source import Launch, Setting, Source, total
from numtape_kernels.cuda.task import Task, owned_axes, span
from numtape_kernels.nest import Access, Buffer, Combine, Index, Nest, Store, dense_strides, identity
from numtape_kernels.program import Block
from numtape_kernels.scalar import INT64, const, select


@dataclass(frozen=True, eq=False)
class Scatter(Block[Task]):
    """Each key stands for a row of `terms`, as an index into a table stands for a row of it."""

    keys: Buffer
    terms: Buffer
    target: Buffer
    combine: Combine | None
    #: The address that a key of zero stands for.
    lowest: int
    #: In place of an address, for the points beyond a length.
    nowhere: int
    #: The extent of each axis of a row, and its stride in the target.
    row: tuple[tuple[int, int], ...]

    @property
    def lasting(self) -> tuple[Buffer, ...]:
        return self.keys, self.terms, self.target

    def launches(self, setting: Setting) -> Iterator[Launch]:
        count, fan = self.keys.size, setting.geometry.fan
        widths = [fan**level for level in range(count.bit_length()) if fan**level < count]
        keys, spare = self.keys, Buffer(INT64, (count,), (1,))
        for width in widths:
            yield _merge_runs(Source(setting), keys, spare, width)
            keys, spare = spare, keys
        if self.combine:
            for width in widths:
                yield self._fold(Source(setting), keys, width)
        yield self._deliver(Source(setting), keys)

    def _each_term(self, source: Source, keys: Buffer) -> tuple[str, str, str]:
        """Names thread `n`'s place `p` among the keys, and its `column`, `address` and `term`."""
        count, bits = source.parameter(keys.size), source.parameter(_position_bits(keys.size))
        length = source.parameter(self.terms.shape[1]) if self.row else "1"
        source.add(f"""
            p = n // {length}
            column = n - p * {length}
            key = {source.at(keys, "p")}
            address = key >> {bits}
            term = (key - (address << {bits})) * {length} + column
        """)
        return count, bits, length

    def _fold(self, source: Source, keys: Buffer, width: int) -> Launch:
        """Before, the first term of an address and every `width`th hold all up to the next such. After, fewer do."""
        assert self.combine is not None
        with source.each(self.terms.size, "n"):
            count, bits, length = self._each_term(source, keys)
            step, reach = source.parameter(width), source.parameter(width * source.setting.geometry.fan)
            with source.when(f"p % {reach} == 0 or {source.at(keys, 'p - 1')} >> {bits} != address"):
                own = source.at(self.terms, "term")
                source.add(f"total = {own}")
                with source.under(
                    f"for q in range((p // {step} + 1) * {step}, min((p // {reach} + 1) * {reach}, {count}), {step})"
                ):
                    source.add(f"""
                        position = {source.at(keys, "q")} - (address << {bits})
                        if position >> {bits} != 0:
                            break
                    """)
                    other = source.at(self.terms, f"position * {length} + column")
                    write_merge(source, self.combine, self.terms.dtype, "total", "total", other)
                source.add(f"{own} = total")
        return source.launch_each(self.terms.size)

    def _deliver(self, source: Source, keys: Buffer) -> Launch:
        """The first term of an address holds the merged ones. Of plain stores, the last counts."""
        with source.each(self.terms.size, "n"):
            count, bits, _ = self._each_term(source, keys)
            end, neighbour = ("0", "p - 1") if self.combine else (f"{count} - 1", "p + 1")
            is_edge = f"p == {end} or {source.at(keys, neighbour)} >> {bits} != address"
            with source.when(is_edge, f"address != {source.parameter(self.nowhere)}"):
                for extent, stride in reversed(self.row):
                    n = source.parameter(extent)
                    source.add(f"address += column % {n} * {source.parameter(stride)}\ncolumn //= {n}")
                target = source.at(self.target, total("address", source.number(self.lowest)))
                term = source.at(self.terms, "term")
                if self.combine:
                    write_merge(source, self.combine, self.terms.dtype, target, target, term)
                else:
                    source.add(f"{target} = {term}")
        return source.launch_each(self.terms.size)


def _merge_runs(source: Source, keys: Buffer, merged: Buffer, width: int) -> Launch:
    """Merge sorted runs of this width, several at a time. Keys differ, so a key's place is how many are less."""
    with source.each(keys.size, "p"):
        count, step = source.parameter(keys.size), source.parameter(width)
        reach = source.parameter(width * source.setting.geometry.fan)
        source.add(f"""
            key = {source.at(keys, "p")}
            start = p - p % {reach}
            place = start
            for first in range(start, min(start + {reach}, {count}), {step}):
                low = first
                high = min(first + {step}, {count})
                while low < high:
                    middle = (low + high) >> 1
                    if {source.at(keys, "middle")} < key:
                        low = middle + 1
                    else:
                        high = middle
                place += low - first
            {source.at(merged, "place")} = key
        """)
    return source.launch_each(keys.size)


def as_reduction(nest: Nest, geometry: Geometry) -> Task | None:
    """For a target of few elements, each of them simply merges all the terms, with those of the others masked."""
    (target, value, combine), *others = nest.stores
    buffer = target.buffer
    is_few = buffer.size <= geometry.warp or buffer.size * nest.points <= geometry.blocks * geometry.small // 4
    if others or combine is None or not is_few or buffer.strides != dense_strides(buffer.shape) or not buffer.shape:
        return None
    element = Index.counter(len(nest.extents))
    term = select(
        target.flat().value().eq(element.value()), value, const(identity(combine, buffer.dtype), buffer.dtype)
    )
    every = Access(buffer, (*[Index()] * (len(buffer.shape) - 1), element))
    return Task(
        (*nest.extents, buffer.size), (Store(every, term, combine),), lengths=nest.lengths and (*nest.lengths, None)
    )


def steps(nest: Nest) -> list[Task | Scatter]:
    """For a nest whose stores go to one buffer, and combine alike."""
    extents, stores = nest.extents, nest.stores
    target, combine = stores[0].target.buffer, stores[0].combine
    row = [axis for axis in _row_axes(stores[0].target, extents) if axis not in nest.limited and len(stores) == 1]
    picks = tuple(1 if axis in row else extent for axis, extent in enumerate(extents))
    count, length = math.prod(picks) * len(stores), math.prod(extents[axis] for axis in row)
    keys, terms = Buffer(INT64, (count,), (1,)), Buffer(target.dtype, (count, length), (length, 1))

    everything = Access(target, tuple(map(Index.counter, range(len(target.shape)))))
    lowest, highest = span(everything.flat(), target.shape)
    bits = _position_bits(count)
    if (nowhere := highest - lowest + 1).bit_length() + bits > 63:
        raise DeviceFailure(f"a scatter of {count} terms into {target.size} elements is too large.", "Do it in parts.")

    def numbered(axes: list[int], scale: int = 1, offset: int = 0) -> Index:
        strides = dense_strides([extents[axis] for axis in axes])
        return Index.total(((scale * s, Index.counter(axis)) for s, axis in zip(strides, axes, strict=True)), offset)

    key_stores, term_stores = [], []
    for number, store in enumerate(stores):
        position = numbered([axis for axis in range(len(extents)) if axis not in row], len(stores), number)
        flat = store.target.flat()
        address = Index(flat.offset - lowest, tuple(step for step in flat.steps if step[0] not in row), flat.shift)
        key_stores.append(Store(Access(keys, (position,)), (address.value() << bits) + position.value()))
        term_stores.append(Store(Access(terms, (position, numbered(row))), store.value))
    strides = dict(stores[0].target.flat().steps)
    scatter = Scatter((), keys, terms, target, combine, lowest, nowhere, tuple((extents[a], strides[a]) for a in row))
    tasks = [
        Task(picks, tuple(key_stores), lengths=nest.lengths),
        Task(extents, tuple(term_stores), lengths=nest.lengths),
    ]
    if nest.limited:
        every = Index.counter(0)
        tasks.insert(0, Task((count,), (Store(Access(keys, (every,)), every.value() + (nowhere << bits)),)))
    return [*tasks, scatter]


def _row_axes(target: Access, extents: tuple[int, ...]) -> list[int]:
    """The axes that have a coordinate to themselves, and that no shift depends on."""
    alone = [i.steps[0][0] for i in target.point if len(i.steps) == 1 and i.shift is None]
    mentions = [axis for i in target.point for axis, _ in i.steps] + target.scattered_axes
    owned = owned_axes(target, [target], extents)
    return [axis for axis in owned if axis in alone and mentions.count(axis) == 1 and extents[axis] > 1]


def _position_bits(count: int) -> int:
    return (count - 1).bit_length()
