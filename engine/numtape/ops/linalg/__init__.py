"""Linear systems, determinants and Cholesky factors, of stacks of float64 matrices.

`primitives` has the ops and their derivatives. They expand to the algorithms of `unrolled` for tiny
matrices, and otherwise to those of `looped`.
"""

from numtape.ops.linalg.primitives import Cholesky, Slogdet, Solve

__all__ = ["Cholesky", "Slogdet", "Solve"]
