"""Random numbers, which a trace would draw once for all its calls."""

import contextlib
import functools
import inspect
import pickle
import random
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numpy as np

from numtape.capture.introspection.bytecode import mentions
from numtape.capture.introspection.origins import python_function
from numtape.capture.introspection.purity import module_of, name_of, receiver_of
from numtape.tape.scopes import left_to_python

GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_SEEDS = ("rng", "seed", "random_state")


def refuse_a_draw(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    is_handed_one = any(isinstance(x, GENERATORS) for x in (*args, *kwargs.values()))
    if is_handed_one and module_of(function) != "builtins":
        raise refusal(function)
    if _draws(function) and not any(type(kwargs.get(name)) is int for name in _SEEDS):
        raise refusal(function)


def _draws(function: Any) -> bool:
    name, owner = name_of(function), receiver_of(function)
    if isinstance(owner, GENERATORS) or getattr(np.random, name, None) is function:
        return True
    if not module_of(function).startswith(("scipy.", "pandas.", "sklearn.")):
        return False
    return name in ("rvs", "random", "resample", "sample") or _takes_a_seed(getattr(function, "__func__", function))


def _takes_a_seed(function: Any) -> bool:
    """Such a function may seed a generator of its own from the system. A constructor only keeps the seed."""
    return inspect.isroutine(function) and _has_seed_parameter(function)


@functools.lru_cache(maxsize=1024)
def _has_seed_parameter(function: Any) -> bool:
    try:
        return any(name in _SEEDS for name in inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return False


@contextlib.contextmanager
def refusing_draws(function: Any) -> Iterator[None]:
    """Around a call into code without hooks, which gives itself away by moving a global generator."""
    before = np.random.get_state(legacy=False), random.getstate()
    yield
    now = np.random.get_state(legacy=False), random.getstate()
    if pickle.dumps(now[0]) != pickle.dumps(before[0]) or now[1] != before[1]:
        np.random.set_state(before[0])  # Python is about to make the same draws
        random.setstate(before[1])
        raise refusal(function)


def may_draw(function: FunctionType, seen: tuple[FunctionType, ...] = ()) -> bool:
    """For one of Numba's functions, whose generator cannot be watched."""
    found = mentions(function.__code__)
    values = [function.__globals__.get(name) for name in found.variables]
    helpers = [x for x in map(python_function, values) if x is not None and x not in (function, *seen)]
    return (
        "random" in (*found.attributes, *found.variables)
        or any(callable(x) and _draws(x) for x in values)
        or any(may_draw(helper, (function, *seen)) for helper in helpers)
    )


def refusal(function: Any) -> Exception:
    return left_to_python(
        f"drawing random numbers, as {name_of(function)} does. They would be the same at every call and in every step",
        "Draw them outside, and pass them as an argument.",
    )
