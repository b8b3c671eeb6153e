"""Classification, as `GPClassifier` and the command line both use it."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from snapgp import backend
from snapgp.estimators import files
from snapgp.estimators.fits import fit_table
from snapgp.estimators.fitted import Inspectable
from snapgp.inference.options import Options
from snapgp.kernels import Kernel
from snapgp.likelihoods import Bernoulli, Softmax
from snapgp.parameters import Prior
from snapgp.tables import Schema
from snapgp.tables.labels import codes_of, read_labels


class LeftOutClasses(NamedTuple):
    """Each training row, as predicted from the other rows."""

    probabilities: np.ndarray  # (rows, classes)
    log_density: np.ndarray  # of its own label


class Classification(Inspectable):
    _saved_as = "GPClassifier"

    def __init__(
        self,
        kernel: str | Kernel = "matern52",
        inference: Any = "bayes",
        likelihood: str = "auto",
        solver: Any = "auto",
        n_draws: int = 8,
        random_state: Any = 0,
        *,
        mean: Any = "constant",
        priors: Mapping[str, Prior] | None = None,
        normalize: bool = True,
        missing: str = "raise",
        approximation: str = "auto",
        monotonic: Mapping[str | int, int] | None = None,
        device: str = "cpu",
    ) -> None:
        self.kernel = kernel
        self.inference = inference
        self.likelihood = likelihood
        self.solver = solver
        self.n_draws = n_draws
        self.random_state = random_state
        self.mean = mean
        self.priors = priors
        self.normalize = normalize
        self.missing = missing
        self.approximation = approximation
        self.monotonic = monotonic
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        classes, codes = read_labels(y, self.missing)
        options = self._options()._replace(likelihood=_likelihood(self.likelihood, len(classes)))
        self._adopt(*fit_table(X, codes, options))
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes), in the order of `classes_`."""
        X, (mixture,) = self._encode(X)
        with backend.blas_threads(len(self._fits[0].sample.y)):
            return mixture.probabilities(X).T

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.log(self.predict_proba(X))

    def predict_latent(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the latent function, which favours the second class.

        With softmax each class has its own, and both are (rows, classes).
        """
        X, (mixture,) = self._encode(X)
        with backend.blas_threads(len(self._fits[0].sample.y)):
            mean, variance = mixture.latent(X)
        return mean, np.sqrt(variance)

    def log_predictive_density(self, X: Any, y: Any) -> np.ndarray:
        """The log probability of each row's label."""
        logs = self.predict_log_proba(X)
        return logs[np.arange(len(logs)), codes_of(y, self.classes_, len(logs))]

    def loo(self) -> LeftOutClasses:
        """Leave-one-out probabilities, from the sites' cavities. A dropped row gets NaN."""
        self._check_fitted()
        (fit,) = self._fits
        probabilities = fit.by_row(lambda m, rows: m.leave_one_out_probabilities(rows.X)).T
        own = np.full(len(probabilities), np.nan)
        own[fit.sample.rows] = probabilities[fit.sample.rows, fit.sample.y.astype(int)]
        return LeftOutClasses(probabilities, np.log(own))

    def _content(self) -> dict[str, Any]:
        content, dtype = super()._content(), self.classes_.dtype
        classes = self.classes_.astype(str) if dtype.kind in "SM" else self.classes_
        return content | {"classes": classes.tolist(), "dtype": dtype.str}

    @classmethod
    def _restore(
        cls, options: Options, schema: Schema, fits: list[Any], classes: list[Any], dtype: str
    ) -> Self:
        model = cls(**{name: getattr(options, name) for name in inspect.signature(cls).parameters})
        model.classes_ = np.array(classes, dtype=dtype)
        return model._adopt(schema, [files.restore(schema, **fit) for fit in fits])


def _likelihood(name: str, n_classes: int) -> Bernoulli | Softmax:
    if name not in ("auto", "probit", "logit", "softmax"):
        raise ValueError(
            f"likelihood must be 'auto', 'probit', 'logit' or 'softmax', not {name!r}."
        )
    if n_classes == 2 and name != "softmax":
        return Bernoulli("probit" if name == "auto" else name)
    if name in ("probit", "logit"):
        raise ValueError(f"likelihood={name!r} takes two classes, but y has {n_classes}.")
    return Softmax(n_classes)
