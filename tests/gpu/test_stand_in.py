import os
import subprocess
import sys
from pathlib import Path

from device_tools import simulated_only

HERE = Path(__file__).parent


@simulated_only
def test_the_code_for_a_real_card_runs_over_a_stand_in_driver():
    path = os.pathsep.join([str(HERE), *sys.path])
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "stand_in_driver", HERE / "driver_cases.py"]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "PYTHONPATH": path}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
