"""One trace of a function, with all that it reads from outside as constants."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numtape.array import Tensor
from numtape.errors import message, unsupported
from numtape.invocation.trace import Computed, Trace
from numtape.ir import Array
from numtape.optimize import optimize
from numtape.runtime.compiled import Compiled
from numtape.tracing.boundary import is_array, overlaps
from numtape.tracing.containers import Structure, flatten
from numtape.tracing.signatures import Arguments, parameter_name
from numtape_kernels.cpu.entrance import Entrance

_CONSTANTS = (int, str, type(None))


class Frozen:
    """A leaf is complex here if it is for the user. Its memory is that of its pairs."""

    def __init__(self, function: Callable[..., Any], examples: tuple[Any, ...]) -> None:
        self.name = str(getattr(function, "__name__", "compiled"))
        structure = flatten(examples)[1]
        _check_containers(structure, "take")
        self.structure = structure.with_complex_leaves()
        self.examples = [_example(leaf) for leaf in self.structure.leaves_of(examples, "the examples")]
        names = [parameter_name(function, position) for position in range(len(examples))]
        self.names = [path for name, x in zip(names, structure.children, strict=True) for path in x.paths(name)]
        arguments = Arguments.of(*self.structure.build(self.examples))
        self.trace = Trace.of("jit", function, arguments)
        _check_containers(self.trace.structure, "return")
        if self.trace.written_outside or self.trace.capture.steps or self.trace.gradients:
            raise unsupported(
                "compiling for Numba a function that writes into a global or closed-over array, which is frozen, "
                "or that has any other effect outside itself",
                "Pass an array as an argument, and write into that.",
            )
        if any(isinstance(x, Computed) and x.limited for x in self.trace.outputs):
            raise unsupported("compiling for Numba a result whose length is not fixed", "Write it into an argument.")
        if self.trace.capture.identities:
            raise unsupported("compiling for Numba a function that asks `is` of an argument", "Pass a flag instead.")
        graph = optimize(self.trace.frozen(lambda storage: True))
        self.compiled = Compiled(graph, [np.asarray(x).strides for x in arguments.leaves if is_array(x)])
        self.entrance = Entrance(self.compiled.executable)

    def run(self, leaves: Sequence[Any], results: Sequence[Array]) -> None:
        """Make a call that the entrance could not, or raise the reason why."""
        arrays = []
        for name, leaf, example in zip(self.names, leaves, self.examples, strict=True):
            if not is_array(example):
                remedy = "Compile it for an np.int64 or an np.bool_, which may then have any value."
                self._check(name, "to be", example, leaf, remedy * isinstance(example, int))
                continue
            self._check(name, "to have the shape", np.shape(example), np.shape(leaf), "Compile it for each shape.")
            arrays.append(np.asarray(leaf, np.asarray(example).dtype, "C"))
        for number in self.trace.written:
            if overlaps(leaves[number], [x for x in leaves if isinstance(x, np.ndarray)]):
                raise unsupported(
                    f"a compiled function's write into {self.names[number]}, which overlaps another argument",
                    "Pass a .copy().",
                )
        for result, value in zip(results, self.compiled(*arrays), strict=True):
            result[...] = value
        self.entrance.lead_to(self.compiled.executable)  # its logs may have grown

    def _check(self, name: str, what: str, expected: object, found: object, remedy: str) -> None:
        if found != expected:
            raise ValueError(
                message(f"{self.name} was compiled for {name} {what} {expected!r}, not {found!r}.", remedy)
            )


def _example(leaf: object) -> Any:
    """Numba's types hold no strides, so every array counts as contiguous."""
    if isinstance(leaf, (*_CONSTANTS, float, complex, np.generic)):
        return leaf
    if isinstance(leaf, np.ndarray | Tensor):
        return np.array(leaf.numpy() if isinstance(leaf, Tensor) else leaf, leaf.dtype.newbyteorder("="), order="C")
    raise TypeError(
        message(
            f"a function for Numba cannot take a {type(leaf).__name__}.",
            "Pass arrays, numbers and tuples of them, and bind anything else with functools.partial or a lambda.",
        )
    )


def _check_containers(structure: Structure, verb: str) -> None:
    if structure.kind is not None and not issubclass(structure.kind, tuple | complex):
        raise TypeError(
            message(f"a function for Numba cannot {verb} a {structure.kind.__name__}.", "Use a tuple or a named tuple.")
        )
    for child in structure.children:
        _check_containers(child, verb)
