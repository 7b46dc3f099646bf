"""Find the stiffest cantilever that a given amount of material can make, by differentiating through `spsolve`.

The stiffness matrix is assembled as in any finite element code, from triplets that repeat. No sensitivity is written by
hand: the gradient passes through the solve, the boundary conditions, the assembly and the filter.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from scipy.optimize import brentq
from scipy.sparse.linalg import spsolve

import numtape as nt

WIDTH, HEIGHT = 64, 32
#: The share of the rectangle that may be filled.
VOLUME = 0.4
POISSON = 0.3
#: Stiffness goes as this power of the density, which makes half-filled elements a poor buy.
PENALTY = 3
STEPS = 50


def element_stiffness():
    """Of a unit square in plane stress, by Gauss's rule."""
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    elasticity = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]]) / (1 - POISSON**2)
    stiffness = np.zeros((8, 8))
    for point in corners / np.sqrt(3):
        by_x, by_y = (corners * (1 + corners * point)[:, ::-1] / 2).T
        strain = np.array([np.kron(by_x, [1, 0]), np.kron(by_y, [0, 1]), np.kron(by_y, [1, 0]) + np.kron(by_x, [0, 1])])
        stiffness += strain.T @ elasticity @ strain / 4
    return stiffness


def smoothing(n):
    weights = sparse.diags_array([1.0, 2.0, 1.0], offsets=[-1, 0, 1], shape=(n, n))
    return weights / weights.sum(axis=1)[:, None]


ELEMENT = element_stiffness()
#: Without it, the best design is a chequerboard.
FILTER = sparse.kron(smoothing(WIDTH), smoothing(HEIGHT), format="csr")

NODES = np.arange((WIDTH + 1) * (HEIGHT + 1)).reshape(WIDTH + 1, HEIGHT + 1)
CORNERS = np.stack([NODES[:-1, :-1], NODES[1:, :-1], NODES[1:, 1:], NODES[:-1, 1:]], axis=-1)
UNKNOWNS = (2 * CORNERS[..., None] + [0, 1]).reshape(-1, 8)
ROWS, COLUMNS = np.repeat(UNKNOWNS, 8, axis=1).ravel(), np.tile(UNKNOWNS, 8).ravel()
#: The left edge is clamped, and a weight hangs from the middle of the right one.
FREE = np.arange(2 * (HEIGHT + 1), 2 * NODES.size)
FORCE = np.where(np.isin(FREE, 2 * NODES[-1, HEIGHT // 2] + 1), -1.0, 0.0)


def compliance(design):
    """The work that the weight does."""
    moduli = 1e-6 + (FILTER @ design) ** PENALTY
    stiffness = sparse.coo_array((np.outer(moduli, ELEMENT).ravel(), (ROWS, COLUMNS))).tocsc()
    return FORCE @ spsolve(stiffness[FREE][:, FREE], FORCE)


def improved(design, gradient):
    """The method of optimality criteria moves material to where it gains most, at the price that keeps the volume."""

    def at(log_price):
        wanted = design * np.sqrt(np.maximum(-gradient, 0) / np.exp(log_price))
        return np.clip(wanted, np.maximum(design - 0.2, 0), np.minimum(design + 0.2, 1))

    return at(brentq(lambda log_price: at(log_price).mean() - VOLUME, -30, 30))


def plot(design, history):
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    shape, progress = figure.subplots(1, 2, width_ratios=[2, 1])
    shape.imshow((FILTER @ design).reshape(WIDTH, HEIGHT).T, cmap="gray_r", origin="lower")
    shape.set(title="Clamped on the left, loaded on the right", xticks=[], yticks=[])
    progress.plot(history)
    progress.set(xlabel="step", ylabel="compliance", ylim=0)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="topology_optimisation.png", help="where to save the plot")
    path = parser.parse_args().plot

    step = nt.jit(nt.value_and_grad(compliance))
    design, history = np.full(WIDTH * HEIGHT, VOLUME), []
    for _ in range(STEPS):
        value, gradient = step(design)
        history.append(value)
        design = improved(design, gradient)

    print(f"Compliance: {history[0]:.1f} at the start, {compliance(design):.1f} after {STEPS} steps")
    print(f"Volume: {design.mean():.3f} of the rectangle")
    plot(design, history).savefig(path, dpi=120)
    print(f"Saved the plot as {path}")


if __name__ == "__main__":
    main()
