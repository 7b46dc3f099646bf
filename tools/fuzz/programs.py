"""Seeded random Python functions, as source text, so that a failure is its own reproducer."""

import math
import random
import re
import textwrap
import warnings
from typing import NamedTuple

import numpy as np
from scipy import special

from tools.fuzz.sources import compiled
from tools.fuzz.vocabulary import EXPRESSIONS, WRITES

#: A program draws its extents from one of these, so that its arrays often fit together.
EXTENTS = [(2, 3), (3, 4), (1, 2, 3, 4), (0, 1, 3), (3, 5, 6), (2, 9), (3, 17), (4, 37), (20, 21), (2, 3, 150)]
#: Each makes the same view of an array and of a Tensor.
LAYOUTS = ["{}", "{}", "{}", "{}.T", "{}[::-1]", "{}[..., ::2]", "{}[1:]"]
MAX_ELEMENTS = 25_000
MAX_MAGNITUDE = 300
NAMES = {"np": np, "math": math, "special": special}


class Argument(NamedTuple):
    base: np.ndarray | float
    layout: str

    def made_by(self, copy):
        """A fresh argument, whose memory is `copy(base)`."""
        return self.base if type(self.base) is float else eval(self.layout.format("a"), {"a": copy(self.base)})

    def __str__(self):
        return self.layout.format("float" if type(self.base) is float else f"{self.base.dtype}{self.base.shape}")


class Program(NamedTuple):
    seed: int
    source: str
    arguments: list[Argument]

    def function(self, single=np.float32):
        """Gives a tuple of values. It casts to `single` where it means float32."""
        namespace = {**NAMES, "single": single}
        exec(compiled(self.source, f"<program {self.seed}>"), namespace)
        return namespace["f"]

    def __str__(self):
        return f"# seed {self.seed}: {', '.join(map(str, self.arguments))}\n{self.source}"


def random_program(seed):
    writer = _Writer(seed)
    lines = writer.block([], writer.random.randint(2, 5), depth=0)
    values = writer.values_after(lines)
    unused = [name for name in values if len(re.findall(rf"\b{name}\b", "\n".join(lines))) == 1 and name[0] == "v"]
    results = dict.fromkeys([*unused, list(values)[-1], writer.pick(list(values))])
    body = _indented([*lines, f"return ({', '.join(results)},)"])
    return Program(seed, f"def f({', '.join(writer.arguments)}):\n{body}\n", list(writer.arguments.values()))


def _indented(lines):
    return textwrap.indent("\n".join(lines), "    ")


class _Writer:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick, self.extents, self.named = self.random.choice, self.random.choice(EXTENTS), 0
        real = self.pick([np.float64, np.float64, np.float32])
        others = [real, real, real, np.float64, np.int64, np.int32, np.uint8, np.bool_, float]
        dtypes = [real, *self.random.choices(others, k=self.pick([0, 1, 1, 2]))]
        self.arguments = {f"x{number}": self.argument(dtype) for number, dtype in enumerate(dtypes)}

    def argument(self, dtype):
        shape = self.random.choices(self.extents, k=self.pick([1, 1, 2, 2, 2, 3]))
        shape = shape if math.prod(shape) <= MAX_ELEMENTS else shape[:1]
        data = self.numbers.uniform(-2, 2, shape)
        if dtype is float:
            return Argument(self.random.uniform(-2, 2), "{}")
        if not np.issubdtype(dtype, np.floating):
            data = data > 0 if dtype is np.bool_ else np.rint(2 * (abs(data) if dtype is np.uint8 else data))
        return Argument(data.astype(dtype), self.pick(LAYOUTS))

    def name(self, letter):
        self.named += 1
        return f"{letter}{self.named}"

    def values_after(self, lines):
        """The variables after NumPy has run these lines. It raises if they are wrong, or their values unwieldy."""
        values = {name: argument.made_by(np.copy) for name, argument in self.arguments.items()}
        with warnings.catch_warnings(action="error"):
            exec("\n".join(lines), {**NAMES, "single": np.float32}, values)
        values = {name: value for name, value in values.items() if name[0] in "xv"}
        for value in map(np.asarray, values.values()):
            if value.size > MAX_ELEMENTS or value.dtype == np.float16 or not (abs(1.0 * value) < MAX_MAGNITUDE).all():
                raise ValueError
        return values

    def block(self, before, length, depth, counters=()):
        """Statements that can follow the lines `before`. In a nested block, the last changes something outside it."""
        lines, values = [], self.values_after(before)
        outer = list(values)
        for _ in range(50):
            is_last = len(lines) == length - 1
            kinds = [self.write, self.write] + [self.update] * 2 * bool(depth)
            kinds += [self.define] * 6 * (not (depth and is_last))
            kinds += [self.for_loop, self.pick([self.while_loop, self.branch])] * (depth < self.pick([0, 1, 1, 2]))
            try:
                line = self.pick(kinds)(_Context(self, [*before, *lines], values, outer, depth, counters))
                values = self.values_after([*before, *lines, line])
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, Warning, MemoryError):
                continue
            lines.append(line)
            if is_last:
                break
        return lines or ["pass"]

    # Statements

    def expression(self, context):
        return self.pick(self.pick(EXPRESSIONS)).format_map(_Fields(context))

    def define(self, context):
        return f"{self.name('v')} = {self.expression(context)}"

    def write(self, context):
        return self.pick(WRITES).format_map(_Fields(context))

    def update(self, context):
        """Rebinds a variable. Its dtype stays, since compiled code would have to choose one for all paths."""
        name = self.pick([name for name in context.outer if np.asarray(context.values[name]).dtype.kind == "f"])
        new = f"np.tanh({name}) + 0.5 * {_Fields(context).fitting(np.shape(context.values[name]))}"
        return f"{name} = ({new}).astype({name}.dtype)"

    def body(self, context, first="pass", counter=None):
        counters = context.counters + ((counter,) if counter else ())
        lines = self.block([*context.lines, first], self.pick([1, 1, 2, 2]), context.depth + 1, counters)
        # What a block defines gets a name that no later statement uses.
        inner = [name for name in re.findall(r"\bv\d+", "\n".join(lines)) if name not in context.values]
        return re.sub(r"\bv\d+", lambda name: "t" + name[0][1:] if name[0] in inner else name[0], _indented(lines))

    def condition(self, context):
        return self.pick(["{x}[{element}] > 0.1", "np.sum({x}) < 0.3", "np.any({a} > 1.1)"]).format_map(
            _Fields(context)
        )

    def for_loop(self, context):
        counter, stop = self.name("i"), self.pick([n for n in self.extents if n < 25])
        limits = self.pick([f"{stop}", f"1, {stop}", f"{stop - 1}, -1, -1", f"0, {stop}, 2", *context.counters])
        body = self.body(context, f"{counter} = {min(1, stop - 1)}", counter)
        if self.random.random() < 0.15:
            body = f"    if {self.condition(context)}:\n        {self.pick(['break', 'continue'])}\n{body}"
        return f"for {counter} in range({limits}):\n{body}"

    def while_loop(self, context):
        counter, condition = self.name("i"), self.condition(context)
        body = self.body(context, f"{counter} = 0", counter)
        return f"{counter} = 0\nwhile {counter} < {self.pick([2, 3])} and {condition}:\n{body}\n    {counter} += 1"

    def branch(self, context):
        condition = self.pick([self.condition(context), *(f"{counter} % 2" for counter in context.counters)])
        return f"if {condition}:\n{self.body(context)}" + (f"\nelse:\n{self.body(context)}" * self.pick([0, 1]))


class _Context(NamedTuple):
    writer: _Writer
    lines: list[str]
    values: dict
    #: The variables that outlive the block.
    outer: list[str]
    depth: int
    counters: tuple[str, ...]


class _Fields(dict):
    """Fills in one form. The first value that it names is the subject, to which the other fields are fitted."""

    def __init__(self, context):
        self.context, self.pick, self.random = context, context.writer.pick, context.writer.random
        self.subject = None

    def __missing__(self, field):
        text = getattr(self, field)()
        if field != "element":
            self[field] = text
        return text

    def value(self, suits, kinds="f"):
        arrays = {name: np.asarray(value) for name, value in self.context.values.items()}
        names = [name for name, array in arrays.items() if array.dtype.kind in kinds and suits(array)]
        name = self.pick([names[-1], self.pick(names)])
        self.subject = arrays[name] if self.subject is None else self.subject
        return name

    def fitting(self, shape):
        def fits(array):
            pairs = zip(array.shape[::-1], shape[::-1], strict=False)
            return array.ndim <= len(shape) and all(n in (1, m) for n, m in pairs)

        match self.pick(["value"] * 5 + ["number", "sum", "ramp"]):
            case "value" if any(fits(np.asarray(value)) for value in self.context.values.values()):
                return self.value(fits, "fiub")
            case "number":
                return self.pick(["0", "1", "2", "0.75", "-1.5", *self.context.counters])
            case "ramp" if shape:
                return f"np.arange({shape[-1]})"
        return f"np.mean({self.value(np.size)})"

    def a(self):
        return self.value(lambda array: True, self.pick(["f", "fiub"]))

    def b(self):
        return self.fitting(() if self.subject is None else self.subject.shape)

    c = b

    def x(self):
        return self.value(lambda array: True)

    def y(self):
        return self.value(lambda array: array.shape == self.subject.shape)

    def z(self):
        return self.value(lambda array: array.flags.writeable)

    def m(self):
        return self.value(lambda array: array.ndim == 2)

    def u(self):
        return self.value(lambda array: array.ndim == 1)

    w = u

    def spd(self):
        return "{m} @ {m}.T / 8 + np.eye(len({m}), dtype={m}.dtype)".format_map(self)

    def k(self):
        return self.pick([0, 1, 2, 2, 3])

    def axis(self):
        return self.random.randrange(-self.subject.ndim, self.subject.ndim)

    def n(self):
        return self.subject.shape[self["axis"]]

    def at(self):
        return self.indices(self["n"])

    def position(self, extent):
        moving = [form.format(i) for i in self.context.counters for form in ("{}", "{}", "{} - 1", f"{{}} % {extent}")]
        return self.pick([str(self.random.randrange(-extent, extent)), *moving])

    def indices(self, extent):
        if self.random.random() < 0.3:
            return f"(np.ravel({self.value(lambda array: array.size < 40, 'fiu')}) * 2.3).astype(int) % {extent}"
        return str([self.random.randrange(-extent, extent) for _ in range(self.pick([1, 2, 3, 5]))])

    def element(self):
        return ", ".join(map(self.position, self.subject.shape)) or "()"

    def key(self):
        def part(extent):
            moving = [form.format(i) for i in self.context.counters for form in (":{}", "{}:", "{0}:{0} + 2")]
            sliced = self.pick([":", ":", "1:", ":-1", "::-1", "::2", "1:3", "None, :", *moving])
            return self.pick([sliced] * 4 + [self.position(extent)] * 3 + [self.indices(extent)]) if extent else sliced

        return ", ".join(map(part, self.subject.shape[: self.random.randint(1, 3)])) or "..."

    def part(self):
        names = {**NAMES, **self.context.values, **dict.fromkeys(self.context.counters, 1), "subject": self.subject}
        return self.fitting(np.shape(eval(f"subject[{self['key']}]", names)))
