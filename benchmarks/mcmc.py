"""`inference="mcmc"` against Stan's reference posterior, and against NumPyro's speed."""

import json
import time

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from common import geometric_mean, parse, parser, read, show, split, standardised, timed
from numpyro.infer.hmc import hmc

import snapgp
from snapgp.inference.mcmc import convergence
from snapgp.priors import Gamma, HalfNormal

jax.config.update("jax_enable_x64", True)

WARM_UP, SAMPLES = 500, 1000
CASES = {
    30: ("yacht", "concrete", "power"),
    100: ("yacht", "concrete", "power"),
    300: ("concrete", "power"),
}


def against_stan(folder):
    reference = json.loads((folder / "posteriordb_gp_regr.json").read_text())["reference"]
    priors = {
        "lengthscale": Gamma(25, 4),
        "signal_sd": HalfNormal(2),
        "noise_variance": HalfNormal(1),
    }
    posterior = snapgp.infer(
        *read(folder, "posteriordb_gp_regr"),
        "se",
        "mcmc",
        priors=priors,
        mean="zero",
        n_draws=10_000,
    )
    lengthscale, signal, noise = posterior.draws.values()
    table = {}
    for name, draws in {"rho": lengthscale[:, 0], "alpha": signal**0.5, "sigma": noise}.items():
        stan = reference["summary"][name]
        error = stan["sd"] * (1 / posterior.diagnostics.ess + 1 / reference["draws"]) ** 0.5
        table[name] = {
            "mean": draws.mean(),
            "Stan's mean": stan["mean"],
            "difference, in Monte Carlo errors": (draws.mean() - stan["mean"]) / error,
            "sd": draws.std(),
            "Stan's sd": stan["sd"],
        }
    show("Against Stan", pd.DataFrame(table))


def numpyro_rate(X, y):
    """Effective draws per second of NUTS on snapgp's default model, compiled beforehand."""
    rows, width = X.shape
    center = jnp.array([0.5 * np.log(width)] * width + [0.5, -2.0])
    spread = jnp.array([1.5] * width + [1.5, 2.0])
    squares = jnp.asarray((X[:, None] - X) ** 2)

    def potential(theta):
        r = jnp.sqrt(5 * squares @ jnp.exp(-2 * theta[:width]) + 1e-30)
        K = jnp.exp(2 * theta[-2] - r) * (1 + r + r * r / 3) + 1
        factor = jnp.linalg.cholesky(K + (jnp.exp(2 * theta[-1]) + 1e-9) * jnp.eye(rows))
        white = jax.scipy.linalg.solve_triangular(factor, y, lower=True)
        prior = (theta - center) / spread
        return 0.5 * (white @ white + prior @ prior) + jnp.log(jnp.diag(factor)).sum()

    start, step = hmc(potential, algo="NUTS")

    def run(state):
        return jax.lax.scan(lambda s, _: (new := step(s), new.z), state, length=WARM_UP + SAMPLES)[
            1
        ]

    state = start(center, num_warmup=WARM_UP, rng_key=jax.random.key(0))
    compiled = jax.jit(run).lower(state).compile()
    began = time.perf_counter()
    draws = np.asarray(compiled(state))[WARM_UP:]
    seconds = time.perf_counter() - began
    return convergence(draws[None])[1].min() / seconds


def main():
    folder, table = parse(parser(__doc__)).data, {}
    against_stan(folder)
    for rows, names in CASES.items():
        for name in names:
            data = standardised(split(folder, name, rows, 0))
            posterior, seconds = timed(lambda d=data: snapgp.infer(d.X, d.y, inference="mcmc"))
            ours, theirs = posterior.diagnostics.ess / seconds, numpyro_rate(data.X, data.y)
            table[rows, name] = {"snapgp": ours, "NumPyro": theirs, "ratio": ours / theirs}
    table = pd.DataFrame(table).T
    show("The smallest bulk ESS per second, warm-up included", table, 1)
    show("Geometric mean of the ratio", table["ratio"].groupby(level=0).agg(geometric_mean), 1)


if __name__ == "__main__":
    main()
