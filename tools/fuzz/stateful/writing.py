"""Writes the program of a seed, by filling the grammar's holes at random."""

import random
import re

from tools.fuzz.stateful.definitions import DEFINITIONS, LOCALS, PARAMETERS
from tools.fuzz.stateful.grammar import CORE, IN_LOOP, THEMES, THEMES_OF_F
from tools.fuzz.stateful.programs import MODES, Call, Program, indented, names_in

_HOLE = re.compile(r"(^ *)?<(\w+)>", re.MULTILINE)
_RECURSIVE = re.compile("<[SVICK]>")
#: From this depth on, an expression takes templates that end the recursion.
_DEPTH = 2


def random_program(seed):
    chance = random.Random(seed)
    themes = chance.sample([*THEMES, *THEMES_OF_F, "attributes", "globals", "exceptions"], chance.choice([1, 2, 2, 3]))
    writer = _Writer(chance, [(THEMES | THEMES_OF_F)[name] for name in themes])
    mode = list(MODES)[seed % len(MODES)]
    results = ["<S> + np.sum(x * <V>)", "x[0] * <S> + s"]
    if mode == "jit":
        results += ["<S>", "<V>", "<S>, <V>, <I>"]
    bodies = {"f": writer.body(chance.randint(2, 4), chance.choice(results))}
    if "helper" in themes:
        bodies["helper"] = _Writer(chance, [THEMES[name] for name in themes if name in THEMES]).body(2, "<S>")
    definitions = {name: writer.filled(text.strip()) for name, text in (DEFINITIONS | LOCALS).items()}
    # Most calls are like the one before, since a program that is compiled already is the one that can be stale.
    calls = [Call((), {name: writer.filled(hole) for name, hole in PARAMETERS.items()})]
    named = names_in(Program(seed, mode, definitions, bodies, calls).source)
    for _ in range(3):
        fresh = {name: writer.filled(hole) for name, hole in PARAMETERS.items() if chance.random() < 0.3}
        changes = [writer.change(named) for _ in range(chance.choice([0, 1, 1, 2]))]
        calls.append(Call(tuple(changes), calls[-1].arguments | fresh))
    return Program(seed, mode, definitions, bodies, calls)


class _Writer:
    def __init__(self, chance, themes):
        self.chance, self.themes = chance, themes
        self.nesting = self.loops = 0

    def body(self, length, result):
        return [*self.block(length).splitlines(), f"return {self.filled(result)}"]

    def block(self, length):
        self.nesting += 1
        odds = {1: 0.4, 2: 0.2}.get(self.nesting, 0)
        lines = [self.hole("compound" if self.chance.random() < odds else "do", 0) for _ in range(length)]
        self.nesting -= 1
        return "\n".join(lines)

    def change(self, named):
        """If it can, one that changes something that the program names."""
        changes = [self.filled("<change>") for _ in range(4)]
        return next((change for change in changes if names_in(change) - {"np"} <= named), changes[0])

    def filled(self, template, depth=0):
        def fill(match):
            margin, text = match[1] or "", self.hole(match[2], depth)
            return margin + text.replace("\n", "\n" + margin)

        return _HOLE.sub(fill, template)

    def hole(self, name, depth):
        if name == "array":  # sums and products of these are exact, so a tie is one on both sides
            return f"np.array({[self.chance.randrange(-23, 32, 2) / 16 for _ in range(3)]})"
        if name in ("block", "loop"):
            self.loops += name == "loop"
            text = self.block(self.chance.choice([1, 1, 2]))
            self.loops -= name == "loop"
            return indented(text)
        is_expression = _RECURSIVE.match(f"<{name}>") is not None
        return self.filled(self.template(name, is_last=is_expression and depth >= _DEPTH - 1), depth + is_expression)

    def template(self, name, is_last):
        """Half of the time it is a theme's, if one has any."""
        themes = [*self.themes, IN_LOOP] if self.loops else self.themes
        special = [text for theme in themes if name in theme for text in theme[name].split(" | ")]
        common = CORE[name].split(" | ") if name in CORE else []
        if is_last:
            special, common = ([text for text in texts if not _RECURSIVE.search(text)] for texts in (special, common))
        return self.chance.choice(special if special and (not common or self.chance.random() < 0.5) else common)
