"""From a table to one fitted mixture for each output."""

from typing import Any, NamedTuple

import numpy as np

from snapgp import backend
from snapgp.gp import Mixture
from snapgp.inference import published
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.fitting import fit_setup, resolve
from snapgp.inference.methods import METHODS
from snapgp.inference.options import Options
from snapgp.kernels.binding import as_kernel
from snapgp.selection import auto
from snapgp.tables import Sample, Schema, samples_of


class Fit(NamedTuple):
    sample: Sample
    mixture: Mixture
    diagnostics: Diagnostics
    copies: np.ndarray | None = None  # for each row, the row that stands for it in the model

    def leave_one_out(self) -> np.ndarray:
        """(mean, variance, log density) for each row that was passed; NaN if it was dropped."""
        sample, modelled = self.sample, self.sample.distinct(self.copies)
        with backend.blas_threads(len(modelled.y)):
            results = np.array(self.mixture.leave_one_out(modelled.X, modelled.y))
        if self.copies is not None:
            results = results[:, np.unique_inverse(self.copies).inverse_indices]
        padded = np.full((3, len(sample.y) + sample.n_dropped), np.nan)
        padded[:, sample.rows] = results
        return padded


def fit_table(
    X: Any, y: Any, options: Options, noise_variance: Any = None, gradients: Any = None
) -> tuple[Schema, list[Fit]]:
    options.check()
    if noise_variance is not None and options.noise_variance is not None:
        raise ValueError("noise_variance was given both to the model and to fit; keep one.")
    schema, X = Schema.learn(X)
    samples = samples_of(schema, X, y, noise_variance, options.missing, gradients)
    return schema, [fit(sample, schema, options) for sample in samples]


def fit(sample: Sample, schema: Schema, options: Options, previous: Fit | None = None) -> Fit:
    """`previous`, a fit to the first rows, gives a warm start.

    Each time the rows pass a power of two the fit starts afresh, so no early mistake lasts.
    """
    method, network = resolve(options.inference)
    merge = method != "fixed" or options.noise_variance == 0
    copies = sample.copies(options.noise_variance) if merge else None
    rows = sample.distinct(copies)
    diagnostics = Diagnostics(str(options.inference), n_dropped=sample.n_dropped)
    diagnostics.n_copies = len(sample.y) - len(rows.y)
    warm = []
    if previous and len(previous.sample.y).bit_length() == len(sample.y).bit_length():
        warm = list(previous.mixture.components)
    with backend.blas_threads(len(rows.y)):
        if method not in METHODS:
            if sample.gradients is not None:
                raise ValueError(f"inference={method!r} cannot take gradients.")
            components = [published.fit(network, rows, schema, options, diagnostics)]
        elif options.kernel != "auto":
            setup = options.setup(as_kernel(options.kernel), rows, schema)
            if any(node.learns for node in setup.kernel.nodes()):
                learning = backend.require("snapgp.deep.learning", "torch")
                setup, warm = learning.learn(setup, rows, schema, options, diagnostics), []
            start = warm[0].values() if warm else None
            components = [fit_setup(setup, rows, schema, options, diagnostics, start)]
        elif warm and sample.gradients is None:
            components = auto.refit(warm, rows, schema, options, diagnostics)
        else:
            components = auto.search(rows, schema, options, diagnostics)
    return Fit(sample, Mixture(components), diagnostics, copies)
