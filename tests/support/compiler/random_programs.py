"""Seeded random NumPy programs, as source text, so that a failure is its own reproducer.

The data are small whole numbers, on which most arithmetic is exact. Only exact values are compared,
ranked or truncated, so every implementation takes the same branches and sees the same ties.
"""

import math
import random
import re
from dataclasses import dataclass

import numpy as np

#: A program draws its extents from one of these, so that its arrays often fit together.
EXTENTS = [
    (1, 2, 3, 4),
    (0, 1, 2, 5),
    (2, 3, 6, 12),
    (3, 7, 9),
    (2, 3, 40),
    (3, 4, 67),
    (5, 8, 33),
    (17, 20, 24),
    (6, 35, 70),
    (2, 9, 130),
    (8, 16, 200),
    (1, 3, 1031),
]
#: A program favours the steps of one of these, since a bug usually needs several of them together.
THEMES = [
    "binary unary where compare cast fill",
    "binary outer reduce normalize smooth transpose",
    "matmul matmul transpose slice broadcast reshape binary reduce",
    "matmul normalize smooth binary concatenate gather",
    "write stencil slice binary reshape fill",
    "element element reshape fill binary",
    "gather scatter_add write reduce reshape",
    "reshape transpose slice concatenate reduce outer diagonal",
]
LAYOUTS = ["C", "C", "C", "F", "permuted", "strided", "reversed", "broadcast"]
MAX_ELEMENTS = 40_000
MAX_MAGNITUDE = 2_000


@dataclass
class Program:
    source: str
    inputs: list
    constants: dict

    def function(self):
        """Takes the inputs, and gives a tuple of arrays."""
        namespace = {"np": np, **self.constants}
        exec(self.source, namespace)
        return namespace["f"]

    def __str__(self):
        arrays = {f"x{number}": array for number, array in enumerate(self.inputs)} | self.constants
        return "".join(f"# {name}: {a.dtype}{a.shape} {a.strides}\n" for name, a in arrays.items()) + self.source


def random_program(seed):
    return _Writer(seed).program()


class _Writer:
    """Each kind of step gives the code that defines a new value `v`. NumPy runs it, and may refuse it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.pick = self.random.choice
        self.extents = self.pick(EXTENTS)
        self.float = self.pick(["float64", "float64", "float32"])
        self.values, self.constants, self.inexact, self.unused = {}, {}, set(), {}

    def program(self):
        for number in range(self.random.randint(1, 3)):
            dtype = self.pick([self.float] * 5 + ["int64", "int32", "bool"]) if number else self.float
            self.values[f"x{number}"] = self.laid_out(self.shape(), dtype)
        inputs = dict(self.values)
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        kinds += [getattr(self, f"step_{name}") for name in self.pick(THEMES).split()] * self.pick([2, 20])
        lines, length = [], self.random.randint(2, 14)
        while len(lines) < length:
            if (line := self.attempt(self.pick(kinds), f"v{len(lines)}")) is not None:
                lines.append(line)
        outputs = [*self.unused, *self.random.choices(list(self.values), k=self.pick([0, 0, 0, 1, 2]))]
        body = "".join(f"    {line}\n" for line in lines)
        source = f"def f({', '.join(inputs)}):\n{body}    return {', '.join(outputs)},\n"
        return Program(source, list(inputs.values()), self.constants)

    def attempt(self, kind, name):
        constants = dict(self.constants)
        try:
            line = re.sub(r"\bv\b", name, kind())
            namespace = {"np": np, **self.constants, **self.values}
            exec(line, namespace)
            value = np.asarray(namespace[name])
            if value.size > MAX_ELEMENTS or value.dtype == np.float16 or (abs(1.0 * value) > MAX_MAGNITUDE).any():
                raise ValueError
        except (IndexError, TypeError, ValueError):
            self.constants = constants
            return None
        operands = re.findall(r"\b[vx]\d+", line)
        if kind == self.step_smooth or self.inexact.intersection(operands):
            self.inexact.add(name)
        self.unused = {other: None for other in self.unused if other not in operands} | {name: None}
        self.values[name] = value
        return line

    # Data

    def shape(self):
        while True:
            shape = tuple(self.random.choices(self.extents, k=self.pick([0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4])))
            if math.prod(shape) <= MAX_ELEMENTS:
                return shape

    def data(self, shape, dtype):
        if math.prod(shape) > 4 * MAX_ELEMENTS:
            raise ValueError
        return np.array(self.numbers.integers(-2, 3, shape)).astype(dtype)

    def laid_out(self, shape, dtype):
        array = self.data(shape, dtype)
        match self.pick(LAYOUTS) if shape else "C":
            case "F":
                return np.asfortranarray(array)
            case "permuted":
                order = self.random.sample(range(len(shape)), len(shape))
                return array.transpose(order).copy().transpose(np.argsort(order))
            case "strided":
                return np.repeat(array, 2, axis=-1)[..., ::2]
            case "reversed":
                return np.flip(array, self.random.randrange(len(shape)))
            case "broadcast":
                return np.broadcast_to(array[:1], shape)
        return array

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.constants[name] = array
        return name

    # Operands

    def value(self, suits=lambda array: True, exact=False):
        """The name and the contents of an earlier value, most often a recent one."""
        names = [n for n, array in self.values.items() if suits(array) and not (exact and n in self.inexact)]
        name = names[-1] if self.random.random() < 0.5 else self.pick(names)
        return name, self.values[name]

    def fitting(self, shape, dtype, exact=False):
        """Code for something that broadcasts to `shape`."""

        def fits(array):
            pairs = zip(array.shape[::-1], shape[::-1], strict=False)
            return array.ndim <= len(shape) and all(n in (1, m) for n, m in pairs)

        match self.pick(["value"] * 5 + ["number", "constant", "uniform"]):
            case "value":
                return self.value(fits, exact)[0]
            case "number":
                return str(self.pick([0, 1, 2, -1, 3]))
            case "uniform":
                return self.constant(np.full(shape, self.pick([0, 1]), dtype))
        return self.constant(self.data([self.pick([n, n, 1]) for n in shape], dtype))

    def axes(self, array):
        return tuple(axis for axis in range(array.ndim) if self.random.random() < 0.5)

    def slice(self, extent):
        start, stop = sorted(self.random.randint(0, extent) for _ in range(2))
        count = self.pick(self.extents)
        shapes = [":", ":", ":", "1:", ":-1", "::-1", "::2", "1::3", "::-2", f"{start}:{stop}", f":{count}"]
        return self.pick([*shapes, f"-{count}:", str(start - 1), str(start - 1)])

    def indices(self, extent, shape):
        match self.pick(["constant", "constant", "range", "computed"]):
            case "range" if shape:
                return self.constant(np.arange(shape[-1]) % max(extent, 1))
            case "computed":
                name, _ = self.value(lambda array: array.size <= 300, exact=True)
                # In C order, or NumPy may let another of several writes to one element be the last.
                return f"np.minimum(np.maximum({name}.astype('int64', order='C'), {-extent}), {extent - 1})"
        return self.constant(np.array(self.numbers.integers(-extent, extent, shape)))

    def key(self, array, fancy):
        shape = tuple(self.random.choices(self.extents, k=self.pick([0, 1, 1, 1, 2])))
        if math.prod(shape) > MAX_ELEMENTS:
            raise ValueError
        chosen = self.axes(array) or (0,) if fancy else ()
        parts = [self.indices(n, shape) if axis in chosen else self.slice(n) for axis, n in enumerate(array.shape)]
        key = ", ".join(parts) or "..."
        return key, np.shape(eval(f"a[{key}]", {"np": np, "a": array, **self.constants, **self.values}))

    # Steps

    def step_unary(self):
        name, _ = self.value()
        return "v = " + self.pick(
            ["-{0}", "{0} * {0}", "2 * {0} + 1", "np.power({0}, 2)", "0 * {0}", "{0} ** 3"]
        ).format(name)

    def step_smooth(self):
        name, _ = self.value(lambda array: array.dtype.kind == "f")
        forms = ["np.tanh({0})", "np.sin({0} / 8)", "1 / (1 + {0} ** 2)", "np.sqrt(1 + {0} ** 2)", "np.log(2 + {0}**2)"]
        return "v = " + self.pick(forms).format(name)

    def step_binary(self):
        name, array = self.value()
        left, right = self.random.sample([name, self.fitting(array.shape, array.dtype)], 2)
        return f"v = {left} {self.pick('+-**')} {right}"

    def step_outer(self):
        (left, a), (right, b) = self.value(), self.value()
        if a.size * b.size > 40 * MAX_ELEMENTS or a.ndim > 3:
            raise ValueError
        left = self.pick([f"{left}[..., None]", f"{left}[:, None]"])
        return f"v = {left} {self.pick('+-*')} {right}"

    def step_compare(self):
        name, array = self.value(exact=True)
        other = self.fitting(array.shape, array.dtype, exact=True)
        forms = ["{} < {}", "{} == {}", "np.maximum({}, {})", "np.minimum({}, {})", "abs({} - {})", "{} & {}"]
        return "v = " + self.pick(forms).format(name, other)

    def step_where(self):
        name, array = self.value(exact=True)
        return f"v = np.where({name} > 0, {', '.join(self.fitting(array.shape, array.dtype) for _ in range(2))})"

    def step_cast(self):
        name, _ = self.value(exact=True)
        return f"v = {name}.astype('{self.pick(['float64', 'float32', self.float, 'int64', 'int32', 'bool'])}')"

    def step_fill(self):
        name, _ = self.value()
        return f"v = np.{self.pick(['zeros', 'ones'])}_like({name})"

    def step_reduce(self):
        function = self.pick(["sum", "sum", "sum", "max", "min"])
        name, array = self.value(exact=function != "sum")
        return f"v = np.{function}({name}, axis={self.axes(array) or None}, keepdims={self.pick([True, False])})"

    def step_normalize(self):
        name, array = self.value(exact=True)
        return f"v = {name} - np.{self.pick(['sum', 'max'])}({name}, axis={self.axes(array)}, keepdims=True)"

    def step_matmul(self):
        name, array = self.value(lambda array: array.ndim > 0)
        if array.ndim > 1 and self.random.random() < 0.4:
            name, array = f"np.swapaxes({name}, -1, -2)", np.swapaxes(array, -1, -2)
        inner = array.shape[-1]
        match self.pick(["value", "value", "transposed", "transposed", "constant"]):
            case "value":
                other, b = self.value(lambda b: b.ndim > 0 and b.shape[-2:][0] == inner)
            case "transposed":
                other, b = self.value(lambda b: b.ndim > 1 and b.shape[-1] == inner)
                other = f"np.swapaxes({other}, -1, -2)"
            case _:
                other = self.constant(b := self.data((inner, self.pick(self.extents)), array.dtype))
        if array.size * b.size > 100 * MAX_ELEMENTS * inner:
            raise ValueError
        return f"v = {name} @ {other}"

    def step_reshape(self):
        name, array = self.value()
        shape, left = [], array.size
        for _ in range(self.random.randint(0, 2)):
            shape.append(self.pick([n for n in (1, 2, 3, 4, 5, *self.extents) if n and left % n == 0]))
            left //= shape[-1]
        shape.insert(self.random.randint(0, len(shape)), left)
        return f"v = np.reshape({name}, {tuple(shape)})"

    def step_transpose(self):
        name, array = self.value(lambda array: array.ndim > 1)
        return f"v = np.transpose({name}, {self.random.sample(range(array.ndim), array.ndim)})"

    def step_broadcast(self):
        name, array = self.value(lambda array: array.ndim < 4)
        shape = [self.pick(self.extents) if n == 1 else n for n in (1, *array.shape)]
        return f"v = np.broadcast_to({name}, {shape})"

    def step_diagonal(self):
        name, _ = self.value(lambda array: array.ndim > 1)
        return f"v = np.diagonal({name}, {self.pick([0, 0, 1, -1])})"

    def step_concatenate(self):
        name, array = self.value(lambda array: array.ndim > 0)
        axis = self.random.randrange(array.ndim)
        rest = array.shape[:axis], array.shape[axis + 1 :]
        others = [
            self.value(lambda b: b.ndim == array.ndim and (b.shape[:axis], b.shape[axis + 1 :]) == rest)[0]
            for _ in range(self.random.randint(1, 2))
        ]
        return f"v = np.concatenate([{', '.join([name, *others])}], {axis})"

    def step_slice(self):
        name, array = self.value(lambda array: array.ndim > 0)
        return f"v = {name}[{self.key(array, fancy=False)[0]}]"

    def step_gather(self):
        name, array = self.value(lambda array: array.ndim > 0)
        return f"v = {name}[{self.key(array, fancy=True)[0]}]"

    def step_write(self):
        name, array = self.value(lambda array: array.ndim > 0 and array.dtype.kind == "f")
        lines = [f"v = np.copy({name})"]
        for _ in range(self.pick([1, 1, 2, 3])):
            key, shape = self.key(array, fancy=self.random.random() < 0.3)
            # NumPy's order among repeated writes is C order only if the value lies in C order too.
            value = f"np.copy({self.fitting(shape, array.dtype)}, order='C')"
            lines.append(self.pick(["v[{0}] = {1}", "v[{0}] = {1}", "v[{0}] += {1}", "v[{0}] = v[{0}] * {1}"]))
            lines[-1] = lines[-1].format(key, value)
        return "; ".join(lines)

    def step_element(self):
        name, array = self.value(lambda array: array.ndim > 0 and array.dtype.kind == "f")
        depth = self.pick([1, array.ndim])
        target, source = (tuple(self.random.randrange(n) for n in array.shape[:depth]) for _ in range(2))
        write = f"v = np.copy({name}); v[{target}] = 2 * v[{source}] + {self.fitting(array.shape[depth:], array.dtype)}"
        for _ in range(self.pick([0, 0, 1, 2])):
            again = self.pick(["; v[{0}] = {1}", "; v[{0}] *= {1}", "; np.add.at(v, {0}, {1})"])
            write += again.format(target, self.fitting((), array.dtype))
        position, count = np.ravel_multi_index(target, array.shape[:depth]), math.prod(array.shape[depth:])
        return write + self.pick(["", "", f"; v = 3 * np.ravel(v)[{position * count}:{(position + 1) * count}]"])

    def step_stencil(self):
        name, array = self.value(lambda array: array.ndim > 0 and array.dtype.kind == "f")
        before = ":, " * self.random.randrange(array.ndim)
        keys = self.pick([("1:", ":-1"), (":", "::-1"), ("0", "-1"), ("1:-1", "2:"), ("1", "1")])
        target, source = (f"v[{before}{key}]" for key in self.random.sample(keys, 2))
        return f"v = np.copy({name}); {target} {self.pick(['=', '+=', '-='])} 2 * {source}"

    def step_scatter_add(self):
        name, array = self.value(lambda array: array.ndim > 0 and array.dtype.kind == "f")
        key, shape = self.key(array, fancy=True)
        start = self.pick(["copy", "zeros_like"])
        # Left to broadcast the terms itself, np.add.at reads past their end in some versions.
        terms = f"np.broadcast_to({self.fitting(shape, array.dtype)}, {shape})"
        return f"v = np.{start}({name}); np.add.at(v, np.s_[{key}], {terms})"
