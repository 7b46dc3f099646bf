"""The examples, run as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_digits_learns_and_saves_a_plot(tmp_path):
    done = subprocess.run([sys.executable, EXAMPLES / "digits.py"], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "Training: 100%" in done.stderr
    assert "Warning" not in done.stderr
    accuracy = re.search(r"Held-out accuracy: ([\d.]+)% \(\d+ of 450 digits\)", done.stdout)
    assert accuracy, done.stdout
    assert float(accuracy[1]) > 95
    assert imread(tmp_path / "digits.png")[..., :3].std() > 0.05, "the plot is blank"
