"""`sum(... for ...)` and its kin, as loops that carry their result."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from numtape.array import Tensor, storage_of
from numtape.capture.appends import iterates
from numtape.capture.effects import made, refuse
from numtape.capture.escapes.failures import check
from numtape.capture.escapes.values import current, holds, is_traced
from numtape.capture.flow.bodies import Variables
from numtape.capture.flow.branches import either_way
from numtape.capture.flow.carries import is_mutable_array
from numtape.capture.flow.logic import choose, either, negation
from numtape.capture.flow.loops import attempt_loop, run_loop
from numtape.capture.flow.native import Steps
from numtape.capture.flow.sequences import Indexed, sequence_of
from numtape.capture.introspection.locations import variable
from numtape.capture.introspection.objects import MISSING, cells_of
from numtape.capture.operations.calls import callee
from numtape.capture.operations.operators import binary, elements, truth
from numtape.capture.state import state
from numtape.tape import context, left_to_python, tick

#: An array of no more entries is better built from a list.
_FEW_ENTRIES = 16
#: No more copies of a loop compile sooner than a loop around it.
_FEW_LOOPS = 4


class Clause(NamedTuple):
    """One `for` of a comprehension."""

    iterable: Any
    #: For an item, a function that gives the next clause or the element, and one for each `if`.
    bind: Callable[[Any], tuple[Callable[[], Any], ...]] = lambda item: (lambda: item,)

    def in_python(self) -> Iterator[Any]:
        for item in self.iterable.python() if isinstance(self.iterable, Indexed) else elements(self.iterable):
            then, *tests = self.bind(item)
            if all(test() for test in tests):
                yield from found.in_python() if isinstance(found := then(), Clause) else [found]

    def run(self, variables: Variables, take: Callable[[Callable[[], Any]], None]) -> None:
        """Hand each element to `take`, as a function that computes it."""

        def step(then: Callable[[], Any], *tests: Callable[[], Any]) -> None:
            if tests:
                either_way(tests[0](), variables, functools.partial(step, then, *tests[1:]), lambda: None)
            else:
                take(then)

        run_loop(self.iterable, lambda item: step(*self.bind(item)), variables)


def sharing(bind: Callable[[Any], tuple[Any, ...]], names: tuple[str, ...]) -> Callable[[Any], tuple[Any, ...]]:
    """The `bind` of a clause whose steps share these variables, so that a lambda sees their latest values."""
    shared: dict[str, CellType] = {}

    def rebound(part: FunctionType) -> FunctionType:
        cells = cells_of(part)
        for name in cells.keys() & names:
            shared.setdefault(name, CellType()).cell_contents = cells[name].cell_contents
        closure = tuple(shared[name] if name in names else cell for name, cell in cells.items())
        return FunctionType(part.__code__, part.__globals__, closure=closure)

    return lambda item: tuple(map(rebound, bind(item)))


class _Elements(NamedTuple):
    clause: Clause
    #: All of a list is computed before any of it is used.
    is_list: bool

    def fold(self, start: object, combine: Callable[[Any, Any], Any], *, stops: bool = False) -> Any:
        """As `functools.reduce`. One that `stops` does so at the first true result."""
        result, home, waiting = variable(".result", CellType(start)), state.attempt, []
        variables = Variables.carrying(result, stop=result if stops and not self.is_list else None)

        def take(compute: Callable[[], Any]) -> None:
            start, found = tick(), compute()
            if isinstance(found, Clause):
                found.run(variables, take)
            elif self.is_list and _may_change(found, start):
                if state.attempt is not home:
                    refuse("lists an array that a later element may change")
                waiting.append(found)
            else:
                result.set(combine(result.get(), found))

        self.clause.run(variables, take)
        return functools.reduce(combine, waiting, result.get())


def _may_change(element: object, start: int) -> bool:
    def is_older(x: object) -> bool:
        return is_mutable_array(x) and not (isinstance(x, Tensor) and storage_of(x).born > start)

    return holds(current(element), is_older)


def _sum(found: _Elements, /, start: object = 0) -> Any:
    return found.fold(start, functools.partial(binary, operator.add))


def _product(found: _Elements, /, *, start: object = 1) -> Any:
    return found.fold(start, functools.partial(binary, operator.mul))


def _any(found: _Elements, /) -> Any:
    return found.fold(False, lambda seen, x: either(seen, lambda: truth(x)), stops=True)


def _all(found: _Elements, /) -> Any:
    return negation(found.fold(False, lambda failed, x: either(failed, lambda: negation(x)), stops=True))


def _extremum(function: Any, found: _Elements, /, *, key: object = None, default: object = MISSING) -> Any:
    beats = operator.gt if function is max else operator.lt
    best, seen = variable(".result", CellType()), variable(".seen", CellType(False))
    variables = Variables.carrying(best, seen)

    def better(old: Any, new: Any) -> Any:
        if key is None:
            return callee(function)(old, new)
        return choose(binary(beats, new[0], old[0]), lambda: new, lambda: old)

    def take(compute: Callable[[], Any]) -> None:
        if isinstance(new := compute(), Clause):
            return new.run(variables, take)
        old, new = best.get(), new if key is None else (callee(key)(new), new)
        best.set(new if old is MISSING else choose(seen.get(), lambda: better(old, new), lambda: new))
        return seen.set(True)

    def winner() -> Any:
        return best.get() if key is None else best.get()[1]

    found.clause.run(variables, take)
    if default is not MISSING:
        return choose(seen.get(), winner, lambda: default)
    check(seen.get(), ValueError(f"{function.__name__}() iterable argument is empty"))
    return winner()


def _appended(clause: Clause, *first: object) -> list[Any]:
    """The list, as a loop of `append` would make it."""
    items: list[Any] = made(list(first))

    def take(compute: Callable[[], Any]) -> None:
        if isinstance(found := compute(), Clause):
            found.run(Variables.carrying(), take)
        else:
            callee(items.append)(found)

    clause.run(Variables.carrying(), take)
    return items


def listed(clause: Clause) -> list[Any]:
    """A list comprehension that no function is handed at once."""
    sequence = sequence_of(clause.iterable)
    is_long = sequence is not None and (is_traced(sequence.length) or sequence.length > _FEW_ENTRIES)
    return _appended(clause) if is_long else made(list(clause.in_python()))


def listed_calls(clause: Clause) -> list[Any]:
    """A list comprehension of one clause that is better unrolled, unless its calls hold loops, as a solver's do."""
    source, staging = clause.iterable, context.staging
    sequence = sequence_of(source)
    if sequence is not None and is_traced(sequence.length):
        return _appended(clause)
    if staging is None or sequence is None or sequence.length <= _FEW_LOOPS:
        return made(list(clause.in_python()))
    start, python = len(staging.nodes), clause.in_python()
    first = next(python)
    if not iterates(staging.nodes[start:]):
        return made([first, *python])
    items = _appended(Clause(range(1, sequence.length), lambda position: clause.bind(sequence.at(position))), first)
    if type(source) is list and len(source) != sequence.length:
        raise left_to_python("a comprehension that changes the list that it runs over")
    return items


def _entries(clause: Clause) -> Any:
    """A list, or for a long one of traced values of one type, the array that NumPy would make of it."""
    sequence = sequence_of(clause.iterable)
    if sequence is None or is_traced(sequence.length) or sequence.may_grow or sequence.length <= _FEW_ENTRIES:
        return listed_calls(clause)

    def entry(position: Any) -> Any:
        return clause.bind(sequence.at(position))[0]()

    start, first = tick(), entry(0)
    if holds(current(first), is_traced) and not _may_change(first, start):
        first = callee(np.array)(first)
        stack = np.zeros_like(first, shape=(sequence.length, *first.shape), order="C")

        def step(counter: Any) -> None:
            start, found = tick(), entry(counter + 1)
            row = callee(np.array)(found)
            if _may_change(found, start) or (row.shape, row.dtype) != (first.shape, first.dtype):
                refuse("lists values of different types, or an array that a later element may change")
            stack[counter + 1] = row

        if attempt_loop(Steps(sequence.length - 1, step, None), Variables.carrying(), can_be_plain=False) is None:
            stack[0] = first
            return stack
    return made([first, *map(entry, range(1, sequence.length))])


_FOLDS: dict[int, Callable[..., Any]] = {
    id(sum): _sum,
    id(math.prod): _product,
    id(any): _any,
    id(all): _all,
    id(max): functools.partial(_extremum, max),
    id(min): functools.partial(_extremum, min),
}
#: They start by making an array of a list.
_OF_ARRAYS = (np.array, np.asarray, np.stack, np.sum, np.prod, np.mean, np.max, np.min)
_OF_PIECES = (np.concatenate, np.hstack, np.vstack)


def over(function: object, form: str, clause: Clause, /, *args: object, **kwargs: object) -> Any:
    """A call whose first argument is a "generator", a "list", a "simple list" of one clause, or a "sequence"."""
    if id(function) in _FOLDS and not (args and function is not sum):
        return _FOLDS[id(function)](_Elements(clause, form.endswith("list")), *args, **kwargs)
    if form == "sequence":
        first = clause.iterable.python() if isinstance(clause.iterable, Indexed) else clause.iterable
    elif form == "simple list" and any(function is x for x in _OF_ARRAYS):
        first = _entries(clause)
        if function is np.stack and isinstance(first, Tensor) and not (args or kwargs):
            return first
        first = list(first) if function is np.stack and not isinstance(first, list) else first
    elif form.endswith("list") and any(function is x for x in _OF_PIECES):
        first = _appended(clause)
    else:
        first = made(clause.in_python() if form == "generator" else list(clause.in_python()))
    return callee(function)(first, *args, **kwargs)
