"""`einsum`, as views, sums and products of two operands at a time."""

import collections
import functools
import string
import sys
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from numtape.array.assign import check_cast
from numtape.array.complex.linear import join, product, split
from numtape.array.complex.tensor import Complex
from numtape.array.convert import as_array, compute, part_dtype, promoted, supported
from numtape.array.functions.views import rearrange
from numtape.array.lengths import broadcast_shapes, is_dynamic, stretched_to
from numtape.array.registry import SAME, implements
from numtape.array.tensor import Tensor
from numtape.array.types import DTypeLike, NDArray
from numtape.errors import message
from numtape.ir import DType, Shape
from numtape.ir.dimensions import bounded
from numtape.ops.matmul import Matmul

#: In the order in which NumPy numbers and sorts them.
_LETTERS = string.ascii_uppercase + string.ascii_lowercase

#: Up to this many operands, every order of the products is tried. Five have 180 orders, and six have 2,700.
_MOST_SEARCHED = 5


class _Term(NamedTuple):
    """An array with a letter for each axis."""

    letters: str
    array: Tensor


def _operands(operands: tuple[Any, ...], dtype: DTypeLike, casting: str) -> tuple[str, list[Tensor], DType]:
    """The subscripts, the arrays, and the dtype that they can all be cast to."""
    subscripts, *values = operands if isinstance(operands[0], str) else _with_subscripts(operands)
    arrays = list(map(as_array, values))
    dtype = promoted(*arrays) if dtype is None else np.dtype(dtype)
    for array in arrays:
        check_cast(array, dtype, casting)
    return subscripts, _paired(subscripts, arrays) if any(map(is_dynamic, arrays)) else arrays, dtype


def _paired(subscripts: str, arrays: list[Tensor]) -> list[Tensor]:
    """The arrays, with one form for the run-time length of each letter."""
    terms = list(map(_Term, _parse(subscripts, tuple((1,) * x.ndim for x in arrays))[0], arrays))
    sizes = collections.defaultdict(list)
    for letters, array in terms:
        for letter, size in zip(letters, array._dims, strict=True):
            sizes[letter].append((size,))
    extents = {letter: broadcast_shapes(*found)[0] for letter, found in sizes.items()}
    return [stretched_to(array, tuple(extents[letter] for letter in letters)) for letters, array in terms]


def _complex_einsum(
    *operands: object, dtype: DTypeLike = None, casting: str = "safe", optimize: object = True
) -> Tensor:
    subscripts, arrays, dtype = _operands(operands, dtype, casting)
    inputs, output, _ = _parse(subscripts, tuple([array._dims for array in arrays]))
    arrays = [x.astype(dtype if isinstance(x, Complex) else part_dtype(dtype), copy=False) for x in arrays]
    letters, result = _multiplied(list(map(_Term, inputs, arrays)), output, optimize, _complex_product)
    return join(*[np.einsum(f"{letters}->{output}", part) for part in split(result)])


@implements(np.einsum, complex=_complex_einsum, joins_arrays=True)
def einsum(*operands: object, dtype: DTypeLike = None, casting: str = "safe", optimize: object = True) -> Tensor:
    subscripts, arrays, dtype = _operands(operands, None if dtype is None else supported(dtype), casting)
    inputs, output, extents = _parse(subscripts, tuple([array._dims for array in arrays]))
    terms = [_simplified(x.astype(dtype, copy=False), own, extents) for x, own in zip(arrays, inputs, strict=True)]
    letters, result = _summed(_multiplied(terms, output, optimize, _product), output)
    if not output:
        return result[()]
    return result if letters == output else rearrange(_view, result, f"{letters}->{output}")


def _with_subscripts(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """`a, [0, 1], b, [1], [0]` as `"AB,B->A", a, b`."""

    def spell(axes: Sequence[int | EllipsisType]) -> str:
        if any(axis is not ... and not 0 <= axis < len(_LETTERS) for axis in axes):
            raise ValueError(message(f"subscript is not within the valid range [0, {len(_LETTERS)})"))
        return "".join("..." if axis is ... else _LETTERS[axis] for axis in axes)

    output = "->" + spell(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(spell, operands[1::2])) + output, *operands[:-1:2]


@functools.lru_cache(maxsize=1024)
def _parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, dict[str, int]]:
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


def _view(phantom: NDArray, subscripts: str) -> object:
    return np.einsum(subscripts, phantom)


def _simplified(array: Tensor, letters: str, extents: dict[str, int]) -> _Term:
    """A view without the axes that broadcast, in which a repeated letter has become a diagonal."""
    if stretched := [axis for axis, letter in enumerate(letters) if array._dims[axis] != extents[letter]]:
        array = array.squeeze(tuple(stretched))
        letters = "".join(letter for axis, letter in enumerate(letters) if axis not in stretched)
    while is_dynamic(array) and (twice := next((x for x in letters if letters.count(x) > 1), None)):
        array = np.diagonal(array, 0, first := letters.index(twice), letters.index(twice, first + 1))
        letters = letters.replace(twice, "", 2) + twice
    distinct = "".join(dict.fromkeys(letters))
    return _Term(distinct, array if distinct == letters else rearrange(_view, array, f"{letters}->{distinct}"))


def _multiplied(
    terms: list[_Term], output: str, optimize: object, multiply: Callable[[_Term, _Term, str], _Term]
) -> _Term:
    """All the terms in one. `multiply` takes two, and the letters that are wanted after it."""
    for group in _path(terms, output, optimize):
        first, *others = [terms.pop(position) for position in sorted(group, reverse=True)][::-1]
        while others:
            second = others.pop(0)
            first = multiply(first, second, output + "".join(term.letters for term in terms + others))
        terms.append(first)
    return terms[0]


def _path(terms: list[_Term], output: str, optimize: object) -> list[tuple[int, ...]]:
    """Which terms to multiply at each step. Their product goes to the end of the list."""
    if len(terms) < 3:
        return [tuple(range(len(terms)))]
    subscripts = ",".join(term.letters for term in terms) + "->" + output
    shapes = tuple([bounded(term.array._dims) for term in terms])
    return _best_path(subscripts, shapes) if isinstance(optimize, bool) else _search(subscripts, shapes, optimize)


@functools.lru_cache(maxsize=1024)
def _best_path(subscripts: str, shapes: tuple[Shape, ...]) -> list[tuple[int, ...]]:
    # Products take two operands, so there is no path that makes no intermediate, and their size has no limit.
    return _search(subscripts, shapes, ("optimal" if len(shapes) <= _MOST_SEARCHED else "greedy", sys.maxsize))


def _search(subscripts: str, shapes: tuple[Shape, ...], optimize: Any) -> list[tuple[int, ...]]:
    found, _ = np.einsum_path(subscripts, *[np.broadcast_to(0, shape) for shape in shapes], optimize=optimize)
    steps: list[tuple[int, ...]] = found[1:]
    return steps


@implements(np.einsum_path, complex=SAME)
def einsum_path(*operands: Any, optimize: Any = "greedy") -> object:
    return np.einsum_path(
        *[np.broadcast_to(0, bounded(x._dims)) if isinstance(x, Tensor) else x for x in operands], optimize=optimize
    )


def _summed(term: _Term, wanted: str) -> _Term:
    axes = tuple(axis for axis, letter in enumerate(term.letters) if letter not in wanted)
    if not axes:
        return term
    return _Term("".join(x for x in term.letters if x in wanted), term.array.sum(axes, term.array.dtype))


def _kept_letters(left: _Term, right: _Term, wanted: str) -> str:
    return "".join(x for x in dict.fromkeys(wanted) if x in left.letters + right.letters)


def _product(left: _Term, right: _Term, wanted: str) -> _Term:
    left, right = _summed(left, wanted + right.letters), _summed(right, wanted + left.letters)
    letters = _kept_letters(left, right, wanted)
    return _Term(letters, compute(Matmul(left.letters, right.letters, letters), left.array, right.array))


def _complex_product(left: _Term, right: _Term, wanted: str) -> _Term:
    letters = _kept_letters(left, right, wanted)
    real = functools.partial(np.einsum, f"{left.letters},{right.letters}->{letters}")
    return _Term(letters, product(real, left.array, right.array))
