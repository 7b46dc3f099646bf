"""Write docs/functions.md from the tables that numtape dispatches on: `python tools/list_functions.py`."""

import inspect
from collections import defaultdict
from pathlib import Path

import numpy as np

from numtape.array.dispatch import FUNCTIONS
from numtape.ops.elementwise import UFUNCS

PAGE = Path(__file__).parents[1] / "docs" / "functions.md"

TEMPLATE = """\
# Supported functions

<!-- Written by tools/list_functions.py. -->

Call these by their NumPy or SciPy names. Each works eagerly and under `jit`, on float32, float64,
integers and bools, with forward and reverse derivatives of any order. On a value that is being
differentiated or traced, any other function, and any option not listed here, raises `UnsupportedError`.

## Ufuncs

| Library | Ufuncs |
|---|---|
{ufuncs}

A ufunc takes `dtype` and `casting`, and if it has one result, `out` and `where`. An elementwise one has
`.outer`. `add` and `subtract` have `.at`. `add`, `multiply`, `maximum`, `minimum`, `logical_and` and
`logical_or` have `.reduce`.

`tan`, `sinh`, `cosh`, `cbrt`, the inverse functions and float remainders compile to calls of the C
library, one element at a time. The rest [vectorize](accuracy.md). A constant exponent that is a whole
number up to 6, or a half up to 2.5, of either sign, compiles to products, divisions and a square root.

## Functions

The optional parameters are in brackets; a view that lists none takes NumPy's.
Where NumPy takes `out`, pass it by keyword.

| Family | Functions |
|---|---|
{functions}

## Where numtape differs from NumPy

| Function | Difference |
|---|---|
| any | A float16 result raises, as for `np.sin` of int8 or bool. Cast the operand first. |
| `reciprocal` | Integers raise. |
| `linalg.norm`, `std` | Rescaled, to stay finite and nonzero where NumPy's squares overflow or underflow. |
| `linalg.norm` | The matrix orders 2, -2 and `"nuc"` raise. |
| `linalg.solve`, `inv`, `cholesky`, `slogdet` | [Borderline errors and NaN](linear_algebra.md#errors) can differ. |
| `einsum` | It always multiplies two operands at a time, as with `optimize=True`. |
| `prod` | It multiplies neighbours in a tree, so other partial products overflow than in NumPy. |
| `average` | Traced weights that sum to zero give infinity or NaN, not `ZeroDivisionError`. |
| `roll`, `repeat`, `tile`, `split` | Shifts, counts and positions cannot be traced. |
| `argmax`, `argmin` | Outside `jit` they give plain NumPy integers. |
| `where` | With one argument, the condition cannot be traced. |

## Derivatives at kinks

| Function | Derivative |
|---|---|
| `absolute`, `copysign`, `hypot`, `arctan2`, `std`, `linalg.norm` | 0 at 0 |
| `maximum`, `minimum`, `fmax`, `fmin`, `clip`, `max`, `min` | shared equally among ties |
| `power` | 0 in the base where the exponent is 0, and in the exponent where the result is 0 and at `0**0` |
| `xlogy`, `xlog1py` | 0 in `y` where `x` is 0 |
| rounding, `sign`, `floor_divide`, casts to integers | 0 everywhere |
"""


def described(function):
    name = "linalg." * (function.__module__ == "numpy.linalg") + function.__name__
    parameters = inspect.signature(FUNCTIONS[function]).parameters.values()
    options = [x.name for x in parameters if x.default is not x.empty]
    return f"`{name}`" + (f" ({', '.join(options)})" if options else "")


def rows(groups):
    return "\n".join(
        f"| {title} | {', '.join(sorted(names, key=lambda name: name.split('`')[1]))} |"
        for title, names in sorted(groups.items())
    )


def page():
    ufuncs, functions = defaultdict(list), defaultdict(list)
    for key in [*UFUNCS, *FUNCTIONS]:
        if isinstance(key, np.ufunc):
            ufuncs["NumPy" if hasattr(np, key.__name__) else "scipy.special"].append(f"`{key.__name__}`")
        elif not isinstance(key, str):
            module = FUNCTIONS[key].__module__
            family = module.rpartition(".")[2] if ".functions." in module else "types"
            functions[family.capitalize()].append(described(key))
    return TEMPLATE.format(ufuncs=rows(ufuncs), functions=rows(functions))


if __name__ == "__main__":
    PAGE.write_text(page())
