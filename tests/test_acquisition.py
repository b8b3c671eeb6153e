"""Acquisition functions against closed forms, sampling and finite differences."""

import numpy as np
import pytest
from helpers import central_differences
from scipy import optimize, stats

from snapgp.decision import acquisition as a
from snapgp.decision.ascent import ascend
from snapgp.decision.pareto import non_dominated, open_boxes
from snapgp.decision.surrogate import Surrogate
from snapgp.decision.variables import Variables
from snapgp.inference.options import Options


def test_log_expected_improvement():
    z = np.linspace(-6, 6, 25)
    expected = np.log(2 * (stats.norm.pdf(z) + z * stats.norm.cdf(z)))
    np.testing.assert_allclose(a.log_shortfall(2 * z + 1, 1.0, 2.0)[0], expected, rtol=1e-8)
    far = np.array([-1e2, -1e3, -1e8])
    asymptote = stats.norm.logpdf(far) - np.log(far**2)
    np.testing.assert_allclose(a.log_shortfall(far, 0.0, 1.0)[0], asymptote, rtol=1e-6)


@pytest.mark.parametrize("n_objectives", [2, 3, 4])
def test_hypervolume_improvement_against_sampling(n_objectives):
    rng = np.random.default_rng(0)
    Y = rng.random((15, n_objectives))
    front = Y[non_dominated(Y)]
    assert len(front) == sum(not (y > Y).all(axis=1).any() for y in Y)
    mean, std = np.full((n_objectives, 1, 1), 0.3), np.full((n_objectives, 1, 1), 0.15)
    value = a.hypervolume_improvement(*open_boxes(front, np.ones(n_objectives)))(mean, std)[0]
    points = rng.uniform(-0.3, 1, (400_000, n_objectives))
    open_ = ~(points[:, None] >= front).all(axis=2).any(axis=1)
    gained = open_ * stats.norm.cdf(points, 0.3, 0.15).prod(axis=1)
    assert np.exp(value.item()) == pytest.approx(gained.mean() * 1.3**n_objectives, rel=0.03)


@pytest.mark.parametrize("name", ["ei", "ucb", "hypervolume", "feasibility"])
@pytest.mark.parametrize("rows", [15, 90])
def test_gradients(name, rows):
    rng = np.random.default_rng(0)
    unit, schema = rng.random((rows, 3)), Variables([(0, 1)] * 3).schema
    first, second, constraint = (
        Surrogate.fit(
            unit, np.sin(5 * x) + 0.3 * rng.standard_normal(rows), schema, Options(n_draws=6), None
        )
        for x in unit.T
    )
    boxes = open_boxes(np.array([[-1.0, 1.0], [0.0, 0.0], [1.0, -1.0]]), np.array([2.0, 2.0]))
    acquisition = {
        "ei": a.Acquisition(a.improvement(np.linspace(-1, -0.5, 6)), [first], [constraint]),
        "ucb": a.Acquisition(a.confidence_bound, [first.believing(unit[:2] / 2)], []),
        "hypervolume": a.Acquisition(a.hypervolume_improvement(*boxes), [first, second], []),
        "feasibility": a.Acquisition(None, [], [second, constraint]),
    }[name]
    points = rng.random((4, 3))
    expected = central_differences(lambda shift: acquisition(points + shift)[0], np.zeros(3))
    np.testing.assert_allclose(acquisition(points)[1], expected, rtol=1e-4, atol=1e-5)


def test_ascent_finds_a_maximum_on_the_boundary(rng):
    root, peak = rng.standard_normal((4, 4)) + 3 * np.eye(4), np.array([0.3, 1.2, 0.6, 0.5])

    def function(x):
        z = (x - peak) @ root
        return -(z**2).sum(axis=-1), -2 * z @ root.T

    best = optimize.minimize(lambda x: -function(x)[0], np.full(4, 0.5), bounds=[(0, 1)] * 4)
    assert ascend(function, rng.random((5, 4)), np.ones(4))[1].max() > -best.fun - 0.02
