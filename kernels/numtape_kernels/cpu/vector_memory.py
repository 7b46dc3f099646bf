"""Loads and stores of a vector's worth of elements, however they lie in memory."""

from collections.abc import Callable
from typing import NamedTuple

from numtape_kernels.cpu import instructions as ins
from numtape_kernels.cpu.llvm import Int, Value
from numtape_kernels.scalar import BOOL, DType

#: Reversed arrays, and the parts of complex ones, are loaded as whole vectors and put in order.
SHUFFLED_STRIDES = (-1, 2)


class Tail(NamedTuple):
    """The last vector of a loop, of which only the first `length` lanes exist."""

    length: Int
    mask: Value


class Place(NamedTuple):
    """Lane `i` is the element `i * stride + shifts[i]` past `first`."""

    dtype: DType
    first: Value
    stride: Int
    shifts: Value | None

    @property
    def is_single(self) -> bool:
        return self.stride == 0 and self.shifts is None

    @property
    def is_contiguous(self) -> bool:
        return self.stride == 1 and self.shifts is None

    def of_lane(self, number: Int) -> "Place":
        distance = self.first.function.word(number) * self.stride
        if self.shifts is not None:
            distance += ins.lane(self.shifts, number)
        return Place(self.dtype, self.first.at(distance, ins.memory_type(self.dtype)), 0, None)


def load(place: Place, lanes: int, tail: Tail | None) -> Value:
    """The elements at `place`: one value if it is a single element, else a vector."""
    function, element = place.first.function, ins.memory_type(place.dtype)
    if place.is_single or lanes == 1:
        return _from_memory(place.first.load(element), place.dtype)
    type = ins.vector_type(element, lanes)
    if place.is_contiguous and tail is None:
        return _from_memory(place.first.load(type), place.dtype)
    if place.is_contiguous and tail is not None and isinstance(tail.length, int):
        vector = function.constant(type, "zeroinitializer")
        for span in _pieces(tail.length):
            piece = place.first.at(span.start, element).load(ins.vector_type(element, len(span)))
            vector = ins.with_lanes(vector, span, piece)
        return _from_memory(vector, place.dtype)
    if place.is_contiguous and tail is not None:
        name = ins.overload("masked.load", element, lanes) + ".p0"
        zeros = function.constant(type, "zeroinitializer")
        return _from_memory(function.call(type, name, place.first, tail.mask, zeros), place.dtype)
    if place.shifts is None and tail is None and place.stride in SHUFFLED_STRIDES:
        return _from_memory(_shuffled(place, lanes), place.dtype)
    vector = function.constant(type, "poison")
    for number in range(lanes):
        # Lanes past the end repeat the last real one, so that they touch no other memory.
        source = number if tail is None else (function.word(tail.length) - 1).min(number)
        vector = ins.with_lane(vector, number, place.of_lane(source).first.load(element))
    return _from_memory(vector, place.dtype)


def _shuffled(place: Place, lanes: int) -> Value:
    def run(start: int) -> Value:
        element = ins.memory_type(place.dtype)
        return place.first.at(start, element).load(ins.vector_type(element, lanes))

    if place.stride == -1:
        return ins.shuffle(run(1 - lanes), range(lanes)[::-1])
    # The two runs overlap by one, so that the second ends at the last element wanted.
    return ins.shuffle(run(0), [*range(0, lanes, 2), *range(lanes + 1, 2 * lanes, 2)], run(lanes - 1))


def store(place: Place, value: Value, tail: Tail | None, merge: Callable[[Value, Value], Value] | None) -> None:
    """Write `value`, or `merge(old, value)`. Lanes that meet in one element take their turns in order."""
    function, lanes = value.function, ins.lanes_of(value)
    if lanes > 1 and not place.is_contiguous:
        length = lanes if tail is None else tail.length
        if isinstance(length, int):
            for constant in range(length):
                store(place.of_lane(constant), ins.lane(value, constant), None, merge)
        else:
            with function.range(0, length) as number:
                store(place.of_lane(number), ins.lane(value, number), None, merge)
        return
    if merge is not None:
        value = merge(load(place, lanes, tail), value)
    if place.dtype == BOOL:
        value = value.to(ins.vector_type("i8", lanes), "zext")
    if tail is None or lanes == 1:
        place.first.store(value)
    elif isinstance(tail.length, int):
        for span in _pieces(tail.length):
            place.first.at(span.start, ins.element_of(value)).store(ins.shuffle(value, span))
    else:
        name = ins.overload("masked.store", ins.element_of(value), lanes) + ".p0"
        function.call("void", name, value, place.first, tail.mask)


def _pieces(length: int) -> list[range]:
    """Cuts a tail of known length into powers of two. A masked store is slow, and so is a load soon after one."""
    sizes = [1 << bit for bit in reversed(range(length.bit_length())) if length >> bit & 1]
    return [range(length & -2 * size, (length & -2 * size) + size) for size in sizes]


def _from_memory(value: Value, dtype: DType) -> Value:
    if dtype != BOOL:
        return value
    return ins.apply("ne", BOOL, value, value.function.constant(value.type, "zeroinitializer"))
