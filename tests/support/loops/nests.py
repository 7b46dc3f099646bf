"""What the tests of the loop passes share."""

import re

import numpy as np

import numtape as nt
from numtape.optimize import lowerable
from numtape.optimize.forms import forms


def agrees(f, *args, rtol=1e-11):
    """Under `jit`, `f` has NumPy's value and the eager gradient, which no loop pass has seen. Returns that gradient."""
    value, gradient = nt.jit(nt.value_and_grad(f))(*args)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(value, f(*args), rtol=rtol)
        expected = nt.grad(f)(*args)
    np.testing.assert_allclose(gradient, expected, rtol=rtol, atol=rtol * np.max(np.abs(np.nan_to_num(expected))))
    return gradient


def lowered(f, *args):
    """The graph of the value and gradient that a call tries first, as it reaches the back end."""
    return lowerable(next(forms(nt.trace(nt.value_and_grad(f), *args))).graph())


def verdicts(f, *args):
    """What `explain` says of each loop, with its lines counted from the function's first."""
    section = nt.explain(nt.value_and_grad(f), *args).split("Vectors and threads\n")[1].split("\n\n")[0]
    first = f.__code__.co_firstlineno
    return [re.sub(r"line (\d+)", lambda x: f"line {int(x[1]) - first}", x.strip()) for x in section.splitlines()[1::2]]
