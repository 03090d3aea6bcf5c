"""A slow interior-point solver that starts from zero, and shares nothing with ours but the NumPy reference."""

import numpy as np
from scipy import linalg, special

from neurons import reference
from neurons.fastcore import serial_blas


def optimum(
    name, X, Y, weights, l2, l1, fit_intercept, *, offset=0.0, scale=1.0, lower=-np.inf, upper=np.inf, groups=None
):
    """Weights and intercepts for the columns less their medians, those medians, and a bound on the objective that
    they reach. The arguments are those of `reference.objective`.
    """
    loss, (rows, features), outputs = getattr(reference, name), X.shape, Y.shape[1]
    centre = np.median(X, axis=0) * fit_intercept
    A, s = np.c_[X - centre, np.ones((rows, int(fit_intercept)))], weights / weights.sum()
    width = A.shape[1]

    def each(values, of_intercept=0.0):
        return np.tile(np.append(np.broadcast_to(values, features), of_intercept)[:width], outputs)

    ridge, low, high = each(l2 * scale**2), each(lower, -np.inf), each(upper, np.inf)
    if groups is None:
        sizes, member = each(l1 * scale), np.arange(outputs * width)
    else:
        sizes, member = each(l1 * scale * np.bincount(groups)[groups] ** 0.5), each(groups, -1).astype(int) + 1
    together = member[:, None] == member

    def smoothed(w, mu):
        """Each norm r becomes its epigraph's barrier, and each bound its logarithm."""
        Z = A @ w.reshape(outputs, width).T + offset
        losses, G = loss(Z, Y)
        root = np.sqrt(np.bincount(member, (sizes * w) ** 2) + mu * mu)
        room = np.append(w - low, high - w)
        barrier = np.sum(root - mu * np.log(mu + root)) - mu * np.log(room[np.isfinite(room)]).sum()
        return s @ losses + ridge @ w**2 / 2 + barrier, Z, G, root[member]

    def newton(w, mu, Z, G, root):
        lean = sizes**2 * w / (mu + root)
        slope = ((G.T * s) @ A).ravel() + ridge * w + lean - mu / (w - low) + mu / (high - w)
        H = np.diag(ridge + sizes**2 / (mu + root) + mu / (w - low) ** 2 + mu / (high - w) ** 2)
        H -= together * np.outer(lean, lean / root)
        p = special.softmax(Z, axis=1) if name == "softmax" else None
        second = {
            "adaline": 1 + 0 * Z,
            "squared_hinge": 2.0 * (G != 0),
            "logistic": special.expit(Z) * special.expit(-Z),
        }
        blocks = H.reshape(outputs, width, outputs, width)
        for k in range(outputs):
            for m in range(k if name == "softmax" else 0):
                pair = (A.T * (s * p[:, k] * p[:, m])) @ A
                for i, j, sign in ((k, k, 1), (m, m, 1), (k, m, -1), (m, k, -1)):
                    blocks[i, :, j] += sign * pair
            if name != "softmax":
                blocks[k, :, k] += (A.T * (s * second[name][:, k])) @ A
        norms = np.sqrt(H.diagonal() + 1e-200)
        H /= np.outer(norms, norms)
        for damping in 10.0 ** np.arange(-15, 2):
            factor, failed = linalg.lapack.dpotrf(H + damping * np.eye(len(H)))
            if not failed:
                step = -linalg.cho_solve((factor, False), slope / norms, check_finite=False) / norms
                return step, -step @ slope
        return 0 * w, 0

    inside = np.minimum(1e-3 / (np.tile(np.abs(A).max(axis=0), outputs) + 1), (high - low) / 2)
    w, smooth = np.clip(0, low + inside, high - inside), not sizes.any() and np.isinf(np.append(low, high)).all()
    with np.errstate(all="ignore"), serial_blas():
        for mu in [1e-30] if smooth else 10.0 ** -np.arange(3, 13, 1.5):
            value, *state = smoothed(w, mu)
            for _ in range(200):
                step, decrease = newton(w, mu, *state)
                if not decrease > max(0.01 * mu, 1e-15 * abs(value), 1e-20):
                    break
                for length in 0.5 ** np.arange(50):
                    trial, *trial_state = smoothed(w + length * step, mu)
                    if trial < value - 0.01 * length * decrease:
                        w, value, state = w + length * step, trial, trial_state
                        break
                else:
                    break
    W = w.reshape(outputs, width)
    return W[:, :features], W[:, features:].sum(axis=1), centre


def excess(name, X, Y, coef, intercept, weights, l2, l1, fit_intercept, **more):
    """By what fraction the objective at these weights exceeds the one that `optimum` reaches, and the latter."""
    W, b, centre = optimum(name, X, Y, weights, l2, l1, fit_intercept, **more)
    ours, theirs = (
        reference.objective(getattr(reference, name), X - centre, Y, *model, weights, l2, l1, **more)
        for model in ((coef, intercept + coef @ centre), (W, b))
    )
    return (ours - theirs) / max(theirs, 1e-10), theirs
