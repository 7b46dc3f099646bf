"""Fit the three rate constants of Robertson's reaction through `solve_ivp`, and give their standard errors.

The constants span nine decades, which makes the equations stiff. The model is SciPy code as it stands. numtape gives
`least_squares` its Jacobian, and then the exact Hessian for the errors.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import numtape as nt

REACTIONS = ("A -> B", "2 B -> B + C", "B + C -> A + C")
TRUTH, GUESS = np.array([0.04, 3e7, 1e4]), np.array([0.1, 1e7, 3e3])
TIMES = np.logspace(-4, 5, 37)
#: The standard deviation of a measurement of each species. B is scarce.
NOISE = np.array([[0.02], [1e-6], [0.02]])


def rates(t, y, k):
    a, b, c = y
    first, second, third = k[0] * a, k[1] * b**2, k[2] * b * c
    return [third - first, first - second - third, second]


def concentrations(log_k, times):
    solution = solve_ivp(
        rates, (0, times[-1]), [1, 0, 0], "Radau", t_eval=times, args=(np.exp(log_k),), rtol=1e-8, atol=1e-12
    )
    return solution.y


def residuals(log_k, measured):
    return np.ravel((concentrations(log_k, TIMES) - measured) / NOISE)


def misfit(log_k, measured):
    return 0.5 * np.sum(residuals(log_k, measured) ** 2)


def plot(log_k, measured):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, times = figure.subplots(), np.geomspace(TIMES[0], TIMES[-1], 300)
    species = zip(("A", "10,000 B", "C"), (1, 1e4, 1), concentrations(log_k, times), measured, strict=True)
    for label, scale, fitted, points in species:
        (line,) = axes.plot(times, scale * fitted, label=label)
        axes.plot(TIMES, scale * points, ".", color=line.get_color())
    axes.set(title="Robertson's reaction, measured and fitted", xlabel="Seconds", ylabel="Concentration", xscale="log")
    axes.legend()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="stiff_kinetics.png", help="where to save it (default: %(default)s)")
    path = parser.parse_args().plot

    exact = concentrations(np.log(TRUTH), TIMES)
    measured = exact + NOISE * np.random.default_rng(0).normal(size=exact.shape)
    log_k = least_squares(nt.jit(residuals), np.log(GUESS), nt.jit(nt.jacobian(residuals)), args=(measured,)).x
    relative_errors = np.sqrt(np.diag(np.linalg.inv(nt.jit(nt.hessian(misfit))(log_k, measured))))
    for name, k, error, truth in zip(REACTIONS, np.exp(log_k), relative_errors, TRUTH, strict=True):
        print(f"{name:16}{k:10.4g} +- {k * error:<9.2g}(truly {truth:g})")
    plot(log_k, measured).savefig(path, dpi=120)
    print(f"Saved the plot as {path}")


if __name__ == "__main__":
    main()
