"""`jit(f).compile(...)`: a Numba function whose body enters numtape's native code.

The usual path runs no Python. A call that it cannot serve, because an argument does not fit, an index is
out of bounds or a log is full, takes the GIL and is made again from Python, which knows what to do.

`callbacks.py` and `effects.py` are the other direction: compiled code that calls a function of Numba's.
"""

from collections.abc import Callable
from typing import Any

import numba

from numtape.invocation.for_numba.frozen import Frozen
from numtape.invocation.for_numba.wrapper import wrapper

#: A caller's machine code holds addresses but no references, and Numba never frees it.
_ALIVE: list[Frozen] = []


def dispatcher(function: Callable[..., Any], examples: tuple[Any, ...]) -> Callable[..., Any]:
    frozen = Frozen(function, examples)
    _ALIVE.append(frozen)

    def call(args: Any) -> Any:
        """What runs when Numba is disabled, or when a transform differentiates the caller."""
        return function(*args)

    def compiled(*args: object) -> Any:
        return call(args)

    numba.extending.overload(call, strict=False)(lambda args: wrapper(frozen, args))
    compiled.__name__ = compiled.__qualname__ = frozen.name
    result: Callable[..., Any] = numba.njit(compiled, nogil=True)
    return result
