"""The examples, run as a user runs them."""

import re
import subprocess
import sys

import pytest
from matplotlib.image import imread

from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"


def test_digits_learns_and_saves_a_plot(tmp_path):
    done = subprocess.run([sys.executable, EXAMPLES / "digits.py"], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "Training: 100%" in done.stderr
    assert "Warning" not in done.stderr
    accuracy = re.search(r"Held-out accuracy: ([\d.]+)% \(\d+ of 450 digits\)", done.stdout)
    assert accuracy, done.stdout
    assert float(accuracy[1]) > 95
    assert imread(tmp_path / "digits.png")[..., :3].std() > 0.05, "the plot is blank"


def output_of(name, folder):
    """What the example prints. It must say nothing else, and save a plot."""
    done = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert imread(folder / f"{name}.png")[..., :3].std() > 0.05, "the plot is blank"
    return done.stdout


def estimates_in(output):
    """The value, the error and the truth of each fitted parameter."""
    return [tuple(map(float, row)) for row in re.findall(r"(\S+) \+- (\S+) +\(truly (\S+)\)", output)]


@pytest.mark.slow
def test_the_gaussian_process_agrees_with_scikit_learn(tmp_path):
    output = output_of("gaussian_process", tmp_path)
    differences = re.search(r"scikit-learn on the way: (\S+) in value, (\S+) in gradient", output)
    assert max(map(float, differences.groups())) < 1e-9
    assert 0.03 < float(re.search(r"noise variance: (\S+)", output)[1]) < 0.05, "the noise has variance 0.04"


def test_the_ode_fit_finds_the_parameters_within_its_errors(tmp_path):
    rows = estimates_in(output_of("fit_ode", tmp_path))
    assert len(rows) == 6
    for value, error, truth in rows:
        assert abs(value - truth) < 3 * error < 0.25 * truth


def test_the_inverse_heat_problem_recovers_the_conductivity(tmp_path):
    assert float(re.search(r"conductivity: (\S+)%", output_of("inverse_heat", tmp_path))[1]) < 3


def test_standard_errors_agree_with_the_closed_form(tmp_path):
    assert float(re.search(r"from the closed form: (\S+)", output_of("standard_errors", tmp_path))[1]) < 1e-6


@pytest.mark.slow
def test_hamiltonian_monte_carlo_finds_the_moments(tmp_path):
    output = output_of("hamiltonian_monte_carlo", tmp_path)
    rows = re.findall(r"mean (\S+) \(truly 0\), variance (\S+) \(truly (\S+)\)", output)
    assert len(rows) == 2
    for mean, variance, truth in (map(float, row) for row in rows):
        assert abs(mean) < 0.06
        assert abs(variance / truth - 1) < 0.1
    assert float(re.search(r"Accepted (\S+)%", output)[1]) > 95, "a wrong gradient would not conserve the energy"


@pytest.mark.slow
def test_the_pipe_network_gets_cheaper_and_keeps_its_pressure(tmp_path):
    output = output_of("pipe_network", tmp_path)
    start, best = map(float, re.findall(r"(\S+) million", output))
    assert best < 0.7 * start
    assert "20.000 m at the worst junction" in output
    assert float(re.search(r"from differences: (\S+)", output)[1]) < 1e-4


@pytest.mark.slow
def test_the_planets_orbit_is_found_within_its_errors(tmp_path):
    rows = estimates_in(output_of("planet_orbit", tmp_path))
    assert len(rows) == 5
    for value, error, truth in rows:
        assert abs(value - truth) < 3 * error < 0.1 * truth


@pytest.mark.slow
def test_the_cantilever_gets_stiffer_with_the_same_material(tmp_path):
    output = output_of("topology_optimisation", tmp_path)
    start, end = map(float, re.search(r"Compliance: (\S+) at the start, (\S+) after", output).groups())
    assert end < start / 5
    assert "Volume: 0.400" in output


@pytest.mark.slow
def test_the_rate_constants_are_found_within_their_errors(tmp_path):
    rows = estimates_in(output_of("stiff_kinetics", tmp_path))
    assert len(rows) == 3
    for value, error, truth in rows:
        assert abs(value - truth) < 3 * error < 0.2 * truth
