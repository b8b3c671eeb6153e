"""The deep GP, the GPLVM and the learnt kernels, against shallow GPs, GPyTorch and GPy."""

import time

import common
import numpy as np
import pandas as pd
import torch
from scipy.spatial import KDTree
from sklearn.datasets import load_digits

from snapgp import GPClassifier, GPRegressor
from snapgp.deep import GPLVM, Convolutional, DeepGPRegressor, DeepKernel, NeuralKernelNetwork


def scored(model, data):
    seconds = common.cpu_timed(lambda: model.fit(data.X, data.y))[1]
    nlpd = -model.log_predictive_density(data.X_test, data.y_test).mean()
    rmse = common.rmse(model.predict(data.X_test), data.y_test)
    return {"seconds": seconds, "NLPD": nlpd, "RMSE": rmse}


def step(options):
    rows = []
    for seed in options.seeds:
        rng = np.random.default_rng([1, seed])
        X = rng.random((2200, 1))
        y = (X[:, 0] > 0.5) + 0.05 * rng.standard_normal(len(X))
        data = common.Split(X[:200], y[:200], X[200:], y[200:])
        models = {"shallow": GPRegressor(), "deep GP": DeepGPRegressor()}
        models["deep kernel"] = GPRegressor(DeepKernel())
        rows += [{"model": name, "seed": seed, **scored(m, data)} for name, m in models.items()]
    common.show("A step, 200 rows", pd.DataFrame(rows).pivot(index="seed", columns="model"))


def tenth(folder, name):
    n_rows = len(common.read(folder, name)[1])
    return common.split(folder, name, n_rows - n_rows // 10, 0, n_rows)


def sparse(options):
    for name in options.sets:
        data, shallow = tenth(options.data, name), GPRegressor(solver="inducing")
        rows = {"shallow sparse": scored(shallow, data), "deep GP": scored(DeepGPRegressor(), data)}
        common.show(f"{name}; {shallow.diagnostics_.notes}", pd.DataFrame(rows).T)


def gpytorch_deep_gp(data, n_steps):
    """Two layers like ours and the same minibatch, in float32. Yields the NLPD five times."""
    import gpytorch
    from gpytorch.models.deep_gps import DeepGP, DeepGPLayer
    from gpytorch.variational import CholeskyVariationalDistribution, VariationalStrategy

    center, spread, unit = data.X.mean(axis=0), data.X.std(axis=0), data.y.std()
    X, X_test = (torch.tensor((Z - center) / spread).float() for Z in (data.X, data.X_test))
    y, y_test = (torch.tensor((v - data.y.mean()) / unit).float() for v in (data.y, data.y_test))
    width = X.shape[1]

    class Layer(DeepGPLayer):
        def __init__(self, outputs):
            batch = torch.Size([outputs] if outputs else [])
            q = CholeskyVariationalDistribution(128, batch)
            super().__init__(VariationalStrategy(self, X[:128].clone(), q), width, outputs)
            matern = gpytorch.kernels.MaternKernel(ard_num_dims=width)
            self.kernel = gpytorch.kernels.ScaleKernel(matern)
            matern.lengthscale = 0.7 * width**0.5
            self.kernel.outputscale = 0.01 if outputs else 1.0

        def forward(self, x):
            mean = x.diagonal(0, -3, -1).mT if self.output_dims else 0.0 * x[..., 0]
            return gpytorch.distributions.MultivariateNormal(mean, self.kernel(x))

    class Model(DeepGP):
        def __init__(self):
            super().__init__()
            self.hidden, self.last = Layer(width), Layer(None)
            self.likelihood = gpytorch.likelihoods.GaussianLikelihood()
            self.likelihood.noise = 0.1

        def forward(self, x):
            return self.last(self.hidden(x))

    @torch.no_grad()
    def nlpd():
        with gpytorch.settings.num_likelihood_samples(64):
            pairs = zip(X_test.split(256), y_test.split(256), strict=True)
            logs = torch.cat([model.likelihood.log_marginal(v, model(x)) for x, v in pairs], 1)
        return float(np.log(64 * unit) - logs.logsumexp(0).mean())

    torch.manual_seed(0)
    model, seconds = Model(), 0.0
    bound = gpytorch.mlls.DeepApproximateMLL(
        gpytorch.mlls.VariationalELBO(model.likelihood, model, len(y))
    )
    adam = torch.optim.Adam(model.parameters(), 0.02, fused=True)
    cooling = torch.optim.lr_scheduler.LambdaLR(adam, lambda s: min(1, 2.5 * (1 - s / n_steps)))
    for done in range(1, n_steps + 1):
        began, rows = time.process_time(), torch.randint(len(y), (512,))
        adam.zero_grad()
        with gpytorch.settings.num_likelihood_samples(1):
            (-bound(model(X[rows]), y[rows])).backward()
        adam.step()
        cooling.step()
        seconds += time.process_time() - began
        if done % (n_steps // 5) == 0:
            yield f"GPyTorch, {done} steps", {"seconds": seconds, "NLPD": nlpd()}


def race(options):
    for name in options.sets:
        data = tenth(options.data, name)
        rows = dict(gpytorch_deep_gp(data, options.peer_steps))
        target = min(row["NLPD"] for row in rows.values())
        for n_steps in (250, 500, 1000, 2000, 3000):
            rows[f"snapgp, {n_steps} steps"] = row = scored(
                DeepGPRegressor(2, max_steps=n_steps), data
            )
            if row["NLPD"] <= target:
                break
        common.show(name, pd.DataFrame(rows).T)


def neighbour_errors(latents, labels):
    return int((labels[KDTree(latents).query(latents, 2)[1][:, 1]] != labels).sum())


def oil(options):
    (Y, labels), rows = common.read(options.data, "oil_flow"), {}
    for seed in options.seeds:
        model = GPLVM(random_state=seed)
        latents, seconds = common.cpu_timed(lambda model=model: model.fit_transform(Y))
        rows[seed] = {"seconds": seconds, "errors": neighbour_errors(latents[:, :2], labels)}
        rows[seed]["bound"] = model.diagnostics_.log_evidence
    common.show("Bayesian GPLVM on oil_flow", pd.DataFrame(rows).T, 1)


def oil_gpy(options):
    """From the start with which it succeeds, for its default 1,000 iterations."""
    import GPy

    Y, labels = common.read(options.data, "oil_flow")
    np.random.seed(0)
    model = GPy.models.BayesianGPLVM(
        Y - Y.mean(axis=0), 10, kernel=GPy.kern.RBF(10, ARD=True), num_inducing=50
    )
    model.X.variance[:], model.likelihood.variance = 0.5, Y.var() / 100
    seconds = common.cpu_timed(model.optimize)[1]
    latents = np.array(model.X.mean)[:, np.argsort(model.kern.lengthscale.values)[:2]]
    print(f"GPy: {seconds:.1f} s, {neighbour_errors(latents, labels)} errors")


def oil_gpytorch(options):
    """As in its tutorial, with 25 inducing points and 10,000 minibatches, but 10 dimensions."""
    import gpytorch
    from gpytorch.models.gplvm import BayesianGPLVM, VariationalLatentVariable
    from gpytorch.variational import CholeskyVariationalDistribution, VariationalStrategy

    Y, labels = common.read(options.data, "oil_flow")
    Y, (n_rows, n_columns) = torch.tensor(Y - Y.mean(axis=0)).float(), Y.shape

    class Model(BayesianGPLVM):
        def __init__(self):
            q = CholeskyVariationalDistribution(25, torch.Size([n_columns]))
            strategy = VariationalStrategy(self, torch.randn(n_columns, 25, 10), q)
            prior = gpytorch.priors.NormalPrior(torch.zeros(n_rows, 10), torch.ones(n_rows, 10))
            start = torch.nn.Parameter(Y @ torch.pca_lowrank(Y, 10)[2])
            super().__init__(
                VariationalLatentVariable(n_rows, n_columns, 10, start, prior), strategy
            )
            self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=10))
            self.likelihood = gpytorch.likelihoods.GaussianLikelihood(batch_shape=q.batch_shape)

        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(0.0 * x[..., 0], self.kernel(x))

    torch.manual_seed(0)
    model, began, rows = Model(), time.process_time(), {}
    bound = gpytorch.mlls.VariationalELBO(model.likelihood, model, n_rows)
    adam = torch.optim.Adam(model.parameters(), 0.01, fused=True)
    for done in range(1, 10_001):
        batch = torch.randperm(n_rows)[:100]
        adam.zero_grad()
        (-bound(model(model.sample_latent_variable()[batch]), Y[batch].T).sum()).backward()
        adam.step()
        if done % 1000 == 0:
            main = model.kernel.base_kernel.lengthscale[0].argsort()[:2]
            errors = neighbour_errors(model.X.q_mu[:, main].detach().numpy(), labels)
            rows[done] = {"seconds": time.process_time() - began, "errors": errors}
    common.show("GPyTorch on oil_flow", pd.DataFrame(rows).T, 1)


def digits(options):
    images, labels = load_digits(return_X_y=True)
    rng, frames, rows = np.random.default_rng(0), np.zeros((len(labels), 14, 14)), {}
    for frame, image, (i, j) in zip(
        frames, images, rng.integers(7, size=(len(labels), 2)), strict=True
    ):
        frame[i : i + 8, j : j + 8] = image.reshape(8, 8)
    X, (train, test) = (
        frames.reshape(len(labels), -1),
        np.split(rng.permutation(len(labels)), [600]),
    )
    for name, kernel in {"convolutional": Convolutional((14, 14)), "SE": "se"}.items():
        model = GPClassifier(kernel)
        seconds = common.cpu_timed(lambda model=model: model.fit(X[train], labels[train]))[1]
        loss = -model.log_predictive_density(X[test], labels[test]).mean()
        rows[name] = {
            "seconds": seconds,
            "accuracy": model.score(X[test], labels[test]),
            "log loss": loss,
        }
        common.show("Digits at random offsets in a 14 x 14 frame", pd.DataFrame(rows).T)


def forecast(options):
    rows = {}
    for name in ("airline", "co2"):
        X, y = common.read(options.data, name)
        n_rows = int(0.8 * len(y))
        data = common.Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])
        for label, kernel in {"Matérn": "matern52", "network": NeuralKernelNetwork()}.items():
            rows[name, label] = scored(GPRegressor(kernel), data)
    common.show("Forecasting the last fifth", pd.DataFrame(rows).T)


PARTS = {f.__name__: f for f in (step, sparse, race, oil, oil_gpy, oil_gpytorch, digits, forecast)}

if __name__ == "__main__":
    arguments = common.parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments.add_argument("--sets", nargs="+", default=["kin8nm", "protein"])
    arguments.add_argument("--seeds", nargs="+", type=int, default=range(5))
    arguments.add_argument("--peer-steps", type=int, default=3000)
    options = common.parse(arguments)
    DeepGPRegressor(max_steps=1).fit(np.eye(3), np.arange(3))  # PyTorch imports on first use
    for part in options.parts:
        PARTS[part](options)
