"""Seeded awkward data sets give no crash, warning, NaN or negative variance.

`python tests/test_awkward.py 5000 1500` runs that many of each kind; pytest runs the first few.
"""

import sys
import traceback
import warnings

import numpy as np
import pytest
from helpers import wave

from snapgp import GPClassifier, GPRegressor, likelihoods

OTHERS = [
    "student-t",
    "poisson",
    "negative-binomial",
    "heteroscedastic",
    "censored",
    "monotonic",
    "auto",
    "classes",
    "softmax",
]


def awkward(rng, most_rows=300, most_columns=100):
    """Duplicates, clusters, constants and extreme scales; also a function of them, with noise."""
    n, d = (round(most ** rng.random()) for most in (most_rows, most_columns))
    X = rng.random((n, d)) ** rng.choice([1, 1, 8])
    if rng.random() < 0.25:
        X = X[rng.integers(max(n // 10, 1), size=n)] + 10.0 ** rng.integers(-12, -2) * X
    X = np.round(X, rng.choice([0, 1, 15, 15, 15]))
    X = X[rng.integers(n, size=n)] if rng.random() < 0.3 else X
    X[:, rng.random(d) < 0.1] = 0.5
    noise = rng.standard_cauchy(n) if rng.random() < 0.3 else rng.standard_normal(n)
    y = rng.choice([0, 1, 1, 1]) * wave(X) + rng.choice([0, 1e-9, 0.1, 1]) * noise
    return X * 10.0 ** rng.integers(-9, 9, d) + rng.choice([0, 0, 1e6], d), y


def in_odd_units(rng, y):
    return (y + rng.choice([0, 0, 1e6])) * 10.0 ** rng.integers(-20, 20)


def check(gp, X):
    T = np.r_[X[:20], 2 * X[:5] + 1]
    mean, std = gp.predict(T, return_std=True)
    assert np.isfinite([mean, std]).all() and (std >= 0).all()
    assert np.isfinite(gp.predict_quantiles(T[-4:], [0.05, 0.95])).all()
    assert np.isfinite(gp.sample_y(T[-6:], 2)).all()
    assert np.isfinite(gp.loo()).all() and (gp.loo().variance >= 0).all()


@pytest.mark.parametrize("seed", range(80))
def test_gaussian_noise(seed):
    rng = np.random.default_rng(seed)
    X, y = awkward(rng)
    kernel = str(rng.choice(["se", "matern12", "matern32", "matern52", "matern52"]))
    check(GPRegressor(kernel).fit(X, in_odd_units(rng, y)), X)


@pytest.mark.parametrize("seed", range(45))
def test_other_models(seed):
    rng, kind = np.random.default_rng([1, seed]), OTHERS[seed % len(OTHERS)]
    X, y = awkward(rng, 80, 12)
    if kind in ("classes", "softmax"):
        X, y = np.r_[X, X[:1]], np.r_[np.digitize(y, [0.2, 0.9][: 1 + (kind == "softmax")]), 0]
        y[0] = 1
        gp = GPClassifier().fit(X, y)
        p = np.r_[gp.predict_proba(np.r_[X, 2 * X + 1]), gp.loo().probabilities]
        assert (p > 0).all() and np.allclose(p.sum(axis=1), 1)
        return
    if kind in ("poisson", "negative-binomial"):
        y = rng.poisson(np.exp(np.clip(y, -5, 5)) * 10.0 ** rng.integers(-2, 7))
    else:
        y = in_odd_units(rng, y)
    options = {
        "censored": {"likelihood": likelihoods.Censored(lower=np.median(y))},
        "monotonic": {"monotonic": {0: 1}},
        "auto": {"kernel": "auto"},
    }
    gp = GPRegressor(**options.get(kind, {"likelihood": kind})).fit(X, y)
    check(gp, X)
    assert set(gp.diagnostics_.outliers) <= set(range(len(y)))


if __name__ == "__main__":
    warnings.simplefilter("error")
    failures = 0
    for test, count in zip((test_gaussian_noise, test_other_models), sys.argv[1:], strict=False):
        for seed in range(int(count)):
            try:
                test(seed)
            except Exception:
                failures += 1
                print(test.__name__, seed, traceback.format_exc(limit=-1), flush=True)
    sys.exit(f"{failures} failed" if failures else 0)
