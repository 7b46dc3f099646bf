"""The native driver: replays a table, and shares each stage's tasks with the pool's workers.

It is compiled once, as a CPython built-in, so that a call crosses into native code a single time:

    run(table, workspace, *inputs, *outputs, threads) -> the flags of the failures that stopped it

The pool runs one stage at a time. Its ticket word holds the number of threads allowed and the range
of tasks left, and a thread claims a task by shortening that range. Even threads take from the front
and odd ones from the back, so that from stage to stage a core tends to meet the rows in its cache.
A claim holds the stage open, so the claimant may then read the stage's description. The caller
works too, and never waits for a worker to wake. A caller that finds the pool busy runs all its
tasks itself, to the same result.
"""

import platform
from enum import IntEnum

from numtape_kernels.cpu.blas_threads import State
from numtape_kernels.cpu.llvm import Function, Int, Module, Value, Variable
from numtape_kernels.cpu.signals import Poll, between_tiles, reset
from numtape_kernels.cpu.table import ARGUMENT_WORDS, CALL_HEADER_WORDS, Base, Header, LoopField, StageField
from numtape_kernels.cpu.table import Variable as TableVariable
from numtape_kernels.scalar import Failure

#: `PyArrayObject.data` directly follows the object header. NumPy's ABI fixes that.
_ARRAY_DATA_OFFSET = object.__basicsize__

#: How long an idle worker polls before it sleeps: a few tenths of a millisecond.
_POLLS = 20_000

#: The ticket is `threads, first task left, end of the tasks left`, from its high bits to its low ones.
_TASK_BITS = 26


class Pool(IntEnum):
    """Positions in the pool's state. Words that different threads write lie a cache line apart."""

    TICKET = 0
    STAGE = 1
    BASES = 2
    UNFINISHED = 8
    FAILED = 9
    BUSY = 16
    WORKERS = 24


class Worker(IntEnum):
    """Positions in a worker's record. Worker `n` has the record at `Pool.WORKERS + n * WORKER_WORDS`."""

    NUMBER = 0
    LOCK = 1
    ASLEEP = 2


WORKER_WORDS = 8


def driver_module() -> Module:
    module = Module()
    for write in (_calls, _task, _drain, _stage, _sequence, _start, _work, _run):
        write(module)
    return module


def _calls(module: Module) -> None:
    f = module.define("calls", "i64", "ptr", "i64", "ptr", "ptr")
    words, length, bases, variables = f.parameters
    position, failed = Variable(f, f.word(0)), Variable(f, f.word(0))
    with f.while_(lambda: position.get() < length):
        call = words.at(position.get())
        count = call[1]
        stack = f.call("ptr", "llvm.stacksave.p0")
        values = f.allocate("i64", count)
        with f.range(0, count) as i:
            argument = call.at(i * ARGUMENT_WORDS + CALL_HEADER_WORDS)
            values[i] = bases[argument[0]] + argument[1] + variables[argument[2]] * argument[3]
        failed.set(failed.get() | f.call("i64", call.load("ptr"), values))
        f.call("void", "llvm.stackrestore.p0", stack)
        position.set(position.get() + count * ARGUMENT_WORDS + CALL_HEADER_WORDS)
    f.give(failed.get())


def _task(module: Module) -> None:
    f = module.define("task", "i64", "ptr", "ptr", "i64", "i64")
    stage, bases, task, thread = f.parameters

    def run_alone(start: Int, end: Value) -> None:
        nobody = f.constant("ptr", "null")
        f.give(f.call("i64", "sequence", nobody, stage.at(start), end - start, bases, f.word(1), thread))

    with f.when(stage[StageField.ROWS].eq(0)):
        run_alone(*(stage[task + (StageField.ROWS + step)] for step in (1, 2)))
    with f.when(stage[StageField.ROWS] < 0):
        workspace = bases.at(Base.WORKSPACE).load("ptr")
        between_tiles(workspace, thread)
        workspace.at(stage[LoopField.COUNTER] + thread * stage[LoopField.PER_THREAD], "i8").store(task)
        run_alone(len(LoopField), stage[LoopField.LENGTH])
    variables = f.allocate("i64", len(TableVariable))
    variables[TableVariable.FIRST_ROW] = 0
    variables[TableVariable.TASK] = task
    variables[TableVariable.THREAD] = thread
    setup, setup_length = stage.at(len(StageField)), stage[StageField.SETUP_LENGTH]
    failed = Variable(f, f.call("i64", "calls", setup, setup_length, bases, variables))
    calls, length = setup.at(setup_length), stage[StageField.LENGTH] - setup_length - len(StageField)
    per_task, per_tile = stage[StageField.ROWS_PER_TASK], stage[StageField.ROWS_PER_TILE]
    end = ((task + 1) * per_task).min(stage[StageField.ROWS])
    with f.range(task * per_task, end, per_tile) as first:
        with f.when(stage[StageField.TASKS] > 1):  # any other stage is over too soon to be worth a look at the clock
            between_tiles(bases.at(Base.WORKSPACE).load("ptr"), thread)
        variables[TableVariable.FIRST_ROW] = first
        variables[TableVariable.ROW_COUNT] = (end - first).min(per_tile)
        failed.set(failed.get() | f.call("i64", "calls", calls, length, bases, variables))
    f.give(failed.get())


def _drain(module: Module) -> None:
    """Claim and run tasks until none is left for this thread."""
    f = module.define("drain", "void", "ptr", "i64")
    pool, thread = f.parameters
    ticket = Variable(f, f.word(0))

    def open_to_me() -> Value:
        ticket.set(_read(pool.at(Pool.TICKET)))
        return _admits(ticket.get(), thread)

    from_back = (thread & 1).ne(0)
    claim = f.select(from_back, f.word(-1), f.word(1 << _TASK_BITS))
    with f.while_(open_to_me), f.when(_swap_if(pool.at(Pool.TICKET), ticket.get(), ticket.get() + claim)):
        start, end = _tasks_left(ticket.get())
        stage, bases = pool.at(Pool.STAGE).load("ptr"), pool.at(Pool.BASES).load("ptr")
        failed = f.call("i64", "task", stage, bases, f.select(from_back, end - 1, start), thread)
        with f.when(failed.ne(0), rare=True):
            _update("or", pool.at(Pool.FAILED), failed)
        _update("sub", pool.at(Pool.UNFINISHED), 1)
    f.give()


def _stage(module: Module) -> None:
    f = module.define("stage", "i64", "ptr", "ptr", "ptr", "i64", "i64")
    pool, stage, bases, threads, thread = f.parameters
    tasks = stage[StageField.TASKS]
    failed, shared = Variable(f, f.word(0)), Variable(f, f.constant("i1", 0))
    with f.when((tasks > 1) & (threads > 1)):
        shared.set(_swap_if(pool.at(Pool.BUSY), f.word(0), f.word(1)))
    with f.when(shared.get()):
        pool.at(Pool.STAGE).store(stage)
        pool.at(Pool.BASES).store(bases)
        pool[Pool.UNFINISHED] = tasks
        _update("xchg", pool.at(Pool.TICKET), (threads << 2 * _TASK_BITS) | tasks)
        with f.range(1, threads.min(tasks)) as number:
            worker = pool.at(number * WORKER_WORDS + Pool.WORKERS)
            with f.when(_update("xchg", worker.at(Worker.ASLEEP), 0).ne(0)):
                f.call("void", "PyThread_release_lock", worker.at(Worker.LOCK).load("ptr"))
        f.call("void", "drain", pool, f.word(0))
        polls, poll = Variable(f, f.word(0)), Poll(f, bases.at(Base.WORKSPACE).load("ptr"))
        with f.while_(lambda: _read(pool.at(Pool.UNFINISHED)).ne(0)):
            _relax(f)
            polls.set(polls.get() + 1)
            with f.when(polls.get() > _POLLS):  # the worker may be waiting for this very core
                f.call("i32", "sched_yield")
                poll.listen()
        failed.set(_update("xchg", pool.at(Pool.FAILED), 0) | poll.failures())
        _update("xchg", pool.at(Pool.BUSY), 0)
    with f.when(shared.get().eq(0)), f.range(0, tasks) as task:
        failed.set(failed.get() | f.call("i64", "task", stage, bases, task, thread))
    f.give(failed.get())


def _sequence(module: Module) -> None:
    """Run stages and loops in order, up to the first that fails."""
    f = module.define("sequence", "i64", "ptr", "ptr", "i64", "ptr", "i64", "i64")
    pool, words, length, bases, threads, thread = f.parameters
    workspace = bases.at(Base.WORKSPACE).load("ptr")

    def attempt(failed: Value) -> None:
        with f.when(failed.ne(0), rare=True):
            f.give(failed)

    position, poll = Variable(f, f.word(0)), Poll(f, workspace)
    with f.while_(lambda: position.get() < length):
        item = words.at(position.get())
        with f.when(item[StageField.TASKS] > 0):
            attempt(f.call("i64", "stage", pool, item, bases, threads, thread))
        with f.when(item[LoopField.TASKS].eq(0)):
            body, go_on = (item.at(len(LoopField)), item[LoopField.LENGTH] - len(LoopField)), item[LoopField.GO_ON]
            own = workspace.at(thread * item[LoopField.PER_THREAD], "i8")
            trips, counter = Variable(f, own.at(item[LoopField.TRIPS], "i8").load()), Variable(f, f.word(0))
            with f.while_(lambda: counter.get() < trips.get()):
                own.at(item[LoopField.COUNTER], "i8").store(counter.get())
                attempt(f.call("i64", "sequence", pool, *body, bases, threads, thread))
                with f.when(go_on > -1), f.when(own.at(go_on, "i8").load("i8").eq(0)):
                    trips.set(f.word(0))
                counter.set(counter.get() + 1)
                poll()
        position.set(position.get() + item[StageField.LENGTH])
    f.give(f.word(0))


def _start(module: Module) -> None:
    f = module.define("start", "i64", "ptr", "ptr", "ptr", "i64")
    pool, table, bases, threads = f.parameters
    reset(bases.at(Base.WORKSPACE).load("ptr"))

    def switch_blas(function: State) -> None:
        with f.when(table[Header.BLAS].ne(0)):
            state = table.at(Header.BLAS).load("ptr")
            f.call("void", state.at(function).load("ptr"), state)

    switch_blas(State.HOLD)
    failed = f.call("i64", "sequence", pool, table.at(len(Header)), table[Header.LENGTH], bases, threads, f.word(0))
    switch_blas(State.RELEASE)
    f.give(failed)


def _work(module: Module) -> None:
    """A worker's whole life."""
    f = module.define("work", "void", "ptr")
    (worker,) = f.parameters
    number = worker[Worker.NUMBER]
    pool = worker.at(f.word(-Pool.WORKERS) - number * WORKER_WORDS)
    polls = Variable(f, f.word(0))
    with f.while_(lambda: f.constant("i1", 1)):
        with f.when(_admits(_read(pool.at(Pool.TICKET)), number)):
            f.call("void", "drain", pool, number)
            polls.set(f.word(0))
        _relax(f)
        polls.set(polls.get() + 1)
        with f.when(polls.get() > _POLLS):
            # A stage that opens just now misses this worker, and its caller does the work instead.
            _update("xchg", worker.at(Worker.ASLEEP), 1)
            f.call("i32", "PyThread_acquire_lock", worker.at(Worker.LOCK).load("ptr"), f.constant("i32", 1))
            polls.set(f.word(0))
    f.give()


def _run(module: Module) -> None:
    """A METH_FASTCALL function whose `self` is the array that holds the pool's state."""
    f = module.define("run", "ptr", "ptr", "ptr", "i64")
    state, objects, count = f.parameters

    def data(array: Value) -> Value:
        return array.at(_ARRAY_DATA_OFFSET, "i8").load("ptr")

    table = data(objects.load("ptr"))
    threads = f.call("i64", "PyLong_AsLongLong", objects.at(count - 1).load("ptr"))
    bases = f.allocate("i64", count)
    bases[Base.ZERO] = 0
    with f.range(Base.WORKSPACE, count - 1) as i:
        bases.at(i).store(data(objects.at(i).load("ptr")))
    releases, interpreter = table[Header.RELEASES_GIL].ne(0), Variable(f, f.constant("ptr", "null"))
    with f.when(releases):
        interpreter.set(f.call("ptr", "PyEval_SaveThread"))
    failed = f.call("i64", "start", data(state), table, bases, threads)
    with f.when(releases):
        f.call("void", "PyEval_RestoreThread", interpreter.get())
    with f.when((failed & int(Failure.INTERRUPTED)).ne(0)):
        f.give(f.constant("ptr", "null"))
    f.give(f.call("ptr", "PyLong_FromLongLong", failed))


def _tasks_left(ticket: Value) -> tuple[Value, Value]:
    mask = (1 << _TASK_BITS) - 1
    return (ticket >> _TASK_BITS) & mask, ticket & mask


def _admits(ticket: Value, thread: Value) -> Value:
    start, end = _tasks_left(ticket)
    return (start < end) & (thread < (ticket >> 2 * _TASK_BITS))


def _read(word: Value) -> Value:
    return word.function.emit("i64", f"load atomic i64, {word} seq_cst, align 8")


def _update(operation: str, word: Value, operand: Int) -> Value:
    """Change a word atomically, and return what it held."""
    return word.function.emit("i64", f"atomicrmw {operation} {word}, {word.function.word(operand)} seq_cst")


def _swap_if(word: Value, expected: Value, new: Value) -> Value:
    pair = word.function.emit("{i64, i1}", f"cmpxchg {word}, {expected}, {new} seq_cst seq_cst")
    return word.function.emit("i1", f"extractvalue {pair}, 1")


def _relax(f: Function) -> None:
    if platform.machine() in ("x86_64", "AMD64"):
        f.call("void", "llvm.x86.sse2.pause")
