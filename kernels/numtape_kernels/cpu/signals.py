"""Lets Python handle signals, such as Ctrl-C, while a native loop or a long kernel runs.

About eight times a second a loop takes the GIL and runs any pending handlers. If one raises, the loop
sounds the call's alarm, which stops the loops on other threads too, and the call passes the exception on.
"""

import time

from numtape_kernels.cpu.llvm import Function, Int, Value, Variable
from numtape_kernels.nest import Buffer
from numtape_kernels.scalar import INT64, Failure

#: It starts every workspace. One word is zero until the call is interrupted, and the next is for `between_tiles`.
ALARM = Buffer(INT64, (2,), (1,))

#: About this many instructions run between two looks at the clock.
BUDGET = 2**22


class Poll:
    """Make it at the start of a function that returns failures, and call it once in each iteration."""

    def __init__(self, function: Function, alarm: Value) -> None:
        self._function = function
        self._alarm = alarm
        self._budget = Variable(function, function.word(BUDGET))
        self._last_tick = Variable(function, function.word(-1))

    def __call__(self, instructions: Int = BUDGET) -> None:
        f = self._function
        self._budget.set(self._budget.get() - instructions)
        with f.when(self._budget.get() < 1, rare=True):
            self._budget.set(f.word(BUDGET))
            self.listen()
            with f.when(self.failures().ne(0)):
                f.give(self.failures())

    def listen(self) -> None:
        """Run the handlers if it is time, and sound the alarm if one raises."""
        tick, last = _tick(self._function), self._last_tick.get()
        self._last_tick.set(tick)
        _listen(self._alarm, tick, last)

    def failures(self) -> Value:
        return _failures(self._alarm)


def reset(alarm: Value) -> None:
    alarm[0], alarm[1] = 0, -1


def between_tiles(alarm: Value, thread: Value) -> None:
    """Return if the call is interrupted. Only the caller listens, since it may hold the GIL and wait for the others."""
    f = alarm.function
    with f.when(thread.eq(0)):
        tick, last = _tick(f), alarm[1]
        with f.when(tick.ne(last)):  # every thread reads this cache line
            alarm[1] = tick
            _listen(alarm, tick, last)
    with f.when(_failures(alarm).ne(0), rare=True):
        f.give(_failures(alarm))


def _listen(alarm: Value, tick: Value, last: Value) -> None:
    f = alarm.function
    with f.when(tick.ne(last) & (last > -1) & _failures(alarm).eq(0)):
        state = f.call("i32", "PyGILState_Ensure")
        status = f.call("i32", "PyErr_CheckSignals")
        f.call("void", "PyGILState_Release", state)
        with f.when(status.ne(0)):
            f.do(f"store atomic i64 {int(Failure.INTERRUPTED)}, {alarm} seq_cst, align 8")


def _failures(alarm: Value) -> Value:
    return alarm.function.emit("i64", f"load atomic i64, {alarm} seq_cst, align 8")


def _tick(f: Function) -> Value:
    timespec = f.allocate("i64", 2)
    f.call("i32", "clock_gettime", f.constant("i32", time.CLOCK_MONOTONIC), timespec)
    return (timespec[0] << 3) | (timespec[1] >> 27)
