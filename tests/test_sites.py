"""Likelihoods and site rules against quadrature, closed forms and finite differences."""

import numpy as np
import pytest
from helpers import central_differences, model_of, wave
from scipy import special, stats
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from snapgp import GPClassifier, GPRegressor, kernels, priors
from snapgp import likelihoods as lk

RULES = ["ep", "variational", "laplace"]
SCALAR = [
    (lk.Bernoulli(), [0, 1], lambda y, f: stats.bernoulli.logpmf(y, special.ndtr(f))),
    (lk.Bernoulli("logit"), [0, 1], lambda y, f: stats.bernoulli.logpmf(y, special.expit(f))),
    (lk.Poisson(), [0, 3, 90], lambda y, f: stats.poisson.logpmf(y, np.exp(f))),
    (lk.NegativeBinomial(3.0), [0, 7], lambda y, f: stats.nbinom.logpmf(y, 3, 3 / (3 + np.exp(f)))),
    (lk.StudentT(0.02), [0.2, 3], lambda y, f: stats.t.logpdf(y, 4, f, 0.1)),
    (
        lk.Censored(0, 2, 0.04),
        [-1, 1, 2],
        lambda y, f: {
            -1: stats.norm.logcdf(0, f, 0.2),
            1: stats.norm.logpdf(1, f, 0.2),
            2: stats.norm.logsf(2, f, 0.2),
        }[y],
    ),
]


@pytest.mark.parametrize(("likelihood", "values", "reference"), SCALAR)
def test_log_densities_match_scipy(likelihood, values, reference):
    f = np.linspace(-3, 3, 7)
    for y in values:
        np.testing.assert_allclose(
            likelihood.log_density(np.array(y), f), reference(y, f), atol=1e-9
        )


@pytest.mark.parametrize(("mean", "variance"), [(0.3, 1.0), (-1.0, 1e-3), (1.0, 9.0)])
@pytest.mark.parametrize(("likelihood", "values", "_"), SCALAR)
def test_averages_match_a_fine_grid(likelihood, values, _, mean, variance):
    f = mean + variance**0.5 * np.linspace(-14, 14, 40_001)
    weights = stats.norm.pdf(f, mean, variance**0.5) * (f[1] - f[0])
    for y in values:
        logs = likelihood.log_density(np.array(y), f)
        point = np.array([1.0 * y]), np.array([[mean]]), np.array([[variance]])
        value, slope, curvature = (term.item() for term in likelihood.tilted(*point))
        tilted = special.softmax(logs + np.log(weights))
        center = tilted @ f
        assert value == pytest.approx(special.logsumexp(logs, b=weights), abs=1e-3)
        assert mean + variance * slope == pytest.approx(center, abs=1e-3)
        assert variance - variance**2 * curvature == pytest.approx(tilted @ (f - center) ** 2, 1e-2)
        expected = likelihood.expected(*point).value.item()
        if isinstance(likelihood, lk.StudentT):
            assert expected <= weights @ logs
        else:
            assert expected == pytest.approx(weights @ logs, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("kind", ["expected", "tilted"])
@pytest.mark.parametrize(("likelihood", "y"), [(lk.Softmax(3), 1.0), (lk.Heteroscedastic(), 0.7)])
def test_averages_over_several_functions_match_sampling(likelihood, y, kind):
    mean = np.array([[0.2], [-0.6], [1.0]])[: likelihood.n_latent]
    variance, y = 0.3 + 0 * mean, np.array([y])
    z = stats.qmc.MultivariateNormalQMC(np.zeros(len(mean)), rng=0).random(2**14)[..., None]

    def average(mean):
        logs = likelihood.log_density(y, mean[:, None] + variance**0.5 * z)
        return logs.mean() if kind == "expected" else np.log(np.exp(logs).mean())

    value, slope, curvature = getattr(likelihood, kind)(y, mean, variance)
    gradient = central_differences(average, mean[:, 0])
    hessian = central_differences(lambda m: central_differences(average, m, 1e-3), mean[:, 0], 1e-3)
    assert value.item() == pytest.approx(average(mean[:, 0]), abs=0.02)
    np.testing.assert_allclose(slope[:, 0], gradient, atol=0.02, rtol=0.02)
    np.testing.assert_allclose(curvature[:, 0], -hessian.diagonal(), atol=0.03, rtol=0.03)


def observations(rng):
    X = rng.random((25, 2))
    f, noise = wave(X), 0.3 * rng.standard_normal(25)
    counts = rng.poisson(np.exp(1 + f) * rng.gamma(4, 0.25, 25))
    return X, {
        "probit": (lk.Bernoulli(), 1.0 * (f + noise > 0)),
        "logit": (lk.Bernoulli("logit"), 1.0 * (f + noise > 0)),
        "poisson": (lk.Poisson(), counts),
        "negative-binomial": (lk.NegativeBinomial(), counts),
        "censored": (lk.Censored(-0.2), np.maximum(f + noise, -0.2)),
        "student-t": (lk.StudentT(), f + noise),
        "softmax": (lk.Softmax(3), np.digitize(f + noise, [-0.4, 0.4])),
        "heteroscedastic": (lk.Heteroscedastic(), f + noise),
    }


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        (name, rule)
        for name in ("probit", "logit", "poisson", "negative-binomial", "censored")
        for rule in RULES
    ]
    + [(name, "variational") for name in ("student-t", "softmax", "heteroscedastic")],
)
def test_the_gradient_is_that_of_the_rules_evidence(name, rule):
    X, cases = observations(np.random.default_rng(0))
    likelihood, y = cases[name]
    model = model_of(X, y, likelihood=likelihood, approximation=rule).precise()
    theta = model.space.center + 0.5 * (model.space.roles == 2) - 0.3
    numerical = central_differences(lambda t: model.evaluate(t).value, theta, 1e-2)
    np.testing.assert_allclose(model.evaluate(theta).gradient(), numerical, atol=0.01, rtol=0.01)


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_is_exact_for_gaussian_noise(rule):
    X, cases = observations(np.random.default_rng(0))
    y = 50 + 1e3 * cases["student-t"][1]
    options = {"kernel": kernels.SE([0.3, 1], 1e6), "inference": "fixed", "noise_variance": 4e4}
    exact = GPRegressor(**options).fit(X, y)
    gp = GPRegressor(**options, likelihood="censored", approximation=rule).fit(X, y)
    assert gp.diagnostics_.log_evidence == pytest.approx(exact.diagnostics_.log_evidence, abs=1e-3)
    for ask in (
        lambda m: m.predict(X + 0.05, return_std=True),
        lambda m: m.predict(X + 0.05, return_cov=True)[1] / 1e3,
        lambda m: m.log_predictive_density(X + 0.05, y),
        lambda m: m.predict_gradients(X + 0.05)[0],
        lambda m: m.loo(),
    ):
        np.testing.assert_allclose(ask(gp), ask(exact), rtol=1e-3, atol=1e-2)
    levels = [0.05, 0.5, 0.95]
    np.testing.assert_allclose(
        gp.predict_quantiles(X, levels), exact.predict_quantiles(X, levels), atol=20
    )
    np.testing.assert_allclose(gp.loo_cdf(), exact.loo_cdf(), atol=0.06)


def test_laplace_matches_scikit_learn():
    X, cases = observations(np.random.default_rng(0))
    y = cases["logit"][1]
    theirs = GaussianProcessClassifier(ConstantKernel(4.0) * RBF([0.3, 1]), optimizer=None).fit(
        X, y
    )
    options = {"mean": "zero", "approximation": "laplace"}
    gp = GPClassifier(kernels.SE([0.3, 1], 4.0), "fixed", "logit", **options).fit(X, y)
    assert gp.diagnostics_.log_evidence == pytest.approx(theirs.log_marginal_likelihood(), abs=1e-4)
    mean, std = gp.predict_latent(X + 0.1)
    np.testing.assert_allclose([mean, std**2], theirs.latent_mean_and_variance(X + 0.1), atol=1e-3)


def test_evidence_against_the_orthant_probability():
    X, y = np.array([[0.0], [0.3], [0.5], [1.0]]), np.array([0, 1, 0, 1])
    signs = 2 * y - 1
    covariance = (2 * np.exp(-0.5 * (X - X.T) ** 2 / 0.16) + np.eye(4)) * np.outer(signs, signs)
    exact = np.log(stats.multivariate_normal(cov=covariance, seed=0).cdf(np.zeros(4)))
    ep, bound = (
        GPClassifier(kernels.SE(0.4, 2.0), "fixed", mean="zero", approximation=rule)
        .fit(X, y)
        .diagnostics_.log_evidence
        for rule in RULES[:2]
    )
    assert ep == pytest.approx(exact, abs=0.005)
    assert exact - 0.03 < bound < exact + 1e-3


def test_mcmc_matches_importance_sampling():
    X, y, rng = np.array([[0.0], [0.4], [1.0]]), np.array([0, 1, 6]), np.random.default_rng(0)
    std = np.exp(0.7 * rng.standard_normal((400_000, 1)))
    f = std * rng.multivariate_normal(np.zeros(3), np.exp(-2 * (X - X.T) ** 2), len(std))
    weights = special.softmax(stats.poisson.logpmf(y, np.exp(f)).sum(axis=1))
    kernel, prior = kernels.SE(0.5, fixed="lengthscale"), {"signal_sd": priors.LogNormal(0, 0.7)}
    gp = GPRegressor(kernel, "mcmc", "poisson", n_draws=1000, mean="zero", priors=prior).fit(X, y)
    mean, spread = gp.predict_latent(X)
    assert gp.diagnostics_.converged
    np.testing.assert_allclose(mean, weights @ f, atol=0.1)
    np.testing.assert_allclose(spread, (weights @ (f - weights @ f) ** 2) ** 0.5, rtol=0.12)
    drawn = np.log(gp.hyperparameters_.draws["signal_variance"]).mean() / 2
    assert drawn == pytest.approx(weights @ np.log(std[:, 0]), abs=0.08)
