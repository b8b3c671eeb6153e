"""The figures draw the model's own numbers."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from snapgp import GPClassifier, GPRegressor, plots


@pytest.fixture(autouse=True)
def _closed():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(60), "site": rng.choice(["a", "b"], 60)})
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=60), "D")
    return X, np.sin(6 * X.x) + (X.site == "b") + 0.1 * rng.standard_normal(60)


@pytest.fixture(scope="module")
def gp(data):
    X, y = data
    return GPRegressor(missing="drop").fit(X, y.mask(y.index == 2))


def test_a_curve_has_its_bands(data):
    X, y = data
    gp = GPRegressor().fit(X[["x"]], y)
    ax = plots.fit(gp)
    grid, mean = ax.lines[0].get_data()
    np.testing.assert_allclose(mean, gp.predict(grid[:, None]))
    dots, *bands = ax.collections
    np.testing.assert_allclose(dots.get_offsets(), np.c_[X.x, y])
    for band, noisy in zip(bands, (False, True), strict=True):
        top = gp.predict_quantiles(grid[:, None], 0.975, noisy).max()
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(top)


def test_effects_recover_each_columns_part(gp):
    x, site, day = (ax.lines[0].get_data() for ax in plots.effects(gp).axes)
    assert np.std(x[1] - np.sin(6 * x[0])) < 0.08
    assert abs(np.diff(site[1])[0]) == pytest.approx(1, abs=0.2)
    assert np.ptp(day[1]) < 0.2 and day[0][0] >= np.datetime64("2024-01-01")
    with pytest.raises(ValueError, match="no column 'z'"):
        plots.effect(gp, "z")


def test_checks_leave_each_row_out(gp, data):
    kept = ~np.isnan(gp.loo().mean)
    dots = plots.fit(gp).collections[0].get_offsets()
    np.testing.assert_allclose(dots, np.c_[gp.loo().mean, data[1]][kept])
    levels, shares = plots.calibration(gp, plt.subplots()[1]).lines[-1].get_data()
    assert abs(levels - shares).max() < 0.2
    scores = plots.residuals(gp, plt.subplots()[1]).collections[0].get_offsets()[:, 1]
    expected = ((data[1] - gp.loo().mean) / gp.loo().variance ** 0.5)[kept]
    np.testing.assert_allclose(scores, expected, atol=0.3)


def test_hyperparameters(gp):
    ax, summary = plots.hyperparameters(gp), gp.hyperparameters_.summary()
    noise = summary[ax.get_yticklabels()[-1].get_text()]
    ends = ax.collections[0].get_segments()[-1][:, 0]
    np.testing.assert_allclose(ends * noise["median"], [noise["5%"], noise["95%"]])


def test_classifiers(data):
    X, y = data
    labels = np.where(y > 0.5, "yes", "no")
    gp = GPClassifier().fit(X, labels)
    counts = plots.fit(gp).collections[0].get_array().reshape(2, 2)
    assert counts.sum(axis=1).tolist() == [(labels == c).sum() for c in gp.classes_]
    assert np.trace(counts) > 50
    _, probability = plots.effect(gp, "x", plt.subplots()[1]).lines[0].get_data()
    assert probability[30] > 0.7 > 0.3 > probability[90]
    own = plots.residuals(gp, plt.subplots()[1]).collections[0].get_offsets()[:, 1]
    np.testing.assert_allclose(np.log(own), gp.loo().log_density)
    promised, found = plots.calibration(gp, plt.subplots()[1]).lines[-1].get_data()
    assert abs(promised - found)[[0, -1]].max() < 0.25


def test_an_unfitted_model_is_refused():
    for draw in (plots.fit, plots.effects, plots.calibration, plots.residuals):
        with pytest.raises(ValueError, match="fitted"):
            draw(GPRegressor())
