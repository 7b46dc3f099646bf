"""Lets code that emits nodes, as the rule of an op does, record them in the running trace."""

from numtape.ir import Builder, Node, Op
from numtape.ir.dimensions import bound, has_dims, with_dims
from numtape.tape import record
from numtape.tape.cell import Cell, Recorded
from numtape.tape.scopes import context


class Emitting(Builder):
    def __init__(self) -> None:
        super().__init__()
        assert context.staging is not None
        self._staging = context.staging
        self._cells: dict[Node, Cell] = {}

    def node_for(self, cell: Cell) -> Node:
        """The node of a value, which is padded if the value's shape has a `Dim`."""
        cell = self._staging.current(cell)
        node = self._staging.node_of(cell)
        if cell.node is not None and not has_dims(cell.type.shape):
            self._cells[node] = cell
        return node

    def cell_for(self, node: Node) -> Cell:
        assert isinstance(node, Recorded)
        return self._cells.get(node) or Cell(with_dims(node.type, bound), None, node)

    def add(self, op: Op, inputs: tuple[Node, ...]) -> Node:
        if not inputs:
            return self._staging.node_of(self._staging.nullary(op, self.site))
        return self._staging.node_of(record.apply(op, *map(self.cell_for, inputs), site=self.site))
