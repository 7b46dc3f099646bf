"""Lengths that are known only at run time, as polynomials over the integers that they come from.

While a function is traced, such a `Dim` stands in a shape where an int would. Equal forms are equal lengths, so
`x[1:n]` and `x[:n - 1]` pair up without a check. `==` compares forms, and is false where it cannot tell. An order is
proved from the limits of the symbols, or else refused.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeVar

import numpy as np

from numtape.errors import TracedShapeError, message

Limits: TypeAlias = tuple[int, int]
T = TypeVar("T")

#: The most elements in an array whose length nothing else limits, as with `np.arange(a, b)` in a loop.
LONGEST = 2**24

_numbers = itertools.count()
#: Each further `Positive` doubles the cases that a proof goes through.
_MOST_CASES = 6


class Symbol:
    """An integer in a closed range. The trace that makes it keeps its value."""

    def __init__(self, low: int, high: int) -> None:
        self.limits = low, high
        #: If it counts the trips of a loop, the value that it has in the last.
        self.last: Size | None = None
        self.order: tuple[Any, ...] = (0, next(_numbers))


@dataclass(frozen=True)
class Positive:
    """`max(of, 0)`"""

    of: Dim

    @property
    def limits(self) -> Limits:
        return 0, limits(self.of)[1]

    @property
    def order(self) -> tuple[Any, ...]:
        return self.of.depth, 0, self.of.order


@dataclass(frozen=True)
class Quotient:
    """`of // divisor`, for a positive divisor."""

    of: Dim
    divisor: int

    @property
    def limits(self) -> Limits:
        low, high = limits(self.of)
        return low // self.divisor, high // self.divisor

    @property
    def order(self) -> tuple[Any, ...]:
        return self.of.depth, self.divisor, self.of.order


Atom: TypeAlias = Symbol | Positive | Quotient
_Product: TypeAlias = tuple[Atom, ...]


if TYPE_CHECKING:  # a shape is a tuple of ints to a checker, since the same code serves both
    _Number = int
else:
    _Number = object


class Dim(_Number):
    """A sum of products of atoms, with whole coefficients. Arithmetic that leaves no atom gives an int."""

    __array_ufunc__ = None  # `np.int64(2) * dim` must reach `__rmul__`

    def __init__(self, terms: Mapping[_Product, int]) -> None:
        #: The most deeply nested come last.
        self.terms = dict(sorted(terms.items(), key=lambda term: [atom.order for atom in term[0]]))
        self.atoms = list({atom: None for product in self.terms for atom in product})
        self.order: tuple[Any, ...] = tuple((tuple(x.order for x in key), n) for key, n in self.terms.items())
        self.depth: int = 1 + max(atom.order[0] for atom in self.atoms)
        self._hash = hash(self.order)

    @staticmethod
    def of(atom: Atom) -> Dim:
        return Dim({(atom,): 1})

    def __add__(self, other: Size) -> Size:
        return _total([*self.terms.items(), *_terms(other)]) if _is_size(other) else NotImplemented

    def __mul__(self, other: Size) -> Size:
        if not _is_size(other):
            return NotImplemented
        pairs = itertools.product(self.terms.items(), _terms(other))
        return _total((tuple(sorted(a + b, key=lambda atom: atom.order)), m * n) for (a, m), (b, n) in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other if _is_size(other) else NotImplemented

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, divisor: int) -> Size:
        if isinstance(divisor, Dim):
            refuse()
        if divisor < 0:
            return -self // -divisor
        whole = _total((key, n // divisor) for key, n in self.terms.items() if n % divisor == 0 or not key)
        rest = self - whole * divisor
        low, high = (end // divisor for end in limits(rest))
        return whole + (Dim.of(Quotient(rest, divisor)) if isinstance(rest, Dim) and low < high else low)

    def __mod__(self, divisor: int) -> Size:
        return self - self // divisor * divisor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self.order == other.order

    def __hash__(self) -> int:
        return self._hash

    def __lt__(self, other: Size) -> bool:
        low, high = limits(self - other)
        if low < 0 <= high:
            refuse()
        return high < 0

    def __le__(self, other: Size) -> bool:
        return self < other + 1

    def __gt__(self, other: Size) -> bool:
        return not self <= other

    def __ge__(self, other: Size) -> bool:
        return not self < other

    def __index__(self) -> int:
        refuse()

    def __repr__(self) -> str:
        return f"<={limits(self)[1]}"


Size: TypeAlias = int | Dim


def refuse() -> NoReturn:
    raise TracedShapeError(
        message(
            "numtape does not support this use of an array whose length is known only at run time.",
            "Keep the whole array, and choose with np.where(mask, a, b).",
        )
    )


def _is_size(value: object) -> bool:
    return isinstance(value, int | Dim)


def _terms(size: Size) -> Iterable[tuple[_Product, int]]:
    return size.terms.items() if isinstance(size, Dim) else [((), size)]


def _total(terms: Iterable[tuple[_Product, int]]) -> Size:
    sums: dict[_Product, int] = {}
    for product, factor in terms:
        sums[product] = sums.get(product, 0) + factor
    sums = {product: factor for product, factor in sums.items() if factor}
    return Dim(sums) if any(sums) else sums.get((), 0)


def positive(size: Size) -> Size:
    """`max(size, 0)`. Of that and `size + max(-size, 0)`, always the one whose atom has a positive last term."""
    low, high = limits(size)
    if not isinstance(size, Dim) or low >= 0 or high <= 0:
        return size if low >= 0 else 0
    if next(reversed(size.terms.values())) < 0:
        return size + positive(-size)
    return Dim.of(Positive(size))


def maximum(a: Size, b: Size) -> Size:
    return b + positive(a - b)


def minimum(a: Size, b: Size) -> Size:
    return a - positive(a - b)


def limits(size: Size) -> Limits:
    """The least and the greatest that it can be."""
    return (-_greatest(-size), _greatest(size)) if isinstance(size, Dim) else (size, size)


@functools.lru_cache(maxsize=4096)
def _greatest(size: Size) -> int:
    """Intervals alone would not show that `i - max(i - 10, 0)` is at most 10. So a maximum is split into its cases."""
    if not isinstance(size, Dim):
        return size
    by_intervals = sum(max(n * end for end in _ends(product)) for product, n in size.terms.items())
    for product, factor in size.terms.items():
        if factor > 0 and len(product) == 1 and isinstance(counter := product[0], Symbol) and counter.last is not None:
            by_intervals = min(by_intervals, _greatest(size + factor * (counter.last - Dim.of(counter))))
            break
    maxima = [(key[0], n) for key, n in size.terms.items() if len(key) == 1 and isinstance(key[0], Positive)]
    if not maxima or sum(isinstance(atom, Positive) for atom in atoms_in(size)) > _MOST_CASES:
        return by_intervals
    atom, factor = max(maxima, key=lambda term: (term[1] > 0, term[0].order))
    rest = size - factor * Dim.of(atom)
    cases = _greatest(rest), _greatest(rest + factor * atom.of)
    return min(by_intervals, max(cases) if factor > 0 else min(cases))


def _ends(product: _Product) -> Limits:
    low = high = 1
    for atom in product:
        corners = [a * b for a in (low, high) for b in atom.limits]
        low, high = min(corners), max(corners)
    return low, high


def bound(size: Size) -> int:
    """The extent that holds it. That of a `Dim` is at least 2, since an extent of 1 would broadcast."""
    return max(_greatest(size), 2) if isinstance(size, Dim) else size


def bounded(shape: Iterable[Size]) -> tuple[int, ...]:
    return tuple(map(bound, shape))


def broadcast_shapes(*shapes: tuple[Any, ...]) -> tuple[Any, ...]:
    """As NumPy's. A `Dim` pairs only with itself, or with 1."""
    if not any(map(has_dims, shapes)):
        return np.broadcast_shapes(*shapes)
    columns = [{*column} - {1} for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(column) > 1 for column in columns):
        refuse()
    return tuple(column.pop() if column else 1 for column in reversed(columns))


def has_dims(shape: Iterable[object]) -> bool:
    return Dim in map(type, shape)


def atoms_in(size: Size) -> dict[Atom, None]:
    """At any depth, the inner ones first."""
    found: dict[Atom, None] = {}
    for atom in size.atoms if isinstance(size, Dim) else ():
        found |= {} if isinstance(atom, Symbol) else atoms_in(atom.of)
        found[atom] = None
    return found


def symbols_in(sizes: Iterable[Size]) -> list[Symbol]:
    return list({atom: None for size in sizes for atom in atoms_in(size) if isinstance(atom, Symbol)})


def evaluated(size: Size, value_of: Callable[[Symbol], Any], maximum: Callable[[Any, int], Any] = max) -> Any:
    """Its value, from that of each symbol, in whatever arithmetic those have."""
    known: dict[Atom, Any] = {}

    def value(size: Size) -> Any:
        terms = []
        for product, factor in reversed(list(_terms(size))):
            factors = [*map(known.__getitem__, product), *([factor] if factor != 1 or not product else [])]
            terms.append(functools.reduce(lambda a, b: a * b, factors))
        return functools.reduce(lambda a, b: a + b, terms)

    for atom in atoms_in(size):
        if isinstance(atom, Symbol):
            known[atom] = value_of(atom)
        else:
            known[atom] = maximum(value(atom.of), 0) if isinstance(atom, Positive) else value(atom.of) // atom.divisor
    return value(size)


def dims_in(value: object) -> Iterator[Dim]:
    """Those in a shape, a type or an op."""
    if isinstance(value, Dim):
        yield value
    for part in _parts(value):
        yield from dims_in(part)


def with_dims(value: T, change: Callable[[Dim], Size]) -> T:
    """A shape, a type or an op, with each `Dim` in it changed."""
    if not any(dims_in(value)):
        return value
    parts = [with_dims(part, change) for part in _parts(value)]
    changed: Any = change(value) if isinstance(value, Dim) else parts
    if not isinstance(value, Dim):
        kind: Any = type(value)
        changed = tuple(parts) if kind is tuple else kind(*parts)
    result: T = changed
    return result


def _parts(value: Any) -> Iterable[Any]:
    if dataclasses.is_dataclass(value) and not getattr(value, "is_padded", False):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return value if isinstance(value, tuple) else ()
