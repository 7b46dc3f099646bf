"""Values, gradients, text and DOT have the same bytes in every process."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.paths import SCRIPTS

SCRIPT = SCRIPTS / "fingerprints.py"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Gives the digests from a new process. All share one kernel cache, which starts empty."""
    cache = tmp_path_factory.mktemp("cache")

    def run(seed, threads, blas_threads, **circumstances):
        settings = {
            "PYTHONHASHSEED": seed,
            "NUMTAPE_NUM_THREADS": threads,
            "OPENBLAS_NUM_THREADS": blas_threads,
            "NUMTAPE_CACHE_DIR": cache,
        }
        done = subprocess.run(
            [sys.executable, SCRIPT, json.dumps(circumstances)],
            env=os.environ | {name: str(value) for name, value in settings.items()},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return {(program, what): x for program, found in json.loads(done.stdout).items() for what, x in found.items()}

    return run


@pytest.fixture(scope="module")
def reference(run):
    """From a cold cache and a first call."""
    return run(seed=0, threads=1, blas_threads=1)


def differences(found, reference):
    return [key for key in found if found[key] != reference[key]]


@pytest.mark.parametrize(
    "circumstances",
    [
        {"seed": 1, "threads": 2, "blas_threads": 2, "offset": 8},
        {"seed": 2, "threads": 3, "blas_threads": 1, "offset": 1},
        {"seed": 3, "threads": 8, "blas_threads": 2, "offset": 24, "is_crowded": True},
    ],
    ids=["2 threads", "3 threads, misaligned", "8 threads, crowded"],
)
def test_the_same_bytes(run, reference, circumstances):
    found = run(**circumstances)
    assert found.keys() == reference.keys()
    assert differences(found, reference) == []


def test_the_control_notices_another_order_of_summation(run, reference):
    found = run(seed=0, threads=1, blas_threads=1, is_control=True)
    changed = {what for _, what in differences(found, reference)}
    assert {"backward", "eager gradient", "jit gradient"} <= changed
    assert not changed & {"tape", "text", "dot", "marked dot"}
