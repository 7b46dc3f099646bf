"""Mathematical functions as branch-free scalar expressions, so that they vectorize.

A `call` of a function that is not listed here goes to the C library, one lane at a time.
"""

from collections.abc import Callable

from numtape_kernels.scalar import Expr

VECTORIZED: dict[str, Callable[..., Expr]] = {}
