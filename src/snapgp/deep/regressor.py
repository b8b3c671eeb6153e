"""`DeepGPRegressor`."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from torch import Tensor

from snapgp import backend
from snapgp.deep.estimator import Saved, check_choice, check_counts
from snapgp.deep.inputs import Reader, inducing_points, shallow_theta, units_of
from snapgp.deep.layers import Learner
from snapgp.deep.loop import Weights, tensor
from snapgp.deep.trained import Trained
from snapgp.deep.variational import Batch, train
from snapgp.estimators.functions import one_or_all
from snapgp.estimators.predictor import Predictor
from snapgp.inference.options import generator
from snapgp.kernels.binding import NAMED
from snapgp.tables import Sample, Schema, samples_of

_MOST_WIDTH = 16  # by default
_HIDDEN_LENGTHSCALE, _HIDDEN_SD = 0.15, 0.02  # at the start, in model units


class DeepGPRegressor(MultiOutputMixin, RegressorMixin, Predictor, Saved):
    """A composition of GPs, fitted by doubly stochastic variational inference.

    Each hidden layer adds a GP to its input, so training starts at the shallow fit. Predictions are
    a mixture of normals, with the methods and the units of `GPRegressor`. The columns of a 2-D `y`
    are fitted independently.

    Parameters
    ----------
    depth : how many layers; 1 is a shallow sparse GP
    width : of the hidden layers; by default the number of columns, up to 16
    kernel : of every layer: "matern52", "matern32", "matern12" or "se"
    n_inducing : inducing points in each layer
    n_draws : how many draws of the hidden layers predictions average over
    batch_size, max_steps : of the training, which stops sooner once the bound stands still
    missing : "raise", or "drop" to leave out rows with missing or infinite values
    random_state : the seed of the minibatches and the draws
    device : where PyTorch trains

    Attributes
    ----------
    noise_variance_ : in the units of y squared
    diagnostics_ : `converged`, and as `trace` the bound after every 100 steps
    """

    _saved_as = "DeepGPRegressor"

    def __init__(
        self,
        depth: int = 3,
        width: int | None = None,
        kernel: str = "matern52",
        *,
        n_inducing: int = 128,
        n_draws: int = 64,
        batch_size: int = 512,
        max_steps: int = 3000,
        missing: str = "raise",
        random_state: Any = 0,
        device: str = "cpu",
    ) -> None:
        self.depth = depth
        self.width = width
        self.kernel = kernel
        self.n_inducing = n_inducing
        self.n_draws = n_draws
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.missing = missing
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        check_choice(self, kernel=NAMED)
        check_counts(self, "depth", "width", "n_inducing", "n_draws", "batch_size", "max_steps")
        (schema, X), rng = Schema.learn(X), generator(self.random_state)
        samples = samples_of(schema, X, y, missing=self.missing)
        return self._adopt(schema, [self._train(sample, schema, rng) for sample in samples])

    def _train(self, sample: Sample, schema: Schema, rng: np.random.Generator) -> Trained:
        reader, units = Reader.learn(sample.X, schema.columns), units_of(sample.y[:, None])
        X, y = reader(sample.X), (sample.y[:, None] - units[0]) / units[1]
        device = backend.torch_device(self.device)
        start, learners, skip = self._start(X, y, device, rng)
        inputs, targets, first_skip = (tensor(part, device) for part in (X, y, skip))

        def forward(weights: Weights, rows: np.ndarray, noise: Tensor) -> Batch:
            H = inputs[rows]
            for level, learner in enumerate(learners[:-1]):
                mean, variance = learner(weights, H)
                normals = tensor(rng.standard_normal(mean.shape), device)
                H = (H if level else H @ first_skip) + mean + variance.sqrt() * normals
            mean, variance = learners[-1](weights, H)
            learners[-1].precisions = 1 / noise
            return Batch((targets[rows] - mean) ** 2 + variance)

        layers, noise, _, diagnostics = train(self, forward, learners, start, len(y), rng)
        diagnostics.n_dropped = sample.n_dropped
        normals = [layer.normals(self.n_draws, rng) for layer in layers[:-1]]
        return Trained(reader, units, layers, normals, noise, skip, diagnostics)

    def _start(
        self, X: np.ndarray, y: np.ndarray, device: str, rng: np.random.Generator
    ) -> tuple[Weights, list[Learner], np.ndarray]:
        """The hidden layers start by passing their input on, and the last as the shallow fit."""
        kernel, shallow = NAMED[self.kernel](), shallow_theta(self.kernel, X, y, rng)
        width = (self.width or min(X.shape[1], _MOST_WIDTH)) if self.depth > 1 else X.shape[1]
        skip = _skip(X, np.exp(-shallow[:-2]), width)
        last = shallow if width == X.shape[1] else shallow_theta(self.kernel, X @ skip, y, rng)
        # Under short length-scales the points follow the density of the rows, not their outliers.
        points = inducing_points(kernel, _hidden_theta(shallow) - 1.5, X, self.n_inducing)
        start, learners = {"noise": last[-1:]}, []
        for level in range(self.depth):
            hidden = level < self.depth - 1
            theta = _hidden_theta(last if level else shallow) if hidden else last[:-1]
            start |= {
                f"{level}.theta": theta,
                f"{level}.points": points @ skip if level else points,
            }
            learners.append(
                Learner(str(level), kernel, width if hidden else 1, len(points), device)
            )
        learners[-1].start_at(start, X @ skip, y, math.exp(2 * last[-1]), rng)
        return start, learners, skip

    def _adopt(self, schema: Schema, outputs: list[Trained]) -> Self:
        self._state, fits = [schema, outputs], []
        for model in outputs:
            draws = list(zip(*model.normals, strict=True)) or [()]
            fits.append(
                model.as_fit(0, model.layers[-1], [partial(_hidden, model, d) for d in draws])
            )
        self.noise_variance_ = one_or_all([model.noise_variances()[0] for model in outputs])
        self.diagnostics_ = one_or_all([model.diagnostics for model in outputs])
        return self._hold(schema, fits)


def _skip(X: np.ndarray, relevance: np.ndarray, width: int) -> np.ndarray:
    """The first layer's linear part. A narrow one keeps principal axes of the relevant columns."""
    if width >= X.shape[1]:
        return np.eye(X.shape[1], width)
    weighted = X * relevance
    sizes, axes = np.linalg.eigh(weighted.T @ weighted / len(X))
    return relevance[:, None] * axes[:, : -width - 1 : -1] / (math.sqrt(12 * sizes[-1]) or 1.0)


def _hidden_theta(shallow: np.ndarray) -> np.ndarray:
    """A column that the shallow fit found much smoother than the others starts smooth."""
    excess = np.maximum(shallow[:-2] - shallow[:-2].min() - 3.5, 0.0)
    return np.log(np.r_[_HIDDEN_LENGTHSCALE * math.sqrt(len(excess)) * np.exp(excess), _HIDDEN_SD])


def _hidden(model: Trained, draw: tuple, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    H = model.reader(X)
    for level, normals in enumerate(draw):
        H = (H if level else H @ model.linear) + model.layers[level].drawn(H, normals)
    return H, np.ones((len(H), 1))
