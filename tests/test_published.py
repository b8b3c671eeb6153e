import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import central_differences, rmse
from scipy import stats
from typer.testing import CliRunner

import snapgp
from snapgp import GPRegressor, backend, kernels, priors
from snapgp.cli import app
from snapgp.evaluation.synthetic import fit_each
from snapgp.evaluation.tasks import thesis_tasks
from snapgp.networks.hierarchical import MAX_ROWS, Batch, forward
from snapgp.networks.published import PRESETS
from snapgp.networks.weights import SHIPPED, load_network, shipped
from snapgp.parameters import Data
from snapgp.training import published
from snapgp.training.published_tasks import tasks_of

each_preset = pytest.mark.parametrize("preset", PRESETS)


def problem(n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, np.sin(6 * X[:, 0]) + X[:, 1] + 0.05 * rng.standard_normal(n_rows)


def outputs(X, y):
    result = forward(shipped("avigp").weights, Batch.full(X[None], y[None]))
    return result.per_column[0], result.pooled[0]


def as_tensors(weights):
    return {name: torch.tensor(value).double() for name, value in weights.items()}


def train(folder, arguments):
    output = folder / "weights"
    threads = ["--threads", str(torch.get_num_threads())]
    command = ["train", *arguments.split(), "-o", str(output), *threads]
    CliRunner().invoke(app, command, catch_exceptions=False)
    return output, json.loads((folder / "weights.log.jsonl").read_text().splitlines()[-1])


@pytest.mark.parametrize("n_rows", [25, 2 * MAX_ROWS + 11])
def test_row_order_is_ignored_and_column_order_is_followed(n_rows):
    X, y = problem(n_rows)
    X[:, 1], y = X[:, 1].round(1), y.round(1)  # ties must not let the order in
    rows, columns = np.random.default_rng(1).permutation(n_rows), [2, 0, 1]
    per_column, pooled = outputs(X, y)
    shuffled = outputs(X[rows][:, columns], y[rows])
    assert np.ptp(per_column[:, 0]) > 0.5
    np.testing.assert_allclose(shuffled[0], per_column[columns], atol=1e-9)
    np.testing.assert_allclose(shuffled[1], pooled, atol=1e-9)


def test_a_masked_batch_equals_its_tasks_alone_on_numpy_and_torch():
    rng = np.random.default_rng(0)
    n_rows, n_columns = np.array([7, MAX_ROWS + 5, 30]), np.array([4, 1, 2])
    batch = tasks_of(rng, PRESETS["avigp"], n_rows, n_columns)
    batch.X[~batch.rows], batch.y[~batch.rows] = np.nan, np.nan
    weights = shipped("avigp").weights
    for result in (forward(weights, batch), forward(as_tensors(weights), batch)):
        for i, (n, d) in enumerate(zip(n_rows, n_columns, strict=True)):
            per_column, pooled = outputs(batch.X[i, :n, :d], batch.y[i, :n])
            np.testing.assert_allclose(result.per_column[i, :d], per_column, atol=1e-9)
            np.testing.assert_allclose(result.pooled[i], pooled, atol=1e-9)


def test_thousands_of_rows_take_little_memory():
    X, y = problem(6000)
    tracemalloc.start()
    per_column, _ = outputs(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # one head's scores over all rows would take 288 MB
    assert per_column[0, 0] < per_column[1, 0] < per_column[2, 0]


def test_spectral_product_matches_its_formula():
    rng = np.random.default_rng(0)
    A, B = rng.random((4, 2)), rng.random((5, 2))
    weight, lengthscale, frequency = rng.uniform(0.2, 2, (3, 2, 3))
    expected = np.full((4, 5), 1.7)
    for i, j, d in np.ndindex(4, 5, 2):
        gap = A[i, d] - B[j, d]
        terms = np.exp(-0.5 * (gap / lengthscale[d]) ** 2) * np.cos(2 * np.pi * frequency[d] * gap)
        expected[i, j] *= np.average(terms, weights=weight[d])
    theta = np.r_[*np.log([weight, lengthscale]).ravel(), *frequency.ravel(), np.log(1.7) / 2]
    kernel = kernels.SpectralMixtureProduct().bind(Data.unscaled(A, None))
    np.testing.assert_allclose(kernel.matrix(theta, A, B), expected)


def test_spectral_product_derivatives_span_strips():
    rng = np.random.default_rng(0)
    X, tangent = rng.random((2, 100, 3))
    v, W = rng.standard_normal(100), rng.standard_normal((100, 100))
    kernel = kernels.SpectralMixtureProduct(n_components=2).bind(Data.unscaled(X, None))
    theta = 0.5 * rng.standard_normal(kernel.size)
    gram = kernel.gram(theta, X)
    in_theta = central_differences(lambda t: (W * kernel.matrix(t, X, X)) @ v, theta)
    np.testing.assert_allclose(gram.derivatives(v, W), in_theta, atol=1e-5)
    in_x = central_differences(
        lambda s: (W * kernel.matrix(theta, X + s * tangent, X + s * tangent)) @ v, np.zeros(3)
    )
    np.testing.assert_allclose(gram.along(tangent, v, W), in_x, atol=1e-5)


@pytest.mark.parametrize("inference", ["map", "bayes"])
def test_spectral_product_works_with_other_inference(inference, tmp_path):
    (X, y), (X_test, y_test) = problem(), problem(seed=1)
    gp = GPRegressor(kernels.SpectralMixtureProduct(n_components=2), inference).fit(X, y)
    assert rmse(gp.predict(X_test), y_test) < 0.12
    gp.save(tmp_path / "m")
    np.testing.assert_allclose(snapgp.load(tmp_path / "m").predict(X_test), gp.predict(X_test))


@each_preset
def test_a_preset_predicts_saves_and_updates(preset, tmp_path):
    (X, y), (X_test, y_test) = problem(), problem(seed=1)
    gp = GPRegressor(inference=preset).fit(X, y)
    assert rmse(gp.predict(X_test), y_test) < 0.3 * y_test.std()
    assert gp.diagnostics_.n_probes == 0
    assert len(gp.hyperparameters_.draws["signal_variance"]) == (16 if preset == "avigp" else 1)
    gp.save(tmp_path / "m")
    loaded = snapgp.load(tmp_path / "m")
    np.testing.assert_allclose(loaded.predict(X_test, True), gp.predict(X_test, True))
    whole = GPRegressor(inference=preset).fit(np.r_[X, X_test], np.r_[y, y_test])
    np.testing.assert_allclose(loaded.update(X_test, y_test).predict(X), whole.predict(X))


@each_preset
def test_units_and_constant_columns_change_nothing(preset):
    X, y = problem()
    scale = np.array([1e-6, 1.0, 3e7])
    plain = GPRegressor(inference=preset).fit(X, y)
    moved = np.c_[(X + 5) * scale, np.full(len(y), 7.0)]
    other = GPRegressor(inference=preset).fit(moved, 1e3 * y - 40)
    np.testing.assert_allclose((other.predict(moved) + 40) / 1e3, plain.predict(X), atol=1e-6)
    ours, theirs = (gp.hyperparameters_.mode["lengthscale"] for gp in (plain, other))
    np.testing.assert_allclose(theirs[: len(ours)], ours * scale.repeat(len(ours) // 3), rtol=1e-6)


def test_the_reported_values_give_the_reported_evidence():
    X, y = problem()
    fitted = snapgp.infer(X * [1, 10, 100], 3 * y, inference="ahgp-se-ard", mean="zero")
    mode = fitted.mode
    Z = X * [1, 10, 100] / mode["lengthscale"]
    K = mode["signal_variance"] * np.exp(-0.5 * ((Z[:, None] - Z) ** 2).sum(-1))
    expected = stats.multivariate_normal(cov=K + mode["noise_variance"] * np.eye(60)).logpdf(3 * y)
    assert fitted.diagnostics.log_evidence == pytest.approx(expected)
    assert mode["noise_variance"] == pytest.approx(0.01 * np.mean((3 * y) ** 2))


@each_preset
@pytest.mark.parametrize("normalize", [True, False])
def test_degenerate_data(preset, normalize):
    X, y = problem(10)
    gp = GPRegressor(inference=preset, normalize=normalize)
    for inputs, targets in [(X, 0 * y + 2), (X[:1], y[:1]), (0 * X, y), (X[:2], y[:2])]:
        mean, std = gp.fit(inputs, targets).predict(inputs, return_std=True)
        assert mean.mean() == pytest.approx(targets.mean(), abs=0.05)
        assert (std > 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "matern32"}, "its kernel is SE"),
        ({"kernel": "auto"}, "its kernel is SE"),
        ({"kernel": kernels.SE(lengthscale=2.0)}, "its kernel is SE"),
        ({"priors": {"lengthscale": priors.Gamma(2, 1)}}, "priors"),
        ({"mean": "linear"}, "linear mean"),
        ({"noise_variance": 0.5}, "fix the noise"),
        ({"noise_variance": np.ones(60)}, "fix the noise"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        snapgp.infer(*problem(), inference="avigp", **options)


def test_categories_and_huge_data_are_refused():
    X, y = problem()
    with pytest.raises(ValueError, match="'site'"):
        snapgp.infer(pd.DataFrame({"x": X[:, 0], "site": ["a", "b"] * 30}), y, inference="ahgp")
    with pytest.raises(backend.TooLargeError):
        snapgp.infer(*problem(400_000), inference="ahgp")


def test_the_presets_run_without_torch_and_are_small():
    code = f"""import sys, snapgp
for preset in {list(PRESETS)}:
    snapgp.infer([[0.0], [1.0], [3.0]], [1.0, 2.0, 0.0], inference=preset)
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert sum((SHIPPED / f"{name}.safetensors").stat().st_size for name in PRESETS) < 8e6
    for name in PRESETS:
        assert shipped(name).manifest["command"] == f"snapgp train {name} --seed 0"


def test_avigp_standard_deviations_match_advi():
    tasks, _ = thesis_tasks(np.random.default_rng(0), 8, 30, 4)
    ours, theirs = (
        np.array([np.log(f.draws["lengthscale"]).std(axis=0) for f in fit_each(method, tasks, 400)])
        for method in ("avigp", "advi")
    )
    assert np.median(abs(ours / theirs - 1)) < 0.25


def test_the_elbo_of_a_masked_batch_matches_a_plain_one():
    n_rows, n_columns = np.array([5, 9]), np.array([3, 1])
    batch = tasks_of(np.random.default_rng(0), PRESETS["avigp"], n_rows, n_columns)
    weights = shipped("avigp").weights
    elbo, _ = published.score(
        "avigp", "lognormal", as_tensors(weights), batch, np.random.default_rng(1)
    )
    means, log_stds = PRESETS["avigp"].predict(weights, batch)
    noise = np.random.default_rng(1).standard_normal(means.shape)
    for i, (n, d) in enumerate(zip(n_rows, n_columns, strict=True)):
        real = [*range(d), -1]
        mean, std = means[i, real], np.exp(log_stds[i, real])
        expected = stats.norm(mean, std).entropy().sum()
        for theta in (mean + std * noise[i, real], mean - std * noise[i, real]):
            Z = batch.X[i, :n, :d] / np.exp(theta[:-1])
            K = np.exp(2 * theta[-1] - 0.5 * ((Z[:, None] - Z) ** 2).sum(-1)) + 0.01 * np.eye(n)
            expected += stats.multivariate_normal(cov=K).logpdf(batch.y[i, :n]) / 2
            expected += stats.norm(-1.26286, 1.52949).logpdf(theta[:-1]).sum() / 2
            expected += stats.norm(-1.15129, 0.66470).logpdf(theta[-1]) / 2
        assert elbo[i].item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("arguments", ["ahgp", "ahgp-se-ard --broad 1", "avigp-fv --prior box"])
def test_trained_weights_are_usable(arguments, tmp_path):
    output, log = train(tmp_path, f"{arguments} --steps 3")
    assert {"gradient_norm", "weight_norm", "validation_lml", "validation_lml_2d"} <= set(log)
    assert load_network(output).manifest["skipped_steps"] == 0
    assert np.isfinite(GPRegressor(inference=output).fit(*problem()).predict(problem()[0])).all()


def test_variances_diverge_without_the_prior_only(tmp_path):
    sds = {}
    for prior in ("none", "lognormal"):
        _, log = train(tmp_path, f"avigp --steps 60 --broad 0 --prior {prior}")
        sds[prior] = log["validation_log_lengthscale_sd"]
    assert sds["lognormal"] < 1.6 and sds["none"] > 30


def test_recipe_options():
    shapes = published.recipe("ahgp-se-ard", size="published").shapes
    assert shapes["local.7.mix"] == shapes["global.7.mix"] == (256, 256)
    for options in ({"size": "huge"}, {"prior": "flat"}, {"prior": "box"}):
        with pytest.raises(ValueError, match=r"must be one of|does not use"):
            published.recipe("ahgp", **options)


def test_the_smoothed_box_is_flat_inside_and_quadratic_outside():
    theta = torch.tensor([[0.1, 1.0], [3.0, 1.0], [6.0, 1.0]]).log()
    low, high, beyond = published.PRIORS["box"](theta, np.ones((3, 1), dtype=bool)).tolist()
    assert high == pytest.approx(low)
    assert high - beyond == pytest.approx(0.125 * 0.5 * (2 / 0.5) ** 2)
