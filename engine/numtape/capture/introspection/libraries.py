"""Which of NumPy's and SciPy's Python code is followed when it is handed a traced value."""

import functools
from types import FunctionType

from numtape.capture.introspection.purity import Kind, kind_by_name

#: They iterate until a test is met, and so need the derivative of the equation that they solve.
_SOLVERS = (
    *("scipy.optimize.", "scipy.integrate.", "scipy.odr.", "scipy.differentiate."),
    *("scipy.sparse.linalg._isolve.", "scipy.sparse.linalg._eigen.", "scipy._lib._elementwise_iterative_method."),
)
#: The formulas in those packages: by module, or by module and the start of their names.
_FORMULAS = ("scipy.integrate._quadrature.", "scipy.optimize._optimize.rosen", "scipy.optimize._constraints.")
#: Their objects hand their arrays to compiled code, or have arithmetic of their own.
_CLOSED = (
    "scipy.sparse.",
    "numpy.ma.",
    "numpy.matrixlib.",
    "numpy._core.arrayprint.",
    "numpy.lib._index_tricks_impl.",
    "numpy.lib._npyio_impl.",
)
#: In those packages, what only calls the user's functions: `LinearOperator`.
_OPEN = "scipy.sparse.linalg._interface."


def _is_python(code: FunctionType | type) -> bool:
    return isinstance(code, FunctionType) or isinstance(code.__init__, FunctionType)  # type: ignore[misc]


def is_solver(code: FunctionType | type) -> bool:
    return _is_solver(f"{code.__module__}.{code.__name__}") and _is_python(code)  # a decorator takes on both names


def _is_solver(path: str) -> bool:
    return path.startswith(_SOLVERS) and not path.startswith(_FORMULAS)


def is_followable(code: FunctionType | type) -> bool:
    module = code.__globals__.get("__name__") if isinstance(code, FunctionType) else code.__module__
    # A method that sets its object's attributes is no function that sets a library's options.
    is_setter = code.__name__.startswith("set_") and "." in code.__qualname__
    return _is_open(str(module), "__setattr__" if is_setter else code.__name__) and _is_python(code)


@functools.lru_cache(maxsize=4096)
def _is_open(module: str, name: str) -> bool:
    path = f"{module}.{name}"
    is_closed = _is_solver(path) or (path.startswith(_CLOSED) and not path.startswith(_OPEN))
    return path.startswith(("numpy.", "scipy.")) and not is_closed and kind_by_name(module, name, False) is Kind.PURE
