import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import rmse
from scipy import linalg, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

import snapgp
from snapgp import GPLVM, kernels
from snapgp.deep.latent.dynamics import Dynamics
from snapgp.deep.latent.expectations import expectations


def curve(n=80, seed=0, noise=0.03):
    """Six columns along a curve, without and with noise, and each row's place on it."""
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(-1, 1, n))
    clean = np.c_[t, np.sin(2 * t), np.cos(2 * t), t**2, t**3, np.exp(t)]
    return clean, clean + noise * clean.std(axis=0) * rng.standard_normal(clean.shape), t


def ordering(latent, t):
    return abs(stats.spearmanr(latent, t).statistic)


@parametrize_with_checks([GPLVM(max_steps=3, n_inducing=4)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_linear_kernel_gives_probabilistic_pca():
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 7)) + 0.3 * rng.normal(size=(60, 7))
    model = GPLVM(2, "ml", "linear", normalize=False).fit(Y)
    centred = Y - Y.mean(axis=0)
    U, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    spectrum = sizes**2 / 7
    noise = spectrum[2:].sum() / (60 - 2)
    K = (U[:, :2] * (spectrum[:2] - noise)) @ U[:, :2].T + noise * np.eye(60)
    evidence = stats.multivariate_normal(cov=K).logpdf(centred.T).sum()
    assert linalg.subspace_angles(model.embedding_, U[:, :2]).max() < 1e-3
    np.testing.assert_allclose(model.noise_variance_, noise, rtol=1e-3)
    assert model.diagnostics_.log_evidence == pytest.approx(evidence, abs=0.01)


@pytest.mark.parametrize(("kernel", "variance"), [(kernels.SE(), 0.3), (kernels.Matern52(), 0.01)])
def test_expectations_match_sampling(kernel, variance):
    rng = np.random.default_rng(0)
    theta, Z, mean = (0.5 * rng.normal(size=shape) for shape in (3, (4, 2), (5, 2)))
    variance, masks = variance * rng.random((5, 2)), 1.0 * (rng.random((2, 5)) < 0.7)
    _, cross, outer = expectations(kernel, *map(torch.tensor, (theta, Z, mean, variance, masks)))
    K = kernel.matrix(theta, mean + variance**0.5 * rng.standard_normal((40_000, 5, 2)), Z)
    np.testing.assert_allclose(cross, K.mean(axis=0), rtol=0.02)
    np.testing.assert_allclose(outer, np.einsum("gn,sni,snj->gij", masks, K, K) / len(K), rtol=0.02)


def test_the_dynamic_divergence_is_that_of_two_normals():
    rng, times = np.random.default_rng(0), np.linspace(0, 1, 6)[:, None]
    values, variances = rng.normal(size=(2, 6)), rng.random((2, 6))
    parts = map(torch.tensor, (np.array([-1.0]), times, values, variances))
    K, expected = kernels.Matern32().matrix(np.array([-1.0, 0.0]), times, times), 0.0
    for value, variance in zip(values, variances, strict=True):
        S = np.linalg.inv(np.linalg.inv(K) + np.diag(1 / variance))
        m, ratio = S @ (value / variance), np.linalg.solve(K, S)
        expected += 0.5 * (
            ratio.trace() + m @ np.linalg.solve(K, m) - 6 - np.log(linalg.det(ratio))
        )
    assert Dynamics(kernels.Matern32(), *parts).smoothed()[2].item() == pytest.approx(expected)


def test_the_bayesian_model_finds_one_dimension_and_fills_gaps():
    clean, Y, t = curve()
    gaps = np.random.default_rng(1).random(Y.shape) < 0.1
    model = GPLVM(3, n_inducing=12, max_steps=200).fit(np.where(gaps, np.nan, Y))
    assert model.relevance_[0] > 0.98 and ordering(model.embedding_[:, 0], t) > 0.99
    assert model.embedding_std_[:, 0].mean() < 0.1 and model.embedding_std_[:, 2].mean() > 0.9
    assert rmse(model.inverse_transform(model.embedding_)[gaps], clean[gaps]) < 0.03

    clean, new, _ = curve(60, seed=2)
    new[:, 3] = new[0] = np.nan
    latents, spread = model.transform(new, return_std=True)
    np.testing.assert_allclose([latents[0], spread[0]], [[0] * 3, [1] * 3], atol=0.02)
    np.testing.assert_allclose(model.transform(new[5:9]), latents[5:9], atol=1e-4)
    mean, std = model.inverse_transform(latents[1:], return_std=True)
    assert rmse(mean, clean[1:]) < 0.02
    assert np.nanmean(abs(new[1:] - mean) < 2 * std, where=~np.isnan(new[1:])) > 0.9
    far = model.inverse_transform([[9.0, 0, 0]], return_std=True, include_noise=False)[1]
    assert (far > 10 * std.mean(axis=0)).all()


@pytest.mark.parametrize(
    "options",
    [
        {"inference": "ml"},
        {"inference": "map", "kernel": "matern52"},
        {"inference": "map", "back_constrained": True},
        {"back_constrained": True},
        {"kernel": "matern32", "views": [["a", "c", 4], [1, 3, 5]]},
    ],
    ids=str,
)
def test_variants_place_new_rows_and_are_saved(options, tmp_path):
    frame, (clean, new, t) = pd.DataFrame(curve()[1], columns=list("abcdef")), curve(20, seed=1)
    model = GPLVM(1, n_inducing=12, max_steps=100, **options).fit(frame)
    latents = model.transform(new)
    assert ordering(latents[:, 0], t) > 0.9
    assert rmse(model.inverse_transform(latents), clean) < 0.03
    model.save(tmp_path / "m")
    np.testing.assert_allclose(snapgp.load(tmp_path / "m").transform(new), latents, atol=1e-12)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).embedding_, model.embedding_)


def test_an_arc_is_not_left_as_a_plane():
    rng = np.random.default_rng(0)
    Y = np.sin(np.outer(rng.uniform(-1, 1, 100), np.arange(1, 7) / 2) + np.arange(6))
    model = GPLVM(3, n_inducing=15).fit(Y + 0.03 * rng.standard_normal(Y.shape))
    assert model.relevance_[0] > 0.99


def test_views_share_some_dimensions_and_keep_others():
    rng = np.random.default_rng(0)
    shared, left, right = rng.uniform(-1, 1, (3, 100))
    A, B = (np.sin(np.c_[shared, own] @ rng.normal(size=(2, 6))) for own in (left, right))
    Y = np.c_[A, B] + 0.02 * rng.standard_normal((100, 12))
    model = GPLVM(4, n_inducing=20, views=[range(6), range(6, 12)], max_steps=300).fit(Y)
    used = (model.relevance_ > 0.02).T.tolist()
    assert used.count([True, True]) == 1 and [False, True] in used and [True, False] in used


@pytest.mark.parametrize("inference", ["bayes", "map"])
def test_dynamics_bridge_rows_that_are_missing(inference, tmp_path):
    times = np.arange(60.0)
    clean = np.sin(np.sin(times / 8)[:, None] * np.arange(1, 6) / 3 + np.arange(5))
    Y = clean + 0.02 * np.random.default_rng(0).standard_normal(clean.shape)
    Y[22:27] = np.nan
    dates = np.datetime64("2020-01-01") + times.astype(int)
    GPLVM(1, inference, n_inducing=10, max_steps=150).fit(Y, times=dates).save(tmp_path / "m")
    model = snapgp.load(tmp_path / "m")
    mean, std = model.predict_latent(dates[20:27])
    assert rmse(model.inverse_transform(mean), clean[20:27]) < 0.04
    assert model.predict_latent([dates[-1] + 500])[1][0, 0] > 5 * std.max()


def test_fewer_distinct_rows_than_inducing_points():
    Y = np.tile([[0.0, 1.0], [1.0, 3.0], [3.0, 0.0]], (10, 1))
    model = GPLVM(inference="map", n_inducing=8, max_steps=100).fit(Y)
    np.testing.assert_allclose(model.inverse_transform(model.embedding_), Y, atol=0.01)


def test_units_of_columns_do_not_matter():
    Y, units = curve()[1], 10.0 ** np.arange(-6, 6, 2)
    one, other = (GPLVM(1, n_inducing=8, max_steps=10).fit(Y * u) for u in (1, units))
    np.testing.assert_allclose(other.embedding_, one.embedding_, atol=1e-5)
    np.testing.assert_allclose(other.noise_variance_ / units**2, one.noise_variance_, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "X", "times", "message"),
    [
        ({"inference": "mcmc"}, np.eye(3), None, "inference must"),
        ({"n_components": 0}, np.eye(3), None, "n_components must"),
        ({"views": [[0], [0, 1]]}, np.eye(3), None, "exactly one"),
        ({"inference": "ml"}, np.eye(3), [0, 1, 2], "use inference="),
        ({}, np.eye(3), [0, 1], "times has the shape"),
        ({}, np.eye(3), [0, 1, np.nan], "times must be finite"),
        ({}, [[0, np.nan], [1, np.nan]], None, "column 1 holds none"),
        ({}, [[0, 1], [1, np.inf]], None, "infinite"),
        ({}, np.ones((3, 2)), None, "column that varies"),
    ],
)
def test_bad_input(options, X, times, message):
    with pytest.raises(ValueError, match=message):
        GPLVM(**options).fit(X, times=times)
