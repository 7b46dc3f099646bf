"""SciPy's solvers, with the derivatives of the equations that they solve.

Each takes over a call of SciPy's function of the same name, once a traced value has reached that. They are slow to
import, as SciPy's are, and so each module waits for its first call.
"""

import functools
import importlib
from typing import Any

from numtape.array.registry import Entry, define

#: By module, the functions of SciPy's that it has.
SOLVERS: dict[str, tuple[str, ...]] = {
    "ode.interface": ("integrate.solve_ivp", "integrate.odeint"),
}


def _call(module: str, name: str, /, *args: object, **kwargs: object) -> Any:
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)(*args, **kwargs)


for _module, _paths in SOLVERS.items():
    for _path in _paths:
        define(Entry(solver=functools.partial(_call, _module, _path.rpartition(".")[2])), f"scipy.{_path}")
