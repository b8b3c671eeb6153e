import json

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from typer.testing import CliRunner

from snapgp import GPRegressor, kernels
from snapgp.cli import app
from snapgp.evaluation import folds, synthetic
from snapgp.evaluation.tasks import log_evidence, thesis_tasks
from snapgp.networks.weights import SHIPPED


def evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def covariance(theta, X):
    return np.exp(2 * theta[-1]) * RBF(np.exp(theta[:-1]))(X) + 0.01 * np.eye(len(X))


def evidence(theta, X, y):
    return stats.multivariate_normal(cov=covariance(theta, X)).logpdf(y)


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.random((40, 2))
    table = np.c_[X, 10 * np.sin(5 * X[:, 0])]
    np.savetxt(tmp_path / "wave.csv", table, delimiter=",", header="a,b,y", comments="")
    (tmp_path / "words.csv").write_text("a,y\n" + "one,1\n" * 20)
    (tmp_path / "short.csv").write_text("a,y\n1,2\n")
    return tmp_path


def test_tasks_come_from_their_hyperparameters():
    tasks, theta = thesis_tasks(np.random.default_rng(0), 100, 20, 3)
    triples = list(zip(theta, tasks.X, tasks.y, strict=True))
    white = [np.linalg.solve(np.linalg.cholesky(covariance(t, X)), y) for t, X, y in triples]
    uniform = [np.log(np.exp(theta[:, :3]) / 0.02) / np.log(200), 1 + theta[:, 3] / np.log(10)]
    assert stats.kstest(np.ravel(white), "norm").pvalue > 0.01
    assert all(stats.kstest(values.ravel(), "uniform").pvalue > 0.01 for values in uniform)
    expected = [evidence(*triple) for triple in triples]
    np.testing.assert_allclose(log_evidence(kernels.SE(), theta, tasks), expected, atol=1e-6)


def test_the_optimiser_matches_one_without_gradients():
    tasks, theta = thesis_tasks(np.random.default_rng(1), 1, 30, 2)
    X, y = tasks.X[0], tasks.y[0]
    best = optimize.minimize(lambda t: -evidence(t, X, y), theta[0], method="Nelder-Mead")
    assert synthetic.greatest_evidence(X, y, theta[0]) == pytest.approx(-best.fun, abs=0.01)


def test_against_random_resembles_the_thesis():
    results = synthetic.against_random(["ahgp-se-ard", "map", "fixed"], 2, n_tasks=30)
    beaten, gap = ({name: row[i].mean for name, row in results.items()} for i in range(2))
    assert 0.5 < beaten["median"] < 0.8
    assert min(beaten["generating"], beaten["ahgp-se-ard"], beaten["map"]) > 0.88
    assert 0 < gap["map"] < gap["ahgp-se-ard"] < gap["median"]
    assert gap["fixed"] == pytest.approx(gap["median"])  # the prior is centred on the medians


@pytest.mark.parametrize("method", ["ahgp", "avigp"])
def test_predictions_follow_the_generating_values(method):
    assert min(synthetic.trend(method, n_tasks=40).correlations()) > 0.5


def test_folds_match_scikit_learn():
    rng = np.random.default_rng(0)
    X, y = rng.random((25, 2)), rng.standard_normal(25)
    kernel = kernels.SE(lengthscale=0.5, signal_variance=1.0)
    ours = GPRegressor(kernel, "fixed", noise_variance=0.2, mean="zero")
    accuracy = folds.cross_validate(ours, X, y, max_rows=20)
    rows, errors, densities = np.random.default_rng(0).permutation(25)[:20], [], []
    for test in rows.reshape(10, 2):
        train = np.setdiff1d(rows, test)
        theirs = GaussianProcessRegressor(RBF(0.5), alpha=0.2, optimizer=None)
        mean, std = theirs.fit(X[train], y[train]).predict(X[test], return_std=True)
        errors.append(np.sqrt(np.mean((mean - y[test]) ** 2)))
        densities.append(-stats.norm(mean, np.sqrt(std**2 + 0.2)).logpdf(y[test]).mean())
    assert accuracy.rmse == pytest.approx((np.mean(errors), stats.sem(errors)))
    assert accuracy.nlpd == pytest.approx((np.mean(densities), stats.sem(densities)))


def test_the_command_makes_every_table_and_the_figure(folder):
    weights = str(SHIPPED / "avigp-fv.safetensors")
    options = "--tasks", 2, "--data", folder, "--figure", folder / "trend.png", "--json"
    result = evaluate(weights, "map", *options)
    tables = json.loads(result.stdout)
    assert list(tables) == ["against_random", "gap", "trend", "rmse", "nlpd"]
    assert list(tables["gap"]["D=15"]) == [weights, "map", "median", "generating"]
    assert list(tables["rmse"]) == ["wave"] and tables["rmse"]["wave"]["map"][0] < 0.5
    assert "words.csv, line 2" in result.stderr and "short.csv" in result.stderr
    assert (folder / "trend.png").read_bytes().startswith(b"\x89PNG")


def test_one_measurement_prints_as_text(folder):
    text = evaluate("ahgp", "--only", "folds", "--data", folder, "--sets", "wave").stdout
    assert "Ten-fold RMSE" in text and "wave" in text and "random" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing", "inference must be"),
        ("map --only all", "--only must be"),
        ("map --only folds", "--data"),
        ("map --only random --figure f.png", "leaves out"),
        ("map --figure f.doc", "PNG, PDF or SVG"),
        ("map --figure absent/f.png", "folder does not exist"),
        ("map --data . --sets words", "line 2"),
        ("map --data . --sets absent", "absent.csv"),
        ("map --kernel rbf", "kernel must be"),
    ],
)
def test_a_bad_request_is_explained(arguments, message, folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises((ValueError, OSError), match=message):
        evaluate(*arguments.split())
