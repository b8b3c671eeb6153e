"""Linear constraints on the inputs, in unit coordinates."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize

from snapgp.decision.variables import Variables

_TOLERANCE = 1e-9


class Polytope:
    """lower <= A x <= upper on the user's numbers. `free` marks the variables that take part."""

    def __init__(self, variables: Variables, A: np.ndarray, lower: np.ndarray, upper: np.ndarray):
        if A.shape[1] != len(variables):
            raise ValueError(f"A constraint needs {len(variables)} coefficients, not {A.shape[1]}.")
        if A[:, variables.log | variables.discrete].any():
            raise ValueError(
                "Linear constraints can involve only Real variables without log or step."
            )
        self.free = A.any(axis=0) & variables.movable
        shift, self.A = A @ variables.origin, A * variables.span * self.free
        norms = np.maximum(np.linalg.norm(self.A, axis=1), 1e-300)
        self.A, self.lower, self.upper = (
            self.A / norms[:, None],
            (lower - shift) / norms,
            (upper - shift) / norms,
        )

        equal, box = self.lower == self.upper, np.eye(len(variables))[self.free]
        walls = np.r_[self.A[~equal], -self.A[~equal], box, -box]
        limits = np.r_[
            self.upper[~equal], -self.lower[~equal], np.ones(len(box)), np.zeros(len(box))
        ]
        self._walls, self._limits = walls[np.isfinite(limits)], limits[np.isfinite(limits)]
        self._directions = linalg.null_space(
            np.r_[self.A[equal], np.eye(len(variables))[~self.free]]
        )
        deepest = optimize.linprog(  # the point that is furthest from every wall
            np.r_[np.zeros(len(variables)), -1.0],
            np.c_[self._walls, np.ones(len(self._walls))],
            self._limits,
            np.c_[self.A[equal], np.zeros(equal.sum())],
            self.upper[equal],
            bounds=(0, 1),
        )
        if not deepest.success:
            raise ValueError("No point within the bounds meets the linear constraints.")
        self._center = deepest.x[:-1]

    def holds(self, unit: np.ndarray) -> np.ndarray:
        values = unit @ self.A.T
        return ((values > self.lower - _TOLERANCE) & (values < self.upper + _TOLERANCE)).all(-1)

    def fill(self, unit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`unit` with the constrained variables redrawn uniformly, by hit-and-run."""
        points, n_directions = np.tile(self._center, (len(unit), 1)), self._directions.shape[1]
        for _ in range(8 * n_directions):
            heading = rng.standard_normal((len(unit), n_directions)) @ self._directions.T
            speed, room = (
                heading @ self._walls.T,
                np.maximum(self._limits - points @ self._walls.T, 0),
            )
            ahead = (room / np.maximum(speed, 1e-12) + 1e12 * (speed < 1e-12)).min(axis=1)
            behind = (room / np.maximum(-speed, 1e-12) + 1e12 * (speed > -1e-12)).min(axis=1)
            points += rng.uniform(-behind, ahead)[:, None] * heading
        return np.where(self.free, points, unit)

    def climb(self, function: Callable, start: np.ndarray, movable: np.ndarray) -> np.ndarray:
        """A local maximum of a batched `function` within the constraints, or else `start`."""

        def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = function(x[None])
            return -value[0], -gradient[0]

        equal = self.lower == self.upper
        result = optimize.minimize(
            objective,
            start,
            jac=True,
            method="SLSQP",
            bounds=optimize.Bounds(np.where(movable, 0, start), np.where(movable, 1, start)),
            constraints=[
                optimize.LinearConstraint(self.A[rows], self.lower[rows], self.upper[rows])
                for rows in (equal, ~equal)
                if rows.any()
            ],
            options={"maxiter": 25, "ftol": 1e-4},
        )
        return result.x if self.holds(result.x) else start
