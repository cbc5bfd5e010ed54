"""Logistic regression in plain NumPy. One line makes it run on the cluster."""

import numpy as np

import daskem.linalg as la

rng = np.random.default_rng(0)
X = rng.standard_normal((100_000, 20))
y = (X @ rng.standard_normal(20) + rng.logistic(size=len(X)) > 0).astype(float)

X = la.asarray(X)  # the one changed line

w = np.zeros(X.shape[1])
for step in range(101):
    p = 1 / (1 + np.exp(-(X @ w)))
    w -= 2.0 * (X.T @ (p - y)) / len(X)
    if step % 25 == 0:
        loss = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))
        print(f"step {step:3}: loss {loss:.4f}, accuracy {np.mean((p > 0.5) == y):.1%}")
