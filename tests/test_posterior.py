"""Each posterior against one worked out on a grid, in scikit-learn's algebra."""

import warnings
from functools import cache

import numpy as np
import pytest
from helpers import base, central_differences, model_of
from scipy import optimize, special, stats
from sklearn.gaussian_process.kernels import Matern

import snapgp
from snapgp import GPRegressor, priors
from snapgp.inference import draws
from snapgp.networks.posterior import SkewedNormal

X, y = (part[:14] for part in base(np.random.default_rng(1)))
PRIORS = {
    "lengthscale": priors.Gamma(2, 3),
    "signal_sd": priors.HalfNormal(2),
    "noise_variance": priors.LogNormal(-4, 2),
}


def log_posterior(u):
    """Of the logs of the length-scale, signal variance and noise variance, which may be arrays."""
    lengthscale, signal, noise = np.exp(u[0]), np.exp(u[1]), np.exp(u[2])
    eigenvalues, axes = np.linalg.eigh(Matern(lengthscale, nu=2.5)(X))
    variances = np.multiply.outer(signal, eigenvalues.clip(0)) + np.expand_dims(noise, -1)
    evidence = -0.5 * ((y @ axes) ** 2 / variances + np.log(variances)).sum(axis=-1)
    prior = stats.gamma.logpdf(lengthscale, 2, scale=1 / 3) + u[0] + stats.norm.logpdf(u[2], -4, 2)
    return evidence + prior + stats.halfnorm.logpdf(signal**0.5, scale=2) + u[1] / 2


@cache
def exact_moments():
    axes = np.linspace(-4, 2, 70), np.linspace(-5, 5, 70), np.linspace(-12, 1, 70)
    grid = np.array(np.meshgrid(*axes, indexing="ij"))
    values = [log_posterior((u, grid[1, 0], grid[2, 0])) for u in axes[0]]
    weights, points = special.softmax(values).ravel(), grid.reshape(3, -1)
    return points @ weights, np.cov(points, aweights=weights)


def fitted(inference, n_draws=4000):
    posterior = snapgp.infer(X, y, inference=inference, priors=PRIORS, mean="zero", n_draws=n_draws)
    return posterior, np.log(np.column_stack(list(posterior.draws.values())))


def assert_near(logs, mean_sds, sd_share):
    mean, covariance = exact_moments()
    sd = covariance.diagonal() ** 0.5
    assert (abs(logs.mean(axis=0) - mean) < mean_sds * sd).all()
    np.testing.assert_allclose(logs.std(axis=0), sd, rtol=sd_share)


def test_mcmc_matches_the_grid():
    posterior, logs = fitted("mcmc")
    assert_near(logs, 0.08, 0.06)
    assert posterior.diagnostics.converged
    assert posterior.diagnostics.r_hat < 1.02
    assert posterior.summary()["noise_variance"]["ess"] >= posterior.diagnostics.ess > 1000


def test_the_default_is_close_to_the_grid():
    assert_near(fitted("bayes")[1], 0.25, 0.2)


def test_laplace_has_the_hessian_at_the_mode():
    mode = optimize.minimize(lambda u: -log_posterior(u), exact_moments()[0]).x
    hessian = central_differences(lambda u: central_differences(log_posterior, u, 1e-3), mode, 1e-3)
    _, logs = fitted("laplace", 20_000)
    np.testing.assert_allclose(logs.mean(axis=0), mode, atol=0.01)
    np.testing.assert_allclose(np.cov(logs.T), np.linalg.inv(-hessian), atol=0.02, rtol=0.05)


def test_advi_maximises_the_mean_field_elbo():
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)
    weights = weights / weights.sum()

    def negative_elbo(x):
        points = x[:3, None] + np.exp(x[3:, None]) * nodes
        values = [log_posterior((u, *np.meshgrid(*points[1:]))) for u in points[0]]
        return -(np.array(values) @ weights @ weights @ weights) - x[3:].sum()

    best = optimize.minimize(negative_elbo, np.r_[exact_moments()[0], -1, -1, -1]).x
    _, logs = fitted("advi")
    np.testing.assert_allclose(logs.mean(axis=0), best[:3], atol=0.08)
    np.testing.assert_allclose(logs.std(axis=0), np.exp(best[3:]), rtol=0.12)


def test_poor_draws_are_corrected(monkeypatch):
    def too_wide_and_shifted(model, weights, peak):
        q = amortized_posterior(model, weights, peak)
        return q._replace(median=q.median + q.scale, scale=2 * q.scale)

    amortized_posterior = draws.amortized_posterior
    assert not fitted("bayes", 16)[0].diagnostics.corrected
    monkeypatch.setattr(draws, "amortized_posterior", too_wide_and_shifted)
    posterior, logs = fitted("bayes", 1000)
    assert posterior.diagnostics.corrected
    assert_near(logs, 0.25, 0.2)


def test_the_skewed_normals_density_and_gradient():
    rng = np.random.default_rng(0)
    factor = np.array([[1, 0, 0], [0.6, 0.8, 0], [0.2, -0.3, 0.9]])
    q = SkewedNormal(*rng.uniform(0.5, 1.3, (4, 3)), factor, offset=0.2)
    noise, model = rng.standard_normal(3), model_of(X, y)
    theta, log_q = q.draw(noise)
    jacobian = np.linalg.det(central_differences(lambda noise: q.draw(noise)[0], noise))
    assert log_q == pytest.approx(stats.norm.logpdf(noise).sum() - np.log(jacobian))
    assert q.log_density(theta) == pytest.approx(log_q)

    def log_weight(noise):
        theta, log_q = q.draw(noise)
        return model.evaluate(theta).value - log_q

    ours = q.weight_gradient(noise, model.evaluate(theta).gradient())
    np.testing.assert_allclose(ours, central_differences(log_weight, noise), rtol=1e-4)


@pytest.mark.parametrize("inference", ["bayes", "mcmc"])
def test_arviz_reads_the_posterior(inference):
    posterior = GPRegressor(inference=inference).fit(X, y).hyperparameters_
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ArviZ announces its next version on import
        draws = posterior.to_arviz().posterior["lengthscale"]
    assert draws.dims == ("chain", "draw", "lengthscale_column")
    assert draws.shape[0] == (1 if inference == "bayes" else 16)
    assert float(draws.mean()) == pytest.approx(posterior.summary()["lengthscale[0]"]["mean"])


def test_useless_draws_never_reach_a_prediction(monkeypatch):
    def far_off(model, weights, peak):
        q = amortized_posterior(model, weights, peak)
        return q._replace(median=q.median + 15, scale=1e-3 * q.scale)

    amortized_posterior = draws.amortized_posterior
    monkeypatch.setattr(draws, "amortized_posterior", far_off)
    posterior, logs = fitted("bayes", 200)
    assert posterior.diagnostics.corrected
    assert_near(logs, 0.5, 0.4)


def test_a_useless_network_posterior_gives_way_to_the_curvature(monkeypatch):
    from snapgp.inference import draws

    rng = np.random.default_rng(0)
    X = rng.random((520, 1))
    y = np.sin(6 * X[:, 0]) + 0.1 * rng.standard_normal(520)
    good = draws.amortized_posterior
    monkeypatch.setattr(draws, "amortized_posterior", lambda *a: good(*a)._replace(scale=30.0))
    posterior = snapgp.infer(X, y)
    spread = np.log(posterior.draws["noise_variance"]).std()
    assert posterior.diagnostics.corrected and 0.5 < spread / (2 / 520) ** 0.5 < 2
