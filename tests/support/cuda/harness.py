"""Runs one function on the CPU and on a device, and compares."""

import os

import numpy as np
import pytest

import numtape as nt
from numtape.tracing.containers import flatten

IS_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"

#: Without a GPU, "cuda" is Numba's simulator. These are `strict_device.Strict`, with blocks of 4 and of 256 threads.
STRICT, CARD_SIZED = ("cuda:1", "cuda:2") if IS_SIMULATED else ("cuda:0", "cuda:0")

simulated_only = pytest.mark.skipif(not IS_SIMULATED, reason="it uses a simulated device")
through_the_host = pytest.mark.filterwarnings("ignore:.* has no CUDA kernel:RuntimeWarning")
modes = pytest.mark.parametrize("mode", [pytest.param(lambda f: f, id="eager"), pytest.param(nt.jit, id="jit")])

#: The kernels to compile, and the launches of the current test.
GENERATED = {}
LAUNCHED = []


def on(device, *arrays):
    return [nt.tensor(x, device=device) if isinstance(x, np.ndarray) else x for x in arrays]


def assert_alike(found, expected, ulps=256):
    """Sums round in another order, so the tolerance goes with the largest element."""
    (found, structure), (expected, wanted) = flatten(found), flatten(expected)
    assert structure == wanted
    for ours, theirs in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
        if theirs.dtype.kind in "fc":
            size = np.max(np.abs(theirs), initial=1, where=np.isfinite(theirs))
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=ulps * np.finfo(theirs.dtype).eps * size, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def check(f, *args, device=STRICT, reference=None, ulps=256):
    """`f` gives on the device what it gives on the CPU, and leaves it there."""
    found = f(*on(device, *args))
    assert_alike(found, (reference or f)(*on("cpu", *args)), ulps)
    assert {leaf.device for leaf in flatten(found)[0] if isinstance(leaf, nt.Tensor)} == {
        nt.tensor(0, device=device).device
    }
    return found
