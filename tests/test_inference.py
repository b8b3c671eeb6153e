"""The probe, the priors and the self-checking search for the mode."""

import numpy as np
import pytest
import torch
from helpers import base, central_differences, line, model_of, wave
from scipy import integrate, stats

import snapgp
from snapgp import GPRegressor, backend, kernels, priors
from snapgp.inference.amortized import find_mode
from snapgp.inference.diagnostics import Diagnostics
from snapgp.networks.reading import context, read
from snapgp.networks.steering import steer
from snapgp.networks.weights import SHIPPED, Network, shipped

PRIORS = [
    (priors.LogNormal(-1, 0.5), stats.lognorm(0.5, scale=np.exp(-1))),
    (priors.Gamma(3, 6), stats.gamma(3, scale=1 / 6)),
    (priors.InverseGamma(4, 2), stats.invgamma(4, scale=2)),
    (priors.HalfNormal(0.7), stats.halfnorm(scale=0.7)),
    (priors.HalfCauchy(0.4), stats.halfcauchy(scale=0.4)),
    (priors.SmoothedBox(0.3, 0.9, 0.05), None),
]


def table(rng, n=60, d=3):
    X = rng.random((n, d)) * np.arange(1, d + 1)
    return X, 2 * wave(X) + X[:, 1] + 0.2 * rng.standard_normal(n)


@pytest.mark.parametrize(("prior", "oracle"), PRIORS, ids=str)
def test_prior_densities(prior, oracle):
    u = np.linspace(-25, 25, 200_001)
    with np.errstate(under="ignore"):
        density = np.exp(prior.terms(u)[0])
    mean = integrate.trapezoid(u * density, u)
    std = integrate.trapezoid((u - mean) ** 2 * density, u) ** 0.5
    assert integrate.trapezoid(density, u) == pytest.approx(1, abs=1e-4)
    assert prior.log_moments() == pytest.approx((mean, std), abs=0.01)

    u = np.array([-1.5, -0.6, 0.1])
    value, slope, curvature = prior.terms(u)
    if oracle:
        assert value == pytest.approx(oracle.logpdf(np.exp(u)) + u)
    assert slope == pytest.approx(central_differences(lambda u: prior.terms(u)[0], u).diagonal())
    numeric = -central_differences(lambda u: prior.terms(u)[1], u).diagonal()
    assert curvature == pytest.approx(numeric, abs=1e-6)


def test_priors_are_in_the_users_units():
    X, y = table(np.random.default_rng(0))
    chosen = {
        "lengthscale": PRIORS[1][0],
        "signal_sd": PRIORS[3][0],
        "noise_variance": PRIORS[4][0],
    }
    space = model_of(X, y, priors=chosen).space

    def oracle(theta):
        lengthscale, signal, noise = space.to_user(theta).values()
        logs = [PRIORS[1][1].logpdf(lengthscale) + np.log(lengthscale)]
        logs += [PRIORS[3][1].logpdf(signal**0.5) + np.log(signal**0.5)]
        return np.hstack([*logs, PRIORS[4][1].logpdf(noise) + np.log(2 * noise)]).sum()

    theta = space.start + 0.3
    assert space.log_prior(theta).value == pytest.approx(oracle(theta))


def test_bad_priors_are_refused():
    for make in (lambda: priors.Gamma(0, 1), lambda: priors.SmoothedBox(2, 1, 0.1)):
        with pytest.raises(ValueError, match=r"Gamma|SmoothedBox"):
            make()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mean": "linear", "noise_variance": 0.05},
        {"priors": {"lengthscale": priors.Gamma(2, 1), "noise_sd": priors.HalfCauchy(1)}},
        {"kernel": kernels.SE(fixed=["lengthscale"]) * kernels.Matern12().on(1) + kernels.Linear()},
    ],
)
def test_probe_against_finite_differences_and_plain_algebra(options):
    model = model_of(*table(np.random.default_rng(0), n=20), **options)
    theta = model.space.center + 0.2

    def covariance(theta):
        full, size, X = model.space.expand(theta), model.kernel.size, model.X
        noise = model.likelihood.variances(full[size:])[0] * np.eye(len(X))
        return model.kernel.matrix(full[:size], X, X) + model.mean.covariance(X, X) + noise

    evaluation, K = model.evaluate(theta), covariance(theta)
    pushes = np.einsum(
        "ijp,j->ip", central_differences(covariance, theta), np.linalg.solve(K, model.y)
    )
    expected = stats.multivariate_normal(cov=K).logpdf(model.y)
    assert evaluation.posterior.log_evidence == pytest.approx(expected)
    numeric = central_differences(lambda theta: model.evaluate(theta).value, theta)
    np.testing.assert_allclose(evaluation.gradient(), numeric, rtol=1e-5, atol=1e-6)
    information = 0.5 * pushes.T @ np.linalg.solve(K, pushes)
    np.testing.assert_allclose(
        evaluation.probe(True).information, information, rtol=1e-5, atol=1e-6
    )


def test_a_round_is_the_same_on_numpy_and_pytorch():
    model = model_of(*table(np.random.default_rng(0)), priors={"noise_sd": priors.Gamma(2, 9)})
    weights, start = shipped("default").weights, model.space.start
    expected, _ = steer(weights, read(model, model.evaluate(start)), context(model), None)
    model.X, model.y = torch.tensor(model.X)[None], torch.tensor(model.y)[None]
    reading = read(model, model.evaluate(torch.tensor(start)[None]))
    step, _ = steer({k: torch.tensor(w) for k, w in weights.items()}, reading, context(model), None)
    np.testing.assert_allclose(step[0], expected, atol=1e-4)


def test_jitter_is_added_only_to_the_matrix_that_needs_it():
    matrices = np.array([np.eye(3), np.ones((3, 3))])
    for stacked in (matrices, torch.tensor(matrices)):
        factor, jitter = backend.cholesky(lambda stacked=stacked: stacked + 0.0)
        assert jitter[0] == 0 < jitter[1] < 1e-8
        np.testing.assert_allclose(factor @ factor.mT, matrices, atol=1e-8)
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        backend.cholesky(lambda: np.full((3, 3), np.nan))


@pytest.mark.parametrize("kernel", ["se", "matern12", "matern32", "matern52"])
def test_a_few_probes_reach_the_optimisers_mode(rng, kernel):
    X, y = table(rng)
    quick, slow = (snapgp.infer(X, y, kernel, method).diagnostics for method in ("map", "lbfgs"))
    assert quick.converged and quick.fallback is None
    assert quick.log_posterior > slow.log_posterior - 0.5
    assert quick.n_probes <= 7 < slow.n_probes / 4
    assert quick.trace == sorted(quick.trace) and quick.trace[-1] == quick.log_posterior


@pytest.mark.parametrize("name", ["lengthscale", "signal_variance", "noise_sd"])
@pytest.mark.parametrize("prior", [prior for prior, _ in PRIORS], ids=str)
def test_users_priors_need_no_retraining(prior, name):
    X, y = table(np.random.default_rng(0))
    quick, slow = (
        snapgp.infer(X, y, inference=method, priors={name: prior}).diagnostics
        for method in ("bayes", "lbfgs")
    )
    assert quick.log_posterior > slow.log_posterior - 0.5
    assert quick.n_probes <= 15


@pytest.mark.parametrize("damage", [0.3, 3.0, np.nan])
def test_a_bad_network_costs_time_but_not_the_answer(rng, damage, tmp_path):
    X, y = table(rng)
    weights, manifest = shipped("default")
    bad = {
        k: w + np.float32(damage) * rng.standard_normal(w.shape, "f4") for k, w in weights.items()
    }
    Network(bad, manifest).save(tmp_path / "bad")
    diagnostics = Diagnostics()
    peak = find_mode(model_of(X, y), bad, diagnostics)
    assert (
        peak.evaluation.value > snapgp.infer(X, y, inference="lbfgs").diagnostics.log_posterior - 1
    )
    assert diagnostics.fallback == "lbfgs" or damage < 1


def test_residuals_call_for_a_second_start():
    X = line(120)
    y = np.sin(80 * X[:, 0]) + 0.05 * np.random.default_rng(0).standard_normal(120)
    model, diagnostics = model_of(X, y), Diagnostics()
    all_noise = np.array([1.0, -1.5, 0.0])
    peak = find_mode(model, shipped("default").weights, diagnostics, all_noise)
    assert diagnostics.n_starts == 2
    assert model.space.to_user(peak.evaluation.theta)["noise_variance"] < 0.12**2


def test_written_values_are_the_start_or_if_fixed_the_answer():
    X, y = base(np.random.default_rng(0))
    assert snapgp.infer(X, y, kernels.SE(0.05)).mode["lengthscale"] > 0.15
    held = GPRegressor(kernels.SE(0.05, fixed=["lengthscale"])).fit(X, y)
    assert held.hyperparameters_.draws["lengthscale"] == pytest.approx(0.05)
    again = GPRegressor(held.kernel_, "fixed").fit(X, y).hyperparameters_.mode
    assert again["signal_variance"] == pytest.approx(held.hyperparameters_.mode["signal_variance"])


def test_shipped_weights_are_small_and_say_how_they_were_made():
    manifest = shipped("default").manifest
    assert (SHIPPED / "default.safetensors").stat().st_size < 2e6
    assert manifest["command"] == f"snapgp train default --seed {manifest['seed']}"
    assert manifest["training_seconds"] > 0
