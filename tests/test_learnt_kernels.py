import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import central_differences, line, model_of, rmse
from sklearn.base import clone

import snapgp
from snapgp import GPClassifier, GPRegressor, kernels, priors
from snapgp.deep import Convolutional, DeepKernel, NeuralKernelNetwork

KERNELS = [
    DeepKernel(max_steps=10),
    NeuralKernelNetwork(max_steps=10),
    Convolutional((3, 3), 2, n_patches=6, max_steps=10),
]


def network(width=8):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = [torch.nn.Linear(2, width), torch.nn.BatchNorm1d(width), torch.nn.Dropout()]
        return torch.nn.Sequential(*layers, torch.nn.Tanh(), torch.nn.Linear(width, 1))


def cliff(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, (X[:, 0] > X[:, 1]) + 0.05 * rng.standard_normal(n)


def table(n=40):
    X = np.random.default_rng(0).random((n, 9))
    return X, np.sin(3 * X[:, 0]) + X[:, 4]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_the_kernel_contract(kernel):
    model = model_of(*table(12), kernel)
    theta, bound, X = model.space.center, model.kernel, model.X
    numeric = central_differences(lambda t: model.evaluate(t).value, theta)
    np.testing.assert_allclose(model.evaluate(theta).gradient(), numeric, rtol=1e-4, atol=1e-5)
    own = model.space.expand(theta)[: bound.size]
    K = bound.matrix(own, X, X)
    assert np.linalg.eigvalsh(K)[0] > -1e-10
    np.testing.assert_allclose(bound.diagonal(own, X), K.diagonal())
    np.testing.assert_allclose(bound.matrix(np.stack([own + 1, own]), X, X)[1], K, atol=1e-12)
    np.testing.assert_allclose(bound.matrix(torch.tensor(own), T := torch.tensor(X), T), K)


def test_with_every_patch_learnt_the_convolutional_kernel_is_the_sum_over_patches():
    X = np.random.default_rng(0).random((2, 12))
    model = model_of(X, np.arange(2.0), Convolutional((3, 4), 2, n_patches=12))
    w = model.kernel.weights
    w["center"] *= 0
    images = ((X - w["pixel.offset"]) / w["pixel.scale"]).reshape(2, 3, 4)
    patches = [[x[i : i + 2, j : j + 2] for i in range(2) for j in range(3)] for x in images]
    width = 2 * np.exp(2 * w["log_lengthscale"][0])
    K = [
        [sum(np.exp(-((p - q) ** 2).sum() / width) for p in a for q in b) for b in patches]
        for a in patches
    ]
    ours = model.kernel.matrix(np.zeros(1), model.X, model.X)
    np.testing.assert_allclose(ours, w["gain"] ** 2 * K, rtol=1e-4)


def test_the_convolutional_kernel_finds_a_shape_anywhere():
    rng = np.random.default_rng(0)
    X, y = 0.1 * rng.standard_normal((160, 8, 8)), np.arange(160) % 2
    for image, label, (i, j) in zip(X, y, rng.integers(6, size=(160, 2)), strict=True):
        image[i : i + 3, j : j + 3] += np.eye(3)[:: 2 * label - 1]
    X, kernel = X.reshape(160, -1), Convolutional((8, 8), 3, n_patches=16)
    assert GPClassifier(kernel, "map").fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.95


def test_a_deep_kernel_learns_a_cliff_and_leaves_the_module_alone(tmp_path):
    module, test, state = network(), cliff(500, seed=1), torch.get_rng_state()
    before = copy.deepcopy(module.state_dict())
    gp = GPRegressor(DeepKernel(module)).fit(*cliff(150))
    shallow = GPRegressor().fit(*cliff(150))
    assert rmse(gp.predict(test[0]), test[1]) < 0.85 * rmse(shallow.predict(test[0]), test[1])
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.training and torch.equal(state, torch.get_rng_state())

    gp.save(tmp_path / "m")
    for wrong in ([], [network(width=9)]):
        with pytest.raises(ValueError, match=r"your own Sequential.*custom=\[module\]"):
            snapgp.load(tmp_path / "m", custom=wrong)
    fresh = network()
    torch.nn.init.zeros_(fresh[0].weight)
    loaded = snapgp.load(tmp_path / "m", custom=[network(width=9), fresh])
    np.testing.assert_allclose(loaded.predict(test[0], True), gp.predict(test[0], True), atol=1e-9)
    again = GPRegressor(gp.kernel_).fit(*cliff(30, seed=2)).kernel_.weights
    np.testing.assert_equal(again, gp.kernel_.weights)


def test_a_deep_kernel_does_not_learn_noise_nor_liken_distant_rows(rng):
    X, y = rng.random((360, 3)), rng.standard_normal(360)
    gp = GPRegressor(DeepKernel()).fit(X[:60], y[:60])
    assert -gp.log_predictive_density(X[60:], y[60:]).mean() < 1.6
    covariance = gp.predict([[1e3] * 3, [2e3] * 3, [3e3] * 3], False, True, False)[1]
    assert (
        covariance[0, 1] == pytest.approx(covariance[0, 2]) and covariance[0, 1] < covariance[0, 0]
    )


def test_the_kernel_network_extrapolates_a_growing_season():
    X = line(130)
    y = 2 * X[:, 0] + (0.3 + X[:, 0]) * np.sin(50 * X[:, 0])
    noise = 0.03 * np.random.default_rng(0).standard_normal(100)
    gp = GPRegressor(NeuralKernelNetwork()).fit(X[:100], y[:100] + noise)
    assert rmse(gp.predict(X[100:]), y[100:]) < 0.1


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_files_copies_and_the_other_methods(kernel, tmp_path):
    X, y = table()
    gp = GPRegressor(kernel, n_draws=2).fit(X, y)
    gp.save(tmp_path / "m")
    assert kernel.weights is None and "weights" not in repr(gp.kernel_)
    for other in (snapgp.load(tmp_path / "m"), pickle.loads(pickle.dumps(gp)), clone(gp).fit(X, y)):
        np.testing.assert_allclose(other.predict(X + 0.1, True), gp.predict(X + 0.1, True), 1e-7)
    numeric = central_differences(lambda x: gp.predict(x[None])[0], X[0] + 0.1)
    np.testing.assert_allclose(gp.predict_gradients(X[:1] + 0.1)[0][0], numeric, atol=1e-4)
    assert np.isfinite(gp.sample_functions(2)(X)).all() and gp.describe()


@pytest.mark.parametrize(
    "options",
    [
        {"likelihood": "poisson"},
        {"likelihood": "student-t"},
        {"likelihood": "heteroscedastic"},
        {"solver": "inducing"},
        {"device": "torch", "noise_variance": 0.5},
        {
            "kernel": DeepKernel(max_steps=10).on(0)
            + NeuralKernelNetwork(max_steps=10).on(0, 1) * kernels.SE().on(1)
        },
    ],
    ids=str,
)
def test_with_other_parts(options):
    X = np.random.default_rng(0).random((60, 2))
    y = np.round(3 + 10 * X[:, 0] ** 2)
    gp = GPRegressor(**{"kernel": DeepKernel(max_steps=10), "inference": "map"} | options).fit(X, y)
    assert rmse(gp.predict(X), y) < 0.7 and "were trained" in gp.diagnostics_.notes[0]


def test_categories_priors_and_several_classes():
    X, y = cliff(60)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": list("uv") * 30})
    gp = GPRegressor(DeepKernel(max_steps=10), priors={"lengthscale": priors.LogNormal()}).fit(
        frame, y
    )
    assert len(gp.hyperparameters_.mode["lengthscale"]) == 4
    labels = (3 * X[:, 0]).astype(int)
    assert GPClassifier(DeepKernel(max_steps=10), "map").fit(X, labels).score(X, labels) > 0.9


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (DeepKernel(np.tanh), "torch.nn.Module"),
        (DeepKernel(network()), "cannot read rows of 9"),
        (Convolutional((4, 4)), "9 columns"),
        (Convolutional((3, 3)), "does not fit"),
        (NeuralKernelNetwork(["se"]), "list of kernels"),
    ],
)
def test_bad_kernels(kernel, message):
    with pytest.raises((TypeError, ValueError), match=message):
        GPRegressor(kernel).fit(*table())
