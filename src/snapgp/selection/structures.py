"""Fitting one candidate structure quickly, from where a related one ended."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from snapgp.gp import Model, Setup
from snapgp.inference.amortized import climb, find_mode
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.options import Options
from snapgp.kernels import Kernel
from snapgp.likelihoods.base import log_normal
from snapgp.networks.attention import Weights
from snapgp.parameters import Role, Warp
from snapgp.tables import Sample, Schema

_NEAR = 4.0  # nats: structures differ by far more, so their modes need not be exact


class Candidate(NamedTuple):
    setup: Setup
    model: Model
    mode: np.ndarray
    log_evidence: float  # of the structure, with θ integrated out by Laplace's method
    log_densities: np.ndarray  # of each row, given the others
    scores: np.ndarray  # each row's standardised residual, likewise


@dataclass
class Search:
    sample: Sample
    schema: Schema
    options: Options
    weights: Weights
    diagnostics: Diagnostics
    candidates: list[Candidate] = field(default_factory=list)
    whole: Sample | None = None  # if `sample` is only some of the rows

    def attempt(self, kernel: Kernel, warp: Warp, parent: Candidate | None = None) -> Candidate:
        setup = self.options.setup(kernel, self.sample, self.schema, warp)
        model = setup.model(self.sample, self.schema.columns)
        setup.solver.check_size(len(model.y), model.kernel, 1)
        record = Diagnostics()
        if parent is None:
            peak = find_mode(model, self.weights, record, near=_NEAR)
        else:
            peak = climb(model, self.weights, _inherit(model, parent), record, near=_NEAR)
        self.diagnostics.n_probes += record.n_probes
        self.diagnostics.n_subset_probes += record.n_subset_probes

        scaling, y, probe = setup.scaling, self.sample.y, peak.reading.probe
        jacobian = warp.log_slope(y) - np.log(scaling.y_scale)
        volume = 0.5 * np.linalg.slogdet(2 * np.pi * peak.reading.covariance)[1]
        variances = 1 / probe.precisions[: len(y)]
        residuals = probe.alpha[: len(y)] * variances
        densities = jacobian + log_normal(residuals, variances)
        evidence = float(peak.evaluation.value + volume + jacobian.sum())
        scores = residuals / np.sqrt(variances)
        mode = peak.evaluation.theta
        self.candidates.append(Candidate(setup, model, mode, evidence, densities, scores))
        return self.candidates[-1]

    def on_rows(self, n_rows: int) -> "Search":
        """A new search on a random subset."""
        rows = np.random.default_rng(0).permutation(len(self.sample.y))[:n_rows]
        return replace(
            self, sample=self.sample.take(rows), diagnostics=Diagnostics(), candidates=[]
        )

    def ranked(self) -> list[Candidate]:
        return sorted(self.candidates, key=lambda candidate: -candidate.log_evidence)

    def best(self) -> Candidate:
        return self.ranked()[0]


def _inherit(model: Model, parent: Candidate) -> np.ndarray:
    """A start that takes each of the parent's hyperparameters over to the first one like it."""
    space, old = model.space, parent.model.space
    theta, inherited = space.expand(space.start).copy(), old.expand(parent.mode)
    unused = list(old.parameters)
    for p in space.parameters:
        match = next((q for q in unused if (q.role, q.size) == (p.role, p.size)), None)
        if match is not None:
            unused = [q for q in unused if q is not match]
            values = inherited[old.slices[match.name]]
            # A richer structure should get the chance to explain what the parent called noise.
            theta[space.slices[p.name]] = values - 0.3 * (p.role == Role.NOISE)
    return theta if space.free is None else theta[space.free]
