"""Programs of Python's loops and branches, each with what `explain` should say of its loops."""

import itertools
import math

import numpy as np

from tests.support.capture.agreement import collector

PROGRAMS, _collect = collector()
TABLE = np.cos(np.arange(36.0)).reshape(6, 6)


def loops(outcomes):
    def register(f):
        f.outcomes = outcomes.split()
        return _collect(f)

    return register


@loops("native")
def recurrence(x):
    y = np.ones(20)
    for t in range(1, 20):
        y[t] = x[0] + x[2] * y[t - 1] + 0.1 * x[t % 6] ** 2
    return y.sum()


@loops("native native native native native native")
def kinds_of_sequence(x):
    total = 0
    for value in x:
        total += value**2
    for i, (a, row) in enumerate(zip(x, TABLE, strict=True), 1):
        total = 0.9 * total + i * a * (row @ x)
    for value in reversed(x):
        total = total * 0.5 + value
    for i in range(5, -1, -1):
        total = math.sin(total) + x[i]
    for i, j in itertools.product(range(2), range(0, 6, 2)):
        total += x[i] * x[j]
    for index in np.ndindex(3, 2):
        total += x.reshape(3, 2)[index] * TABLE[index]
    return total + i * value


@loops("native native")
def cholesky(x):
    a = TABLE @ TABLE.T + np.diag(1 + x**2)
    factor = np.zeros_like(TABLE)
    for i in range(6):
        for j in range(i + 1):
            s = a[i, j] - factor[i, :j] @ factor[j, :j]
            factor[i, j] = math.sqrt(s) if i == j else s / factor[j, j]
    return np.sum(factor**3)


@loops("native")
def newton(x):
    root, error, steps = np.ones(6), 1.0, 0
    while error > 1e-14 and steps < 100:
        step = (root**2 - (1 + x**2)) / (2 * root)
        root = root - step
        error = np.abs(step).max()
        steps += 1
    return root @ x


@loops("native")
def if_elif_else(x):
    total = 0.0
    for value in x:
        if value > 1 or value < -1:
            term = value**2
        elif not 0 < value < 0.5:
            term = np.sin(x).sum() * value
        else:
            term = 3
        total += term
    return total


@loops("native native")
def break_and_continue(x):
    total = 1.0
    for i in range(6):
        if x[i] < 0:
            continue
        for j in range(i, 6):
            if x[j] > 1.5:
                break
            total *= 1 + x[i] * x[j]
        else:
            total += x[i]
    return total + i


def first_above(x, level):
    for i in range(len(x)):
        if x[i] > level:
            return i, x[i] ** 2
    return -1, x.sum()


@loops("native")
def early_return(x):
    (i, a), (j, b) = first_above(x, 1), first_above(x, 5)
    if a > 100:
        return b
    if x[0] < 0:
        return 0.0
    return a * b * x[i] + j


@loops("native")
def while_true(x):
    value = x[3]
    while True:
        value = value * x[0]
        if value < 0.1:
            return value


@loops("native native")
def swapped_buffers(x):
    u, v = x.copy(), np.zeros(6)
    first = u
    for _ in range(5):
        for i in range(1, 5):
            v[i] = np.sin(u[i - 1]) + 0.5 * u[i + 1]
        u, v = v, u
    u[0] += 1
    return u @ v + first.sum() ** 2


@loops("native")
def a_name_for_one_of_two_arrays(x):
    a, b = x * 2, x**2
    for value in x:
        chosen = a if value > 0 else b
        chosen += value
    return a @ b


def relax(u, rate):
    for _ in range(4):
        u[1:] += rate * u[:-1]
    return u


@loops("native native")
def a_helper_that_works_in_place(x):
    u = original = np.ones(6)
    for _ in range(5):
        u = relax(u, 0.1 * x[0])
    return u @ original


@loops("native")
def a_carry_that_changes_shape(x):
    total, previous = 0, None
    for i in range(8):
        row = np.sin(x * i)
        if previous is not None:
            total = total + row * previous
        previous = row
    return np.sum(total**2)


@loops("native")
def scratch_arrays_start_afresh(x):
    total = 0.0
    for i in range(6):
        scratch = np.ones(2)
        scratch[i % 2] += x[i]
        total += scratch.prod()
    return total


class Spring:
    def __init__(self, x):
        self.position, self.velocity, self.trail = x[:3], x[3:], np.zeros(10)
        self.state = {"time": 0.0}

    def step(self, k):
        self.velocity = self.velocity - 0.1 * np.sin(self.position)
        self.position = self.position + 0.1 * self.velocity
        self.trail[k] = self.position[0]
        self.state["time"] += 0.1


@loops("native")
def an_object_made_inside(x):
    spring = Spring(x)
    for k in range(10):
        spring.step(k)
    return spring.trail.sum() * spring.state["time"] + spring.velocity @ spring.position


@loops("native unrolled")
def a_list_that_a_step_owns(x):
    for _ in range(5):
        stages = []
        for weight in [0.1, 0.2, 0.3, 0.4]:
            stages.append(weight * np.sin(x))
        x = x + sum(stages)
    return x.prod()


@loops("unrolled")
def appends(x):
    found = []
    for i in range(6):
        found.append(x[i] * x[i - 1])
    return np.sum(np.array(found) ** 2)


@loops("unrolled")
def a_list_of_arrays_by_the_counter(x):
    layers = [x[: k + 1] for k in range(6)]
    total = 0.0
    for k in range(6):
        total += layers[k].prod()
        if total < -0.5:
            break
    return total


@loops("run")
def set_up_stays_plain(x):
    size = 0
    for k in range(4):
        size += k
    return np.ones(size) @ x**2


@loops("native")
def a_count_beside_a_traced_value_can_be_a_shape(x):
    size, total = 0, 0.0
    for k in range(4):
        size, total = size + k, total + x[k] ** 2
    return np.ones(size) @ x * total


@loops("unrolled")
def integers_beyond_64_bits(x):
    total, factorial = 0.0, 1
    for k in range(1, 26):
        factorial *= k
        total += (5 * x[3]) ** k / float(factorial)
    return total


@loops("unrolled unrolled")
def the_counter_as_a_key_or_as_text(x):
    total, by_number, by_name = 0.0, {2: 5.0}, {"w3": 7.0}
    for i in range(6):
        total += by_number.get(i, 1.0) * x[i]
    for i in range(6):
        total += by_name.get(f"w{i}", 1.0) * x[i] ** 2
    return total


@loops("native")
def a_last_batch_that_is_short(x):
    total = 0.0
    for start in range(6):
        total += np.sum(x[start : start + 4] ** 2) * start
    return total


@loops("native native")
def sparse_product(x):
    pointers, columns = np.array([0, 2, 2, 5, 6]), np.array([0, 3, 1, 2, 5, 4])
    y = np.zeros(4)
    for row in range(4):
        for k in range(pointers[row], pointers[row + 1]):
            y[row] += x[k] * x[columns[k]]
    return y @ y


@loops("native")
def flags_and_membership(x):
    total, seen = 0.0, False
    for i in range(6):
        if seen is True and i not in (2, 4):
            total += x[i] ** 2
        seen = seen or bool(x[i] < 0)
    return total


@loops("native")
def masks(x):
    for _ in range(4):
        x[x > 0.5] *= 0.8
    return np.sum(x[x < 0.6] ** 2)


@loops("native")
def a_closure_variable(x):
    total = 0.0

    def add(value):
        nonlocal total
        total = 0.5 * total + value**2

    for value in x:
        add(value)
    return total


@loops("unrolled")
def a_row_that_is_written_under_another_name(x):
    table = np.outer(x, x)
    row = table[0]
    for i in range(1, 6):
        row *= 2
        row = table[i]
    return np.sum(table**2)
