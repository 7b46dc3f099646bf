"""Writes the programs. Most statements keep their loop independent, and a few tie it by one index or one read."""

import math
import random
from typing import NamedTuple

import numpy as np

from tools.fuzz.sources import compiled

_START = """\
def f(x, y, w, idx):
    a, b, c, scratch = np.cos(x), 0.5 * y, np.zeros(N), np.ones(M)
    grid, counts = np.zeros((M, M)), np.zeros(N, np.int64)
    later, backwards, column = a[1:], a[::-1], b[:, 0]
    total, other, best, kept, state, at, found = 0.0, x[0], x[1], x[2], 0.5, 0, False
"""
_RESULTS = ["total", "other", "best", "kept", "state", "at", "found * x[0]"]
_ARRAYS = ["a", "b", "c", "scratch", "grid", "counts"]


class Program(NamedTuple):
    seed: int
    source: str
    arguments: tuple

    def function(self):
        rows, columns = self.arguments[1].shape
        names = {"np": np, "math": math, "N": rows, "M": columns}
        exec(compiled(self.source, f"<loops {self.seed}>"), names)
        return names["f"]

    def __str__(self):
        return f"# N, M = {self.arguments[1].shape}\n{self.source}"


def random_program(seed):
    writer, rng = _Writer(seed), np.random.default_rng(seed)
    n, m = writer.choice([6, 8, 9, 12, 13, 20]), writer.choice([4, 5, 6])
    arrays = [rng.normal(size=shape) for shape in (n, (n, m), (m, m))]
    if writer.random() < 0.25:  # many ties
        arrays = [np.round(2 * array) / 2 + 0.25 for array in arrays]
    return Program(seed, writer.function(), (*arrays, rng.integers(0, n, n)))


class _Writer(random.Random):
    def function(self):
        self.risk = self.choice([0, 0, 0.05, 0.15, 0.4])
        #: The counters in scope, by the extent that they stay below.
        self.counters = {"N": [], "M": []}
        self.names = iter("ijklmnopqrstuvz" + "ABCDEFGHIJKLOPQRSTUV")
        self.depth = 0
        lines = [line for _ in range(self.choice([1, 1, 2])) for line in self.loop()]
        text = "\n".join(lines)
        terms = [x for x in _RESULTS if x.split()[0] in text and self.random() < 0.9]
        terms += [
            f"np.sum(np.sin({x}) * np.linspace(1, 2, {x}.size).reshape({x}.shape))"
            for x in _ARRAYS
            if self.random() < 0.6
        ]
        result = " + ".join(["0.1 * x[0]", *terms])
        return _START + "".join(
            f"    {line}\n" for line in [*lines, f"return {self.choice(['{}', 'np.tanh(0.01 * ({}))']).format(result)}"]
        )

    def is_risky(self):
        return self.random() < self.risk

    def loop(self):
        extent, name = self.choice("NNM" if self.depth == 0 else "NMM"), next(self.names)
        heads = [f"range({extent})"] * 6 + [
            f"range(1, {extent} - 1)",
            f"range({extent} - 1, -1, -1)",
            f"range(0, {extent}, 2)",
        ]
        for outer in self.counters[extent]:
            heads += [f"range({outer})", f"range({outer} + 1, {extent})"] * 2
        if extent == "N":
            heads += [f"range(idx[{self.index('N', is_plain=True)}])"]
        self.counters[extent].append(name)
        self.depth += 1
        body = self.block()
        self.depth -= 1
        self.counters[extent].pop()
        if self.random() < 0.08 and "continue" not in "".join(body):
            return [f"{name} = 0", f"while {name} < {extent}:", *_indented([*body, f"{name} += 1"])]
        return [f"for {name} in {self.choice(heads)}:", *_indented(body)]

    def block(self):
        return [line for _ in range(self.choice([1, 1, 2, 2, 3])) for line in self.statement()]

    def statement(self):
        if self.is_risky():
            return self.choice([self.recurrence, self.early_exit, self.write])()
        nested = [self.loop, self.loop, self.loop, self.branch, self.local] if self.depth < 3 else []
        return self.choice(
            [self.addition, self.addition, self.write, self.write, self.extreme, self.count, self.rows, *nested]
        )()

    def index(self, extent, *, is_plain=False):
        counters = self.counters[extent]
        if not counters:
            return str(self.randrange(4))
        i = counters[-1] if self.random() < 0.7 else self.choice(counters)
        if is_plain or not (self.is_risky() or self.random() < 0.1):
            return i
        others = [
            f"{i} - 1",
            f"({i} + 1) % {extent}",
            f"{extent} - 1 - {i}",
            f"{i} // 2",
            f"min({i} + 1, {extent} - 1)",
            "2",
        ]
        others += [f"({i} + {self.choice(counters)}) // 2", f"at % {extent}", f"{i} - 2"]
        others += [f"idx[{i}]"] * 3 if extent == "N" else []
        return f"{i} + 1" if self.random() < 0.1 else self.choice(others)

    def place(self):
        n, m = self.index("N"), self.index("M")
        aliases = [f"later[{n} - 1]", f"backwards[{n}]", f"column[{n}]", f"b[{n}][{m}]"] if self.is_risky() else []
        return self.choice(
            [f"a[{n}]", f"c[{n}]", f"b[{n}, {m}]", f"grid[{m}, {self.index('M')}]", f"scratch[{m}]", *aliases]
        )

    def atom(self):
        if self.is_risky() or self.random() < 0.1:
            return self.choice(["total", "best", "state"]) if self.is_risky() else self.place()
        n, m = self.index("N"), self.index("M")
        return self.choice(
            [f"x[{n}]", f"x[{n}]", f"y[{n}, {m}]", f"y[{n}, {m}]", f"w[{m}, {self.index('M')}]", f"0.1 * {n}"]
        )

    def value(self, depth=2):
        if depth == 0 or self.random() < 0.25:
            return self.atom()
        forms = [
            "({} + {})",
            "{} * np.tanh({})",
            "{} * {}",
            "({} - {})",
            "np.sin({})",
            "abs({})",
            "max({}, {})",
            "math.exp(np.sin({}))",
        ]
        forms += ["math.sqrt({} + 2.5)", "({} if {} > 0 else 0.5)"]
        return self.choice(forms).format(self.value(depth - 1), self.value(depth - 1))

    def condition(self):
        counters = self.counters["N"] + self.counters["M"]
        by_data = [f"{self.atom()} > {self.choice([0, 0.5, -1])}"] * 3
        return self.choice([*by_data, f"{self.choice(counters)} {self.choice(['> 0', '% 2 == 0', '< 3', '!= 2'])}"])

    def addition(self):
        target = self.choice(["total", "total", "other", self.place(), self.place()])
        return [self.choice(["{0} += {1}", "{0} += {1}", "{0} -= {1}", "{0} = {1} + {0}"]).format(target, self.value())]

    def write(self):
        return [
            self.choice(["{0} = {1}", "{0} = {1}", "{0} = np.sin({0}) + {1}", "{0} *= np.cos({1})"]).format(
                self.place(), self.value()
            )
        ]

    def extreme(self):
        value, pick, comparison = self.value(), self.choice(["max", "min"]), self.choice([">", "<", ">=", "<="])
        guard = self.choice(["", "", f" and {self.condition()}"])
        return self.choice(
            [
                [f"best = {pick}(best, {value})"],
                [f"best = {pick}({value}, best)"],
                [f"best = np.{pick}imum(best, {value})"],
                [f"key = {value}", f"if key {comparison} best{guard}:", "    best = key"],
                [f"key = {value}", f"if best {comparison} key{guard}:", f"    best, kept = key, {self.value()}"],
                [f"kept = {value}"],
            ]
        )

    def count(self):
        steps = ["at += 1", "at += 2", f"at += {self.index('M', is_plain=True)}", f"counts[{self.index('N')}] += 1"]
        return [self.choice([*steps, f"found = found or {self.condition()}"])]

    def rows(self):
        n, m = self.index("N"), self.index("M")
        return [
            self.choice(
                [
                    f"total += np.sum(np.tanh(w @ y[{n}]))",
                    f"b[{n}] = np.sin(y[{n}]) * {self.atom()}",
                    f"b[{n}, 1:] += y[{n}, :-1] * {self.atom()}",
                    f"grid += np.outer(y[{n}], w[{m}])",
                    f"scratch += y[{n}] * {self.atom()}",
                    f"scratch[:] = np.maximum(scratch, y[{n}])",
                    f"scratch[:] = np.tanh(w @ scratch + y[{n}])",
                    f"total += np.min(np.sum(np.abs(y[{n}] - y[::-1] * 0.7), axis=1))",
                    f"grid[{m}, {m} + 1 :] = y[:, {m}] @ y[:, {m} + 1 :]",
                    f"other += np.sum(x[: {n}] ** 2)",
                    f"total += np.sum(np.linalg.solve(w + 6 * np.eye(M), y[{n}]))",
                ]
            )
        ]

    def local(self):
        """State that starts afresh in each iteration, and an inner loop that works on it."""
        m, reset = next(self.names), self.value(1)
        self.counters["M"].append(m)
        value = self.value(1)
        self.counters["M"].pop()
        every, rest = f"for {m} in range(M):", f"for {m} in range(1, M):"
        start, work, end = self.choice(
            [
                (f"state = {reset}", [every, f"    state = np.sin(state) + {value}"], "state"),
                ("state = 0.0", [every, f"    state += {value} * w[{m}, 1]"], "state**2"),
                ("state = np.inf", [every, f"    state = min(state, {value})"], "state"),
                (
                    "state = -np.inf",
                    [every, f"    key = {value}", "    if key > state:", "        state = key"],
                    "state",
                ),
                (f"state = {reset}", ["while abs(state) > 0.3:", "    state *= 0.6"], "state"),
                (
                    f"scratch[0] = {reset}",
                    [rest, f"    scratch[{m}] = np.sin(scratch[{m} - 1]) + {value}"],
                    "scratch[-1]",
                ),
                ("scratch[:] = 0.0", [every, f"    scratch[{m}] += {value}"], "np.sum(scratch**2)"),
                (f"scratch[1] = {reset}", [rest, f"    scratch[{m}] = 0.5 * scratch[{m} - 1] + {value}"], "scratch[2]"),
            ]
        )
        return [start, *work, f"total += {end}"]

    def branch(self):
        lines = [f"if {self.condition()}:"]
        self.depth += 1
        lines += _indented(self.block())
        if self.random() < 0.4:
            lines += ["else:", *_indented(self.block())]
        self.depth -= 1
        return lines

    def recurrence(self):
        name = self.choice(["state", "total", "other"])
        return [f"{name} = np.sin({name}) + {self.value()}"]

    def early_exit(self):
        return [f"if {self.condition()}:", "    " + self.choice(["break", "continue", "continue"])]


def _indented(lines):
    return [f"    {line}" for line in lines]
