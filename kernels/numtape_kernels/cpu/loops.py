"""Writes a kernel's loops as explicit vector code.

Each expression is computed in the outermost loop that it can be, and is a vector only if it varies
along the vectorized loop. That loop's body is written twice: for whole vectors, and masked for the tail.
"""

import math
from collections.abc import Callable

from numtape_kernels import scalar
from numtape_kernels.cpu import instructions as ins
from numtape_kernels.cpu import vector_memory
from numtape_kernels.cpu.kernel import Kernel, Passed, Stream, Write, expanded, roots_of
from numtape_kernels.cpu.llvm import Function, Int, Module, Value, Variable
from numtape_kernels.cpu.vector_memory import Place, Tail
from numtape_kernels.nest import Combine, identity
from numtape_kernels.scalar import BOOL, INT64, DType, Expr

#: How many terms a lane adds plainly before their sum joins a compensated total. NumPy's pairwise
#: sum adds as many in a row, and then a tree of further roundings that compensation avoids.
BLOCK = 16


def neutral(function: Function, combine: Combine, dtype: DType, lanes: int) -> Value:
    return ins.spread(ins.literal(function, identity(combine, dtype), dtype), lanes)


class Accumulator:
    def __init__(self, function: Function, combine: Combine, dtype: DType, lanes: int) -> None:
        self._dtype = dtype
        self._merge = ins.combiner(combine, dtype)
        self._neutral = neutral(function, combine, dtype, lanes)
        self._running = Variable(function, self._neutral)

    def add(self, value: Value) -> None:
        self._running.set(self._merge(self._running.get(), value))

    def end_block(self) -> None:
        """Called after at most `BLOCK` terms."""

    def result(self) -> Value:
        return self._running.get()


class CompensatedSum(Accumulator):
    """A floating-point sum whose error does not grow with the number of terms."""

    def __init__(self, function: Function, dtype: DType, lanes: int) -> None:
        super().__init__(function, "add", dtype, lanes)
        self._total = Variable(function, self._neutral)
        self._lost = Variable(function, self._neutral)

    def end_block(self) -> None:
        def minus(a: Value, b: Value) -> Value:
            return ins.apply("sub", self._dtype, a, b)

        # Knuth's two-sum: `error` is exactly what rounding `total` lost.
        before, block = self._total.get(), self._running.get()
        total = self._merge(before, block)
        taken = minus(total, before)
        error = self._merge(minus(before, minus(total, taken)), minus(block, taken))
        self._lost.set(self._merge(self._lost.get(), error))
        self._total.set(total)
        self._running.set(self._neutral)

    def result(self) -> Value:
        total, lost = self._total.get(), self._lost.get()
        # An infinite total turns its error term into NaN.
        usable = ins.apply("eq", self._dtype, lost, lost)
        return total.function.select(usable, self._merge(total, lost), total)


def kernel_module(kernel: Kernel) -> Module:
    """A module with `i64 kernel(i64 *arguments)`, which returns the failures that it met."""
    module = Module()
    function = module.define("kernel", "i64", "ptr")
    failed = write_loops(function, kernel, lambda passed: function.parameters[0][passed.number])
    function.give(failed)
    return module


def write_loops(function: Function, kernel: Kernel, argument: Callable[[Passed], Value]) -> Value:
    """Append `kernel` to `function`. The result holds the flags of the failures."""
    return _Writer(function, expanded(kernel), argument).write()


class _Writer:
    def __init__(self, function: Function, kernel: Kernel, argument: Callable[[Passed], Value]) -> None:
        self._function = function
        self._kernel = kernel
        self._limits = {limit.loop: limit for limit in kernel.limits}
        self._depth = len(kernel.extents)
        # A level counts the loops that are open: level 0 lies outside them all.
        self._levels: dict[Expr, int] = {}
        self._exprs_at: list[list[Expr]] = [[] for _ in range(self._depth + 1)]
        streams = [write.stream for write in kernel.writes]
        passed = [extent for extent in kernel.extents if isinstance(extent, Passed)]
        passed += [limit.start for limit in kernel.limits]
        for expr in scalar.walk(roots_of(kernel)):
            if isinstance(expr.attr, Stream):
                streams.append(expr.attr)
            elif isinstance(expr.attr, Passed):
                passed.append(expr.attr)
            self._levels[expr] = self._level_of(expr.attr, expr.args)
            self._exprs_at[self._levels[expr]].append(expr)
        passed += [n for stream in streams for n in (stream.start, *stream.strides) if isinstance(n, Passed)]
        self._arguments = {number: argument(number) for number in dict.fromkeys(passed)}
        self._values: dict[Expr, Value] = {}
        self._counters: list[Value] = []
        self._tail: Tail | None = None
        self._accumulators: dict[Write, Accumulator] = {}
        self._failed = Variable(function, function.word(0))

    def write(self) -> Value:
        self._body()
        function, failed = self._function, self._failed.get()
        # A check that is the same at all points runs before their loop, and counts only if there are any.
        for loop in self._limits if any(expr.op == "require" for expr in self._levels) else ():
            failed = function.select(function.word(self._extent(loop)) > 0, failed, function.word(0))
        return failed

    def _level_of(self, stream: object, operands: tuple[Expr, ...]) -> int:
        strides = stream.strides if isinstance(stream, Stream) else ()
        moving = [loop + 1 for loop, stride in enumerate(strides) if stride != 0]
        return max([0, *moving, *(self._levels[operand] for operand in operands)])

    def _home(self, write: Write) -> int:
        """The level at which `write` reaches memory. Deeper loops add to a register."""
        # At a single point, plain and combining stores may meet in one element, and must keep their order.
        if write.combine is None or self._kernel.extents == (1,):
            return self._depth
        return self._level_of(write.stream, () if write.shift is None else (write.shift,))

    def _number(self, number: int | Passed) -> Int:
        return self._arguments[number] if isinstance(number, Passed) else number

    # Loops

    def _body(self) -> None:
        level = len(self._counters)
        for expr in self._exprs_at[level]:
            self._values[expr] = self._compute(expr)
        if level == self._depth:
            for write in self._kernel.writes:
                value = ins.spread(self._values[write.value], self._kernel.lanes)
                if self._home(write) == level:
                    self._commit(write, value)
                else:
                    self._accumulators[write].add(self._masked(write, value))
            return
        starting = [write for write in self._kernel.writes if self._home(write) == level]
        for write in starting:
            self._accumulators[write] = self._accumulator(write, level)
        self._loop(level)
        for write in starting:
            self._commit(write, self._accumulators.pop(write).result())

    def _accumulator(self, write: Write, level: int) -> Accumulator:
        assert write.combine is not None
        dtype, lanes = write.value.dtype, self._kernel.lanes
        if write.combine == "add" and dtype.kind == "f" and self._terms(level) > BLOCK:
            return CompensatedSum(self._function, dtype, lanes)
        return Accumulator(self._function, write.combine, dtype, lanes)

    def _terms(self, level: int) -> float:
        """How many terms a lane takes in the loops below `level`."""
        return math.prod(self._trips(loop) for loop in range(level, self._depth))

    def _trips(self, loop: int) -> float:
        extent = self._kernel.extents[loop]
        return math.inf if isinstance(extent, Passed) else -(-extent // self._step(loop))

    def _step(self, loop: int) -> int:
        return self._kernel.lanes if loop == self._kernel.vector_loop else 1

    def _loop(self, loop: int) -> None:
        function, step = self._function, self._step(loop)
        extent = self._extent(loop)
        whole = extent & -step
        # Blocks span any short inner loops: with a term or two in each, the error terms would pile up.
        has_blocks = self._terms(loop + 1) <= BLOCK < self._terms(loop)
        sums = [a for a in self._accumulators.values() if has_blocks and isinstance(a, CompensatedSum)]

        def run(start: Int, stop: Int) -> None:
            with function.range(start, stop, step) as counter:
                self._iteration(counter)

        def end_block() -> None:
            for accumulator in sums:
                accumulator.end_block()

        if sums:
            length = int(BLOCK // self._terms(loop + 1)) * step
            with function.range(0, whole, length) as start:
                run(start, (start + length).min(whole))
                end_block()
        elif whole != 0:
            run(0, whole)
        count = extent & (step - 1)
        if step > 1 and count != 0:
            with function.when(function.word(extent) > whole):
                numbers = ins.lane_numbers(function, step)
                self._tail = Tail(count, ins.apply("lt", INT64, numbers, ins.spread(function.word(count), step)))
                self._iteration(function.word(whole))
                self._tail = None
        end_block()

    def _extent(self, loop: int) -> Int:
        extent = self._number(self._kernel.extents[loop])
        if (limit := self._limits.get(loop)) is None:
            return extent
        return (self._values[limit.length] * limit.scale - self._arguments[limit.start]).max(0).min(extent)

    def _iteration(self, counter: Value) -> None:
        self._counters.append(counter)
        self._body()
        self._counters.pop()

    # Memory

    def _distance(self, stream: Stream) -> Value:
        """How many elements `stream` has advanced at the current point."""
        distance = self._function.word(0)
        for counter, stride in zip(self._counters, stream.strides, strict=False):
            if stride != 0:
                distance += counter * self._number(stride)
        return distance

    def _place(self, stream: Stream, shift: Expr | None, dtype: DType) -> Place:
        distance, shifts = self._distance(stream), None if shift is None else self._values[shift]
        if shifts is not None and ins.lanes_of(shifts) == 1:
            distance, shifts = distance + shifts, None
        start = self._arguments[stream.start]
        if start.type != "ptr":
            start = start.to("ptr", "inttoptr")
        stride = self._number(stream.strides[self._kernel.vector_loop])
        return Place(dtype, start.at(distance, ins.memory_type(dtype)), stride, shifts)

    def _masked(self, write: Write, value: Value) -> Value:
        if self._tail is None or write.combine is None:
            return value
        nothing = neutral(self._function, write.combine, write.value.dtype, self._kernel.lanes)
        return self._function.select(self._tail.mask, value, nothing)

    def _commit(self, write: Write, value: Value) -> None:
        dtype = write.value.dtype
        place = self._place(write.stream, write.shift, dtype)
        merge = None if write.combine is None else ins.combiner(write.combine, dtype)
        if merge is not None and place.is_single:
            value = self._masked(write, value)
            if write.combine == "add" and dtype.kind in "iu":
                # LLVM 22 turns a sum of lanes below 256 into psadbw, and aborts if it sees that bound only late.
                value = value.opaque()
            value = ins.fold_lanes(value, merge)
        vector_memory.store(place, value, self._tail, merge)

    # Expressions

    def _compute(self, expr: Expr) -> Value:
        function = self._function
        args = [self._values[arg] for arg in expr.args]
        lanes = max(map(ins.lanes_of, args), default=1)
        args = [ins.spread(arg, lanes) for arg in args]
        match expr.op:
            case "const":
                return ins.literal(function, expr.literal, expr.dtype)
            case "passed":
                bits = self._arguments[expr.attr]
                bits = bits if expr.dtype.itemsize == 8 else bits.to("i32", "trunc")
                return bits.to(ins.register_type(expr.dtype), "bitcast")
            case "fetch":
                place = self._place(expr.attr, expr.args[0] if args else None, expr.dtype)
                return vector_memory.load(place, self._kernel.lanes, self._tail)
            case "count":
                return self._count(expr.attr)
            case "select":
                return function.select(*args)
            case "cast":
                return ins.convert(args[0], expr.args[0].dtype, expr.dtype)
            case "bitcast":
                return args[0].to(ins.register_type(expr.dtype, lanes), "bitcast")
            case "call":
                return ins.call_library(expr.attr, expr.dtype, args)
            case "unless":
                rare, usual, *operands = args
                result = Variable(function, usual)
                with function.when(self._in_any_lane(rare), rare=True):
                    result.set(function.select(rare, ins.call_library(expr.attr, expr.dtype, operands), usual))
                return result.get()
            case "require":
                holds, value = args
                broken = ins.apply("xor", BOOL, holds, ins.spread(function.constant("i1", 1), lanes))
                self._failed.set(self._failed.get() | self._in_any_lane(broken).to("i64", "zext") * int(expr.attr))
                if expr.dtype.kind == "f":
                    return value
                return function.select(holds, value, function.constant(value.type, "zeroinitializer"))
        return ins.apply(expr.op, expr.args[0].dtype, *args)

    def _in_any_lane(self, mask: Value) -> Value:
        return ins.any_lane(mask if self._tail is None or ins.lanes_of(mask) == 1 else mask & self._tail.mask)

    def _count(self, stream: Stream) -> Value:
        first = self._arguments[stream.start] + self._distance(stream)
        stride, lanes = stream.strides[self._kernel.vector_loop], self._kernel.lanes
        if stride == 0 or lanes == 1:
            return first
        steps = ins.spread(self._function.word(self._number(stride)), lanes)
        return ins.spread(first, lanes) + ins.lane_numbers(self._function, lanes) * steps
