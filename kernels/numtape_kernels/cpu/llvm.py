"""Writes LLVM IR as text, with structured control flow and operators on integers.

Text is several times quicker to make than `llvmlite.ir` objects, and a warm start makes it for
every kernel, because its hash is the key of the disk cache.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Int: TypeAlias = "Value | int"


def _arithmetic(instruction: str) -> Callable[[Value, Int], Value]:
    def method(self: Value, other: Int) -> Value:
        return self.function.emit(self.type, f"{instruction} {self}, {_name(other)}")

    return method


def _comparison(predicate: str) -> Callable[[Value, Int], Value]:
    def method(self: Value, other: Int) -> Value:
        return self.function.emit("i1", f"icmp {predicate} {self}, {_name(other)}")

    return method


def _name(value: Int) -> str:
    return value.name if isinstance(value, Value) else str(value)


class Value:
    """A typed operand. The operators are those of signed integers."""

    __slots__ = ("function", "name", "type")

    def __init__(self, function: Function, type: str, name: str) -> None:
        self.function = function
        self.type = type
        self.name = name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__, __sub__, __mul__ = _arithmetic("add"), _arithmetic("sub"), _arithmetic("mul")
    __and__, __or__ = _arithmetic("and"), _arithmetic("or")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    __lt__, __gt__ = _comparison("slt"), _comparison("sgt")
    eq, ne = _comparison("eq"), _comparison("ne")

    def to(self, type: str, conversion: str) -> Value:
        return self.function.emit(type, f"{conversion} {self} to {type}")

    def min(self, other: Int) -> Value:
        return self.function.select(self < other, self, Value(self.function, self.type, _name(other)))

    def max(self, other: Int) -> Value:
        return self.function.select(self > other, self, Value(self.function, self.type, _name(other)))

    def opaque(self) -> Value:
        """The same value, of which LLVM knows nothing."""
        slot = self.function.allocate(self.type)
        slot.store(self)
        return self.function.emit(self.type, f"load volatile {self.type}, {slot}, align 1")

    # What follows is for pointers.

    def at(self, position: Int, element: str = "i64") -> Value:
        return self.function.emit("ptr", f"getelementptr {element}, {self}, i64 {_name(position)}")

    def load(self, type: str = "i64") -> Value:
        # NumPy arrays need not be aligned, and on current processors saying so costs nothing.
        return self.function.emit(type, f"load {type}, {self}, align 1")

    def store(self, value: Value) -> None:
        self.function.do(f"store {value}, {self}, align 1")

    def __getitem__(self, word: Int) -> Value:
        return self.at(word).load()

    def __setitem__(self, word: Int, value: Int) -> None:
        self.at(word).store(self.function.word(value))


class Variable:
    """A mutable local, which LLVM keeps in registers."""

    def __init__(self, function: Function, initial: Value) -> None:
        self._type = initial.type
        self._slot = function.allocate(initial.type)
        self.set(initial)

    def get(self) -> Value:
        return self._slot.load(self._type)

    def set(self, value: Value) -> None:
        self._slot.store(value)


class Module:
    def __init__(self, *, wants_optimizing: bool = False) -> None:
        #: Its loops are not yet vectorized, nor their invariants hoisted.
        self.wants_optimizing = wants_optimizing
        self._functions: dict[str, Function] = {}
        self._declarations: dict[str, str] = {}

    def define(self, name: str, result: str, *parameters: str) -> Function:
        self._declarations.pop(name, None)
        self._functions[name] = Function(self, name, result, parameters)
        return self._functions[name]

    def declare(self, name: str, result: str, parameters: list[str]) -> None:
        if name not in self._functions:
            self._declarations[name] = f"declare {result} @{name}({', '.join(parameters)})"

    def __str__(self) -> str:
        marker = ["; optimize"] if self.wants_optimizing else []  # so that the cache tells the two apart
        return "\n".join([*marker, *self._declarations.values(), *map(str, self._functions.values())])


class Function:
    """A function under construction. Instructions go to its end."""

    def __init__(self, module: Module, name: str, result: str, parameters: tuple[str, ...]) -> None:
        self.module = module
        self.name = name
        self.parameters = [Value(self, type.split()[0], f"%p{i}") for i, type in enumerate(parameters)]
        self._signature = ", ".join(f"{type} %p{i}" for i, type in enumerate(parameters))
        self._result = result
        self._entry: list[str] = []
        self._lines: list[str] = []

    def __str__(self) -> str:
        head = f"define {self._result} @{self.name}({self._signature}) nounwind {{"
        return "\n".join([head, *self._entry, *self._lines, "}"])

    def emit(self, type: str, instruction: str) -> Value:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return Value(self, type, name)

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def constant(self, type: str, text: object) -> Value:
        return Value(self, type, str(text))

    def word(self, value: Int) -> Value:
        return value if isinstance(value, Value) else self.constant("i64", value)

    def allocate(self, type: str, count: Int = 1) -> Value:
        """Stack memory. A constant amount is taken once, however often this point is reached."""
        if isinstance(count, Value):
            return self.emit("ptr", f"alloca {type}, {count}")
        name = f"%s{len(self._entry)}"
        self._entry.append(f"{name} = alloca {type if count == 1 else f'[{count} x {type}]'}")
        return Value(self, "ptr", name)

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return self.emit(if_true.type, f"select {condition}, {if_true}, {if_false}")

    def call(self, result: str, callee: str | Value, *args: Value) -> Value:
        """Call a function by name, or through a pointer."""
        if isinstance(callee, str):
            self.module.declare(callee, result, [arg.type for arg in args])
        target = f"@{callee}" if isinstance(callee, str) else callee.name
        instruction = f"call {result} {target}({', '.join(map(str, args))})"
        if result != "void":
            return self.emit(result, instruction)
        self.do(instruction)
        return self.constant("void", "")

    def give(self, value: Value | None = None) -> None:
        """Return."""
        self.do(f"ret {'void' if value is None else value}")

    @contextmanager
    def when(self, condition: Value, *, rare: bool = False) -> Iterator[None]:
        label = f"if{len(self._lines)}"
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rare else ""
        self.do(f"br {condition}, label %{label}.then, label %{label}.end{weights}\n{label}.then:")
        yield
        self.do(f"br label %{label}.end\n{label}.end:")

    @contextmanager
    def while_(self, condition: Callable[[], Value]) -> Iterator[None]:
        label = f"while{len(self._lines)}"
        self.do(f"br label %{label}\n{label}:")
        self.do(f"br {condition()}, label %{label}.body, label %{label}.end\n{label}.body:")
        yield
        self.do(f"br label %{label}\n{label}.end:")

    @contextmanager
    def range(self, start: Int, stop: Int, step: Int = 1) -> Iterator[Value]:
        """A loop that counts upward. One that is known to run once becomes straight code."""
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):  # noqa: SIM102
            if start < stop <= start + step:
                yield self.word(start)
                return
        counter = Variable(self, self.word(start))
        with self.while_(lambda: counter.get() < stop):
            current = counter.get()
            yield current
            counter.set(current + step)
