"""The roots, minima and fits of `scipy.optimize`. Each call takes three steps.

1. The answer is found without derivatives: by SciPy (`finding.py`), or in a trace by a loop from `native/`.
2. Newton's method goes from there to the exact solution of an equation, or finds that there is none (`refinement.py`,
   `jacobians.py`). `equations.py` states that equation for a root, and `stationarity.py` for a minimum.
3. SciPy's values get the derivatives of that solution (`results.py`).

The other modules have SciPy's functions, by their names.
"""
