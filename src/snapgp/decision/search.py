"""Maximising an acquisition function: screen many points, then climb from the best few."""

import numpy as np

from snapgp.decision.acquisition import Acquisition
from snapgp.decision.ascent import ascend
from snapgp.decision.polytope import Polytope
from snapgp.decision.variables import Variables

_N_GLOBAL, _N_LOCAL = 384, 256
_N_STARTS = 3  # of each kind
_SCREENING_DRAWS = 1


def random_points(
    variables: Variables, polytope: Polytope | None, size: int, rng: np.random.Generator
) -> np.ndarray:
    unit = variables.spread(rng.random((size, len(variables))))
    return polytope.fill(unit, rng) if polytope else unit


def maximise(
    acquisition: Acquisition,
    variables: Variables,
    polytope: Polytope | None,
    leaders: np.ndarray,
    scales: np.ndarray,
    taken: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The best unit point that is not `taken`, if one can be found.

    Half the search is near the `leaders`, since in many dimensions random points never are.
    """
    far = random_points(variables, polytope, _N_GLOBAL, rng)
    near = leaders[rng.integers(len(leaders), size=_N_LOCAL)]
    reach = np.exp(rng.uniform(np.log(0.003), 0, (_N_LOCAL, 1)))
    if polytope:  # a blend of two allowed points is allowed
        near = np.where(polytope.holds(near)[:, None], near, far[:_N_LOCAL])
        near = near + reach * (far[:_N_LOCAL] - near)
    else:
        changed = rng.random(near.shape) < rng.uniform(0.15, 1.3, (_N_LOCAL, 1))
        near = near + changed * reach * 0.4 * scales * rng.standard_normal(near.shape)
    swap = rng.random(near.shape) < 0.15
    kept = leaders[0] if polytope else near
    near = variables.snap(np.where(variables.choices, np.where(swap, far[:_N_LOCAL], kept), near))
    screen = acquisition.thinned(_SCREENING_DRAWS)
    far, near = (group[np.argsort(-screen(group, False)[0])] for group in (far, near))
    points = np.r_[far[:_N_STARTS], near[:_N_STARTS]]

    def climb(points: np.ndarray, movable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not movable.any():
            return points, acquisition(points, False)[0]
        if not polytope:
            return ascend(acquisition, points, scales * movable)
        points = np.array([polytope.climb(acquisition, x, movable) for x in points[::_N_STARTS]])
        return points, acquisition(points, False)[0]

    points, values = climb(points, variables.movable)
    if variables.discrete.any():
        points = variables.snap(points)
        values = acquisition(points, False)[0]
        for _ in range(3):
            around = variables.neighbours(points[values.argmax()])
            best = values.max()
            points, values = np.r_[points, around], np.r_[values, acquisition(around, False)[0]]
            if values.max() <= best:
                break
        polished, gains = climb(points[[values.argmax()]], variables.movable & ~variables.discrete)
        points, values = np.r_[points, polished], np.r_[values, gains]
    ranked = np.r_[points[np.argsort(-values)], near[: _N_LOCAL // 16], far]
    fresh = (x for x in ranked if not (abs(taken - x).max(axis=1) < 1e-7).any())
    return next(fresh, ranked[0])
