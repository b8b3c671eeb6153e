"""The inducing solver with few points, and the automatic choice of solver."""

import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from helpers import central_differences, latent, model_of, rmse
from scipy.stats import multivariate_normal

import snapgp
from snapgp import GPClassifier, GPRegressor
from snapgp.inference import solver_choice
from snapgp.inference.sparse import fit
from snapgp.kernels import (
    SE,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    RationalQuadratic,
    White,
)
from snapgp.solvers import Inducing, Sites, lowrank
from snapgp.solvers.inducing.probe import points_gradient

VARIANTS = ["variational", "fitc", "nystrom"]


def hills(X):
    return np.sin(5 * X[:, 0]) * np.cos(3 * X[:, 1])


def table(n, width=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, width))
    return X, hills(X) + 0.1 * rng.standard_normal(n)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(lowrank, "_LEAST_BLOCK", 16)
    monkeypatch.setattr(lowrank, "_BLOCK_ELEMENTS", 1)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_is_its_textbook_formula(variant):
    model = model_of(*table(50), solver=Inducing(8, variant))
    X, y, Z, theta = model.X, model.y, model.solver.placed, np.array([-0.5, -0.2, 0.1])
    noise, new = np.geomspace(0.02, 0.5, 50), X[:5] + 0.05

    def low_rank(A, B):
        k = lambda A, B: model.kernel.matrix(theta, A, B)  # noqa: E731
        return k(A, Z) @ np.linalg.solve(k(Z, Z), k(Z, B)) + 1.0

    left = np.exp(0.2) + 1.0 - np.diag(low_rank(X, X))
    prior = low_rank(X, X) + (variant == "fitc") * np.diag(left)
    precision = np.linalg.inv(prior + np.diag(noise))
    penalty = (variant == "variational") * 0.5 * np.sum(left / noise)
    evidence = multivariate_normal(cov=prior + np.diag(noise)).logpdf(y) - penalty
    posterior, probe = model.solver.prepare(model.kernel, model.mean, theta, X)(Sites(y, noise))
    assert posterior.log_evidence == pytest.approx(evidence)
    assert probe(False).precisions == pytest.approx(np.diag(precision))

    gain = low_rank(new, X) @ precision
    mean, covariance = posterior.joint(new)
    assert mean == pytest.approx(gain @ y)
    assert covariance == pytest.approx(
        model.kernel.matrix(theta, new, new) + 1.0 - gain @ low_rank(X, new), abs=1e-8
    )
    assert posterior.marginals(new)[1] == pytest.approx(np.diag(covariance))
    mean, variance = posterior.fitted()
    assert mean == pytest.approx(prior @ precision @ y)
    extra = (variant == "variational") * left
    assert variance == pytest.approx(np.diag(prior - prior @ precision @ prior) + extra, abs=1e-7)
    assert posterior.leave_one_out()[0] == pytest.approx(
        y - precision @ y / np.diag(precision), abs=1e-7
    )


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "kernel", [Matern52(), SE() + Linear(), Periodic(0.7) * Matern32()], ids=repr
)
def test_gradients_in_theta_and_in_the_points(variant, kernel):
    model = model_of(*table(50), kernel, mean="linear", solver=Inducing(7, variant))
    theta, Z = model.space.start + 0.3, model.solver.placed + 0.01

    def evaluate(theta, Z):
        return replace(model, solver=replace(model.solver, placed=Z.reshape(7, 2))).evaluate(theta)

    here, close = evaluate(theta, Z), {"rel": 1e-4, "abs": 1e-3}
    assert here.gradient() == pytest.approx(
        central_differences(lambda t: evaluate(t, Z).value, theta), **close
    )
    expected = central_differences(lambda Z: evaluate(theta, Z).value, Z.ravel())
    assert points_gradient(here.posterior).ravel() == pytest.approx(expected, **close)


def test_the_information_is_exact_when_every_row_is_a_point():
    ours, dense = (model_of(*table(40), solver=s) for s in ("inducing", "dense"))
    ours, dense = (m.evaluate(m.space.start).probe(True) for m in (ours, dense))
    assert ours.information == pytest.approx(dense.information, rel=1e-4, abs=1e-4)


def test_moving_the_points_raises_the_bound_but_not_past_the_evidence():
    X, y = table(300)
    choices = (Inducing(10), Inducing(10, optimize=True), "dense")
    still, moved, exact = (
        GPRegressor(inference="map", solver=s).fit(X, y).diagnostics_.log_evidence for s in choices
    )
    assert still + 5 < moved < exact


def test_the_number_of_points_follows_the_length_scales():
    rng, counts = np.random.default_rng(0), []
    X = rng.random((3000, 3))
    for frequency in (3, 120):
        truth = np.sin(frequency * X[:, 0])
        gp = GPRegressor(solver="inducing").fit(X, truth + 0.1 * rng.standard_normal(3000))
        assert rmse(gp.predict(X), truth) < 0.035
        counts.append(len(gp._fits[0].mixture.components[0].setup.solver.placed))
    assert counts[0] <= 100 < counts[1] < 1000


def test_a_large_fit_reports_draws_reloads_and_holds_no_matrix(tmp_path):
    X, y = table(30_000)
    tracemalloc.start()
    gp = GPRegressor().fit(X, y)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert gp.diagnostics_.solver == "inducing"
    assert held < 2e7 and peak < 4e8
    assert rmse(gp.predict(X[:500]), hills(X[:500])) < 0.008
    noise = gp.hyperparameters_.draws["noise_variance"]
    assert len(noise) == 16 and 0 < noise.std() < 5e-4 and abs(noise.mean() - 0.01) < 5e-4
    gp.save(tmp_path / "model")
    assert np.array_equal(latent(snapgp.load(tmp_path / "model"), X[:9]), latent(gp, X[:9]))


@pytest.mark.parametrize("solver", ["auto", "inducing"])
def test_detail_that_a_random_block_reads_as_noise_is_found(solver, monkeypatch):
    monkeypatch.setattr(fit, "_GAUSSIAN", fit._Sizes(60, 100, 600, 600, 2e10))
    rng = np.random.default_rng(0)
    X = rng.random((12_000, 1))
    truth = np.sin(500 * X[:, 0])
    kernel = RationalQuadratic()  # which has no state-space form
    gp = GPRegressor(kernel, solver=solver).fit(X, truth + 0.1 * rng.standard_normal(len(X)))
    assert rmse(gp.predict(X[:500]), truth[:500]) < 0.03


def test_a_few_rows_far_from_the_rest_get_their_own_points():
    rng = np.random.default_rng(0)
    X = np.r_[rng.random((60_000, 2)), 3 + rng.random((4, 2))]
    gp = GPRegressor(Matern52(0.5, 1.0), "fixed", noise_variance=0.01).fit(X, hills(X))
    assert gp.predict(X[-4:]) == pytest.approx(hills(X[-4:]), abs=0.03)


def test_a_rare_class_gets_its_rate():
    X = np.random.default_rng(0).random((10_000, 2))
    gp = GPClassifier().fit(X, np.arange(10_000) < 20)
    assert gp.predict_proba(X[::10])[:, 1].mean() == pytest.approx(0.002, rel=0.3)


def test_a_white_kernel_needs_fitc(monkeypatch):
    monkeypatch.setattr(solver_choice, "ALWAYS_DENSE_UP_TO", 0)
    monkeypatch.setattr(solver_choice, "DENSE_UP_TO", 0)
    (X, y), kernel = table(300), SE(0.4, 1.0) + White(0.01)
    auto, dense = (
        GPRegressor(kernel, "fixed", solver=s, noise_variance=0).fit(X, y)
        for s in ("auto", "dense")
    )
    assert np.array(latent(auto, X[:9] + 0.01)) == pytest.approx(
        np.array(latent(dense, X[:9] + 0.01)), abs=2e-3
    )
    with pytest.raises(ValueError, match="cannot explain a White kernel"):
        GPRegressor(kernel, solver="inducing").fit(X, y)


def test_minibatches_reach_the_full_batch_posterior():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 2))
    targets = {
        "classes": hills(X) > 0.3 * rng.standard_normal(4000),
        "counts": rng.poisson(np.exp(2 * hills(X))),
    }
    options = {"kernel": Matern52(0.4, 4.0), "inference": "fixed"}
    both = (Inducing(40), Inducing(40, batch_size=200))
    full, batched = (GPClassifier(solver=s, **options).fit(X, targets["classes"]) for s in both)
    assert batched.predict_proba(X[:99]) == pytest.approx(full.predict_proba(X[:99]), abs=0.01)
    full, batched = (
        GPRegressor(likelihood="poisson", solver=s, **options).fit(X, targets["counts"])
        for s in both
    )
    assert batched.predict(X[:99]) == pytest.approx(full.predict(X[:99]), rel=0.01)


def chosen(X, kernel="matern52", **options):
    return model_of(X, X[:, 0], kernel, **options).solver.name


def test_auto_prefers_an_exact_solver_that_is_affordable():
    X = np.random.default_rng(0).random((4001, 2))
    assert chosen(X[:2000, :1]) == chosen(X[:4000]) == chosen(X[:4000, :1], "se") == "dense"
    assert chosen(X[:2001, :1], Matern12()) == chosen(X[:, :1], "se") == "state-space"
    assert chosen(X) == chosen(X[:2001], likelihood="student-t") == "inducing"
    grid = np.stack(np.meshgrid(X[:60, 0], X[:60, 1]), axis=-1).reshape(-1, 2)
    assert chosen(grid, "se") == chosen(np.tile(X[:50], (60, 1))) == "grid"
    assert chosen(grid) == "dense"
    assert chosen(X, monotonic={0: 1}) == "dense"


def test_auto_does_without_a_missing_extra(monkeypatch):
    def missing():
        raise ImportError("numba")

    monkeypatch.setattr("snapgp.solvers.state_space.solver.recursions", missing)
    X = np.random.default_rng(0).random((4001, 1))
    assert (chosen(X[:3000]), chosen(X)) == ("dense", "inducing")


@pytest.mark.parametrize(
    ("limit", "width", "solver"),
    [("DENSE_UP_TO", 2, "inducing"), ("ALWAYS_DENSE_UP_TO", 1, "state-space")],
)
def test_no_step_in_quality_at_a_switch(limit, width, solver, monkeypatch):
    monkeypatch.setattr(solver_choice, "ALWAYS_DENSE_UP_TO", 1700)
    monkeypatch.setattr(solver_choice, limit, 1700)
    rng = np.random.default_rng(0)
    X, new = rng.random((1701, width)), rng.random((200, width))
    y = np.sin(6 * X[:, 0]) + X[:, -1] ** 2 + 0.1 * rng.standard_normal(1701)
    below, above = (GPRegressor().fit(X[:n], y[:n]) for n in (1700, 1701))
    assert (below.diagnostics_.solver, above.diagnostics_.solver) == ("dense", solver)
    (mean, std), (next_mean, next_std) = latent(below, new), latent(above, new)
    assert abs(next_mean - mean).max() < 0.02
    assert np.median(next_std) == pytest.approx(np.median(std), rel=0.1)


def test_devices_refuse_what_they_cannot_do():
    pytest.importorskip("torch")
    X, y = table(20)
    for options, message in [
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "no such CUDA device"),
        ({"device": "torch", "solver": "experts"}, "runs only on device='cpu'"),
    ]:
        with pytest.raises(ValueError, match=message):
            GPRegressor(**options).fit(X, y)


def test_a_model_opens_without_its_device(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    X, y = table(200)
    gp = GPRegressor(solver=Inducing(20), device="torch").fit(X, y)
    gp.save(tmp_path / "model")
    expected = np.array(latent(gp, X))
    monkeypatch.setitem(sys.modules, "torch", None)
    assert np.array(latent(snapgp.load(tmp_path / "model"), X)) == pytest.approx(expected)


@pytest.mark.parametrize("settings", [{"n_points": 0}, {"batch_size": 1.5}, {"variant": "dtc"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Inducing(**settings)


def test_too_many_points_are_refused_at_once():
    with pytest.raises(MemoryError, match="400,000 inducing points needs"):
        GPRegressor(solver=Inducing(10**6)).fit(*table(400_000))
