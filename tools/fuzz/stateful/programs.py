"""A program: some state, a function `f`, and calls of it with changes to the state between them."""

import functools
import re
import textwrap
from dataclasses import dataclass
from typing import NamedTuple

from tools.fuzz.stateful.definitions import IMPORTS, LOCALS, PARAMETERS, VARIABLES

MODES = {"jit": "nt.jit(f)", "grad": "nt.value_and_grad(f, {})", "jit of grad": "nt.jit(nt.value_and_grad(f, {}))"}

_CLOSURE = """\
def make(level):
    def set_level(value):
        nonlocal level
        level = value

{}

    return f, set_level

f, set_level = make(0.5)"""


class Call(NamedTuple):
    changes: tuple[str, ...]
    #: The text of an argument for each parameter that `f` may have.
    arguments: dict[str, str]


@dataclass(frozen=True)
class Program:
    seed: int
    mode: str
    #: All that it might name. The source leaves out the rest.
    definitions: dict[str, str]
    #: The lines of `f`, and perhaps of `helper`.
    bodies: dict[str, list[str]]
    calls: list[Call]

    @functools.cached_property
    def parameters(self):
        named = names_in(self._body("f"))
        return [name for name in PARAMETERS if name == "x" or name in named]

    @property
    def differentiated(self):
        return tuple(number for number, name in enumerate(self.parameters) if name in ("x", "t"))

    @property
    def transform(self):
        return MODES[self.mode].format(self.differentiated)

    def arguments(self, call):
        return ", ".join(call.arguments[name] for name in self.parameters)

    @functools.cached_property
    def source(self):
        """The module that defines `f` and its state."""
        parts = [self._function("f", self.parameters)]
        if "helper" in names_in(parts[0]):
            parts.insert(0, self._function("helper", ["x", "t"]))
        named = names_in(*parts, *(text for call in self.calls for text in (*call.changes, self.arguments(call))))
        if named & {"level", "set_level"}:
            parts[-1] = _CLOSURE.format(indented(parts[-1]))
        for name, text in reversed((IMPORTS | self.definitions).items()):
            if name in named and name not in LOCALS:
                parts.insert(0, text)
                named |= names_in(text)
        return "\n".join(f"\n{part}\n" if "\n" in part else part for part in parts).replace("\n\n\n", "\n\n")

    def _body(self, name):
        named = names_in(*self.bodies[name])
        return "\n".join([*(self.definitions[local] for local in LOCALS if local in named), *self.bodies[name]])

    def _function(self, name, parameters):
        body = self._body(name)
        named = names_in(body)
        lines = [f"global {variable}" for variable in VARIABLES if variable in named]
        if "level" in named:
            lines.append("nonlocal level")
        return f"def {name}({', '.join(parameters)}):\n" + indented("\n".join([*lines, body]))

    def __str__(self):
        """A script. Without the line that transforms `f`, it shows what Python does."""
        calls = [line for call in self.calls for line in (*call.changes, f"print(f({self.arguments(call)}))")]
        lines = [f"# seed {self.seed}", "import numtape as nt", self.source, f"f = {self.transform}", *calls]
        return "\n".join(lines) + "\n"


def names_in(*texts):
    return set(re.findall(r"(?<![\w.'])[A-Za-z_]\w*(?!['\w])", "\n".join(texts)))


def indented(text):
    return textwrap.indent(text, "    ")
