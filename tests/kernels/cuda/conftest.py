"""These tests run on a GPU, or with NUMBA_ENABLE_CUDASIM=1 in simulators. `make test-cuda` does the second."""

import sys

import pytest

from numtape.runtime import devices
from numtape.runtime.cuda import compiled, device
from tests.support.cuda.harness import CARD_SIZED, GENERATED, IS_SIMULATED, LAUNCHED, STRICT


def pytest_collection_modifyitems(items):
    """The kernels are compiled last, when the other tests have generated them."""
    items.sort(key=lambda item: item.path.name == "test_ptx.py")


@pytest.fixture(scope="session", autouse=True)
def cards():
    """Opens the devices, and takes note of what they launch."""

    def noting(launcher):
        def noted(kernel, blocks, threads):
            launch = launcher(kernel, blocks, threads)
            return lambda *args: (LAUNCHED.append((kernel, blocks, threads)), launch(*args))

        return noted

    with pytest.MonkeyPatch.context() as patch:
        if IS_SIMULATED:
            from numtape_kernels.cuda.geometry import Geometry
            from tests.support.cuda.strict_device import Strict

            others = {1: Strict(1), 2: Strict(2, Geometry(), has_blas=True)}
            open_device = device.open_device
            patch.setattr(device, "open_device", lambda number: others.get(number) or open_device(number))
            sys.setswitchinterval(1e-5)  # Numba's simulator waits for its threads by spinning
        for name in dict.fromkeys(["cuda:0", STRICT, CARD_SIZED]):
            card = devices.opened(name).card
            patch.setattr(card, "launcher", noting(card.launcher))
        yield


@pytest.fixture(autouse=True)
def notes(request):
    LAUNCHED.clear()
    compiled._announced.clear()
    yield
    # Compiling takes ten times as long as simulating.
    if not request.node.get_closest_marker("not_compiled"):
        GENERATED.update(dict.fromkeys(kernel for kernel, _, _ in LAUNCHED))
