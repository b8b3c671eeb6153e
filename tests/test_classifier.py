import numpy as np
import pandas as pd
import pytest
from helpers import GRID, line, rmse, wave
from scipy import special
from sklearn.utils.estimator_checks import parametrize_with_checks

import snapgp
from snapgp import GPClassifier


@parametrize_with_checks([GPClassifier(n_draws=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("likelihood", ["probit", "logit", "softmax"])
def test_separable_data_gives_confident_answers(likelihood):
    X = line(60)
    gp = GPClassifier(likelihood=likelihood).fit(X, np.where(X[:, 0] > 0.5, "hi", "lo"))
    p = gp.predict_proba([[0.1], [0.9]])
    assert p[0, 0] < 0.1 and p[1, 0] > 0.9
    np.testing.assert_allclose(p.sum(axis=1), 1)
    assert gp.predict([[0.1], [0.9]]).tolist() == ["lo", "hi"]


def test_imbalance(rng):
    y = np.isin(range(60), rng.choice(60, 2, replace=False))
    assert 0.01 < GPClassifier().fit(line(60), y).predict_proba(GRID)[:, 1].mean() < 0.12


@pytest.mark.parametrize("kernel", ["matern52", "auto"])
def test_probabilities_are_near_the_truth(rng, kernel):
    X = rng.random((250, 1))
    y = rng.random(250) < special.expit(3 * wave(X))
    gp = GPClassifier(kernel).fit(X, y)
    assert rmse(gp.predict_proba(GRID)[:, 1], special.expit(3 * wave(GRID))) < 0.08
    assert gp.predict_latent([[3.0]])[1] > 2 * gp.predict_latent([[0.5]])[1]


def test_three_classes(rng):
    def truth(X):
        return special.softmax(3 * np.c_[wave(X), -wave(X), 2 * X[:, 1] - 1], axis=1)

    X, T = rng.random((150, 3)), rng.random((200, 3))
    y = (np.log(truth(X)) + rng.gumbel(size=(150, 3))).argmax(axis=1)
    gp = GPClassifier().fit(X, y)
    assert rmse(gp.predict_proba(T), truth(T)) < 0.14
    assert min(gp.relevance_, key=gp.relevance_.get) == 2
    assert gp.predict_latent(T)[1].shape == (200, 3)
    np.testing.assert_allclose(gp.predict_proba(T[:3]), gp.predict_proba(T)[:3], atol=1e-10)


def test_repeated_rows_all_count():
    few, many = (GPClassifier().fit([[0.0], [1.0]] * n, [0, 1] * n) for n in (1, 20))
    assert few.predict_proba([[1.0]])[0, 1] < 0.9 < many.predict_proba([[1.0]])[0, 1]


def test_leave_one_out_is_near_refitting():
    rng = np.random.default_rng(0)
    X = rng.random((20, 1))
    y, gp = (
        wave(X) + rng.standard_normal(20) > 0,
        GPClassifier(snapgp.kernels.SE(0.2, 2.0), "fixed"),
    )
    left_out = gp.fit(X, y).loo().log_density
    refits = [
        gp.fit(np.delete(X, i, 0), np.delete(y, i)).log_predictive_density(X[[i]], y[[i]])[0]
        for i in range(20)
    ]
    np.testing.assert_allclose(left_out, refits, atol=0.03)


def test_monotonic_probabilities(rng):
    X = rng.random((40, 1))
    gp = GPClassifier(monotonic={0: 1}).fit(X, rng.random(40) < X[:, 0])
    assert np.diff(gp.predict_proba(GRID[20:-20])[:, 1]).min() > 0


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", "=c"],
        [True, False],
        [-1, 7],
        [2.0, 3.0],
        pd.Categorical(["x", "y"]),
        np.array([b"p", b"q"]),
        np.array(["2024-01-01", "2025-01-01"], "M8[D]"),
    ],
    ids=str,
)
def test_any_labels_are_saved_and_returned(labels, tmp_path):
    X = pd.DataFrame({"x": np.linspace(0, 1, 24), "site": ["n", "s"] * 12})
    y = np.repeat(labels, 24 // len(labels))
    gp = GPClassifier().fit(X, y)
    gp.save(tmp_path / "m")
    loaded = snapgp.load(tmp_path / "m")
    assert loaded.get_params() == gp.get_params() and loaded.classes_.dtype == gp.classes_.dtype
    np.testing.assert_allclose(loaded.predict_proba(X), gp.predict_proba(X), atol=1e-12)
    assert (loaded.predict(X) == y).mean() > 0.9


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "a", "a"], "only one class, 'a'"),
        (["a", None, "b"], "missing label .* at row 1"),
        (["a", "b", np.nan], "missing label .* at row 2"),
        ([0, 1, 0.5], "0.5 is no class at row 2"),
        (["a", 1, "b"], "mixes kinds"),
        ([0, 1], "3 rows but y has 2"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        GPClassifier().fit(line(3), y)


def test_rows_without_labels_can_be_dropped():
    gp = GPClassifier(missing="drop").fit(line(5), ["a", "a", None, "b", "b"])
    assert gp.diagnostics_.n_dropped == 1 and np.isnan(gp.loo().log_density[2])
