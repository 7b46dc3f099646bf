"""Write docs/functions.md from the registry: `python tools/list_functions.py`."""

import inspect
import pkgutil
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

import numtape.scipy
from numtape.array.registry import defined, entry_of
from numtape.ops.elementwise import UFUNCS
from numtape.solvers import SOLVERS

PAGE = Path(__file__).parents[1] / "docs" / "functions.md"

TEMPLATE = """\
# Supported functions

<!-- Written by tools/list_functions.py. -->

Call these by their NumPy or SciPy names. Each works eagerly and under `jit`, on float32, float64,
integers and bools, with forward and reverse derivatives of any order. On a value that is being
differentiated or traced, any other function, and any option that is not supported, raises `UnsupportedError`, or
`TraceEscapeError` if the function converts its arguments.

## Ufuncs

{ufuncs}

A ufunc takes `dtype`, `casting`, `out` and `where`, and `vecdot` also `axis`. An elementwise one has the
[methods](reductions.md#methods-of-ufuncs) `.outer`, `.reduce`, `.accumulate`, `.reduceat` and `.at`.

`tan`, `sinh`, `cosh`, `cbrt`, the inverse functions and float remainders compile to calls of the C
library, one element at a time. The rest [vectorize](accuracy.md). A constant exponent that is a whole
number up to 6, or a half up to 2.5, of either sign, compiles to products, divisions and a square root. One up to
64 compiles to products that keep their rounding errors. Many whole powers of each base, as in
`x[:, None] ** np.arange(m)`, are products from two small tables, and are right to a few ulp.

## NumPy's functions

| Family | Functions |
|---|---|
{functions}

Inside a transform, there are also `np.array`, `np.asarray`, `np.full` and [their kin](capture.md#what-is-captured),
and `np.polynomial`, whose source is captured like your own.
Under `jit`, those of its functions that trim a traced series raise.

They take NumPy's parameters. `device` raises, and so do these:

| Parameters | Of |
|---|---|
{options}

## SciPy

Inside a transform, SciPy's own names work. On bare Tensors only its ufuncs do, so import the rest from
`numtape.scipy`, as in `from numtape.scipy.special import logsumexp`.

| Module | Names |
|---|---|
{scipy}

[Sparse matrices with traced entries](sparse.md) and these [solvers](solvers.md) work only inside a transform.

| Module | Solvers |
|---|---|
{solvers}

## Where numtape differs from NumPy

| Function | Difference |
|---|---|
| any | A float16 result raises, as for `np.sin` of int8 or bool. Cast the operand first. |
| `reciprocal` | Integers raise. |
| `linalg.norm`, `std` | Rescaled, to stay finite and nonzero where NumPy's squares overflow or underflow. |
| `linalg.eig`, `eigvals` | Under `vmap`, [the matrix must be complex](linear_algebra.md#eigenvalues-of-any-matrix). |
| `as_strided` | Only inside a transform, and read-only. Reaching outside the array, or an argument with gaps, raises. |
| `shares_memory`, `may_share_memory` | A differentiated or traced argument shares memory only with its own views. |
| `linalg.qr` | The mode `"raw"` raises. |
| `linalg.lstsq` | Under `jit`, a tall matrix has `residuals` even if its rank is deficient. |
| `linalg.solve`, `inv`, `cholesky`, `slogdet` | [Borderline errors and NaN](linear_algebra.md#errors) can differ. |
| `einsum` | It multiplies in pairs, in the best order for up to five operands and then greedily. `order` raises. |
| `average` | Traced weights that sum to zero give infinity or NaN, not `ZeroDivisionError`. |
| `split` | Its positions can be traced only [in the header of a loop](capture.md#loops-and-branches-under-jit). |
| `delete`, `insert` | One position may be traced, but not an array of them. |
| `compress`, `extract`, `repeat`, `pad` | A traced mask, count or width gives a [traced shape](traced_shapes.md). |
| `pad` | A function as `mode` raises, and `"empty"` pads with zeros. |
| `unique` | With an `axis`, the first of equal slices has the derivative. |
| `apply_along_axis` | `jit` unrolls it over a fixed number of rows. For many, use `vmap`. |
| `bincount`, `nonzero`, `unique` | [Under `jit`](reductions.md#under-jit), data cannot decide a fixed shape. |
| `polymul` | NumPy drops a leading zero. A differentiated one raises, and `jit` runs a call with one in Python. |
| `polyfit` | It gives no `RankWarning`. |
| `histogram` | The name of a rule as `bins` raises. |

## Derivatives at kinks

| Function | Derivative |
|---|---|
| `maximum`, `minimum`, `fmax`, `fmin`, `clip`, `max`, `min`, `sort`, `median` | shared equally among ties |
| `absolute`, `copysign`, `hypot`, `arctan2`, `std`, `linalg.norm`, singular values | [0 at 0](singular_points.md) |
| `linalg.eigh`, `svd` | [shared among equal values, and NaN through tied vectors](linear_algebra.md#ties) |
| `power` | 0 in the base where the exponent is 0, and in the exponent where the base is 0 |
| `xlogy`, `xlog1py` | 0 in `y` where `x` is 0 |
| rounding, `sign`, `floor_divide`, casts to integers | 0 everywhere |
"""


#: The families of NumPy's functions in the page's order, each with the files that implement it.
FAMILIES = {
    "Elementwise": ["elementwise"],
    "Tests and comparisons": ["logic"],
    "Reductions and running totals": ["reductions"],
    "Skipping NaN": ["missing"],
    "Statistics": ["statistics", "quantiles"],
    "Sorting and searching": ["sorting"],
    "Sampled values": ["signals"],
    "Polynomials": ["polynomials"],
    "Views": ["views"],
    "Joining and splitting": ["joining"],
    "Rearranging": ["rearranging"],
    "Picking": ["picking"],
    "Writing": ["putting"],
    "Grids, diagonals and triangles": ["grids"],
    "Products": ["products", "einsum"],
    "Applying a function": ["applying"],
    "Copies and types": ["copies", "convert"],
}

#: Parameters that the page explains once for all, or that are for NumPy's own use.
EXPLAINED = {"out", "device", "like", "einsum_call"}


def supported():
    """The ufuncs, and NumPy's functions, that numtape has a version of."""
    composed = [function for function in defined() if entry_of(function).real is not None]
    return [*UFUNCS, *[x for x in composed if isinstance(x, np.ufunc) or x.__module__.startswith("numpy")]]


def module_of(function):
    """The public module that has a NumPy function, without `numpy`."""
    return function.__module__.removeprefix("numpy").lstrip(".")


def family_of(function):
    if module_of(function) in ("linalg", "fft"):
        return f"`np.{module_of(function)}`"
    file = entry_of(function).real.__module__.rpartition(".")[2]
    return next((title for title, files in FAMILIES.items() if file in files), file.replace("_", " ").capitalize())


def lacking(function):
    """NumPy's parameters that numtape's version does not take."""
    try:
        theirs = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    ours = inspect.signature(entry_of(function).real).parameters
    if any(x.kind is x.VAR_KEYWORD for x in ours.values()):
        return []
    return [x.name for x in theirs if x.default is not x.empty and x.name not in ours and x.name not in EXPLAINED]


def listed(names):
    return ", ".join(f"`{name}`" for name in sorted(set(names), key=lambda name: (name.lower(), name)))


def rows(groups):
    return "\n".join(f"| {title} | {listed(names)} |" for title, names in groups.items() if names)


def page():
    ufuncs = [function for function in supported() if isinstance(function, np.ufunc)]
    functions = [function for function in supported() if function not in ufuncs]
    families, options = {title: [] for title in FAMILIES}, defaultdict(list)
    for function in sorted(functions, key=lambda function: (family_of(function).startswith("`"), family_of(function))):
        families.setdefault(family_of(function), []).append(function.__name__)
        if missing := lacking(function):
            options[listed(missing)].append(f"{module_of(function)}.{function.__name__}".lstrip("."))
    parts = [module.name for module in pkgutil.iter_modules(numtape.scipy.__path__)]
    scipy = {
        f"`scipy.{part}`": list(getattr(numtape.scipy, part).__all__) for part in parts if part in numtape.scipy.__all__
    }
    scipy["`scipy.special`"] += [ufunc.__name__ for ufunc in ufuncs if not hasattr(np, ufunc.__name__)]
    scipy["`scipy.spatial`"] = [f"distance.{name}" for name in numtape.scipy.spatial.distance.__all__]
    scipy["`scipy.sparse`"] = ["A @ x", "x @ A", "A.dot(x)"]
    solvers = {f"`{name}`": [x for names in modules.values() for x in names] for name, modules in SOLVERS.items()}
    return TEMPLATE.format(
        ufuncs=textwrap.fill(listed(ufunc.__name__ for ufunc in ufuncs if hasattr(np, ufunc.__name__)) + ".", 110),
        functions=rows(families),
        options=rows(dict(sorted(options.items()))),
        scipy=rows(scipy),
        solvers=rows(solvers),
    )


if __name__ == "__main__":
    PAGE.write_text(page())
