"""`fit_many`, and work on other processes: joblib's, and a Dask cluster that loses a worker."""

import gc
import os
import pickle
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import wave
from sklearn.base import clone

import snapgp
from snapgp import GPClassifier, GPRegressor, fit_many, kernels, priors, solvers
from snapgp.estimators.many import FitError
from snapgp.solvers import Dense

NEW = np.array([[0.2, 0.3], [0.8, 0.5]])


def sets(count, n=25):
    """In varied units, and some so fast or so clean that the search is not a straight one."""
    rng = np.random.default_rng(0)
    for number in range(count):
        X = rng.random((n, 2))
        noise = [0.1, 0.0, 1.0][number % 3] * rng.standard_normal(n)
        yield X, 10.0 ** (number % 5) * (wave(X * (1 + number % 4)) + noise)


def assert_same_as_alone(models, datasets, estimator):
    for model, (X, y, *more) in zip(models, datasets, strict=True):
        alone = clone(estimator).fit(X, y, **dict(*more))
        np.testing.assert_allclose(model.predict(X[:3], True), alone.predict(X[:3], True), 1e-4)
        ours, theirs = model.diagnostics_, alone.diagnostics_
        assert (ours.n_probes, ours.n_copies) == (theirs.n_probes, theirs.n_copies)
        assert (ours.log_evidence, ours.jitter) == pytest.approx(
            (theirs.log_evidence, theirs.jitter), rel=1e-4
        )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"inference": "map"},
        {"inference": "map", "noise_variance": 0.01, "mean": "linear"},
        {"inference": "map", "kernel": kernels.SE().on(0) + kernels.Matern32(lengthscale=0.3)},
        {"inference": "map", "kernel": kernels.Warped(kernels.SE())},
        {"inference": "map", "priors": {"noise_variance": priors.Gamma(2.0, 2.0)}},
    ],
    ids=str,
)
def test_each_result_is_the_lone_fit(options):
    datasets, estimator = list(sets(12)), GPRegressor(**options)
    assert_same_as_alone(fit_many(iter(datasets), estimator), datasets, estimator)
    assert not hasattr(estimator, "diagnostics_")


def test_data_sets_of_every_kind_keep_their_order():
    (X, y), *others = sets(3)
    datasets = [(X, y), (X[:9], y[:9]), (X[:, :1], y), (X, 0 * y + 3), (X * [1, 0], y), *others]
    datasets += [(np.r_[X, X], np.r_[y, y]), (X[:1], y[:1]), *sets(1, 210)]
    datasets += [(X, y, {"noise_variance": scale * X[:, 1]}) for scale in (0.01, 1.0)]
    datasets += [(pd.DataFrame({"x": X[:, 0], "c": list("abcde" * 5)}), t) for t in (y, y**2)]
    estimator = GPRegressor(inference="map")
    assert_same_as_alone(fit_many(datasets, estimator), datasets, estimator)
    assert fit_many([]) == []


def test_like_data_sets_share_their_factorisations(monkeypatch):
    calls, prepare = [], Dense.prepare
    monkeypatch.setattr(Dense, "prepare", lambda *given: calls.append(1) or prepare(*given))
    fit_many(list(sets(12))[:1] * 100, GPRegressor(inference="map"))
    assert len(calls) < 20


def test_a_bad_data_set_loses_no_other():
    (X, y), other = sets(2)
    datasets = [(X, y), (X, np.r_[np.nan, y[1:]]), other, (X, y[1:]), None]
    with pytest.warns(RuntimeWarning, match="3 of 5 fits failed.*Data set 1.*NaN"):
        results = fit_many(datasets)
    assert [isinstance(result, FitError) for result in results] == [0, 1, 0, 1, 1]
    assert "25 rows but y has 24" in str(results[3])
    assert_same_as_alone(results[:3:2], datasets[:3:2], GPRegressor())
    assert gc.isenabled()


def test_results_hold_no_factors_yet_do_everything(tmp_path):
    ((X, y),) = sets(1, 50)
    for model in fit_many([(X, y)]) + fit_many([(X, y)], GPRegressor(inference="laplace")):
        expected = model.predict(NEW, True)
        assert len(pickle.dumps(model)) < 20_000
        model.save(tmp_path / "model")
        assert np.array_equal(snapgp.load(tmp_path / "model").predict(NEW, True), expected)
        assert model.update(NEW, y[:2]).loo().mean.shape == (52,)
        assert model.hyperparameters_.draws["lengthscale"].shape == (16, 2)
        assert model.diagnostics_.outliers == []


def test_any_estimator():
    datasets = [(X, y > 0) for X, y in sets(2)]
    for model, data in zip(fit_many(datasets, GPClassifier()), datasets, strict=True):
        assert np.array_equal(
            model.predict_proba(NEW), GPClassifier().fit(*data).predict_proba(NEW)
        )


@dataclass(repr=False)
class Fatal(kernels.Matern52):
    """Ends the first worker that uses it after the file `fuse` has been made."""

    fuse: str = kernels.setting("")
    spared: int = kernels.setting(0)  # the test's own process

    def gram(self, theta, X):
        if os.getpid() != self.spared:
            with suppress(FileNotFoundError):
                Path(self.fuse).unlink()
                os._exit(1)
        return super().gram(theta, X)


def both_jobs(kernel, n_jobs, arm=lambda: None):
    arm()
    models = fit_many(sets(12, 80), GPRegressor(kernel, "map"), n_jobs)
    arm()
    experts = GPRegressor(kernel, "map", solver=solvers.Experts(80, n_jobs)).fit(
        *next(sets(1, 400))
    )
    return [model.predict(NEW, True) for model in (*models, experts)]


def test_other_cores_give_the_same_results():
    np.testing.assert_allclose(both_jobs("matern52", 2), both_jobs("matern52", 1), 1e-6)


def test_a_cluster_that_loses_workers_gives_the_same_results(tmp_path):
    distributed = pytest.importorskip("distributed")
    fuse = tmp_path / "fuse"
    kernel = Fatal(fuse=str(fuse), spared=os.getpid())
    expected = both_jobs(kernel, 1)
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path),
    }
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, silence_logs=50, **settings
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        before = set(client.run(os.getpid).values())
        results = both_jobs(kernel, None, lambda: (client.wait_for_workers(2), fuse.touch()))
        assert not fuse.exists()
        client.wait_for_workers(2)
        assert before - set(client.run(os.getpid).values())
    np.testing.assert_allclose(results, expected, 1e-6)


def test_samples_of_many_experts_keep_their_spread_beyond_the_rows():
    rng = np.random.default_rng(0)
    X = rng.random((4100, 1))
    kernel = snapgp.kernels.Gibbs(0.05)  # it has no Fourier features, so it needs anchors out there
    gp = snapgp.GPRegressor(kernel, "fixed", solver="experts").fit(X, np.sin(20 * X[:, 0]))
    std = gp.predict([[1.2]], return_std=True, include_noise=False)[1]
    np.testing.assert_allclose(gp.sample_functions(400)([[1.2]]).std(), std, rtol=0.2)
