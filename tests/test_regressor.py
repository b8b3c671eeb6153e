"""The estimator's numbers against independent ones, and its manners."""

import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from helpers import GRID, base, rmse, wave
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as reference
from sklearn.model_selection import cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import snapgp
from snapgp import GPRegressor, kernels


@parametrize_with_checks([GPRegressor(), GPRegressor(inference="map")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("family", "nu"),
    [
        (kernels.SE, np.inf),
        (kernels.Matern12, 0.5),
        (kernels.Matern32, 1.5),
        (kernels.Matern52, 2.5),
    ],
)
def test_fixed_values_match_scikit_learn(family, nu, normalize):
    rng = np.random.default_rng(0)
    X, T = (100 + rng.random((n, 2)) * [10, 0.1] for n in (25, 7))
    y = 5 + 3 * np.sin(X[:, 0])
    options = {"inference": "fixed", "noise_variance": 0.2, "mean": "zero", "normalize": normalize}
    gp = GPRegressor(family([2.0, 0.3], 4.0), **options).fit(X, y)
    kernel = 4.0 * reference.Matern([2.0, 0.3], nu=nu) + reference.WhiteKernel(0.2)
    other = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(X, y)
    for ours, theirs in zip(
        gp.predict(T, return_cov=True), other.predict(T, False, True), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-8)
    assert gp.diagnostics_.log_evidence == pytest.approx(other.log_marginal_likelihood_value_)
    assert gp.hyperparameters_.mode["lengthscale"] == pytest.approx([2.0, 0.3])
    assert gp.hyperparameters_.mode["noise_variance"] == 0.2


@pytest.mark.parametrize(
    "n_rows", [12, 110, 200]
)  # draws are held in one batch, several, or singly
def test_predictions_are_the_mixture_over_the_draws(n_rows):
    rng = np.random.default_rng(0)
    X, T = 3 * rng.random((n_rows, 2)), 3 * rng.random((6, 2))
    y = 2 * np.sin(2 * X[:, 0]) + 0.3 * rng.standard_normal(n_rows)
    gp = GPRegressor(mean="zero").fit(X, y)
    draws, means, covariances = gp.hyperparameters_.draws, [], []
    assert draws["lengthscale"].shape == (16, 2)
    for lengthscale, signal, noise in zip(*draws.values(), strict=True):
        kernel = signal * reference.Matern(lengthscale, nu=2.5) + reference.WhiteKernel(noise)
        one = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(X, y)
        mean, covariance = one.predict(T, return_cov=True)
        means.append(mean)
        covariances.append(covariance)
    each = stats.norm(means, np.sqrt([c.diagonal() for c in covariances]))
    covariance = np.mean(covariances, axis=0) + np.cov(np.transpose(means), bias=True)

    def close(ours, theirs, tolerance=1e-6):
        np.testing.assert_allclose(ours, theirs, atol=tolerance)

    close(gp.predict(T), np.mean(means, axis=0))
    close(gp.predict(T, return_cov=True)[1], covariance)
    close(gp.predict(T, return_std=True)[1], covariance.diagonal() ** 0.5)
    close(gp.log_predictive_density(T, means[0]), np.log(each.pdf(means[0]).mean(axis=0)))
    close(each.cdf(gp.predict_quantiles(T, [0.03])[:, 0]).mean(axis=0), 0.03)
    close(np.cov(gp.sample_y(T, 40_000)), covariance, 0.06 * covariance.max())


def test_leave_one_out_matches_refitting():
    X, y = base(np.random.default_rng(0))
    gp = GPRegressor(kernels.SE(0.2, 1.0), "fixed", noise_variance=0.01, mean="zero")
    loo = gp.fit(X, y).loo()
    for row in (0, 17):
        gp.fit(np.delete(X, row, axis=0), np.delete(y, row))
        mean, std = gp.predict(X[[row]], return_std=True)
        assert (loo.mean[row], loo.variance[row]) == pytest.approx((mean[0], std[0] ** 2))
        assert loo.log_density[row] == pytest.approx(stats.norm(mean[0], std[0]).logpdf(y[row]))


def test_update_is_a_warm_fit_on_all_rows(rng):
    X, y = base(rng)
    old = GPRegressor().fit(X[:38], y[:38])
    before = old.predict(GRID)
    new, cold = old.update(X[38:], y[38:]), GPRegressor().fit(X, y)
    assert (old.predict(GRID) == before).all()
    assert new.diagnostics_.log_posterior > cold.diagnostics_.log_posterior - 0.3
    assert new.diagnostics_.n_probes < cold.diagnostics_.n_probes
    assert abs(new.predict(GRID) - cold.predict(GRID)).max() < 0.03
    assert len(new.loo().mean) == 40


def test_containers_agree(rng):
    X, y = base(rng)
    expected = GPRegressor().fit(X, y).predict(GRID)
    frozen, index = X.copy(), rng.permutation(40)
    frozen.setflags(write=False)
    for inputs, target in [
        (X.tolist(), y.tolist()),
        (pd.DataFrame(X), pd.Series(y, index=index)),
        (pd.DataFrame({"x": X[:, 0]}, dtype="Float64"), pd.DataFrame({"y": y})),
        (frozen, y[:, None]),
    ]:
        assert abs(GPRegressor().fit(inputs, target).predict(GRID) - expected).max() < 1e-12
    with pytest.raises(ValueError, match=r"40 rows.*39"):
        GPRegressor().fit(X, y[:-1])


def test_inputs_are_neither_changed_nor_kept():
    X, y = base(np.random.default_rng(0))
    copies = X.copy(), y.copy()
    gp = GPRegressor().fit(X, y)
    before = gp.predict(GRID), gp.loo().log_density
    assert (copies[0] == X).all() and (copies[1] == y).all()
    X[:], y[:] = 0, 0
    assert (gp.predict(GRID) == before[0]).all() and (gp.loo().log_density == before[1]).all()


def test_named_columns_are_aligned():
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=["a", "b"])
    gp = GPRegressor().fit(frame, np.sin(6 * frame.a))
    assert (gp.predict(frame[["b", "a"]]) == gp.predict(frame)).all()
    with pytest.raises(ValueError, match="'b'"):
        gp.predict(frame.rename(columns={"b": "c"}))


def test_missing_values(rng):
    X, y = base(rng)
    holed, infinite = y.copy(), X.copy()
    holed[5], infinite[7, 0] = np.nan, np.inf
    with pytest.raises(ValueError, match="row 5, column 0 of y"):
        GPRegressor().fit(X, holed)
    with pytest.raises(ValueError, match="row 5"):
        GPRegressor().fit(X, np.ma.masked_array(y, np.arange(40) == 5))
    with pytest.raises(ValueError, match="row 7, column 0"):
        GPRegressor().fit(infinite, y)
    dropped = GPRegressor(missing="drop").fit(infinite, holed)
    rest = GPRegressor().fit(np.delete(X, [5, 7], axis=0), np.delete(y, [5, 7]))
    assert dropped.diagnostics_.n_dropped == 2
    assert (dropped.predict(GRID) == rest.predict(GRID)).all()
    assert np.flatnonzero(np.isnan(dropped.loo().mean)).tolist() == [5, 7]

    Y = np.c_[y, -y]
    Y[::2, 1] = np.nan
    both = GPRegressor(missing="drop").fit(X, Y)
    assert [d.n_dropped for d in both.diagnostics_] == [0, 20]
    assert (both.predict(GRID)[:, 0] == GPRegressor().fit(X, y).predict(GRID)).all()


def test_pipeline_and_cross_validation():
    X, y = base(np.random.default_rng(0))
    assert cross_val_score(make_pipeline(StandardScaler(), GPRegressor()), X, y).min() > 0.8
    variances = np.linspace(0.005, 0.02, 40)
    folds = cross_validate(
        GPRegressor(), X, y, params={"noise_variance": variances}, return_estimator=True
    )
    by_hand = GPRegressor().fit(X[8:], y[8:], noise_variance=variances[8:])
    assert (folds["estimator"][0].predict(GRID) == by_hand.predict(GRID)).all()


def test_results_do_not_depend_on_the_batch(rng):
    X, T = rng.random((200, 5)), rng.random((20_000, 5))
    gp = GPRegressor().fit(X, wave(X))
    alone = gp.predict(T[:10], return_std=True)
    together = gp.predict(np.r_[T, np.full((1, 5), 1e9)], return_std=True)
    assert np.isfinite(together).all()
    np.testing.assert_allclose(np.array(together)[:, :10], alone, atol=1e-8, rtol=0)


def test_what_cannot_fit_in_memory_is_refused():
    X = np.random.default_rng(0).random((400_000, 2))
    with pytest.raises(MemoryError, match=r"1,280\.0 GB"):
        GPRegressor().fit(X[:9], wave(X[:9])).predict(X, return_cov=True)
    with pytest.raises(MemoryError, match=r"400,000 rows needs [\d,.]+ GB"):
        GPRegressor(solver="dense").fit(X, wave(X))


def test_fits_leave_nothing_behind():
    import gc

    def objects_after(n_fits):
        for i in range(n_fits):
            X = np.random.default_rng(i).random((20 + i % 50, 3))
            GPRegressor().fit(X, wave(X)).predict(X)
        gc.collect()
        return len(gc.get_objects())

    assert -objects_after(20) + objects_after(100) < 50


FRESH_PROCESS = """
import sys, numpy as np, snapgp
assert "scipy" not in sys.modules
np.random.seed({seed})
state = np.random.get_state()[1].copy()
rng = np.random.default_rng(0)
X = rng.random((40, 1))
y = np.sin(6 * X[:, 0]) + 0.1 * rng.standard_normal(40)
print(snapgp.infer(X, y).draws["lengthscale"].tobytes().hex())
assert "sklearn" not in sys.modules
print(snapgp.GPRegressor().fit(X, y).predict(X).tobytes().hex())
assert "torch" not in sys.modules and (np.random.get_state()[1] == state).all()
"""


def test_fresh_processes_agree_bit_for_bit_and_import_little():
    first, second = (
        subprocess.check_output([sys.executable, "-c", FRESH_PROCESS.format(seed=s)])
        for s in (1, 2)
    )
    assert first == second


def test_seed_and_row_order_matter_little(rng):
    X, y = base(rng)
    mean, std = GPRegressor().fit(X, y).predict(GRID, return_std=True)
    order = rng.permutation(40)
    for other in (GPRegressor(random_state=1).fit(X, y), GPRegressor().fit(X[order], y[order])):
        assert (abs(other.predict(GRID) - mean) < 0.2 * std).all()


def test_thread_settings_are_restored_even_after_concurrent_fits():
    X = np.random.default_rng(0).random((120, 6))
    with threadpoolctl.threadpool_limits(2):
        before = threadpoolctl.threadpool_info()
        workers = [threading.Thread(target=GPRegressor().fit, args=(X, wave(X))) for _ in range(4)]
        for action in (threading.Thread.start, threading.Thread.join):
            for worker in workers:
                action(worker)
        assert threadpoolctl.threadpool_info() == before


def test_infer_gives_the_estimators_posterior():
    X, y = base(np.random.default_rng(0))
    posterior = snapgp.infer(X, y, kernel="se")
    for name, draws in GPRegressor("se").fit(X, y).hyperparameters_.draws.items():
        assert (posterior.draws[name] == draws).all()
    assert "noise_variance" not in snapgp.infer(X, y, noise_variance=np.full(40, 0.01)).mode


def test_means_decide_what_happens_far_from_the_data():
    X, y = base(np.random.default_rng(0))
    y, far = y + 5 + 20 * X[:, 0], [[6.0]]
    kernel = kernels.SE(0.2, 0.5, fixed=("lengthscale", "signal_variance"))

    def at_far(mean):
        return GPRegressor(kernel, mean=mean).fit(X, y).predict(far)[0]

    assert at_far("zero") == pytest.approx(0)
    assert at_far("constant") == pytest.approx(15, abs=2)
    assert at_far("linear") == pytest.approx(125, abs=12)
    assert at_far(lambda X: 5 + 20 * X[:, 0]) == pytest.approx(125)


def test_a_large_fit_starts_on_a_subset():
    rng = np.random.default_rng(0)
    X = rng.random((700, 3))
    gp = GPRegressor(inference="map").fit(X, wave(X) + 0.1 * rng.standard_normal(700))
    assert gp.diagnostics_.n_subset_probes > 0
    assert gp.diagnostics_.n_probes <= 4
    assert rmse(gp.predict(X), wave(X)) < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "rbf2"}, "kernel must be"),
        ({"inference": "magic"}, "inference must be"),
        ({"likelihood": "laplace"}, "likelihood must be"),
        ({"solver": "magic"}, "solver must be"),
        ({"mean": "cubic"}, "mean must be"),
        ({"noise_variance": -1}, "noise_variance must be"),
        ({"n_draws": 0}, "n_draws must be"),
        ({"random_state": "a"}, "random_state must be"),
        ({"missing": "ignore"}, "missing must be"),
        ({"priors": {"scale": None}}, "priors names 'scale'"),
        ({"kernel": kernels.SE([1, 2])}, "needs 1 value"),
        ({"kernel": kernels.SE(-1)}, "must be positive"),
        ({"kernel": kernels.SE().on(3)}, "column 3"),
        ({"kernel": kernels.SE(fixed=["period"])}, "fixed names 'period'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        GPRegressor(**options).fit(*base(np.random.default_rng(0)))
