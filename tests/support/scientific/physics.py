"""Stencils, flow solvers and integrators."""

import math

import numpy as np

from tests.support.scientific.register import kernel

N = 8


@kernel((N, N), (N, N))
def jacobi(A, B):
    for _ in range(1, 6):
        B[1:-1, 1:-1] = 0.2 * (A[1:-1, 1:-1] + A[1:-1, :-2] + A[1:-1, 2:] + A[2:, 1:-1] + A[:-2, 1:-1])
        A[1:-1, 1:-1] = 0.2 * (B[1:-1, 1:-1] + B[1:-1, :-2] + B[1:-1, 2:] + B[2:, 1:-1] + B[:-2, 1:-1])
    return A, B


@kernel((N, N))
def seidel(A):
    for _ in range(5):
        for i in range(1, N - 1):
            A[i, 1:-1] += A[i - 1, :-2] + A[i - 1, 1:-1] + A[i - 1, 2:] + A[i, 2:] + A[i + 1, :-2] + A[i + 1, 2:]
            for j in range(1, N - 1):
                A[i, j] += A[i, j - 1]
                A[i, j] /= 9.0
    return A


@kernel((N, N))
def adi(u):
    v, p, q = (np.empty(u.shape, dtype=u.dtype) for _ in range(3))
    a, b = -0.4, 1.8
    for _ in range(5):
        for source, target in ((u, v), (v.T, u.T)):
            target[0, :] = target[N - 1, :] = target[:, 0] = target[:, N - 1] = 1.0
            p[1:-1, 0], q[1:-1, 0] = 0.0, target[0, 1:-1]
            for j in range(1, N - 1):
                p[1:-1, j] = -a / (a * p[1:-1, j - 1] + b)
                q[1:-1, j] = (-a * source[j, :-2] + 0.2 * source[j, 1:-1] - a * source[j, 2:] - a * q[1:-1, j - 1]) / b
            for j in range(N - 2, 0, -1):
                target[j, 1:-1] = p[1:-1, j] * target[j + 1, 1:-1] + q[1:-1, j]
    return u


@kernel((N, 7), (N, 7), (N, 7), (6,))
def fdtd(ex, ey, hz, source):
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return ex, ey, hz


@kernel((6, 6, 6))
def heat_with_counted_neighbours(u):
    new = np.zeros_like(u)
    for _ in range(4):
        for i, j, k in np.ndindex(u.shape):
            count = (i > 0) + (i < 5) + (j > 0) + (j < 5) + 2
            total = u[i, j, k - 1] + u[i, j, (k + 1) % 6]
            for di, dj in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                if 0 <= i + di < 6 and 0 <= j + dj < 6:
                    total += u[i + di, j + dj, k]
            new[i, j, k] = total / count
        u, new = new, u
    return u


@kernel((N, N))
def red_black(f):
    u, change, sweeps = np.zeros((N, N)), np.inf, 0
    while change > 1e-12 and sweeps < 1000:
        change = 0.0
        for colour in range(2):
            for i in range(1, N - 1):
                for j in range(1 + (i + colour) % 2, N - 1, 2):
                    step = 1.4 * (0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - f[i, j]) - u[i, j])
                    u[i, j] += step
                    change = max(change, abs(step))
        sweeps += 1
    return u


def v_cycle(u, f, h):
    for _ in range(4):
        u[1:-1] += 0.33 * (u[:-2] + u[2:] - 2 * u[1:-1] + h * h * f[1:-1])
    if len(u) > 3:
        r = np.zeros_like(u)
        r[1:-1] = f[1:-1] + (u[:-2] + u[2:] - 2 * u[1:-1]) / h**2
        e = v_cycle(np.zeros(len(u) // 2 + 1), r[::2], 2 * h)
        u[::2] += e
        u[1::2] += 0.5 * (e[:-1] + e[1:])
    return u


@kernel((17,))
def multigrid(f):
    u = np.zeros(17)
    for _ in range(5):
        u = v_cycle(u, f, 1 / 16)
    return u


def pressure(p, b, sweeps):
    pn = np.empty_like(p)
    for _ in range(sweeps):
        pn = p.copy()
        p[1:-1, 1:-1] = 0.25 * (pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1] - b[1:-1, 1:-1])
        p[:, -1], p[0, :], p[:, 0] = p[:, -2], p[1, :], p[:, 1]
        p[-1, :] = 0


def advance(u, v, p, b, dt, force):
    un, vn, inner = u.copy(), v.copy(), (slice(1, -1), slice(1, -1))
    b[inner] = (u[1:-1, 2:] - u[1:-1, :-2] + v[2:, 1:-1] - v[:-2, 1:-1]) / 2 - ((u[1:-1, 2:] - u[1:-1, :-2]) / 2) ** 2
    pressure(p, b, 5)
    for new, old, drop in ((u, un, p[1:-1, 2:] - p[1:-1, :-2]), (v, vn, p[2:, 1:-1] - p[:-2, 1:-1])):
        carried = un[inner] * (old[inner] - old[1:-1, :-2]) + vn[inner] * (old[inner] - old[:-2, 1:-1])
        spread = old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - 4 * old[inner]
        new[inner] = old[inner] + dt * (spread - carried - drop / 2)
    u[inner] += dt * force


@kernel(lambda rng: rng.uniform(size=N))
def cavity_flow(lid):
    u, v, p, b = (np.zeros((N, N)) for _ in range(4))
    for _ in range(10):
        advance(u, v, p, b, 0.1, 0.0)
        u[-1, :] = lid
    return u, v, p


@kernel(lambda rng: rng.uniform(0.05, 0.1, 1))
def channel_flow(force):
    u, v, p, b = np.zeros((N, N)), np.zeros((N, N)), np.ones((N, N)), np.zeros((N, N))
    difference, steps = 1, 0
    while difference > 0.001:
        un = u.copy()
        advance(u, v, p, b, 0.1, force[0])
        difference = (np.sum(u) - np.sum(un)) / np.sum(u)
        steps += 1
    return u, steps


@kernel((5, 4, 7), (6, 4, 7), (5, 4, 7))
def vertical_advection(stage, wcon, tendency):
    c, d, data = np.ndarray(stage.shape), np.ndarray(stage.shape), np.ndarray(stage.shape[:2])
    K = stage.shape[2]
    for k in range(1):
        gcv = 0.025 * (wcon[1:, :, k + 1] + wcon[:-1, :, k + 1])
        divided = 1.0 / (3 - gcv)
        c[:, :, k], d[:, :, k] = gcv * divided, tendency[:, :, k] * divided
    for k in range(1, K - 1):
        gav = -0.025 * (wcon[1:, :, k] + wcon[:-1, :, k])
        gcv = 0.025 * (wcon[1:, :, k + 1] + wcon[:-1, :, k + 1])
        d[:, :, k] = tendency[:, :, k] - gav * (stage[:, :, k - 1] - stage[:, :, k])
        divided = 1.0 / (3 - gav - gcv - c[:, :, k - 1] * gav)
        c[:, :, k] = gcv * divided
        d[:, :, k] = (d[:, :, k] - d[:, :, k - 1] * gav) * divided
    for k in range(K - 2, K - 3, -1):
        column = d[:, :, k]
        data[:] = column
    for k in range(K - 3, -1, -1):
        column = d[:, :, k] - c[:, :, k] * data[:, :]
        data[:] = column
        tendency[:, :, k] = 3 * (column - stage[:, :, k])
    return tendency


@kernel((12,))
def limited_advection(u):
    t, flux = 0.0, np.zeros(12)
    while t < 1.0:
        dt = min(0.3 / np.max(np.abs(u)), 1.0 - t)
        for i in range(12):
            left, right = u[i] - u[i - 1], u[(i + 1) % 12] - u[i]
            if left * right <= 0:
                slope = 0
            elif abs(left) < abs(right):
                slope = left
            else:
                slope = right
            flux[i] = 0.5 * (u[i] + 0.5 * slope) ** 2 if u[i] > 0 else 0.5 * u[(i + 1) % 12] ** 2
        u = u - dt * (flux - np.roll(flux, 1))
        t += dt
    return u


SHIFTS = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
SOLID = np.add.outer(np.arange(6), np.arange(6)) == 3


@kernel(lambda rng: rng.uniform(1, 2, (6, 6, 5)))
def lattice_boltzmann(F):
    for _ in range(5):
        for i, cx, cy in zip(np.arange(5), SHIFTS[:, 0], SHIFTS[:, 1], strict=True):
            F[:, :, i] = np.roll(np.roll(F[:, :, i], cx, axis=1), cy, axis=0)
        bounced = F[SOLID, :][:, [0, 3, 4, 1, 2]]
        density = np.sum(F, 2)
        ux, equilibrium = np.sum(F * SHIFTS[:, 0], 2) / density, np.zeros(F.shape)
        for i in range(5):
            equilibrium[:, :, i] = density * 0.2 * (1 + 3 * SHIFTS[i, 0] * ux)
        F += -(F - equilibrium) / 0.9
        F[SOLID, :] = bounced
    return F


def accelerations(position, mass):
    dx, dy, dz = (position[:, k : k + 1].T - position[:, k : k + 1] for k in range(3))
    cubed = dx**2 + dy**2 + dz**2 + 0.01
    cubed[cubed > 0] = cubed[cubed > 0] ** (-1.5)
    return np.hstack(((dx * cubed) @ mass, (dy * cubed) @ mass, (dz * cubed) @ mass))


@kernel((6, 3), (6, 3), lambda rng: rng.uniform(size=(6, 1)))
def leapfrog(position, velocity, mass):
    acceleration, energy = accelerations(position, mass), np.ndarray(11, dtype=np.float64)
    energy[0] = 0
    for i in range(10):
        velocity += acceleration * 0.005
        position += velocity * 0.01
        acceleration = accelerations(position, mass)
        velocity += acceleration * 0.005
        energy[i + 1] = 0.5 * np.sum(mass * velocity**2)
    return position, energy


@kernel(lambda rng: rng.uniform(0, 4, (N, 3)))
def pair_forces(x):
    forces, energy = np.zeros_like(x), 0
    for i in range(N - 1):
        for j in range(i + 1, N):
            d = x[i] - x[j]
            d -= 4 * np.round(d / 4)
            r2 = np.dot(d, d)
            if r2 > 4:
                continue
            energy += math.exp(-r2)
            forces[i] += 2 * d * math.exp(-r2)
            forces[j] -= 2 * d * math.exp(-r2)
    return energy, forces


@kernel(lambda rng: rng.uniform(0, N, 20), (20,))
def particle_in_cell(x, v):
    for _ in range(4):
        density = np.zeros(N)
        for p in range(len(x)):
            cell = int(x[p])
            density[cell] += 1 - (x[p] - cell)
            density[(cell + 1) % N] += x[p] - cell
        field = np.cumsum(density - density.mean())
        v += 0.1 * field[np.floor(x).astype(int)]
        x = np.mod(x + 0.1 * v, N)
    return x, v


TABLEAU = np.array([[0, 0, 0, 0], [0.5, 0, 0, 0], [0, 0.75, 0, 0], [2 / 9, 1 / 3, 4 / 9, 0]])
ERRORS = np.array([-5 / 72, 1 / 12, 1 / 9, -1 / 8])


def predators(y, rates):
    return np.array([rates[0] * y[0] - y[0] * y[1], y[0] * y[1] - rates[1] * y[1]])


@kernel(lambda rng: rng.uniform(1, 2, 2), lambda rng: rng.uniform(1, 2, 2))
def adaptive_runge_kutta(y, rates):
    t, h, k = 0, 0.1, np.zeros((4, 2))
    while t < 2:
        if t + h > 2:
            h = 2 - t
        for i in range(4):
            k[i] = predators(y + h * sum(TABLEAU[i, j] * k[j] for j in range(i)), rates)
        error = np.linalg.norm(h * ERRORS @ k)
        if error <= 1e-4:
            t, y = t + h, y + h * (TABLEAU[3] @ k)
        h *= min(2, max(0.2, 0.9 * (1e-4 / error) ** (1 / 3)))
    return y


@kernel(lambda rng: rng.uniform(1, 2, 2), lambda rng: rng.uniform(1, 2, 2))
def implicit_euler(y, rates):
    path, times = np.zeros((9, 2)), np.linspace(0, 1, 9)
    path[0] = y
    for n, t in enumerate(times[:-1]):
        h, z = times[n + 1] - t, path[n]
        for _ in range(50):
            jacobian = np.array([[rates[0] - z[1], -z[0]], [z[1], z[0] - rates[1]]])
            step = np.linalg.solve(np.eye(2) - h * jacobian, z - path[n] - h * predators(z, rates))
            z = z - step
            if np.abs(step).max() < 1e-13:
                break
        else:
            raise RuntimeError(f"no convergence at {t}")
        path[n + 1] = z
    return path


@kernel(lambda rng: rng.uniform(0.5, 0.9, 2))
def bouncing_ball(parameters):
    height, speed, bounces = parameters[0], 0, 0
    while bounces < 4:
        speed -= 0.098
        height += 0.01 * speed
        if height < 0 and speed < 0:
            height, speed = -height, -parameters[1] * speed
            bounces += 1
    return height, speed


@kernel((5,), (5,))
def mandelbrot(x, y):
    C = 0.5 * (x + y[:, None] * 1j)
    Z, count = np.zeros(C.shape, dtype=np.complex128), np.zeros(C.shape, dtype=np.int64)
    for n in range(6):
        inside = np.less(abs(Z), 2.0)
        count[inside] = n
        Z[inside] = Z[inside] ** 2 + C[inside]
    return abs(Z), count


@kernel((5,), (5,))
def escape_times(x, y):
    image = np.zeros((5, 5))
    for i in range(5):
        for j in range(5):
            z, c, n = 0, complex(x[i], y[j]), 0
            while abs(z) <= 2 and n < 10:
                z, n = z * z + c, n + 1
            image[i, j] = n + 1 - math.log(math.log2(abs(z))) if abs(z) > 2 else z.real
    return image


@kernel((16,))
def split_step(potential):
    psi, k = np.exp(-(np.linspace(-3, 3, 16) ** 2)), np.fft.fftfreq(16)
    for _ in range(8):
        psi = np.fft.ifft(np.exp(-1j * k**2) * np.fft.fft(psi * np.exp(-0.1j * (potential + abs(psi) ** 2))))
    return np.abs(psi) ** 2
