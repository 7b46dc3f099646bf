"""A few seeds of `tools/fuzz/stateful`, and proof that it would notice a fault."""

import contextlib

import pytest

import numtape as nt
from tools.fuzz.stateful.checks import check
from tools.fuzz.stateful.comparison import Difference
from tools.fuzz.stateful.programs import Call, Program
from tools.fuzz.stateful.shrinking import shrunk
from tools.fuzz.stateful.writing import random_program

STATE = {"A": "A = np.array([0.5, 1.5, 2.5])", "table": "table = {'n': 0, 'u': A, 'v': A[::-1]}"}


def program(*lines, mode="jit"):
    calls = [Call(changes, {"x": "A"}) for changes in [(), ("A[0] = 1.0",), ("table['n'] += 1",)]]
    return Program(0, mode, STATE, {"f": [*lines, "return x[0] * x[1]"]}, calls)


@pytest.mark.parametrize("first", range(0, 400, 20))
@pytest.mark.slow
def test_random_programs(first):
    for seed in range(first, first + 20):
        try:
            with contextlib.suppress(nt.Error):
                check(random_program(seed))
        except Difference as difference:
            difference.add_note(str(random_program(seed)))
            raise


def test_a_seed_decides_the_program():
    assert str(random_program(5)) == str(random_program(5)) != str(random_program(8))


def test_python_agrees_with_itself(monkeypatch):
    monkeypatch.setattr(nt, "jit", lambda f: f)
    for seed in range(0, 600, 3):
        check(random_program(seed))


def plant(monkeypatch, fault):
    """In place of jit: Python's own call, and then `fault`."""

    def transform(f):
        def call(x):
            variables = f.__globals__ | {"result": f(x)}
            exec(fault, variables)
            return variables["result"]

        return call

    monkeypatch.setattr(nt, "jit", transform)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("result += 1e-6", "result"),
        ("result = np.float32(result)", "type of the result"),
        ("print(1)", "output"),
        ("table['n'] = 0", "state"),
        ("A[2] = 0", "state"),
        ("table['m'] = 0", "state"),
        ("table['n'] = np.int64(table['n'])", "type in the state"),
        ("table['u'] = A[:]", "identity"),
        ("table['v'] = table['v'].copy()", "shared memory"),
        ("table['m']", "stray KeyError"),
        ("import numtape; raise numtape.Error('somewhere')", "error without the user's line"),
    ],
)
def test_a_planted_fault_is_found(fault, kind, monkeypatch):
    plant(monkeypatch, fault)
    with pytest.raises(Difference) as caught:
        check(program())
    assert caught.value.kind == kind


def test_a_missing_exception_is_found(monkeypatch):
    monkeypatch.setattr(nt, "jit", lambda f: lambda x: x[0] * x[1])
    with pytest.raises(Difference, match="no ValueError"):
        check(program("math.sqrt(-x[0])"))


def test_a_wrong_gradient_is_found(monkeypatch):
    check(program(mode="grad"))
    monkeypatch.setattr(nt, "value_and_grad", lambda f, _: lambda x: (f(x), (x,)))
    with pytest.raises(Difference, match="gradient"):
        check(program(mode="grad"))


def test_shrinking_keeps_only_what_the_fault_needs(monkeypatch):
    def fails(smaller):
        try:
            check(smaller)
        except Difference:
            return True
        return False

    plant(monkeypatch, "x = A; x[2] = 2.5")
    small = shrunk(program("print(1)", "if x[0] > 0:", "    x[1] = 1", "    x[2] = 7", "else:", "    print(2)"), fails)
    assert small.bodies == {"f": ["x[2] = 7", "return x[0]"]}
    assert [call.changes for call in small.calls] == [()]
