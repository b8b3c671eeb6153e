"""How many inducing points there are, and which rows decide θ.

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
from snapgp.inference.large import SEARCH_ROWS, Found, find, from_mode
from snapgp.inference.methods import METHODS, Estimate, Job
from snapgp.inference.solver_choice import DENSE_UP_TO, THIN_FROM
from snapgp.inference.sparse.minibatch import stochastic_sites
from snapgp.inference.sparse.placement import SLACK, moved, place, precisions, settings_of, using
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
_NATS_PER_ROW = 2e-3  # a step that gains less changes no prediction, so it is the last
_MAX_PLACINGS = 4
_ROWS_PER_POINT = 20
_TELLING = 0.3  # if sites are less precise, as those of a rare class are, it takes more rows
_COMPARED_ROWS = 2000
_FIRST_BLOCK = 2000  # rows; experts just past the last dense fit are large, to soften the step
_AFTER_MINIBATCHES = 2.0  # nats from settled; their errors are independent, so they do not add up


def fit_sparse(job: Job, method: str, automatic: bool) -> tuple[Model, Estimate, np.ndarray | None]:
    """The model with its final solver, the estimate, and draws that are only for reporting.

    If the choice of solver is `automatic`, local experts take over where they predict better.
    """
    reported = None
    if method == "fixed":
        model = _placed_as_stated(job.model).precise()
        estimate = Estimate.point(_evaluate(model, model.space.stated()))
    elif (found := _search(job)).search is found.model and len(job.model.y) <= THIN_FROM:
        model, start = found.model, found.peak.evaluation.theta
        estimate = METHODS[method](job._replace(model=model, start=start))
    else:
        found, mode = _with_mode(job, found, automatic)
        model, (estimate, reported) = found.model, from_mode(job, method, found, mode)
    job.diagnostics.notes.append(
        "Local experts predicted better than inducing points."
        if isinstance(model.solver, Experts)
        else f"There are {_count(model):,} inducing points."
    )
    return model, estimate, reported


def _search(job: Job) -> Found:
    model, settings, sizes = job.model, settings_of(job.model), _sizes(job.model)
    record, count = Diagnostics(), 0

    def climbed(placed: Model, at: Evaluation) -> tuple[Model, Peak]:
        size = _count(placed)
        n_rows = max(min(sizes.work / 10 / size**2, SEARCH_ROWS), _ROWS_PER_POINT * size)
        n_rows *= np.clip(_TELLING / precisions(at)[0], 1, 10)
        search = _some_rows(placed, int(n_rows))
        return search, climb(search, job.weights, at.theta, record, near=_near(len(search.y)))

    counted = settings.n_points or settings.optimize
    search = using(_some_rows(model, sizes.exact_rows // (3 if counted else 1)), Dense())
    peak = find_mode(search, job.weights, record, job.start, _near(len(search.y)))
    most = settings.n_points or sizes.few_points
    loose = max(SLACK, _LOOSE * len(model.y) / most)
    if not counted and _count(place(model, peak.evaluation, most, loose)) >= most:
        return Found(place(model, peak.evaluation, _limit(model)), search, peak, record)
    record.n_subset_probes, record.n_probes = record.n_subset_probes + record.n_probes, 0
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
    return Found(placed, search, peak, record)


def _with_mode(job: Job, found: Found, automatic: bool) -> tuple[Found, Evaluation]:
    """Evaluated on all the rows, and replaced if blocks of neighbours reveal finer structure."""
    model, peak, settings = found.model, found.peak, settings_of(found.model)
    mode = peak.evaluation if found.search is model else _evaluate(model, peak.evaluation.theta)
    if not model.gaussian or settings.n_points or settings.optimize:
        return found, mode

    size = max(Experts().block_rows, int(_FIRST_BLOCK * (DENSE_UP_TO / len(model.y)) ** 2))
    experts = using(model, Experts(size) if automatic else Experts(), on_device=False)
    near = _near(min(len(model.y), SEARCH_ROWS) - DENSE_UP_TO)
    local, rows = find(job._replace(model=experts, start=None), near)
    some = slice(None, None, 1 + len(rows) // _COMPARED_ROWS)
    y, probe, at = local.search.y[some], local.peak.reading.probe, local.peak.evaluation

    def scores(mode: Evaluation) -> np.ndarray:
        posterior: Any = mode.posterior
        mean, variance = posterior.leave_one_out(rows[some])
        return log_normal(y - mean, variance)

    to_beat, variances = scores(mode), 1.0 / probe.precisions[some]
    gains = log_normal(probe.alpha[some] * variances, variances) - to_beat
    if gains.mean() < _LOOSE + 2 * gains.std() / math.sqrt(len(gains)):
        return found, mode
    if automatic:
        return local, at if local.search is experts else experts.evaluate(at.theta)
    rival = place(model, at, _limit(model))
    rival_mode = _evaluate(rival, at.theta)
    if scores(rival_mode).sum() < to_beat.sum():
        return found, mode
    return local._replace(model=rival), rival_mode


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


def _near(n_rows: int) -> float:
    return max(NEAR, _NATS_PER_ROW * n_rows)


def _sizes(model: Model) -> _Sizes:
    return _GAUSSIAN if model.gaussian else _LATENT


def _count(model: Model) -> int:
    return len(settings_of(model).placed)


def _limit(model: Model) -> int:
    sizes = _sizes(model)
    return int(np.clip(math.sqrt(sizes.work / len(model.y)), sizes.least_points, sizes.most_points))


def _some_rows(model: Model, count: int) -> Model:
    if count >= len(model.y):
        return model
    return model.take(np.random.default_rng(0).choice(len(model.y), count, replace=False))
