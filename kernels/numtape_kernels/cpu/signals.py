"""Lets Python handle signals, such as Ctrl-C, while a native loop runs.

About eight times a second a loop takes the GIL and runs any pending handlers. If one raises, the loop
sounds the call's alarm, which stops the loops on other threads too, and the call passes the exception on.
"""

import time

from numtape_kernels.cpu.llvm import Function, Value, Variable
from numtape_kernels.nest import Buffer
from numtape_kernels.scalar import INT64, Failure

#: The first word of every workspace: zero, until the call is interrupted.
ALARM = Buffer(INT64, (), ())

#: About this many instructions run between two looks at the clock.
_BUDGET = 2**22


class Poll:
    """Make it at the start of a function that returns failures, and call it once in each iteration."""

    def __init__(self, function: Function, alarm: Value) -> None:
        self._function = function
        self._alarm = alarm
        self._budget = Variable(function, function.word(_BUDGET))
        self._last_tick = Variable(function, function.word(-1))

    def __call__(self, instructions: int = _BUDGET) -> None:
        f = self._function
        self._budget.set(self._budget.get() - instructions)
        with f.when(self._budget.get() < 1, rare=True):
            self._budget.set(f.word(_BUDGET))
            self.listen()
            with f.when(self.failures().ne(0)):
                f.give(self.failures())

    def listen(self) -> None:
        """Run the handlers if it is time, and sound the alarm if one raises."""
        f = self._function
        tick, last = self._tick(), self._last_tick.get()
        self._last_tick.set(tick)
        with f.when(tick.ne(last) & (last > -1) & self.failures().eq(0)):
            state = f.call("i32", "PyGILState_Ensure")
            status = f.call("i32", "PyErr_CheckSignals")
            f.call("void", "PyGILState_Release", state)
            with f.when(status.ne(0)):
                f.do(f"store atomic i64 {int(Failure.INTERRUPTED)}, {self._alarm} seq_cst, align 8")

    def failures(self) -> Value:
        return self._function.emit("i64", f"load atomic i64, {self._alarm} seq_cst, align 8")

    def _tick(self) -> Value:
        f = self._function
        timespec = f.allocate("i64", 2)
        f.call("i32", "clock_gettime", f.constant("i32", time.CLOCK_MONOTONIC), timespec)
        return (timespec[0] << 3) | (timespec[1] >> 27)
