"""Finding the latents of new rows."""

import numpy as np
import torch
from torch import Tensor

from snapgp.deep import loop
from snapgp.deep.latent.constraint import squared_distances
from snapgp.deep.latent.model import Latents, Model
from snapgp.deep.latent.views import Decoder
from snapgp.deep.loop import Weights
from snapgp.solvers.lowrank import blocks

_SCHEDULE = loop.Schedule(max_steps=120, round_steps=120, tolerance=0.0, cooling=0.8)


def place(model: Model, latents: Latents, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Their mean and variance. Each starts at the training row that is most like it."""
    distances = (squared_distances(Y[rows], model.Y) for rows in blocks(len(Y), len(model.Y)))
    nearest = np.hstack([block.argmin(axis=1) for block in distances])
    mean = latents.encoder(Y) if latents.encoder else latents.mean[nearest]
    variance = None if latents.variance is None else latents.variance[nearest]
    if latents.encoder and variance is None:
        return mean, None
    known = np.isclose(Y, model.Y[nearest], rtol=0, atol=1e-12, equal_nan=True).all(axis=1)
    new = np.flatnonzero(~known)
    for rows in (new[block] for block in blocks(len(new), 64)):
        mean[rows], found = _descend(model, latents, Y[rows], mean[rows])
        if variance is not None:
            variance[rows] = found
    return mean, variance


@torch.inference_mode(False)
def _descend(model: Model, latents: Latents, Y: np.ndarray, start: np.ndarray) -> list[np.ndarray]:
    """Adam treats every entry alone, so a row's result does not depend on the other rows."""
    seen, origin, scale = model.observed(Y, "cpu"), torch.tensor(start), torch.tensor(latents.scale)
    decoders = [Decoder(*map(torch.tensor, decoder)) for decoder in latents.decoders]
    unit = model.spread([decoder.theta for decoder in decoders], seen, scale)

    def moments(w: Weights) -> tuple[Tensor, Tensor]:
        return origin + unit * w["move"], unit**2 * w["log_variance"].exp()

    def loss(w: Weights) -> Tensor:
        mean, variance = moments(w)
        normal = mean, None if latents.variance is None else variance
        misfits = (d.misfit(model.kernel, s, *normal) for d, s in zip(decoders, seen, strict=True))
        return sum(misfits, model.penalty(*normal, scale))

    rates = {"move": 0.0 if latents.encoder else 1.0, "log_variance": 0.2}
    adam = loop.Adam(loss, dict.fromkeys(rates, 0.0 * start), rates, "cpu")
    loop.minimise("GPLVM", adam, _SCHEDULE)
    return [loop.array(part) for part in moments(adam.weights)]
