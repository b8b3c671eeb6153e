"""Every feature through every interface, small and large, beside the fastest of its peers.

The inputs are synthetic and serve no other benchmark. Times are CPU
seconds for the whole job. The error is the test RMSE unless a case says otherwise.
"""

import argparse
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import cli
import deep
import likelihoods
import numpy as np
import optimise
import outputs
import pandas as pd
import parallel
import peers
import quadrature
import sparse_peers
import structure
from common import Split, cpu_timed, rmse, show, standardised, use_threads
from scipy import special
from sklearn.metrics import log_loss

import snapgp
from snapgp import GPRegressor

CASES = {}  # (feature, interface) -> (sizes, a function from a size to the contestants' jobs)


def case(feature, interface, *sizes):
    """The first job is ours. Each returns its error, or that and its own measure of its time."""
    return lambda jobs: CASES.setdefault((feature, interface), (sizes, jobs))[1]


def wing_weight(U):
    """Forrester's light-aircraft wing in its six main variables, with a ripple added."""
    area, ratio, sweep, thickness, load, gross = (
        np.array([150, 6, -0.17, 0.08, 2.5, 1700]) + np.array([50, 4, 0.34, 0.1, 3.5, 800]) * U
    ).T
    lift = area**0.758 * (ratio / np.cos(sweep) ** 2) ** 0.6 * (load * gross) ** 0.49
    return lift * (thickness / np.cos(sweep)) ** -0.3 / 5e3 + np.sin(7 * U[:, 0] * U[:, 2])


def table(n_rows, seed=0):
    rng = np.random.default_rng([41, n_rows, seed])
    X = rng.random((n_rows + 500, 6))
    y = wing_weight(X) + 0.15 * rng.standard_normal(len(X))
    return standardised(Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]))


def regression(data, fit):
    return lambda: rmse(fit(data.X, data.y)(data.X_test)[0], data.y_test)


def estimator(model):
    return lambda X, y: partial(model.fit(X, y).predict, return_std=True)


def exact_peers(data):
    names = ("pylibkriging", "Optuna", "GPy", "scikit-learn")
    return {name: regression(data, peers.POINT_ESTIMATES[name]) for name in names}


@case("Point estimate", "estimator", 50, 500)
def point_estimate(size, **options):
    data, model = table(size), GPRegressor(**{"inference": "map"} | options)
    return {"snapgp": regression(data, estimator(model)), **exact_peers(data)}


case("Posterior, against point estimates", "estimator", 50, 500)(
    partial(point_estimate, inference="bayes")
)
case('kernel="auto", against one kernel', "estimator", 50, 500)(
    partial(point_estimate, kernel="auto", inference="bayes")
)


@case("Posterior, against point estimates", "function", 50, 500)
def infer(size):
    X, y, *_ = table(size)
    fits = {"snapgp": snapgp.infer, "pylibkriging": peers.libkriging, "Optuna": peers.optuna}
    return {name: lambda fit=fit: (fit(X, y), np.nan)[1] for name, fit in fits.items()}


@case("Posterior, against point estimates", "BoTorch adapter", 50, 500)
def botorch(size):
    import torch

    from snapgp.integrations.botorch import SnapGP

    def ours(X, y):
        model = SnapGP(torch.from_numpy(X), torch.from_numpy(y[:, None]))
        return lambda Z: peers.moments(model, Z[:, None], "mixture_")

    def theirs(X, y):
        predict = peers.botorch(X, y)
        return lambda Z: predict(
            Z[:, None]
        )  # a batch of single rows, as an acquisition function asks

    data = table(size)
    return {"snapgp": regression(data, ours), "BoTorch": regression(data, theirs)}


@case("Posterior, against point estimates", "scikit-optimize adapter", 50, 500)
def skopt(size):
    from skopt.utils import cook_estimator

    from snapgp.integrations.skopt import SnapRegressor

    models = {"snapgp": SnapRegressor(), "scikit-optimize": cook_estimator("GP", [(0.0, 1.0)] * 6)}
    return {name: regression(table(size), estimator(model)) for name, model in models.items()}


@case("Prediction from a point estimate of 200 rows", "estimator", 1, 20_000)
def prediction(size):
    X, y, *_ = table(200)
    new = table(size + 1, 1).X
    models = {
        "snapgp": GPRegressor(inference="map").fit(X, y),
        "scikit-learn": peers.sklearn_model(X, y),
    }
    return {
        n: lambda m=m: (m.predict(new[:size], return_std=True), np.nan)[1]
        for n, m in models.items()
    }


@case("Two classes (log loss)", "estimator", 80, 600)
def classification(size, edges=(0.0,)):
    X, y, X_test, y_test = table(size)
    y, y_test, X, X_test = np.digitize(y, edges), np.digitize(y_test, edges), 3.5 * X, 3.5 * X_test
    methods = {name: m for name, m in likelihoods.METHODS.items() if name != "snapgp map"}
    return {n: lambda m=m: log_loss(y_test, m(X, y, X_test)) for n, m in methods.items()}


case("Three classes (log loss)", "estimator", 80, 400)(partial(classification, edges=(-0.5, 0.4)))


def gpy_laplace(name, X, y):
    import GPy

    inference = GPy.inference.latent_function_inference.Laplace()
    kernel = GPy.kern.Matern52(X.shape[1], ARD=True)
    model = GPy.core.GP(
        X, y[:, None], kernel, getattr(GPy.likelihoods, name)(), inference_method=inference
    )
    model.optimize()
    return lambda Z: [part[:, 0] for part in model.predict_noiseless(Z)]


@case("Counts (error of the log rate)", "estimator", 60, 400)
def counts(size):
    data = table(size)
    data = data._replace(
        y=np.random.default_rng(0).poisson(np.exp(1 + data.y)), y_test=1 + data.y_test
    )
    return {
        "snapgp": regression(
            data, lambda X, y: GPRegressor(likelihood="poisson").fit(X, y).predict_latent
        ),
        "GPy": regression(data, partial(gpy_laplace, "Poisson")),
    }


@case("Student-t noise", "estimator", 60, 400)
def outliers(size):
    data = table(size)
    data.y[::15] += 6
    return {
        "snapgp": regression(data, estimator(GPRegressor(likelihood="student-t"))),
        "GPy": regression(data, partial(gpy_laplace, "StudentT")),
    }


@case("Three outputs", "estimator", 30, 200)
def several_outputs(size):
    X, rng = structure.scattered(size + 300), np.random.default_rng(0)
    shared, own = np.cos(5 * X[:, 0] * X[:, 1]), special.expit(8 * (X[:, 0] - X[:, 1]))
    Y = np.c_[shared + own, 3 * shared, shared - own] + 0.1 * rng.standard_normal((len(X), 3))
    known = np.where(np.arange(size)[:, None] % 3 == [1, 9, 9], np.nan, Y[:size])
    fits = {"snapgp": outputs.ours, "GPy": outputs.gpy}
    return {
        n: lambda f=f: rmse(f(X[:size], known, X[size:])[0], Y[size:, 0]) for n, f in fits.items()
    }


@case("State-space (minus the evidence of a row)", "estimator", 3_000, 300_000)
def state_space(size):
    rng = np.random.default_rng([41, size])
    t = np.cumsum(rng.gamma(0.7, 1 / 0.7, size))
    y = np.sin(t / 9 + 3 * np.sin(t / 80)) + 0.3 * rng.standard_normal(size)
    return {
        "snapgp": lambda: -structure.fit_series(t, y).diagnostics_.log_evidence / size,
        "celerite2": lambda: structure.celerite_fit(t, y).fun,
    }


def beside_svgp(data, model):
    peer = partial(
        sparse_peers.curve, sparse_peers.SVGP, data, 256, epochs=max(3, 120_000 // len(data.y))
    )
    return {"snapgp": regression(data, estimator(model)), "GPyTorch SVGP": lambda: peer()[-1][2]}


@case("Inducing points", "estimator", 6_000, 60_000)
def many_rows(size, solver="inducing"):
    return beside_svgp(table(size), GPRegressor(solver=solver))


case("256 inducing points", "estimator", 6_000, 60_000)(
    partial(many_rows, solver=snapgp.solvers.Inducing(256))
)
case("Experts", "estimator", 6_000, 60_000)(partial(many_rows, solver="experts"))


@case("Conjugate gradients", "estimator", 1_000, 3_000)
def iterative(size):
    data = table(size)
    return {
        "snapgp": regression(data, estimator(GPRegressor(inference="map", solver="iterative"))),
        "GPyTorch": lambda: rmse(parallel.gpytorch_cg(data)[0], data.y_test),
    }


def on_a_plane(X):
    def height(X):
        return np.cos(11 * np.hypot(X[:, 0] - 0.3, X[:, 1])) * (1 + X[:, 0])

    new = structure.scattered(500)
    return Split(
        X, height(X) + 0.2 * np.random.default_rng(0).standard_normal(len(X)), new, height(new)
    )


@case("Grid", "estimator", 400, 1_600)
def grid(size):
    side = round(size**0.5)
    models = {
        "snapgp": GPRegressor("se", "map", solver="grid"),
        "GPyTorch": structure.GPyTorch(side, True, 20),
    }
    return {
        name: regression(on_a_plane(structure.mesh(side)), estimator(m))
        for name, m in models.items()
    }


@case("Basis", "estimator", 3_000, 30_000)
def basis(size):
    return beside_svgp(on_a_plane(structure.scattered(size)), GPRegressor("se", solver="basis"))


@case("fit_many, sets of 40 rows", "function", 10, 200)
def many_sets(size):
    sets = [table(40, seed) for seed in range(size)]

    def ours():
        models = snapgp.fit_many([s[:2] for s in sets], GPRegressor(inference="map"), n_jobs=1)
        return [partial(model.predict, return_std=True) for model in models]

    def error(fit):
        pairs = zip(fit()[:3], sets, strict=False)
        return np.mean([rmse(predict(s.X_test[:50])[0], s.y_test[:50]) for predict, s in pairs])

    fits = {"snapgp": ours}
    for name in ("pylibkriging", "scikit-learn"):
        fits[name] = lambda name=name: [peers.POINT_ESTIMATES[name](*s[:2]) for s in sets]
    return {name: partial(error, fit) for name, fit in fits.items()}


@case("Optimisation, trials (best value)", "function", 20, 80)
def optimisation(size, ours="minimize"):
    def job(method):
        values = []

        def cost(u):
            values.append(
                np.log1p(30 * np.sum((u - [0.2, 0.7, 0.4, 0.9]) ** 2)) * (1.5 + np.sin(9 * u[0]))
            )
            return values[-1]

        optimise.METHODS[method](cost, 4, False, size, 0)
        return min(values)

    return {"snapgp": partial(job, ours), "Optuna": partial(job, "GPSampler")}


case("Optimisation, trials (best value)", "Optuna adapter", 20, 80)(
    partial(optimisation, ours="SnapSampler")
)


@case("Quadrature, calls (error)", "function", 15, 60)
def integration(size):
    def f(X):
        return 1 / (1 + X[..., 0] + 2 * X[..., 1]) ** 2

    bounds, exact = [(0, 1), (0, 1)], np.log(1.5) / 2
    return {
        "snapgp": lambda: abs(snapgp.integrate(f, bounds, size).mean - exact),
        "Emukit": lambda: abs(quadrature.emukit(f, bounds, size, 0)[0] - exact),
    }


@case("Deep GP (NLPD)", "estimator", 300, 5_000)
def deep_gp(size):
    data = table(size)
    return {
        "snapgp": lambda: deep.scored(snapgp.DeepGPRegressor(), data)["NLPD"],
        "GPyTorch": lambda: list(deep.gpytorch_deep_gp(data, 1000))[-1][1]["NLPD"],
    }


@case("Bayesian GPLVM (wrong neighbours)", "estimator", 90, 300)
def gplvm(size):
    import GPy

    rng, labels = np.random.default_rng(size), np.arange(size) % 3
    angle, radius = rng.uniform(0, 3, size), 1 + labels + 0.1 * rng.standard_normal(size)
    Y = np.sin(np.c_[radius * np.cos(angle), radius * np.sin(angle)] @ rng.normal(0, 0.7, (2, 10)))
    Y += 0.03 * rng.standard_normal(Y.shape)

    def theirs():
        np.random.seed(0)
        model = GPy.models.BayesianGPLVM(Y - Y.mean(axis=0), 10, num_inducing=50)
        model.X.variance[:], model.likelihood.variance = 0.5, Y.var() / 100
        model.optimize()
        return np.array(model.X.mean)[:, np.argsort(model.kern.lengthscale.values)[:2]]

    fits = {"snapgp": lambda: snapgp.GPLVM().fit_transform(Y)[:, :2], "GPy": theirs}
    return {
        name: lambda fit=fit: deep.neighbour_errors(fit(), labels) for name, fit in fits.items()
    }


PEER_SCRIPTS = {
    "fit small.csv --target y -o model": cli.SCRIPT,
    "predict model small.csv": """
import sys, joblib, pandas
X = pandas.read_csv("small.csv").drop(columns="y")
mean, std = joblib.load("peer.joblib").predict(X, return_std=True)
X.assign(mean=mean, std=std).to_csv(sys.stdout)
""",
    "suggest small.csv --space space.toml --target y": """
import optuna, pandas
X = pandas.read_csv("small.csv"); y = X.pop("y")
space = {name: optuna.distributions.FloatDistribution(0, 1) for name in X}
study = optuna.create_study(sampler=optuna.samplers.GPSampler())
for row, value in zip(X.to_dict("records"), y):
    study.add_trial(optuna.trial.create_trial(params=row, distributions=space, value=value))
print(study.ask(space).params)
""",
}
FOLDER = tempfile.TemporaryDirectory()


def command(line, size):
    folder = Path(FOLDER.name) / str(size)
    if not folder.exists():
        folder.mkdir()
        X, y, *_ = table(size)
        pd.DataFrame(X).add_prefix("x").assign(y=y).round(5).to_csv(
            folder / "small.csv", index=False
        )
        (folder / "space.toml").write_text("".join(f"x{i} = [0, 1]\n" for i in range(6)))
    peer = "an Optuna script" if "suggest" in line else "a scikit-learn script"
    runs = {"snapgp": cli.SNAPGP + line.split(), peer: [sys.executable, "-c", PEER_SCRIPTS[line]]}
    return {
        n: lambda run=run: (np.nan, cli.process_seconds(run, folder)[0]) for n, run in runs.items()
    }


for line in PEER_SCRIPTS:
    case(f"snapgp {line.split()[0]}", "command line", 100, 800)(partial(command, line))


def measure(job):
    """The error and the seconds. A quick job is repeated, so that no import is timed."""
    runs = []
    while sum(seconds for _, seconds in runs) < (3.0 if len(runs) < 2 else 0.3) and len(runs) < 500:
        result, seconds = cpu_timed(job)
        runs.append(result if isinstance(result, tuple) else (result, seconds))
    return runs[-1][0], float(np.median([seconds for _, seconds in runs[1:] or runs]))


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument(
        "--only", nargs="+", default=[""], help="words of features or interfaces"
    )
    options = arguments.parse_args()
    use_threads(1)
    warnings.simplefilter("ignore")
    rows = {}
    for key, (sizes, jobs) in CASES.items():
        for size in sizes * any(word in " ".join(key) for word in options.only):
            results = {name: measure(job) for name, job in jobs(size).items()}
            error, seconds = results.pop("snapgp")
            peer = min(results, key=lambda name: results[name][1])
            rows[*key, size] = (seconds, peer, results[peer][1] / seconds, error, results[peer][0])
            print(*key, size, *rows[*key, size], file=sys.stderr, flush=True)
    columns = ["seconds", "fastest peer", "times faster", "error", "the peer's"]
    show("Overview", pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows), columns), 4)


if __name__ == "__main__":
    main()
