"""The state-space, basis and grid solvers beside celerite2, GPyTorch and the dense solver."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
from common import cpu_timed, gaussian_nlpd, parse, parser, read, rmse, show
from scipy.optimize import minimize

from snapgp import GPRegressor, MultiOutputGP
from snapgp.kernels import Matern32, Matern52, Periodic

SIZES = (100_000, 1_000_000)


def celerite(t, log_parameters, eps=1e-3):
    """Its Matérn 3/2 kernel is the limit of a small `eps`."""
    from celerite2 import GaussianProcess, terms

    std, lengthscale, noise = np.exp(log_parameters)
    term = terms.Matern32Term(sigma=std, rho=lengthscale, eps=eps / lengthscale)
    return GaussianProcess(term, t=t, diag=noise**2, check_sorted=False, quiet=True)


def celerite_fit(t, y):
    """It starts near the answer, and with the steps that needed the fewest calls in a trial."""
    start = np.log([y.std(), 20.0, 0.5 * y.std()])

    def loss(log_parameters):
        return -celerite(t, log_parameters, 1e-2).log_likelihood(y) / len(y)

    return minimize(loss, start, method="L-BFGS-B", options={"eps": 1e-6})


def make_series(n_rows, kind="Matérn"):
    """Uneven times with a mean spacing of one."""
    rng = np.random.default_rng([7, n_rows])
    t = np.sort(rng.uniform(0, n_rows, n_rows))
    if kind == "Matérn":
        y = celerite(t, np.log([1.0, 50.0, 0.2])).dot_tril(rng.standard_normal(n_rows))
    else:
        walk = celerite(t, np.log([1.0, 900.0, 0.4])).dot_tril(rng.standard_normal(n_rows))
        y = walk + np.sin(t / 13) * np.cos(t / 170)
    return t, y - y.mean()


def fit_series(t, y, inference="map"):
    return GPRegressor("matern32", inference, solver="state-space").fit(t[:, None], y)


def series(options):
    """Both estimates are scored by celerite2's likelihood."""
    fit_series(*make_series(1000)).predict([[1.0]])
    table = {}
    for kind, n_rows in [(kind, n) for kind in ("Matérn", "waves") for n in SIZES]:
        t, y = make_series(n_rows, kind)
        gp, seconds = cpu_timed(lambda t=t, y=y: fit_series(t, y))
        peer, peer_seconds = cpu_timed(lambda t=t, y=y: celerite_fit(t, y))
        mode = gp.hyperparameters_.mode
        ours = mode["signal_variance"] ** 0.5, mode["lengthscale"][0], mode["noise_variance"] ** 0.5
        evidence = [celerite(t, p).log_likelihood(y) for p in (np.log(ours), peer.x)]
        table[kind, n_rows] = {
            "snapgp s": seconds,
            "probes": gp.diagnostics_.n_probes,
            "celerite2 s": peer_seconds,
            "calls": peer.nfev,
            "speed-up": peer_seconds / seconds,
            "evidence, ours less theirs": evidence[0] - evidence[1],
            "bayes s": cpu_timed(lambda t=t, y=y: fit_series(t, y, "bayes"))[1],
        }
    show("Point estimate of a Matérn 3/2 series", pd.DataFrame(table).T)


def variance(options):
    """celerite2 gets the new times a hundred at once, or it would need 6 GB."""
    fit_series(*make_series(1000)).predict([[1.0]])
    t, y = make_series(SIZES[0])
    new = np.sort(np.random.default_rng(0).uniform(0, len(t), 1000))
    kernel = Matern32(50.0, 1.0)
    gp = GPRegressor(kernel, "fixed", solver="state-space", noise_variance=0.04, mean="zero")
    gp.fit(t[:, None], y)
    peer = celerite(t, np.log([1.0, 50.0, 0.2]))
    (mean, std), seconds = cpu_timed(lambda: gp.predict(new[:, None], True, include_noise=False))
    theirs, peer_seconds = cpu_timed(
        lambda: np.hstack([peer.predict(y, part, return_var=True) for part in np.split(new, 10)])
    )
    row = {"snapgp s": seconds, "celerite2 s": peer_seconds, "speed-up": peer_seconds / seconds}
    row["largest difference"] = abs(theirs - [mean, std**2]).max()
    row["100,000 new times s"] = cpu_timed(lambda: gp.predict(t[:, None] + 0.3, True))[1]
    show("First prediction with variance at 1,000 times", pd.Series(row), digits=7)


def stream(options):
    table = {}
    for n_rows in (10_000, *SIZES):
        t, y = make_series(n_rows + 200)

        def follow(gp, t=t, y=y):
            for row in range(-199, -1):
                gp = gp.update([[t[row]]], [y[row]])
                gp.predict([[t[row + 1]]], return_std=True)

        first = fit_series(t[:-200], y[:-200], "bayes").update([[t[-200]]], [y[-200]])
        table[n_rows] = 1e3 * cpu_timed(lambda first=first: follow(first))[1] / 198
    show("Milliseconds to add a row and forecast the next", pd.Series(table))


def births(options):
    X, y = read(options.data, "births")
    days, test = X[:, :1], np.random.default_rng(0).random(len(y)) < 0.1
    week = Periodic(7.0, fixed=["period"]) * Matern32(3650.0)
    year = Periodic(365.25, fixed=["period"]) * Matern32(3650.0)
    table = {}
    for name, kernel in {
        "trend": Matern52(),
        "trend, week, year": Matern52() + week + year,
    }.items():
        gp = GPRegressor(kernel, solver="state-space")
        _, seconds = cpu_timed(lambda gp=gp: gp.fit(days[~test], y[~test]))
        table[name] = scores(gp, days[test], y[test], seconds) | {
            "probes": gp.diagnostics_.n_probes
        }
    noise = float(gp.hyperparameters_.mode["noise_variance"])
    dense = GPRegressor(gp.kernel_, "fixed", solver="dense", noise_variance=noise)
    _, seconds = cpu_timed(lambda: dense.fit(days[~test], y[~test]))
    table["dense, one factorisation there"] = scores(dense, days[test], y[test], seconds)
    show(f"Births, a tenth held out: {gp.kernel_}", pd.DataFrame(table).T)


def scores(gp, X, y, fit_seconds):
    (mean, std), seconds = cpu_timed(lambda: gp.predict(X, return_std=True))
    row = {"fit s": fit_seconds, "predict s": seconds, "RMSE": rmse(mean, y)}
    row["NLPD"] = gaussian_nlpd(mean, std, y)
    return row | ({"evidence": gp.diagnostics_.log_evidence} if hasattr(gp, "diagnostics_") else {})


def surface(X, seed):
    ripple = np.sin(14 * X[:, 0] + 5 * X[:, 1] ** 2) * np.cos(9 * X[:, 1])
    return ripple + X[:, 0] + 0.1 * np.random.default_rng(seed).standard_normal(len(X))


def mesh(side):
    return np.stack(np.meshgrid(*2 * [np.linspace(0, 1, side)]), axis=-1).reshape(-1, 2)


def scattered(n_rows):
    return np.random.default_rng(n_rows).random((n_rows, 2))


def scaling(options):
    fit_series(*make_series(1000))
    table = {}
    for n_rows in SIZES:
        (t, series), X = make_series(n_rows), scattered(n_rows)
        jobs = {"state-space": ("matern32", t[:, None], series), "basis": ("se", X, surface(X, 0))}
        for solver, (kernel, X, y) in jobs.items():

            def run(gp=GPRegressor(kernel, solver=solver), X=X, y=y):  # noqa: B008
                gp.fit(X, y).predict(X[:: len(X) // 1000], return_std=True)

            seconds = cpu_timed(run)[1]
            tracemalloc.start()
            run()
            table[solver, n_rows] = {"s": seconds, "MB": tracemalloc.get_traced_memory()[1] / 1e6}
            tracemalloc.stop()
    show("Default fit, then 1,000 predictions", pd.DataFrame(table).T.sort_index())


class GPyTorch:
    """An ARD SE kernel with GPyTorch's grid structure, trained by Adam as in its tutorials."""

    def __init__(self, side, on_grid, n_steps):
        self.side, self.on_grid, self.n_steps = side, on_grid, n_steps

    def fit(self, X, y):
        import gpytorch
        import torch

        kernel = gpytorch.kernels.RBFKernel(ard_num_dims=2)
        kernel.lengthscale = 0.2
        if self.on_grid:
            lines = 2 * [torch.linspace(0, 1, self.side, dtype=torch.float64)]
            kernel = gpytorch.kernels.GridKernel(kernel, lines)
            assert np.allclose(gpytorch.utils.grid.create_data_from_grid(lines), X)
            X = kernel.full_grid  # equality with this turns the Kronecker algebra on
        else:
            kernel = gpytorch.kernels.GridInterpolationKernel(kernel, self.side, num_dims=2)

        class Model(gpytorch.models.ExactGP):
            def forward(self, X):
                return gpytorch.distributions.MultivariateNormal(self.level(X), self.kernel(X))

        X, y = torch.as_tensor(X), torch.as_tensor(y)
        self.model = model = Model(X, y, gpytorch.likelihoods.GaussianLikelihood())
        model.level, model.kernel = (
            gpytorch.means.ConstantMean(),
            gpytorch.kernels.ScaleKernel(kernel),
        )
        model.likelihood.noise = 0.03
        model.double()
        evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
        optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
        for _ in range(self.n_steps):
            optimiser.zero_grad()
            # Both settings are on by default, and make a step many times slower here.
            with (
                gpytorch.settings.max_preconditioner_size(0),
                gpytorch.settings.use_toeplitz(False),
            ):
                (-evidence(model(X), y)).backward()
            optimiser.step()
        return self

    def predict(self, X, return_std):
        import gpytorch
        import torch

        quick = gpytorch.settings.fast_pred_var(not self.on_grid)
        with torch.no_grad(), quick, gpytorch.settings.use_toeplitz(False):
            normal = self.model.likelihood(self.model.eval()(torch.as_tensor(X)))
            return normal.mean.numpy(), normal.stddev.numpy()


def race(title, X, models):
    """The first fit of each library is a small one, and is not timed."""
    GPyTorch(10, False, 1).fit(scattered(50), surface(scattered(50), 0))
    GPRegressor().fit(scattered(50), surface(scattered(50), 0))
    y, new, table = surface(X, 0), scattered(1000), {}
    for name, model in models.items():
        seconds = cpu_timed(lambda model=model: model.fit(X, y))[1]
        table[name] = scores(model, new, surface(new, 1), seconds)
    show(title, pd.DataFrame(table).T, digits=4)


def ours(*solvers):
    return {solver: GPRegressor("se", "map", solver=solver) for solver in solvers}


def grid(options):
    race("A 60 x 60 grid", mesh(60), ours("grid", "dense") | {"GPyTorch": GPyTorch(60, True, 50)})
    race("A 1,000 x 1,000 grid", mesh(1000), ours("grid"))


def holes(options):
    X = mesh(220)[np.random.default_rng(0).random(220**2) < 0.8]
    race("Four fifths of a 220 x 220 grid", X, ours("grid", "iterative"))


def outputs(options):
    X = mesh(20)
    Y = np.column_stack([surface(X, seed) * (1 + seed) + seed * X[:, 1] for seed in range(6)])
    table = {}
    for solver in ("grid", "dense"):
        gp = MultiOutputGP("se", "icm", inference="map", solver=solver)
        seconds = cpu_timed(lambda gp=gp: gp.fit(X, Y))[1]
        table[solver] = {"fit s": seconds, "evidence": gp.diagnostics_.log_evidence}
    show("Six outputs on a 20 x 20 grid", pd.DataFrame(table).T)


def interpolation(options):
    peer = {"GPyTorch KISS-GP": GPyTorch(40, False, 20)}
    race("20,000 scattered rows", scattered(20_000), ours("grid", "basis") | peer)


PARTS = [series, variance, stream, births, scaling, grid, holes, outputs, interpolation]

if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="gpytorch|linear_operator|torch")
    arguments, parts = parser(__doc__), {part.__name__: part for part in PARTS}
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parse(arguments)
    for name in options.parts:
        parts[name](options)
