"""`kernel="auto"`: search a few structures, then average the good ones."""

import numpy as np

from snapgp.gp import Component
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.fitting import fit_setup, resolve
from snapgp.inference.options import Options
from snapgp.kernels import Matern52
from snapgp.parameters import Warp
from snapgp.parameters.scaling import is_constant
from snapgp.selection import series, tabular
from snapgp.selection.averaging import keep_heaviest
from snapgp.selection.structures import Search
from snapgp.tables import Sample, Schema

_MIN_ROWS = 10  # fewer say too little to choose by


def search(
    sample: Sample, schema: Schema, options: Options, diagnostics: Diagnostics
) -> list[Component]:
    """The components of the mixture, the heaviest first."""
    _check(sample, options)
    if len(sample.y) < _MIN_ROWS or is_constant(sample.y):
        setup = options.setup(Matern52(), sample, schema)
        return [fit_setup(setup, sample, schema, options, diagnostics)]
    state = Search(sample, schema, options, resolve(options.inference)[1].weights, diagnostics)
    state.attempt(Matern52(), Warp())
    weights = series.explore(state) if series.is_series(state) else None
    if weights is None:
        weights = tabular.explore(state)
    chosen = [(state.candidates[index], weight) for index, weight in keep_heaviest(weights)]
    starts = [Component(c.setup, c.model, c.mode, c.mode[None], [], w) for c, w in chosen]
    return refit(starts, sample, schema, options, diagnostics)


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
