import numpy as np
import pandas as pd
import pytest
from helpers import GRID, base, rmse, wave

import snapgp
from snapgp import GPRegressor
from snapgp.parameters import SoftLog
from snapgp.selection.averaging import stack


def error_ratio(rng, function, width, noise, rows=120):
    """The test error of "auto" over that of the default kernel, and the "auto" model."""
    X, T = rng.random((rows, width)), rng.random((400, width))
    y = function(X) + noise * rng.standard_normal(rows)
    auto, plain = (GPRegressor(kernel).fit(X, y) for kernel in ("auto", "matern52"))
    return rmse(auto.predict(T), function(T)) / rmse(plain.predict(T), function(T)), auto


def test_additive_structure_is_found(rng):
    ratio, auto = error_ratio(rng, lambda X: np.sin(9 * X).sum(axis=1), 5, 0.1)
    assert ratio < 0.4
    assert "Additive(Matern52())" in auto.describe()


def test_a_logarithmic_input_is_warped(rng):
    def function(X):
        return np.sin(3 * np.log(X[:, 0] + 0.03)) * (1 + X[:, 1])

    ratio, auto = error_ratio(rng, function, 2, 0.03)
    assert ratio < 0.85
    assert auto.kernel_.warp[0] > 1


def test_a_plain_function_loses_little(rng):
    ratio, auto = error_ratio(rng, lambda X: wave(X) * X[:, 1], 3, 0.1)
    assert ratio < 1.25
    assert auto.relevance_[2] < 0.02 < auto.relevance_[1] < auto.relevance_[0]


def test_multiplicative_noise_gives_a_log_scale_and_honest_intervals(rng):
    X, T = rng.random((150, 1)), rng.random((2000, 1))
    y, fresh = (np.exp(2 * wave(Z) + 0.3 * rng.standard_normal(len(Z))) for Z in (X, T))
    gp = GPRegressor("auto").fit(X, y)
    low, high = gp.predict_quantiles(T, [0.05, 0.95]).T
    assert "log scale" in gp.describe()
    assert 0.82 < np.mean((low < fresh) & (fresh < high)) < 0.96

    grid, samples = np.linspace(-20, 60, 40_001), gp.sample_y(T[:2], 50_000)
    density = np.exp(gp.log_predictive_density(np.tile(T[0], (len(grid), 1)), grid))
    mean, covariance = gp.predict(T[:2], return_cov=True)
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)
    assert np.trapezoid(grid * density, grid) == pytest.approx(mean[0], rel=1e-3)
    np.testing.assert_allclose(np.cov(samples).diagonal(), covariance.diagonal(), rtol=0.06)


def test_moments_under_a_warp_against_sampling():
    warp, mean = SoftLog(2.0, 0.5), np.array([1.0, -0.3])
    covariance = np.array([[0.3, 0.2], [0.2, 0.4]])
    y = warp.inverse(np.random.default_rng(0).multivariate_normal(mean, covariance, 400_000))
    pair = (mean, covariance.diagonal())
    ours = warp.covariance([part[:, None] for part in pair], pair, covariance)
    np.testing.assert_allclose(warp.mean(*pair), y.mean(axis=0), rtol=0.01)
    np.testing.assert_allclose(ours, np.cov(y.T), rtol=0.02)


def test_trend_and_two_seasons_are_found_in_dated_rows(rng):
    days = np.arange(330)
    truth = 0.02 * days + np.exp(np.sin(2 * np.pi * days / 7)) + 1.5 * np.sin(2 * np.pi * days / 45)
    frame = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
    gp = GPRegressor("auto").fit(frame[:300], truth[:300] + 0.2 * rng.standard_normal(300))
    periods = [
        v[0] / 86_400 for name, v in gp.hyperparameters_.mode.items() if name.endswith("period")
    ]
    assert sorted(periods) == pytest.approx([7, 45], rel=0.03)
    assert rmse(gp.predict(frame[300:]), truth[300:]) < 0.3


def test_no_season_is_invented_in_a_random_walk(rng):
    gp = GPRegressor("auto").fit(np.arange(200)[:, None], rng.standard_normal(200).cumsum())
    assert "Periodic" not in gp.describe()


def test_units_do_not_change_the_search(rng):
    X, y = base(rng)
    plain, scaled = GPRegressor("auto").fit(X, y), GPRegressor("auto").fit(5 + 1e3 * X, 1e-6 * y)
    assert abs(1e6 * scaled.predict(5 + 1e3 * GRID) - plain.predict(GRID)).max() < 1e-4


@pytest.mark.parametrize("seed", range(25))
def test_awkward_tables(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([1, 5, 12, 40, 130])
    columns = {
        "x": np.round(rng.random(rows) ** 4, rng.choice([1, 12])),
        "flag": rng.random(rows) < 0.1,
        "same": np.ones(rows),
        "label": rng.choice(list("abc"), rows),
    }
    frame = pd.DataFrame(columns)[rng.choice(list(columns), rng.integers(1, 5), replace=False)]
    y = np.exp(
        rng.choice([0, 1, 5]) * (columns["x"] + rng.choice([0, 1]) * rng.standard_normal(rows))
    )
    gp = GPRegressor("auto").fit(frame, y)
    assert np.isfinite(gp.predict(frame, return_std=True)).all()
    assert np.isfinite(gp.update(frame[:1], y[:1]).loo()).all()


def test_stacking_recovers_mixture_weights():
    rng = np.random.default_rng(0)
    y = rng.standard_normal(5000) + 6 * (rng.random(5000) < 0.3)
    weights = stack(-0.5 * (y - np.array([[0], [6], [20]])) ** 2)
    assert weights == pytest.approx([0.7, 0.3, 0], abs=0.02)


def test_compare_ranks_by_leave_one_out_density():
    X, y = base(np.random.default_rng(0))
    good, poor = GPRegressor().fit(X, y), GPRegressor(snapgp.kernels.Linear()).fit(X, y)
    table = snapgp.compare(line=poor, curve=good)
    difference = poor.loo().log_density - good.loo().log_density
    assert list(table) == ["curve", "line"]
    assert table["line"]["difference"] == pytest.approx(difference.sum())
    assert table["line"]["difference_se"] == pytest.approx(difference.std(ddof=1) * 40**0.5)
    assert list(snapgp.compare([poor, good])) == ["1", "0"]
    with pytest.raises(ValueError, match="same targets"):
        snapgp.compare(good, GPRegressor().fit(X, -y))


def test_a_season_that_fails_is_not_reported(rng, monkeypatch):
    periods = iter([0.043, None])
    monkeypatch.setattr("snapgp.selection.series._next_period", lambda *_: next(periods))
    X = rng.random((100, 1))
    y = np.sin(6 * X[:, 0]) + X[:, 0] * rng.standard_normal(100)
    assert "Periodic" not in GPRegressor("auto").fit(X, y).describe()
