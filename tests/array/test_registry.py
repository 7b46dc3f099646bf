"""A function has one entry, and code outside `array/` keeps to the internal interface."""

import ast
import sys
import types

import numpy as np
import pytest

import numtape as nt
from numtape.array import registry
from numtape.array.base import ComplexBase, TensorBase
from numtape.array.parameter import Parameter
from tests.support.paths import ROOT


def test_a_second_entry_is_refused():
    before = registry.entry_of(np.std)
    with pytest.raises(ValueError, match="has an entry already"):
        registry.define(registry.Entry(real=np.var), np.std)
    assert registry.entry_of(np.std) is before


def test_an_entry_by_name_waits_for_its_module(monkeypatch):
    def solve():
        pass

    monkeypatch.setattr(registry, "_BY_NAME", {})
    monkeypatch.setattr(registry, "_BY_ID", {})
    monkeypatch.setattr(registry, "_FUNCTIONS", [])
    registry.define(entry := registry.Entry(real=np.sin), "later.solve")
    assert registry.resolve(solve) is registry.UNKNOWN
    monkeypatch.setitem(sys.modules, "later", types.SimpleNamespace(solve=solve))
    assert registry.resolve(solve) is entry


def test_only_array_touches_the_private_fields_of_a_tensor():
    names = {name for kind in (TensorBase, ComplexBase, nt.Tensor, Parameter) for name in vars(kind)} | {"_pairs"}
    private = {name for name in names if name.startswith("_") and not name.startswith("__")}
    package = ROOT / "engine" / "numtape"
    found = [
        f"{path}:{node.lineno}"
        for path in package.rglob("*.py")
        if path.relative_to(package).parts[0] != "array"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self"
    ]
    assert "_storage" in private and found == []
