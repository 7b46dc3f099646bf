import os
import subprocess
import sys
from pathlib import Path

from tests.support.cuda.harness import simulated_only

CASES = Path(__file__).with_name("driver_cases.py")
PLUGIN = "tests.support.cuda.stand_in_driver"


@simulated_only
def test_the_code_for_a_real_card_runs_over_a_stand_in_driver():
    path = os.pathsep.join(sys.path)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", PLUGIN, CASES]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "PYTHONPATH": path}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
