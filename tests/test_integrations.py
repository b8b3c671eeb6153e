"""The adapters, against the real libraries."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import optuna
import pytest
import torch
from helpers import base, central_differences
from optuna.testing import pytest_samplers

from snapgp import GPRegressor
from snapgp.integrations.optuna import SnapSampler
from snapgp.integrations.skopt import SnapRegressor

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # BoTorch's own imports use deprecated parts of PyTorch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.acquisition.logei import qLogExpectedImprovement, qLogNoisyExpectedImprovement
    from botorch.optim import optimize_acqf

    from snapgp.integrations.botorch import SnapGP

optuna.logging.set_verbosity(optuna.logging.ERROR)


@pytest.mark.filterwarnings("ignore")
class TestOptunasOwnSuite(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: SnapSampler(n_startup_trials=0)


def grid_study(seed, bad):
    def objective(trial):
        i, j = trial.suggest_int("i", 0, 5), trial.suggest_int("j", 0, 5)
        return (
            np.inf if bad and i == 0 else np.nan if bad and j == 0 else (i - 2) ** 2 + (j - 4) ** 2
        )

    study = optuna.create_study(sampler=SnapSampler(seed=seed, deterministic_objective=True))
    study.optimize(objective, 25)
    return study


@pytest.mark.parametrize("bad", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_optuna_neither_repeats_nor_trips(seed, bad):
    study = grid_study(seed, bad)
    assert study.best_params == {"i": 2, "j": 4}
    points = [tuple(trial.params.values()) for trial in study.trials]
    started = [t.number for t in study.trials if t.value is not None][9] + 1
    assert all(points[n] not in points[:n] for n in range(started, 25))
    space = study.best_trial.distributions
    assert len({tuple(study.ask(space).params.values()) for _ in range(4)}) == 4


def test_optuna_directions_constraints_and_pickling():
    def objective(trial):
        x, rate = trial.suggest_float("x", -1, 1), trial.suggest_float("rate", 1e-4, 1, log=True)
        step, kind = (
            trial.suggest_float("step", 0, 1, step=0.1),
            trial.suggest_categorical("kind", "ab"),
        )
        trial.set_constraint("limit", x - 0.5)
        return x - (np.log10(rate) + 2) ** 2 - (step - 0.3) ** 2 + (kind == "b")

    study = optuna.create_study(direction="maximize", sampler=SnapSampler(seed=0))
    study.optimize(objective, 15)
    study.sampler = pickle.loads(pickle.dumps(study.sampler))
    study.optimize(objective, 26, n_jobs=2)
    assert study.best_params["x"] <= 0.5
    assert study.best_value > 1.45


def test_optuna_warns_once_about_parameters_it_cannot_model():
    study = optuna.create_study(sampler=SnapSampler(seed=0, n_startup_trials=3))
    with pytest.warns(UserWarning, match="RandomSampler") as caught:
        study.optimize(
            lambda t: t.suggest_float("x", 0, 1) + t.suggest_float(f"y{t.number}", 0, 1), 8
        )
    assert len(caught) == 1


def test_optuna_needs_no_pytorch():
    code = """
import sys; sys.modules["torch"] = None
import optuna; from snapgp.integrations.optuna import SnapSampler
study = optuna.create_study(sampler=SnapSampler(seed=0))
study.optimize(lambda trial: trial.suggest_float("x", -1, 2) ** 2, 20)
assert study.best_value < 1e-4"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def botorch_data(rng):
    X, y = base(rng)
    return torch.tensor(100 + 50 * X), torch.tensor(500 + 1e3 * y)[:, None]


def moments(model, X, **options):
    posterior = model.posterior(X, **options)
    return posterior.mixture_mean, posterior.mixture_variance.sqrt()


def test_botorch_predicts_like_the_estimator(rng):
    X, Y = botorch_data(rng)
    gp, T = GPRegressor().fit(X.numpy(), Y.numpy()), X[:6] + 1
    for noisy in (False, True):
        mean, std = moments(SnapGP(X, Y), T.reshape(3, 2, 1), observation_noise=noisy)
        expected = gp.predict(T.numpy(), return_std=True, include_noise=noisy)
        np.testing.assert_allclose(mean.ravel(), expected[0], atol=0.02 * expected[1].min())
        np.testing.assert_allclose(std.ravel(), expected[1], rtol=0.01)
    assert SnapGP(X.float(), Y.float()).posterior(T.float()).mean.dtype == torch.float32


def test_botorch_conditioning_and_gradients_are_in_the_users_units(rng):
    X, Y = botorch_data(rng)
    model, x = SnapGP(X, Y), torch.tensor([[125.0]], dtype=torch.float64)
    mean, std = moments(model, x)
    new_mean, new_std = moments(model.condition_on_observations(x, mean), x)
    assert abs(new_mean - mean) < 0.05 * std and new_std < std
    assert moments(model, x) == (mean, std)
    for point in (X[:1].clone(), x):
        for index in (0, 1):
            (ours,) = torch.autograd.grad(moments(model, point.requires_grad_())[index], point)
            expected = central_differences(
                lambda p, i=index: moments(model, torch.tensor(p)[None])[i].item(),
                point.detach().numpy()[0],
                1e-3,
            )
            assert ours.item() == pytest.approx(expected.item(), rel=1e-4, abs=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "q"), [("EI", 1), ("qEI", 1), ("qEI", 3), ("qNEI", 1), ("qNEI", 3)]
)
def test_botorch_optimises_its_acquisitions(name, q):
    torch.manual_seed(0)
    X, Y = botorch_data(np.random.default_rng(0))
    model, pending = SnapGP(X, Y), X[:2] + 0.5
    acquisition = {
        "EI": lambda: LogExpectedImprovement(model, Y.max()),
        "qEI": lambda: qLogExpectedImprovement(model, Y.max(), X_pending=pending),
        "qNEI": lambda: qLogNoisyExpectedImprovement(model, X, X_pending=pending),
    }[name]()
    bounds = torch.tensor([[100.0], [150.0]], dtype=torch.float64)
    points, _ = optimize_acqf(
        acquisition, bounds, q, num_restarts=2, raw_samples=32, options={"maxiter": 20}
    )
    assert points.shape == (q, 1)
    assert abs(points - (100 + 50 * np.pi / 12)).min() < 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("search", ["lbfgs", "sampling"])
def test_scikit_optimize(search):
    import skopt

    options = {"acq_optimizer_kwargs": {"n_points": 500}, "acq_func": "EI", "random_state": 0}
    optimizer = skopt.Optimizer(
        [(-2.0, 2.0)], SnapRegressor(), n_initial_points=5, acq_optimizer=search, **options
    )
    assert optimizer.run(lambda x: (x[0] - 0.7) ** 2, 12).fun < 0.01
    X, y = base(np.random.default_rng(0))
    latent = GPRegressor().fit(X, y).predict(X, return_std=True, include_noise=False)
    np.testing.assert_array_equal(SnapRegressor().fit(X, y).predict(X, return_std=True), latent)
