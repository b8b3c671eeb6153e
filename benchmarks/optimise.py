"""Whole optimisation loops: CPU time per trial and final regret, beside Optuna and BoTorch.

Regret is the true value at the run with the best observed value, for every method alike.
"""

import argparse
import time

import numpy as np
import optuna
import pandas as pd
import peers  # noqa: F401  (silences the peers' warnings)
from common import geometric_mean, show, use_threads
from problems import PROBLEMS, branin_currin

import snapgp
from snapgp.integrations.optuna import SnapSampler

optuna.logging.set_verbosity(optuna.logging.ERROR)

N_INITIAL = 10
REFERENCE = (18.0, 6.0)  # the usual one for Branin-Currin


def with_minimize(f, width, is_mixed, n_trials, seed):
    mixed = [snapgp.Real(1e-5, 1, log=True), (0, 1), snapgp.Integer(0, 12), snapgp.Choice(range(4))]
    snapgp.minimize(f, mixed if is_mixed else [(0, 1)] * width, n_trials, seed, progress=False)


def with_optuna(sampler, directions=1):
    def run(f, width, is_mixed, n_trials, seed):
        def objective(trial):
            if not is_mixed:
                return f(np.array([trial.suggest_float(f"x{d}", 0, 1) for d in range(width)]))
            reals = [trial.suggest_float("rate", 1e-5, 1, log=True), trial.suggest_float("x", 0, 1)]
            return f(
                [*reals, trial.suggest_int("n", 0, 12), trial.suggest_categorical("c", range(4))]
            )

        study = optuna.create_study(
            sampler=sampler(seed=seed), directions=["minimize"] * directions
        )
        study.optimize(objective, n_trials)

    return run


def with_botorch(f, width, is_mixed, n_trials, seed):
    """The loop of its tutorials. The mixed space is relaxed, one-hot encoded and rounded."""
    import torch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    def evaluate(x):
        if not is_mixed:
            return -f(x.numpy())
        x[2], x[3:] = (12 * x[2]).round() / 12, torch.eye(4)[x[3:].argmax()]
        return -f(
            [10 ** (5 * x[0].item() - 5), x[1].item(), 12 * x[2].item(), x[3:].argmax().item()]
        )

    torch.manual_seed(seed)
    width = 7 if is_mixed else width
    X = list(
        torch.quasirandom.SobolEngine(width, scramble=True, seed=seed).draw(N_INITIAL).double()
    )
    y, bounds = [evaluate(x) for x in X], torch.tensor([[0.0] * width, [1.0] * width]).double()
    while len(y) < n_trials:
        model = SingleTaskGP(torch.stack(X), torch.tensor(y, dtype=torch.float64)[:, None])
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        acquisition = LogExpectedImprovement(model, max(y))
        X.append(optimize_acqf(acquisition, bounds, q=1, num_restarts=10, raw_samples=512)[0][0])
        y.append(evaluate(X[-1]))


METHODS = {
    "minimize": with_minimize,
    "SnapSampler": with_optuna(SnapSampler),
    "GPSampler": with_optuna(optuna.samplers.GPSampler),
    "BoTorch": with_botorch,
}


def run(method, problem, n_trials, seed):
    function, width, noise = PROBLEMS[problem]
    rng, truths, observed = np.random.default_rng(seed), [], []

    def f(x):
        truths.append(float(function(x)))
        observed.append(truths[-1] + noise * rng.standard_normal())
        return observed[-1]

    began = time.process_time()
    METHODS[method](f, width, problem == "mixed", n_trials, seed)
    return {
        "ms": 1e3 * (time.process_time() - began) / n_trials,
        "regret": truths[np.argmin(observed)],
    }


def one_objective(options):
    for method in options.methods:
        run(method, "Branin", N_INITIAL + 2, 0)
    records = {}
    for problem in options.problems:
        for method in options.methods:
            for seed in range(options.seeds // 2 if method == "BoTorch" else options.seeds):
                records[problem, method, seed] = run(
                    method, problem, options.trials, options.first_seed + seed
                )
            print(
                problem,
                method,
                [f"{r['regret']:.2g}" for k, r in records.items() if k[:2] == (problem, method)],
                flush=True,
            )
    groups = pd.DataFrame(records).T.groupby(level=[0, 1], sort=False)
    times, regrets = groups.ms.mean().unstack(), groups.regret.median().unstack()
    show("Milliseconds per trial", pd.concat([times, times.agg([geometric_mean])]), 1)
    show("Median regret", regrets.map("{:.2g}".format))
    for ours in {"minimize", "SnapSampler"} & set(regrets):
        others = [name for name in ("GPSampler", "BoTorch") if name in regrets]
        show("Mean rank", regrets[[ours, *others]].rank(axis=1).mean())


def two_objectives(options):
    methods = {
        name: with_optuna(sampler, 2)
        for name, sampler in [
            ("SnapSampler", SnapSampler),
            ("GPSampler", optuna.samplers.GPSampler),
        ]
    }
    records = {}
    for name, method in {"minimize": with_minimize, **methods}.items():
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            values, began = [], time.process_time()
            method(
                lambda x, values=values: values.append(branin_currin(x)) or values[-1],
                2,
                False,
                60,
                seed,
            )
            seconds = time.process_time() - began
            first, second = np.minimum(sorted(values), REFERENCE).T
            volume = np.diff([*first, REFERENCE[0]]) @ (
                REFERENCE[1] - np.minimum.accumulate(second)
            )
            records[name, seed] = {"ms per trial": 1e3 * seconds / 60, "hypervolume": volume}
    show("Branin-Currin, 60 trials, medians", pd.DataFrame(records).T.groupby(level=0).median())


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    arguments.add_argument("--trials", type=int, default=100)
    arguments.add_argument("--seeds", type=int, default=10, help="BoTorch gets half")
    arguments.add_argument("--first-seed", type=int, default=0)
    arguments.add_argument("--two-objectives", action="store_true")
    options = arguments.parse_args()
    use_threads(1)
    (two_objectives if options.two_objectives else one_objective)(options)
