"""SciPy's special functions. Importing a family registers its ufuncs."""

from numtape.ops.special import bessel, beta, gamma, gaussian, logarithmic, polygamma

__all__ = ["bessel", "beta", "gamma", "gaussian", "logarithmic", "polygamma"]
