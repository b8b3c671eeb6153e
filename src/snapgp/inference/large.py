"""What fits of many rows share: θ from as many rows as it takes, and predictions from its mode."""

from typing import NamedTuple

import numpy as np

from snapgp.gp import Evaluation, Model
from snapgp.inference.amortized import Peak, find_mode
from snapgp.inference.ascent import NEAR
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.draws import amortized_posterior, antithetic
from snapgp.inference.methods import METHODS, Estimate, Job
from snapgp.inference.options import generator
from snapgp.solvers import Experts

SEARCH_ROWS = 20_000


class Found(NamedTuple):
    model: Model  # of all the rows
    search: Model  # whose peak this is
    peak: Peak
    record: Diagnostics


def find(job: Job, near: float = NEAR) -> tuple[Found, np.ndarray]:
    """The peak, and the rows that it rests on: for experts, enough whole blocks."""
    model, record, rows = job.model, Diagnostics(), np.arange(len(job.model.y))
    while isinstance(model.solver, Experts) and len(rows) > SEARCH_ROWS:
        if (fewer := model.solver.subset(model.X[rows])) is None:
            break
        rows = rows[fewer]
    search = model if len(rows) == len(model.y) else model.take(rows)
    peak = find_mode(search, job.weights, record, job.start, near)
    return Found(model, search, peak, record), rows


def from_mode(
    job: Job, method: str, found: Found, mode: Evaluation | None = None
) -> tuple[Estimate, np.ndarray | None]:
    """An estimate with one draw, and others that are only for reporting.

    With so many rows draws barely change a prediction, and each would cost another pass.
    """
    (model, search, peak, record), diagnostics = found, job.diagnostics
    diagnostics.converged, diagnostics.fallback = record.converged, record.fallback
    diagnostics.n_starts, diagnostics.n_probes = (
        record.n_starts,
        record.n_probes * (search is model),
    )
    diagnostics.n_subset_probes = record.n_subset_probes + record.n_probes - diagnostics.n_probes
    if len(search.y) < len(model.y) or search.solver.name != model.solver.name:
        diagnostics.notes.append(
            f"The hyperparameters were inferred from {len(search.y):,} of the {len(model.y):,} "
            f"rows, with solver={search.solver.name!r}."
        )
    best, draws, chains = peak.evaluation, None, None
    if method == "bayes":
        noise = antithetic(job.n_draws, model.space.size, generator(job.random_state))
        draws = model.space.confine(amortized_posterior(search, job.weights, peak).draw(noise)[0])
    elif method != "map":
        best, draws, _, chains, _ = METHODS[method](job._replace(model=search, start=best.theta))
    if mode is None or best is not peak.evaluation:
        mode = best if search is model else model.evaluate(best.theta)
    diagnostics.trace[:] = [float(mode.value)]
    return Estimate.point(mode)._replace(chains=chains), draws
