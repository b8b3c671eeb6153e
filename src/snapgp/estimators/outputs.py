"""Several outputs as one GP on the stacked cells of Y, and that GP as one fit for each output."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from snapgp import backend
from snapgp.estimators.fits import Fit
from snapgp.gp import Component, Mixture
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.fitting import fit_setup
from snapgp.inference.options import Options
from snapgp.kernels.binding import as_kernel
from snapgp.parameters import Scaling
from snapgp.tables import Column, Sample, Schema


class Stacking(NamedTuple):
    """Each output is standardised, and a last column says which output a cell belongs to."""

    offsets: np.ndarray
    scales: np.ndarray

    @classmethod
    def learn(cls, samples: Sequence[Sample], center: bool) -> "Stacking":
        each = [Scaling.learn(sample.X, sample.y, (), center) for sample in samples]
        return cls(*np.array([(scaling.y_offset, scaling.y_scale) for scaling in each]).T.copy())

    def stack(self, samples: Sequence[Sample]) -> Sample:
        outputs = np.repeat(np.arange(len(samples)), [len(sample.y) for sample in samples])
        X, y, rows = map(np.concatenate, zip(*((s.X, s.y, s.rows) for s in samples), strict=True))
        scales, noise = self.scales[outputs], None
        if samples[0].noise_variance is not None:
            noise = np.hstack([sample.noise_variance for sample in samples]) / scales**2  # type: ignore[misc]
        y, n_missing = (y - self.offsets[outputs]) / scales, sum(s.n_dropped for s in samples)
        return Sample(np.c_[X, outputs], y, noise, rows, n_missing)

    def cells(self, X: np.ndarray) -> np.ndarray:
        """Every output at each row of `X`."""
        count = len(self.scales)
        return np.c_[np.repeat(X, count, axis=0), np.tile(np.arange(count), len(X))]

    def unstack(self, values: np.ndarray) -> np.ndarray:
        """Samples of `cells` as (rows, outputs, samples), in the user's units."""
        values = values.reshape(-1, len(self.scales), values.shape[-1])
        values = self.offsets[:, None] + self.scales[:, None] * values
        return values if len(self.scales) > 1 else values[:, 0]

    def split(self, joint: Fit, samples: Sequence[Sample]) -> list[Fit]:
        fits, start = [], 0
        for output, sample in enumerate(samples):
            mixture = Mixture([self._seen_by(output, c) for c in joint.mixture.components])
            copies = joint.copies
            copies = None if copies is None else copies[start : start + len(sample.y)] - start
            fits.append(Fit(sample, mixture, joint.diagnostics, copies))
            start += len(sample.y)
        return fits

    def _seen_by(self, output: int, joint: Component) -> Component:
        *inputs, offset, scale = joint.setup.scaling
        own = (self.offsets[output] + self.scales[output] * offset, self.scales[output] * scale)
        scaling = Scaling._make([*(part[:-1] for part in inputs), *own])
        cells = joint.model.X[:, -1] == output
        return at_outputs(joint, [output])._replace(
            setup=joint.setup._replace(scaling=scaling),
            posteriors=[_OneOutput(posterior, output, cells) for posterior in joint.posteriors],  # type: ignore[misc]
        )


def fit_cells(cells: Sample, schema: Schema, options: Options, start: Mapping[str, Any]) -> Fit:
    """From a warm `start` the search takes all the cells; a subset would lose fine scales."""
    copies = cells.copies(None)
    rows = cells.distinct(copies)
    diagnostics = Diagnostics(str(options.inference), n_dropped=cells.n_dropped)
    diagnostics.n_copies = len(cells.y) - len(rows.y)
    with backend.blas_threads(len(rows.y)):
        setup = options.setup(as_kernel(options.kernel), rows, schema)
        component = fit_setup(setup, rows, schema, options, diagnostics, start)
    return Fit(cells, Mixture([component]), diagnostics, copies)


def with_outputs(schema: Schema, names: Sequence[str]) -> Schema:
    return Schema([*schema.columns, Column("(output)", "category", levels=names)], schema.named)


def at_outputs(joint: Component, outputs: Any) -> Component:
    """Ready to add the noise of these outputs to new rows."""
    likelihood = replace(joint.model.likelihood, asked=outputs)  # type: ignore[call-arg]
    return joint._replace(model=replace(joint.model, likelihood=likelihood))


class _OneOutput(NamedTuple):
    """As much of a `Posterior` as a mixture needs to predict."""

    joint_posterior: Any
    output: int
    cells: np.ndarray  # which of the training cells are its own

    def unbatched(self) -> list["_OneOutput"]:
        return [self._replace(joint_posterior=one) for one in self.joint_posterior.unbatched()]

    def mean(self, X: np.ndarray) -> np.ndarray:
        return self.joint_posterior.mean(self._at(X))

    def marginals(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.joint_posterior.marginals(self._at(X))

    def joint(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.joint_posterior.joint(self._at(X))

    def linearise(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, Callable]:
        mean, variance, backward = self.joint_posterior.linearise(self._at(X))
        return mean, variance, lambda *slopes: backward(*slopes)[..., :-1]

    def leave_one_out(self) -> list[np.ndarray]:
        return [part[..., self.cells] for part in self.joint_posterior.leave_one_out()]

    def _at(self, X: np.ndarray) -> np.ndarray:
        return np.c_[X, np.full(len(X), self.output)]
