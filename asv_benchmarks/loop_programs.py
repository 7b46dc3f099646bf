"""The four programs of programs.py that have loops, written with numtape's loop constructs."""

import numpy as np

import numtape as nt


def lorenz96(x, forcing, steps=1000):
    def rate(s):
        return (np.roll(s, -1) - np.roll(s, 2)) * np.roll(s, 1) - s + forcing

    def step(_, x, dt=0.002):
        k1 = rate(x)
        k2 = rate(x + 0.5 * dt * k1)
        k3 = rate(x + 0.5 * dt * k2)
        k4 = rate(x + dt * k3)
        return x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    return np.sum(nt.fori_loop(0, steps, step, x) ** 2)


def heat(initial, kappa, steps=100, checkpoint=False):
    def step(_, u):
        u[1:-1, 1:-1] += kappa * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1])
        return u

    return np.sum(nt.fori_loop(0, steps, step, initial, checkpoint) ** 2)


def kalman(transition, sensor, observations):
    def step(carry, y):
        state, cov, total = carry
        state = transition @ state
        cov = transition @ cov @ transition.T + 0.1 * np.eye(4)
        residual = y - sensor @ state
        innovation = sensor @ cov @ sensor.T + 0.5 * np.eye(2)
        gain = np.linalg.solve(innovation, sensor @ cov).T
        total = total + residual @ np.linalg.solve(innovation, residual) + np.linalg.slogdet(innovation)[1]
        return (state + gain @ residual, cov - gain @ sensor @ cov, total), None

    (_, _, total), _ = nt.scan(step, (np.zeros(4), np.eye(4), 0.0), observations)
    return 0.5 * total


def garch(theta, returns):
    def step(variance, previous_return):
        variance = theta[0] + theta[1] * previous_return**2 + theta[2] * variance
        return variance, variance

    variance = np.concatenate([np.ones(1), nt.scan(step, 1.0, returns[:-1])[1]])
    return 0.5 * np.sum(np.log(variance) + returns**2 / variance)
