"""Transcriptions of the methods that use curvature, with dense matrices. They converge fast, so they run few rounds."""

import numpy as np
from scipy.optimize import lsq_linear

from tests.methods.reference import top
from tests.methods.transcriptions import K, zeros

ENTRIES = 9


def hessians(f, x):
    bends = [1 / (2 + 2 * np.cosh(f.a[rows] @ x)) for rows in f.shards]
    sums = [f.a[rows].T @ (bend[:, None] * f.a[rows]) for rows, bend in zip(f.shards, bends, strict=True)]
    return np.array(sums) * f.n / f.y.size + f.l2 * np.eye(f.d)


def value(f, x):
    return np.logaddexp(0, -f.y * (f.a @ x)).mean() + f.l2 / 2 * x @ x


def fednl(f, chance, rounds, mu, line_search, initial_hessian, x0=0.0):
    x, upper, halvings = np.full(f.d, x0), np.triu_indices(f.d), 0
    H = hessians(f, x) * (initial_hessian == "exact")
    for _ in range(rounds):
        g, (values, vectors) = f.gradients(x).mean(axis=0), np.linalg.eigh(H.mean(axis=0))
        move = -np.linalg.solve(vectors @ np.diag(np.maximum(values, mu)) @ vectors.T, g)
        for own, true in zip(H, hessians(f, x), strict=True):
            S = np.zeros((f.d, f.d))
            S[upper] = top((true - own)[upper], ENTRIES)
            own += S + np.triu(S, 1).T
        while line_search and value(f, x + move) > value(f, x) + g @ move / 4:
            move, halvings = move / 2, halvings + 1
        x = x + move
    assert halvings or not line_search
    assert np.abs(x - f.optimum()).max() > 1e-7
    return x


def first_matrix(pairs, C, mu):
    variances = np.diag(C)
    terms = [np.eye(len(C)), np.diag(variances), C]
    mixture = np.array([np.median(variances[variances > 0]) / 10, 0.7, 0.3])
    M = np.tensordot(mixture, terms, 1)
    size = np.mean([max(s @ y - mu * s @ s, s @ y / 10) / (s @ M @ s) for s, y in pairs])
    weights = [1 / np.sqrt(s @ y * (mu + size * np.diag(M))) for s, y in pairs]
    design = np.vstack(
        [np.array([w * (term @ s) for term in terms]).T for w, (s, _) in zip(weights, pairs, strict=True)]
    )
    wanted = np.concatenate([w * (y - mu * s) for w, (s, y) in zip(weights, pairs, strict=True)])
    fitted = lsq_linear(design, wanted, (0, np.inf), "bvls").x
    return mu * np.eye(len(C)) + np.tensordot(0.75 * fitted + 0.25 * size * mixture, terms, 1)


def quasi_newton(f, chance, rounds, first_step):
    """With Top-K both ways, and BFGS's update of the whole inverse."""
    (x, estimates), pairs, samples, lengths, refused = zeros(f), [], [], [], []
    for t in range(rounds):
        m = top(f.gradients(x) - estimates, 2 * K)
        estimates += m
        g, spread = estimates.mean(axis=0), m - m.mean(axis=0)
        samples += list(spread / np.linalg.norm(spread))
        if t == 0:
            trusted, slope, radius = x, g, np.inf
        else:
            s, y = x - trusted, g - slope
            if s @ y > f.l2 / 2 * s @ s:
                pairs.append((s, y))
            if any(refused):
                refused.append(g @ s > 2 * abs(slope @ s) or value(f, x) > value(f, trusted))
            else:
                refused.append(g @ s > 0.75 * abs(slope @ s))
            if refused[-1]:
                radius, lengths = np.linalg.norm(s) / 2, []
            else:
                lengths.append(np.linalg.norm(s))
                trusted, slope, radius = x, g, 4 * max(lengths[-3:])
        H = first_step * np.eye(f.d)
        if pairs:
            B = first_matrix(pairs[-3:], np.array(samples[-64:]).T @ samples[-64:], f.l2)
            H = np.linalg.inv(B)
            H *= np.mean([np.sqrt(s @ B @ s / (y @ H @ y)) for s, y in pairs[-3:]])
        for s, y in pairs:
            V = np.eye(f.d) - np.outer(y, s) / (s @ y)
            H = V.T @ H @ V + np.outer(s, s) / (s @ y)
        step = -H @ slope
        move = top(trusted + step * min(1, radius / np.linalg.norm(step)) - x, 2 * K)
        x, estimates = x + move, estimates + f.l2 * move
    assert any(refused)
    assert not any(all(refused[t : t + 5]) for t in range(len(refused) - 4))
    assert np.abs(trusted - f.optimum()).max() > 1e-7
    return trusted
