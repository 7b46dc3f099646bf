"""Sample a banana-shaped density by Hamiltonian Monte Carlo, written wholly in Numba around a numtape gradient.

The sampler takes half a million gradients, and never returns to Python between them. The density is a
bent normal one, so its moments are known.
"""

import argparse

import numba
import numpy as np
from matplotlib.figure import Figure

import numtape as nt

WIDTH, BEND = 1.5, 0.4


def energy(point):
    """The negative log density: x is normal, and so is the distance of y from a parabola."""
    x, y = point[0], point[1]
    return 0.5 * (x / WIDTH) ** 2 + 0.5 * (y - BEND * (x**2 - WIDTH**2)) ** 2


energy_and_gradient = nt.jit(nt.value_and_grad(energy)).compile(np.zeros(2))


@numba.njit
def leapfrog(point, momentum, gradient, step, count):
    for _ in range(count):
        momentum = momentum - 0.5 * step * gradient
        point = point + step * momentum
        potential, gradient = energy_and_gradient(point)
        momentum = momentum - 0.5 * step * gradient
    return point, momentum, potential, gradient


@numba.njit
def sample(point, count, rng):
    """The draws, and the share of proposals that were accepted."""
    draws, accepted = np.empty((count, len(point))), 0
    potential, gradient = energy_and_gradient(point)
    for number in range(count):
        momentum = rng.standard_normal(len(point))
        proposal, final, new_potential, new_gradient = leapfrog(point, momentum, gradient, rng.uniform(0.05, 0.25), 25)
        if np.log(rng.random()) < potential - new_potential + 0.5 * np.sum(momentum**2 - final**2):
            point, potential, gradient = proposal, new_potential, new_gradient
            accepted += 1
        for axis, value in enumerate(point):
            draws[number, axis] = value
    return draws, accepted / count


def plot(draws):
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.subplots()
    grid = np.meshgrid(np.linspace(-5.5, 5.5, 200), np.linspace(-4.5, 10, 200))
    axes.plot(*draws[::4].T, ".", markersize=2, alpha=0.4)
    axes.contour(*grid, energy(grid), levels=[0.5, 2, 4.5], colors="black", linewidths=1)
    axes.set(title="Draws, and contours of the density", xlabel="x", ylabel="y", xlim=(-5.5, 5.5), ylim=(-4.5, 10))
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="hamiltonian_monte_carlo.png", help="where to save it (default: %(default)s)")
    path = parser.parse_args().plot

    draws, acceptance = sample(np.zeros(2), 20_000, np.random.default_rng(0))
    print(f"Accepted {acceptance:.1%} of {len(draws)} proposals")
    for name, values, variance in zip("xy", draws.T, (WIDTH**2, 1 + 2 * BEND**2 * WIDTH**4), strict=True):
        print(f"{name}: mean {values.mean():.3f} (truly 0), variance {values.var():.3f} (truly {variance:.3f})")
    plot(draws).savefig(path, dpi=120)
    print(f"Saved the plot as {path}")


if __name__ == "__main__":
    main()
