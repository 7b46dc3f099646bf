"""Bad input gives NumPy's result or a clear error, and a failure leaves nothing half-done.

Indices, aliased arguments, a second backward and leaked tracers are tested beside the features that they belong to.
"""

import contextlib
import itertools
import sys

import numpy as np
import pytest

import numtape as nt

both_modes = pytest.mark.parametrize(
    "run", [lambda f, *args: f(*map(nt.tensor, args)), lambda f, *args: nt.jit(f)(*args)], ids=["eager", "jit"]
)


@both_modes
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.int64, np.int8, np.uint32])
def test_the_integer_divisions_that_trap_in_hardware(run, dtype):
    def f(a, b):
        return a // b, a % b, np.fmod(a, b), a[1] // b[1], a // 0, a // np.array(-1).astype(dtype)

    # So many that eager mode runs kernels too.
    a, b = (np.tile(np.array(x).astype(dtype), 5000) for x in ([7, np.iinfo(dtype).min, 0, -7], [0, -1, 0, 0]))
    for found, expected in zip(run(f, a, b), f(a, b), strict=True):
        np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def test_a_range_whose_step_turns_out_to_be_zero():
    @nt.jit
    def f(x, step):
        for _ in range(0, 6, step):
            x = x + 1
        return x

    assert f(0.0, np.int64(2)) == 3
    with pytest.raises(ValueError, match="must not be zero"):
        f(0.0, np.int64(0))


def assign(a, b):
    a[...] = b


@both_modes
@pytest.mark.parametrize("f", [np.add, np.matmul, assign, lambda a, b: a.reshape(b.shape), lambda *x: np.stack(x)])
def test_mismatched_shapes_name_the_line(run, f):
    with pytest.raises(ValueError, match=r"test_bad_input\.py:\d+"):
        run(f, np.ones(3), np.ones(4))


@both_modes
def test_a_write_to_a_broadcast_view(run):
    with pytest.raises(ValueError, match="read-only"):
        run(lambda x: assign(np.broadcast_to(x, (2, 3)), 0), np.ones(3))


def test_a_broadcast_argument_cannot_be_written():
    with pytest.raises(ValueError, match="read-only"):
        nt.jit(assign)(np.broadcast_to(1.0, 3), np.arange(3.0))


def test_a_read_only_argument_stops_the_writes_where_python_would(uncompiled):
    f, free, fixed = nt.jit(lambda a, b: (assign(a, 0), assign(b, 0))), np.ones(3), np.frombuffer(np.ones(3).tobytes())
    f(np.ones(3), np.ones(3))
    with pytest.raises(ValueError, match="read-only"):
        f(free, fixed)
    assert (free.tolist(), fixed.tolist()) == ([0, 0, 0], [1, 1, 1])


@pytest.mark.parametrize("wrap", [lambda f: f, nt.jit], ids=["eager", "jit"])
def test_grad_of_an_array(wrap):
    with pytest.raises(TypeError, match=r"scalar"):
        wrap(nt.grad(np.sin))(np.ones(3))


class Fault(BaseException):
    pass


@contextlib.contextmanager
def fault_at_call(number):
    """Raises on entry to that call of a function, as Ctrl-C may. No Python code can guard a `with`'s own steps."""
    calls = itertools.count()

    def on_call(frame, event, _):
        names = {caller.f_code.co_name for caller in stack(frame)}
        is_generator = frame.f_code.co_flags & 0x20  # one that is being discarded could only print the error
        if not (is_generator or names & {"__enter__", "__exit__", "__del__", "remove"}) and next(calls) == number:
            raise Fault

    def stack(frame):
        while frame:
            yield frame
            frame = frame.f_back

    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(before)


def loss(a, b):
    y = np.sin(a) * b
    y[0] = 2.0
    return np.sum(y * np.exp(a))


def test_a_backward_that_fails_anywhere_changes_all_gradients_or_none():
    def fresh():
        leaves = [nt.tensor([1.0, 2.0], requires_grad=True) for _ in range(2)]
        loss(*leaves).backward()
        return leaves, loss(*leaves)

    once = [leaf.grad.numpy() for leaf in fresh()[0]]
    for number in itertools.count():
        leaves, result = fresh()
        try:
            with fault_at_call(number):
                result.backward(retain_graph=True)
            break
        except Fault:
            np.testing.assert_array_equal([leaf.grad.numpy() for leaf in leaves], once)
        result.backward()
        np.testing.assert_array_equal([leaf.grad.numpy() for leaf in leaves], 2 * np.array(once))
    assert number > 20


def test_a_trace_that_fails_anywhere_can_be_made_again():
    def step(x):
        for i in range(1, 30):
            if x[i] > 0:
                x[i] *= x[i - 1]
        x -= nt.grad(loss)(x, 2.0)

    start = np.linspace(-1, 1, 30)
    nt.jit(step)(expected := start.copy())
    for attempt in itertools.count():
        f, x = nt.jit(step), start.copy()
        try:
            with fault_at_call(int(1.5**attempt)):
                f(x)
            break
        except Fault:
            np.testing.assert_array_equal(x, start)
        f(x)
        np.testing.assert_array_equal(x, expected)
    assert attempt > 15
