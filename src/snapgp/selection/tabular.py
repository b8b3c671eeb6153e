"""The search for tables: change one thing at a time, and build on what raises the evidence."""

import numpy as np

from snapgp.kernels import SE, Additive, Exponential, Kernel, Matern12, Matern32, Matern52, Warped
from snapgp.parameters import Warp
from snapgp.selection.averaging import stack
from snapgp.selection.structures import Search
from snapgp.selection.targets import promising_warp

_CLEAR = 8.0  # nats
_SCREENING_ROWS = 100
_MAX_COLUMNS = 24  # beyond it, structures with several hyperparameters per column rarely pay


def explore(search: Search) -> np.ndarray:
    """A weight for each of the search's candidates."""

    def gain(kernel: Kernel) -> float:
        parent = search.best()
        kernel = Warped(kernel) if isinstance(parent.setup.kernel, Warped) else kernel
        return search.attempt(kernel, parent.setup.warp, parent).log_evidence - parent.log_evidence

    width = sum(column.kind != "category" for column in search.schema.columns)
    if warp := promising_warp(search):
        search.attempt(Matern52(), warp, search.best())
    if 0 < width <= _MAX_COLUMNS:
        gain(Warped(Matern52()))
    if width:
        rougher = gain(Matern32())
        if not 0 < rougher < _CLEAR:
            gain(Matern12() if rougher > 0 else SE())
    if 0 < width <= _MAX_COLUMNS:
        gain(SE() + Matern32())
        if rougher > -_CLEAR / 4 and width > 1:
            gain(SE() * Exponential())
        if width > 1 and _looks_additive(search):
            search.attempt(Additive(Matern52()), search.best().setup.warp)
            search.attempt(
                Additive(Matern52()) + SE(), search.best().setup.warp, search.candidates[-1]
            )
    return stack(np.array([candidate.log_densities for candidate in search.candidates]))


def _looks_additive(search: Search) -> bool:
    """Judged on a few rows, since an additive kernel builds a matrix for each column."""
    warp: Warp = search.best().setup.warp
    few = search.on_rows(_SCREENING_ROWS)
    joint, additive = (few.attempt(k, warp) for k in (Matern52(), Additive(Matern52())))
    return additive.log_evidence > joint.log_evidence
