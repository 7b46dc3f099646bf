"""Fit the Lotka-Volterra equations to noisy counts of prey and predators, with scipy.optimize.minimize.

The Runge-Kutta integrator is a plain Python loop. It is compiled, and differentiated through all its steps.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

import numtape as nt

NAMES = "birth", "predation", "death", "conversion", "first prey", "first predators"
TRUTH = np.array([0.55, 0.028, 0.8, 0.024, 33.0, 6.0])
GUESS = np.array([0.7, 0.04, 0.7, 0.03, 25.0, 8.0])
YEARS, STEPS_A_YEAR, NOISE = 20, 20, 0.1


def rates(y, p):
    return np.array([y[0] * (p[0] - p[1] * y[1]), y[1] * (p[3] * y[0] - p[2])])


def simulate(p):
    """Both populations at each step."""
    h, steps = 1 / STEPS_A_YEAR, YEARS * STEPS_A_YEAR
    path = np.zeros((steps + 1, 2))
    path[0] = p[4:]
    for i in range(steps):
        y = path[i]
        k1 = rates(y, p)
        k2 = rates(y + h / 2 * k1, p)
        k3 = rates(y + h / 2 * k2, p)
        k4 = rates(y + h * k3, p)
        path[i + 1] = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return path


def misfit(log_p, counts):
    """The negative log likelihood, up to a constant. Fitting logarithms keeps the parameters positive."""
    yearly = simulate(np.exp(log_p))[::STEPS_A_YEAR]
    return 0.5 * np.sum((np.log(yearly / counts) / NOISE) ** 2)


def observe(rng):
    """Yearly counts with log-normal noise, from SciPy's integrator instead of the one above."""
    exact = solve_ivp(lambda t, y: rates(y, TRUTH), (0, YEARS), TRUTH[4:], t_eval=range(YEARS + 1), rtol=1e-10).y.T
    return exact * np.exp(NOISE * rng.normal(size=exact.shape))


def plot(counts, fitted):
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "year", "ylabel": "population", "title": "A Lotka-Volterra fit"})
    times = np.linspace(0, YEARS, YEARS * STEPS_A_YEAR + 1)
    for k, name in enumerate(["prey", "predators"]):
        axes.plot(counts[:, k], "o", color=f"C{k}", label=f"{name}, counted")
        axes.plot(times, simulate(GUESS)[:, k], ":", color=f"C{k}", alpha=0.6, label=f"{name}, first guess")
        axes.plot(times, simulate(fitted)[:, k], color=f"C{k}", label=f"{name}, fitted")
    figure.legend(loc="outside right center")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="fit_ode.png", help="where to save the plot (default: %(default)s)")
    path = parser.parse_args().plot

    counts = observe(np.random.default_rng(0))
    fit = minimize(nt.jit(nt.value_and_grad(misfit)), np.log(GUESS), args=(counts,), jac=True, method="L-BFGS-B")
    if not fit.success:
        raise SystemExit(fit.message)
    errors = np.sqrt(np.diag(np.linalg.inv(nt.jit(nt.hessian(misfit))(fit.x, counts))))

    print(f"Converged after {fit.nfev} evaluations")
    for name, value, error, truth in zip(NAMES, np.exp(fit.x), errors, TRUTH, strict=True):
        print(f"{name:>16}: {value:7.4g} +- {value * error:<7.2g} (truly {truth:g})")
    plot(counts, np.exp(fit.x)).savefig(path, dpi=120)
    print(f"Saved the plot as {path}")


if __name__ == "__main__":
    main()
