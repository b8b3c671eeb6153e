from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.optimize import LinearConstraint, OptimizeResult

import snapgp
from snapgp import Choice, Integer, Optimizer, Real, minimize

SQUARE = [(-1, 1), (0, 10)]
MIXED = {
    "rate": Real(1e-6, 1, log=True),
    "depth": Integer(1, 9),
    "kind": Choice(["a", None, (1, 2)]),
}


def bowl(x):
    return (x[0] - 0.3) ** 2 + (x[1] / 5 - 0.4) ** 2


def tuning(p):
    return (np.log10(p["rate"]) + 4) ** 2 + 0.3 * (p["depth"] - 7) ** 2 + (p["kind"] is not None)


@pytest.mark.parametrize("acquisition", ["ei", "ucb", "thompson"])
def test_minimize(rng, acquisition):
    result = minimize(bowl, SQUARE, 25, rng, acquisition=acquisition)
    assert isinstance(result, OptimizeResult) and result.success and result.nfev == 25
    assert result.fun == bowl(result.x) == result.func_vals.min() < 1e-3


def test_mixed_variables(rng):
    result = minimize(tuning, MIXED, 40, rng)
    assert result.x == {"rate": pytest.approx(1e-4, rel=0.3), "depth": 7, "kind": None}
    assert all(type(point["depth"]) is int for point in result.x_iters)


def test_maximize_and_offsets():
    result = minimize(lambda x: 1e9 - bowl(x), SQUARE, 25, maximize=True)
    assert bowl(result.x) < 1e-3
    assert result.fun_recommended == pytest.approx(1e9, abs=0.01)


def test_a_grid_is_searched_without_repeats(rng):
    result = minimize(lambda x: (x[0] - 2) ** 2 + (x[1] - 4) ** 2, [Integer(0, 5)] * 2, 25, rng)
    assert result.x.tolist() == [2, 4]
    assert len({tuple(x) for x in result.x_iters}) == 25


def test_the_start_fills_the_space(rng):
    points = np.array(Optimizer([(0, 1)], random_state=rng).ask(10))
    assert np.diff(np.sort(np.r_[0, points[:, 0], 1])).max() < 0.15


def test_batches_and_pending_points_differ(rng):
    optimizer = Optimizer(SQUARE, random_state=rng)
    for _ in range(3):
        batch = optimizer.ask(4)
        optimizer.tell(batch, [np.sin(5 * x[0]) + np.cos(x[1]) for x in batch])
    points = np.array([*optimizer.ask(2), optimizer.ask(), optimizer.ask()]) / [2, 10]
    assert np.linalg.norm(points[:, None] - points, axis=2)[np.triu_indices(4, 1)].min() > 0.005
    optimizer.tell(optimizer.pending[0].round(2), 0.0)
    assert len(optimizer.pending) == 3


def test_under_noise_the_recommendation_beats_the_luckiest_run():
    regrets = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        result = minimize(
            lambda x, rng=rng: bowl(x) + 0.15 * rng.standard_normal(), SQUARE, 45, seed
        )
        regrets.append((bowl(result.x_recommended), bowl(result.x)))
    recommended, luckiest = np.mean(regrets, axis=0)
    assert recommended < min(luckiest, 0.03)


def test_mixtures_sum_to_one(rng):
    constraints = [LinearConstraint([1, 1, 1, 0], 1, 1), LinearConstraint([1, -1, 0, 0], ub=0.2)]
    result = minimize(
        lambda x: ((x - [0.8, 0.2, 0.0, 0.5]) ** 2).sum(),
        [(0, 1)] * 4,
        25,
        rng,
        linear_constraints=constraints,
    )
    X = np.array(result.x_iters)
    np.testing.assert_allclose(X[:, :3].sum(axis=1), 1, atol=1e-8)
    assert (X[:, 0] - X[:, 1]).max() < 0.2 + 1e-8 and X.min() >= 0
    np.testing.assert_allclose(result.x, [0.6, 0.4, 0, 0.5], atol=0.05)


def test_measured_constraints_from_an_infeasible_start(rng):
    def outside(x):
        return np.hypot(*(x - 0.8)) - 0.1

    result = minimize(np.sum, [(0, 1)] * 2, 35, rng, constraints=[outside], n_initial=4)
    assert outside(result.x) <= 0
    assert result.fun == pytest.approx(1.6 - 0.1 * 2**0.5, abs=0.01)


def test_two_objectives_spread_along_the_front(rng):
    result = minimize(
        lambda x: (x[0] ** 2 + x[1] ** 2, (x[0] - 1) ** 2 + x[1] ** 2), [(-1, 2)] * 2, 35, rng
    )
    front = np.array(result.x)
    assert len(front) > 15 and np.median(abs(front[:, 1])) < 0.03
    assert np.diff(np.sort(np.r_[0, front[:, 0].clip(0, 1), 1])).max() < 0.2


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, None, 1e10, "raise"])
def test_bad_evaluations_never_end_a_run(rng, bad, recwarn):
    def fragile(x):
        if x[0] > -0.4:
            return bowl(x)
        if bad == "raise":
            raise RuntimeError("diverged")
        return bad

    result = minimize(fragile, SQUARE, 40, rng)
    assert 0 <= result.fun < (0.03 if bad == 1e10 else 1e-3)
    assert sum(x[0] <= -0.4 for x in result.x_iters[10:]) < 8
    assert len(recwarn) == (bad == "raise")


def test_all_failures_or_a_flat_function():
    failed = minimize(lambda x: np.nan, SQUARE, 12)
    assert not failed.success and failed.x is None and failed.nfev == 12
    assert len({tuple(x) for x in minimize(lambda x: 3.0, SQUARE, 15).x_iters}) == 15


def test_an_interrupted_run_resumes_exactly(tmp_path):
    calls = []

    def interrupted(point):
        calls.append(point)
        if len(calls) in (4, 15):
            raise KeyboardInterrupt
        return tuning(point)

    path = tmp_path / "run"
    assert [minimize(interrupted, MIXED, 20, checkpoint=path).nfev for _ in range(2)] == [3, 13]
    assert (
        minimize(interrupted, MIXED, 20, checkpoint=path).x_iters
        == minimize(tuning, MIXED, 20).x_iters
    )
    with pytest.raises(ValueError, match="other settings"):
        minimize(bowl, SQUARE, 20, checkpoint=path)
    with pytest.raises(ValueError, match=r"Optimizer\.load"):
        snapgp.load(path)


def busy_optimizer():
    limit = LinearConstraint([1, 0.1], ub=1.5)
    optimizer = Optimizer(
        SQUARE, maximize=[False, True], reference=[9, -9], linear_constraints=limit
    )
    optimizer.tell([0, 0], None)
    for index in range(12):
        x = np.array([np.sin(index), index / 2])
        optimizer.tell(x, [bowl(x), x[0]], [x[1] - 4])
    optimizer.ask()
    return optimizer


def test_a_saved_optimizer_asks_the_same(tmp_path):
    optimizer = busy_optimizer()
    optimizer.save(tmp_path / "o")
    optimizer.result()
    assert np.array_equal(Optimizer.load(tmp_path / "o").ask(2), optimizer.ask(2))


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("saved/*.optimizer")), ids=str)
def test_files_of_every_released_format_open(path):
    loaded, fresh = Optimizer.load(path), busy_optimizer()
    assert loaded.settings() == fresh.settings() and len(loaded.pending) == 1
    np.testing.assert_allclose(loaded.result().func_vals, fresh.result().func_vals)
    assert loaded.ask() @ [1, 0.1] < 1.5 + 1e-8


def test_a_bad_tell_changes_nothing():
    optimizer = Optimizer(SQUARE)
    optimizer.tell([0, 0], 1.0, [0.5])
    for arguments, message in [
        (([0], 1.0, [0]), "needs 2 value"),
        (([0, np.nan], 1.0, [0]), "cannot be a value"),
        (([0, 0], [1.0, 2.0], [0]), "1 objective"),
        (([0, 0], 1.0), "1 constraint"),
        (([[0, 0], [1, 1]], [1.0]), "as many results"),
        (([[0, 0], [1]], [1.0, 2.0], [[0], [0]]), "needs 2 value"),
    ]:
        with pytest.raises(ValueError, match=message):
            optimizer.tell(*arguments)
    assert len(optimizer) == len(optimizer.result().func_vals) == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Optimizer([(1, 0)]), "low <= high"),
        (lambda: Optimizer([0, 1]), "A bound is"),
        (lambda: Real(0, 1, log=True), "log scale"),
        (lambda: Optimizer(SQUARE, acquisition="pi"), "acquisition must be"),
        (lambda: Optimizer(SQUARE, linear_constraints=LinearConstraint([1, 1], 20)), "No point"),
        (lambda: Optimizer(MIXED, linear_constraints=LinearConstraint([0, 1, 0], 2)), "only Real"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_progress_bar_and_convergence_plot(capsys):
    result = minimize(bowl, SQUARE, 12, progress=True)
    assert "100%" in capsys.readouterr().err
    best = snapgp.plots.convergence(result, Figure().subplots()).lines[1].get_ydata()
    assert (best == np.minimum.accumulate(result.func_vals)).all()
