"""From the runs so far to the next points: models, an acquisition function, and its maximum."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from snapgp import backend
from snapgp.decision import acquisition as utilities
from snapgp.decision.acquisition import Acquisition
from snapgp.decision.pareto import non_dominated, open_boxes
from snapgp.decision.polytope import Polytope
from snapgp.decision.search import maximise, random_points
from snapgp.decision.surrogate import Surrogate
from snapgp.decision.variables import Variables
from snapgp.gp.functions import anchors
from snapgp.inference.options import Options
from snapgp.kernels.stationary import Stationary
from snapgp.parameters import Role
from snapgp.parameters.priors import LogNormal, Prior

ACQUISITIONS = ("ei", "ucb", "thompson")
_COLD_EVERY = 6  # runs between fits that forget the warm start, and any mistake in it
_NOISY = 0.01  # a share of the variance above which a point is worth repeating


class Runs(NamedTuple):
    """Objectives are minimised, and constraints hold up to zero. A failed run has a NaN."""

    unit: np.ndarray
    objectives: np.ndarray
    constraints: np.ndarray

    @property
    def succeeded(self) -> np.ndarray:
        return np.isfinite(np.c_[self.objectives, self.constraints]).all(axis=1)

    @property
    def feasible(self) -> np.ndarray:
        return self.succeeded & (self.constraints <= 0).all(axis=1)


@dataclass
class Planner:
    variables: Variables
    options: Options
    acquisition: str = "ei"
    polytope: Polytope | None = None
    reference: np.ndarray | None = None  # of the hypervolume
    starts: dict[str, Any] = field(default_factory=dict)  # each model's last mode

    def explore(self, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A space-filling point: of a few random ones, the furthest from those `taken`."""
        points = random_points(self.variables, self.polytope, 64, rng)
        steps = abs(points[:, None] - taken)
        wrapped = np.minimum(steps, abs(1 - steps))  # on a torus, or the corners would always win
        distances = np.where(self.variables.choices, 0.5 * (steps > 0), wrapped)
        return points[(distances**2).sum(axis=2).min(axis=1, initial=np.inf).argmax()]

    def propose(
        self, runs: Runs, pending: np.ndarray, n: int, rng: np.random.Generator
    ) -> np.ndarray:
        """`n` unit points. Pending ones are believed to give what the models predict."""
        ok = runs.succeeded
        with backend.blas_threads(len(ok)):
            objectives = self.objective_models(runs, rng)
            constraints = [
                self._model(f"constraint {i}", runs.unit[ok], c, rng)
                for i, c in enumerate(runs.constraints[ok].T)
            ]
            failure = [] if ok.all() else [self._model("failure", runs.unit, 0.5 - ok, rng)]
            noisy = max(surrogate.noise for surrogate in objectives) > _NOISY
            scales = _lengthscales(objectives[0])
            for _ in range(n):
                believed = [s.believing(np.r_[pending, runs.unit[~ok]]) for s in objectives]
                acquisition, leaders = self._acquisition(
                    runs, pending, believed, constraints + failure, rng
                )
                taken = np.r_[pending, runs.unit[~ok] if noisy else runs.unit]
                point = maximise(
                    acquisition, self.variables, self.polytope, leaders, scales, taken, rng
                )
                pending = np.r_[pending, point[None]]
        return pending[-n:]

    def objective_models(self, runs: Runs, rng: np.random.Generator) -> list[Surrogate]:
        unit, columns = runs.unit[runs.succeeded], enumerate(runs.objectives[runs.succeeded].T)
        return [self._model(f"objective {i}", unit, _tamed(y), rng) for i, y in columns]

    def _model(
        self, name: str, unit: np.ndarray, y: np.ndarray, rng: np.random.Generator
    ) -> Surrogate:
        noise = self.options.noise_variance if name.startswith("objective") else None
        options = self.options._replace(
            random_state=rng, noise_variance=noise, priors=self._priors(y)
        )
        start = self.starts.get(name) if len(y) % _COLD_EVERY else None
        surrogate = Surrogate.fit(unit, y, self.variables.schema, options, start)
        self.starts[name] = surrogate.component.values()
        return surrogate

    def _priors(self, y: np.ndarray) -> dict[str, Prior] | None:
        """Shorter length-scales than for regression, or the search keeps running to the corners."""
        width = (~self.variables.choices).sum()
        if not width or not isinstance(self.options.kernel, str | Stationary):
            return None
        lengthscale = LogNormal(0.5 * math.log(width) - 1.3, 1.0)
        return {"lengthscale": lengthscale, "signal_sd": LogNormal(math.log(y.std() or 1.0), 1.0)}

    def _acquisition(
        self,
        runs: Runs,
        pending: np.ndarray,
        objectives: list[Surrogate],
        constraints: list[Surrogate],
        rng: np.random.Generator,
    ) -> tuple[Acquisition, np.ndarray]:
        """Also the leading points, round which the search looks closely."""
        feasible = runs.feasible
        if not feasible.any():
            violation = np.where(
                runs.succeeded, np.maximum(runs.constraints, 0).sum(axis=1), np.inf
            )
            believed = [constraint.believing(pending) for constraint in constraints]
            return Acquisition(None, [], believed), runs.unit[np.argsort(violation)[:3]]
        unit, values = runs.unit[feasible], runs.objectives[feasible]
        if constraints and len(pending):
            pending = pending[Acquisition(None, [], constraints)(pending, False)[0] > np.log(0.5)]
        if len(objectives) > 1:
            leaders = np.r_[unit[non_dominated(values)], pending]
            utility = self._hypervolume(objectives, leaders)
            return Acquisition(utility, objectives, constraints), leaders

        (objective,) = objectives
        leaders = np.r_[unit[np.argsort(values[:, 0])[:12]], pending]
        means = objective.mean(leaders)  # under noise, the best value seen was partly luck
        leaders = leaders[np.argsort(means.mean(axis=0))[[0, 0, *range(min(4, len(leaders)))]]]
        if self.acquisition == "thompson":
            posterior = objective.thinned(1).posteriors[0]
            path = posterior.sample_paths(1, anchors(objective.component, rng), 512, rng)
            offset = objective.scaling.x_offset
            return Acquisition(None, [], constraints, lambda x: path(x - offset)[:, 0]), leaders
        utility = (
            utilities.improvement(means.min(axis=1))
            if self.acquisition == "ei"
            else utilities.confidence_bound
        )
        return Acquisition(utility, objectives, constraints), leaders

    def _hypervolume(self, objectives: list[Surrogate], leaders: np.ndarray) -> utilities.Utility:
        front = np.column_stack([s.mean(leaders).mean(axis=0) for s in objectives])
        front = front[non_dominated(front)]
        reference = front.max(axis=0) + 0.1 * np.maximum(np.ptp(front, axis=0), 1.0)
        if self.reference is not None:
            pairs = zip(objectives, self.reference, strict=True)
            reference = np.array([s.scaling.targets(value) for s, value in pairs])
        return utilities.hypervolume_improvement(*open_boxes(front, reference))


def _tamed(y: np.ndarray) -> np.ndarray:
    """Compress values far worse than the first runs, so that one penalty cannot set the scale."""
    early = np.unique(y[:10])
    leaps = np.flatnonzero(early[3:] - early[0] > 1e3 * (early[2:-1] - early[0]))
    ordinary = early[: 3 + leaps[0]] if len(leaps) else early
    reach = 20 * (ordinary[2 * len(ordinary) // 3] - y.min())
    if not reach:
        return y
    limit, softness = y.min() + reach, 0.05 * reach
    return np.minimum(y, limit) + softness * np.log1p(np.maximum(y - limit, 0) / softness)


def _lengthscales(surrogate: Surrogate) -> np.ndarray:
    """The distance over which the model changes along each column, at most the whole range."""
    model, values = surrogate.component.model, surrogate.component.values()
    scales = np.ones(len(model.columns))
    for p in model.space.parameters:
        if p.role == Role.LENGTHSCALE and p.columns:
            np.minimum.at(scales, [int(column.name) for column in p.columns], values[p.name])
    return scales
