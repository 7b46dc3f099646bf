"""`scipy.linalg` for Tensors, with SciPy's signatures. Given no Tensor, each function is SciPy's own.

An `overwrite_*` argument only permits a write, and these make none.
"""

from numtape.scipy.linalg._factorizations import cho_factor, cholesky, det, eigh, eigvalsh, expm, lu_factor, norm
from numtape.scipy.linalg._oblong import lstsq, pinv, qr, svd, svdvals
from numtape.scipy.linalg._solvers import cho_solve, inv, lu_solve, solve, solve_banded, solve_triangular
from numtape.scipy.linalg._special_matrices import block_diag, toeplitz

__all__ = [
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "norm",
    "pinv",
    "qr",
    "solve",
    "solve_banded",
    "solve_triangular",
    "svd",
    "svdvals",
    "toeplitz",
]
