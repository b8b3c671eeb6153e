"""Conjugate gradients and local experts, on more rows than make them exact."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import torch
from helpers import central_differences, latent, model_of, rmse, wave
from scipy import stats

import snapgp
from snapgp import GPClassifier, GPRegressor, kernels
from snapgp.solvers import Dense, Experts, Iterative, Sites, conjugate
from snapgp.solvers.blocks import column_rates, partition

WEAK = Iterative(rank=32, n_neighbours=64, tile_rows=150)


def problem(n, width=3, noise=0.1):
    rng = np.random.default_rng(0)
    X = rng.random((n + 300, width))
    y = wave(X) * np.cos(4 * X[:, -1]) + noise * rng.standard_normal(len(X))
    return X[:n], y[:n], X[n:], y[n:]


class Identity(NamedTuple):
    size: int
    log_determinant: float = 0.0

    def solve(self, rows):
        return rows

    def sample(self, n_samples, rng):
        return rng.choice([-1.0, 1.0], (n_samples, self.size))


def test_the_core_gives_solves_the_evidence_and_traces():
    rng = np.random.default_rng(0)
    root, y = rng.standard_normal((80, 80)) / 9, rng.standard_normal(80)
    K = root @ root.T + 0.5 * np.eye(80)
    found = conjugate.estimate(lambda rows: rows @ K, Identity(80), y, 400)
    assert found.alpha == pytest.approx(np.linalg.solve(K, y - found.residual))
    assert abs(found.residual).max() < 0.02
    assert found.log_evidence == pytest.approx(stats.multivariate_normal(cov=K).logpdf(y), abs=0.5)
    assert np.vecdot(found.solved, found.probes).mean() == pytest.approx(
        np.linalg.inv(K).trace(), 0.02
    )
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        conjugate.solve(lambda rows: -rows, Identity(80).solve, y[None], 1e-6)


@pytest.mark.parametrize("kernel", ["matern52", kernels.SE() + kernels.Matern12().on(0)], ids=str)
def test_iterative_evidence_gradient_and_predictions(kernel):
    X, y, new, _ = problem(600)
    dense = model_of(X, y, kernel, solver="dense")
    theta, new = dense.space.start + 0.5, new[:40] - 0.5
    ours, exact = replace(dense, solver=WEAK).evaluate(theta), dense.evaluate(theta)
    assert ours.value == pytest.approx(exact.value, abs=3.0)
    assert ours.value == replace(dense, solver=WEAK).evaluate(theta).value
    error = ours.gradient() - exact.gradient()
    curvature = exact.probe(True).information + np.diag(dense.space.precision)
    assert error @ np.linalg.solve(curvature, error) < 0.3  # in posterior variances

    (mean, variance), (expected, least) = (e.posterior.marginals(new) for e in (ours, exact))
    assert mean == pytest.approx(expected, abs=1e-3)
    assert (least * (1 - 1e-6) <= variance).all() and (variance < 1.05 * least).all()
    assert ours.posterior.marginals(new[:1])[1] == pytest.approx(variance[:1], rel=1e-8)
    covariance = ours.posterior.joint(new)[1]
    assert covariance.diagonal() == pytest.approx(variance)
    assert np.linalg.eigvalsh(covariance).min() > -1e-10
    ratios = ours.posterior.leave_one_out()[1] / exact.posterior.leave_one_out()[1]
    assert np.median(abs(ratios - 1)) < 0.04


def test_iterative_on_pytorch_with_uninformative_sites():
    model = model_of(*problem(300)[:2])
    variances, values = np.r_[1e20, np.geomspace(1e-3, 1, 299)], np.r_[1e10, model.y[1:]]
    results = []
    for solver, move in (Dense(), np.asarray), (WEAK, np.asarray), (WEAK, torch.tensor):
        prior = solver.prepare(model.kernel, model.mean, move(np.full(4, -0.5)), move(model.X))
        posterior, probe = prior(Sites(move(values), move(variances)))
        first = posterior.fitted() if solver is WEAK else posterior.marginals(model.X[:1])
        results.append(np.r_[np.array(first)[:, 0], np.asarray(probe(True).fit)])
    assert results[1] == pytest.approx(results[0], rel=0.02)
    assert results[2] == pytest.approx(results[1], rel=1e-4)


@pytest.mark.parametrize(("solver", "share"), [(WEAK, 0.1), (Experts(100), 0.6)], ids=str)
def test_whole_fits_are_near_the_dense_one_and_reload(solver, share, tmp_path):
    X, y, new, truth = problem(600)
    ours, dense = (GPRegressor(solver=s, n_draws=2).fit(X, y) for s in (solver, "dense"))
    (mean, std), (expected, spread) = ours.predict(new, True), dense.predict(new, True)
    assert rmse(mean / spread, expected / spread) < share
    assert np.mean(((mean - truth) / std) ** 2) == pytest.approx(1.0, abs=0.2)
    assert ours.diagnostics_.fallback is None
    ours.save(tmp_path / "model")
    assert np.array_equal(snapgp.load(tmp_path / "model").predict(new, True), (mean, std))


@pytest.mark.parametrize("solver", [WEAK, Experts(100)], ids=str)
def test_noise_free_data_is_interpolated(solver):
    X, y, new, truth = problem(400, 1, noise=0.0)
    gp = GPRegressor(solver=solver, inference="map").fit(X, y)
    assert rmse(gp.predict(new), truth) < 1e-3
    assert latent(gp, X)[1].max() < 1e-3


def test_blocks_are_even_and_follow_the_kernel():
    model = model_of(*problem(1000)[:2], kernels.SE([0.1, 1.0, 100.0]))
    rates = column_rates(model.kernel, model.space.start[:4], model.X)
    assert rates / rates[0] == pytest.approx([1, 0.1, 0.001], rel=0.1)
    blocks = partition(model.X * rates, 150)
    assert sorted(np.concatenate(blocks)) == list(range(1000))
    assert {len(rows) for rows in blocks} == {142, 143}
    assert max(np.ptp(model.X[rows, 0]) for rows in blocks) < 0.2


def test_the_probes_of_experts_add_up_to_the_gradient():
    model = model_of(*problem(200)[:2], solver=Experts(50))
    theta = model.space.start + 0.3
    expected = central_differences(lambda theta: model.evaluate(theta).value, theta)
    assert model.evaluate(theta).gradient() == pytest.approx(expected, rel=1e-4)


def test_experts_are_never_more_confident_than_their_errors_allow():
    """The blend is linear in y, so its true error under the prior is known exactly."""
    model, theta = model_of(*problem(60, 2)[:2]), np.array([-1.0, -1.0, 0.0])
    new, prior = problem(60, 2)[2][:30] - 0.5, (model.kernel, model.mean, theta)
    condition = Experts(8).prepare(*prior, model.X)
    answers = [condition(Sites(unit, 0.05))[0].marginals(new) for unit in np.eye(60)]
    errors = np.c_[np.array(answers)[:, 0].T, -np.eye(30)]
    rows = np.r_[model.X, new]
    K = model.kernel.matrix(theta, rows, rows) + 1.0 + np.diag(np.r_[[0.05] * 60, [0] * 30])
    ratios = answers[0][1] / np.vecdot(errors @ K, errors)
    assert ratios.min() > 1 - 1e-6
    assert np.median(ratios) < 1.3


def test_experts_blend_without_steps_and_sample_what_they_predict():
    X, y, *_ = problem(400, 1)
    gp = GPRegressor(solver=Experts(40), inference="map").fit(X, y)
    assert abs(np.diff(gp.predict(np.linspace(0, 1, 20_000)[:, None]), 2)).max() < 5e-4
    new = np.linspace(0.3, 0.4, 7)[:, None]
    mean, covariance = gp.predict(new, return_cov=True, include_noise=False)
    samples = gp.sample_functions(1000)(new)
    assert covariance.diagonal() == pytest.approx(latent(gp, new)[1] ** 2)
    assert samples.mean(axis=1) == pytest.approx(mean, abs=0.005)
    assert np.cov(samples) == pytest.approx(covariance, abs=0.3 * covariance.max())


@pytest.mark.parametrize("solver", [WEAK, Experts(100)], ids=str)
@pytest.mark.parametrize("rule", ["ep", "laplace", "variational"])
def test_sites_of_a_classifier(solver, rule):
    X, y, new, _ = problem(260, 2, noise=0.3)
    ours, dense = (
        GPClassifier(solver=s, inference="map", approximation=rule).fit(X, y > 0)
        for s in (solver, "dense")
    )
    assert abs(ours.predict_proba(new) - dense.predict_proba(new)).mean() < 0.04


@pytest.mark.parametrize("solver", ["iterative", "experts"])
@pytest.mark.parametrize("n", [1, 2, 5])
def test_a_handful_of_rows_is_exact(solver, n):
    X, y, new, _ = problem(n)
    ours, dense = (GPRegressor(solver=s, inference="map").fit(X, y) for s in (solver, "dense"))
    np.testing.assert_allclose(ours.predict(new, True), dense.predict(new, True), atol=1e-5)
