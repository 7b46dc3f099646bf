"""Fit a planet's orbit to the velocities of its star, around a Numba function that solves Kepler's equation.

The solver becomes a native op of the compiled gradient. Its derivative is that of the equation, so the number of
Newton steps plays no part in it.
"""

import argparse

import numba
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import numtape as nt

NAMES = ("period in days", "amplitude in m/s", "eccentricity", "periastron angle", "time of periastron")
TRUTH, GUESS = np.array([23.0, 40.0, 0.6, 1.0, 5.0]), np.array([22.8, 30.0, 0.3, 0.5, 4.0])
NOISE = 2.0


@numba.njit
def solve_kepler(mean_anomalies, eccentricity):
    """For each mean anomaly `m`, the `x` with `x - eccentricity * sin(x) == m`."""
    solutions = np.empty_like(mean_anomalies)
    for i, m in enumerate(mean_anomalies):
        x, step = m + 0.85 * eccentricity * np.sign(np.sin(m)), 1.0
        while abs(step) > 1e-12:
            step = (x - eccentricity * np.sin(x) - m) / (1 - eccentricity * np.cos(x))
            x -= step
        solutions[i] = x
    return solutions


@nt.custom_vjp
def eccentric_anomaly(mean_anomalies, eccentricity):
    return nt.callback(solve_kepler, mean_anomalies, eccentricity, like=mean_anomalies)


def forward(mean_anomalies, eccentricity):
    x = eccentric_anomaly(mean_anomalies, eccentricity)
    return x, (x, eccentricity)


def backward(residuals, cotangent):
    x, eccentricity = residuals
    by_anomaly = cotangent / (1 - eccentricity * np.cos(x))
    return by_anomaly, np.sum(by_anomaly * np.sin(x))


eccentric_anomaly.defvjp(forward, backward)


def velocity(orbit, times):
    period, amplitude, eccentricity, angle, start = orbit
    x = eccentric_anomaly(2 * np.pi * (times - start) / period, eccentricity)
    true_anomaly = np.arctan2(np.sqrt(1 - eccentricity**2) * np.sin(x), np.cos(x) - eccentricity)
    return amplitude * (np.cos(true_anomaly + angle) + eccentricity * np.cos(angle))


def misfit(orbit, times, measured):
    return 0.5 * np.sum(((velocity(orbit, times) - measured) / NOISE) ** 2)


def plot(orbit, times, measured):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, period = figure.subplots(), orbit[0]
    cycle = np.linspace(0, period, 400)
    axes.errorbar(times % period, measured, NOISE, fmt=".", label="Measured")
    axes.plot(cycle, velocity(orbit, cycle), label="Fitted")
    axes.set(title="The star's velocity over one orbit", xlabel="Days", ylabel="m/s")
    axes.legend()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="planet_orbit.png", help="where to save it (default: %(default)s)")
    path = parser.parse_args().plot

    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, 120, 150))
    measured = velocity(TRUTH, times) + NOISE * random.normal(size=len(times))
    bounds = [(1, None), (0, None), (0, 0.95), (None, None), (None, None)]
    orbit = minimize(nt.jit(nt.value_and_grad(misfit)), GUESS, (times, measured), jac=True, bounds=bounds).x
    errors = np.sqrt(np.diag(np.linalg.inv(nt.jit(nt.jacobian(nt.grad(misfit)))(orbit, times, measured))))
    for name, value, error, truth in zip(NAMES, orbit, errors, TRUTH, strict=True):
        print(f"{name:20}{value:8.3f} +- {error:.3f}  (truly {truth})")
    plot(orbit, times, measured).savefig(path, dpi=120)
    print(f"Saved the plot as {path}")


if __name__ == "__main__":
    main()
