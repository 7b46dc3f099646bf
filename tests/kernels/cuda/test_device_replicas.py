"""`DataParallel` on two ranks whose models are on the device."""

import numpy as np

import numtape as nt
from asv_benchmarks.replicas import launch
from tests.support.models import bits
from tests.support.paths import SCRIPTS

PROGRAMS = SCRIPTS / "rank_programs.py"


def test_ranks_stay_equal_and_agree_with_the_cpu(tmp_path):
    job = launch(2, "-W", "error", PROGRAMS, tmp_path, "on_a_gpu")
    assert (job.returncode, job.stderr) == (0, ""), job.stderr
    first, second = (nt.load(tmp_path / rank)["on_a_gpu"] for rank in "01")

    assert first["cuda devices"] == second["cuda devices"] == ["cuda:0"]
    assert bits(first["cuda"]) == bits(second["cuda"])
    for name, expected in first["cpu"].items():
        np.testing.assert_allclose(first["cuda"][name], expected, atol=1e-12)
