"""A graph as native code, for inputs with given strides."""

from collections.abc import Callable, Sequence

import numpy as np

from numtape.errors import message
from numtape.ir import Array, Graph, Node
from numtape.runtime.lower import lower
from numtape_kernels.cpu.executable import Executable
from numtape_kernels.nest import Buffer, dense_strides


def native_form(array: Array) -> Array:
    """`array` as kernels can read it: an ndarray whose strides are whole elements."""
    array = np.asarray(array)
    return array if not any(stride % array.itemsize for stride in array.strides) else array.copy()


class Compiled:
    """Call it on arrays in `native_form`, with the types of the graph's inputs and these `strides` in bytes."""

    def __init__(self, graph: Graph, strides: Sequence[tuple[int, ...]], *, generic: bool = False) -> None:
        self.graph = graph
        in_elements = [
            tuple(stride // node.dtype.itemsize for stride in given)
            for node, given in zip(graph.inputs, strides, strict=True)
        ]
        program = lower(graph, in_elements)
        self.executable = Executable(program, generic=generic)
        self._allocators = list(map(_allocator, graph.outputs, program.outputs))

    def __call__(self, *arrays: Array) -> list[Array]:
        results = [allocate() for allocate in self._allocators]
        if self.executable.run(*arrays, *results):
            self._raise_failure(arrays)
        return results

    def _raise_failure(self, arrays: Sequence[Array]) -> None:
        """A kernel says only that something failed. NumPy finds out what, and the node knows where."""
        values = dict(zip(self.graph.inputs, arrays, strict=True))
        for node in self.graph.nodes:
            try:
                with np.errstate(all="ignore"):
                    values[node] = node.op.evaluate(*(values[operand] for operand in node.inputs))
            except (IndexError, ValueError) as error:
                raise type(error)(message(str(error), site=node.site)) from None
        raise IndexError(message("an index computed in compiled code is out of bounds"))


def _allocator(node: Node, buffer: Buffer) -> Callable[[], Array]:
    shape, dtype = node.type
    if buffer.strides == dense_strides(buffer.shape):
        return lambda: np.empty(shape, dtype)
    return lambda: np.empty(shape, dtype, "F")
