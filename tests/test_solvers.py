"""One contract for every solver, judged by the dense one and by finite differences."""

import numpy as np
import pytest
from helpers import central_differences, latent, model_of, rmse

import snapgp
from snapgp import GPClassifier, GPRegressor, solvers
from snapgp.kernels import SE, Matern32, Matern52
from snapgp.solvers import Dense, Inducing, Sites

FIXED = {"kernel": Matern52(0.3, 1.0), "noise_variance": 0.01, "inference": "fixed"}
NEW = np.linspace(0.03, 0.97, 15)[:, None]

# How far each may be from the dense solver on these rows, in standard deviations of y.
TOLERANCES = {"basis": 5e-3, "grid": 1e-3}
CASES = [(name, "cpu") for name in solvers.NAMED]
CASES += [(name, "torch") for name in ("dense", "inducing", "iterative")]


@pytest.fixture(params=CASES, ids="-".join)
def choice(request):
    solver, device = request.param
    if device == "torch":
        pytest.importorskip("torch")
    return {"solver": solver, "device": device}


def tolerance(choice):
    return TOLERANCES.get(choice["solver"], 1e-5)


def series(n=60):
    rng = np.random.default_rng(1)
    X = rng.permutation(np.linspace(0, 1, n))[:, None]
    return X, np.sin(6 * X[:, 0]) + 0.1 * rng.standard_normal(n)


@pytest.mark.parametrize("mean", ["constant", "linear"])
def test_uneven_sites_give_the_dense_posterior(choice, mean):
    model = model_of(*series(), mean=mean, **choice)
    variances = np.geomspace(0.01, 3.0, 60)
    variances[:3], values = 1e16, np.r_[1e8 * model.y[:3], model.y[3:]]
    arguments = (model.kernel, model.mean, np.array([-1.0, 0.2]), model.X)
    ours, dense = (
        s.prepare(*arguments)(Sites(values, variances))[0] for s in (model.solver, Dense())
    )
    close = {"abs": tolerance(choice), "rel": tolerance(choice)}
    assert ours.log_evidence == pytest.approx(dense.log_evidence, abs=10 * tolerance(choice))
    assert np.array(ours.fitted()) == pytest.approx(np.array(dense.marginals(model.X)), **close)
    left_out = np.array([ours.leave_one_out(), dense.leave_one_out()])
    assert left_out[0] == pytest.approx(left_out[1], **close)


def test_the_probe_is_the_gradient_of_the_evidence(choice):
    model = model_of(*series(), SE() + Matern32(), **choice)
    theta = model.space.center + 0.1
    evaluation = model.evaluate(theta)
    expected = central_differences(lambda theta: model.evaluate(theta).value, theta, 1e-4)
    assert evaluation.gradient() == pytest.approx(expected, rel=1e-3, abs=1e-3)
    probe = evaluation.probe(True)
    assert probe.fit == pytest.approx(evaluation.probe(False).fit)
    assert np.linalg.eigvalsh(probe.information).min() > -1e-6
    assert probe.alpha.shape == probe.precisions.shape == (60,)


def test_every_prediction_is_the_dense_one(choice):
    X, y = series()
    ours, dense = (GPRegressor(**FIXED, **c).fit(X, y) for c in (choice, {"solver": "dense"}))
    assert ours.diagnostics_.solver == choice["solver"]
    for gain, method in [
        (1, lambda gp: gp.predict(NEW)),
        (1, lambda gp: latent(gp, NEW)),
        (1, lambda gp: gp.predict(NEW, return_cov=True)[1]),
        (1, lambda gp: gp.predict_quantiles(NEW, [0.1, 0.9])),
        (20, lambda gp: gp.log_predictive_density(X, y)),
        (20, lambda gp: gp.loo()),
        (100, lambda gp: gp.predict_gradients(NEW)),
        (1, lambda gp: gp.update(NEW[:2], y[:2]).predict(NEW)),
    ]:
        result = np.array(method(ours))
        assert result == pytest.approx(np.array(method(dense)), abs=gain * tolerance(choice))


def test_samples_have_the_predicted_moments(choice):
    gp, new = GPRegressor(**FIXED, **choice).fit(*series()), np.r_[NEW, [[1.1]]]
    mean, std = latent(gp, new)
    for samples in (gp.sample_y(new, 600, include_noise=False), gp.sample_functions(600)(new)):
        assert (abs(samples.mean(axis=1) - mean) < 0.2 * std).all()
        assert samples.std(axis=1) == pytest.approx(std, rel=0.2)


def test_the_default_fit_is_the_dense_one_and_reloads_exactly(choice, tmp_path):
    X, y = series()
    gp, dense = GPRegressor(**choice).fit(X, y), GPRegressor().fit(X, y)
    assert gp.diagnostics_.log_evidence == pytest.approx(dense.diagnostics_.log_evidence, abs=0.5)
    assert np.array(latent(gp, NEW)) == pytest.approx(np.array(latent(dense, NEW)), abs=0.02)
    gp.save(tmp_path / "model")
    assert np.array_equal(latent(snapgp.load(tmp_path / "model"), NEW), latent(gp, NEW))


def test_a_classifier_is_the_dense_one(choice, tmp_path):
    X, y = series()
    options = {"kernel": Matern52(0.3, 4.0), "inference": "fixed", "approximation": "variational"}
    ours, dense = (GPClassifier(**options, **c).fit(X, y > 0) for c in (choice, {}))
    assert ours.predict_proba(NEW) == pytest.approx(dense.predict_proba(NEW), abs=5e-3)
    ours.save(tmp_path / "model")
    assert snapgp.load(tmp_path / "model").predict_proba(NEW) == pytest.approx(
        ours.predict_proba(NEW)
    )


@pytest.mark.parametrize("inference", ["map", "lbfgs", "laplace", "advi"])
@pytest.mark.parametrize("solver", solvers.NAMED)
def test_any_inference_works_with_any_solver(solver, inference):
    X, y = series(30)
    gp = GPRegressor(inference=inference, solver=solver, n_draws=4).fit(X, y)
    assert rmse(gp.predict(NEW), np.sin(6 * NEW[:, 0])) < 0.08


@pytest.mark.parametrize("solver", [name for name in solvers.NAMED if name != "dense"])
def test_only_the_dense_solver_takes_derivatives(solver):
    X, y = series()
    with pytest.raises(ValueError, match="need solver='dense'"):
        GPRegressor(solver=solver).fit(X, y, gradients=6 * np.cos(6 * X))
    with pytest.raises(ValueError, match="need solver='dense'"):
        GPRegressor(solver=solver, monotonic={0: 1}).fit(X, y)


@pytest.mark.parametrize("solver", ["inducing", "experts"])
def test_latent_values_are_sampled_only_from_an_exact_density(solver):
    X, y = series()
    with pytest.raises(ValueError, match="no exact joint density"):
        GPClassifier(solver=solver, inference="mcmc").fit(X, y > 0)


def test_unsorted_tied_and_gappy_times(rng):
    line = np.linspace(0, 1, 50)
    t = rng.permutation(np.r_[line, 0.5, 0.5, 1e4 + line])[:, None]
    y = np.sin(6 * t[:, 0]) + 0.1 * rng.standard_normal(102)
    ours, dense = (
        latent(GPRegressor(solver=s, **FIXED).fit(t, y), t) for s in ("state-space", "dense")
    )
    assert np.array(ours) == pytest.approx(np.array(dense), abs=1e-6)


def test_more_points_than_rows_is_exact_in_any_units(rng):
    X = rng.random((40, 1))
    y = 1e3 * (np.sin(6 * X[:, 0]) + 0.1 * rng.standard_normal(40)) + 5e3
    options = {"kernel": Matern52(0.3, 1e6), "noise_variance": 1e4, "inference": "fixed"}
    ours, dense = (GPRegressor(solver=s, **options).fit(X, y) for s in (Inducing(100), "dense"))
    assert np.array(latent(ours, NEW)) == pytest.approx(
        np.array(latent(dense, NEW)), abs=1e-3 * y.std()
    )
