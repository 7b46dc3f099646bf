"""Dense and sparse linear algebra, written as loops."""

import math

import numpy as np

from tests.support.scientific.register import kernel, positive_definite

N = 9


@kernel(positive_definite(N))
def lu(A):
    for i in range(A.shape[0]):
        for j in range(i):
            A[i, j] -= A[i, :j] @ A[:j, j]
            A[i, j] /= A[j, j]
        for j in range(i, A.shape[0]):
            A[i, j] -= A[i, :i] @ A[:i, j]
    return A


@kernel(positive_definite(N), (N,))
def ludcmp(A, b):
    x, y = np.zeros_like(b), np.zeros_like(b)
    lu(A)
    for i in range(A.shape[0]):
        y[i] = b[i] - A[i, :i] @ y[:i]
    for i in range(A.shape[0] - 1, -1, -1):
        x[i] = (y[i] - A[i, i + 1 :] @ x[i + 1 :]) / A[i, i]
    return x, y


@kernel(positive_definite(N))
def cholesky(A):
    A[0, 0] = np.sqrt(A[0, 0])
    for i in range(1, A.shape[0]):
        for j in range(i):
            A[i, j] -= np.dot(A[i, :j], A[j, :j])
            A[i, j] /= A[j, j]
        A[i, i] -= np.dot(A[i, :i], A[i, :i])
        A[i, i] = np.sqrt(A[i, i])
    return A


@kernel(positive_definite(N))
def cholesky_by_generators(A):
    n = len(A)
    L = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            s = sum(L[i][k] * L[j][k] for k in range(j))
            L[i][j] = math.sqrt(A[i][i] - s) if i == j else (A[i][j] - s) / L[j][j]
    return L


@kernel((N + 2, N))
def gram_schmidt(A):
    Q, R = np.zeros_like(A), np.zeros((A.shape[1], A.shape[1]), dtype=A.dtype)
    for k in range(A.shape[1]):
        R[k, k] = np.sqrt(np.dot(A[:, k], A[:, k]))
        Q[:, k] = A[:, k] / R[k, k]
        for j in range(k + 1, A.shape[1]):
            R[k, j] = np.dot(Q[:, k], A[:, j])
            A[:, j] -= Q[:, k] * R[k, j]
    return Q, R


@kernel((N + 2, N))
def householder(A):
    m, n = A.shape
    R, Q = A.copy(), np.eye(m)
    for k in range(n):
        v = R[k:, k].copy()
        v[0] += np.sign(v[0]) * np.linalg.norm(v)
        v /= np.linalg.norm(v)
        R[k:, k:] -= 2.0 * np.outer(v, v @ R[k:, k:])
        Q[:, k:] -= 2.0 * np.outer(Q[:, k:] @ v, v)
    return Q, R


@kernel((N, N))
def givens(A):
    for j in range(N):
        for i in range(N - 1, j, -1):
            r = np.hypot(A[i - 1, j], A[i, j])
            c, s = A[i - 1, j] / r, A[i, j] / r
            A[i - 1 : i + 1, j:] = np.array([[c, s], [-s, c]]) @ A[i - 1 : i + 1, j:]
    return A


@kernel(lambda rng: rng.uniform(0, 0.1, N))
def durbin(r):
    y = np.empty_like(r)
    alpha, beta, y[0] = -r[0], 1.0, -r[0]
    for k in range(1, r.shape[0]):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


@kernel((N, N), (N, 7), (N, 7))
def syr2k(C, A, B):
    for i in range(A.shape[0]):
        C[i, : i + 1] *= 1.2
        for k in range(A.shape[1]):
            C[i, : i + 1] += A[: i + 1, k] * 1.5 * B[i, k] + B[: i + 1, k] * 1.5 * A[i, k]
    return C


@kernel((N, N), (N, 7))
def trmm(A, B):
    for i in range(B.shape[0]):
        for j in range(B.shape[1]):
            B[i, j] += np.dot(A[i + 1 :, i], B[i + 1 :, j])
    B *= 1.5
    return B


@kernel((N, 7), (N, N), (N, 7))
def symm(C, A, B):
    temp = np.empty((C.shape[1],), dtype=C.dtype)
    C *= 1.2
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[:i, j] += 1.5 * B[i, j] * A[i, :i]
            temp[j] = B[:i, j] @ A[i, :i]
        C[i, :] += 1.5 * B[i, :] * A[i, i] + 1.5 * temp
    return C


@kernel((12, N))
def correlation(data):
    deviation = np.std(data, axis=0)
    deviation[deviation <= 0.1] = 1.0
    data -= np.mean(data, axis=0)
    data /= np.sqrt(12.0) * deviation
    corr = np.eye(N, dtype=data.dtype)
    for i in range(N - 1):
        corr[i + 1 : N, i] = corr[i, i + 1 : N] = data[:, i] @ data[:, i + 1 : N]
    return corr


@kernel((5, 4, 6), (6, 6))
def doitgen(A, C):
    for r in range(5):
        for q in range(4):
            A[r, q, :] = np.reshape(np.reshape(A[r, q], (1, 6)) @ C, (6,))
    return A


@kernel((N, N), (N,))
def pivoted_elimination(A, b):
    n = len(b)
    for k in range(n - 1):
        p = np.argmax(np.abs(A[k:, k])) + k
        if A[p, k] == 0:
            raise np.linalg.LinAlgError("singular")
        if p != k:
            A[[k, p]] = A[[p, k]]
            b[k], b[p] = b[p], b[k]
        for i in range(k + 1, n):
            factor = A[i, k] / A[k, k]
            A[i, k:] -= factor * A[k, k:]
            b[i] -= factor * b[k]
    x = np.zeros(n)
    for i in reversed(range(n)):
        x[i] = (b[i] - np.dot(A[i, i + 1 :], x[i + 1 :])) / A[i, i]
    return x


@kernel((N, N))
def determinant(A):
    order, sign = np.arange(N), 1
    for k in range(N):
        p = max(range(k, N), key=lambda r: abs(A[r, k]))
        if p != k:
            A[k], A[p] = A[p].copy(), A[k].copy()
            order[[k, p]] = order[[p, k]]
            sign = -sign
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])
    return sign * np.prod(np.diag(A)), A[np.argsort(order)]


@kernel((N, N))
def gauss_jordan(A):
    M = np.hstack([A + 5 * np.eye(N), np.eye(N)])
    for i in range(N):
        M[i] = M[i] / M[i, i]
        for j in range(N):
            if j == i:
                continue
            M[j] = M[j] - M[j, i] * M[i]
    return M[:, N:]


@kernel((N,), (N,), (N,), (N,))
def thomas(a, b, c, d):
    b = b + 6
    for i in range(1, N):
        w = a[i] / b[i - 1]
        b[i] -= w * c[i - 1]
        d[i] -= w * d[i - 1]
    x = b
    x[-1] = d[-1] / b[-1]
    for i in range(N - 2, -1, -1):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


@kernel(positive_definite(N), (N,))
def conjugate_gradients(A, b):
    A = A + A.T
    x = np.zeros_like(b)
    r = b - A @ x
    p, old = r.copy(), r @ r
    for _ in range(10 * len(b)):
        Ap = A @ p
        alpha = old / (p @ Ap)
        x += alpha * p
        r -= alpha * Ap
        new = r @ r
        if np.sqrt(new) < 1e-12:
            break
        p, old = r + (new / old) * p, new
    return x


@kernel(positive_definite(N), (N,))
def arnoldi(A, b):
    Q, H = np.zeros((N, 7)), np.zeros((7, 6))
    Q[:, 0] = b / np.linalg.norm(b)
    for k in range(1, 7):
        v = A @ Q[:, k - 1]
        H[:k, k - 1] = Q[:, :k].T @ v
        v = v - Q[:, :k] @ H[:k, k - 1]
        H[k, k - 1] = np.linalg.norm(v, 2)
        if H[k, k - 1] > 1e-12:
            Q[:, k] = v / H[k, k - 1]
        else:
            return Q, H
    return Q, H


@kernel(positive_definite(N), (N,))
def gauss_seidel(A, b):
    x = np.zeros(N)
    for _ in range(500):
        before = x.copy()
        for i in range(N):
            x[i] = (b[i] - sum(A[i, j] * x[j] for j in range(N) if j != i)) / A[i, i]
        if np.allclose(x, before, rtol=0, atol=1e-13):
            return x
    raise RuntimeError("no convergence")


@kernel(lambda rng: rng.uniform(size=(N, N)))
def power_iteration(A):
    v, previous = np.ones(N), None
    while True:
        w = A @ v
        value = np.linalg.norm(w)
        v = w / value
        if previous is not None and abs(value - previous) < 1e-14:
            break
        previous = value
    return value, v


@kernel(positive_definite(5))
def jacobi_eigenvalues(A):
    A = A + A.T
    while np.sum(np.triu(A, 1) ** 2) > 1e-20:
        p, q = np.unravel_index(np.argmax(np.abs(np.triu(A, 1))), A.shape)
        angle = 0.5 * math.atan2(2 * A[p, q], A[q, q] - A[p, p])
        J = np.eye(5)
        J[p, p] = J[q, q] = math.cos(angle)
        J[p, q], J[q, p] = math.sin(angle), -math.sin(angle)
        A = J.T @ A @ J
    return np.sort(np.diag(A))


ROWS = np.array([0, 3, 3, 7, 8, 12, 15, 16, 20, 22], dtype=np.uint32)
COLUMNS = (np.arange(22, dtype=np.uint32) * 7) % N


@kernel((22,), (N,), given=(ROWS, COLUMNS))
def spmv(values, x, rows, columns):
    y = np.empty(rows.size - 1, values.dtype)
    for i in range(rows.size - 1):
        y[i] = values[rows[i] : rows[i + 1]] @ x[columns[rows[i] : rows[i + 1]]]
    return y


@kernel((22,), (N, 4), given=(ROWS.astype(np.int32), COLUMNS.astype(np.int32)))
def spmm(values, X, rows, columns):
    Y = np.zeros((N, 4))
    for i, (start, end) in enumerate(zip(rows[:-1], rows[1:], strict=True)):  # noqa: RUF007
        total = np.zeros(4)
        for k in range(start, end):
            total += values[k] * X[columns[k]]
        Y[i] = total
    return Y


@kernel((22,), (N,), given=(ROWS.astype(np.int64), COLUMNS.astype(np.int64)))
def transposed_spmv(values, x, rows, columns):
    y = np.zeros(N)
    for i in range(N):
        entries = slice(rows[i], rows[i + 1])
        np.add.at(y, columns[entries], values[entries] * x[i])
    return y


@kernel((22,), (N,), given=(ROWS.astype(np.int64), COLUMNS.astype(np.int64)))
def sparse_substitution(values, x, starts, rows):
    for j in range(N):
        x[j] /= 2
        x[rows[starts[j] : starts[j + 1]]] -= values[starts[j] : starts[j + 1]] * x[j]
    return x


@kernel(positive_definite(N), (N,))
def gmres(A, b):
    Q, H = np.zeros((N, 7)), np.zeros((7, 6))
    Q[:, 0] = b / np.linalg.norm(b)
    for k in range(6):
        v = A @ Q[:, k]
        for j in range(k + 1):
            H[j, k] = np.vdot(Q[:, j], v)
            v -= H[j, k] * Q[:, j]
        H[k + 1, k] = np.linalg.norm(v)
        Q[:, k + 1] = v / H[k + 1, k]
        e = np.zeros(k + 2)
        e[0] = np.linalg.norm(b)
        y = np.linalg.lstsq(H[: k + 2, : k + 1], e, rcond=None)[0]
        x = Q[:, : k + 1] @ y
        if np.linalg.norm(A @ x - b) < 0.02:
            break
    return x


@kernel((N, N))
def hessenberg(A):
    for k in range(N - 2):
        v = A[k + 1 :, k].reshape(-1, 1) + np.linalg.norm(A[k + 1 :, k]) * np.eye(N - k - 1, 1)
        P = np.eye(N)
        P[k + 1 :, k + 1 :] = np.identity(N - k - 1) - 2 * (v @ v.T) / np.sum(v**2)
        A = P @ A @ P
    return A


ELEMENTS = [(i, (i + 1) % N, (i + 4) % N) for i in range(N)] * 2


@kernel((N, 2))
def assembly(points):
    K = np.zeros((N, N))
    for element in ELEMENTS:
        corners = points[list(element)]
        edges = np.roll(corners, 1, axis=0) - np.roll(corners, -1, axis=0)
        area = 0.5 * abs(edges[0, 0] * edges[1, 1] - edges[0, 1] * edges[1, 0])
        K[np.ix_(element, element)] += edges @ edges.T / (1 + 4 * area)
    return K


@kernel((6, 6))
def contour_integral(H):
    P = np.zeros((6, 6), dtype=np.complex128)
    for z in 0.1j + np.exp(1j * np.arange(8)) * np.linspace(0.5, 1.5, 8):
        T = np.zeros((6, 6), dtype=np.complex128)
        for n in range(5):
            T += np.power(z, 2 - n) * (H + n * np.eye(6))
        X = np.linalg.inv(T)
        if abs(z) < 1.0:
            X = -X
        P += X
    return P.real, P.imag


@kernel((16,))
def radix_two_fft(x):
    a, j = x.astype(complex), 0
    for i in range(1, 16):
        bit = 8
        while j & bit:
            j ^= bit
            bit >>= 1
        j ^= bit
        if i < j:
            a[i], a[j] = a[j], a[i]
    size = 2
    while size <= 16:
        for start in range(0, 16, size):
            w = 1
            for k in range(start, start + size // 2):
                u, v = a[k], a[k + size // 2] * w
                a[k], a[k + size // 2] = u + v, u - v
                w *= np.exp(-2j * np.pi / size)
        size *= 2
    return np.abs(a)
