"""`einsum`, as views, sums and products of two operands at a time."""

import collections
import functools
import string
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numtape.array.assign import check_cast
from numtape.array.convert import compute, result_type, supported
from numtape.array.dispatch import implements
from numtape.array.functions.common import as_array
from numtape.array.functions.views import rearrange
from numtape.array.tensor import Tensor
from numtape.errors import message
from numtape.ir import Shape
from numtape.ops.matmul import Matmul

#: In the order in which NumPy numbers and sorts them.
_LETTERS = string.ascii_uppercase + string.ascii_lowercase

#: Every order is tried for this many operands, which have 180. Six have 2,700.
_MOST_SEARCHED = 5


class Term(NamedTuple):
    """An array with a letter for each axis."""

    letters: str
    array: Tensor


@implements(np.einsum, joins_arrays=True)
def einsum(*operands: Any, dtype: Any = None, casting: str = "safe", optimize: Any = True) -> Tensor:
    subscripts, *values = operands if isinstance(operands[0], str) else spelled(operands)
    arrays = list(map(as_array, values))
    dtype = result_type(*arrays) if dtype is None else supported(dtype)
    for array in arrays:
        check_cast(array, dtype, casting)
    inputs, output, extents = parse(subscripts, tuple([array.shape for array in arrays]))
    terms = [_simplified(x.astype(dtype, copy=False), own, extents) for x, own in zip(arrays, inputs, strict=True)]
    letters, result = _summed(multiplied(terms, output, optimize, _product), output)
    if not output:
        scalar: Tensor = result[()]
        return scalar
    return result if letters == output else rearrange(_view, result, f"{letters}->{output}")


def spelled(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """`a, [0, 1], b, [1], [0]` as `"AB,B->A", a, b`."""

    def spell(axes: Any) -> str:
        if any(axis is not ... and not 0 <= axis < len(_LETTERS) for axis in axes):
            raise ValueError(message(f"subscript is not within the valid range [0, {len(_LETTERS)})"))
        return "".join("..." if axis is ... else _LETTERS[axis] for axis in axes)

    output = "->" + spell(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(spell, operands[1::2])) + output, *operands[:-1:2]


@functools.lru_cache(maxsize=1024)
def parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, dict[str, int]]:
    """The letters of each operand and of the result, with nothing left implicit, and the extent of each."""
    try:  # NumPy checks the syntax, on operands of one element
        np.einsum(subscripts, *[np.zeros((1,) * len(shape)) for shape in shapes])
    except ValueError as error:
        raise ValueError(message(str(error))) from None
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        counts = collections.Counter(given)
        output = "..." + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    terms = given.split(",")
    elided = [len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes, strict=True)]
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)[: max(elided)]
    inputs = [term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, elided, strict=True)]

    extents: dict[str, int] = {}
    for letters, shape in zip(inputs, shapes, strict=True):
        for letter, n in zip(letters, shape, strict=True):
            known = extents.get(letter, 1)
            if n != shape[letters.index(letter)] or (n != known and 1 not in (n, known)):
                raise ValueError(message(f"einsum: the shapes {shapes} do not fit {subscripts!r}"))
            extents[letter] = known if n == 1 else n
    return inputs, output.replace("...", spare), extents


def _view(phantom: Any, subscripts: str) -> Any:
    return np.einsum(subscripts, phantom)


def _simplified(array: Tensor, letters: str, extents: dict[str, int]) -> Term:
    """A view without the axes that broadcast, in which a repeated letter has become a diagonal."""
    if stretched := [axis for axis, letter in enumerate(letters) if array.shape[axis] != extents[letter]]:
        array = array.squeeze(tuple(stretched))
        letters = "".join(letter for axis, letter in enumerate(letters) if axis not in stretched)
    distinct = "".join(dict.fromkeys(letters))
    return Term(distinct, array if distinct == letters else rearrange(_view, array, f"{letters}->{distinct}"))


def multiplied(terms: list[Term], output: str, optimize: Any, product: Callable[[Term, Term, str], Term]) -> Term:
    """All the terms in one. `product` takes two, and the letters that are wanted after it."""
    for group in _path(terms, output, optimize):
        first, *others = [terms.pop(position) for position in sorted(group, reverse=True)][::-1]
        while others:
            second = others.pop(0)
            first = product(first, second, output + "".join(term.letters for term in terms + others))
        terms.append(first)
    return terms[0]


def _path(terms: list[Term], output: str, optimize: Any) -> list[tuple[int, ...]]:
    """Which terms to multiply at each step. Their product goes to the end of the list."""
    if len(terms) < 3:
        return [tuple(range(len(terms)))]
    subscripts = ",".join(term.letters for term in terms) + "->" + output
    shapes = tuple([term.array.shape for term in terms])
    return _best_path(subscripts, shapes) if isinstance(optimize, bool) else _search(subscripts, shapes, optimize)


@functools.lru_cache(maxsize=1024)
def _best_path(subscripts: str, shapes: tuple[Shape, ...]) -> list[tuple[int, ...]]:
    # Products take two operands, so there is no path that makes no intermediate, and their size has no limit.
    return _search(subscripts, shapes, ("optimal" if len(shapes) <= _MOST_SEARCHED else "greedy", sys.maxsize))


def _search(subscripts: str, shapes: tuple[Shape, ...], optimize: Any) -> list[tuple[int, ...]]:
    found, _ = np.einsum_path(subscripts, *[np.broadcast_to(0, shape) for shape in shapes], optimize=optimize)
    steps: list[tuple[int, ...]] = found[1:]
    return steps


@implements(np.einsum_path)
def einsum_path(*operands: Any, optimize: Any = "greedy") -> Any:
    return np.einsum_path(
        *[np.broadcast_to(0, x.shape) if isinstance(x, Tensor) else x for x in operands], optimize=optimize
    )


def _summed(term: Term, wanted: str) -> Term:
    axes = tuple(axis for axis, letter in enumerate(term.letters) if letter not in wanted)
    if not axes:
        return term
    return Term("".join(x for x in term.letters if x in wanted), term.array.sum(axes, term.array.dtype))


def _product(left: Term, right: Term, wanted: str) -> Term:
    left, right = _summed(left, wanted + right.letters), _summed(right, wanted + left.letters)
    letters = "".join(x for x in dict.fromkeys(wanted) if x in left.letters + right.letters)
    return Term(letters, compute(Matmul(left.letters, right.letters, letters), left.array, right.array))
