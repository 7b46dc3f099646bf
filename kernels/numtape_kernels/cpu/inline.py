"""Compiles a sequential loop of small nests into one kernel, in which an iteration costs no calls.

Small buffers move to the stack for the duration, where LLVM can keep them in registers. If a loop
works on single elements, LLVM's whole optimizer is let loose on it, which may reorder no arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from numtape_kernels import scalar
from numtape_kernels.cpu import kernel, loops
from numtape_kernels.cpu.kernel import Argument, Kernel
from numtape_kernels.cpu.library_calls import Launches, launches_in
from numtape_kernels.cpu.llvm import Function, Module, Value, Variable
from numtape_kernels.cpu.signals import ALARM, BUDGET, Poll
from numtape_kernels.cpu.tile import Stage
from numtape_kernels.nest import Buffer, is_dense
from numtape_kernels.program import Block, Repeat, blocks, leaves

#: With more calls than this, replaying a table saves more compiling than it costs in running.
_MAX_CALLS = 400
_STACK_BUFFER_BYTES = 512
#: A longer step has little to gain from the whole optimizer, and takes long to get through it.
_SHORT_STEP = 300
#: What a run-time length counts as, in the work between two looks for Ctrl-C.
_LIKELY_LENGTH = 256


class _Call(NamedTuple):
    kernel: Kernel
    #: For each argument, the number of its buffer if it is an address, and a constant.
    arguments: tuple[tuple[int | None, int], ...]


class _Launch(NamedTuple):
    """A call of a kernel of the library's."""

    arguments: tuple[tuple[int | None, int], ...]
    work: int


class _Loop(NamedTuple):
    """The first three are numbers of buffers."""

    trips: int
    counter: int
    go_on: int | None
    is_branch: bool
    body: tuple[_Call | _Launch | _Loop, ...]


class _Placement(NamedTuple):
    #: Zero for a buffer that stays where it is.
    stack_bytes: int
    copied_in: bool
    copied_out: bool
    #: No other buffer takes its memory while the routine runs.
    is_lasting: bool


class Routine(NamedTuple):
    """All that the code depends on. Argument `n` is the address of buffer `n`, and buffer 0 is the alarm."""

    buffers: tuple[_Placement, ...]
    loop: _Loop


def is_light(loop: Repeat[Stage]) -> bool:
    """Whether nothing in the loop is large enough for threads, tiles or a product, and nothing needs Python."""
    others = [block for block in (loop, *blocks(loop.body)) if not isinstance(block, Launches)]
    if not all(isinstance(block, Repeat) and not block.is_parallel for block in others):
        return False
    if any(launch.stage.tasks > 1 for launch in launches_in(loop.body)):
        return False
    stages = list(leaves(loop.body))
    nests = [step.nest for stage in stages for step, _ in stage.calls]
    return len(nests) <= _MAX_CALLS and all(s.rows == 1 for s in stages) and not any(n.is_product for n in nests)


def describe(outermost: Repeat[Stage], shared: Container[Buffer]) -> tuple[Routine, list[Argument]]:
    """Other threads may be writing other elements of the `shared` buffers."""
    numbers = {ALARM: 0}
    calls = [block for block in blocks(outermost.body) if isinstance(block, Launches)]
    of_library = {buffer for call in calls for buffer in (*call.records, *call.temporaries)}

    def placement(buffer: Buffer) -> _Placement:
        assert buffer.strides is not None
        is_small = buffer.nbytes <= _STACK_BUFFER_BYTES and is_dense(buffer.shape, buffer.strides, buffer.order)
        if buffer is ALARM or buffer in shared or buffer in of_library or not is_small:
            return _Placement(0, False, False, buffer in outermost.lasting)
        is_state = buffer in outermost.state
        return _Placement(
            buffer.nbytes, is_state or buffer in (outermost.trips, *outermost.invariants), is_state, False
        )

    loop = _described(outermost, numbers)
    return Routine(tuple(map(placement, numbers)), loop), [Argument(0, buffer) for buffer in numbers]


def _described(loop: Repeat[Stage], numbers: dict[Buffer, int]) -> _Loop:
    """Gives the next free `numbers` to the buffers that it meets."""

    def number(buffer: Buffer) -> int:
        return numbers.setdefault(buffer, len(numbers))

    def optional(buffer: Buffer | None) -> int | None:
        return None if buffer is None else number(buffer)

    def calls() -> Iterable[_Call | _Launch | _Loop]:
        for item in loop.body:
            if isinstance(item, Launches):
                for stage, arguments, work in item.launches:
                    yield _Launch(tuple((optional(x.buffer), x.per_row_count * stage.rows) for x in arguments), work)
                continue
            if isinstance(item, Block):
                assert isinstance(item, Repeat)
                yield _described(item, numbers)
                continue
            for step, _ in item.calls:
                description, arguments = kernel.describe(step.nest, step.vector_axis, None, generic=False)
                yield _Call(description, tuple((optional(x.buffer), x.constant) for x in arguments))

    return _Loop(number(loop.trips), number(loop.counter), optional(loop.go_on), loop.most_trips == 1, tuple(calls()))


def kernel_module(routine: Routine) -> Module:
    module = Module(wants_optimizing=_has_scalar_loop(routine.loop))
    entry = module.define("kernel", "i64", "ptr")
    f = module.define("routine", "i64", *("ptr noalias" if x.is_lasting else "ptr" for x in routine.buffers))
    entry.give(entry.call("i64", "routine", *(entry.parameters[0].at(n).load("ptr") for n in range(len(f.parameters)))))
    homes = f.parameters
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


def _has_scalar_loop(loop: _Loop) -> bool:
    inner = [item for item in loop.body if isinstance(item, _Loop)]
    is_scalar = all(item.kernel.extents == (1,) for item in loop.body if isinstance(item, _Call))
    gains = is_scalar and not loop.is_branch and _step_work(loop) <= _SHORT_STEP
    return gains or any(map(_has_scalar_loop, inner))


def _write_loop(f: Function, loop: _Loop, addresses: list[Value], poll: Poll) -> None:
    def step(counter: Value) -> None:
        addresses[loop.counter].store(counter)
        for item in loop.body:
            if isinstance(item, _Loop):
                _write_loop(f, item, addresses, poll)
                continue
            failures = _write_call(f, item, addresses) if isinstance(item, _Call) else _launch(f, item, addresses)
            # Going on after a failure could read a log that was never filled.
            with f.when(failures.ne(0), rare=True):
                f.give(failures)

    trips, work = addresses[loop.trips].load(), _step_work(loop)
    if loop.is_branch:
        with f.when(trips > 0):
            step(f.word(0))
    elif loop.go_on is None:
        # Between two polls there is a plain counted loop, which LLVM can vectorize.
        length = max(BUDGET // work, 1)
        with f.range(0, trips, length) as start:
            stop = (start + length).min(trips)
            with f.range(start, stop) as counter:
                step(counter)
            poll((stop - start) * work)
    else:
        end, count = Variable(f, trips), Variable(f, f.word(0))
        with f.while_(lambda: count.get() < end.get()):
            step(count.get())
            poll(work)
            end.set(f.select(addresses[loop.go_on].load("i8").ne(0), end.get(), f.word(0)))
            count.set(count.get() + 1)


def _step_work(loop: _Loop) -> int:
    """Without that of the loops inside it, which count their own."""
    branches = [item for item in loop.body if isinstance(item, _Loop) and item.is_branch]
    own = [
        _work(item.kernel) if isinstance(item, _Call) else item.work
        for item in loop.body
        if not isinstance(item, _Loop)
    ]
    return 1 + sum(own) + sum(map(_step_work, branches))


def _work(description: Kernel) -> int:
    points = math.prod(extent if isinstance(extent, int) else _LIKELY_LENGTH for extent in description.extents)
    return points * scalar.cost(scalar.walk(kernel.roots_of(description)))


def _write_call(f: Function, call: _Call, addresses: list[Value]) -> Value:
    return loops.write_loops(f, call.kernel, lambda passed: _argument(f, call.arguments[passed.number], addresses))


def _launch(f: Function, launch: _Launch, addresses: list[Value]) -> Value:
    values = [_argument(f, argument, addresses) for argument in launch.arguments]
    words = f.allocate("i64", len(values))
    for position, value in enumerate(values):
        words.at(position).store(value)
    return f.call("i64", values[0].load("ptr"), words)


def _argument(f: Function, argument: tuple[int | None, int], addresses: list[Value]) -> Value:
    buffer, constant = argument
    return f.word(constant) if buffer is None else addresses[buffer].at(constant, "i8")
