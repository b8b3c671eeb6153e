"""Fitting, saving and loading one model, or one for each group. scikit-learn is never imported."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from snapgp import backend
from snapgp.cli.dataset import Dataset
from snapgp.cli.tables import Table
from snapgp.estimators.classification import Classification
from snapgp.estimators.loading import Groups, load_as
from snapgp.estimators.regression import Regression
from snapgp.inference.fitting import resolve
from snapgp.inference.methods import METHODS
from snapgp.likelihoods import Gaussian
from snapgp.tables import BadValueError


class Models(NamedTuple):
    by_group: dict[str, Any]  # without groups, one model under an empty label
    group: str | None = None  # the column's name

    @classmethod
    def fit(cls, table: Table, data: Dataset, settings: dict[str, Any]) -> "Models":
        method, _ = resolve(settings["inference"])
        if method in METHODS and method != "fixed":  # the others cannot search for a kernel
            settings = {"kernel": "auto"} | settings
        if settings.get("likelihood") == "gaussian":  # the name alone may become Student-t
            settings = settings | {"likelihood": Gaussian()}
        group, parts, models = data.groups, data.by_group(), dict[str, Any]()
        with backend.progress("Fitting") as report:
            for label, part in parts.items():
                report(f"group {len(models) + 1} of {len(parts)}")
                try:
                    models[label] = _fit(part, settings)
                except BadValueError as error:
                    column = table.find(part.y.name)
                    raise table.error(part.rows[error.row], column, f"{error.problem}.") from None
                except ValueError as error:
                    place = "" if group is None else f", {group.name} {label!r}"
                    message = str(error)
                    if pair := re.match(r"Rows (\d+) and (\d+) ", message):
                        lines = table.places(part.rows[[int(pair[1]), int(pair[2])]])
                        message = f"{lines} {message[pair.end() :]}"
                    raise ValueError(f"{table.grid.source}{place}: {message}") from None
        return cls(models, None if group is None else group.name)

    def save(self, path: Path) -> None:
        (self.by_group[""] if self.group is None else Groups(self.group, self.by_group)).save(path)

    @classmethod
    def load(cls, path: Path) -> "Models":
        saved = load_as({"GPRegressor": Regression, "GPClassifier": Classification}, path)
        loaded = cls(saved, saved.column) if isinstance(saved, Groups) else cls({"": saved})
        for model in loaded.by_group.values():
            if not isinstance(model, Regression | Classification) or len(model._fits) > 1:
                raise ValueError(
                    f"{path} has several outputs or is a deep model; predict with it from Python."
                )
        return loaded


def _fit(data: Dataset, settings: dict[str, Any]) -> Any:
    if data.classifies:
        return Classification(**settings).fit(data.X, data.y.to_numpy().astype(str))
    variances = None if data.errors is None else data.errors.to_numpy() ** 2
    return Regression(**settings).fit(data.X, data.y.to_numpy(), variances)
