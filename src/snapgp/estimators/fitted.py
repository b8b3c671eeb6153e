"""What an estimator keeps after a fit. It does not import scikit-learn, which is slow to load."""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from snapgp import backend
from snapgp.estimators import files
from snapgp.estimators.fits import Fit, read_per_row
from snapgp.estimators.functions import hyperparameters_of, one_or_all
from snapgp.inference.options import Options
from snapgp.selection.outliers import find_outliers
from snapgp.selection.relevance import describe, relevance
from snapgp.storage.saving import Saveable
from snapgp.tables import Schema, checks


class Rows(NamedTuple):
    """Encoded rows, and for each output a mixture that can read them."""

    X: np.ndarray
    mixtures: list[Any]


class Fitted:
    """A schema, and a fit for each output."""

    def _hold(self, schema: Schema, fits: list[Fit]) -> Self:
        self._schema, self._fits = schema, fits
        self.n_features_in_ = len(schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array([c.name for c in schema.columns], dtype=object)
        return self

    def _check_fitted(self) -> None:
        if not hasattr(self, "_fits"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _read(self, X: Any, schema: Schema) -> np.ndarray:
        return schema.encode(X, type(self).__name__)

    def _encode(self, X: Any, **per_row: Any) -> Rows:
        self._check_fitted()
        schema, mixtures = self._schema, [fit.mixture for fit in self._fits]
        first = mixtures[0].components[0]
        if first.reads_text:
            schema = schema.extended(X)
            mixtures = [mixture.reading(schema.columns) for mixture in mixtures]
        X = self._read(X, schema)
        checks.check_inputs(schema, X)
        if any(values is not None for values in per_row.values()):
            own = read_per_row(first.setup.likelihood, len(X), per_row)
            mixtures = [mixture.with_rows(own) for mixture in mixtures]
        return Rows(X, mixtures)


class Inspectable(Fitted, Saveable):
    """Fitted from `Options`: its hyperparameters can be read, and it can be saved."""

    _saved_as: str

    def describe(self) -> str:
        """The fitted structure, as expressions with their weights, and each column's relevance."""
        pairs = zip(self._relevances(), self._fits, strict=True)
        return "\n\n".join(describe(fit.mixture, shares) for shares, fit in pairs)

    @property
    def relevance_(self) -> Any:
        """Each column's share of the variation in the predictions; a list for several outputs."""
        return one_or_all(self._relevances())

    @property
    def kernel_(self) -> Any:
        """The kernel with its hyperparameters at the mode; a list for several outputs."""
        self._check_fitted()
        return one_or_all([fit.mixture.components[0].fitted_kernel() for fit in self._fits])

    def _content(self) -> dict[str, Any]:
        self._check_fitted()
        fits = [files.describe(fit) for fit in self._fits]
        parts = {"options": self._options(), "schema": self._schema, "fits": fits}
        return {"estimator": self._saved_as, **parts}

    def _options(self) -> Options:
        return Options(
            **{name: getattr(self, name) for name in Options._fields if hasattr(self, name)}
        )

    def _adopt(self, schema: Schema, fits: list[Fit]) -> Self:
        self._shares: list[list[float]] = []  # of the columns, once asked for
        self.hyperparameters_ = hyperparameters_of(fits)
        self.diagnostics_ = one_or_all([fit.diagnostics for fit in fits])
        for fit in fits:
            rows = (fit.sample, fit.copies)
            vars(fit.diagnostics)["find_outliers"] = partial(
                find_outliers, fit.mixture, *rows, schema
            )
        return self._hold(schema, fits)

    def _relevances(self) -> list[dict[str | int, float]]:
        self._check_fitted()
        names = [column.name for column in self._schema.columns]
        for fit in self._fits[len(self._shares) :]:
            with backend.blas_threads(len(fit.sample.y)):
                self._shares.append(relevance(fit.mixture, fit.sample.X).tolist())
        return [dict(zip(names, shares, strict=True)) for shares in self._shares]
