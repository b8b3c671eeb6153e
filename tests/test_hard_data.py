"""Data on which GP tools tend to crash, or to give a plausible wrong answer."""

import numpy as np
import pandas as pd
import pytest
from helpers import GRID, base, latent, line, noise_sd, rmse, wave

from snapgp import GPRegressor


def test_noise_free_data_with_default_settings():
    X = line(150)
    gp = GPRegressor().fit(X, X[:, 0] ** 2)
    assert rmse(gp.predict(GRID), GRID[:, 0] ** 2) < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_zero_noise_interpolates(seed):
    X = line(12)
    gp = GPRegressor(noise_variance=0, random_state=seed).fit(X, wave(X))
    mean, std = gp.predict(X, return_std=True)
    assert abs(mean - wave(X)).max() < 1e-6
    assert std.max() < 1e-3
    assert rmse(gp.predict(GRID), wave(GRID)) < 0.01
    assert 0 < gp.diagnostics_.jitter < 1e-8


def test_covariance_and_samples_at_interpolated_points():
    X = line(12)
    y, T = wave(X), np.r_[X, GRID]
    gp = GPRegressor(noise_variance=0).fit(X, y)
    _, std = gp.predict(T, return_std=True)
    _, covariance = gp.predict(T, return_cov=True)
    samples = gp.sample_y(T, 20)
    assert (covariance == covariance.T).all()
    assert np.linalg.eigvalsh(covariance).min() >= -1e-10 * y.var()
    assert abs(covariance.diagonal() - std**2).max() < 1e-10 * y.var()
    assert np.isfinite(samples).all()
    assert abs(samples[:12] - y[:, None]).max() < 5e-3


def test_replicates(rng):
    X = np.repeat(line(8), 5, axis=0)
    y = wave(X) + 0.1 * rng.standard_normal(40)
    gp = GPRegressor().fit(X, y)
    assert rmse(gp.predict(GRID), wave(GRID)) < 0.1
    assert 0.05 < noise_sd(gp) < 0.17
    assert gp.diagnostics_.n_copies == gp.diagnostics_.n_dropped == 0
    with pytest.raises(ValueError, match="Rows 0 and 1"):
        GPRegressor(noise_variance=0).fit(X, y)
    with pytest.raises(ValueError, match="Rows 0 and 1"):
        GPRegressor().fit(X, y, noise_variance=np.zeros(40))
    exact = GPRegressor(noise_variance=0).fit(X, wave(X))
    assert abs(exact.predict(X) - wave(X)).max() < 1e-6


def test_copied_rows_do_not_hide_the_noise(rng):
    X, y = base(rng)
    rows = np.r_[np.arange(40), rng.integers(40, size=30)]
    plain, copied = GPRegressor().fit(X, y), GPRegressor().fit(X[rows], y[rows])
    assert copied.diagnostics_.n_copies == 30
    np.testing.assert_allclose(copied.predict(GRID, return_std=True), plain.predict(GRID, True))
    np.testing.assert_allclose(copied.loo().mean, plain.loo().mean[rows])


def test_clustered_points(rng):
    X = np.r_[rng.random((15, 2)), 0.3 + 1e-7 * rng.random((60, 2))]
    y = ((X - 0.3) ** 2).sum(axis=1)
    for n in range(16, 76):
        gp = GPRegressor().fit(X[:n], y[:n])
    T = rng.random((300, 2))
    assert rmse(gp.predict(T), ((T - 0.3) ** 2).sum(axis=1)) < 0.03
    assert np.isfinite(gp.sample_y(X[-5:], 3)).all()


def test_float32():
    X = line(150).astype("f4")
    y = wave(X)
    single, double = GPRegressor().fit(X, y), GPRegressor().fit(X.astype("f8"), y.astype("f8"))
    assert abs(single.predict(GRID) - double.predict(GRID)).max() < 1e-5 * y.std()
    assert abs(double.predict(GRID.astype("f4")) - double.predict(GRID)).max() < 1e-5


@pytest.mark.parametrize("level", [0.1, 0.0, 1e9])
def test_constant_target(rng, level):
    gp = GPRegressor().fit(rng.random((12, 1)), np.full(12, level))
    mean, std = latent(gp, np.r_[GRID, [[5.0]]])
    assert abs(mean - level).max() <= 1e-9 * max(1, level)
    assert np.isfinite(std).all()
    assert std[-1] > 2 * std.min() > 0


def test_constant_column(rng):
    X, y = base(rng)
    gp = GPRegressor().fit(np.c_[X, np.full(40, 7.0)], y)
    (at_7, std_7), (at_8, std_8) = (latent(gp, np.c_[GRID, np.full(201, v)]) for v in (7, 8))
    assert abs(at_7 - GPRegressor().fit(X, y).predict(GRID)).max() < 0.05
    assert abs(at_8).max() < 2
    assert (std_8 >= std_7).all()
    assert gp.hyperparameters_.summary()["lengthscale[1]"]["note"] == "constant column"


@pytest.mark.parametrize("seed", range(5))
def test_one_or_two_points(seed):
    gp = GPRegressor(random_state=seed)
    mean, std = latent(gp.fit([[0.5]], [3.0]), [[0.5], [0.9]])
    assert mean[0] == pytest.approx(3)
    assert std[1] > 0
    mean, std = latent(gp.fit([[0.0], [1.0]], [-1.0, 3.0]), [[0.1], [0.5], [0.9]])
    assert mean[0] < mean[1] < mean[2]
    assert mean[2] - mean[0] > 0.4
    assert std[1] > 0.2
    with pytest.raises(ValueError, match="0 sample"):
        gp.fit(np.empty((0, 1)), [])


@pytest.mark.parametrize(("a", "b"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_units_of_y(rng, a, b):
    X, y = base(rng)
    plain, scaled = GPRegressor().fit(X, y), GPRegressor().fit(X, a * y + b)

    def agree(first, second):
        np.testing.assert_allclose(first, second, atol=1e-4, rtol=0)

    mean, std = scaled.predict(GRID, return_std=True)
    agree(((mean - b) / a, std / a), plain.predict(GRID, return_std=True))
    agree((scaled.sample_y(GRID, 3) - b) / a, plain.sample_y(GRID, 3))
    agree((scaled.predict_quantiles(GRID, [0.1]) - b) / a, plain.predict_quantiles(GRID, [0.1]))
    agree(noise_sd(scaled) / a, noise_sd(plain))
    density = scaled.log_predictive_density(X, a * y + b)
    agree(density + np.log(a), plain.log_predictive_density(X, y))


def test_units_of_x(rng):
    X, y = base(rng)
    plain, tiny = GPRegressor().fit(X, y), GPRegressor().fit(1e-6 * X, y)
    assert rmse(plain.predict(GRID), wave(GRID)) < 0.12
    assert abs(plain.predict(GRID) - tiny.predict(1e-6 * GRID)).max() < 1e-6
    lengthscales = [gp.hyperparameters_.mode["lengthscale"] for gp in (plain, tiny)]
    assert lengthscales[1] == pytest.approx(1e-6 * lengthscales[0], rel=1e-5)

    X, T, units = rng.random((60, 2)), rng.random((300, 2)), np.array([1e5, 1e-5])
    gp = GPRegressor().fit(X * units, wave(X) + X[:, 1] + 0.05 * rng.standard_normal(60))
    assert rmse(gp.predict(T * units), wave(T) + T[:, 1]) < 0.05


def nanoseconds(X):
    return 1_700_000_000 * 10**9 + np.rint(3600e9 * X).astype(np.int64)


TIMES = {
    "seconds": lambda X: 1.7e9 + 3600 * X,
    "int64": nanoseconds,
    "datetime64": lambda X: nanoseconds(X).astype("M8[ns]"),
    "text": lambda X: nanoseconds(X).astype("M8[ns]").astype(str),
    "frame": lambda X: pd.DataFrame({"t": pd.to_datetime(nanoseconds(X)[:, 0])}),
    "zoned": lambda X: pd.DataFrame(
        {"t": pd.to_datetime(nanoseconds(X)[:, 0], utc=True).tz_convert("Asia/Tokyo")}
    ),
}


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [(name, name) for name in TIMES]
    + [("seconds", "datetime64"), ("datetime64", "seconds"), ("zoned", "text")],
)
def test_timestamps(rng, fitted, asked):
    X, y = base(rng)
    prediction = GPRegressor().fit(TIMES[fitted](X), y).predict(TIMES[asked](GRID))
    assert abs(prediction - GPRegressor().fit(X, y).predict(GRID)).max() < 1e-4


@pytest.mark.parametrize(("fitted", "asked"), [("int64", "datetime64"), ("datetime64", "int64")])
def test_times_in_an_unknown_unit_are_refused(fitted, asked):
    X, y = base(np.random.default_rng(0))
    with pytest.raises(ValueError, match="dates"):
        GPRegressor().fit(TIMES[fitted](X), y).predict(TIMES[asked](GRID))


def test_fast_signal_is_not_noise(rng):
    X = line(120)
    gp = GPRegressor().fit(X, np.sin(80 * X[:, 0]) + 0.05 * rng.standard_normal(120))
    assert rmse(gp.predict(GRID), np.sin(80 * GRID[:, 0])) < 0.1
    assert noise_sd(gp) < 0.12


def test_fast_signal_along_one_of_several_columns(rng):
    X, T = rng.random((200, 4)), rng.random((300, 4))
    gp = GPRegressor().fit(X, np.sin(70 * X[:, 2]) + 0.05 * rng.standard_normal(200))
    assert rmse(gp.predict(T), np.sin(70 * T[:, 2])) < 0.15


def test_many_columns(rng):
    X, T = rng.random((100, 50)), rng.random((300, 50))
    gp = GPRegressor().fit(X, wave(X) + X[:, 1] + 0.05 * rng.standard_normal(100))
    assert rmse(gp.predict(T), wave(T) + T[:, 1]) < 0.2
    assert set(np.argsort(gp.hyperparameters_.mode["lengthscale"])[:2]) == {0, 1}


def test_more_columns_than_rows_or_than_in_training(rng):
    X = rng.random((20, 100))
    gp = GPRegressor().fit(X, wave(X))
    assert np.isfinite(gp.predict(rng.random((5, 100)), return_std=True)).all()
    assert gp.diagnostics_.fallback == "lbfgs"
    assert "trained on up to" in gp.diagnostics_.notes[0]


def test_known_noise_for_each_row(rng):
    X, sd = rng.random((40, 1)), np.tile([0.02, 1.0], 20)
    y, variances = 1e3 * (wave(X) + sd * rng.standard_normal(40)), (1e3 * sd) ** 2
    gp = GPRegressor().fit(X, y, noise_variance=variances)
    assert rmse(gp.predict(GRID), 1e3 * wave(GRID)) < 130
    function = latent(gp, GRID)[1] ** 2
    assert gp.predict(GRID, True)[1] ** 2 == pytest.approx(function + np.median(variances))
    assert gp.predict(GRID, True, noise_variance=9.0)[1] ** 2 == pytest.approx(function + 9)
    for bad in (-variances, variances[:-1]):
        with pytest.raises(ValueError, match="noise_variance"):
            GPRegressor().fit(X, y, noise_variance=bad)


def test_noise_is_in_the_std_unless_switched_off(rng):
    X, T = rng.random((200, 1)), rng.random((2000, 1))
    gp = GPRegressor().fit(X, wave(X) + 0.3 * rng.standard_normal(200))
    fresh = wave(T) + 0.3 * rng.standard_normal(2000)
    low, high = gp.predict_quantiles(T, [0.025, 0.975]).T
    assert np.median(latent(gp, T)[1]) < 0.1
    assert 0.25 < np.median(gp.predict(T, return_std=True)[1]) < 0.36
    assert 0.91 < np.mean((low < fresh) & (fresh < high)) < 0.98


def test_outputs_on_very_different_scales(rng):
    def truth(X):
        return np.c_[1e3 * X[:, 0], 1e-3 * np.sin(40 * X[:, 0])]

    gp = GPRegressor().fit(line(60), truth(line(60)) + rng.standard_normal((60, 2)) * [10, 2e-5])
    assert (np.sqrt(np.mean((gp.predict(GRID) - truth(GRID)) ** 2, axis=0)) < [6, 1e-4]).all()
    for m in (1, 2, 5):
        T = GRID[:m]
        assert [part.shape for part in gp.predict(T, return_std=True)] == [(m, 2), (m, 2)]
        assert gp.predict(T, return_cov=True)[1].shape == (m, m, 2)
        assert gp.sample_y(T, 3).shape == (m, 2, 3)
        assert gp.predict_quantiles(T, [0.1, 0.5, 0.9]).shape == (m, 3, 2)
