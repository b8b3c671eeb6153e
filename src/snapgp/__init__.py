"""Fully Bayesian Gaussian processes in milliseconds."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, because scikit-learn alone takes longer to import than most fits.
_HOMES = {
    "GPRegressor": "estimators.regressor",
    "GPClassifier": "estimators.classifier",
    "MultiOutputGP": "estimators.multioutput",
    "DeepGPRegressor": "deep.regressor",
    "GPLVM": "deep.gplvm",
    "GPRegressionNetwork": "deep.network",
    "fit_many": "estimators.many",
    "FitError": "estimators.many",
    "load": "estimators.loading",
    "compare": "estimators.functions",
    "Optimizer": "decision.optimizer",
    "minimize": "decision.loop",
    "Real": "decision.variables",
    "Integer": "decision.variables",
    "Choice": "decision.variables",
    "integrate": "decision.quadrature",
    "select_rows": "decision.active",
    "infer": "estimators.functions",
}
_MODULES = ("deep", "kernels", "likelihoods", "means", "plots", "priors", "solvers")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"snapgp.{name}")
    if name in _HOMES:
        return getattr(import_module(f"snapgp.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'snapgp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
