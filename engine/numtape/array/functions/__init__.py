"""NumPy's functions on Tensors, one family to a file. Most are a few lines over the primitives.

A function's version for complex arrays stands just above the real one, whose decorator names it.
"""

from numtape.array.functions import (  # importing a family defines its entries
    complex_formulas,
    copies,
    einsum,
    elementwise,
    factorizations,
    fourier,
    grids,
    joining,
    logic,
    missing,
    norms,
    picking,
    polynomials,
    products,
    putting,
    quantiles,
    rearranging,
    reductions,
    signals,
    sorting,
    spectra,
    statistics,
    views,
)
