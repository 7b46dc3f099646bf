"""Move labelled points so that a vote among the k nearest classifies queries better.

The search is written as a library would write it: its loop carries ten arrays, for whoever wants them.
This loss wants two. The compiled loop keeps just those, and its reverse computes just two adjoints:
that of the distances, and that of the points, which it scatter-adds where the search gathered.
"""

from typing import NamedTuple

import numpy as np

import numtape as nt

K = 5


class Search(NamedTuple):
    # For each query, its k nearest candidates so far.
    distance: np.ndarray
    label: np.ndarray
    index: np.ndarray
    offset: np.ndarray
    # For each query, about all its candidates.
    total: np.ndarray
    farthest: np.ndarray
    density: np.ndarray
    drift: np.ndarray
    # For each point, from the queries that looked at it.
    visits: np.ndarray
    pull: np.ndarray


def search(points, labels, queries, candidates):
    """Query `q` looks at the points `candidates[:, q]`, as a spatial index would propose them."""

    def visit(found, index):
        offset = points[index] - queries
        distance = np.sum(offset**2, axis=1)
        is_worst = np.arange(K) == np.argmax(found.distance, axis=1)[:, None]
        replaced = is_worst & (distance[:, None] < found.distance)
        np.add.at(found.visits, index, 1)
        np.add.at(found.pull, index, offset)
        return found._replace(
            distance=np.where(replaced, distance[:, None], found.distance),
            label=np.where(replaced, labels[index][:, None], found.label),
            index=np.where(replaced, index[:, None], found.index),
            offset=np.where(replaced[..., None], offset[:, None], found.offset),
            total=found.total + distance,
            farthest=np.maximum(found.farthest, distance),
            density=found.density + np.exp(-distance),
            drift=found.drift + offset,
        ), None

    n, dimensions = queries.shape
    nearest = np.full((n, K), np.inf), *np.zeros((2, n, K), int), np.zeros((n, K, dimensions))
    overall = *np.zeros((3, n)), np.zeros(queries.shape), np.zeros(len(points), int), np.zeros(points.shape)
    return nt.scan(visit, Search(*nearest, *overall), candidates)[0]


def loss(points, labels, queries, answers, candidates, search=search):
    """The mean share of the vote that goes to a wrong label. Nearer points have more say."""
    found = search(points, labels, queries, candidates)
    say = 1 / (0.1 + found.distance)
    return np.mean(np.sum(say * (found.label != answers[:, None]), axis=1) / np.sum(say, axis=1))


def problem(points=200, queries=1000, candidates=40):
    """Points with random labels, and queries whose label says which octant they lie in."""
    rng = np.random.default_rng(0)
    places = rng.normal(size=(queries, 3))
    proposed = rng.permuted(np.tile(np.arange(points), (queries, 1)), axis=1)[:, :candidates].T.copy()
    return rng.normal(size=(points, 3)), rng.integers(8, size=points), places, (places > 0) @ [1, 2, 4], proposed


def main():
    points, *data = problem()
    written = nt.trace(loss, points, *data, optimize=False).loops()[0]
    forward, reverse = nt.trace(nt.value_and_grad(loss), points, *data).loops()
    print(f"Carries: {written.num_carries} written, {forward.num_carries} compiled, {reverse.num_carries} in reverse")

    step = nt.jit(nt.value_and_grad(loss))
    for iteration in range(301):
        value, gradient = step(points, *data)
        points -= 30 * gradient
        if iteration % 100 == 0:
            print(f"Step {iteration:3}: {value:.1%} of the vote is wrong")


if __name__ == "__main__":
    main()
