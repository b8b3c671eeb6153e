import numpy as np
import pytest
from helpers import model_of
from scipy.stats import multivariate_normal

from snapgp.solvers import lowrank
from snapgp.solvers.points import choose_rows


def test_collapsing_summed_statistics_is_gaussian_conditioning(rng):
    features, Y, noise = rng.normal(size=(30, 5)), rng.normal(size=(2, 30)), rng.uniform(1, 2, 30)
    halves = (slice(0, 12), slice(12, 30))
    parts = (lowrank.Statistics.of(features[i], Y[:, i], noise[i]) for i in halves)
    weights, evidence, _ = lowrank.collapse(lowrank.total(parts))
    prior = features @ features.T
    covariance = prior + np.diag(noise)
    assert evidence == pytest.approx(multivariate_normal(cov=covariance).logpdf(Y))
    mean, variance = weights.marginals(features)
    gain = np.linalg.solve(covariance, prior)
    assert mean == pytest.approx(Y @ gain)
    assert variance == pytest.approx(np.diag(prior - prior @ gain))
    expected = -0.5 * (((Y - mean) ** 2 + variance) / noise + np.log(2 * np.pi * noise)).sum(axis=1)
    assert expected - weights.divergence() == pytest.approx(evidence)


def test_the_bound_is_differentiable_under_pytorch(rng):
    torch = pytest.importorskip("torch")
    X, Y = torch.tensor(rng.random(12)), torch.tensor(rng.normal(size=(2, 12)))

    def bound(Z, noise):
        factor = lowrank.inducing_factor((-((Z[:, None] - Z) ** 2) * 9).exp())
        features = lowrank.project(factor, (-((Z[:, None] - X) ** 2) * 9).exp())
        weights, evidence, _ = lowrank.collapse(lowrank.Statistics.of(features, Y, noise))
        left = lowrank.unexplained(1.0, features)
        return evidence, left, weights.divergence(), *weights.marginals(features)

    inputs = (np.linspace(0, 1, 4), rng.uniform(1, 2, 12))
    assert torch.autograd.gradcheck(bound, [torch.tensor(x, requires_grad=True) for x in inputs])


def test_points_are_added_until_little_is_unexplained(rng):
    X = rng.random((600, 2))
    model = model_of(X, X[:, 0], "se")
    kernel, theta, X = model.kernel, np.array([-1.5, 5.0, 0.0]), model.X
    Z = X[choose_rows(kernel, theta, X, 500, 1e-8)]
    factor = lowrank.inducing_factor(kernel.matrix(theta, Z, Z))
    features = lowrank.project(factor, kernel.matrix(theta, Z, X))
    assert len(Z) < 64  # the second column hardly matters
    assert lowrank.unexplained(1.0, features).mean() < 1e-6
