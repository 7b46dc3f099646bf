"""Linear algebra on stacks of float64 matrices.

`primitives` and `determinant` have the ops that expand by size: to the algorithms of `unrolled` for tiny
matrices, to those of `looped` for small ones, and to calls of `lapack` for the rest. The other modules
leave the choice of a method to the kernels' library.
"""

from numtape.ops.linalg.primitives import Cholesky, Slogdet, Solve, SolveLower, SolveOrNan
