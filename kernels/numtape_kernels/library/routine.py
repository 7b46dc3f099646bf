"""What the library offers a back end: routines, and their plans for given shapes."""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from numtape_kernels.scalar import FLOAT64, DType

#: It takes a `Call`, and raises where NumPy would. It allocates nothing.
Kernel: TypeAlias = Callable[[Any], None]

#: Each array in the scratch memory starts at a multiple of this.
ALIGNMENT = 64


class Layout(enum.Enum):
    """How an operand's matrices must lie in memory. One that lies otherwise is copied first. A result is dense."""

    ANY = enum.auto()
    #: The last axis is contiguous.
    ROWS = enum.auto()
    #: Either axis is contiguous, and the other does not overlap it.
    BLAS = enum.auto()

    def admits(self, shape: Sequence[int], strides: Sequence[int]) -> bool:
        if self is Layout.BLAS:
            walks = sorted((stride, n) for stride, n in zip(strides[-2:], shape[-2:], strict=True) if n > 1)
            if len(walks) == 2:
                return walks[0][0] == 1 and walks[0][1] <= walks[1][0] < 2**31
            return all(0 < stride < 2**31 for stride, _ in walks)
        return self is Layout.ANY or shape[-1] == 1 or strides[-1] == 1


class Problem(NamedTuple):
    """A batch of `count` items. The shapes are those of one item, for each operand and then the result."""

    count: int  # type: ignore[assignment]
    shapes: tuple[tuple[int, ...], ...]
    dtype: DType
    #: If not, lengths are known only at run time, and the sizes here are upper limits. One thread then does it all.
    is_fixed: bool


class Phase(NamedTuple):
    """Calls of one kernel, which may run at once. Their results do not depend on how they are grouped into tasks."""

    #: Or the address of one that `compiler.entry` has compiled.
    kernel: Kernel | int
    #: About how many vector instructions one item takes, or one tile.
    work: int
    scratch_bytes: int = 0
    #: Integers for the kernel. An array stands for its address.
    options: tuple[Any, ...] = ()
    #: If given, each item is cut into this many tiles, and a call of the kernel gets one of them.
    tiles: int | None = None
    #: It takes about as long for `LANES` items as for one.
    fills_lanes: bool = False


class Routine:
    """A function of a batch of vectors or matrices. The operands and the result have the batch alike."""

    #: For each operand and then the result, the one or two axes of an item, counted from the end.
    axes: tuple[tuple[int, ...], ...]
    #: For each operand, if any needs one.
    layouts: tuple[Layout, ...] = ()
    uses_lapack = True

    def phases(self, problem: Problem) -> list[Phase]:
        """Each starts when the one before it is over."""
        raise NotImplementedError

    def kept(self, problem: Problem) -> int:
        """How many floats the phases hand on for each item, apart from the result. They are one more vector."""
        return 0


VECTOR, MATRIX = (-1,), (-2, -1)


def bytes_for(*shapes: int | Sequence[int], dtype: DType = FLOAT64) -> int:
    """The scratch memory for arrays of these shapes. A float64 has room for any index too."""
    sizes = (math.prod(shape) if isinstance(shape, Sequence) else shape for shape in shapes)
    return sum(-(-size * dtype.itemsize // ALIGNMENT) * ALIGNMENT for size in sizes)
