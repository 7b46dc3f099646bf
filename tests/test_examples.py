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


def test_the_gaussian_process_agrees_with_scikit_learn(tmp_path):
    script = EXAMPLES / "gaussian_process.py"
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "")
    differences = re.search(r"scikit-learn on the way: (\S+) in value, (\S+) in gradient", done.stdout)
    assert max(map(float, differences.groups())) < 1e-9
    assert 0.03 < float(re.search(r"noise variance: (\S+)", done.stdout)[1]) < 0.05, "the noise has variance 0.04"
    assert imread(tmp_path / "gaussian_process.png")[..., :3].std() > 0.05, "the plot is blank"
