"""`MultiOutputGP`, judged by plain algebra and by separate fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import GRID, base, central_differences, latent, line, model_of, rmse, wave
from sklearn.gaussian_process.kernels import Matern
from sklearn.utils.estimator_checks import parametrize_with_checks

import snapgp
from snapgp import GPRegressor, MultiOutputGP, kernels, priors, solvers

STRUCTURES = ["lmc", "icm", "slfm"]
NEW = np.array([[0.1], [0.55], [0.9]])


def pair(n=30, seed=0):
    """Opposite outputs in other units. The second is measured only on the left."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, 1))
    Y = truth(X) + rng.standard_normal((n, 2)) * [0.05, 10.0]
    Y[X[:, 0] > 0.7, 1] = np.nan
    return X, Y


def truth(X):
    return np.sin(14 * X) * [1.0, -100.0] + [0.0, 5000.0]


@pytest.fixture(scope="module")
def gp():
    return MultiOutputGP().fit(*pair())


@parametrize_with_checks([MultiOutputGP(inference="map")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_reported_values_give_the_predictions_by_plain_algebra():
    X, Y = pair()
    gp = MultiOutputGP(structure="icm", inference="map").fit(X, Y)
    mode, (rows, outputs) = gp.hyperparameters_.mode, np.nonzero(~np.isnan(Y))
    table, order = gp.covariance_, gp._component.setup.kernel.between[0].order
    L = np.array([[1, 0], [mode["coregion.loadings"][0], 1]])
    assert table[np.ix_(order, order)] == pytest.approx(L * mode["coregion.signal_variance"] @ L.T)
    level, level_variance = np.nanmean(Y, axis=0), np.diag(np.nanvar(Y, axis=0))

    def covariance(A, a, B, b):
        between = np.ix_(a, b)
        shape = Matern(mode["matern52.lengthscale"], nu=2.5)(A, B)
        return table[between] * shape + level_variance[between]

    cells, new = (X[rows], outputs), (np.repeat(NEW, 2, axis=0), np.tile([0, 1], 3))
    K = covariance(*cells, *cells) + np.diag(mode["noise_variance"][outputs])
    gain = np.linalg.solve(K, covariance(*cells, *new)).T
    joint = covariance(*new, *new) - gain @ covariance(*cells, *new)
    mean, std = gp.predict(NEW, return_std=True)
    assert mean.ravel() == pytest.approx(level[new[1]] + gain @ (Y - level)[rows, outputs])
    assert std.ravel() ** 2 == pytest.approx(
        joint.diagonal() + mode["noise_variance"][new[1]], 1e-5
    )
    assert gp.correlation_[0, 1] == pytest.approx(table[0, 1] / table.diagonal().prod() ** 0.5)
    for samples in gp.sample_y(NEW, 4000, include_noise=False), gp.sample_functions(4000)(NEW):
        scores = (samples - mean[..., None]).reshape(6, -1) / joint.diagonal()[:, None] ** 0.5
        expected = joint / np.sqrt(np.outer(joint.diagonal(), joint.diagonal()))
        assert scores @ scores.T / 4000 == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_one_output_fills_the_gaps_of_another(structure):
    X, Y = pair(50)
    gp, right = MultiOutputGP(structure=structure).fit(X, Y), GRID[GRID[:, 0] > 0.7]
    alone = GPRegressor(missing="drop").fit(X, Y)
    ours, theirs = (rmse(m.predict(right)[:, 1], truth(right)[:, 1]) for m in (gp, alone))
    assert ours < 0.4 * theirs
    assert gp.correlation_[0, 1] < -0.8
    assert gp.hyperparameters_.mode["noise_variance"] ** 0.5 == pytest.approx([0.05, 10], rel=0.5)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_each_output_keeps_its_own_scales(structure, rng):
    def f(X):
        return np.c_[1e3 * X, 1e-3 * np.sin(40 * X)]

    Y = f(line(60)) + rng.standard_normal((60, 2)) * [10, 2e-5]
    gp = MultiOutputGP(structure=structure, n_draws=4).fit(line(60), Y)
    assert (np.sqrt(np.mean((gp.predict(GRID) - f(GRID)) ** 2, axis=0)) < [6, 1e-4]).all()


def test_unrelated_outputs_lose_little_to_separate_fits():
    rng = np.random.default_rng(0)
    X = rng.random((260, 3))
    Y = np.sin(7 * X) + 0.05 * rng.standard_normal(X.shape)
    ours, alone = (
        model(inference="map").fit(X[:60], Y[:60]).log_predictive_density(X[60:], Y[60:]).mean()
        for model in (MultiOutputGP, GPRegressor)
    )
    assert ours > alone - 0.15


def test_missing_cells_cost_no_rows(rng):
    X, y = base(rng)
    Y = np.c_[y, -y]
    Y[::2, 1] = np.nan
    gp = MultiOutputGP(n_draws=4).fit(X, Y)
    assert rmse(gp.predict(GRID), np.outer(wave(GRID), [1, -1])) < 0.12
    assert gp.diagnostics_.n_dropped == 20
    for by_cell in (*gp.loo(), gp.loo_cdf(), gp.log_predictive_density(X, Y)):
        assert (np.isnan(by_cell) == np.isnan(Y)).all()
    assert gp.score(X, Y) > 0.9


@pytest.mark.parametrize("m", [1, 2, 3])
def test_shapes_and_the_meaning_of_noise(gp, m):
    (mean, std), covariance = gp.predict(NEW[:m], True), gp.predict(NEW[:m], return_cov=True)[1]
    assert (mean.shape, covariance.shape) == ((m, 2), (m, m, 2))
    assert pytest.approx(std**2) == covariance.diagonal().T
    noise = gp.hyperparameters_.draws["noise_variance"].mean(axis=0)
    assert std**2 == pytest.approx(latent(gp, NEW[:m])[1] ** 2 + noise)
    assert gp.predict_quantiles(NEW[:m], [0.1, 0.5, 0.9]).shape == (m, 3, 2)
    assert gp.sample_y(NEW[:m], 3000).std(axis=-1) == pytest.approx(std, rel=0.1)
    wide = gp.sample_y(NEW[:m], 3000, noise_variance=np.tile([1e4, 1e8], (m, 1)))
    assert wide.std(axis=-1) == pytest.approx(np.tile([1e2, 1e4], (m, 1)), rel=0.1)


def test_gradients(gp):
    slopes = central_differences(lambda x: np.array(gp.predict(NEW + x, True)), np.zeros(1))
    mean, variance = gp.predict_gradients(NEW)
    assert mean[:, 0] == pytest.approx(slopes[0, ..., 0], rel=1e-4)
    assert variance[:, 0] == pytest.approx(2 * gp.predict(NEW, True)[1] * slopes[1, ..., 0], 1e-3)


def test_units_change_nothing(gp):
    X, Y = pair()
    other = MultiOutputGP().fit(1e6 * X, Y * [1e-9, 1e3] + [0, 7])
    assert (other.predict(1e6 * NEW) - [0, 7]) / [1e-9, 1e3] == pytest.approx(gp.predict(NEW), 1e-4)


def test_files_pickles_and_updates(gp, tmp_path):
    gp.save(tmp_path / "model")
    for other in snapgp.load(tmp_path / "model"), pickle.loads(pickle.dumps(gp)):
        assert np.array_equal(other.predict(NEW, True), gp.predict(NEW, True))
        assert other.get_params() == gp.get_params()
    more = gp.update(NEW[2:], [[np.nan, truth(NEW)[2, 1]]])
    assert latent(more, NEW)[1][2, 1] < latent(gp, NEW)[1][2, 1]
    assert more.loo().mean.shape == (31, 2)


def test_frames_categories_copies_and_known_noise():
    X, Y = pair()
    X = pd.DataFrame({"x": X[:, 0], "batch": list("ab" * 15)})
    Y = pd.DataFrame(Y, columns=["near", "far"])
    gp = MultiOutputGP(inference="map", noise_variance=[0.0025, 100]).fit(X, Y)
    (_, std), (_, own) = gp.predict(X, True), latent(gp, X)
    assert std**2 - own**2 == pytest.approx(np.tile([0.0025, 100], (30, 1)))
    assert gp.outputs_ == ["near", "far"]
    assert gp.score(X, Y[["far", "near"]]) == gp.score(X, Y) > 0.95
    once, twice = (
        MultiOutputGP(inference="map").fit(pd.concat([X] * n), pd.concat([Y] * n)) for n in (1, 2)
    )
    assert twice.diagnostics_.n_copies == Y.count().sum()
    np.testing.assert_allclose(twice.loo().mean[30:], once.loo().mean, atol=0.01)


def test_many_outputs_share_a_few_factors():
    rng = np.random.default_rng(0)
    X, signs = rng.random((15, 1)), np.resize([1, -1, -1], 7)
    Y = np.outer(wave(X), signs) + 0.1 * rng.standard_normal((15, 7))
    Y[:, 6] = 3.0
    gp = MultiOutputGP(inference="map").fit(X, Y)
    assert (gp.correlation_ * np.outer(signs, signs))[:6, :6].min() > 0.8
    assert gp.predict(GRID)[:, 6] == pytest.approx(3.0, abs=1e-3)


def test_listed_kernels_and_priors():
    X, Y = pair()
    tight = {"noise_variance": priors.LogNormal(0.0, 0.01)}
    gp = MultiOutputGP(["se", kernels.Linear()], inference="map", priors=tight).fit(X, Y / [1, 100])
    assert {"se.lengthscale", "coregion_2.loadings"} < set(gp.hyperparameters_.mode)
    assert gp.hyperparameters_.mode["noise_variance"] == pytest.approx(1.0, rel=0.05)


@pytest.mark.parametrize(
    "choice",
    [
        {"solver": "inducing"},
        {"solver": "grid"},
        {"solver": solvers.Iterative(16, 32)},
        {"solver": solvers.Experts(64)},
        {"device": "torch"},
    ],
    ids=str,
)
def test_other_solvers_agree_with_the_dense_one(choice):
    X, Y = pair(130)
    ours, dense = (MultiOutputGP(inference="map", **c).fit(X, Y) for c in (choice, {}))
    (mean, std), (expected, spread) = (gp.predict(NEW[:2], True) for gp in (ours, dense))
    assert (abs(mean - expected) < 0.5 * spread).all()
    assert std == pytest.approx(spread, rel=0.15)
    assert ours.correlation_[0, 1] < -0.8


def test_shared_inputs_are_evaluated_once_with_the_same_result():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.tile(rng.random((70, 2)), (3, 1))).assign(output=list("abc") * 70)[3:]
    shared = kernels.Coregionalised([kernels.Matern52()], [kernels.Coregion()])
    plain = kernels.Coregion().on(2) * kernels.Matern52().on(0, 1)
    ours, expected = (model_of(X, np.sin(np.arange(207)), kernel) for kernel in (shared, plain))
    theta = ours.space.start + 0.3
    assert ours.evaluate(theta).gradient() == pytest.approx(expected.evaluate(theta).gradient())
    means = (m.evaluate(theta).posterior.mean(m.X[:5] * [0.9, 0.9, 1]) for m in (ours, expected))
    assert next(means) == pytest.approx(next(means))


@pytest.mark.parametrize(
    ("options", "cell", "message"),
    [
        ({}, np.inf, "row 3"),
        ({"structure": "other"}, 0, "structure must be"),
        ({"structure": "icm", "n_latent": 2}, 0, "one latent process"),
        ({"structure": "slfm", "rank": 2}, 0, "rank 1"),
        ({"kernel": ["se"], "n_latent": 2}, 0, "lists 1"),
        ({"kernel": "auto"}, 0, "name one"),
        ({"inference": "fixed"}, 0, "cannot use"),
        ({"noise_variance": [1, 2, 3]}, 0, "one per output"),
        ({"solver": "basis"}, 0, "basis"),
    ],
)
def test_refusals(options, cell, message):
    X, Y = pair()
    Y[3, 0] = cell
    with pytest.raises(ValueError, match=message):
        MultiOutputGP(**options).fit(X, Y)


def test_an_output_that_was_never_measured_is_named():
    X, Y = pair()
    with pytest.raises(ValueError, match="Column 1 of y has only NaN"):
        MultiOutputGP().fit(X, Y * [1, np.nan])
