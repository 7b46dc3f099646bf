"""Recover the conductivity along a rod from a few thermometers: an inverse problem for the heat equation.

One end is heated, and the other is held at zero. The solver is an explicit scheme that updates its array in
place. One compiled call gives the misfit and its gradient by the conductivity of every cell.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import numtape as nt

CELLS, READINGS, STEPS_A_READING, SENSOR_SPACING = 60, 50, 100, 5
DURATION, NOISE, SMOOTHING = 0.2, 0.002, 100.0

#: The scheme is stable while `RATE * conductivity` is at most 1/2.
RATE = DURATION / (READINGS * STEPS_A_READING) * CELLS**2
LIMITS = 0.1, 0.5 / RATE


def simulate(conductivity):
    """The temperature at every node, at the time of each reading."""
    u = np.zeros(CELLS + 1)
    u[0] = 1.0
    history = np.zeros((READINGS, CELLS + 1))
    for reading in range(READINGS):
        for _ in range(STEPS_A_READING):
            flux = conductivity * (u[1:] - u[:-1])
            u[1:-1] += RATE * (flux[1:] - flux[:-1])
        history[reading] = u
    return history


def thermometers(history):
    return history[:, SENSOR_SPACING:-1:SENSOR_SPACING]


def misfit(log_conductivity, measured):
    """Half the squared residuals, and a penalty on roughness, without which the noise would be fitted too."""
    residuals = (thermometers(simulate(np.exp(log_conductivity))) - measured) / NOISE
    return 0.5 * np.sum(residuals**2) + SMOOTHING * np.sum(np.diff(log_conductivity) ** 2)


def plot(x, truth, found, measured):
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    times = np.linspace(0, DURATION, READINGS + 1)[1:]
    left.plot(times, measured, ".", color="C1", markersize=3)
    left.plot(times, thermometers(simulate(found)), color="C0", linewidth=1)
    left.set(title="Readings (dots) and the fit (lines)", xlabel="time", ylabel="temperature")
    right.plot(x, truth, "k--", label="true")
    right.plot(x, found, label="recovered")
    right.plot(
        np.arange(SENSOR_SPACING, CELLS, SENSOR_SPACING) / CELLS, np.zeros(len(measured.T)), "^", label="sensors"
    )
    right.set(title="Conductivity", xlabel="position along the rod")
    right.legend()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="inverse_heat.png", help="where to save the plot (default: %(default)s)")
    path = parser.parse_args().plot

    x = (np.arange(CELLS) + 0.5) / CELLS
    truth = 1.5 + np.exp(-(((x - 0.25) / 0.12) ** 2)) - np.exp(-(((x - 0.6) / 0.1) ** 2))
    exact = thermometers(simulate(truth))
    measured = exact + NOISE * np.random.default_rng(0).normal(size=exact.shape)

    objective, bounds = nt.jit(nt.value_and_grad(misfit)), [np.log(LIMITS)] * CELLS
    fit = minimize(objective, np.zeros(CELLS), args=(measured,), jac=True, method="L-BFGS-B", bounds=bounds)
    if not fit.success:
        raise SystemExit(fit.message)

    found = np.exp(fit.x)
    print(f"Converged after {fit.nfev} evaluations, each of {READINGS * STEPS_A_READING} time steps and their adjoints")
    print(f"Error of the conductivity: {np.linalg.norm(found - truth) / np.linalg.norm(truth):.1%}")
    plot(x, truth, found, measured).savefig(path, dpi=120)
    print(f"Saved the plot as {path}")


if __name__ == "__main__":
    main()
