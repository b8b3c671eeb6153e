"""Outliers, counts, censoring, varying noise and monotonicity, as users meet them."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import GRID, base, line, noise_sd, rmse, wave
from scipy import stats

import snapgp
from snapgp import GPRegressor
from snapgp import likelihoods as lk


def spoilt(rng, kind):
    X, y = base(rng)
    if kind == "penalty":
        y[3] = 1e10
        return X, y, [3]
    y[[3, 17]] += [15, -20]
    return X, y, [3, 17]


@pytest.mark.parametrize("kind", ["outliers", "penalty"])
@pytest.mark.parametrize("options", [{"likelihood": "student-t"}, {"kernel": "auto"}], ids=str)
def test_wild_values_are_named_and_do_no_harm(rng, kind, options):
    X, y, rows = spoilt(rng, kind)
    gp = GPRegressor(**options).fit(X, y)
    assert rmse(gp.predict(GRID), wave(GRID)) < 0.15
    assert (gp.diagnostics_.likelihood, gp.diagnostics_.outliers) == ("StudentT", rows)


@pytest.mark.parametrize("kind", ["outliers", "penalty"])
def test_a_gaussian_fit_names_wild_values(rng, kind):
    X, y, rows = spoilt(rng, kind)
    assert GPRegressor().fit(X, y).diagnostics_.outliers == rows


def test_clean_data_has_no_outliers_and_stays_gaussian(rng):
    for X, y in (base(rng), (line(30), wave(line(30)))):
        diagnostics = GPRegressor("auto").fit(X, y).diagnostics_
        assert (diagnostics.likelihood, diagnostics.outliers) == ("Gaussian", [])


def test_a_gaussian_object_is_kept_by_the_search():
    X, y, _ = spoilt(np.random.default_rng(0), "outliers")
    assert (
        GPRegressor("auto", likelihood=lk.Gaussian()).fit(X, y).diagnostics_.likelihood
        == "Gaussian"
    )


def test_outliers_keep_their_place_after_dropped_rows():
    X, y, _ = spoilt(np.random.default_rng(0), "outliers")
    y[0] = np.nan
    gp = GPRegressor("auto", missing="drop").fit(X, y)
    assert gp.diagnostics_.outliers == [3, 17]
    assert rmse(gp.update([[0.5]], [0.14]).predict(GRID), wave(GRID)) < 0.15


@pytest.mark.parametrize("likelihood", ["student-t", "heteroscedastic", "censored"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_units_do_not_matter(likelihood, scale, shift):
    X, y = base(np.random.default_rng(0))
    plain, moved = (GPRegressor(likelihood=likelihood).fit(X, v) for v in (y, scale * y + shift))
    mean, std = moved.predict(GRID, return_std=True)
    np.testing.assert_allclose(
        [(mean - shift) / scale, std / scale], plain.predict(GRID, return_std=True), atol=1e-3
    )
    evidence = moved.diagnostics_.log_evidence + len(y) * np.log(scale)
    assert evidence == pytest.approx(plain.diagnostics_.log_evidence, abs=1e-2)


def test_counts_with_exposure(rng):
    X, exposure = rng.random((120, 1)), np.exp(rng.uniform(0, 4, 120))
    y = rng.poisson(exposure * np.exp(wave(X)))
    gp = GPRegressor(likelihood="poisson").fit(X, y, exposure=exposure)
    rate, std = gp.predict(GRID, return_std=True, include_noise=False)
    assert rmse(np.log(rate), wave(GRID)) < 0.13
    np.testing.assert_allclose(
        gp.predict(GRID, return_std=True, exposure=9), [9 * rate, np.sqrt(9 * rate + 81 * std**2)]
    )
    assert abs(gp.loo_cdf().mean() - 0.5) < 0.08
    assert np.median(abs(gp.loo().mean / np.maximum(y, 1) - 1)) < 0.5


def test_the_predictive_methods_describe_one_distribution():
    rng = np.random.default_rng(0)
    X, T, counts = rng.random((20, 1)), np.array([[0.2], [0.3], [1.2]]), np.arange(1500.0)
    gp = GPRegressor(likelihood="negative-binomial").fit(X, rng.poisson(np.exp(1 + wave(X))))
    mass = np.exp(gp.log_predictive_density(np.repeat(T[:1], len(counts), axis=0), counts))
    mean, covariance = gp.predict(T, return_cov=True)
    assert [mass.sum(), mass @ counts] == pytest.approx([1, mean[0]], rel=1e-3)
    assert mass @ (counts - mean[0]) ** 2 == pytest.approx(covariance[0, 0], rel=1e-2)
    quantiles = gp.predict_quantiles(T, [0.1, 0.9])[0]
    np.testing.assert_allclose(quantiles, np.searchsorted(mass.cumsum(), [0.1, 0.9]), atol=1)
    rates = gp.sample_y(T[:2], 40_000, include_noise=False)
    rate_covariance = gp.predict(T[:2], return_cov=True, include_noise=False)[1]
    np.testing.assert_allclose(np.cov(rates), rate_covariance, rtol=0.1)
    np.testing.assert_allclose(gp.sample_functions(400)(T[:2]).mean(axis=1), mean[:2], rtol=0.1)
    assert gp.sample_y(T, 4000)[0].std() == pytest.approx(covariance[0, 0] ** 0.5, rel=0.1)


def test_overdispersion_is_learnt(rng):
    X = rng.random((200, 1))
    y = rng.poisson(np.exp(3 + wave(X)) * rng.gamma(4, 0.25, 200))
    gp = GPRegressor(likelihood="negative-binomial").fit(X, y)
    assert 2.7 < gp.hyperparameters_.mode["concentration"] < 6


def test_a_detection_limit_is_seen_through(rng):
    X = rng.random((100, 1))
    y = np.maximum(wave(X) + 0.3 * rng.standard_normal(100), 0.0)
    gp = GPRegressor(likelihood=lk.Censored(lower=0.0)).fit(X, y)
    marked = GPRegressor(likelihood="censored").fit(X, y, censored=-1 * (y == 0))
    assert gp.predict([[0.8]]) < -0.35 and 0.2 < noise_sd(gp) < 0.4
    np.testing.assert_allclose(marked.predict(GRID), gp.predict(GRID), atol=1e-8)


def test_survival_times(rng):
    X = rng.random((150, 1))
    true, stopped = wave(X) + 0.3 * rng.standard_normal(150), rng.normal(0.3, 0.7, 150)
    gp = GPRegressor(likelihood="censored").fit(
        X, np.minimum(true, stopped), censored=true > stopped
    )
    assert rmse(gp.predict(GRID), wave(GRID)) < 0.15


def test_varying_noise_is_learnt(rng):
    X, T = rng.random((150, 1)), np.array([[0.1], [0.9]])
    y = wave(X) + 0.03 * 20 ** X[:, 0] * rng.standard_normal(150)
    gp = GPRegressor(likelihood="heteroscedastic").fit(X, y)
    np.testing.assert_allclose(gp.predict(T, return_std=True)[1], 0.03 * 20 ** T[:, 0], rtol=0.5)
    assert gp.loo().log_density.mean() > GPRegressor().fit(X, y).loo().log_density.mean() + 0.15


@pytest.mark.parametrize("sign", [1, -1])
def test_monotonic_fits_never_turn_back(rng, sign):
    X = rng.random((30, 1))
    y = sign * np.tanh(12 * X[:, 0] - 6) + 0.3 * rng.standard_normal(30)
    gp = GPRegressor(monotonic={0: sign}).fit(X, y)
    assert (sign * np.diff(gp.predict(GRID))).min() > 0
    assert rmse(gp.predict(GRID), sign * np.tanh(12 * GRID[:, 0] - 6)) < 0.33  # a line has 0.4
    assert len(gp.loo().mean) == 30 and gp.diagnostics_.likelihood == "Gaussian"


def test_other_columns_stay_free_under_monotonicity(rng):
    X, T = rng.random((60, 2)), rng.random((200, 2))
    y = rng.poisson(np.exp(2 + wave(X) + 0.3 * X[:, 1]))
    gp = GPRegressor(likelihood="poisson", monotonic={1: 1}).fit(X, y)
    slopes = gp.predict_gradients(T)[0]
    assert slopes[:, 1].min() > 0 and slopes[:, 0].min() < -5


@dataclass
class Gamma(lk.Likelihood):
    shape: float = None

    def log_density(self, y, f):
        return stats.gamma.logpdf(y, self.shape, scale=np.exp(f) / self.shape)


def test_a_users_own_needs_only_a_log_density(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.random((120, 1))
    gp = GPRegressor(likelihood=Gamma()).fit(X, 500 * np.exp(wave(X)) * rng.gamma(10, 0.1, 120))
    shape = gp.hyperparameters_.mode["shape"]
    mean, std = gp.predict(GRID, return_std=True)
    assert 7 < shape < 14 and rmse(np.log(mean / 500), wave(GRID)) < 0.12
    np.testing.assert_allclose(std / mean, shape**-0.5, rtol=0.25)
    np.testing.assert_allclose(gp.sample_y(GRID[::50], 2000).mean(axis=1), mean[::50], rtol=0.05)
    gp.save(tmp_path / "m")
    np.testing.assert_allclose(snapgp.load(tmp_path / "m", custom=[Gamma]).predict(GRID), mean)


def test_a_function_gives_what_the_built_in_gives():
    rng = np.random.default_rng(0)
    X = rng.random((60, 1))
    y = rng.poisson(np.exp(2 + wave(X)))
    own, built_in = (
        GPRegressor(likelihood=likelihood, inference="map").fit(X, y).predict(GRID, return_std=True)
        for likelihood in (lambda y, f: stats.poisson.logpmf(y, np.exp(f)), "poisson")
    )
    np.testing.assert_allclose(own, built_in, rtol=0.05)
    with pytest.raises(ValueError, match="does not add up to 1"):
        GPRegressor(likelihood=lambda y, f: y * f - np.exp(f)).fit(X, y).predict(GRID)


@pytest.mark.parametrize(
    "options",
    [
        *({"likelihood": name} for name in lk.NAMED if name != "bernoulli"),
        {"likelihood": lk.Censored(upper=4.0), "inference": "lbfgs", "monotonic": {0: -1}},
        {"likelihood": "poisson", "kernel": "auto", "inference": "laplace"},
    ],
    ids=str,
)
def test_saving_and_updating(options, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.random((30, 1))
    gp = GPRegressor(**options).fit(X, rng.poisson(np.exp(1 + wave(X))))
    gp.save(tmp_path / "m")
    for other in (snapgp.load(tmp_path / "m"), pickle.loads(pickle.dumps(gp))):
        np.testing.assert_allclose(other.predict(GRID, True), gp.predict(GRID, True), atol=1e-10)
        assert other.diagnostics_ == gp.diagnostics_
    assert len(gp.update([[0.5]], [3]).loo().mean) == 31


@pytest.mark.parametrize(
    ("options", "extra", "message"),
    [
        ({"likelihood": "poisson"}, {"y": [1, 2, -1]}, "-1 is not a count at row 2"),
        ({"likelihood": "negative-binomial"}, {"y": [1, 2.5, 1]}, "2.5 is not a count at row 1"),
        ({"likelihood": "poisson", "missing": "drop"}, {"y": [np.nan, 2, 0.5]}, "at row 2"),
        ({"likelihood": "bernoulli"}, {}, "2 is neither 0 nor 1 at row 1"),
        ({"likelihood": Gamma()}, {"y": [1, -2, 3]}, "no density under this likelihood at row 1"),
        ({"likelihood": "poisson"}, {"exposure": [1, 0, 1]}, "at row 1, exposure"),
        ({"likelihood": "poisson"}, {"exposure": [1, 1]}, "there are 3 rows"),
        ({"likelihood": "censored"}, {"censored": [0, 0, 2]}, "at row 2, censored"),
        ({}, {"exposure": 2}, "Gaussian likelihood takes no exposure"),
        ({"likelihood": "poisson", "noise_variance": 1}, {}, "no noise_variance"),
        ({"likelihood": "student-t"}, {"noise_variance": [1, 1, 1]}, "need Gaussian noise"),
        ({"likelihood": "heteroscedastic", "approximation": "laplace"}, {}, "couple"),
        ({"likelihood": "cauchy"}, {}, "likelihood must be one of"),
        ({"approximation": "vb"}, {}, "approximation must be one of"),
        ({"likelihood": "poisson", "inference": "ahgp"}, {}, "Gaussian noise"),
        ({"monotonic": {"dose": 1}}, {}, "names column 'dose'"),
        ({"monotonic": {0: 2}}, {}, "1 or -1"),
        ({"monotonic": {0: 1}, "kernel": "matern12"}, {}, "differentiable"),
    ],
)
def test_bad_input_is_named(options, extra, message):
    with pytest.raises(ValueError, match=message):
        GPRegressor(**options).fit(**{"X": line(3), "y": [1, 2, 3], **extra})
