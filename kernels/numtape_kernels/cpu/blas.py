"""Large matrix products, as calls of SciPy's BLAS on one thread each.

A product is cut into tiles by its shape alone, and numtape's own pool shares them out. See `blas_threads.py`.
"""

from numtape_kernels.cpu import instructions as ins
from numtape_kernels.cpu.blocked import Matrix, Sizes
from numtape_kernels.cpu.llvm import Value
from numtape_kernels.library.symbols import fortran_integer_bits, fortran_routine
from numtape_kernels.scalar import DType


class Call:
    """Writes a call of gemm."""

    def __init__(self, routine: Value, dtype: DType) -> None:
        self._routine = routine
        self._dtype = dtype

    def __call__(self, sizes: Sizes, a: Matrix, b: Matrix, c: Matrix) -> None:
        f = self._routine.function

        def by_reference(value: Value, type: str = f"i{fortran_integer_bits()}") -> Value:
            slot = f.allocate(type)
            slot.store(value if value.type == type else value.to(type, "trunc"))
            return slot

        def form(x: Matrix) -> tuple[Value, Value]:
            is_plain = x.across.eq(1)
            letter = f.select(is_plain, f.word(ord("N")), f.word(ord("T")))
            return by_reference(letter, "i8"), by_reference(f.select(is_plain, x.down, x.across))

        # Fortran sees each matrix transposed, so it is asked for b.T @ a.T.
        (flip_a, lead_a), (flip_b, lead_b) = form(a), form(b)
        m, n, k = map(by_reference, sizes)
        one = by_reference(ins.literal(f, 1, self._dtype), c.element)
        operands = (b.first, lead_b, a.first, lead_a, one, c.first, by_reference(c.down))
        f.call("void", self._routine, flip_b, flip_a, n, m, k, one, *operands)


def routine(dtype: DType) -> int:
    """The address of gemm."""
    return fortran_routine("dgemm" if dtype.itemsize == 8 else "sgemm")
