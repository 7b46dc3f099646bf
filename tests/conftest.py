import functools
import os

import pytest

from numtape import optimize
from numtape.ir import verify


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Tests start from an empty cache of their own, unless the caller names one."""
    with pytest.MonkeyPatch.context() as patch:
        if "NUMTAPE_CACHE_DIR" not in os.environ:
            patch.setenv("NUMTAPE_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(scope="session", autouse=True)
def verified_passes():
    """Every graph is verified before and after every pass."""

    def verified(run):
        @functools.wraps(run)
        def checked(graph):
            verify(graph)
            result = run(graph)
            verify(result)
            return result

        return checked

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(optimize, "PASSES", [verified(run) for run in optimize.PASSES])
        yield
