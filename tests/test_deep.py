"""The deep GP, the GP regression network, and the loop and layers that they share."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import GRID, base, line, rmse, wave
from scipy import integrate, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

import snapgp
from snapgp import GPRegressor
from snapgp.deep import DeepGPRegressor, GPRegressionNetwork, loop
from snapgp.deep.covariance import covariance
from snapgp.kernels.binding import NAMED

SAVED = Path(__file__).parent / "saved" / "deep"
TINY = {"max_steps": 4, "n_inducing": 24, "n_draws": 2, "batch_size": 64}


@parametrize_with_checks([DeepGPRegressor(**TINY), GPRegressionNetwork(**TINY)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def step(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 1))
    return X, (X[:, 0] > 0.5) + 0.05 * rng.standard_normal(n)


@pytest.fixture(scope="module")
def deep():
    return DeepGPRegressor(n_inducing=24, batch_size=200, max_steps=500).fit(*step(200, 0))


def test_a_step_is_predicted_better_than_by_a_shallow_gp(deep):
    shallow, test = GPRegressor().fit(*step(200, 0)), step(1000, 1)
    gain = deep.log_predictive_density(*test) - shallow.log_predictive_density(*test)
    assert gain.mean() > 0.1
    assert 0.035 < deep.noise_variance_**0.5 < 0.08


def test_the_predictive_methods_describe_one_mixture(deep):
    X, grid = np.array([[0.2], [0.5], [1.5]]), np.linspace(-6, 7, 2001)
    mean, std = deep.predict(X, return_std=True)
    np.testing.assert_allclose(deep.predict(X, return_cov=True)[1].diagonal(), std**2)
    np.testing.assert_allclose(deep.predict(X[1:2]), mean[1:2])
    latent = deep.predict(X, return_std=True, include_noise=False)[1]
    np.testing.assert_allclose(std**2 - latent**2, deep.noise_variance_)
    assert std[2] > 2 * std[0]
    density = np.exp(deep.log_predictive_density(np.tile(X[1], (len(grid), 1)), grid))
    assert integrate.trapezoid(density * grid, grid) == pytest.approx(mean[1])
    assert (
        stats.kstest(
            deep.sample_y(X, 2000)[1],
            lambda y: np.interp(y, grid, integrate.cumulative_trapezoid(density, grid, initial=0)),
        ).pvalue
        > 0.001
    )


def test_one_layer_with_enough_points_is_the_exact_gp():
    X, y = base(np.random.default_rng(0))
    model = DeepGPRegressor(1, batch_size=40, max_steps=300).fit(X, y)
    (trained,) = model._state[1]
    layer, scale = trained.layers[0], trained.reader.scaling.x_scale
    kernel = NAMED["matern52"](np.exp(layer.theta[0]) * scale, np.exp(2 * layer.theta[1]) * y.var())
    exact = GPRegressor(kernel, "fixed", noise_variance=model.noise_variance_, mean="zero")
    mean, std = exact.fit(X, y - y.mean()).predict(GRID, return_std=True)
    np.testing.assert_allclose(model.predict(GRID, True), [mean + y.mean(), std], atol=5e-3)


@pytest.mark.parametrize(("depth", "width"), [(4, None), (2, 1), (3, 5)])
def test_any_depth_and_width(depth, width):
    X = np.random.default_rng(0).random((300, 3))
    model = DeepGPRegressor(depth, width, n_inducing=20, batch_size=64, max_steps=60)
    assert rmse(model.fit(X[:100], wave(X[:100])).predict(X), wave(X)) < 0.1


@pytest.mark.parametrize("model", [DeepGPRegressor, GPRegressionNetwork])
def test_units_frames_files_and_global_state(model, tmp_path):
    X, y = base(np.random.default_rng(0))
    frame = pd.DataFrame({"x": X[:, 0], "kind": list("ab") * 20})
    before = torch.get_rng_state(), torch.get_num_threads(), np.random.get_state()[1]
    with torch.no_grad():
        fitted = model(**TINY).fit(frame, y)
    after = torch.get_rng_state(), torch.get_num_threads(), np.random.get_state()[1]
    assert all(map(np.array_equal, before, after)) and torch.get_default_dtype() == torch.float32

    mean, std = fitted.predict(frame, return_std=True)
    other = frame.assign(x=1e6 * frame.x + 1e9)
    moved = model(**TINY).fit(other, 1e-8 * y).predict(other, return_std=True)
    np.testing.assert_allclose(1e8 * np.array(moved), [mean, std], atol=0.05)
    fitted.save(tmp_path / "m")
    for copy in (snapgp.load(tmp_path / "m"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(copy.predict(frame, return_std=True), [mean, std], atol=1e-12)
    with pytest.raises(ValueError, match="level that was not"):
        fitted.predict(frame.assign(kind="c"))


@pytest.mark.parametrize("model", [DeepGPRegressor, GPRegressionNetwork])
@pytest.mark.parametrize(
    ("X", "y"), [([[0.5]], [3.0]), (line(9), np.full(9, 3.0)), (np.ones((9, 2)), np.full(9, 3.0))]
)
def test_degenerate_data(model, X, y):
    mean, std = model(**TINY | {"max_steps": 30}).fit(X, y).predict(X, return_std=True)
    np.testing.assert_allclose(mean, 3.0, atol=0.01)
    assert (std > 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 0}, "depth must"),
        ({"n_inducing": None}, "n_inducing must"),
        ({"kernel": "auto"}, "kernel must"),
        ({"device": "gpu"}, "device must"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        DeepGPRegressor(**options).fit(line(5), np.arange(5.0))


def test_the_network_finds_a_correlation_that_changes_sign():
    rng, X = np.random.default_rng(0), line(200)
    truth = np.sin(40 * X) * np.c_[np.ones(200), np.cos(np.pi * X)]
    Y = truth + 0.05 * rng.standard_normal(truth.shape)
    Y[150:180, 1] = np.nan
    model = GPRegressionNetwork(1, n_inducing=40, batch_size=200, max_steps=400).fit(X, Y)
    alone = GPRegressor(missing="drop").fit(X, Y[:, 1]).predict(X[150:180])
    mean, std = model.predict(X[150:180], return_std=True)
    assert rmse(mean[:, 1], truth[150:180, 1]) < min(0.1, 0.5 * rmse(alone, truth[150:180, 1]))
    np.testing.assert_allclose(model.predict_correlation([[0.1], [0.9]])[:, 0, 1], [1, -1])

    samples = model.sample_y(X[150:180], 4000)
    np.testing.assert_allclose(samples.mean(axis=-1), mean, atol=0.01)
    np.testing.assert_allclose(samples.std(axis=-1), std, rtol=0.1)
    assert np.corrcoef(model.sample_y([[1.1]], 500, include_noise=False)[0])[0, 1] < -0.5


@pytest.mark.parametrize("name", NAMED)
def test_covariance_has_the_kernels_values_and_gradients(name):
    rng, kernel = np.random.default_rng(0), NAMED[name]()
    parts = [torch.tensor(rng.normal(size=s), requires_grad=True) for s in (3, (4, 2), (5, 2))]
    torch.testing.assert_close(covariance(kernel, *parts), kernel.matrix(*parts))
    assert torch.autograd.gradcheck(lambda *parts: covariance(kernel, *parts), parts)


def test_the_loop_stops_early_and_keeps_the_best_scoring_weights():
    outcome = loop.minimise(
        "test",
        loop.Adam(lambda w: -w["x"].sum(), {"x": np.zeros(1)}, {"x": 0.1}, "cpu"),
        loop.Schedule(max_steps=1000, round_steps=1, tolerance=0.0001, patience=3),
        score=lambda w: abs(w["x"][0] - 3.0),
    )
    assert outcome.converged and len(outcome.trace) < 50
    assert outcome.weights["x"][0] == pytest.approx(3.0, abs=0.051)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.snapgp")), ids=lambda path: path.stem)
def test_released_files_open(path):
    model, X = snapgp.load(path), np.linspace(0, 1, 8).reshape(2, 4)
    found = getattr(model, "inverse_transform", None) or model.predict
    expected = json.loads(path.with_suffix(".json").read_text())
    np.testing.assert_allclose(found(X, return_std=True), expected, rtol=1e-6)


def test_a_missing_extra_is_named():
    code = "import sys, snapgp; sys.modules['torch'] = None; snapgp.GPLVM"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install '.[torch]'" in result.stderr
