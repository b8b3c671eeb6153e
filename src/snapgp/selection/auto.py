"""`kernel="auto"`: search a few structures, then average the good ones."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from snapgp.gp import Component
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.fitting import fit_setup, resolve
from snapgp.inference.options import Options
from snapgp.kernels import SE, Matern32, Matern52
from snapgp.likelihoods import Gaussian, StudentT
from snapgp.likelihoods.student import far_out
from snapgp.parameters import Warp
from snapgp.parameters.scaling import is_constant
from snapgp.selection import outliers, series, tabular
from snapgp.selection.averaging import keep_heaviest
from snapgp.selection.structures import Candidate, Search
from snapgp.tables import Sample, Schema

_MIN_ROWS = 10  # fewer say too little to choose by
_MAX_ROWS, _SUBSET_ROWS = 2000, 1200
_STRETCH = 15
_DOMINANT = 0.3  # the suspects' share of the squared residuals
_SPOILT = 0.25  # nats a row that the others lose


def search(
    sample: Sample, schema: Schema, options: Options, diagnostics: Diagnostics
) -> list[Component]:
    """The components of the mixture, the heaviest first."""
    _check(sample, options)
    if len(sample.y) < _MIN_ROWS or is_constant(sample.y):
        setup = options.setup(Matern52(), sample, schema)
        return [fit_setup(setup, sample, schema, options, diagnostics)]
    weights = resolve(options.inference)[1].weights
    exact = options._replace(solver="dense", device="cpu")
    state = Search(sample, schema, exact, weights, diagnostics)
    if len(sample.y) > _MAX_ROWS:
        state = replace(state, sample=_some_rows(sample), whole=sample)
    chosen = _explore(state)
    if robust := _despite_wild_rows(state):
        chosen = [(robust, 1.0)]
    if options.solver not in ("auto", "dense"):
        chosen = [(_solvable([chosen[0][0], *state.ranked()], sample, schema, options), 1.0)]
    elif state.whole:
        chosen = [(chosen[0][0], 1.0)]
    starts = [Component(c.setup, c.model, c.mode, c.mode[None], [], w) for c, w in chosen]
    return refit(starts, sample, schema, options, diagnostics)


def _some_rows(sample: Sample) -> Sample:
    """Random rows, or random stretches of a series, and the values furthest from the rest."""
    n_rows, rng = len(sample.y), np.random.default_rng(0)
    order = rng.permutation(n_rows)
    if sample.X.shape[1] == 1:
        stretches = rng.permutation(n_rows // _STRETCH)[:, None] * _STRETCH + np.arange(_STRETCH)
        order = sample.X[:, 0].argsort()[stretches.ravel()]
    far = np.flatnonzero(far_out(sample.y))
    widest = far[np.argsort(-abs(sample.y[far] - np.median(sample.y)))[:3]]
    return sample.take(np.union1d(order[:_SUBSET_ROWS], widest))


def _solvable(
    ranked: list[Candidate], sample: Sample, schema: Schema, options: Options
) -> Candidate:
    """The first whose kernel the user's solver takes, with the likelihood of the very first."""
    likelihood = ranked[0].setup.likelihood
    for c in ranked:
        with suppress(ValueError):
            options.setup(c.setup.kernel, sample, schema).model(sample, schema.columns)
            warp = c.setup.warp if isinstance(likelihood, Gaussian) else Warp()
            return c._replace(setup=c.setup._replace(likelihood=likelihood, warp=warp))
    return ranked[0]  # its fit gives the reason


def _explore(state: Search) -> list[tuple[Candidate, float]]:
    first = state.attempt(Matern52(), Warp())
    weights = series.explore(state) if series.is_series(state) else None
    if not first.model.gaussian:  # each attempt costs many factorisations, and one is kept
        if weights is None and state.attempt(SE(), Warp(), first).log_evidence < first.log_evidence:
            state.attempt(Matern32(), Warp(), first)
        return [(state.best(), 1.0)]
    weights = tabular.explore(state) if weights is None else weights
    return [(state.candidates[index], weight) for index, weight in keep_heaviest(weights)]


def _despite_wild_rows(state: Search) -> Candidate | None:
    """The best structure with Student-t noise, if a few rows spoil the fit of the others."""
    best, options, sample = state.best(), state.options, state.sample
    known_noise = options.noise_variance is not None or sample.noise_variance is not None
    if known_noise or options.likelihood != "gaussian" or not best.model.gaussian:
        return None
    squares = best.scores**2
    if (
        squares[outliers.suspects(best.scores)].sum() < _DOMINANT * squares.sum()
        and not far_out(sample.y).any()
    ):
        return None
    wild = outliers.under_student(state.candidates[0].setup, sample, state.schema)
    if not wild.any() or is_constant(sample.y[~wild]):
        return None
    tame = replace(state, sample=sample.take(~wild), candidates=[])
    _explore(tame)
    rival = next(c for c in tame.ranked() if type(c.setup.warp) is Warp)
    if np.mean(rival.log_densities - best.log_densities[~wild]) < _SPOILT:
        return None
    return rival._replace(setup=rival.setup._replace(likelihood=StudentT()))


def refit(
    previous: list[Component],
    sample: Sample,
    schema: Schema,
    options: Options,
    diagnostics: Diagnostics,
) -> list[Component]:
    """The same structures and weights, by the chosen inference; they share the draws."""
    shares = np.diff(np.rint(np.cumsum([0, *(c.weight for c in previous)]) * options.n_draws / 2))
    components: list[Component] = []
    for old, pairs in zip(previous, shares, strict=True):
        options = options._replace(likelihood=old.setup.likelihood)
        setup = options.setup(old.setup.kernel, sample, schema, old.setup.warp)
        own = options._replace(n_draws=min(options.n_draws, 2 * max(1, int(pairs))))
        record = Diagnostics() if components else diagnostics
        components.append(
            fit_setup(setup, sample, schema, own, record, old.values())._replace(weight=old.weight)
        )
        diagnostics.converged &= record.converged
        diagnostics.corrected |= record.corrected
    return components


def _check(sample: Sample, options: Options) -> None:
    if options.inference == "fixed":
        raise ValueError(
            "kernel='auto' has no values to fix; choose a kernel or another inference."
        )
    if set(options.priors or ()) - {"noise_variance", "noise_sd"}:
        raise ValueError("With kernel='auto', priors can name only the noise.")
    if sample.gradients is not None:
        raise ValueError("kernel='auto' cannot take gradients; choose a kernel.")
