"""SciPy's solvers, with the derivatives of the equations that they solve.

Each takes over a call of SciPy's function of the same name, once a traced value has reached that. They are slow to
import, as SciPy's are, and so each module waits for its first call.
"""

import functools
import importlib
from typing import Any

from numtape.array.registry import Entry, define


def _sparse(*names: str) -> tuple[str, ...]:
    return tuple(f"sparse.linalg.{name}" for name in names)


#: By module, the functions of SciPy's that it has.
SOLVERS: dict[str, tuple[str, ...]] = {
    "quadrature.interface": ("integrate.quad", "integrate.quad_vec", "integrate.dblquad"),
    "ode.interface": ("integrate.solve_ivp", "integrate.odeint"),
    "optimize.scalar_roots": (
        *("optimize.brentq", "optimize.brenth", "optimize.bisect", "optimize.ridder", "optimize.toms748"),
        *("optimize.newton", "optimize.root_scalar"),
    ),
    "optimize.roots": ("optimize.fsolve", "optimize.root", "optimize.fixed_point"),
    "optimize.scalar_minima": ("optimize.minimize_scalar", "optimize.fminbound", "optimize.brent", "optimize.golden"),
    "optimize.minima": (
        *("optimize.minimize", "optimize.fmin", "optimize.fmin_powell", "optimize.fmin_cg", "optimize.fmin_bfgs"),
    ),
    "optimize.constraints": ("optimize.LinearConstraint",),
    "optimize.fits": ("optimize.least_squares", "optimize.leastsq", "optimize.curve_fit"),
    "sparse.direct": _sparse("spsolve", "spsolve_triangular", "splu", "spilu", "factorized"),
    "sparse.eigen": _sparse("eigsh"),
    "sparse.exponential": _sparse("expm_multiply"),
    "sparse.krylov": _sparse("cg", "cgs", "bicg", "bicgstab", "minres", "tfqmr", "gmres", "lgmres", "gcrotmk"),
}


def _call(module: str, name: str, /, *args: object, **kwargs: object) -> Any:
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)(*args, **kwargs)


for _module, _paths in SOLVERS.items():
    for _path in _paths:
        define(Entry(solver=functools.partial(_call, _module, _path.rpartition(".")[2])), f"scipy.{_path}")
define(Entry(unwrap=functools.partial(_call, "ode.constant_solutions", "dense_output")), "scipy.integrate.OdeSolution")
