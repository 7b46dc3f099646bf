"""The state and the helpers that a program may name. Its source holds only those that it does name.

The holes are those of `grammar.py`. A definition names only those above it.
"""

IMPORTS = {
    **{name: f"import {name}" for name in ("collections", "contextlib", "dataclasses", "functools", "itertools")},
    **{name: f"import {name}" for name in ("math", "types")},
    "np": "import numpy as np",
}

#: A function that assigns one of these declares it global.
VARIABLES = {"gain": "gain = <float>", "count": "count = 0", "grid": "grid = <array>", "mode": "mode = <bool>"}

DEFINITIONS = {
    **VARIABLES,
    "A": "A = <array>",
    "B": "B = <array>",
    "wide": "wide = np.concatenate([<array>, <array>])",
    "left": "left = wide[:3]",
    "middle": "middle = wide[2:5]",
    "zero_d": "zero_d = np.array(<float>)",
    "tally": "tally = np.zeros(3, int)",
    "log": "log = []",
    "items": "items = [<float>, <float>, <float>]",
    "spare": "spare = [<float>, <float>]",
    "saved": "saved = [<array>]",
    "table": "table = {'a': <float>, 'b': <float>, 'n': 0, 'u': <array>}",
    "memo": "memo = {0.5: <float>, 1.0: <float>}",
    "seen": "seen = {0.5, 1}",
    "queue": "queue = collections.deque([<float>, <float>], maxlen=3)",
    "totals": "totals = collections.defaultdict(float)",
    "votes": "votes = collections.Counter()",
    "ticket": "ticket = itertools.count()",
    "space": "space = types.SimpleNamespace(a=<float>, n=0, u=<array>)",
    "Box": """
class Box:
    shared = <float>

    def __init__(self, a, u):
        self.a, self.b, self.n, self.on, self.u, self.v = a, 0, 0, True, u, u * 0.5
""",
    "box": "box = Box(<float>, <array>)",
    "other": "other = Box(<float>, <array>)",
    "slots": """
class Slots:
    __slots__ = ("a", "u")

slots = Slots()
slots.a, slots.u = <float>, <array>
""",
    "record": """
@dataclasses.dataclass
class Record:
    a: float
    u: np.ndarray

record = Record(<float>, <array>)
""",
    "body": """
class Body:
    def __init__(self):
        self._mass, self.u, self.n = <float>, <array>, 0

    @property
    def mass(self):
        <effect>
        return self._mass

    @mass.setter
    def mass(self, value):
        <effect>
        self._mass = value

    def advance(self, dt):
        self.n += 1
        <advance>
        return self.u

body = Body()
""",
    "field": """
class Field:
    def __init__(self):
        self.u, self._energy, self.n = <array>, None, 0

    def energy(self):
        if self._energy is None:
            <effect>
            self._energy = np.sum(self.u**2)
        return self._energy

    @functools.cached_property
    def double(self):
        <effect>
        return 2 * self.u

field = Field()
""",
    # It has no effect to count, since under a gradient such a cache may be made to miss.
    "model": """
class Model:
    point = None

    def loss(self, at):
        if self.point is None or not np.array_equal(at, self.point):
            self.point, self.state = at.copy(), np.sin(at)
        return np.sum(self.state**2)

model = Model()
""",
    "gate": """
class Gate:
    on, n = True, 0

    def __bool__(self):
        <effect>
        return bool(self.on)

gate = Gate()
""",
    # NumPy does not promise how often it calls `__index__`.
    "cursor": """
class Cursor:
    n = 0

    def __index__(self):
        return self.n % 3

cursor = Cursor()
""",
    "shelf": """
class Shelf:
    def __init__(self):
        self.data, self.n = [<float>, <float>, <float>], 0

    def __len__(self):
        return len(self.data)

    def __getitem__(self, at):
        <effect>
        return self.data[at]

    def __setitem__(self, at, value):
        self.data[at] = value

    def __contains__(self, value):
        <effect>
        return value < self.data[0]

    def __iter__(self):
        <effect>
        return iter(self.data[:3])

shelf = Shelf()
""",
    "meter": """
class Meter:
    total, n = 0.0, 0

    def __iadd__(self, value):
        self.total += value
        return self

    def __call__(self, value):
        <effect>
        self.total = 0.5 * self.total + value
        return self.total

    def __mul__(self, value):
        return self.total * value

    def __lt__(self, value):
        <effect>
        return self.total < value

meter = Meter()
""",
    "proxy": """
class Proxy:
    def __init__(self):
        vars(self)["data"] = {"a": <float>, "n": 0}

    def __getattr__(self, name):
        if name not in self.data:
            raise AttributeError(name)
        return self.data[name]

    def __setattr__(self, name, value):
        self.data[name] = value

proxy = Proxy()
""",
    "scope": """
class Scope:
    depth, n = 0, 0

    def __enter__(self):
        self.depth += 1
        <effect>

    def __exit__(self, kind, error, traceback):
        self.depth -= 1
        <effect>
        return <bool> and kind is not None and issubclass(kind, (ValueError, ArithmeticError))

scope = Scope()
""",
    "Restored": """
class Restored:
    def __init__(self, array):
        self.array = array

    def __enter__(self):
        self.old = self.array.copy()

    def __exit__(self, *error):
        self.array[:] = self.old
""",
    "scaled": """
@contextlib.contextmanager
def scaled(factor):
    global gain
    old, gain = gain, gain * factor
    try:
        yield
    finally:
        gain = old
""",
    "accumulate": """
def accumulator(total):
    def accumulate(value):
        nonlocal total
        total += value
        return total

    return accumulate

accumulate = accumulator(<float>)
""",
    "remember": """
def remember(value, history=[]):
    history.append(value)
    return history[0] + len(history)
""",
    "weight": """
@functools.lru_cache(maxsize=2)
def weight(number):
    global count
    count += 1
    return gain * number
""",
    "wave": """
@functools.cache
def wave(at):
    return math.sin(at)
""",
    "basis": """
@functools.cache
def basis(number):
    return np.arange(3.0) + number
""",
    "steps": """
def steps(start):
    global count
    for number in range(3):
        count += 1
        yield start + number
""",
}

#: A function that names one of these begins by setting it.
LOCALS = {
    "s": "s = <start>",
    "r": "r = <start>",
    "j": "j = <digit>",
    "v": "v = <fresh>",
    "w": "w = <fresh>",
    "laps": "laps = 0",
}

#: Each parameter that `f` may have, with the hole for its arguments.
PARAMETERS = {"x": "<given>", "t": "<float>", "y": "<given>", "k": "<digit>", "p": "<object>", "q": "<list>"}
