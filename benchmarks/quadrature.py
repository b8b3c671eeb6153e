"""`snapgp.integrate` beside Emukit's Bayesian quadrature loop, on smooth integrands."""

import argparse

import numpy as np
import pandas as pd
import peers  # noqa: F401  (silences the peers' warnings)
from common import cpu_timed, geometric_mean, show, use_threads

import snapgp

# name: (a function of the last axis, bounds, evaluations)
INTEGRANDS = {
    "damped wave, 1": (
        lambda x: np.exp(-(x[..., 0] ** 2) - np.sin(3 * x[..., 0]) ** 2),
        [(-3, 3)],
        40,
    ),
    "Runge, 1": (lambda x: 1 / (1 + 9 * x[..., 0] ** 2), [(-1, 2)], 25),
    "oscillatory, 2": (lambda x: np.cos(1 + x @ [5, 3]), [(0, 1)] * 2, 30),
    "product peak, 2": (lambda x: (1 / (0.2 + (x - [0.3, 0.6]) ** 2)).prod(-1), [(0, 1)] * 2, 40),
    "Gaussian, 3": (
        lambda x: np.exp(-(((x - [0.4, 0.7, 0.5]) ** 2) @ [4, 2, 6])),
        [(0, 1)] * 3,
        60,
    ),
    "corner peak, 3": (lambda x: (1 + x @ [0.5, 0.3, 0.7]) ** -4, [(0, 1)] * 3, 60),
    "oscillatory, 4": (lambda x: np.cos(0.5 + x @ [2, 1, 3, 1.5]), [(0, 1)] * 4, 80),
    "interaction, 4": (
        lambda x: np.sin(np.pi * x[..., 0] * x[..., 1]) + np.exp(x[..., 2] * x[..., 3]),
        [(0, 1)] * 4,
        80,
    ),
}


def truth(f, bounds):
    """By a Gauss-Legendre product rule that is exact to rounding for these."""
    nodes, weights = np.polynomial.legendre.leggauss([300, 80, 40, 24][len(bounds) - 1])
    axes = [low + (high - low) * (nodes + 1) / 2 for low, high in bounds]
    values = f(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1))
    for low, high in bounds:
        values = values @ weights * (high - low) / 2
    return float(values)


def emukit(f, bounds, n_calls, seed):
    import GPy
    from emukit.model_wrappers.gpy_quadrature_wrappers import BaseGaussianProcessGPy, RBFGPy
    from emukit.quadrature.kernels import QuadratureRBFLebesgueMeasure
    from emukit.quadrature.loop import VanillaBayesianQuadratureLoop
    from emukit.quadrature.measures import LebesgueMeasure
    from emukit.quadrature.methods import VanillaBayesianQuadrature

    np.random.seed(seed)
    low, high = np.transpose(bounds)
    X = np.random.uniform(low, high, (4 + 2 * len(bounds), len(bounds)))
    gp = GPy.models.GPRegression(
        X, f(X)[:, None], GPy.kern.RBF(len(bounds), 1, 0.3 * (high - low), True)
    )
    gp.likelihood.variance.fix(1e-10)
    kernel = QuadratureRBFLebesgueMeasure(RBFGPy(gp.kern), LebesgueMeasure.from_bounds(bounds))
    model = VanillaBayesianQuadrature(BaseGaussianProcessGPy(kernel, gp), X, f(X)[:, None])
    VanillaBayesianQuadratureLoop(model).run_loop(lambda Z: f(Z)[:, None], n_calls - len(X))
    mean, variance = model.integrate()
    return mean, abs(variance) ** 0.5


def measure(method, f, bounds, n_calls, seeds):
    exact = truth(f, bounds)
    runs = [cpu_timed(lambda seed=seed: method(f, bounds, n_calls, seed)[:2]) for seed in seeds]
    means, stds = np.transpose([result for result, _ in runs])
    errors = abs(means - exact)
    return {
        "ms": 1e3 * np.mean([seconds for _, seconds in runs]),
        "relative error": np.median(errors) / abs(exact),
        "% in the 95% interval": 100 * np.mean(errors < 1.96 * stds),
        "its width over the error": np.median(2 * 1.96 * stds) / np.median(errors),
    }


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--seeds", type=int, default=20)
    arguments.add_argument("--emukit-seeds", type=int, default=5)
    arguments.add_argument("--first-seed", type=int, default=0)
    options = arguments.parse_args()
    use_threads(1)
    pd.options.display.float_format = "{:.3g}".format
    for name, method, count in [
        ("snapgp", snapgp.integrate, options.seeds),
        ("Emukit", emukit, options.emukit_seeds),
    ]:
        if count:
            method(*INTEGRANDS["Runge, 1"][:2], 8, 0)
            seeds = range(options.first_seed, options.first_seed + count)
            table = pd.DataFrame(
                {k: measure(method, *case, seeds) for k, case in INTEGRANDS.items()}
            ).T
            table.loc["overall"] = [
                (np.mean if "%" in c else geometric_mean)(table[c]) for c in table
            ]
            show(name, table, 12)
