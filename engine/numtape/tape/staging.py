"""The scope of `jit` and `trace`, whose values have types but no data."""

from collections.abc import Callable, Hashable
from typing import Any, Self

from numtape.analysis.bounds import bounds
from numtape.errors import Site, TraceEscapeError, message, user_site
from numtape.ir import INPUT, Array, Constant, Graph, Input, Node, Op, Type
from numtape.ir.dimensions import Size, Symbol, bounded
from numtape.runtime.devices import on_host
from numtape.tape.cell import Cell, Recorded
from numtape.tape.scopes import Scope, context
from numtape.tape.versions import Epoch, snapshot

#: The value of each symbol of the traces that are running. While it is empty, no shape has a `Dim`.
SYMBOLS: dict[Symbol, Cell] = {}


class Staging(Scope):
    def __init__(self, name: str, *, is_body: bool = False, carries: bool = False, writes_back: bool = False) -> None:
        """A body that `carries`, or a trace whose caller `writes_back`, may write a storage from outside.

        The write goes to the stand-in.
        """
        super().__init__(name)
        self.is_body, self.carries = is_body, carries
        self.may_write_outside = carries or writes_back
        #: Whether `Tensor.backward` may differentiate the graph, as it may a body that is traced outside `jit`.
        self.meets_backward: bool = (
            is_body and context.grad_enabled and (context.staging is None or context.staging.meets_backward)
        )
        #: Where the graph will run, if that is known.
        self.device: str | None = context.staging.device if context.staging else None
        self.nodes: list[Node] = []
        #: Those of them that were made under `no_grad`.
        self.unrecorded: dict[Node, None] = {}
        #: Those that were made while NumPy would raise floating-point errors, with the kinds that it would raise.
        self.trapped: dict[Node, tuple[str, ...]] = {}
        #: How many of its nodes raise their errors before its next effect.
        self.checked = 0
        #: Whether a trace inside this one had nodes under `no_grad`, which its graph no longer shows.
        self.hides_no_grad = False
        #: Under `jit`, what stands in for the `.grad` of the leaves from outside. See `traced_backward.py`.
        self.gradients: Any = None
        self._inputs: list[Node] = []
        #: Storages from before the trace that it read. Each is an input, after the arguments.
        self.captured: dict[Cell, Cell] = {}
        #: The input that each of them starts as.
        self.entries: dict[Cell, Node] = {}
        #: What to do after each write to a storage, and what is still to be done before one is next used.
        self.watchers: dict[Cell, Callable[[], None]] = {}
        self.overdue: dict[Cell, dict[Cell, Callable[[], None]]] = {}
        #: Finds the data of a value that turns out to depend on no argument.
        self.data_of: Callable[[Cell], Array | None] = _no_data
        #: Finds that of any other, if the trace can be specialised to it.
        self.decide: Callable[[Cell], Array | None] = context.staging.decide if context.staging else _no_data
        #: Whether each length that depends on a traced value is decided, so that every shape is fixed.
        self.fixes_lengths = False
        #: Whether a slice such as `x[i:i+3]` has a run-time length, unless it is sure to be whole.
        self.clips_slices: bool = context.staging is not None and context.staging.clips_slices
        #: For `symbols.py`: its own symbols, the form of each integer, and the value of each form.
        self.symbols: list[Symbol] = []
        self.sizes: dict[Hashable, Size] = {}
        self.values: dict[Size, Cell] = {}
        #: The positions that each traced mask selects.
        self.selections: dict[Hashable, Cell] = {}
        #: For `examples.py`: what gives an example of each input, and the values found so far.
        self.sources: dict[Node, Callable[[], Array]] = {}
        self.examples: dict[Node, Array] = {}
        #: For `effects.py`: the count of each stream, and the `Effects` of a body that no trace is around.
        self.counters: dict[Hashable, Cell] = context.staging.counters if context.staging else {}
        self.effects: Any = None
        #: Whether its graph will be rewritten, as for the lanes of `vmap`, so that effects cannot be numbered.
        self.is_mapped: bool = context.staging is not None and context.staging.is_mapped
        #: Whether the examples are values that the graph will really meet, which they are not in a branch.
        self.surely_runs: bool = not carries and (context.staging is None or context.staging.surely_runs)
        #: Whether one of its values has been made into text.
        self.has_shown = False
        #: Whether it is the body of a loop, or lies inside one.
        self.is_in_loop: bool = context.staging is not None and context.staging.is_in_loop
        #: For the outermost: what became of each loop, whether any has changed, and whether one with checks has.
        self.loop_outcomes: dict[Any, Any] = {}
        self.has_changed_loops = self.has_moved_checks = False

    def __enter__(self) -> Self:
        self.outer, context.staging = context.staging, self
        return super().__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        context.staging = self.outer
        for symbol in self.symbols:
            del SYMBOLS[symbol]
        self.symbols, self.sizes, self.values, self.selections = [], {}, {}, {}
        if self.outer is not None and context.grad_enabled and error is None:
            self.outer.hides_no_grad |= self.hides_no_grad or bool(self.unrecorded)
        super().__exit__(kind, error, traceback)

    def input(self, type: Type, op: Input = INPUT, example: Callable[[], Array] | None = None) -> Cell:
        node = Recorded(op, (), Type(bounded(type.shape), type.dtype), user_site(), (self,))
        self._inputs.append(node)
        if example is not None:
            self.sources[node] = example
        return Cell(type, None, node)

    def current(self, cell: Cell, *, is_bookkeeping: bool = False) -> Cell:
        """The cell that stands for `cell` in this trace."""
        if self.overdue:
            for catch_up in self.overdue.pop(cell, {}).values():
                catch_up()
        if cell.born > self.born:
            if cell.data is None and cell.node and not cell.node.scopes[0].is_open:  # a body inside has let it out
                raise leak_error(cell)
            return cell
        if cell not in self.captured:
            is_alive = cell.data is not None or (cell.node and all(scope.is_open for scope in cell.node.scopes[:1]))
            if not (is_alive or self._has_captured(cell)):
                raise leak_error(cell)
            is_steady = cell.data is None and cell.epoch is None
            self.capture(cell, Input(bounds(cell.node) if is_steady and cell.node else None, is_bookkeeping))
        return self.captured[cell]

    def capture(self, cell: Cell, op: Input = INPUT) -> None:
        """Make a storage from outside an input. A custom rule does so with those of a trace that has ended."""
        self.captured[cell] = stand_in = self.input(cell.type, op)
        self.entries[cell] = self.node_of(stand_in)
        stand_in.layout, stand_in.epoch = cell.layout, Epoch() if self.may_write_outside else None

    def written(self) -> list[Cell]:
        """The storages from outside that it has written."""
        return [cell for cell in list(self.captured) if (epoch := self.current(cell).epoch) and epoch.version]

    def announce(self, written: Cell) -> None:
        staging: Staging | None = self
        while staging is not None:
            if written in staging.watchers:
                staging.watchers[written]()
            staging = staging.outer

    def _has_captured(self, cell: Cell) -> bool:
        return cell in self.captured or (self.outer is not None and self.outer._has_captured(cell))

    def node_of(self, cell: Cell) -> Recorded:
        """The node for a current cell, which is a new constant if the cell has data."""
        if cell.data is None:
            assert cell.node is not None
            return cell.node
        node = self.nullary(Constant(snapshot(on_host(cell.data)))).node
        assert node is not None
        return node

    def nullary(self, op: Op, site: Site | None = None) -> Cell:
        """Record an op without operands, instead of running it."""
        node = Recorded(op, (), op.infer(), site or user_site(), (self,))
        self.nodes.append(node)
        return Cell(node.type, None, node)

    def stage(self, cell: Cell) -> Cell:
        """The same value without its data, so that ops on it join the trace instead of running."""
        return Cell(cell.type, None, self.node_of(self.current(cell)))

    def graph(self, outputs: list[Cell]) -> Graph:
        results = [self.node_of(self.current(cell)) for cell in outputs]
        return Graph(self._inputs, self.nodes, results)

    def release(self) -> None:
        """Let go of the nodes. They refer to their scope, so keeping them would make a cycle."""
        self.nodes, self._inputs, self.captured, self.entries = [], [], {}, {}
        self.watchers, self.overdue, self.unrecorded, self.trapped, self.gradients = {}, {}, {}, {}, None
        self.sources, self.examples, self.counters, self.decide = {}, {}, {}, _no_data


def _no_data(cell: Cell) -> None:
    return None


def leak_error(cell: Cell) -> TraceEscapeError:
    return TraceEscapeError(
        message(
            f"a traced value of type {cell.type} was used after the jit or trace call that made it, "
            "or in another thread. It has no data.",
            "Return the value from the traced function instead of storing it elsewhere.",
        )
    )
