import subprocess
import sys

from tests.support.cuda.harness import simulated_only
from tests.support.paths import ROOT


@simulated_only
def test_the_timings_run_at_tiny_sizes():
    command = [sys.executable, "-m", "tools.gpu", "--no-tests", "--only", "cross_entropy"]
    table = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert table.count(" ms |") == 2 and "| softmax |" in table
