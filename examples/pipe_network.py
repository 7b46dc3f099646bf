"""Choose the diameters of a branched water main, by differentiating through the `fluids` package as it is installed.

`fluids` is scalar Python, with `math` and `if`, and knows nothing of numtape. Wide pipes cost more to lay, and narrow
ones need a stronger pump. SciPy finds the cheapest design that leaves enough pressure at every junction.
"""

import argparse

import fluids
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import approx_fprime, minimize

import numtape as nt

#: The pump is at junction 0. Pipe `k` runs from junction `FEEDS[k]` to junction `k + 1`.
FEEDS = 0, 1, 2, 3, 1, 5, 2, 3
PLACES = 100.0 * np.array([[0, 0], [6, 0], [12, 1], [17, 0], [23, 2], [8, 5], [14, 7], [13, -5], [20, -4]])  # m
HEIGHTS = np.array([0.0, 2, 5, 6, 12, 9, 16, 1, 4])  # m
DEMANDS = np.array([0.0, 8, 6, 5, 12, 4, 9, 15, 3]) / 1000  # m^3/s
DENSITY, VISCOSITY, ROUGHNESS = 998.0, 1.0e-3, 1.5e-4
LEAST_HEAD = 20.0  # m
#: In thousands: a metre of pipe that is a metre wide, and a kilowatt for the life of the pump.
PIPE_PRICE, POWER_PRICE = 1.5, 12.0

LENGTHS = np.linalg.norm(PLACES[1:] - PLACES[list(FEEDS)], axis=1)
FLOWS = DEMANDS.copy()
for pipe in reversed(range(len(FEEDS))):
    FLOWS[FEEDS[pipe]] += FLOWS[pipe + 1]


def head_loss(diameter, length, flow):
    speed = flow / (np.pi / 4 * diameter**2)
    reynolds = fluids.Reynolds(V=speed, D=diameter, rho=DENSITY, mu=VISCOSITY)
    friction = fluids.friction_factor(Re=reynolds, eD=ROUGHNESS / diameter)
    resistance = fluids.K_from_f(friction, L=length, D=diameter) + fluids.entrance_sharp()
    return fluids.head_from_K(resistance, V=speed)


def spare_heads(design):
    """What each junction has beyond the least head. A design is the logarithms of the diameters and the pump's head."""
    *diameters, pump = np.exp(design)
    heads = [pump]
    for k, diameter in enumerate(diameters):
        heads.append(heads[FEEDS[k]] - head_loss(diameter, LENGTHS[k], FLOWS[k + 1]))
    return np.array(heads[1:]) - HEIGHTS[1:] - LEAST_HEAD


def cost(design):
    """In millions."""
    diameters, pump = np.exp(design[:-1]), np.exp(design[-1])
    kilowatts = fluids.P_from_head(pump, DENSITY) * FLOWS[0] / 1000
    return (PIPE_PRICE * np.sum(LENGTHS * diameters**1.3) + POWER_PRICE * kilowatts) / 1000


def plot(diameters):
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "m", "ylabel": "m", "aspect": 1, "title": "The cheapest diameters"})
    for k, diameter in enumerate(diameters):
        ends = PLACES[[FEEDS[k], k + 1]]
        axes.plot(*ends.T, color="C0", linewidth=50 * diameter, solid_capstyle="round")
        axes.text(*ends.mean(axis=0), f"{1000 * diameter:.0f} mm", ha="center", va="center", backgroundcolor="white")
    axes.plot(*PLACES[0], "s", color="C1", markersize=16)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="pipe_network.png", help="where to save the plot (default: %(default)s)")
    path = parser.parse_args().plot

    start = np.log([*[0.25] * len(FEEDS), 45.0])
    slopes = nt.jit(nt.jacobian(spare_heads))
    enough_pressure = {"type": "ineq", "fun": spare_heads, "jac": slopes}
    best = minimize(nt.jit(nt.value_and_grad(cost)), start, jac=True, constraints=enough_pressure, tol=1e-10)
    if not best.success:
        raise SystemExit(best.message)

    print(f"Cost: {cost(start):.3f} million at the start, {best.fun:.3f} million after {best.nit} steps")
    lowest = LEAST_HEAD + spare_heads(best.x).min()
    print(f"Head: {np.exp(best.x[-1]):.1f} m at the pump, and {lowest:.3f} m at the worst junction")
    print(f"Jacobian's distance from differences: {abs(slopes(best.x) - approx_fprime(best.x, spare_heads)).max():.1e}")
    plot(np.exp(best.x[:-1])).savefig(path, dpi=120)
    print(f"Saved the plot as {path}")


if __name__ == "__main__":
    main()
