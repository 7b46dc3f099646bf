"""The text of a kernel, and what its parameters stand for.

A kernel is a plain Python function for numba.cuda. Buffers reach it as flat arrays and offsets, so the text
names no address, and equal texts are compiled once.
"""

import contextlib
import itertools
import textwrap
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from numtape_kernels.cuda.geometry import Geometry, ceil_divide
from numtape_kernels.nest import Buffer
from numtape_kernels.program import Block
from numtape_kernels.scalar import INT64, DType

#: The word in which kernels gather the flags of any `Failure`.
STATUS = Buffer(np.dtype(np.int32), (), ())


class Setting(NamedTuple):
    """What holds for all the kernels of a program."""

    geometry: Geometry
    #: Extents and strides are parameters, so that programs that differ only in their shapes share kernels.
    generic: bool
    #: The buffers that lie outside the workspace.
    external: Container[Buffer]
    #: The scalars that the host holds, and passes as they are.
    by_value: Container[Buffer]


class Argument(NamedTuple):
    """A number, or for a buffer: the flat array that it lies in, its offset there, or its value."""

    kind: Literal["number", "array", "offset", "value"]
    of: Any


class Kernel(NamedTuple):
    """The source of a function named `kernel`, and for each parameter its dtype and whether it is an array."""

    text: str
    parameters: tuple[tuple[DType, bool], ...]


@dataclass(frozen=True, eq=False)
class Launch(Block[Any]):
    kernel: Kernel
    blocks: int
    threads: int
    arguments: tuple[Argument, ...]

    @property
    def lasting(self) -> tuple[Buffer, ...]:
        return tuple(argument.of for argument in self.arguments if argument.kind != "number")


class Home(NamedTuple):
    """Where a kernel finds a buffer."""

    array: str
    start: str
    strides: tuple[int, ...]


class Source:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self._lines: list[str] = []
        self._declarations: list[str] = []
        self._constants: dict[str, str] = {}
        self._depth = 1
        self._numbers = itertools.count()
        self._parameters: dict[Hashable, tuple[str, Argument]] = {}
        #: The buffers that live in shared memory, and those that are a variable.
        self.shared: dict[Buffer, Home] = {}
        self.variables: dict[Buffer, str] = {}

    def add(self, text: str) -> None:
        self._lines += ["    " * self._depth + line for line in textwrap.dedent(text).strip().splitlines()]

    @contextlib.contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.add(header + ":")
        self._depth += 1
        yield
        self._depth -= 1

    def when(self, *conditions: str) -> contextlib.AbstractContextManager[None]:
        joined = " & ".join(f"({condition})" for condition in conditions) if conditions[1:] else "".join(conditions)
        return self.under(f"if {joined}") if conditions else contextlib.nullcontext()

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def let(self, prefix: str, value: str) -> str:
        """A name for a value that nothing will assign to. Numba takes a millisecond or two over each operation."""
        return value if value.isalnum() else self.variable(prefix, value)

    def constant(self, text: str) -> str:
        if text not in self._constants:
            self._constants[text] = self.name("c")
            self._declarations.append(f"    {self._constants[text]} = {text}")
        return self._constants[text]

    def variable(self, prefix: str, value: str) -> str:
        name = self.name(prefix)
        self.add(f"{name} = {value}")
        return name

    def declare(self, space: Literal["shared", "local"], size: int, dtype: DType) -> str:
        name = self.name(space)
        self._declarations.append(f"    {name} = cuda.{space}.array({size}, {type_name(dtype)})")
        return name

    def number(self, value: int) -> str:
        if not self.setting.generic or abs(value) <= 1:
            return str(value)
        return self._parameter(("number", value), Argument("number", value))

    def parameter(self, value: int) -> str:
        """A number that the text never depends on."""
        return self._parameter(len(self._parameters), Argument("number", value))

    def strides(self, buffer: Buffer) -> tuple[int, ...]:
        strides = self.shared[buffer].strides if buffer in self.shared else buffer.strides
        assert strides is not None
        return strides

    def at(self, buffer: Buffer, address: str = "0") -> str:
        """The element this far from the buffer's first. An unsigned index spares Numba's test for a negative one."""
        if buffer in self.variables:
            return self.variables[buffer]
        if buffer in self.setting.by_value:
            return self._parameter(("value", buffer), Argument("value", buffer))
        if buffer in self.shared:
            array, start, _ = self.shared[buffer]
        else:
            array, start = self.array(buffer), self._parameter(("offset", buffer), Argument("offset", buffer))
        return f"{array}[uint64({total(start, address)})]"

    def array(self, buffer: Buffer) -> str:
        owner = buffer if buffer in self.setting.external else buffer.dtype
        return self._parameter(("array", owner), Argument("array", buffer))

    def _parameter(self, key: Hashable, argument: Argument) -> str:
        return self._parameters.setdefault(key, (f"{argument.kind}{len(self._parameters)}", argument))[0]

    def launch(self, blocks: int, threads: int) -> Launch:
        names, arguments = zip(*self._parameters.values(), strict=True)
        text = "\n".join([f"def kernel({', '.join(names)}):", *self._declarations, *self._lines, ""])
        types = [(of.dtype if kind in ("array", "value") else INT64, kind == "array") for kind, of in arguments]
        return Launch((), Kernel(text, tuple(types)), blocks, threads, arguments)

    def each(self, count: int, name: str) -> contextlib.AbstractContextManager[None]:
        """The body of a kernel in which thread `name` does one of `count` things. `launch_each` ends it."""
        self.add(f"{name} = int64(cuda.blockIdx.x) * {self.setting.geometry.threads} + int64(cuda.threadIdx.x)")
        return self.when(f"{name} < {self.parameter(count)}")

    def launch_each(self, count: int) -> Launch:
        threads = self.setting.geometry.threads
        return self.launch(ceil_divide(count, threads), min(threads, count))


def type_name(dtype: DType) -> str:
    return "boolean" if dtype.kind == "b" else dtype.name


def total(*terms: str) -> str:
    return " + ".join(term for term in terms if term != "0") or "0"


def times(value: str, factor: str | int) -> str:
    if "0" in (value, str(factor)):
        return "0"
    return value if str(factor) == "1" else f"{value} * {factor}"


def quotient(value: str, divisor: int | str) -> str:
    """For a `value` below 2**32. Dividing 64 bits, or with a sign, takes several times as long."""
    if isinstance(divisor, int) and divisor.bit_count() == 1:
        return value if divisor == 1 else f"({value} >> {divisor.bit_length() - 1})"
    return f"int64(uint32({value}) // uint32({divisor}))"


def remainder(value: str, divisor: int | str) -> str:
    if isinstance(divisor, int) and divisor.bit_count() == 1:
        return "0" if divisor == 1 else f"({value} & {divisor - 1})"
    return f"int64(uint32({value}) % uint32({divisor}))"
