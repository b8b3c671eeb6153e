"""From a table to one fitted mixture for each output."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from snapgp import backend
from snapgp.gp import LatentMixture, Mixture, mixture_of
from snapgp.inference import published
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.fitting import fit_setup, resolve
from snapgp.inference.methods import METHODS
from snapgp.inference.options import Options
from snapgp.kernels.binding import as_kernel
from snapgp.likelihoods import Gaussian, Likelihood
from snapgp.selection import auto
from snapgp.tables import Sample, Schema, checks, samples_of


class Fit(NamedTuple):
    sample: Sample
    mixture: Mixture | LatentMixture
    diagnostics: Diagnostics
    copies: np.ndarray | None = None  # for each row, the row that stands for it in the model

    def by_row(self, measure: Callable[[Any, Sample], Any]) -> np.ndarray:
        """`measure(mixture, rows)` with an entry for each row that was passed; NaN if dropped."""
        sample, modelled = self.sample, self.sample.distinct(self.copies)
        with backend.blas_threads(len(modelled.y)):
            results = np.array(measure(self.mixture.with_rows(modelled.per_row), modelled))
        if self.copies is not None:
            results = results[..., np.unique_inverse(self.copies).inverse_indices]
        padded = np.full((*results.shape[:-1], len(sample.y) + sample.n_dropped), np.nan)
        padded[..., sample.rows] = results
        return padded

    def leave_one_out(self) -> np.ndarray:
        """The mean, variance and log density of each row."""
        return self.by_row(lambda mixture, rows: mixture.leave_one_out(rows.X, rows.y))


def fit_table(
    X: Any,
    y: Any,
    options: Options,
    noise_variance: Any = None,
    gradients: Any = None,
    **per_row: Any,
) -> tuple[Schema, list[Fit]]:
    schema, X = Schema.learn(X)
    samples = read_samples(schema, X, y, options, noise_variance, gradients, **per_row)
    return schema, [fit(sample, schema, options) for sample in samples]


def read_samples(
    schema: Schema,
    X: np.ndarray,
    y: Any,
    options: Options,
    noise_variance: Any = None,
    gradients: Any = None,
    **per_row: Any,
) -> list[Sample]:
    options.check()
    if noise_variance is not None and options.noise_variance is not None:
        raise ValueError("noise_variance was given both to the model and to fit; keep one.")
    likelihood = options.observation_model()
    own = read_per_row(likelihood, len(X), per_row)
    samples = samples_of(schema, X, y, noise_variance, options.missing, gradients, own)
    if isinstance(likelihood, Likelihood):
        for sample in samples:
            likelihood.on(sample).check(sample)
    return samples


def read_per_row(likelihood: Any, n_rows: int, given: Mapping[str, Any]) -> np.ndarray | None:
    """The `exposure` or `censored` that the likelihood reads, if either."""
    wanted = getattr(likelihood, "reads", None)
    for name, values in given.items():
        if values is not None and name != wanted:
            raise ValueError(f"The {type(likelihood).__name__} likelihood takes no {name}.")
    if wanted is None:
        return None
    values = given.get(wanted)
    return checks.read_per_row(
        wanted, type(likelihood).per_row if values is None else values, n_rows
    )


def fit(sample: Sample, schema: Schema, options: Options, previous: Fit | None = None) -> Fit:
    """`previous`, a fit to the first rows, gives a warm start.

    Each time the rows pass a power of two the fit starts afresh, so no early mistake lasts.
    """
    method, network = resolve(options.inference)
    merge = method != "fixed" or options.noise_variance == 0
    merge &= isinstance(options.observation_model(), Gaussian)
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
    return Fit(sample, mixture_of(components), diagnostics, copies)
