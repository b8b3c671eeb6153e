"""Fitting with inducing points: how many there are, and which rows decide θ.

Where a few points explain the function, the bound is nearly the evidence and θ climbs it. Where
they cannot, its peak is biased towards smooth functions and large noise, so θ comes from exact
probes of blocks of rows. Either way, all the rows need to be read only once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from snapgp.gp import Evaluation, LatentModel, Model
from snapgp.inference.amortized import Peak, climb, find_mode
from snapgp.inference.ascent import NEAR
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.draws import amortized_posterior, antithetic
from snapgp.inference.methods import METHODS, Estimate, Job
from snapgp.inference.minibatch import stochastic_sites
from snapgp.inference.options import generator
from snapgp.inference.placement import SLACK, moved, place, precisions, settings_of, using
from snapgp.inference.restarts import neighbours
from snapgp.inference.solver_choice import THIN_FROM
from snapgp.likelihoods.base import log_normal
from snapgp.solvers import Dense, Experts


class _Sizes(NamedTuple):
    exact_rows: int  # of the fit that places the first points, and decides θ if the bound is loose
    few_points: int  # with which θ climbs the bound
    least_points: int  # the limit on their number is between these two,
    most_points: int
    work: float  # and makes rows x points² about this


_GAUSSIAN = _Sizes(1500, 300, 1000, 2000, 2e10)
_LATENT = _Sizes(750, 200, 500, 1000, 2e9)  # a site rule passes over the rows many times

_LOOSE = 0.01  # nats for each row, between the bound and the evidence
_MAX_PLACINGS = 4
_SEARCH_ROWS = 20_000
_ROWS_PER_POINT = 20
_TELLING = 0.3  # if sites are less precise, as those of a rare class are, it takes more rows
_NATS_PER_ROW = 2e-3  # a step that gains less changes no prediction, so it is the last
_CORRELATED = 0.1  # between the residuals of 1,000 pairs, this is three standard errors
_COMPARED_ROWS = 2000
_AFTER_MINIBATCHES = 2.0  # nats from settled; their errors are independent, so they do not add up


class _Found(NamedTuple):
    model: Model  # of all the rows
    search: Model  # whose peak this is
    peak: Peak
    record: Diagnostics


def fit_sparse(job: Job, method: str, automatic: bool) -> tuple[Model, Estimate, np.ndarray | None]:
    """The model with its final solver, the estimate, and draws that are only for reporting.

    If the choice of solver is `automatic`, local experts take over where they predict better.
    """
    model, diagnostics = job.model, job.diagnostics
    if method == "fixed":
        model = _placed_as_stated(model)
        _describe(diagnostics, model, model)
        return model, Estimate.point(_evaluate(model.precise(), model.space.stated())), None

    found, mode = _search(job), None
    if len(model.y) > THIN_FROM or found.search is not found.model:
        found, mode = _with_mode(job, found, automatic)
    model, search, peak, record = found
    diagnostics.n_subset_probes += record.n_probes + record.n_subset_probes
    diagnostics.converged, diagnostics.fallback = record.converged, record.fallback
    _describe(diagnostics, model, search)
    job = job._replace(model=search, start=peak.evaluation.theta)
    if mode is None:
        return model, METHODS[method](job._replace(model=model)), None

    # With so many rows the draws barely change a prediction, and each would cost another pass.
    draws = chains = None
    if method == "bayes":
        noise = antithetic(job.n_draws, model.space.size, generator(job.random_state))
        draws = model.space.confine(amortized_posterior(search, job.weights, peak).draw(noise)[0])
    elif method != "map":
        best, draws, _, chains, _ = METHODS[method](job)
        mode = _evaluate(model, best.theta)
    diagnostics.trace[:] = [float(mode.value)]
    return model, Estimate.point(mode)._replace(chains=chains), draws


def _search(job: Job) -> _Found:
    model, settings, sizes = job.model, settings_of(job.model), _sizes(job.model)
    record, count = Diagnostics(), 0

    def climbed(placed: Model, at: Evaluation) -> tuple[Model, Peak]:
        size = _count(placed)
        n_rows = max(min(sizes.work / 10 / size**2, _SEARCH_ROWS), _ROWS_PER_POINT * size)
        n_rows *= np.clip(_TELLING / precisions(at)[0], 1, 10)
        search = _some_rows(placed, int(n_rows))
        return search, climb(search, job.weights, at.theta, record, near=_near(search))

    counted = settings.n_points or settings.optimize
    search = using(_some_rows(model, sizes.exact_rows // (3 if counted else 1)), Dense())
    peak = find_mode(search, job.weights, record, job.start, _near(search))
    most = settings.n_points or sizes.few_points
    loose = max(SLACK, _LOOSE * len(model.y) / most)
    if not counted and _count(place(model, peak.evaluation, most, loose)) >= most:
        return _Found(place(model, peak.evaluation, _limit(model)), search, peak, record)
    for _ in range(_MAX_PLACINGS):
        placed = place(model, peak.evaluation, most)
        search, peak = climbed(placed, peak.evaluation)
        if _count(placed) <= 1.2 * count:
            break
        count = _count(placed)
    if not counted and _count(placed) >= most:
        placed = place(model, peak.evaluation, _limit(model))
    for _ in range(2 * settings.optimize):
        placed = using(model, moved(search, peak.evaluation.theta))
        search, peak = climbed(placed, peak.evaluation)
    return _Found(placed, search, peak, record)


def _with_mode(job: Job, found: _Found, automatic: bool) -> tuple[_Found, Evaluation]:
    """Evaluated on all the rows, and replaced if blocks of neighbours reveal finer structure."""
    model, peak, settings = found.model, found.peak, settings_of(found.model)
    mode = peak.evaluation if found.search is model else _evaluate(model, peak.evaluation.theta)
    if not model.gaussian or settings.n_points or settings.optimize:
        return found, mode
    pairs = np.concatenate(neighbours(model.X)[:2])
    mean, variance = _left_out(mode, pairs)
    own, others = np.split((model.y[pairs] - mean) / np.sqrt(variance), 2)
    if own @ others < _CORRELATED * (own @ own):
        return found, mode

    experts, rows = using(model, Experts(), on_device=False), np.arange(len(model.y))
    while len(rows) > _SEARCH_ROWS:
        rows = rows[experts.solver.subset(model.X[rows])]
    search, record = experts.take(rows), Diagnostics()
    peak = find_mode(search, job.weights, record, near=_near(search))
    some = slice(None, None, 1 + len(rows) // _COMPARED_ROWS)
    y, probe = search.y[some], peak.reading.probe

    def score(mean: np.ndarray, variance: np.ndarray) -> float:
        return log_normal(y - mean, variance).sum()

    to_beat = score(*_left_out(mode, rows[some]))
    variance = 1.0 / probe.precisions[some]
    if score(y - probe.alpha[some] * variance, variance) < to_beat:
        return found, mode
    if automatic:
        return _Found(experts, search, peak, record), _evaluate(experts, peak.evaluation.theta)
    rival = place(model, peak.evaluation, _limit(model))
    rival_mode = _evaluate(rival, peak.evaluation.theta)
    if score(*_left_out(rival_mode, rows[some])) < to_beat:
        return found, mode
    return _Found(rival, search, peak, record), rival_mode


def _placed_as_stated(model: Model) -> Model:
    settings, sizes, theta = settings_of(model), _sizes(model), model.space.stated()
    at = using(_some_rows(model, sizes.exact_rows // 3), Dense()).evaluate(theta)
    if not settings.optimize:
        return place(model, at, settings.n_points or _limit(model))
    return using(model, moved(place(model, at, settings.n_points or sizes.few_points), theta))


def _evaluate(model: Model, theta: np.ndarray) -> Evaluation:
    settings = settings_of(model)
    if isinstance(model, LatentModel) and settings.batch_size:
        model.best = -math.inf, stochastic_sites(model, theta, settings.placed, settings.batch_size)
        model.tolerance = _AFTER_MINIBATCHES
    return model.evaluate(theta).without_probe()


def _left_out(mode: Evaluation, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    posterior: Any = mode.posterior
    return posterior.leave_one_out(rows)


def _sizes(model: Model) -> _Sizes:
    return _GAUSSIAN if model.gaussian else _LATENT


def _count(model: Model) -> int:
    return len(settings_of(model).placed)


def _near(model: Model) -> float:
    return max(NEAR, _NATS_PER_ROW * len(model.y))


def _limit(model: Model) -> int:
    sizes = _sizes(model)
    return int(np.clip(math.sqrt(sizes.work / len(model.y)), sizes.least_points, sizes.most_points))


def _some_rows(model: Model, count: int) -> Model:
    if count >= len(model.y):
        return model
    return model.take(np.random.default_rng(0).choice(len(model.y), count, replace=False))


def _describe(diagnostics: Diagnostics, model: Model, search: Model) -> None:
    if isinstance(model.solver, Experts):
        diagnostics.notes.append("Local experts predicted better than inducing points.")
    else:
        diagnostics.notes.append(f"There are {_count(model):,} inducing points.")
    if len(search.y) < len(model.y) or search.solver.name != model.solver.name:
        diagnostics.notes.append(
            f"The hyperparameters were inferred from {len(search.y):,} of the {len(model.y):,} "
            f"rows, with solver={search.solver.name!r}."
        )
