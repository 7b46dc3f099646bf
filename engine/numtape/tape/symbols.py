"""Between the integers that a trace computes and the `Dim` that stands for each in a shape.

A symbol belongs to the trace or body that computes its value, and ends with it. So does any `Dim` that has it.
"""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping

from numtape.analysis.affine import fingerprint, linear_parts
from numtape.analysis.bounds import bounds
from numtape.errors import TraceEscapeError, message
from numtape.ir import Constant, Node, dimensions
from numtape.ir.dimensions import Dim, Size, Symbol, dims_in, evaluated, limits, symbols_in
from numtape.ops import arithmetic, logic, rounding
from numtape.ops.elementwise import where
from numtape.ops.indices import Within
from numtape.ops.loop import INDEX
from numtape.tape.cell import Cell, Recorded
from numtape.tape.emitting import Emitting
from numtape.tape.scopes import context, setting
from numtape.tape.staging import SYMBOLS, Staging

#: How far back the form of an integer is looked for.
_DEPTH = 8
#: No product of a few symbols within this range overflows, if it is the size of an array.
_LARGEST = 2**40


def _stagings() -> Iterator[Staging]:
    """From the innermost outward."""
    staging = context.staging
    while staging is not None:
        yield staging
        staging = staging.outer


def _owner_of(size: Size) -> Staging:
    """The innermost trace that it depends on."""
    symbols = symbols_in([size])
    if not all(symbol in SYMBOLS for symbol in symbols) or context.staging is None:
        raise TraceEscapeError(message("an array of traced shape was used after the call or the step that made it."))
    return next(x for x in _stagings() if x.outer is None or any(SYMBOLS[s].born > x.born for s in symbols))


def is_local(size: Size) -> bool:
    """Whether it ends with the body that is being traced."""
    return isinstance(size, Dim) and _owner_of(size) is context.staging


def is_known_in(staging: Staging, size: Size) -> bool:
    """For the running trace, or one around it."""
    return not isinstance(size, Dim) or _owner_of(size).born <= staging.born


def value_of(size: Size) -> Cell:
    """It is computed once, and as far out as it can be. So loops share it, and can be seen to."""
    owner = _owner_of(size)
    if size not in owner.values:
        with setting("staging", owner), Emitting() as builder:
            node = evaluated(size, lambda symbol: builder.node_for(SYMBOLS[symbol]), arithmetic.maximum)
            node = node if _is_within(bounds(node), limits(size)) else Within(*limits(size))(node)
        owner.values[size], owner.sizes[node] = _cell(node, owner), size
    return owner.values[size]


def _is_within(inner: tuple[int, int] | None, outer: tuple[int, int]) -> bool:
    return inner is not None and outer[0] <= inner[0] and inner[1] <= outer[1]


def _cell(node: Node, owner: Staging) -> Cell:
    assert isinstance(node, Recorded)
    cell = Cell(INDEX, None, node)
    cell.born = owner.born + 1  # a body inside must capture it
    return cell


def symbol_for(cell: Cell, low: int, high: int) -> Size:
    """For a traced int64 that is sure to lie in this range. Equal computations get one symbol."""
    assert context.staging is not None
    return _symbol(context.staging.node_of(context.staging.current(cell)), context.staging, low, high)


def _symbol(node: Node, owner: Staging, low: int, high: int) -> Size:
    if low >= high:
        return low
    key = fingerprint(node), low, high
    if key not in owner.sizes:
        SYMBOLS[symbol := Symbol(low, high)] = _cell(node, owner)
        owner.symbols.append(symbol)
        owner.sizes[key] = Dim.of(symbol)
    return owner.sizes[key]


def values_of_lengths(types: object) -> dict[Dim, Cell]:
    """What a graph must take to be traced on these types after their trace has ended: each length, and each symbol."""
    dims = list(dims_in(types)) if SYMBOLS else []
    return {dim: value_of(dim) for dim in (*dims, *map(Dim.of, symbols_in(dims)))}


@contextlib.contextmanager
def lengths_from(values: Mapping[Dim, Cell]) -> Iterator[None]:
    """While entered, these lengths belong to the running body, which has captured their values."""
    staging, before = context.staging, {symbol: SYMBOLS.get(symbol) for symbol in symbols_in(values)}
    assert staging is not None
    for dim, cell in values.items():
        staging.values[dim], staging.sizes[staging.entries[cell]] = _cell(staging.entries[cell], staging), dim
    SYMBOLS.update({symbol: staging.values[Dim.of(symbol)] for symbol in before})
    try:
        yield
    finally:
        for symbol, old in before.items():
            if old is None:
                del SYMBOLS[symbol]
            else:
                SYMBOLS[symbol] = old


def count_up_to(counter: Cell, most_trips: int, trips: Cell) -> None:
    """Let forms know that a loop's counter stays below its trips, so that `x[i]` needs no check for `i < len(x)`."""
    if isinstance(count := size_in(trips, makes_symbols=False), Dim):
        for symbol in symbols_in([symbol_for(counter, 0, most_trips - 1)]):
            symbol.last = count - 1


def at_most(size: Size, most: int) -> Size:
    """The same length, whose form may not show that it is no more than this."""
    if not isinstance(size, Dim) or limits(size)[1] <= most:
        return size
    value = value_of(size)
    assert value.node is not None
    return _symbol(value.node, _owner_of(size), max(limits(size)[0], 0), most)


def size_in(cell: Cell, *, makes_symbols: bool = True) -> Size | None:
    """The form of a traced int64 scalar. None if it has no known limits, or would need a new symbol and may not."""
    staging = context.staging
    assert staging is not None
    return _form(staging.node_of(staging.current(cell)), staging, _DEPTH, makes_symbols)


def _form(node: Node, staging: Staging, depth: int, makes_symbols: bool) -> Size | None:
    if isinstance(node.op, Constant):
        return int(node.op.data)
    if node in staging.sizes:
        return staging.sizes[node]
    source = None if node.inputs else next((x for x, entry in staging.entries.items() if entry is node), None)
    if source is not None and source.epoch is None and source.data is None and staging.outer is not None:
        outer = staging.outer
        return _form(outer.node_of(outer.current(source)), outer, depth, makes_symbols)
    of_operand = functools.cache(lambda x: _form(x, staging, depth - 1, makes_symbols))
    found, known = _from_operands(node, of_operand) if depth else None, bounds(node)
    if found is not None and (known is None or _is_within(limits(found), known) or not makes_symbols):
        return found
    return _symbol(node, staging, *known) if makes_symbols and known and max(map(abs, known)) < _LARGEST else None


def _from_operands(node: Node, form: Callable[[Node], Size | None]) -> Size | None:
    op, operands = node.op, node.inputs
    if op is where and operands[0].op in (logic.less, logic.less_equal, logic.greater, logic.greater_equal):
        # Python's own `max` and `min`
        compared, chosen = operands[0].inputs, operands[1:]
        if any(x.type != INDEX for x in compared) or {*map(form, compared)} != {*map(form, chosen)}:
            return None
        is_greater = (operands[0].op in (logic.greater, logic.greater_equal)) == (form(compared[0]) == form(chosen[0]))
        op, operands = arithmetic.maximum if is_greater else arithmetic.minimum, chosen
    if not operands or any(x.type != INDEX for x in operands) or not (op in _OPERATIONS or linear_parts(node)):
        return None
    forms = [found for x in operands if (found := form(x)) is not None]
    if len(forms) < len(operands) or (op is rounding.floor_divide and (isinstance(forms[1], Dim) or not forms[1])):
        return None
    return _OPERATIONS[op](*forms) if op in _OPERATIONS else forms[0]


_OPERATIONS: dict[Hashable, Callable[..., Size]] = {
    arithmetic.add: lambda a, b: a + b,
    arithmetic.subtract: lambda a, b: a - b,
    arithmetic.multiply: lambda a, b: a * b,
    arithmetic.negative: lambda a: -a,
    arithmetic.maximum: dimensions.maximum,
    arithmetic.minimum: dimensions.minimum,
    rounding.floor_divide: lambda a, b: a // b,
}
