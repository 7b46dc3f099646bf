"""Writes random programs of nested loops and branches, as source, so that a failure can be read.

Every program has the same few variables. A construct carries some of them and closes over the rest,
and the result uses only some, so carries die. Several start as zeros.
"""

import random

import numpy as np

N = 7
SCALARS, VECTORS = ("a", "b", "c"), ("u", "v", "w")
VARIABLES = (*SCALARS, *VECTORS, "m", "k")
_DEEPEST = 3


class Program:
    def __init__(self, seed):
        self.source = _Writer(random.Random(seed)).program()
        numbers = np.random.default_rng(seed)
        self.inputs = (*numbers.normal(size=(2, N)), numbers.integers(-N, N, N))

    def function(self, control):
        """`f(x, y, picks)`, with the constructs of the module `control`. Its result is a scalar."""
        scope = {"np": np, "nt": control}
        exec(self.source, scope)
        return scope["f"]


class _Writer:
    def __init__(self, rng):
        self.rng = rng
        #: Copies of vectors as they were when a construct began. Its body closes over what it starts from.
        self.earlier = []
        self.lines = []
        self.depth = 0
        self.names = 0
        #: The counters in scope. Each lies in range(N).
        self.counters = []

    def say(self, line):
        self.lines.append("    " * (self.depth + 1) + line)

    def one_of(self, *choices):
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def program(self):
        for number, name in enumerate(SCALARS):
            self.say(f"{name} = {self.one_of(f'x[{number}]', f'y[{number}]', 'np.zeros_like(x)[0]')}")
        for name in VECTORS:
            self.say(f"{name} = {self.one_of('x.copy()', 'x * y', 'y[::-1].copy()', 'np.zeros_like(x)')}")
        self.say(f"m = {self.one_of('np.outer(x, y)', f'np.zeros_like(x, shape=({N}, {N}))')}")
        self.say(f"k = {self.one_of('picks[0] % 4', 'np.zeros_like(picks)[0]')}")
        for _ in range(self.rng.randint(1, 2)):
            self.construct(VARIABLES)
        used = self.rng.sample(VARIABLES[:-1], self.rng.randint(1, 4))
        self.say("return " + " + ".join(f"np.sum(np.sin({name} + 0.3))" for name in used))
        return "\n".join(["def f(x, y, picks):", *self.lines])

    def index(self):
        known = self.one_of(*self.counters, *self.counters, "k", str(self.rng.randrange(N)))
        return self.one_of(known, known, f"{known} - 1", f"picks[{known}]", f"({known} * 3 + 1) % {N}")

    def scalar(self, depth=2):
        if depth == 0 or self.rng.random() < 0.3:
            return self.one_of(
                *SCALARS,
                lambda: f"{self.one_of(*VECTORS, 'x')}[{self.index()}]",
                lambda: f"{self.one_of(*VECTORS, 'y')}[{self.index()}]",
                lambda: f"m[{self.index()}, {self.index()}]",
                lambda: f"np.{self.one_of('mean', 'max')}({self.vector(0)} + x)",
            )
        return self.combined(self.scalar(depth - 1), self.scalar(depth - 1))

    def vector(self, depth=2):
        if depth == 0 or self.rng.random() < 0.3:
            name = self.one_of(*VECTORS, *VECTORS, *self.earlier * 2, "x", "y")
            others = f"{name}[::-1]", f"{name}[picks]", f"np.roll({name}, 2)", f"np.tanh(m @ {name})"
            return self.one_of(name, name, name, name, f"m[{self.index()}]", *others)
        return self.combined(self.vector(depth - 1), self.rng.choice([self.vector, self.scalar])(depth - 1))

    def combined(self, p, q):
        """None of these grows fast, so values stay of moderate size however often they are repeated."""
        return self.one_of(
            f"(0.5 * {p} - 0.4 * {q})",
            f"({p} + {q}) / 2",
            f"{p} * np.cos({q})",
            f"np.tanh({p} * {q})",
            f"np.where({q} > 0.123, {p}, -0.5 * {p})",
        )

    def condition(self):
        return self.one_of(f"{self.scalar(1)} > 0.123", f"({self.index()}) % 2 == 0")

    def statement(self, owned):
        name = self.rng.choice(owned)
        twins = [x for x in owned if x != name and any({x, name} <= set(kind) for kind in (SCALARS, VECTORS))]
        if self.depth < _DEEPEST and self.rng.random() < 0.3 / self.depth:
            self.construct(owned)
        elif twins and self.rng.random() < 0.2:
            other = self.rng.choice(twins)
            self.say(f"{name}, {other} = {other}, {name}")
        else:
            self.say(self.assignment(name))

    def assignment(self, name):
        if name == "k":
            return f"k = {self.one_of('(k + 1)', f'picks[{self.index()}]', f'(k * ({self.index()}))')} % 4"
        if name in SCALARS:
            return f"{name} = {self.scalar()}"
        sign = self.one_of("=", "=", "+=")
        if name == "m":
            return self.one_of(
                f"m[{self.index()}, {self.index()}] {sign} {self.scalar()}",
                f"m[{self.index()}] {sign} np.sin({self.vector()})",
                f"m[:, {self.index()}] = {self.vector()}",
                "m = m.T.copy()",
            )
        start = self.rng.randrange(3)
        return self.one_of(
            f"{name} = ({self.vector()}).copy()",
            f"{name} = ({self.vector()}).copy()",
            f"{name}[{self.index()}] {sign} {self.scalar()}",
            f"{name}[{self.index()}] {sign} {self.scalar()}",
            f"{name}[{start}:{start + 2}] {sign} np.sin({self.vector()})[1:3]",
            f"{name}[1:] = {name}[:-1]",
            f"{name}[picks[:3]] = ({self.vector()})[:3]",
            f"np.add.at({name}, picks[:2], np.sin({self.vector()})[:2])",
        )

    def function(self, parameters, owned, first=None, counter=None, result="{}"):
        """Write a body that may change the `owned` variables and gives them back. Returns its name."""
        self.names += 1
        name = f"body{self.names}"
        self.say(f"def {name}({parameters}):")
        self.depth += 1
        self.counters += filter(None, [counter])
        if first:
            self.say(first)
        for _ in range(self.rng.randint(1, 4)):
            self.statement(owned)
        self.say("return " + result.format(f"({', '.join(owned)},)"))
        self.counters = [x for x in self.counters if x != counter]
        self.depth -= 1
        return name

    def construct(self, available):
        owned = self.rng.sample(available, self.rng.randint(1, min(5, len(available))))
        state, i = ", ".join(owned) + ",", f"i{self.depth}"
        outside = self.earlier
        self.earlier = outside + [f"{name}{self.depth}" for name in owned if name in VECTORS]
        for name in self.earlier[len(outside) :]:
            self.say(f"{name} = {name[0]}.copy()")
        unpack, recompute = f"{state} = carry", f"checkpoint={self.rng.random() < 0.2}"
        match self.one_of("fori", "fori", "fori", "scan", "scan", "while", "while", "cond", "cond", "checkpoint"):
            case "fori":
                lower, upper = self.one_of("0", "0", "1", "k"), self.one_of("0", "1", "3", "5", "k", *self.counters * 2)
                body = self.function(f"{i}, carry", owned, unpack, i)
                self.say(f"{state} = nt.fori_loop({lower}, {upper}, {body}, ({state}), {recompute})")
            case "scan":
                first = f"{unpack}; {i}, row = item"
                body = self.function("carry, item", owned, first, i, f"{{}}, row * np.cos({self.scalar(1)})")
                xs = f"(picks[:3] % {N}, ({self.vector(1)})[:3])"
                self.say(f"({state}), ys = nt.scan({body}, ({state}), {xs}, {recompute})")
                if targets := [name for name in available if name in VECTORS]:
                    self.say(f"{self.rng.choice(targets)}[2:5] = ys")
            case "while":
                unpack = f"{i}, ({state}) = carry"
                self.names += 1
                self.say(f"def {(test := f'test{self.names}')}(carry):")
                self.say(f"    {unpack}")
                self.say(f"    return ({i} < 4) & (({i} < {self.rng.randrange(3)}) | ({self.condition()}))")
                body = self.function("carry", owned, unpack, i, f"{i} + 1, {{}}")
                self.say(f"_, ({state}) = nt.while_loop({test}, {body}, (0, ({state})))")
            case "cond":
                yes = self.function(state, owned)
                no = self.one_of(lambda: self.function(state, owned), "lambda *same: same")
                self.say(f"{state} = nt.cond({self.condition()}, {yes}, {no}, {state})")
            case "checkpoint":
                self.say(f"{state} = nt.checkpoint({self.function(state, owned)})({state})")
        self.earlier = outside
