"""The contract that every kernel keeps, and each kernel's own formula."""

import inspect

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import GRID, central_differences, latent, line, model_of, rmse, wave
from sklearn.gaussian_process import kernels as reference
from test_files import Cauchy

import snapgp
from snapgp import GPRegressor
from snapgp import kernels as k

EXAMPLES = [
    *(k.SE(), k.Matern12(), k.Matern32(), k.Matern52(), k.RationalQuadratic(), k.Exponential()),
    *(k.Periodic(0.5, 1.0), k.Cosine(), k.Linear(), k.Polynomial(3), k.Constant(), k.White()),
    *(k.SpectralMixture(2), k.SparseSpectrum(3), k.SpectralMixtureProduct(), k.Gibbs()),
    *(k.ArcCosine(2), k.NTK(2), k.Tanimoto(), k.Categorical(), k.KMer(2), Cauchy()),
    k.Additive(k.Matern32()),
    k.Warped(k.SE() * k.Periodic().on(0) + k.White()),
    k.Linear() * (k.Matern52() + k.Cosine()) * k.Exponential(),
    *(k.Coregion(), k.Coregion(rank=1), k.Coregion(rank=2, own=False, order=[2, 0, 3, 1])),
    k.Coregionalised([k.SE(), k.Matern32()], [k.Coregion(), k.Coregion(rank=1)]),  # stays last
]
DISCRETE = (k.Categorical, k.KMer, k.Coregion)


def bound(kernel, width, rng):
    """The bound kernel, a θ, and rows in model units, two of them equal."""
    X = rng.random((14, width))
    if isinstance(kernel, k.Categorical):
        X = np.rint(2 * X)
    if isinstance(kernel, k.KMer):
        X = np.array([["".join(rng.choice(list("ACGT"), 2 + i))] for i in range(14)])
    X[1] = X[0]
    if isinstance(kernel, k.Coregion | k.Coregionalised):
        inputs = X[:, : width * isinstance(kernel, k.Coregionalised)]
        X = pd.DataFrame(inputs).assign(output=list("aabcdabcdabcda"))
    model = model_of(X, rng.standard_normal(14), kernel)
    theta = model.space.expand(model.space.center)[: model.kernel.size]
    return model.kernel, theta + 0.4 * rng.standard_normal(len(theta)), model.X


def test_no_kernel_escapes_the_contract():
    public = {c for c in vars(k).values() if inspect.isclass(c) and issubclass(c, k.Kernel)}
    assert public - {type(node) for kernel in EXAMPLES for node in kernel.nodes()} == {k.Kernel}


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("kernel", EXAMPLES, ids=repr)
class TestContract:
    def test_positive_semi_definite_and_consistent(self, kernel, width):
        for seed in range(3):
            kernel_, theta, X = bound(kernel, width, np.random.default_rng(seed))
            matrix = kernel_.matrix(theta, X, X)
            assert np.linalg.eigvalsh(matrix).min() > -1e-10
            for other in (matrix.T, kernel_.gram(theta, X).matrix):
                np.testing.assert_allclose(other, matrix, atol=1e-9)
            np.testing.assert_allclose(kernel_.diagonal(theta, X), matrix.diagonal(), atol=1e-9)

    def test_derivatives_in_theta(self, kernel, width):
        rng = np.random.default_rng(0)
        kernel, theta, X = bound(kernel, width, rng)
        v, weight = rng.standard_normal(14), rng.standard_normal((14, 14))
        slopes = central_differences(lambda theta: kernel.matrix(theta, X, X), theta, 1e-6)
        derivatives = kernel.gram(theta, X).derivatives
        for ours, w, u in [
            (derivatives(v, None), 1 + 0 * weight, v),
            (derivatives(None, weight), weight, 1 + 0 * v),
            (derivatives(v, weight), weight, v),
        ]:
            expected = np.einsum("ij,ijp,j->ip", w, slopes, u)
            np.testing.assert_allclose(ours, expected, atol=1e-5, rtol=1e-5)

    def test_derivatives_in_x(self, kernel, width):
        if isinstance(kernel, DISCRETE):
            return
        rng = np.random.default_rng(0)
        kernel, theta, X = bound(kernel, width, rng)
        v, weight, tangent = rng.standard_normal(14), rng.standard_normal((14, 14)), np.sin(3 * X)
        origin, B = np.zeros(X.shape[1]), rng.uniform(-0.6, 0.6, X.shape)
        B[:, width:] = X[:, width:]  # the codes of outputs

        def moved(shift):
            rows = X + shift * tangent
            return kernel.matrix(theta, rows, rows)

        slopes = central_differences(moved, origin, 1e-6)
        expected = np.einsum("ij,ijd,j->id", weight, slopes, v)
        along = kernel.gram(theta, X).along(tangent, v, weight)
        np.testing.assert_allclose(along, expected, atol=1e-4, rtol=1e-4)
        slopes = central_differences(lambda shift: kernel.matrix(theta, X, B + shift), origin, 1e-6)
        expected = np.einsum("ij,ijd->jd", weight, slopes)
        np.testing.assert_allclose(kernel.pullback(theta, X, B, weight), expected, 1e-4, 1e-5)

    def test_batches_and_pytorch(self, kernel, width):
        rng = np.random.default_rng(0)
        kernel, theta, X = bound(kernel, width, rng)
        thetas, v = np.array([theta, theta + 0.1]), rng.standard_normal((2, 14))

        def results(theta, X, v):
            gram = kernel.gram(theta, X)
            cross, diagonal = kernel.matrix(theta, X, X[:3]), kernel.diagonal(theta, X)
            return gram.matrix, gram.derivatives(v, None), cross, diagonal

        singly = results(thetas[1], X, v[1])
        for batch in (results(thetas, X, v), results(*map(torch.tensor, (thetas, X, v)))):
            for ours, expected in zip(batch, singly, strict=True):
                np.testing.assert_allclose(ours[1], expected, atol=1e-7, rtol=1e-7)

    def test_random_features_have_the_covariance(self, kernel, width):
        rng = np.random.default_rng(0)
        kernel, theta, X = bound(kernel, width, rng)
        if any(isinstance(node, k.White) for node in kernel.nodes()):
            return
        features, matrix = kernel.features(theta, X, 40_000, rng)(X), kernel.matrix(theta, X, X)
        np.testing.assert_allclose(features @ features.T / 40_000, matrix, atol=0.06 * matrix.max())


def values(kernel, X):
    """The matrix in the user's units."""
    X = np.asarray(X)
    model = model_of(X, np.zeros(len(X)), kernel, noise_variance=0)
    return model.kernel.matrix(model.space.expand(model.space.stated()), model.X, model.X)


def test_formulas():
    X = 10 * np.random.default_rng(0).random((6, 2))
    x, step, centred = X[:, :1], X[:, None] - X, X - (X.min(axis=0) + X.max(axis=0)) / 2
    bits = np.array([[1, 1, 0], [1, 0, 1], [0, 0, 0]])
    for ours, expected in [
        (
            values(k.RationalQuadratic(3, 2, alpha=0.7), X),
            2 * reference.RationalQuadratic(3, 0.7)(X),
        ),
        (values(k.Periodic(4, 0.8, 2), x), 2 * reference.ExpSineSquared(0.8, 4)(x)),
        (values(k.Cosine([0.1, -0.3], 2), X), 2 * np.cos(2 * np.pi * step @ [0.1, -0.3])),
        (values(k.Exponential([2, 5], 3), X), 3 * np.exp(-abs(step) @ [1 / 2, 1 / 5])),
        (values(k.Linear([2, 3]), X), centred * [2, 3] @ centred.T),
        (values(k.Polynomial(2, 3, 1), X), (1 + centred @ centred.T / 9) ** 2),
        (values(k.Gibbs(3, 0, 1), X), reference.RBF(3)(X)),
        (values(k.Warped(k.SE(3, 1), warp=0), X), reference.RBF(3)(X)),
        (values(k.SE(3) * k.Constant(5) + k.White(2), X), 5 * reference.RBF(3)(X) + 2 * np.eye(6)),
        (values(k.SE(3, 1).on(1), X), reference.RBF(3)(X[:, 1:])),
        (values(k.Tanimoto(1), bits), [[1, 1 / 3, 0], [1 / 3, 1, 0], [0, 0, 1]]),
        (values(k.KMer(2, 1), [["abab"], ["abc"]]), [[1, 2 / 10**0.5], [2 / 10**0.5, 1]]),
    ]:
        np.testing.assert_allclose(ours, expected, atol=1e-9)


def test_neural_kernels_match_a_wide_network():
    X = np.array([[-1.0, 0.5], [1.0, -0.5], [0.3, 0.2]])
    inputs = np.c_[X, np.ones(3)]
    hidden = inputs @ np.random.default_rng(0).standard_normal((3, 400_000))
    output, active = (2 * h @ h.T / 400_000 for h in (np.maximum(hidden, 0), 1.0 * (hidden > 0)))
    np.testing.assert_allclose(values(k.ArcCosine(1, 1, 1), X), output, atol=0.02)
    tangent = output + active * (inputs @ inputs.T)
    np.testing.assert_allclose(2 * values(k.NTK(1, 1, 1), X), tangent, atol=0.04)


@pytest.mark.parametrize(
    "kernel", [e for e in EXAMPLES[:-1] if not isinstance(e, DISCRETE)], ids=repr
)
def test_the_amortized_fit_works_on_every_expression(kernel, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.random((50, 2))
    y = np.sin(4 * X[:, 0]) + X[:, 1] ** 2 + 0.1 * rng.standard_normal(50)
    gp = GPRegressor(kernel).fit(X, y)
    polished = snapgp.infer(X, y, kernel, "laplace").diagnostics
    assert gp.diagnostics_.log_posterior > polished.log_posterior - 3
    gp.save(tmp_path / "m")
    loaded = snapgp.load(tmp_path / "m", custom=[Cauchy])
    np.testing.assert_allclose(loaded.predict(X, True), gp.predict(X, True), atol=1e-10)
    at_mode = GPRegressor(
        gp.kernel_, "fixed", noise_variance=gp.hyperparameters_.mode["noise_variance"]
    )
    assert at_mode.fit(X, y).diagnostics_.log_evidence == pytest.approx(
        gp.diagnostics_.log_evidence
    )


def test_periods_and_frequencies_start_from_the_spectrum(rng):
    t = np.sort(100 * rng.random(150))[:, None]
    y = np.sin(2 * np.pi * t[:, 0] / 7) + 0.1 * rng.standard_normal(150)
    assert snapgp.infer(t, y, k.Periodic()).mode["period"] == pytest.approx(7, rel=0.01)
    mode = snapgp.infer(t, y + 0.6 * np.cos(2 * np.pi * t[:, 0] / 17), k.SpectralMixture(2)).mode
    found = [mode[f"cosine_{i}.frequency"][0] for i in (1, 2)]
    assert found == pytest.approx([1 / 7, 1 / 17], rel=0.03)


def test_text_columns_and_booleans(rng):
    def table(X, codes, names):
        return pd.DataFrame({"x": X[:, 0], "kind": np.array(names)[codes]})

    X, codes, shifts = rng.random((60, 1)), rng.integers(3, size=60), np.array([0, 5, -2])
    y, test_codes = wave(X) + shifts[codes] + 0.05 * rng.standard_normal(60), np.arange(201) % 3
    gp = GPRegressor().fit(table(X, codes, ["a", "b", "c"]), y)
    mean, std = latent(gp, table(GRID, test_codes, ["a", "b", "c"]))
    assert rmse(mean, wave(GRID) + shifts[test_codes]) < 0.12
    assert {"lengthscale", "signal_variance", "noise_variance"} <= set(gp.hyperparameters_.mode)
    assert (latent(gp, table(GRID, test_codes, ["new"] * 3))[1] > std).all()
    for names in (["z", "None", "m"], [7, 1, 4]):
        train, test = (
            table(*rows, names).astype({"kind": "category"})
            for rows in ((X, codes), (GRID, test_codes))
        )
        assert abs(GPRegressor().fit(train, y).predict(test) - mean).max() < 0.02

    flags = pd.DataFrame({"n": (10 * X[:, 0]).astype(int), "on": codes == 1})
    whole = np.rint(10 * y).astype(int)
    as_floats = GPRegressor().fit(flags.astype(float), whole.astype(float)).predict(flags)
    assert (GPRegressor().fit(flags, whole).predict(flags) == as_floats).all()


def test_k_mers_predict_for_new_sequences():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dna": ["".join(rng.choice(list("ACGT"), 30)) for _ in range(100)]})
    y = frame.dna.str.count("GC").to_numpy()
    gp = GPRegressor(k.KMer(2).on("dna")).fit(frame[:80], y[:80])
    assert rmse(gp.predict(frame[80:]), y[80:]) < 0.3 * y.std()
    assert gp.update(frame[80:90], y[80:90]).score(frame[90:], y[90:]) > 0.8


def test_a_numeric_kernel_refuses_a_text_column():
    with pytest.raises(ValueError, match="cannot read column 'b'"):
        GPRegressor(k.SE().on("b")).fit(pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), [1, 2])


def test_prior_samples_have_the_kernels_covariance():
    X = 50 * line(5)
    samples = GPRegressor(k.Matern32(20, 9)).sample_prior(X, 40_000)
    np.testing.assert_allclose(np.cov(samples), 9 * reference.Matern(20, nu=1.5)(X), atol=0.25)
