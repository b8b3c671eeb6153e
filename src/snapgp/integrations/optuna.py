"""A drop-in replacement for Optuna's `GPSampler`, without PyTorch."""

import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from snapgp import backend
from snapgp.decision.planner import Planner, Runs
from snapgp.decision.variables import Choice, Real, Variables
from snapgp.inference.options import Options

backend.require("optuna", "optuna")

from optuna import Study, distributions, samplers  # noqa: E402
from optuna.search_space import IntersectionSearchSpace  # noqa: E402
from optuna.study import StudyDirection  # noqa: E402
from optuna.trial import FrozenTrial, TrialState  # noqa: E402

_PROPOSED = "snapgp:proposed"  # lets other workers see a running trial's point before it is used
_STATES = (TrialState.COMPLETE, TrialState.FAIL, TrialState.RUNNING)

Space = dict[str, distributions.BaseDistribution]


class SnapSampler(samplers.BaseSampler):
    """Takes `GPSampler`'s arguments. Failed trials steer the search away from their region."""

    def __init__(
        self,
        *,
        seed: int | None = None,
        independent_sampler: samplers.BaseSampler | None = None,
        n_startup_trials: int = 10,
        deterministic_objective: bool = False,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
        warn_independent_sampling: bool = True,
    ) -> None:
        self._rng = np.random.default_rng(seed)
        self._independent = independent_sampler or samplers.RandomSampler(seed=seed)
        self._n_startup_trials = n_startup_trials
        self._options = Options(noise_variance=0 if deterministic_objective else None, n_draws=8)
        self._constraints_func = constraints_func
        self._warn = warn_independent_sampling
        self._intersection = IntersectionSearchSpace()
        self._planner: Planner | None = None
        self._key: tuple[str, Space] | None = None
        self._rows: dict[tuple, list[float] | None] = {}  # of finished trials

    def reseed_rng(self) -> None:
        self._rng = np.random.default_rng()
        self._independent.reseed_rng()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Space:
        return {n: d for n, d in self._intersection.calculate(study).items() if not d.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Space
    ) -> dict[str, Any]:
        with _lock:
            trials = [t for t in study.get_trials(False, _STATES) if t.number != trial.number]
            n_complete = sum(t.state == TrialState.COMPLETE for t in trials)
            if not search_space or n_complete < max(1, self._n_startup_trials):
                return {}
            if self._planner is None or self._key != (study.study_name, search_space):
                variables = Variables([_variable(d) for d in search_space.values()])
                self._planner, self._rows = Planner(variables, self._options), {}
                self._key = (study.study_name, search_space)
            planner = self._planner
            runs, pending = self._history(study, trials, search_space, planner.variables)
            if runs.succeeded.sum() >= 2:
                (unit,) = planner.propose(runs, pending, 1, self._rng)
            else:
                unit = planner.explore(np.r_[runs.unit, pending], self._rng)
            proposed = dict(
                zip(search_space, planner.variables.from_unit(unit).tolist(), strict=True)
            )
            study._storage.set_trial_system_attr(trial._trial_id, _PROPOSED, proposed)
        return {
            name: search_space[name].to_external_repr(value) for name, value in proposed.items()
        }

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        if self._warn and len(study.get_trials(False, [TrialState.COMPLETE])) >= max(
            1, self._n_startup_trials
        ):
            self._warn = False
            warnings.warn(
                f"SnapSampler models only parameters that every trial shares, so {param_name!r} "
                f"and any like it come from {type(self._independent).__name__}.",
                stacklevel=2,
            )
        return self._independent.sample_independent(study, trial, param_name, param_distribution)

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        self._independent.before_trial(study, trial)

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Any) -> None:
        if self._constraints_func:
            samplers._base._process_constraints_after_trial(
                self._constraints_func, study, trial, state
            )
        self._independent.after_trial(study, trial, state, values)

    def _history(
        self, study: Study, trials: list[FrozenTrial], space: Space, variables: Variables
    ) -> tuple[Runs, np.ndarray]:
        finished, pending = [], []
        for t in trials:
            if t.state == TrialState.RUNNING:
                pending.append(_numbers(t, space))
                continue
            if _identity(t) not in self._rows:
                self._rows[_identity(t)] = _numbers(t, space)
            if self._rows[_identity(t)]:
                finished.append(t)

        def unit(rows: list[Any]) -> np.ndarray:
            return variables.to_unit(np.reshape([row for row in rows if row], (-1, len(space))))

        signs = np.array([1 - 2 * (d == StudyDirection.MAXIMIZE) for d in study.directions])
        values = np.reshape([t.values or np.nan * signs for t in finished], (-1, len(signs)))
        measured = [t.constraints for t in finished]
        names = sorted({name for own in measured for name in own})
        constraints = np.array([[own.get(name, np.nan) for name in names] for own in measured])
        points = unit([self._rows[_identity(t)] for t in finished])
        return Runs(points, signs * values, constraints.reshape(len(values), len(names))), unit(
            pending
        )


_lock = threading.Lock()  # not an attribute, so that samplers can be pickled


def _identity(trial: FrozenTrial) -> tuple:
    """Its number alone could belong to another study of the same name."""
    return trial.number, trial.datetime_start


def _variable(distribution: Any) -> Real | Choice:
    if isinstance(distribution, distributions.CategoricalDistribution):
        return Choice(range(len(distribution.choices)))
    return Real(distribution.low, distribution.high, distribution.log, distribution.step)


def _numbers(trial: FrozenTrial, space: Space) -> list[float] | None:
    """None if the trial lacks some of the parameters."""
    numbers = (
        dict(trial.system_attrs.get(_PROPOSED, {})) if trial.state == TrialState.RUNNING else {}
    )
    for name, value in trial.params.items():
        if name in space and (
            trial.distributions[name] == space[name] or space[name]._contains(value)
        ):
            numbers[name] = space[name].to_internal_repr(value)
    return [numbers[name] for name in space] if numbers.keys() >= space.keys() else None
