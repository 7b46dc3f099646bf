"""One op at a time. Small arrays go to NumPy, and large ones to kernels that serve every shape.

The choice rests on the shapes alone, and NumPy computes so little on one thread. So no result
depends on the number of threads.
"""

import functools
import math
from collections.abc import Callable

from numtape.ir import INPUT, Array, Graph, Node, Op, Type
from numtape.ops.indexing import Concatenate, Write
from numtape.ops.linear import View
from numtape.ops.matmul import Matmul
from numtape.runtime.compiled import Compiled, native_form

#: The most elements, and the most multiplications in a product, that NumPy is given.
_NUMPY_ELEMENTS = 16_384
_NUMPY_MULTIPLICATIONS = 8_192


class Step:
    """An op on operands of given types, with all that can be worked out once."""

    def __init__(self, op: Op, types: tuple[Type, ...]) -> None:
        self.type = op.infer(*types)
        self.placeholders = tuple(Node(INPUT, (), type) for type in types)
        self.run: Callable[..., Array] = op.evaluate
        if _is_large(op, types, self.type):
            node = Node(op, self.placeholders, self.type)
            self.run = _Native(Graph(self.placeholders, [node], [node]))


step_for = functools.lru_cache(maxsize=8192)(Step)


def _is_large(op: Op, types: tuple[Type, ...], result: Type) -> bool:
    if isinstance(op, Matmul):
        return math.prod(op.extents(*(type.shape for type in types)).values()) > _NUMPY_MULTIPLICATIONS
    if isinstance(op, View | Write | Concatenate) or not types:
        return False
    return max(result.size, types[0].size) > _NUMPY_ELEMENTS


class _Native:
    def __init__(self, graph: Graph) -> None:
        self._compiled = functools.lru_cache(maxsize=8)(functools.partial(Compiled, graph, generic=True))

    def __call__(self, *operands: Array) -> Array:
        arrays = [native_form(operand) for operand in operands]
        return self._compiled(tuple([array.strides for array in arrays]))(*arrays)[0]
