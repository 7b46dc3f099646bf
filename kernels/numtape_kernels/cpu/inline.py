"""Compiles a sequential loop of small nests into one kernel, in which an iteration costs no calls.

Small buffers move to the stack for the duration, where LLVM can keep them in registers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from numtape_kernels import scalar
from numtape_kernels.cpu import kernel, loops
from numtape_kernels.cpu.kernel import Argument, Kernel
from numtape_kernels.cpu.llvm import Function, Module, Value, Variable
from numtape_kernels.cpu.signals import ALARM, Poll
from numtape_kernels.cpu.tile import Stage
from numtape_kernels.nest import Buffer, is_dense
from numtape_kernels.program import Block, Repeat, blocks, leaves

#: With more calls than this, replaying a table saves more compiling than it costs in running.
_MAX_CALLS = 400
_STACK_BUFFER_BYTES = 512


class _Call(NamedTuple):
    kernel: Kernel
    #: For each argument, the number of its buffer if it is an address, and a constant.
    arguments: tuple[tuple[int | None, int], ...]


class _Loop(NamedTuple):
    """The first three are numbers of buffers."""

    trips: int
    counter: int
    go_on: int | None
    body: tuple[_Call | _Loop, ...]


class _Placement(NamedTuple):
    #: Zero for a buffer that stays where it is.
    stack_bytes: int
    copied_in: bool
    copied_out: bool


class Routine(NamedTuple):
    """All that the code depends on. Argument `n` is the address of buffer `n`, and buffer 0 is the alarm."""

    buffers: tuple[_Placement, ...]
    loop: _Loop


def is_light(loop: Repeat[Stage]) -> bool:
    """Whether nothing in the loop is large enough for threads, tiles or BLAS, and nothing needs Python."""
    if not all(isinstance(block, Repeat) for block in blocks(loop.body)):
        return False
    stages = list(leaves(loop.body))
    nests = [step.nest for stage in stages for step, _ in stage.calls]
    return len(nests) <= _MAX_CALLS and all(s.rows == 1 for s in stages) and not any(n.is_product for n in nests)


def describe(outermost: Repeat[Stage]) -> tuple[Routine, list[Argument]]:
    numbers = {ALARM: 0}

    def number(buffer: Buffer) -> int:
        return numbers.setdefault(buffer, len(numbers))

    def optional(buffer: Buffer | None) -> int | None:
        return None if buffer is None else number(buffer)

    def calls(items: Iterable[Stage | Block[Stage]]) -> Iterable[_Call | _Loop]:
        for item in items:
            if isinstance(item, Block):
                assert isinstance(item, Repeat)
                yield described(item)
                continue
            for step, _ in item.calls:
                description, arguments = kernel.describe(step.nest, step.vector_axis, None, generic=False)
                yield _Call(description, tuple((optional(x.buffer), x.constant) for x in arguments))

    def described(loop: Repeat[Stage]) -> _Loop:
        return _Loop(number(loop.trips), number(loop.counter), optional(loop.go_on), tuple(calls(loop.body)))

    def placement(buffer: Buffer) -> _Placement:
        assert buffer.strides is not None
        is_small = buffer.nbytes <= _STACK_BUFFER_BYTES and is_dense(buffer.shape, buffer.strides, buffer.order)
        if buffer is ALARM or not is_small:
            return _Placement(0, False, False)
        is_state = buffer in outermost.state
        return _Placement(buffer.nbytes, is_state or buffer in (outermost.trips, *outermost.invariants), is_state)

    loop = described(outermost)
    return Routine(tuple(map(placement, numbers)), loop), [Argument(0, buffer) for buffer in numbers]


def kernel_module(routine: Routine) -> Module:
    module = Module()
    f = module.define("kernel", "i64", "ptr")
    homes = [f.parameters[0].at(number).load("ptr") for number in range(len(routine.buffers))]
    addresses = [
        f.allocate("i64", -(-x.stack_bytes // 8)) if x.stack_bytes else home
        for x, home in zip(routine.buffers, homes, strict=True)
    ]

    def copy(targets: list[Value], sources: list[Value], wanted: Callable[[_Placement], bool]) -> None:
        for placement, target, source in zip(routine.buffers, targets, sources, strict=True):
            if placement.stack_bytes and wanted(placement):
                f.call(
                    "void", "llvm.memcpy.p0.p0.i64", target, source, f.word(placement.stack_bytes), f.constant("i1", 0)
                )

    copy(addresses, homes, lambda placement: placement.copied_in)
    _write_loop(f, routine.loop, addresses, Poll(f, homes[0]))
    copy(homes, addresses, lambda placement: placement.copied_out)
    f.give(f.word(0))
    return module


def _write_loop(f: Function, loop: _Loop, addresses: list[Value], poll: Poll) -> None:
    trips, counter = Variable(f, addresses[loop.trips].load()), Variable(f, f.word(0))
    with f.while_(lambda: counter.get() < trips.get()):
        addresses[loop.counter].store(counter.get())
        for item in loop.body:
            if isinstance(item, _Loop):
                _write_loop(f, item, addresses, poll)
            else:
                _write_call(f, item, addresses)
        poll(1 + sum(_work(item.kernel) for item in loop.body if isinstance(item, _Call)))
        if loop.go_on is not None:
            trips.set(f.select(addresses[loop.go_on].load("i8").ne(0), trips.get(), f.word(0)))
        counter.set(counter.get() + 1)


def _work(description: Kernel) -> int:
    points = math.prod(extent for extent in description.extents if isinstance(extent, int))
    return points * scalar.cost(scalar.walk(kernel.roots_of(description)))


def _write_call(f: Function, call: _Call, addresses: list[Value]) -> None:
    def argument(passed: kernel.Passed) -> Value:
        buffer, constant = call.arguments[passed.number]
        return f.word(constant) if buffer is None else addresses[buffer].at(constant, "i8")

    failures = loops.write_loops(f, call.kernel, argument)
    # Going on after a failure could read a log that was never filled.
    with f.when(failures.ne(0), rare=True):
        f.give(failures)
