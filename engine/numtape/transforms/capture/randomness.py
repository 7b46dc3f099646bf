"""Random numbers, which a trace would draw once for all its calls."""

import contextlib
import random
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numpy as np

from numtape.errors import unsupported
from numtape.tape.scopes import context
from numtape.transforms.capture.bytecode import mentions
from numtape.transforms.capture.origins import python_function
from numtape.transforms.capture.purity import is_inspection, name_of
from numtape.transforms.capture.state import state

_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)


def refuse_a_draw(function: Any, arguments: tuple[Any, ...]) -> None:
    if context.staging is not None and _draws(function, arguments):
        raise _refusal(function)


def _draws(function: Any, arguments: tuple[Any, ...]) -> bool:
    name, owner = name_of(function), getattr(function, "__self__", None)
    if isinstance(owner, _GENERATORS) or getattr(np.random, name, None) is function:
        return not isinstance(function, type) and name not in ("default_rng", "seed", "spawn", "get_state")
    is_scipys = str(type(owner).__module__).startswith("scipy.")
    is_handed_one = any(isinstance(x, _GENERATORS) for x in arguments) and not isinstance(function, type)
    return (is_scipys and name in ("rvs", "random", "resample")) or (is_handed_one and not is_inspection(function))


@contextlib.contextmanager
def refusing_draws(function: Any) -> Iterator[None]:
    """Around a call into code without hooks, which gives itself away by moving a generator that it can reach."""
    if state.outside is None:
        yield
        return
    generators = [x for x in state.outside.consumed.values() if isinstance(x, _GENERATORS)]
    before = _positions(generators)
    yield
    if _positions(generators) != before:
        raise _refusal(function)


def _positions(generators: list[Any]) -> list[Any]:
    numpys: list[Any] = [np.random.mtrand._rand, *(x for x in generators if not isinstance(x, random.Random))]
    pythons: list[Any] = [random, *(x for x in generators if type(x) is random.Random)]
    states = [getattr(x, "_bit_generator", x).state for x in numpys]
    return [*(x.getstate() for x in pythons), *(_comparable(x["state"]) for x in states)]


def _comparable(fields: dict[str, Any]) -> list[Any]:
    return [x.tobytes() if isinstance(x, np.ndarray) else x for x in fields.values()]


def may_draw(function: FunctionType, seen: tuple[FunctionType, ...] = ()) -> bool:
    """For one of Numba's functions, whose generator cannot be watched."""
    found = mentions(function.__code__)
    values = [function.__globals__.get(name) for name in found.variables]
    helpers = [x for x in map(python_function, values) if x is not None and x not in (function, *seen)]
    return (
        "random" in (*found.attributes, *found.variables)
        or any(callable(x) and _draws(x, ()) for x in values)
        or any(may_draw(helper, (function, *seen)) for helper in helpers)
    )


def _refusal(function: Any) -> Exception:
    return unsupported(
        f"drawing random numbers, as {name_of(function)} does, in a function that is traced. "
        "They would be drawn once, and be the same at every call and in every iteration",
        "Draw them outside, and pass them as an argument.",
    )
