"""Regress the progression of diabetes on ten measurements, with standard errors from the Hessian.

The inverse Hessian of a negative log likelihood estimates the covariance of any model's parameters. For
this model, a linear one with normal errors, there is a closed form to compare it with.
"""

import argparse
import math

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize
from sklearn.datasets import load_diabetes

import numtape as nt


def negative_log_likelihood(params, design, outcomes):
    """The parameters are the coefficients, and then the logarithm of the errors' standard deviation."""
    coefficients, sigma = params[:-1], math.exp(params[-1])
    total = 0.0
    for i in range(len(outcomes)):
        z = (outcomes[i] - design[i] @ coefficients) / sigma
        total += 0.5 * z**2 + math.log(sigma * math.sqrt(2 * math.pi))
    return total


def closed_form(design, outcomes):
    """The standard errors of least squares. Maximum likelihood divides the squared residuals by their count."""
    residuals = outcomes - design @ np.linalg.lstsq(design, outcomes)[0]
    return np.sqrt(np.mean(residuals**2) * np.diag(np.linalg.inv(design.T @ design)))


def plot(names, estimates, errors):
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color="grey", linewidth=1)
    axes.errorbar(estimates, names, xerr=1.96 * errors, fmt="o", capsize=3)
    axes.invert_yaxis()
    axes.set(title="Progression of diabetes, with 95% intervals", xlabel="effect of one standard deviation")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="standard_errors.png", help="where to save the plot (default: %(default)s)")
    path = parser.parse_args().plot

    data = load_diabetes()
    names, outcomes = ["intercept", *data.feature_names], data.target
    design = np.column_stack([np.ones(len(outcomes)), data.data / data.data.std(axis=0)])

    objective = nt.jit(nt.value_and_grad(negative_log_likelihood))
    hessian = nt.jit(nt.hessian(negative_log_likelihood))
    start = np.r_[outcomes.mean(), np.zeros(len(names) - 1), np.log(outcomes.std())]
    fit = minimize(objective, start, args=(design, outcomes), jac=True, hess=hessian, method="trust-exact")
    if not fit.success:
        raise SystemExit(fit.message)
    estimates, errors = fit.x[:-1], np.sqrt(np.diag(np.linalg.inv(hessian(fit.x, design, outcomes))))[:-1]

    expected = closed_form(design, outcomes)
    print(f"{'':>9} {'estimate':>9} {'error':>9} {'closed form':>12}")
    for row in zip(names, estimates, errors, expected, strict=True):
        print("{:>9} {:9.3f} {:9.4f} {:12.4f}".format(*row))
    print(f"Largest relative difference from the closed form: {np.max(np.abs(errors / expected - 1)):.1e}")
    plot(names[1:], estimates[1:], errors[1:]).savefig(path, dpi=120)
    print(f"Saved the plot as {path}")


if __name__ == "__main__":
    main()
