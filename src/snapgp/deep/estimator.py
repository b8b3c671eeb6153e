"""What the estimators of this package share: model files and checks of their arguments."""

import inspect
from collections.abc import Collection
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from snapgp.kernels.base import check_count
from snapgp.storage.saving import Saveable


class Saved(Saveable, BaseEstimator):
    """A fit ends in `_adopt(*state)`, which keeps `_state`. So does loading."""

    _saved_as: str
    _state: list[Any]

    def _content(self) -> dict[str, Any]:
        check_is_fitted(self)
        return {"estimator": self._saved_as, "arguments": self.get_params(), "state": self._state}

    @classmethod
    def _restore(cls, arguments: dict[str, Any], state: list[Any]) -> Self:
        return cls(**arguments)._adopt(*state)


def check_choice(estimator: Any, **choices: Collection[str]) -> None:
    for name, allowed in choices.items():
        if not (isinstance(value := getattr(estimator, name), str) and value in allowed):
            raise ValueError(f"{name} must be one of {list(allowed)}, not {value!r}.")


def check_counts(estimator: Any, *names: str) -> None:
    """None passes where it is the default."""
    defaults = inspect.signature(type(estimator)).parameters
    for name in names:
        if (value := getattr(estimator, name)) is not defaults[name].default:
            check_count(name, value)
