"""`scipy.special` for Tensors. Its ufuncs dispatch by themselves, so those are SciPy's own objects."""

from scipy.special import erf, erfc, expit, log_expit, logit, ndtr, xlog1py, xlogy

__all__ = ["erf", "erfc", "expit", "log_expit", "logit", "ndtr", "xlog1py", "xlogy"]
