"""Arrays whose lengths are known only at run time give on a device what they give on the CPU."""

import numpy as np
import pytest

import numtape as nt
from tests.support.cuda.harness import CARD_SIZED, STRICT, check, through_the_host

X, STARTS = np.cos(np.arange(70.0) ** 2), np.array([0, 3, 3, 4, 45, 70])


def groups(x, starts):
    state = 0.1
    for g in range(len(starts) - 1):
        group = x[starts[g] : starts[g + 1]] * state
        state = np.sin(state + np.sum(np.exp(group[:, None] - group[::-1])) / 999)
    return state


def gathers_in_groups(x, starts):
    total, places = 0.0, (abs(x) * 9).astype(int)
    for g in range(len(starts) - 1):
        total += np.sum(np.cumsum(x[places[starts[g] : starts[g + 1]]]) ** 2)
    return total


def selections(x, starts):
    y = x.copy()
    y[x > 0.2] = np.exp(x[x > 0.2])
    return np.sum(y[(abs(x[: starts[4]]) * 69).astype(int)] ** 2) + np.max(y[starts[1] :: 3]) + np.sum(x[x > 9])


def products(x, starts):
    rows = x.reshape(10, 7)[: starts[3], : starts[1]]
    return np.sum(np.linalg.eigvalsh(rows.T @ rows) ** 2)


@through_the_host
@pytest.mark.not_compiled
@pytest.mark.parametrize("device", [STRICT, CARD_SIZED])
@pytest.mark.parametrize("f", [groups, gathers_in_groups, selections, products])
def test_values_and_gradients(f, device):
    check(nt.jit(nt.value_and_grad(f)), X, STARTS, device=device)


def test_the_kernels_of_short_lengths_compile():
    check(nt.jit(groups), X, STARTS)


def test_a_result_and_an_argument_have_any_length():
    f = nt.jit(lambda x: x[x > 0] * np.sum(x), dynamic=True)
    for n in (9, 20):
        check(f, X[:n], reference=lambda x: x[x > 0] * np.sum(x))
