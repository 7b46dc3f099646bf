"""Random programs of views and writes. They are source text, so that a failure prints its own reproducer."""

import random

import numpy as np

SHAPES = [(6,), (3, 4), (4, 4), (4, 3), (2, 3, 2), (2, 2, 3), (1, 5), (3, 1, 2)]


def laid_out(values, layout, seed):
    """A new array with these values. The same seed gives the same strides."""
    if layout != "sliced":
        return np.array(values, order=layout)
    rng = random.Random(seed)
    axes = rng.sample(range(values.ndim), values.ndim)
    steps = [rng.choice([1, 1, 2, -1, -2]) for _ in axes]
    room = [values.shape[axis] * abs(step) + rng.randrange(3) for axis, step in zip(axes, steps, strict=True)]
    array = np.zeros(room)[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(axes))
    array = array[tuple(map(slice, values.shape))]
    array[...] = values
    return array


def basic_key(rng, shape):
    """The items of a key that NumPy answers with a view or an element."""

    def item(n):
        if n and rng.random() < 0.25:
            return rng.randrange(-n, n)
        bounds = [rng.randint(-n - 1, n + 1) if rng.random() < 0.25 else None for _ in range(2)]
        return slice(*bounds, rng.choice([None, None, 1, 2, 3, -1, -2]))

    items = [item(n) for n in shape]
    if rng.random() < 0.3:
        start = rng.randint(0, len(items))
        items[start : rng.randint(start, len(items))] = [...]
    elif rng.random() < 0.3:
        del items[rng.randint(0, len(items)) :]
    while rng.random() < 0.15:
        items.insert(rng.randint(0, len(items)), None)
    return items


def advanced_key(rng, shape):
    """The items of a key with integer arrays, which repeat elements, or with masks."""
    items, axis, length = [], 0, rng.randint(1, 4)
    while axis < len(shape):
        n, kind = shape[axis], rng.random()
        if kind < 0.2 and not any(isinstance(item, np.ndarray) for item in items):
            covered = shape[axis : axis + rng.randint(1, 2)]
            mask = np.reshape([rng.random() < 0.6 for _ in np.ndindex(covered)], covered).astype(bool)
            items.append(mask)
            axis, length = axis + mask.ndim, int(mask.sum())
            continue
        if kind < 0.6 and n:
            block = rng.choice([(length,), (length,), (1,), (2, 1), (2, length)])
            items.append(np.reshape([rng.randrange(-n, n) for _ in np.ndindex(block)], block).astype(int))
        else:
            items.append(rng.randrange(-n, n) if kind < 0.7 and n else slice(None, None, rng.choice([1, 1, -1, 2])))
        axis += 1
    if rng.random() < 0.15:
        items.insert(rng.randint(0, len(items)), None)
    return items


def source_of(items):
    def text(item):
        if isinstance(item, np.ndarray):
            return f"np.array({item.ravel().tolist()}, {item.dtype.name!r}).reshape({item.shape})"
        return repr(item)

    return "(" + "".join(f"{text(item)}, " for item in items) + ")"


def root_of(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


class Program:
    """Statements over the variables `v0`, `v1`, ..., of which the first two are the arguments."""

    def __init__(self, seed, layouts=("C", "F", "sliced"), length=12):
        self.seed = seed
        self._rng = rng = random.Random(seed)
        self._layouts = [rng.choice(layouts) for _ in range(2)]
        self.point = [np.random.default_rng([seed, i]).uniform(-1, 1, rng.choice(SHAPES)) for i in range(2)]
        self._live = dict(zip(("v0", "v1"), self.arguments(), strict=True))
        self._writes = {}
        self.lines = []
        while len(self.lines) < length:
            self._add_statement()
        self._code = compile("\n".join(self.lines), f"<program {seed}>", "exec")
        #: What NumPy leaves in each variable, and how many writes its memory has had.
        self.values = list(self._live.values())
        self.versions = [self._writes.get(id(root_of(v)), 0) if isinstance(v, np.ndarray) else 0 for v in self.values]
        self._weights = [np.random.default_rng(i).uniform(0.5, 1.5, v.shape) for i, v in enumerate(self.values)]

    def __str__(self):
        strides = [(x.shape, x.strides) for x in self.arguments()]
        return "\n".join([f"seed {self.seed}, arguments {strides}", *self.lines])

    def arguments(self, point=None):
        pairs = zip(point or self.point, self._layouts, strict=True)
        return [laid_out(values, layout, self.seed + i) for i, (values, layout) in enumerate(pairs)]

    def run(self, v0, v1):
        """The final value of every variable."""
        variables = {"v0": v0, "v1": v1}
        exec(self._code, {"np": np}, variables)
        return list(variables.values())

    def loss_of(self, values):
        return sum(np.sum(weight * np.tanh(value)) for weight, value in zip(self._weights, values, strict=True))

    def loss(self, v0, v1):
        return self.loss_of(self.run(v0, v1))

    def slope(self, direction, step=1e-6):
        """The derivative of the loss along `direction`, by fourth-order central differences."""

        def at(distance):
            return self.loss(*self.arguments([x + distance * v for x, v in zip(self.point, direction, strict=True)]))

        return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)

    def _add_statement(self):
        name = self._rng.choice([*self._live, *list(self._live)[-2:]])
        array = self._live[name]
        writes = isinstance(array, np.ndarray) and array.flags.writeable and self._rng.random() < 0.45
        line = self._write(name, array) if writes else f"v{len(self._live)} = {self._expression(name, array)}"
        exec(line, {"np": np}, self._live)
        self.lines.append(line)
        if writes:
            self._writes[id(root_of(array))] = self._writes.get(id(root_of(array)), 0) + 1

    def _expression(self, name, array):
        rng = self._rng
        order = repr(rng.choice("CFAK"))
        choices = [
            *[f"{name}[{source_of(basic_key(rng, array.shape))}]"] * 4,
            f"{name}[{source_of(advanced_key(rng, array.shape))}]",
            f"{name}.T",
            f"{name}.transpose({rng.sample(range(array.ndim), array.ndim)})",
            *[f"{name}.reshape({self._reshaped(array.size)}, order={rng.choice('CCFA')!r})"] * 3,
            f"{name}.ravel({order})",
            f"{name}.flatten({order})",
            f"{name}.copy({order})",
            f"np.copy({name})",
            f"np.flip({name})",
            f"np.squeeze({name})",
            f"np.sin({name})",
            f"np.exp(np.cos({name}))",
            f"{name} * {self._operand(array.shape)}",
            f"np.zeros_like({name}, order={order})",
        ]
        if array.ndim < 4:
            choices.append(f"np.broadcast_to({name}, {(2, *array.shape)})")
        if array.ndim >= 2:
            first, second = rng.sample(range(array.ndim), 2)
            choices += [f"{name}.diagonal({rng.randint(-1, 1)}, {first}, {second})", f"{name}.sum({first})"]
        return rng.choice(choices)

    def _reshaped(self, size):
        shape = []
        for _ in range(self._rng.randint(0, 2) if size else 0):
            shape.append(self._rng.choice([n for n in range(1, size + 1) if size % n == 0]))
            size //= shape[-1]
        return (*shape, -1 if size else 0)

    def _operand(self, shape):
        """An expression that broadcasts to `shape`. Often it is a view of what is about to be written."""
        rng, fitting = self._rng, []
        for name, array in self._live.items():
            for text, other in ((name, array), (f"{name}.T", array.T)):
                if 0 < other.ndim <= len(shape) and all(np.greater_equal(other.shape, shape[-other.ndim :])):
                    flips = [rng.choice(["", "[::-1]"]) for _ in range(2)]
                    cut = source_of([slice(n if rng.random() < 0.9 else min(n, 1)) for n in shape[-other.ndim :]])
                    fitting += [f"{text}{flips[0]}[{cut}]{flips[1]}"] * other.ndim**2
            if array.size and rng.random() < 0.3:
                fitting.append(f"{name}[{source_of([rng.randrange(n) for n in array.shape])}]")
        return rng.choice([*fitting, repr(round(rng.uniform(-1, 1), 2))])

    def _write(self, name, array):
        rng = self._rng
        items = rng.choice([basic_key, advanced_key])(rng, array.shape)
        key, part = source_of(items), array[tuple(items)]
        value, whole = self._operand(part.shape), self._operand(array.shape)
        mask = source_of([np.reshape([rng.random() < 0.5 for _ in range(array.size)], array.shape).astype(bool)])[1:-3]
        # Assigning a view to itself is no write. And with index arrays, NumPy's own answer for an overlap varies.
        source = eval(value, {"np": np}, self._live)
        is_advanced = any(isinstance(item, np.ndarray) for item in items)
        if (
            isinstance(source, np.ndarray)
            and root_of(source) is root_of(array)
            and (is_advanced or _alike(source, part))
        ):
            value += " * 0.5"
        # Finite differences must not cross the threshold.
        threshold = next(t for t in np.arange(20, 999) / 100 if not np.any(np.abs(array - t) < 1e-3))
        choices = [
            *[f"{name}[{key}] = {value}"] * 4,
            *[f"{name}[{key}] {rng.choice('+-*')}= {value}"] * 3,
            f"{name} {rng.choice('+-*')}= {whole}",
            f"{name} /= 2 + np.sin({whole})",
            f"{name}[{name} > {threshold}] = {self._operand(())}",
            f"np.multiply({whole}, {name}, out={name})",
            f"np.sin({name}, out={name}, where={mask})",
            f"np.add({self._operand(array.shape)}, {name}, out={name}, where={name} < {threshold})",
            f"np.copyto({name}, {whole} * 0.5, where={rng.choice([mask, True])})",
            f"{name}.fill({self._operand(())})",
        ]
        if array.ndim:
            choices.append(f"np.add.at({name}, {key}, np.broadcast_to({value}, {part.shape}))")
        if array.ndim == 2 and array.size:
            choices.append(f"np.fill_diagonal({name}, 0.5 * {self._operand((min(array.shape),))})")
        return rng.choice(choices)


def _alike(first, second):
    return first.size == 0 or first.ctypes.data == np.asarray(second).ctypes.data
