"""The way out for arguments that a vectorized formula does not cover."""

from numtape_kernels.scalar import Expr, make


def unless(rare: Expr, usual: Expr, function: str, *args: Expr) -> Expr:
    """`usual`, except in the lanes where `rare` holds: those take the C library's `function(*args)`.

    It costs one predictable branch for each vector in which no lane is rare.
    """
    return make("unless", usual.dtype, (rare, usual, *args), function)
