import numpy as np
import pytest
from scipy import stats

import snapgp


def assert_honest(result, truth, precision):
    assert abs(result.mean - truth) < 4 * result.std < 4 * precision


def test_over_a_box(rng):
    result = snapgp.integrate(
        lambda x: 5 + np.sin(x[0]) * x[1] ** 2, [(0, np.pi), (-1, 2)], 30, rng
    )
    assert_honest(result, 15 * np.pi + 6, 0.01)
    assert result.x.shape == (30, 2)


def test_under_a_correlated_gaussian(rng):
    mean, covariance = np.array([1.0, -2.0]), np.array([[0.5, 0.2], [0.2, 0.3]])
    result = snapgp.integrate(lambda x: np.cos(x.sum()), None, 40, rng, gaussian=(mean, covariance))
    assert_honest(result, np.cos(-1) * np.exp(-covariance.sum() / 2), 0.005)


def test_a_kink_widens_the_error_bar(rng):
    kinked, smooth = (
        snapgp.integrate(lambda x, p=power: abs(x[0] - 0.3) ** p, [(0, 1)], 30, rng)
        for power in (1, 2)
    )
    assert abs(kinked.mean - 0.29) < 1e-3
    assert kinked.std > 20 * smooth.std


def test_a_constant():
    assert snapgp.integrate(lambda x: 2.0, [(0, 3)], 10).mean == pytest.approx(6)


def test_the_evidence_of_a_conjugate_model(rng):
    design, y = rng.standard_normal((20, 2)), rng.standard_normal(20)

    def log_likelihood(weights):
        return stats.norm.logpdf(y, design @ weights, 0.5).sum()

    result = snapgp.integrate(log_likelihood, None, 40, rng, gaussian=([0, 0], 1.0), log=True)
    truth = stats.multivariate_normal(cov=design @ design.T + 0.25 * np.eye(20)).logpdf(y)
    assert_honest(result, truth, 0.5)


def test_a_skewed_log_density_that_is_zero_in_places(rng):
    result = snapgp.integrate(
        lambda x: stats.gamma.logpdf(x, 4).sum() - 500, [(-1, 20)] * 2, 80, rng, log=True
    )
    assert result.mean == pytest.approx(-500, abs=0.3)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="either bounds or gaussian"):
        snapgp.integrate(np.sum)
    with pytest.raises(ValueError, match="low < high"):
        snapgp.integrate(np.sum, [(1, 1)])
    with pytest.raises(ValueError, match="gave nan at"):
        snapgp.integrate(lambda x: np.nan, [(0, 1)])


def test_selected_rows_fill_the_gaps(rng):
    X = np.r_[rng.uniform(0, 0.2, 15), rng.uniform(0.45, 0.6, 15)][:, None]
    gp = snapgp.GPRegressor().fit(X, np.sin(25 * X[:, 0]) + 0.02 * rng.standard_normal(30))
    pool = rng.random((3000, 1))
    chosen = np.sort(pool[snapgp.select_rows(gp, pool, 4), 0])
    assert np.diff(chosen).min() > 0.05
    assert abs(chosen[:, None] - X.T).min() > 0.04
