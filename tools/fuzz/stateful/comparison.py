"""Compares what two runs of a program have returned, printed and left behind."""

import collections
import functools
import itertools
import math
import re
import types

import numpy as np

import numtape as nt

_NUMBER = re.compile(r"(-?\d+\.\d*(?:e[-+]?\d+)?)")
_NUMBERS = (bool, int, float, np.generic)
_TOLERANCE = 1e-8


class Difference(AssertionError):
    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def plain(value):
    if not isinstance(value, nt.Tensor):
        return value
    try:
        return value.copy().numpy()[()]  # of a copy, since looking must not change how the Tensor is held
    except nt.Error as error:
        raise Difference("value without data", str(error)) from None


def _is_widened(ours, theirs):
    """A number that a traced branch or `max` chooses has the widest type of all the candidates."""
    return type(theirs) in (int, float) and type(ours) in (float, np.float64)


def _are_close(ours, theirs):
    if isinstance(ours, _NUMBERS) and isinstance(theirs, _NUMBERS):
        both_nan = ours != ours and theirs != theirs
        return both_nan or math.isclose(ours, theirs, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    if not (isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)):
        return False
    return (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype) and all(map(_are_close, ours.flat, theirs.flat))


def compare_results(ours, theirs):
    """By value, since a transform returns copies, and NumPy's scalars for Python's."""
    found, expected = ([np.asarray(plain(x)) for x in (r if type(r) is tuple else [r])] for r in (ours, theirs))
    if len(found) != len(expected) or not all(
        _are_close(a.astype(b.dtype), b) for a, b in zip(found, expected, strict=True)
    ):
        raise Difference("result", f"{ours!r}, where Python gives {theirs!r}")
    if not all(
        _are_close(a, b) or (not b.ndim and _is_widened(a[()], b.item())) for a, b in zip(found, expected, strict=True)
    ):
        raise Difference("type of the result", f"{ours!r}, where Python gives {theirs!r}")


def compare_output(ours, theirs):
    """A printed float may differ in its last digits, and so may the padding of an array."""
    found, expected = (_NUMBER.split(text) for text in (ours, theirs))
    words = [[part.replace(" ", "") for part in parts[::2]] for parts in (found, expected)]
    if words[0] != words[1] or not np.allclose(*([float(x) for x in p[1::2]] for p in (found, expected)), 1e-7, 1e-7):
        raise Difference("output", f"{ours!r}, where Python prints {theirs!r}")


def compare_state(ours, theirs, allows_tensors):
    """All that two modules' variables reach: values, types, and which things are one or share memory."""
    walk = _Walk(allows_tensors)
    walk.members("", _public(ours), _public(theirs))
    for (path, a, b), (other, c, d) in itertools.combinations(walk.arrays, 2):
        if (shares := np.shares_memory(a, c)) != np.shares_memory(b, d):
            raise Difference(
                "shared memory", f"{path} and {other} share {'some' if shares else 'none'}, unlike Python's"
            )


class _Walk:
    def __init__(self, allows_tensors):
        self.allows_tensors = allows_tensors
        self.arrays = []
        #: For each side, where each mutable object was first met. It is held, so that its id stays its own.
        self.met = ({}, {})

    def members(self, path, ours, theirs):
        if ours.keys() != theirs.keys():
            raise Difference("state", f"{path or 'the module'} has {sorted(ours)}, and in Python {sorted(theirs)}")
        for name in theirs:
            self.value(f"{path}.{name}" if path else name, ours[name], theirs[name])

    def value(self, path, ours, theirs):
        def differs(kind):
            return Difference(kind, f"{path} is {ours!r}, and in Python {theirs!r}")

        if isinstance(ours, nt.Tensor):
            if not _are_close(plain(ours), theirs[()] if isinstance(theirs, np.ndarray) else theirs):
                raise differs("state")
            if not self.allows_tensors:
                raise differs("type in the state")
        elif isinstance(theirs, _NUMBERS) and not _are_close(ours, theirs):
            raise differs("state")
        elif isinstance(theirs, _NUMBERS) and _is_widened(ours, theirs):
            return
        elif type(ours).__name__ != type(theirs).__name__:
            raise differs("type in the state" if isinstance(theirs, _NUMBERS) else "state")
        elif isinstance(theirs, str | itertools.count | None):
            if repr(ours) != repr(theirs):
                raise differs("state")
        elif isinstance(theirs, _NUMBERS) or not (isinstance(theirs, tuple) or self.is_new(path, ours, theirs)):
            return
        elif isinstance(theirs, np.ndarray):
            if not _are_close(ours, theirs) or ours.flags.writeable != theirs.flags.writeable:
                raise differs("state")
            self.arrays.append((path, ours, theirs))
        elif isinstance(theirs, list | tuple | dict | set | collections.deque):
            if len(ours) != len(theirs):
                raise differs("state")
            for number, pair in enumerate(zip(_items(ours), _items(theirs), strict=True)):
                self.value(f"{path}[{number}]", *pair)
        else:
            self.members(path, _members(ours), _members(theirs))

    def is_new(self, path, *pair):
        ours, theirs = (met.setdefault(id(x), (path, x))[0] for met, x in zip(self.met, pair, strict=True))
        if ours != theirs:
            said = f"is {ours}, unlike Python's" if ours != path else f"is not {theirs}, as Python's is"
            raise Difference("identity", f"{path} {said}")
        return ours == path


def _items(collection):
    if isinstance(collection, set):
        return sorted(collection, key=plain)
    return collection.items() if isinstance(collection, dict) else collection


def _members(value):
    if isinstance(value, types.FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        return {"defaults": value.__defaults__, **{name: cell.cell_contents for name, cell in cells}}
    if hasattr(value, "cache_info") or isinstance(value, types.ModuleType | functools.cached_property):
        return {}  # what a cache holds shows in later calls
    slots = {name: getattr(value, name) for name in getattr(type(value), "__slots__", ()) if hasattr(value, name)}
    return _public(getattr(value, "__dict__", slots))


def _public(variables):
    return {name: value for name, value in variables.items() if not name.startswith("__")}
