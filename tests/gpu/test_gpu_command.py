import subprocess
import sys
from pathlib import Path

from device_tools import simulated_only


@simulated_only
def test_the_timings_run_at_tiny_sizes():
    command = [sys.executable, "-m", "tools.gpu", "--no-tests", "--only", "cross_entropy"]
    table = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout
    assert table.count(" ms |") == 2 and "| softmax |" in table
