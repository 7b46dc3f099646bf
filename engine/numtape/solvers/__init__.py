"""SciPy's solvers, with the derivatives of the equations that they solve.

Each takes over a call of SciPy's function of the same name, once a traced value has reached that. They are slow to
import, as SciPy's are, and so each module waits for its first call.
"""

import functools
import importlib
from typing import Any

from numtape.array.registry import Entry, define

#: By SciPy's package, and then by the module here, the functions that it has.
SOLVERS = {
    "scipy.integrate": {
        "ode.interface": ("solve_ivp", "odeint"),
        "quadrature.interface": ("quad", "quad_vec", "dblquad"),
    },
    "scipy.optimize": {
        "optimize.scalar_roots": ("brentq", "brenth", "bisect", "ridder", "toms748", "newton", "root_scalar"),
        "optimize.roots": ("fsolve", "root", "fixed_point"),
        "optimize.scalar_minima": ("minimize_scalar", "fminbound", "brent", "golden"),
        "optimize.minima": ("minimize", "fmin", "fmin_powell", "fmin_cg", "fmin_bfgs"),
        "optimize.constraints": ("LinearConstraint",),
        "optimize.fits": ("least_squares", "leastsq", "curve_fit"),
    },
    "scipy.sparse.linalg": {
        "sparse.direct": ("spsolve", "spsolve_triangular", "splu", "spilu", "factorized"),
        "sparse.eigen": ("eigsh",),
        "sparse.exponential": ("expm_multiply",),
        "sparse.krylov": ("cg", "cgs", "bicg", "bicgstab", "minres", "tfqmr", "gmres", "lgmres", "gcrotmk"),
    },
}


def _call(module: str, name: str, /, *args: object, **kwargs: object) -> Any:
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)(*args, **kwargs)


for _package, _modules in SOLVERS.items():
    for _module, _names in _modules.items():
        for _name in _names:
            define(Entry(solver=functools.partial(_call, _module, _name)), f"{_package}.{_name}")
define(Entry(unwrap=functools.partial(_call, "ode.constant_solutions", "dense_output")), "scipy.integrate.OdeSolution")
