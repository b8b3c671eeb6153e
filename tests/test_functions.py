"""Gradients of predictions, observed derivatives, and samples that can be called."""

import numpy as np
import pytest
from helpers import GRID, central_differences, line, rmse, wave

import snapgp
from snapgp import GPRegressor, kernels

MODELS = {
    "default": {},
    "linear mean": {"kernel": kernels.SE() + kernels.Linear(), "mean": "linear"},
    "given mean": {"inference": "map", "mean": lambda X: X[:, 0] ** 2 / 1e3},
    "auto": {"kernel": "auto"},
}


def fitted(name):
    rng = np.random.default_rng(0)
    X, T = (100 + rng.random((n, 2)) * [50, 2] for n in (40, 5))
    y = 500 * np.exp(2 * np.sin(X[:, 0] / 10) + X[:, 1] - 100 + 0.1 * rng.standard_normal(40))
    return GPRegressor(**MODELS[name]).fit(X, y), X, T


@pytest.mark.parametrize("include_noise", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_gradients_against_finite_differences(name, include_noise):
    gp, _, T = fitted(name)

    def moments(shift):
        mean, std = gp.predict(T + shift, return_std=True, include_noise=include_noise)
        return np.array([mean, std**2])

    expected = central_differences(moments, np.zeros(2), 1e-4)
    for ours, theirs in zip(gp.predict_gradients(T, include_noise), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * abs(theirs).max())


@pytest.mark.parametrize("name", MODELS)
def test_callable_samples_follow_the_posterior(name):
    gp, X, T = fitted(name)
    functions = gp.sample_functions(1500)
    values = functions(T)
    mean, std = gp.predict(T, return_std=True, include_noise=False)
    assert (abs(values.mean(axis=1) - mean) < 0.15 * std).all()
    quartiles = gp.predict_quantiles(T, [0.25, 0.75], include_noise=False)
    inside = (quartiles[:, :1] < values) & (values < quartiles[:, 1:])
    np.testing.assert_allclose(inside.mean(axis=1), 0.5, atol=0.06)
    np.testing.assert_allclose(functions(np.r_[X, T])[-5:], values, rtol=1e-7)


def test_observed_derivatives_against_the_closed_form():
    x, t, lengthscale = np.array([0.0, 2.0, 5.0]), np.linspace(0, 5, 7), 1.5
    y, slopes = np.sin(x), np.cos(x)
    kernel = kernels.SE(lengthscale, 2.0)
    gp = GPRegressor(kernel, "fixed", noise_variance=0, mean="zero")
    mean, std = gp.fit(x[:, None], y, gradients=slopes[:, None]).predict(t[:, None], True)

    def blocks(a):
        r = (a[:, None] - x) / lengthscale
        value = 2 * np.exp(-0.5 * r**2)
        return value, value * r / lengthscale, value * (1 - r**2) / lengthscale**2

    value, first, second = blocks(x)
    K, cross = np.block([[value, first], [first.T, second]]), np.hstack(blocks(t)[:2])
    np.testing.assert_allclose(mean, cross @ np.linalg.solve(K, np.r_[y, slopes]), atol=1e-4)
    np.testing.assert_allclose(
        std**2, 2 - (cross @ np.linalg.solve(K, cross.T)).diagonal(), atol=1e-4
    )


def test_observed_derivatives_improve_the_fit(rng, tmp_path):
    X = line(5)
    y, slopes = wave(X), 6 * np.cos(6 * X) + 0.05 * rng.standard_normal((5, 1))
    slopes[2] = np.nan
    gp = GPRegressor().fit(X, y, gradients=slopes)
    error = rmse(gp.predict(GRID), wave(GRID))
    assert error < 0.5 * rmse(GPRegressor().fit(X, y).predict(GRID), wave(GRID))
    assert abs(gp.predict_gradients(X)[0] - slopes)[[0, 1, 3, 4]].max() < 0.5
    assert len(gp.update([[0.4]], [np.sin(2.4)]).loo().mean) == 6
    assert rmse(gp.sample_functions(200)(GRID).mean(axis=1), wave(GRID)) < error + 0.03
    gp.save(tmp_path / "m")
    assert (snapgp.load(tmp_path / "m").predict(GRID) == gp.predict(GRID)).all()


def test_gradients_that_cannot_be_used_are_refused():
    X = line(5)
    with pytest.raises(ValueError, match="differentiable"):
        GPRegressor("matern12").fit(X, wave(X), gradients=X)
    with pytest.raises(ValueError, match=r"shape \(5, 1\)"):
        GPRegressor().fit(X, wave(X), gradients=X[:4])
