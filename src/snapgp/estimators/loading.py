"""`snapgp.load`."""

import os
from collections.abc import Sequence
from typing import Any

import snapgp
from snapgp.storage import container

_ESTIMATORS = (
    "GPRegressor",
    "GPClassifier",
    "MultiOutputGP",
    "DeepGPRegressor",
    "GPLVM",
    "GPRegressionNetwork",
)


def load(path: str | os.PathLike[str], custom: Sequence[Any] = ()) -> Any:
    """Read a saved model. `custom` lists the user's own classes, functions and modules."""
    return container.read(path, "model", _restore, custom)


def _restore(estimator: str = "GPRegressor", **content: Any) -> Any:
    if estimator not in _ESTIMATORS:
        raise KeyError(estimator)
    return getattr(snapgp, estimator)._restore(**content)
