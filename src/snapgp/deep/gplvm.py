"""`GPLVM`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from snapgp import backend
from snapgp.deep.estimator import Saved, check_choice, check_counts
from snapgp.deep.inputs import units_of
from snapgp.deep.latent.fitting import Fitting
from snapgp.deep.latent.model import Latents, Model
from snapgp.deep.latent.placing import place
from snapgp.deep.latent.views import noise_of, steepness
from snapgp.estimators.fitted import Fitted
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.options import generator
from snapgp.kernels import Kernel, Linear
from snapgp.kernels.binding import NAMED
from snapgp.parameters import Data, Scaling
from snapgp.solvers.lowrank import blocks
from snapgp.tables import Schema, checks

_KERNELS: dict[str, type[Kernel]] = {**NAMED, "linear": Linear}


class GPLVM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Fitted, Saved):
    """The Gaussian process latent variable model: each column is a GP of a few hidden ones.

    X may hold NaN for missing values. Latent dimensions come in order of relevance.

    Parameters
    ----------
    n_components : latent dimensions; by default up to 10 for "bayes", which turns off those that
        it does not need, and 2 otherwise
    inference : "bayes" for a variational posterior of the latents, "map" or "ml" for a point
    kernel : "se", "matern52", "matern32", "matern12" or "linear"
    n_inducing : how many inducing points
    back_constrained : True makes the latents a smooth function of the data
    views : lists of columns that each get their own kernel and noise, and share the latents
    dynamics : the kernel over time, used when `fit` is given `times`
    normalize : False gives all columns one scale, as PCA does, where each would get its own
    max_steps : the most steps of L-BFGS from one start
    random_state : the seed of the inducing points
    device : where PyTorch trains

    Attributes
    ----------
    embedding_, embedding_std_ : the training rows' latents; the std is zero for a point estimate
    relevance_ : each dimension's share of the variation; a row for each of `views`, if given
    noise_variance_ : of each column
    diagnostics_ : `converged`, `trace`, and as `log_evidence` the bound that was reached
    """

    _saved_as = "GPLVM"

    def __init__(
        self,
        n_components: int | None = None,
        inference: str = "bayes",
        kernel: str = "se",
        *,
        n_inducing: int = 50,
        back_constrained: bool = False,
        views: Sequence[Sequence[int | str]] | None = None,
        dynamics: str = "matern32",
        normalize: bool = True,
        max_steps: int = 1000,
        random_state: Any = 0,
        device: str = "cpu",
    ) -> None:
        self.n_components = n_components
        self.inference = inference
        self.kernel = kernel
        self.n_inducing = n_inducing
        self.back_constrained = back_constrained
        self.views = views
        self.dynamics = dynamics
        self.normalize = normalize
        self.max_steps = max_steps
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any = None, times: Any = None) -> Self:
        """With `times`, one number or date for each row, the latents follow smooth paths."""
        check_choice(self, inference=("bayes", "map", "ml"), kernel=_KERNELS, dynamics=NAMED)
        check_counts(self, "n_components", "n_inducing", "max_steps")
        schema, X = Schema.learn(X)
        scaling = _scaling(schema, X, self.normalize)
        width = self.n_components or min(10 if self.inference == "bayes" else 2, X.shape[1])
        size, clock = min(self.n_inducing, len(X)), None
        backend.check_memory(
            len(X) * size * (size + 20 * width), f"A GPLVM of {len(X):,} rows", "Fit on fewer."
        )
        if times is not None:
            clock = self._learn_clock(times, len(X), width)
            times = _read_times(times, *clock)
        Y, rng = scaling.inputs(X), generator(self.random_state)
        model, device = self._model_of(schema, Y, width), backend.torch_device(self.device)
        fitting = Fitting(model, self.dynamics, self.max_steps, device)
        latents, diagnostics = fitting.run(width, size, self.back_constrained, times, rng)
        diagnostics.log_evidence -= float(np.isfinite(X).sum(axis=0) @ np.log(scaling.x_scale))
        return self._adopt(schema, scaling, Y, latents, clock, diagnostics)

    def fit_transform(self, X: Any, y: Any = None, times: Any = None) -> np.ndarray:
        return self.fit(X, times=times).embedding_.copy()

    def transform(self, X: Any, return_std: bool = False) -> Any:
        """The latents that best explain each row, whose missing values are left out."""
        check_is_fitted(self)
        X = self._read(X, self._schema)
        checks.check_inputs(self._schema, np.where(np.isnan(X), 0.0, X))
        mean, std = self._public(*place(self._model, self._latents, self._scaling.inputs(X)))
        return (mean, std) if return_std else mean

    def inverse_transform(
        self, X: Any, return_std: bool = False, include_noise: bool = True
    ) -> Any:
        """The mean of each column at these latents, and if asked the standard deviation."""
        check_is_fitted(self)
        schema, X = Schema.learn(X)
        checks.check_inputs(schema, X)
        if X.shape[1] != len(self._order):
            raise ValueError(
                f"X has {X.shape[1]} columns, but the latents have {len(self._order)}."
            )
        latents = X[:, np.argsort(self._order)] * self._latents.scale
        moments = np.empty((2, len(X), self.n_features_in_))
        for columns, decoder in zip(self._model.views, self._latents.decoders, strict=True):
            for rows in blocks(len(X), len(decoder.points)):
                moments[:, rows, columns] = decoder.marginals(self._model.kernel, latents[rows])
        offset, scale = self._scaling[:2]
        mean, noise = offset + scale * moments[0], include_noise * self.noise_variance_
        return (mean, np.sqrt(scale**2 * moments[1] + noise)) if return_std else mean

    def predict_latent(self, times: Any) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the latent paths at any times."""
        check_is_fitted(self)
        paths, scale = self._latents.dynamics, self._latents.scale
        if paths is None or self._clock is None:
            raise ValueError("predict_latent needs a model that was fitted with times.")
        mean, variance = paths.at(_read_times(times, *self._clock))
        return self._public(scale * mean, scale**2 * variance)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _adopt(
        self,
        schema: Schema,
        scaling: Scaling,
        Y: np.ndarray,
        latents: Latents,
        clock: tuple[Schema, Scaling] | None,
        diagnostics: Diagnostics,
    ) -> Self:
        self._state, self._clock = [schema, scaling, Y, latents, clock, diagnostics], clock
        self._scaling, self._latents, self.diagnostics_ = scaling, latents, diagnostics
        self._n_features_out = len(latents.scale)
        self._model = self._model_of(schema, Y, len(latents.scale))
        slopes = np.array([steepness(self._model.kernel, d.theta) for d in latents.decoders])
        shares = slopes * latents.mean.var(axis=0) + np.finfo(float).tiny
        shares /= shares.sum(axis=1, keepdims=True)
        self._order = np.argsort(-shares.sum(axis=0), kind="stable")
        self.relevance_ = shares[0, self._order] if self.views is None else shares[:, self._order]
        self.embedding_, self.embedding_std_ = self._public(latents.mean, latents.variance)
        self.noise_variance_ = scaling.x_scale**2
        for columns, decoder in zip(self._model.views, latents.decoders, strict=True):
            self.noise_variance_[columns] *= noise_of(decoder.theta)
        return self._hold(schema, [])

    def _public(self, mean: np.ndarray, variance: np.ndarray | None) -> tuple[Any, Any]:
        std = np.zeros_like(mean) if variance is None else np.sqrt(variance)
        scale, order = self._latents.scale, self._order
        return (mean / scale)[:, order], (std / scale)[:, order]

    def _model_of(self, schema: Schema, Y: np.ndarray, width: int) -> Model:
        names = [column.name for column in schema.columns]
        positions: dict[Any, Any] = {name: index for index, name in enumerate(names)}
        given = [names] if self.views is None else self.views
        views: Any = [[positions.get(column, column) for column in view] for view in given]
        listed = [column for view in views for column in view]
        if not all(views) or len(listed) != len(names) or set(listed) != set(range(len(names))):
            raise ValueError(f"views must share out the columns {names}, each to exactly one.")
        data = Data.unscaled(np.zeros((1, width)), np.zeros(1))
        return Model(Y, views, _KERNELS[self.kernel]().bind(data), self.inference)

    def _learn_clock(self, times: Any, n_rows: int, width: int) -> tuple[Schema, Scaling]:
        if self.inference == "ml":
            raise ValueError("times give the latents a prior, so use inference='map' or 'bayes'.")
        if np.shape(times) not in ((n_rows,), (n_rows, 1)):
            raise ValueError(f"X has {n_rows} rows, but times has the shape {np.shape(times)}.")
        backend.check_memory(
            12 * width * n_rows**2, f"Dynamics on {n_rows:,} rows", "Fit on fewer rows."
        )
        schema, times = Schema.learn(np.reshape(np.asarray(times), (-1, 1)))
        return schema, Scaling.learn(times, np.zeros(1), schema.columns)


def _read_times(times: Any, schema: Schema, scaling: Scaling) -> np.ndarray:
    times = schema.encode(np.reshape(np.asarray(times), (-1, 1)))
    if schema.columns[0].kind == "category" or not np.isfinite(times).all():
        raise ValueError("times must be finite numbers or dates.")
    return scaling.inputs(times)


def _scaling(schema: Schema, X: np.ndarray, normalize: bool) -> Scaling:
    checks.check_inputs(schema, np.where(np.isnan(X), 0.0, X))
    for column, values in zip(schema.columns, X.T, strict=True):
        if column.kind != "number" or np.isnan(values).all():
            raise ValueError(f"A GPLVM needs numbers, and column {column.name!r} holds none.")
    if len(X) < 2:
        raise ValueError("A GPLVM needs at least 2 rows, but X has 1 sample.")
    offset, scale = units_of(X)
    constant = np.nanmax(X, axis=0) == np.nanmin(X, axis=0)
    if constant.all():
        raise ValueError("A GPLVM needs a column that varies.")
    if not normalize:
        scale = np.full(len(scale), np.sqrt(np.mean(scale[~constant] ** 2)))
    return Scaling(offset, scale, constant)
