"""`snapgp.load`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import snapgp
from snapgp.storage import container
from snapgp.storage.saving import Saveable

_ESTIMATORS = (
    "GPRegressor",
    "GPClassifier",
    "MultiOutputGP",
    "DeepGPRegressor",
    "GPLVM",
    "GPRegressionNetwork",
)


class Groups(dict[str, Any], Saveable):
    """One model for each label in a `column`, as `snapgp fit --group` saves them."""

    def __init__(self, column: str, models: Mapping[str, Any]) -> None:
        super().__init__(models)
        self.column = column

    def _content(self) -> dict[str, Any]:
        models = {label: model._content() for label, model in self.items()}
        return {"estimator": "Groups", "column": self.column, "models": models}


def load(path: str | os.PathLike[str], custom: Sequence[Any] = ()) -> Any:
    """Read a saved model. `custom` lists the user's own classes, functions and modules."""
    return load_as({}, path, custom)


def load_as(classes: Mapping[str, Any], path: str | os.PathLike[str], custom: Any = ()) -> Any:
    """`classes` stand in for the estimators of those names."""

    def restore(estimator: str = "GPRegressor", **content: Any) -> Any:
        if estimator == "Groups" and content["models"]:
            models = {label: restore(**each) for label, each in content["models"].items()}
            return Groups(content["column"], models)
        if estimator not in _ESTIMATORS:
            raise KeyError(estimator)
        return (classes.get(estimator) or getattr(snapgp, estimator))._restore(**content)

    return container.read(path, "model", restore, custom)
