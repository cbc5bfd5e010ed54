"""A network trained by back-propagation, in plain NumPy. One line makes it run on the cluster."""

import numpy as np

import daskem.linalg as la

rng = np.random.default_rng(0)
X = rng.standard_normal((20_000, 10))
labels = (X[:, 0] * X[:, 1] > 0).astype(int)
Y = np.eye(2)[labels]

X = la.asarray(X)  # the one changed line

W1, b1 = rng.standard_normal((10, 16)) / 3, np.zeros(16)
W2, b2 = rng.standard_normal((16, 2)) / 4, np.zeros(2)
for step in range(101):
    hidden = np.tanh(X @ W1 + b1)
    scores = np.exp(hidden @ W2 + b2)
    output = scores / scores.sum(axis=1, keepdims=True)

    output_error = (output - Y) / len(X)
    hidden_error = (output_error @ W2.T) * (1 - hidden**2)
    gradients = (
        X.T @ hidden_error,
        hidden_error.sum(axis=0),
        hidden.T @ output_error,
        output_error.sum(axis=0),
    )
    for weights, gradient in zip((W1, b1, W2, b2), gradients, strict=True):
        weights -= 3.0 * gradient
    if step % 25 == 0:
        print(f"step {step:3}: accuracy {np.mean(output.argmax(axis=1) == labels):.1%}")
