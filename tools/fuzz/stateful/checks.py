"""Runs a program twice, plain and transformed, and compares the two after every call."""

import ast
import collections
import contextlib
import functools
import io
import linecache
import time
import traceback
import warnings
import zlib
from typing import Any, NamedTuple

import numpy as np

import numtape as nt
from tools.fuzz.sources import compiled
from tools.fuzz.stateful.comparison import Difference, compare_output, compare_results, compare_state, plain

STEP = 1e-6
_FILE = "<stateful"


class Outcome(NamedTuple):
    result: Any
    error: Exception | None
    output: str


def check(program, tally=None):
    """Raises a `Difference` from Python, or the `nt.Error` with which numtape declines.

    The Counter `tally` gains the numbers of calls and gradients compared, and the seconds that numtape took.
    """
    # Capture may remember a file by its name, and shrinking makes many programs of one seed.
    file = f"{_FILE} {program.seed} {zlib.crc32(program.source.encode()):x}>"
    try:
        with warnings.catch_warnings(action="ignore"):
            _Trial(program, compiled(program.source, file), collections.Counter() if tally is None else tally).run()
    finally:
        linecache.cache.pop(file, None)


@functools.lru_cache(maxsize=256)
def _code(text, kind):
    return compile(text, f"{_FILE} caller>", kind)


class _AskingOriginals(ast.NodeTransformer):
    """A gradient works on copies of its arguments, which are their originals to `is`."""

    def visit_Compare(self, node):
        self.generic_visit(node)
        if isinstance(node.ops[0], ast.Is | ast.IsNot):
            sides = [node.left, *node.comparators]
            node.left, *node.comparators = (ast.Call(ast.Name("__original__", ast.Load()), [x], []) for x in sides)
        return node


@functools.lru_cache(maxsize=4)
def _asking_originals(source):
    return compile(ast.fix_missing_locations(_AskingOriginals().visit(ast.parse(source))), f"{_FILE} oracle>", "exec")


class _Instance:
    """One copy of a program's state."""

    def __init__(self, program, code, is_transformed=False):
        self.program, self.variables = program, {"__name__": "__main__"}
        self.copies_arguments, self.originals = program.mode != "jit" and not is_transformed, []
        if self.copies_arguments:
            code = _asking_originals(program.source)
            self.variables["__original__"] = lambda x: next((old for old, new in self.originals if new is x), x)
        exec(code, self.variables)
        self.f = self.variables["f"]
        if is_transformed:
            self.f = eval(program.transform, {"nt": nt, "f": self.f})

    def call(self, call, steps=()):
        """Makes the changes and then the call, with `steps` added to the arguments at their positions."""
        with contextlib.redirect_stdout(io.StringIO()) as output:
            try:
                for change in call.changes:
                    with contextlib.suppress(AttributeError, LookupError):  # what it changes may have been deleted
                        exec(_code(change, "exec"), self.variables)
                arguments = given = eval(_code(f"[{self.program.arguments(call)}]", "eval"), self.variables)
                if self.copies_arguments:
                    arguments = [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]
                for number, step in dict(steps).items():
                    arguments[number] = arguments[number] + step
                self.originals = list(zip(given, arguments, strict=True))
                result = eval(_code("f(*arguments)", "eval"), {"f": self.f, "arguments": arguments})
            except Exception as error:
                return Outcome(None, error, output.getvalue())
        return Outcome(result, None, output.getvalue())


class _Trial:
    def __init__(self, program, code, tally):
        self.program, self.code, self.tally = program, code, tally
        self.python, self.numtape = _Instance(program, code), _Instance(program, code, is_transformed=True)

    def run(self):
        for number, call in enumerate(self.program.calls):
            expected, start = self.python.call(call), time.process_time()
            found = self.numtape.call(call)
            self.tally["seconds in later calls" if number else "seconds in first calls"] += time.process_time() - start
            try:
                self.compare(number, found, expected)
            except Difference as difference:
                difference.add_note(f"after call {number + 1}")
                raise
            self.tally["calls"] += 1
            self.tally["calls that raise"] += expected.error is not None

    def compare(self, number, found, expected):
        _compare_errors(found.error, expected.error)
        has_gradient = self.program.mode != "jit"
        if expected.error is None:
            compare_results(found.result[0] if has_gradient else found.result, expected.result)
        compare_output(found.output, expected.output)
        compare_state(self.numtape.variables, self.python.variables, allows_tensors=has_gradient)
        if has_gradient and expected.error is None:
            for position, gradient in enumerate(found.result[1]):
                self.compare_slope(number, position, gradient, expected.result)

    def compare_slope(self, number, position, gradient, value):
        direction = np.random.default_rng([self.program.seed, number]).uniform(-1, 1, np.shape(gradient)).tolist()
        steps = [{position: n * STEP * (np.array(direction) if np.ndim(gradient) else direction)} for n in range(-2, 3)]
        values = [value if n == 2 else self.value_near(number, step) for n, step in enumerate(steps)]
        slopes = np.diff(values) / STEP
        slack = 1e-5 * (1 + abs(np.mean(slopes))) + 1e-8 * abs(value)
        if not np.ptp(slopes) < slack:
            return  # a kink, a jump or a pole lies too near
        self.tally["gradients"] += 1
        slope = np.sum(plain(gradient) * np.array(direction))
        if not abs(slope - np.mean(slopes)) <= slack:
            raise Difference("gradient", f"{gradient} gives the slope {slope}, not {np.mean(slopes)}")

    def value_near(self, number, steps):
        """Python's value from the same state, which the earlier calls make again."""
        instance = _Instance(self.program, self.code)
        for call in self.program.calls[:number]:
            instance.call(call)
        outcome = instance.call(self.program.calls[number], steps)
        return np.nan if outcome.error else outcome.result


def _compare_errors(ours, theirs):
    if isinstance(ours, nt.Error):
        if f"at {_FILE}" not in str(ours):
            raise Difference("error without the user's line", repr(ours))
        raise ours
    if ours is None and theirs is not None:
        raise Difference(f"no {type(theirs).__name__}", f"Python raises {theirs!r}")
    if ours is not None and not isinstance(ours, type(theirs)):
        trace = "".join(traceback.format_exception(ours, limit=-3, chain=False))
        raise Difference(f"stray {type(ours).__name__}", f"Python raises {theirs!r}\n{trace}")
