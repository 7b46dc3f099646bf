"""Seeded random Python source, of loops, branches and writes, and its comparison with plain NumPy."""

import linecache
import math
import random
import textwrap
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import numtape as nt

FLOATS, INTS, VECTORS = ("s", "t", "u"), ("k", "m"), ("p", "q", "r")

PROGRAM = """\
def helper(p, s, k):
    t, u, m, q, r, flag = 0.25, s, 1, p * 0.5, np.ones(5), True
{helper}
    return s + t * u + q[1] * r[2]

def program(x, out, n, events):
    s, t, u, k, m, flag = x[0], 0.5, 0, 1, n, False
    p, q, r = {vectors}
    grid, window = np.outer(TABLE[:4], {row}), q[1:4]
    pair, z, single, has_late = (1.0, x[1]), {z}, np.float32(0.5), False
    box, entries, tally = SimpleNamespace(value=0.5, vector=x * 0.3), dict(a=x[2]), 0.0

    def count(value):
        nonlocal tally
        tally = 0.5 * tally + value
        return tally

{body}
    total = s + 2 * t + 3 * u + 0.1 * k + 0.2 * m + flag + TABLE @ (p + 2 * np.sin(q) + 3 * r + box.vector)
    total += np.sum(np.cos(grid)) + window[1] + pair[0] * pair[1] + abs(z + 3) + box.value + entries["a"] + tally
    return total + single + (late if has_late else 0.0)
"""
TABLE = np.array([0.3, -0.8, 0.5, 1.1, -0.4])


class Place(NamedTuple):
    """Where a statement stands."""

    depth: int = 0
    #: The counters of the loops around it, which all lie in range(5), and their other targets.
    counters: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    in_loop: bool = False
    in_helper: bool = False
    #: Python can tell, while tracing, how often it runs.
    is_static: bool = True


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = iter(range(1000))
        self.has_effects = self.chance(0.15)
        #: From seed 1000 on, expressions are simple, and most statements rename or write an array.
        self.is_about_aliases = seed >= 1000

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *options):
        """An option may be a function, so that only the chosen one is written."""
        option = self.random.choice(options)
        return option() if callable(option) else option

    def program(self):
        sources = ("x * 0.7", "np.sin(x)", "np.zeros(5)", "TABLE.copy()", "np.ones(5)")
        return PROGRAM.format(
            helper=_indented(self.block(Place(1, in_helper=True, is_static=False), 2)),
            vectors=", ".join([self.one_of(*sources, "x"), self.one_of(*sources), self.one_of(*sources, "out", "out")]),
            row=self.one_of("x", "TABLE"),
            z=self.one_of("0.0", "0.5j", "x[3] + 1j"),
            body=_indented(self.block(Place(), self.random.randint(2, 4))),
        )

    # Expressions

    def constant(self):
        return f"{self.random.uniform(-1, 1):.3f}"

    def index(self, at):
        return self.one_of(
            *at.counters * 3,
            *(f"{i} - 1" for i in at.counters),
            str(self.random.randrange(-2, 5)),
            f"{self.one_of(*INTS)} % 5",
        )

    def vector_name(self, at):
        return self.one_of(*VECTORS, *VECTORS, *(() if at.in_helper else ("box.vector", "out", "x")))

    def vector(self, at):
        name, other = self.vector_name(at), self.vector_name(at)
        return self.one_of(
            lambda: f"np.sin({name} + {self.number(at, 1)})",
            f"0.5 * {name} - 0.3 * {other}[::-1]",
            f"np.where({name} > 0.123, np.cos({other}), 0.2)",
            f"{name}.copy()",
            lambda: f"np.full(5, {self.constant()})",
        )

    def number(self, at, depth=2):
        name = self.vector_name(at)
        if depth == 0 or self.is_about_aliases or self.chance(0.2):
            state = () if at.in_helper else ("pair[1]", "box.value", "tally", f"grid[({self.index(at)}) % 4, 2]")
            element = f"{self.one_of(name, name, 'TABLE')}[{self.index(at)}]"
            return self.one_of(
                *FLOATS, *at.items, element, element, element, self.constant, *state[: self.chance(0.3) * 4]
            )
        a, b = self.number(at, depth - 1), self.number(at, depth - 1)
        i = self.one_of(*at.counters, "3", "k % 5")
        calls = () if at.in_helper else (f"np.tanh(helper({name}, {a}, {self.integer(at)}))", f"count(np.sin({a}))")
        return self.one_of(
            f"np.sin({a} * {b})",
            f"math.cos({a} - {b})",
            f"(0.5 * {a} + 0.4 * {b})",
            f"(0.6 * {a} - 0.1 * {self.integer(at)})",
            f"max({a}, {self.constant()})",
            lambda: f"({a} if {self.condition(at, depth - 1)} else {b})",
            f"np.tanh({name}[:{i}] @ {self.vector_name(at)}[:{i}])",
            self.one_of(
                f"np.tanh({name}[{name} > 0.21].sum())",
                f"np.tanh(sum({name}[j] * {a} for j in range({i})))",
                f"max(np.sin({name}[j] + j) for j in range({i} + 1))",
                f"np.tanh(sum([v * v for v in {name} if v > -0.31]))",
            ),
            *calls,
        )

    def integer(self, at):
        a, b = (self.one_of(*INTS, *at.counters, "2") for _ in range(2))
        return self.one_of(a, a, f"(({a} + {b} + 1) % 7)", f"({a} * {b} % 5)", f"({a} // 2)", f"min({a}, {b})")

    def condition(self, at, depth=1):
        if depth == 0 or self.is_about_aliases or self.chance(0.6):
            return self.one_of(
                *[lambda: f"{self.number(at, 0)} {self.one_of('<', '>')} {self.constant()}1"] * 3,
                lambda: f"{self.integer(at)} {self.one_of('<', '==', '!=', '>=')} {self.integer(at)}",
                lambda: f"{self.integer(at)} % 2",
                "flag",
            )
        a, b = self.condition(at, depth - 1), self.condition(at, depth - 1)
        quantifier = f"{self.one_of('any', 'all')}(v > {self.constant()}1 for v in {self.vector_name(at)})"
        return self.one_of(
            f"({a} and {b})", f"({a} or {b})", f"(not {a})", f"-0.4321 < {self.number(at, 1)} <= 0.6543", quantifier
        )

    # Statements

    def block(self, at, length=None):
        return "\n".join(self.statement(at) for _ in range(length or self.random.randint(1, 3)))

    def statement(self, at):
        if self.chance((0.75, 0.45, 0.25, 0)[at.depth]):
            return self.one_of(*(lambda f=f: f(at) for f in (self.for_, self.for_, self.if_, self.if_, self.while_)))
        if self.has_effects and at.is_static and self.chance(0.4):
            return f"events.append({self.one_of(*at.counters, '-1')})"
        if at.depth and not self.has_effects and self.chance(0.2):
            jump = self.one_of(*("break", "continue") * 2 * at.in_loop, lambda: f"return s * {self.number(at, 1)}")
            return f"if {self.condition(at)}:\n    {jump}"
        kinds = (self.assignment, self.assignment, self.write, self.write, self.renaming)
        kinds += (self.write, self.renaming, self.renaming_and_write) * 3 * self.is_about_aliases
        return self.random.choice(kinds if at.in_helper else (*kinds, self.state, self.state))(at)

    def assignment(self, at):
        a, b = self.random.sample(FLOATS, 2)
        return self.one_of(
            lambda: f"{a} = {self.number(at)}",
            lambda: f"{a} {self.one_of('+', '-')}= 0.5 * {self.number(at)}",
            lambda: f"{a}, {b} = {b}, {self.number(at, 1)}",
            lambda: f"{self.one_of(*INTS)} = {self.integer(at)}",
            lambda: self.one_of("k += 1", f"flag = bool({self.condition(at)})", "flag = not flag"),
        )

    def write(self, at):
        name, other, i = self.vector_name(at), self.vector_name(at), self.index(at)
        sign, number = self.one_of("=", "=", "+=", "*="), f"np.sin({self.number(at)})"
        return self.one_of(
            f"{name}[{i}] {sign} {number}",
            f"{name}[{i}] {sign} {number}",
            f"{name}[{self.one_of(f':{i}', f'{i}:', '::2')}] {sign} {number}",
            f"{name}[1:] {sign} 0.5 * {other}[:-1]",
            f"{name}[{other} > 0.111] {sign} {number}",
            f"{name}[0], {other}[{i}] = {other}[{i}], {name}[0]",
            lambda: f"{name} {self.one_of('+', '-')}= 0.3 * ({self.vector(at)})",
        )

    def renaming(self, at):
        a, b, c = self.random.sample(VECTORS, 3)
        return self.one_of(
            f"{a}, {b} = {b}, {a}",
            f"{a} = {b}",
            lambda: f"{a} = {b} if {self.condition(at)} else {c}",
            *[lambda: f"{a} = {self.vector(at)}"] * 2,
        )

    def renaming_and_write(self, at):
        a, b, c = self.random.sample(VECTORS, 3)
        choice = self.one_of(b, f"{b} if {self.one_of(*VECTORS)}[0] > 0.111 else {c}", f"np.add({b}, 0.1, out={b})")
        return f"{a} = {choice}\n{self.write(at)}"

    def state(self, at):
        number, i = f"np.sin({self.number(at, 1)})", self.index(at)
        return self.one_of(
            f"pair = (pair[1], {number})",
            f"z = 0.5 * z + 0.3j * {number}",
            "single = single * 0.5 + 0.25",
            f"box.value {self.one_of('=', '+=')} {number}",
            lambda: f"box.vector = {self.one_of(*VECTORS, self.vector(at))}",
            f'entries["a"] *= {number}',
            f"late, has_late = {number}, True",
            f"window[({i}) % 3] += {number}",
            f"window *= {number}",
            f"grid[({i}) % 4, {self.index(at)}] = {number}",
            lambda: f"grid[({i}) % 4] += {self.vector(at)}",
            f"row = grid[({i}) % 4]\nrow[1:] *= {number}\nt = row[2]",
        )

    def if_(self, at):
        inside = at._replace(depth=at.depth + 1, is_static=False)
        heads = [f"if {self.condition(at)}", *[f"elif {self.condition(at)}"] * self.chance(0.3)]
        return "\n".join(f"{head}:\n{_indented(self.block(inside))}" for head in heads + ["else"] * self.chance(0.5))

    def for_(self, at):
        number, a, b = next(self.names), self.vector_name(at), self.vector_name(at)
        i, v, outer = f"i{number}", f"v{number}", self.one_of(*at.counters * 2, "m % 5")
        fixed = ("range(5)", "range(1, 5)", "range(4, -1, -1)", "range(0, 5, 2)", "reversed(range(4))")
        varying = (f"range({outer})", f"range({outer} + 1, 5)", f"range({outer}, -1, -2)")
        head, counters, items = self.one_of(
            *[(f"{i} in {self.one_of(*fixed)}", (i,), ())] * 3,
            *[(f"{i} in {self.one_of(*varying)}", (i,), ())] * 3,
            (f"{v} in {self.one_of(a, f'reversed({a})', f'{a}[:{outer}]', '[0.1, 0.7, -0.2, 0.4]')}", (), (v,)),
            (f"{i}, {v} in enumerate({a})", (i,), (v,)),
            (f"{i}, ({v}, w) in enumerate(zip({a}, {b}[1:]))", (i,), (v,)),
        )
        is_static = at.is_static and outer not in head
        inside = Place(at.depth + 1, at.counters + counters, at.items + items, True, at.in_helper, is_static)
        return f"for {head}:\n{_indented(self.block(inside))}{self.otherwise(at)}"

    def while_(self, at):
        i = f"i{next(self.names)}"
        inside = at._replace(depth=at.depth + 1, counters=(*at.counters, i), in_loop=True, is_static=False)
        test, start = self.one_of(
            (f"{i} < 4", f"{i} += 1"),
            (f"{i} < 4 and {self.condition(at)}", f"{i} += 1"),
            ("True", f"{i} += 1\nif {i} > 3 or {self.condition(at)}:\n    break"),
        )
        return f"{i} = 0\nwhile {test}:\n{_indented(start)}\n{_indented(self.block(inside))}{self.otherwise(at)}"

    def otherwise(self, at):
        inside = at._replace(depth=at.depth + 1, is_static=False)
        return f"\nelse:\n{_indented(self.block(inside, 1))}" if self.chance(0.15) else ""


def _indented(text):
    return textwrap.indent(text, "    ")


def function_of(source):
    name = f"<random program {hash(source)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    namespace = {"__name__": "program", "np": np, "math": math, "SimpleNamespace": SimpleNamespace, "TABLE": TABLE}
    exec(compile(source, name, "exec"), namespace)
    return namespace["program"]


def _cases(seed):
    """`x`, `out`, `n` and a direction."""
    rng = np.random.default_rng(seed)
    return [(*rng.normal(size=(2, 5)), n, rng.normal(size=5)) for n in rng.permutation(5)[:4]]


def check_trace(seed):
    """The graph as it is traced, run by NumPy. This is quick, since nothing is differentiated or compiled."""
    program, cases = function_of(Writer(seed).program()), _cases(seed)

    def f(x, out, n):
        return program(x, out, n, []) + 0 * x[0], x, out

    graph = nt.trace(f, *cases[0][:3], optimize=False)
    for x, out, n, _ in cases:
        with np.errstate(all="ignore"):
            found = graph.evaluate([x.copy(), out.copy(), n])
        np.testing.assert_allclose(np.hstack(found[:3]), np.hstack(f(x, out, n)), 1e-9, 1e-11)


def check(seed):
    """One trace of the value, and one of the gradient, must serve inputs that take different paths."""
    program, events = function_of(Writer(seed).program()), []

    def f(x, out, n):
        return program(x, out, n, events)

    def outcome(function, *args):
        events.clear()
        args = [np.copy(arg) if np.ndim(arg) else arg for arg in args]
        return function(*args), args[:2], events.copy()

    eager = nt.value_and_grad(f)
    compiled, compiled_both = nt.jit(f), nt.jit(eager)
    for call, (x, out, n, direction) in enumerate(_cases(seed)):
        value, written, effects = outcome(f, x, out, n)
        ahead, behind = (outcome(f, x + step * direction, out, n)[0] for step in (1e-6, -1e-6))
        found, found_written, found_effects = outcome(compiled, x, out, n)
        np.testing.assert_allclose(found, value, 1e-9, 1e-11, err_msg="the value under jit")
        np.testing.assert_allclose(found_written, written, 1e-9, 1e-11, err_msg="the arguments under jit")
        assert found_effects == ([] if call else effects), "effects happen while tracing"
        for mode, both in (("eager", eager), ("jit", compiled_both)):
            (found, gradient), untouched, found_effects = outcome(both, x, out, n)
            np.testing.assert_allclose(found, value, 1e-9, 1e-11, err_msg=f"the value beside the gradient, {mode}")
            np.testing.assert_array_equal(untouched, [x, out])
            if mode == "eager":
                assert found_effects == effects, "eager effects"
                expected = gradient
            np.testing.assert_allclose(gradient, expected, 1e-8, 1e-10, err_msg="the gradient under jit")
        if abs(ahead + behind - 2 * value) < 1e-9:  # no jump and no kink lies between them
            np.testing.assert_allclose(expected @ direction, (ahead - behind) / 2e-6, 1e-5, 1e-6, err_msg="the slope")
