"""SciPy's special functions. Importing a family registers its ufuncs."""

from numtape.ops.special import bessel, gamma, gaussian, logarithmic, polygamma
