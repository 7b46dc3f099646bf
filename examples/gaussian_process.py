"""Fit the hyperparameters of a Gaussian process by its marginal likelihood.

The likelihood is plain NumPy and SciPy. scikit-learn, whose gradient was derived on paper, checks the result.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import numtape as nt

NAMES = ["signal variance", "length scale", "noise variance"]


def covariance(theta, left, right):
    """`theta` holds the logarithms of the hyperparameters."""
    return np.exp(theta[0] - 0.5 * ((left[:, None] - right) / np.exp(theta[1])) ** 2)


def factorized(theta, x):
    return cho_factor(covariance(theta, x, x) + np.exp(theta[2]) * np.eye(len(x)), lower=True)


def negative_log_likelihood(theta, x, y):
    factor = factorized(theta, x)
    return 0.5 * y @ cho_solve(factor, y) + np.sum(np.log(np.diag(factor[0]))) + 0.5 * len(x) * np.log(2 * np.pi)


objective = nt.jit(nt.value_and_grad(negative_log_likelihood))


def predict(theta, x, y, grid):
    """The mean and the standard deviation of the function, without the noise."""
    cross = covariance(theta, x, grid)
    weights = cho_solve(factorized(theta, x), cross)
    return y @ weights, np.sqrt(np.exp(theta[0]) - np.sum(cross * weights, axis=0))


def compare_with_scikit_learn(points, x, y):
    """The largest differences in the log likelihood and in its gradient."""
    kernel = ConstantKernel() * RBF() + WhiteKernel()
    model = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(x[:, None], y)
    differences = []
    for theta in points:
        pairs = zip(objective(theta, x, y), model.log_marginal_likelihood(theta, eval_gradient=True), strict=True)
        differences.append([np.max(np.abs(ours + theirs)) for ours, theirs in pairs])
    return np.max(differences, axis=0)


def truth(x):
    return np.sin(2 * x) + 0.3 * x


def plot(path_taken, x, y):
    """The fit, beside the optimizer's progress."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    fit, progress = figure.subplots(1, 2, width_ratios=[2, 1])
    grid = np.linspace(-1, 11, 400)
    mean, deviation = predict(path_taken[-1], x, y, grid)
    fit.fill_between(grid, mean - 2 * deviation, mean + 2 * deviation, alpha=0.25, label="two standard deviations")
    fit.plot(grid, mean, label="posterior mean")
    fit.plot(grid, truth(grid), "k--", linewidth=1, label="truth")
    fit.plot(x, y, "k.", markersize=4, label="observations")
    fit.set(title="The fitted process", xlabel="x", ylabel="y")
    fit.legend(loc="upper left")
    progress.semilogy(np.exp(path_taken), ".-", label=NAMES)
    progress.set(title="Hyperparameters", xlabel="L-BFGS iteration", xticks=range(0, len(path_taken), 2))
    progress.legend()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="gaussian_process.png", help="where to save the plot (default: %(default)s)")
    path = parser.parse_args().plot

    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(0, 4, 60), rng.uniform(6, 10, 60)])
    y = truth(x) + 0.2 * rng.normal(size=len(x))

    path_taken = [np.zeros(3)]
    result = minimize(objective, path_taken[0], (x, y), "L-BFGS-B", jac=True, callback=path_taken.append)
    for name, value in zip(NAMES, np.exp(result.x), strict=True):
        print(f"{name}: {value:.4f}")
    print(f"Log marginal likelihood: {-result.fun:.4f}, after {result.nit} iterations")
    in_value, in_gradient = compare_with_scikit_learn(path_taken, x, y)
    print(f"Largest difference from scikit-learn on the way: {in_value:.1e} in value, {in_gradient:.1e} in gradient")
    plot(path_taken, x, y).savefig(path, dpi=120)
    print(f"Saved the plot as {path}")


if __name__ == "__main__":
    main()
