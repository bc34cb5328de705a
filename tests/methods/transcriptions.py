"""Each method as its paper prints it: one process, dense arrays, no differences on the wire.

A function takes the problem, the draws and the run's settings, and returns the output after T rounds.
"""

import numpy as np

from tests.methods.reference import top

T, K = 25, 4


def zeros(f):
    return np.zeros(f.d), np.zeros((f.n, f.d))


def gd(f, chance, step, momentum=0.0, nesterov=False):
    x, m = np.zeros((2, f.d))
    for _ in range(T):
        g = f.gradients(x).mean(axis=0)
        m = momentum * m + g
        x = x - step * (g + momentum * m if nesterov else m)
    return x


def adam(f, chance, step):
    x, m, v = np.zeros((3, f.d))
    for t in range(1, T + 1):
        g = f.gradients(x).mean(axis=0)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        x = x - step * (1 - (t - 1) / T) * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return x


def algorithm_1(f, step, threshold, budget, rounds, feedback=True, present=lambda t: slice(None)):
    """Safe-EF with Top-K both ways. Returns the feasible iterates and the last one."""
    (x, e), w, feasible = zeros(f), np.zeros(f.d), []
    for t in range(rounds):
        (g, grad_g), those = f.of_class(x, +1), present(t)
        if g[those].mean() - budget <= threshold:
            feasible.append(x)
            h = f.of_class(x, -1)[1] + f.l2 * x
        else:
            h = grad_g
        v = top(e + h, K)[those]
        if feedback:
            e[those] += h[those] - v
        w = w - step * v.mean(axis=0)
        x = x + top(w - x, K)
    return feasible, x


def fedsgm(f, step, threshold, budget, rounds, local_steps):
    """Algorithm 1 with local steps along the branch that the server chose. Returns the feasible iterates."""
    (x, e), w, feasible = zeros(f), np.zeros(f.d), []
    for _ in range(rounds):
        passed, y = f.of_class(x, +1)[0].mean() - budget <= threshold, x
        feasible += [x] if passed else []
        for _ in range(local_steps):
            y = y - step * (f.of_class(y, -1)[1] + f.l2 * y if passed else f.of_class(y, +1)[1])
        v = top(corrected := e + (x - y) / step, K)
        e, w = corrected - v, w - step * v.mean(axis=0)
        x = x + top(w - x, K)
    return feasible


def primal_dual(f, step, dual_step, threshold, budget, rounds):
    (x, e), w, multiplier = zeros(f), np.zeros(f.d), 0.0
    for _ in range(rounds):
        g, grad_g = f.of_class(x, +1)
        multiplier = max(0, multiplier + dual_step * (g.mean() - budget - threshold))
        v = top(corrected := e + f.of_class(x, -1)[1] + f.l2 * x + multiplier * grad_g, K)
        e, w = corrected - v, w - step * v.mean(axis=0)
        x = x + top(w - x, K)
    return x


def ef14(f, chance, step, participants=None):
    x, e = zeros(f)
    for t in range(T):
        present = chance.present(participants or f.n, t)
        corrected = (e + f.gradients(x))[present]
        v = top(corrected, K)
        x, e[present] = x - step * v.mean(axis=0), corrected - v
    return x


def clag(f, chance, step, zeta):
    (x, g), old, skipped = zeros(f), 0, 0
    for _ in range(T):
        x = x - step * g.mean(axis=0)
        new = f.gradients(x)
        sending = np.square(new - g).sum(axis=1) > zeta * np.square(new - old).sum(axis=1)
        g, old, skipped = g + sending[:, None] * top(new - g, K), new, skipped + np.sum(~sending)
    assert 0.2 < skipped / (T * f.n) < 0.8
    return x


def marina_p(f, chance, step, p):
    x, w = zeros(f)
    for t in range(T):
        move = -step * f.gradients(w).mean(axis=0)
        x = x + move
        w = np.tile(x, (f.n, 1)) if chance.coin(p, t) else w + chance.down(np.tile(move, (f.n, 1)), t, exchange=2)
    return x


def vr_diana(f, chance, step, alpha, p, batch):
    (x, h), w = zeros(f), np.zeros(f.d)
    for t in range(T):
        rows = chance.minibatches(f.shards, batch, t)
        g = f.on_rows(x, rows) - f.on_rows(w, rows) + f.gradients(w)
        m = chance.rand(g - h, K, t)
        x, h, w = x - step * (h + m).mean(axis=0), h + alpha * m, x if chance.coin(p, t) else w
    return x


def ef21(f, chance, step, eta=1.0, participants=None):
    """With η < 1, EF21-SGDM."""
    (x, g), v = zeros(f), 0
    for t in range(T):
        x = x - step * g.mean(axis=0)
        present = chance.present(participants or f.n, t)[:, None]
        v = v + present * eta * (f.gradients(x) - v)
        g = g + present * top(v - g, K)
    return x


def econtrol(f, chance, step, eta):
    x, e = zeros(f)
    h = f.gradients(x)
    for _ in range(T):
        g = f.gradients(x)
        delta = top(eta * e + g - h, K)
        e = e + g - h - delta
        x = x - step * (h + delta).mean(axis=0)
        h = h + delta
    return x


def diana(f, chance, step, alpha=0.0, start=None, participants=None, downlink=False):
    """With α = 0, DCGD and its fixed shifts. With `downlink`, EF21-P + DIANA."""
    (x, h), w = zeros(f), np.zeros(f.d)
    h = h if start is None else f.gradients(start(f))
    for t in range(T):
        present = chance.present(participants or f.n, t)
        m = present[:, None] * chance.rand(f.gradients(w) - h, K, t, exchange=2 if participants else 1)
        x = x - step * (h.mean(axis=0) + m[present].mean(axis=0))
        w = w + top(x - w, K) if downlink else x
        h = h + alpha * m
    return w


def ef21_p(f, chance, step):
    x, w = np.zeros((2, f.d))
    for _ in range(T):
        x = x - step * f.gradients(w).mean(axis=0)
        w = w + top(x - w, K)
    return w


def rand_diana(f, chance, step, p, participants=None):
    (x, h), first = zeros(f), 2 if participants else 1
    for t in range(T):
        present = chance.present(participants or f.n, t)
        g, refresh = f.gradients(x), (chance.coins(p, t, toss=first) & present)[:, None]
        m = np.where(refresh, chance.rand(g - h, K, t, first + 1, derived=True), chance.rand(g - h, K, t, first))
        x = x - step * (h.mean(axis=0) + m[present].mean(axis=0))
        h = np.where(refresh, g, h)
    return x


def gdci(f, chance, step, eta, alpha=0.0):
    """With α > 0, VR-GDCI."""
    x, h = zeros(f)
    for t in range(T):
        d = chance.rand(x - step * f.gradients(x) - h, K, t)
        x = (1 - eta) * x + eta * (h + d).mean(axis=0)
        h = h + alpha * d
    return x


def marina(f, chance, step, p):
    x = np.zeros(f.d)
    g = f.gradients(x).mean(axis=0)
    for t in range(T):
        old, x = x, x - step * g
        change = chance.rand(f.gradients(x) - f.gradients(old), K, t, exchange=2)
        g = f.gradients(x).mean(axis=0) if chance.coin(p, t) else g + change.mean(axis=0)
    return x


def dasha(f, chance, step, a):
    x = np.zeros(f.d)
    g = f.gradients(x)
    for t in range(T):
        old, x = f.gradients(x), x - step * g.mean(axis=0)
        g = g + chance.rand(f.gradients(x) - old - a * (g - old), K, t, exchange=2)
    return x


def adiana(f, chance, step, alpha, p, theta1):
    (y, h), (z, w), theta2 = zeros(f), np.zeros((2, f.d)), 0.5
    gamma = step / (2 * (theta1 + step * f.l2))
    beta = 1 - gamma * f.l2
    for t in range(T):
        x = theta1 * z + theta2 * w + (1 - theta1 - theta2) * y
        g = (h + chance.rand(f.gradients(x) - h, K, t)).mean(axis=0)
        h = h + alpha * chance.rand(f.gradients(w) - h, K, t, exchange=2)
        y_next = x - step * g
        z = beta * z + (1 - beta) * x + gamma / step * (y_next - x)
        y, w = y_next, y if chance.coin(p, t) else w
    return y


def fedavg(f, chance, step, local_steps, prox=0.0, server_step=1.0, participants=None, compressed=False):
    x = np.zeros(f.d)
    for t in range(T):
        y = np.tile(x, (f.n, 1))
        for _ in range(local_steps):
            y = y - step * (f.gradients(y) + prox * (y - x))
        updates = chance.rand(y - x, K, t) if compressed else y - x
        x = x + server_step * updates[chance.present(participants or f.n, t)].mean(axis=0)
    return x


def diloco(f, chance, step, local_steps):
    (x, mean), (m, square) = zeros(f), zeros(f)
    for t in range(T):
        y = np.tile(x, (f.n, 1))
        for k in range(t * local_steps + 1, (t + 1) * local_steps + 1):
            g = f.gradients(y)
            mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
            y = y - step * (mean / (1 - 0.9**k) / (np.sqrt(square / (1 - 0.999**k)) + 1e-8) + 0.01 * y)
        delta = (x - y).mean(axis=0)
        m = 0.9 * m + delta
        x = x - 0.7 * (delta + 0.9 * m)
    return x


def scaffold(f, chance, step, local_steps, participants=None):
    x, c_i = zeros(f)
    for t in range(T):
        present, c, y = chance.present(participants or f.n, t), c_i.mean(axis=0), np.tile(x, (f.n, 1))
        for _ in range(local_steps):
            y = y - step * (f.gradients(y) - c_i + c)
        c_i = np.where(present[:, None], c_i - c + (x - y) / (local_steps * step), c_i)
        x = y[present].mean(axis=0)
    return x


def proxskip(f, chance, step, p):
    (shared, h), x = zeros(f), np.zeros((f.n, f.d))
    for t in range(T):
        x = x_hat = x - step * (f.gradients(x) - h)
        if chance.coin(p, t):
            shared = (x_hat - step / p * h).mean(axis=0)
            x = np.tile(shared, (f.n, 1))
        h = h + p / step * (x - x_hat)
    return shared


def locodl(f, chance, step, p, rho, chi):
    (y, x), (v, u), ridge = zeros(f), zeros(f), f.l2 / 2
    k = p * chi / (step * (1 + 2 * (f.d / K - 1)))
    for t in range(T):
        x = x - step * (f.gradients(x) - ridge * x) + step * u
        y = y - step * ridge * y + step * v
        if chance.coin(p, t):
            d = chance.rand(x - y, K, t)
            d_bar = d.sum(axis=0) / (2 * f.n)
            x, y = (1 - rho) * x + rho * (y + d_bar), y + rho * d_bar
            u, v = u + k * (d_bar - d), v + k * d_bar
    return y


def two_direction(f, chance, step, p, tau):
    L, mu, alpha, beta, Gamma = 1 / step, f.l2, K / f.d, K / f.d, 1.0
    x = u = w = z = np.zeros(f.d)
    h = f.gradients(z)
    k = v = h.mean(axis=0)
    for t in range(T):
        a = L + Gamma * mu
        theta = min(np.roots([p * L * Gamma, p * a, -a]).max(), min(1, alpha / p, tau / p, beta / p) / 4)
        gamma = p * theta * Gamma / (1 - p * theta)
        Gamma += gamma
        y = theta * w + (1 - theta) * z
        g = (h + chance.rand(f.gradients(y) - h, K, t)).mean(axis=0)
        u = (a * u + mu * gamma * y - gamma * g) / (L + Gamma * mu)
        q = (a * w + mu * gamma * y - gamma * k) / (L + Gamma * mu)
        w, x = q + top(u - q, K), theta * u + (1 - theta) * z
        if heads := chance.coin(p, t):
            k, z = v, x
        m = chance.rand(f.gradients(z) - h, K, t, exchange=5 if heads else 3)
        v, h = (1 - tau) * v + tau * (h + m).mean(axis=0), h + beta * m
    return z
