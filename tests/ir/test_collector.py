"""Full collections are put off while a tape is recorded, but never at the price of the user's garbage or settings."""

import gc

import numpy as np
import pytest

import numtape as nt
from numtape.ir.collector import FullCollectionsPostponed


@pytest.fixture(autouse=True)
def usual(monkeypatch):
    """The thresholds, with no earlier tape known. Another test may have left one in a global of its program."""
    monkeypatch.setattr(FullCollectionsPostponed, "_earlier", lambda: None)
    before = gc.get_threshold()
    yield before
    gc.set_threshold(*before)


def thresholds_inside_grad(action=lambda y: None):
    seen = []

    def f(x):
        seen.append(gc.get_threshold())
        action(y := np.sin(x))
        return y

    assert nt.grad(f)(0.0) == 1
    return seen[0]


def test_only_full_collections_are_put_off_and_only_meanwhile(usual):
    for _ in range(2):
        *young, full = thresholds_inside_grad()
        assert tuple(young) == usual[:2] and full > usual[2]
        assert gc.get_threshold() == usual


def test_an_exception_restores_the_thresholds(usual):
    with pytest.raises(ZeroDivisionError):
        thresholds_inside_grad(lambda y: 1 / 0)
    assert gc.get_threshold() == usual


def test_thresholds_that_the_function_sets_are_kept():
    thresholds_inside_grad(lambda y: gc.set_threshold(900, 9, 9))
    assert gc.get_threshold() == (900, 9, 9)


def test_nothing_is_put_off_while_an_earlier_tape_is_held(usual):
    held = []
    thresholds_inside_grad(held.append)
    assert thresholds_inside_grad() == usual
    held.clear()
    assert thresholds_inside_grad() != usual
