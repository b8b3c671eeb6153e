"""The state-space, basis and grid solvers, judged by the dense one."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import central_differences, latent, model_of, rmse
from scipy import integrate

import snapgp
from snapgp import GPRegressor, MultiOutputGP
from snapgp.backend.growing import appended
from snapgp.kernels import (
    SE,
    Additive,
    Categorical,
    Constant,
    Cosine,
    Exponential,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    Polynomial,
    RationalQuadratic,
    White,
)
from snapgp.solvers import Basis, Dense, Grid, Sites, StateSpace
from snapgp.solvers.grid import axes
from snapgp.solvers.state_space import sweeps


def truth(X):
    return np.sin(6 * X[:, 0]) * np.cos(3 * X[:, -1])


def observe(X, seed=0):
    return truth(X) + 0.1 * np.random.default_rng(seed).standard_normal(len(X))


def mesh(*counts):
    """A shuffled grid."""
    lines = np.meshgrid(*(np.linspace(0, 1, count) for count in counts))
    return np.random.default_rng(0).permutation(np.stack(lines, axis=-1).reshape(-1, len(counts)))


def scattered(n_rows, width):
    return np.random.default_rng(n_rows).random((n_rows, width))


def times():
    """Unsorted, with ties and a gap."""
    t = np.r_[np.linspace(0, 1, 50), 0.5, 0.5, 3 + scattered(50, 1)[:, 0]]
    return np.random.default_rng(0).permutation(t)[:, None]


def stations():
    return np.c_[times(), scattered(4, 2)[np.arange(102) % 4]]


def results(model, new):
    evaluation = model.evaluate(model.space.stated() - 0.5)
    posterior, probe = evaluation.posterior, evaluation.probe(True)
    return {
        "evidence": [evaluation.value, posterior.misfit],
        "gradient": [probe.fit, probe.complexity],
        "information": probe.information,
        "alpha": probe.alpha,
        "precisions": probe.precisions,
        "marginals": posterior.marginals(new),
        "joint": posterior.joint(new)[1],
        "fitted": posterior.fitted(),
        "left out": posterior.leave_one_out(),
    }


def assert_dense(model, tolerance, reach=1.5, skip=()):
    """At training rows and at new ones, up to `reach` times as far from the middle."""
    new = np.r_[model.X[:5], reach * (scattered(20, model.X.shape[1]) - 0.5)]
    ours, dense = (results(m, new) for m in (model, replace(model, solver=Dense())))
    for name in dense.keys() - set(skip):
        expected = np.array(dense[name])
        close = pytest.approx(expected, abs=tolerance * abs(expected).max())
        assert np.array(ours[name]) == close, name


@pytest.mark.parametrize(
    ("kernel", "tolerance"),
    [
        (Matern12(), 1e-8),
        (Matern32() + Matern52(), 1e-8),
        (Cosine(1.0) * Matern52() * Matern32() + Linear() + White(), 1e-8),
        (Periodic(1.0) * Matern32() + Constant() + Polynomial(2), 1e-5),
        (Periodic(1.0) * Cosine(0.3) * Linear() + White() * Linear(), 1e-5),
        (SE() + Periodic(1.0) * SE(), 1e-2),
    ],
    ids=str,
)
@pytest.mark.parametrize("mean", ["zero", "linear"])
def test_the_filter_is_the_dense_solver(kernel, tolerance, mean):
    model = model_of(times(), observe(times()), kernel, solver="state-space", mean=mean)
    assert model.solver.exact == (tolerance < 1e-3)
    assert_dense(model, tolerance)


@pytest.mark.parametrize(
    "kernel", [Matern32().on(0) * Matern52().on(1, 2) + Linear() + SE().on(1), Exponential()]
)
def test_space_and_time_also_at_new_stations(kernel):
    assert_dense(model_of(stations(), observe(stations()), kernel, solver="state-space"), 1e-7)


def test_too_many_harmonics_are_not_called_exact():
    model = model_of(times(), observe(times()), Periodic(1.0, 0.05), solver="state-space")
    assert not model.solver.exact


def test_the_time_column_is_found():
    X = stations()[:, ::-1]
    assert model_of(X, observe(X), SE(), solver="state-space").solver.form.terms.time == 2


def test_the_squared_exponential_is_approximated_as_stated():
    lags = np.linspace(0, 20, 999)
    expected = 4 * np.exp(-0.5 * (lags / 2) ** 2)
    assert SE().modes(np.log([2.0, 2.0])).at(lags) == pytest.approx(expected, abs=4 * 1.2e-5)


@pytest.mark.parametrize("kernel", [Matern12(), Matern32(), Matern52(), SE()], ids=str)
def test_a_spectrum_is_the_transform_of_its_kernel(kernel):
    theta, origin = np.array([-0.3, 0.4]), np.zeros((1, 1))

    def density(frequency):
        return np.exp(kernel.log_spectrum(theta, np.array([[frequency]]))[0])

    half = integrate.quad(density, 0, np.inf, weight="cos", wvar=0.6)[0]
    assert half / np.pi == pytest.approx(kernel.matrix(theta, origin, origin + 0.6).item(), 1e-6)


def test_the_gradient_holds_over_thousands_of_periods():
    t = np.arange(20_000.0)[:, None]
    y = np.sin(2 * np.pi * t[:, 0] / 7) + np.random.default_rng(0).standard_normal(len(t))
    model = model_of(t, y, Cosine(1 / 7.0001) * Matern12(), solver="state-space")
    theta = model.space.stated()
    expected = central_differences(lambda theta: model.evaluate(theta).value, theta, 1e-4)
    assert model.evaluate(theta).gradient() == pytest.approx(expected, rel=1e-4, abs=1e-3)


def test_a_long_series_is_fitted_in_few_passes():
    t = np.random.default_rng(0).uniform(0, 300, (30_000, 1))
    gp = GPRegressor("matern32", "map", solver="state-space").fit(t, observe(t))
    assert gp.diagnostics_.n_probes <= 4
    assert gp.hyperparameters_.mode["noise_variance"] == pytest.approx(0.01, rel=0.1)
    mean, std = latent(gp, t[:2000] + 0.01)
    assert 0.6 < np.std((mean - truth(t[:2000] + 0.01)) / std) < 1.1


@pytest.mark.parametrize("solver", ["state-space", "basis", "grid"])
def test_noise_free_rows_are_interpolated(solver):
    X = np.linspace(0, 1, 3000)[:, None] ** 1.5
    gp = GPRegressor(noise_variance=0, solver=solver, n_draws=2).fit(X, truth(X))
    assert gp.predict(X[1:] - 1e-4) == pytest.approx(truth(X[1:] - 1e-4), abs=1e-4)


@pytest.mark.parametrize("solver", ["state-space", "basis", "grid"])
def test_far_from_the_data_the_prior_returns(solver):
    X, far = scattered(2000, 1), np.array([[30.0], [30.1], [-1e200]])
    gp = GPRegressor(Matern32(0.2, 4.0), "fixed", solver=solver, mean="zero").fit(X, observe(X))
    mean, covariance = gp.predict(far[:2], return_cov=True, include_noise=False)
    near = 4 * (1 + 3**0.5 / 2) * np.exp(-(3**0.5) / 2)
    assert np.c_[mean, covariance] == pytest.approx(
        np.array([[0, 4, near], [0, near, 4]]), abs=1e-6
    )
    assert gp.sample_functions(500)(far[:1]).std() == pytest.approx(2, rel=0.15)


def test_counts_in_time():
    t = scattered(3000, 1)
    counts = np.random.default_rng(0).poisson(np.exp(1 + truth(t)))
    gp = GPRegressor(likelihood="poisson", solver="state-space").fit(t, counts)
    assert rmse(gp.predict(t), np.exp(1 + truth(t))) < 0.15


class TestStreams:
    X = np.sort(scattered(500, 1), axis=0)
    y = observe(X)

    @pytest.mark.parametrize("known", [None, np.linspace(0.01, 0.02, 500)])
    def test_later_rows_are_filtered_alone(self, known, monkeypatch, tmp_path):
        def rows(chosen):
            return self.X[chosen], self.y[chosen], None if known is None else known[chosen]

        first = GPRegressor(solver="state-space", n_draws=2).fit(*rows(np.arange(300)[::-1]))
        before, gp, lengths = latent(first, self.X), first, []
        forward = sweeps.recursions().forward
        counted = lambda *a: lengths.append(len(a[3])) or forward(*a)  # noqa: E731
        monkeypatch.setattr(sweeps.recursions(), "forward", counted)
        for start in range(300, 500, 5):
            gp = gp.update(*rows(slice(start, start + 5)))
            latent(gp, [[2.0]])
        assert max(lengths) == 5
        assert np.array_equal(latent(first, self.X), before)

        component = gp._fits[0].mixture.components[0]
        dense = replace(component.model, solver=Dense()).evaluate(component.draws[0]).posterior
        ours, new = component.posteriors[0], self.X - 0.4
        assert len(dense.X) == 500
        assert ours.log_evidence == pytest.approx(dense.log_evidence)
        assert np.array(ours.marginals(new)) == pytest.approx(np.array(dense.marginals(new)))
        assert np.array(ours.leave_one_out()) == pytest.approx(np.array(dense.leave_one_out()))
        gp.save(tmp_path / "model")
        for copy in (snapgp.load(tmp_path / "model"), pickle.loads(pickle.dumps(gp))):
            assert np.array_equal(latent(copy, self.X), latent(gp, self.X))

    def test_earlier_rows_and_doubling_bring_a_new_fit(self):
        gp = GPRegressor(inference="map", solver="state-space").fit(self.X[:250], self.y[:250])
        for rows, same in [(slice(250, 252), True), (slice(250, 260), False)]:
            mode = gp.update(self.X[rows], self.y[rows]).hyperparameters_.mode
            assert (mode["noise_variance"] == gp.hyperparameters_.mode["noise_variance"]) == same
        moved = gp.update([[0.2]], [5.0])
        assert moved.predict([[0.2]]) > gp.predict([[0.2]]) + 0.01

    def test_a_new_station_is_learnt(self):
        X, kernel = stations(), Matern32().on(0) * SE().on(1, 2)
        gp = GPRegressor(kernel, "fixed", solver="state-space").fit(X, observe(X))
        new = np.array([[5.0, 0.9, 0.1]])
        dense = GPRegressor(kernel, "fixed").fit(np.r_[X, new], np.r_[observe(X), 2.0])
        assert gp.update(new, [2.0]).predict(new) == pytest.approx(dense.predict(new))

    def test_two_arrays_can_grow_from_one(self):
        stem = appended(np.arange(9), np.array([9]))
        first, second = appended(stem, np.array([-1])), appended(stem, np.array([-2]))
        assert np.shares_memory(stem, first)
        assert (len(stem), first[-1], second[-1]) == (10, -1, -2)


@pytest.mark.parametrize(
    ("kernel", "width", "tolerance"),
    [
        (SE(), 2, 1e-3),
        (Matern52() + Linear() + Constant(), 1, 1e-3),
        (SE().on(0) * Linear().on(1) + Matern52().on(1), 2, 5e-3),
        (Additive(SE()), 5, 1e-4),
    ],
    ids=str,
)
def test_the_basis_is_near_the_dense_solver(kernel, width, tolerance):
    X = scattered(120, width)
    model = model_of(X, observe(X), kernel, solver="basis", mean="linear")
    assert_dense(model, tolerance, reach=0.9, skip=["precisions"])


@pytest.mark.parametrize("lengthscale", [0.01, 0.1, 3.0])
def test_the_box_follows_the_lengthscale(lengthscale):
    X, new = scattered(300, 1), np.linspace(-1, 2, 200)[:, None]
    kernel = Matern52(lengthscale, 1.0)
    (mean, std), (expected, expected_std) = (
        latent(GPRegressor(kernel, "fixed", solver=s, noise_variance=0.1).fit(X, observe(X)), new)
        for s in ("basis", "dense")
    )
    assert (abs(mean - expected) < 0.05 * expected_std).all()
    assert std == pytest.approx(expected_std, rel=0.05)


@pytest.mark.parametrize(
    ("kernel", "X"),
    [
        (SE(), mesh(7, 9)),
        (Matern32().on(1) * Matern52().on(0, 2), mesh(3, 6, 4)),
        (Periodic(0.4).on(0) * Exponential().on(1, 2), mesh(5, 4, 3) ** 2),
    ],
    ids=["se", "two axes", "uneven"],
)
@pytest.mark.parametrize("mean", ["zero", "linear"])
def test_a_complete_grid_is_exact(kernel, X, mean):
    model = model_of(X, observe(X), kernel, solver="grid", mean=mean)
    assert model.solver.complete
    assert_dense(model, 1e-7)


def test_samples_on_a_complete_grid():
    X, new = mesh(7, 9), 1.3 * scattered(10, 2)
    gp = GPRegressor("se", "map", solver="grid", mean="linear").fit(X, observe(X) + 3 * X[:, 0])
    (mean, std), samples = latent(gp, new), gp.sample_functions(800)(new)
    assert (abs(samples.mean(axis=1) - mean) < 0.2 * std).all()
    assert samples.std(axis=1) == pytest.approx(std, rel=0.2)


@pytest.mark.parametrize("n_nodes", [1, 1600], ids=["conjugate gradients", "nodes"])
@pytest.mark.parametrize("max_points", [12, 2500], ids=["toeplitz", "dense axes"])
@pytest.mark.parametrize("kernel", [Matern32() + Cosine([1.0, 2.0]), SE() + Exponential()], ids=str)
def test_a_grid_with_holes_and_repeats(kernel, max_points, n_nodes, monkeypatch):
    monkeypatch.setattr(axes, "MAX_POINTS", max_points)
    X = mesh(14, 11)[np.r_[:120, :10]]
    model = model_of(X, observe(X), kernel, solver=Grid(False, n_nodes))
    assert (model.solver.nodes is None) == (n_nodes == 1)
    assert isinstance(model.solver.cells.axes[0], axes.Lattice) == (max_points == 12)
    assert_dense(model, 1e-6, skip=["precisions"])


def test_conjugate_gradients_take_any_sites():
    X = mesh(30, 30)
    model = model_of(X, observe(X), SE(), solver=Grid(n_nodes=1))
    sites = Sites(model.y, np.geomspace(0.02, 1e4, 900))
    arguments = (model.kernel, model.mean, np.array([-2.0, -1.5, 0.0]), model.X)
    ours, dense = (s.prepare(*arguments)(sites)[0] for s in (model.solver, Dense()))
    assert ours.log_evidence == pytest.approx(dense.log_evidence, abs=0.2)
    assert np.array(ours.fitted()) == pytest.approx(np.array(dense.fitted()), rel=0.05, abs=1e-3)


@pytest.mark.parametrize("solver", ["grid", "state-space"])
def test_several_outputs(solver):
    t = scattered(40, 1)
    Y = np.c_[observe(t), 3 * observe(t, 1), observe(t, 2) - t[:, 0]]
    ours, dense = (MultiOutputGP(inference="map", solver=s).fit(t, Y) for s in (solver, "dense"))
    assert np.array(latent(ours, 1.1 * t)) == pytest.approx(
        np.array(latent(dense, 1.1 * t)), abs=0.01
    )


def test_rows_off_the_grid_are_interpolated():
    X = np.c_[scattered(700, 2), np.arange(700) % 2]
    kernel = SE().on(0, 1) * Categorical().on(2)
    model = model_of(X, observe(X), kernel, solver=Grid(n_nodes=650))
    assert model.solver.nodes.blended == [0, 1]
    assert_dense(model, 2e-3, skip=["precisions"])


@pytest.mark.parametrize("solver", [Basis(), Grid(n_nodes=100)], ids=["basis", "grid"])
def test_noise_for_each_row_in_low_rank(solver):
    X = scattered(300, 1)
    model = model_of(X, observe(X), SE(), solver=solver)
    variances = np.geomspace(0.01, 1.0, 300)
    sites = Sites(model.y, variances, np.c_[variances, X[:, 0]])
    arguments = (model.kernel, model.mean, np.array([-1.0, 0.2]), model.X)
    ours, dense = (s.prepare(*arguments)(sites)[1](True) for s in (model.solver, Dense()))
    for part, expected in zip(ours, dense, strict=True):
        assert part == pytest.approx(expected, abs=1e-4 * abs(expected).max())


@pytest.mark.parametrize(
    ("solver", "kernel", "width", "reason"),
    [
        (StateSpace(), RationalQuadratic(), 1, "not RationalQuadratic"),
        (StateSpace(), Matern52(), 2, "that column alone"),
        (StateSpace(), SE(), 2, "distinct values"),
        (StateSpace(time=3), SE(), 1, "position"),
        (StateSpace(), Periodic(0.1, 0.5) * Periodic(0.3) * SE(), 1, "states"),
        (Basis(), Periodic(), 1, "not Periodic"),
        (Basis(), SE() * Matern32(), 1, "same column"),
        (Basis(), SE(), 4, "up to 3 columns"),
        (Grid(interpolate=False), SE(), 2, "not on a grid"),
        (Grid(), SE(), 4, "up to 3 columns"),
        (Grid(n_nodes=100), SE(), 3, "n_nodes=512"),
        (Grid(), SE() + White(), 1, "White"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(solver, kernel, width, reason):
    X = scattered(3000, width)
    with pytest.raises(ValueError, match=reason):
        GPRegressor(kernel, solver=solver).fit(X, observe(X))


def test_a_long_series_makes_its_other_starts_on_a_subset():
    rng = np.random.default_rng(0)
    t = np.cumsum(rng.exponential(1, 40_000))
    y = np.sin(t / 3) + 0.3 * rng.standard_normal(len(t))
    gp = GPRegressor("matern32", "map", solver="state-space").fit(t[:, None], y)
    assert gp.hyperparameters_.mode["noise_variance"] < 0.1 and gp.diagnostics_.n_probes < 7
