"""Finding the latents of the training rows, and those of new rows.

The kernels see latents u = scale × z, where z has the standard normal prior. In the plain Bayesian
model the best scale of each dimension is known in closed form, so relevance moves at no cost.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from sklearn.impute import KNNImputer
from torch import Tensor

from snapgp.deep import loop
from snapgp.deep.latent import dynamics
from snapgp.deep.latent.constraint import Encoder, squared_distances
from snapgp.deep.latent.dynamics import Dynamics
from snapgp.deep.latent.views import Collapsed, Decoder, Observed, noise_of, steepness
from snapgp.deep.loop import Weights, array, tensor
from snapgp.kernels import Kernel
from snapgp.kernels.binding import as_kernel
from snapgp.likelihoods import Gaussian
from snapgp.parameters import Data, Space
from snapgp.solvers.lowrank import blocks
from snapgp.storage.codec import register_deep

# A start with little noise and sharp latents keeps dimensions alive until the data have spoken.
_FIRST_NOISE = 0.01
_FIRST_VARIANCE = 0.1
_TOLERANCE = 0.01  # nats per observed cell, over two rounds
_PLACING = loop.Schedule(max_steps=120, round_steps=120, tolerance=0.0, cooling=0.8)


@register_deep
class Latents(NamedTuple):
    """A fitted model, in the kernels' units. Point estimates have no `variance`."""

    mean: np.ndarray
    variance: np.ndarray | None
    scale: np.ndarray
    decoders: list[Decoder]
    encoder: Encoder | None
    dynamics: Dynamics | None
    objective: float


class State(NamedTuple):
    mean: Tensor
    variance: Tensor | None
    scale: Tensor
    penalty: Tensor | float  # what the prior of the latents costs
    dynamics: Dynamics | None = None


@dataclass
class Problem:
    """`Y` is in model units, with NaN for missing values. `views` lists each view's columns."""

    Y: np.ndarray
    views: Sequence[Sequence[int]]
    kernel: Kernel
    data: Data  # that the kernel is bound to
    inference: str
    device: str

    def fit(
        self,
        n_inducing: int,
        back_constrained: bool,
        times: np.ndarray | None,
        time_kernel: str,
        max_steps: int,
        rng: np.random.Generator,
    ) -> tuple[Latents, loop.Outcome]:
        mean = _principal_components(self.Y, self.data.X.shape[1], rng)
        scale = np.sqrt((mean**2).mean(axis=0))
        theta = np.r_[np.zeros(self.kernel.size), 0.5 * math.log(_FIRST_NOISE)]
        points = mean[rng.permutation(len(mean))[:n_inducing]]
        start = {
            "mean": mean,
            "scale": scale,
            "points": points + 0.01 * scale * rng.standard_normal(points.shape),
            "theta": np.tile(theta, (len(self.views), 1)),
        }
        if self.inference == "bayes":
            start["log_variance"] = np.log(_FIRST_VARIANCE * scale**2) + 0.0 * mean
        encoder = Encoder.spanning(self.Y, rng) if back_constrained else None
        if encoder:
            start["basis"] = encoder(self.Y)
            start["mean"] = start["basis"].T @ mean
        if times is not None:
            start["times"] = times
            start["log_timescale"] = dynamics.first_log_lengthscale(time_kernel, times, mean[:, 0])

        self.time_kernel, self.seen = as_kernel(time_kernel), self._observed(self.Y)
        self.space = Space([*self.kernel.parameters, *Gaussian().declare(self.data)])
        tolerance = _TOLERANCE * np.isfinite(self.Y).sum()
        outcome = loop.minimise(
            "GPLVM",
            lambda: loop.QuasiNewton(self._loss, start, self._units, self.device),
            loop.Schedule(max_steps, 50, tolerance, patience=2),
        )
        return self._fitted(outcome.weights, encoder), outcome

    def place(self, latents: Latents, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The mean and variance of new rows. Each starts at the training row that is most like it.

        Adam treats every entry alone, so a row's result does not depend on the other rows.
        """
        nearest = np.hstack(
            [squared_distances(Y[b], self.Y).argmin(1) for b in blocks(len(Y), 256)]
        )
        mean = latents.encoder(Y) if latents.encoder else latents.mean[nearest]
        variance = None if latents.variance is None else latents.variance[nearest]
        known = np.isclose(Y, self.Y[nearest], rtol=0, atol=1e-12, equal_nan=True).all(axis=1)
        new = np.flatnonzero(~known)
        if not (latents.encoder and variance is None):
            for rows in (new[block] for block in blocks(len(new), 64)):
                mean[rows], found = self._descend(latents, Y[rows], mean[rows])
                if variance is not None:
                    variance[rows] = found
        return mean, variance

    def _descend(self, latents: Latents, Y: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, ...]:
        seen, bayes = self._observed(Y), self.inference == "bayes"
        decoders = [Decoder(*(tensor(part, self.device) for part in d)) for d in latents.decoders]
        thetas, scale = [d.theta for d in decoders], tensor(latents.scale, self.device)
        origin, unit = tensor(mean, self.device), self._spread(thetas, seen, scale)

        def moments(w: Weights) -> tuple[Tensor, Tensor]:
            return origin + unit * w["move"], unit**2 * w["log_variance"].exp()

        def loss(w: Weights) -> Tensor:
            mean, variance = moments(w)
            pairs = zip(decoders, seen, strict=True)
            total = sum(
                d.misfit(self.kernel, s, mean, variance if bayes else None) for d, s in pairs
            )
            return total + self._penalty(mean, variance, scale)

        start = {"move": 0.0 * mean, "log_variance": 0.0 * mean}
        rates = {"move": 0.0 if latents.encoder else 1.0, "log_variance": 0.2}
        found = loop.minimise("GPLVM", lambda: loop.Adam(loss, start, rates, self.device), _PLACING)
        return tuple(map(array, moments(loop.tensors(found.weights, self.device))))

    def _observed(self, Y: np.ndarray) -> list[Observed]:
        return [Observed.of(Y[:, columns], self.device) for columns in self.views]

    def _state(self, w: Weights) -> State:
        mean, scale = w["basis"] @ w["mean"] if "basis" in w else w["mean"], w["scale"]
        variance = w["log_variance"].exp() if "log_variance" in w else None
        if "times" not in w:
            if variance is not None:
                scale = (mean**2 + variance).mean(0).sqrt()
            return State(mean, variance, scale, self._penalty(mean, variance, scale))
        sites = dynamics.KNOWN + 0.0 * mean if variance is None else variance / scale**2
        paths = Dynamics(
            self.time_kernel, w["log_timescale"], w["times"], (mean / scale).T, sites.T
        )
        if variance is None:
            return State(mean, None, scale, -paths.posterior().log_evidence.sum(), paths)
        mean, variance, divergence = paths.smoothed()
        return State(scale * mean.T, scale**2 * variance.T, scale, divergence, paths)

    def _penalty(self, mean: Tensor, variance: Tensor | None, scale: Tensor) -> Tensor | float:
        penalty = 0.0 if self.inference == "ml" else 0.5 * ((mean / scale) ** 2).sum()
        if self.inference != "bayes" or variance is None:
            return penalty
        ratio = variance / scale**2
        return penalty + 0.5 * (ratio - ratio.log() - 1.0).sum()

    def _collapsed(self, w: Weights, state: State) -> list[Collapsed]:
        pairs = zip(w["theta"], self.seen, strict=True)
        return [Collapsed.of(self.kernel, t, w["points"], seen, *state[:2]) for t, seen in pairs]

    def _loss(self, w: Weights) -> Tensor:
        state = self._state(w)
        loss = state.penalty - torch.stack([v.bound() for v in self._collapsed(w, state)]).sum()
        if self.inference == "ml":
            return loss
        return loss - self.space.log_prior(w["theta"]).value.sum()

    def _units(self, w: Weights) -> Weights:
        """Roughly each weight's posterior standard deviation, which evens out the curvature."""
        state, typical = self._state(w), 3.0 / math.sqrt(len(self.Y))
        theta = torch.full_like(w["theta"][0], typical)
        theta[-1] *= 0.2
        if self.inference == "map":  # or latents and length-scales shrink together, for the prior
            theta[: len(state.scale)] = 0.0
        units = {"theta": theta, "points": 0.1 * state.scale, "log_timescale": typical}
        if state.variance is None:
            spread = self._spread(w["theta"], self.seen, state.scale)
        else:
            spread, units["log_variance"] = (0.5 * w["log_variance"]).exp(), 1.4
        units["mean"] = 2.0 * (spread.median(0).values if "basis" in w else spread)
        return {name: unit for name, unit in units.items() if name in w}

    def _spread(self, thetas: Sequence[Tensor], seen: list[Observed], scale: Tensor) -> Tensor:
        """How closely each row's observed cells should pin down its latents."""
        precision = scale**-2
        for theta, view in zip(thetas, seen, strict=True):
            counts = view.masks[view.groups].sum(0)[:, None]
            precision = precision + counts * steepness(self.kernel, theta) / noise_of(theta)
        return precision**-0.5

    def _fitted(self, weights: Weights, encoder: Encoder | None) -> Latents:
        w = loop.tensors(weights, self.device)
        state = self._state(w)
        views, paths = self._collapsed(w, state), state.dynamics
        return Latents(
            array(state.mean),
            None if state.variance is None else array(state.variance),
            array(state.scale),
            [view.decoder() for view in views],
            encoder and encoder._replace(weights=encoder.weights @ weights["mean"]),
            paths and Dynamics(paths.kernel, *map(array, paths[1:])),
            float(sum(view.bound() for view in views) - state.penalty),
        )


def _principal_components(Y: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """Scores, of which the first has unit variance. Those that `Y` lacks are faint noise."""
    Y = KNNImputer().fit_transform(Y)
    scores, sizes, _ = np.linalg.svd(Y - Y.mean(axis=0), full_matrices=False)
    rank = min(width, int((sizes > 1e-3 * sizes[0]).sum()))
    latents = 1e-3 * rng.standard_normal((len(Y), width))
    latents[:, :rank] = scores[:, :rank] * sizes[:rank] / sizes[0] * math.sqrt(len(Y))
    return latents
