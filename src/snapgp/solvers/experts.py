"""Local exact GPs that share their hyperparameters: linear time and memory in the rows.

The evidence treats blocks of neighbouring rows as independent. A prediction blends the experts
that own the training rows nearest to it. No factor is kept, so a model is no larger than its rows
and every piece of work can go to another process.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from snapgp import backend
from snapgp.backend.parallel import run_all
from snapgp.kernels import Kernel
from snapgp.kernels.base import check_count
from snapgp.means import Mean
from snapgp.solvers.base import Conditioned, Probe, Sites, Solver
from snapgp.solvers.blocks import column_rates, partition, positions, spread_over
from snapgp.solvers.dense import Dense
from snapgp.solvers.single import SinglePosterior
from snapgp.solvers.stencil import Direct

_N_VOTERS = 12  # nearest training rows, whose owners predict at a new row
_N_AROUND = 300  # the last anchors, which are spread in and around the rows
_SUBSET_FROM = 8  # blocks


class Problem(NamedTuple):
    """A GP on some rows, which is all that a worker is sent."""

    kernel: Kernel
    prior_mean: Mean
    theta: np.ndarray
    X: np.ndarray
    sites: Sites  # with a variance and slopes for every row

    def take(self, rows: np.ndarray) -> "Problem":
        values, variances, slopes, _ = self.sites
        sites = Sites(values[rows], variances[rows], None if slopes is None else slopes[rows])
        return self._replace(X=self.X[rows], sites=sites)

    def answer(self, question: Callable[..., Any]) -> Any:
        """`question(posterior, probe)`."""
        with backend.blas_threads(0):
            return question(*Dense().prepare(*self[:4])(self.sites))

    def ask(self, questions: Iterable[tuple[np.ndarray, Callable]], n_jobs: int | None) -> list:
        """Each question, of the GP on its rows."""
        return run_all((partial(self.take(rows).answer, ask) for rows, ask in questions), n_jobs)


class Panel:
    """The experts that predict. They divide the rows by the kernel's own idea of distance."""

    def __init__(self, kernel: Kernel, theta: np.ndarray, X: np.ndarray, size: int) -> None:
        from scipy.spatial import KDTree

        self.rates = column_rates(kernel, theta, X)
        self.tree, self.size = KDTree(X * self.rates), size
        self.blocks = partition(self.tree.data, size)
        self.shared = spread_over(self.blocks, size // 4)
        self.owners = np.empty(len(X), dtype=int)
        for number, rows in enumerate(self.blocks):
            self.owners[rows] = number

    def rows(self, expert: int) -> np.ndarray:
        """Its block, as many rows again round it, and a few from everywhere for the long range."""
        own = self.blocks[expert]
        around = self._nearest(self.tree.data[own].mean(axis=0), 2 * self.size)[1]
        others = around[self.owners[around] != expert]
        return np.unique(np.r_[own, others[: self.size], self.shared])

    def votes(self, X: np.ndarray) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """For each expert with a say: the rows of `X`, and its votes there.

        A vote fades to nothing as its voter ceases to be among the nearest, so blends are smooth.
        """
        from scipy.sparse import csr_array

        distances, voters = self._nearest(X * self.rates, _N_VOTERS + 1)
        votes = (1.0 - distances / (distances[:, -1:] + 1e-300)) ** 2 + 1e-12
        places = (self.owners[voters].ravel(), np.indices(voters.shape)[0].ravel())
        table = csr_array((votes.ravel(), places))
        spans = map(slice, table.indptr[:-1], table.indptr[1:])
        pairs = enumerate((table.indices[span], table.data[span]) for span in spans)
        return {expert: pair for expert, pair in pairs if len(pair[0])}

    def _nearest(self, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self.tree.query(points, 1 + np.arange(min(count, self.tree.n)))


class Opinion(NamedTuple):
    expert: int
    rows: np.ndarray  # of the new ones
    weights: np.ndarray  # which add to one over the experts
    mean: np.ndarray
    spread: np.ndarray  # variances, or a covariance


@dataclass(frozen=True, eq=False)
class ExpertsPosterior(SinglePosterior):
    """Means and variances are both averaged, with the same weights.

    Each expert is an exact posterior, so under the model the averaged variance is at least the
    squared error of the averaged mean, however the experts' errors are correlated.
    """

    solver: "Experts"
    problem: Problem
    blocks: list[np.ndarray]

    @cached_property
    def panel(self) -> Panel:
        return Panel(self.kernel, self.theta, self.X, self.solver.block_rows)

    def marginals(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.zeros((2, len(X)))
        for _, rows, weights, means, variances in self._opinions(X, "marginals"):
            mean[rows] += weights * means
            variance[rows] += weights * variances
        return mean, variance

    def joint(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, covariance = np.zeros(len(X)), np.zeros((len(X), len(X)))
        for _, rows, weights, means, part in self._opinions(X, "joint"):
            mean[rows] += weights * means
            covariance[np.ix_(rows, rows)] += np.sqrt(np.outer(weights, weights)) * part
        return mean, covariance

    def sample_paths(
        self, n_samples: int, anchors: np.ndarray, n_features: int, rng: np.random.Generator
    ) -> Callable[[np.ndarray], np.ndarray]:
        seed, around = int(rng.integers(2**63)), anchors[-_N_AROUND:]

        def paths(X: np.ndarray) -> np.ndarray:
            values = np.zeros((len(X), n_samples))
            for expert, rows, weights, mean, _ in self._opinions(X, "marginals"):
                local, own = self._problem().take(self.panel.rows(expert)), [seed, expert]
                settings = (
                    n_samples,
                    np.r_[local.X, around],
                    n_features,
                    np.random.default_rng(own),
                )
                errors = local.answer(partial(_call, methodcaller("sample_paths", *settings)))
                deviations = np.sqrt(weights)[:, None] * (errors(X[rows]) - mean[:, None])
                values[rows] += (weights * mean)[:, None] + deviations
            return values

        return paths

    def fitted(self) -> tuple[np.ndarray, np.ndarray]:
        return self._per_row("fitted")

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        return self._per_row("leave_one_out")

    def probe(self, with_information: bool) -> Probe:
        probes = self._of_blocks(partial(_probe, with_information))
        fit, complexity, information, *per_row = zip(*probes, strict=True)
        curvature = sum(information) if with_information else None
        return Probe(sum(fit), sum(complexity), curvature, *map(self._in_order, per_row))

    def _problem(self) -> Problem:
        return self.problem._replace(kernel=self.kernel)

    def _of_blocks(self, question: Callable) -> list:
        return self.problem.ask(((rows, question) for rows in self.blocks), self.solver.n_jobs)

    def _in_order(self, parts: Iterable[np.ndarray]) -> np.ndarray:
        result = np.empty(len(self.X))
        result[np.concatenate(self.blocks)] = np.concatenate(list(parts))
        return result

    def _per_row(self, method: str) -> tuple[np.ndarray, np.ndarray]:
        """Within each row's block, as the evidence has it."""
        pairs = self._of_blocks(partial(_call, methodcaller(method)))
        mean, variance = map(self._in_order, zip(*pairs, strict=True))
        return mean, variance

    def _opinions(self, X: np.ndarray, method: str) -> list[Opinion]:
        """An expert counts by its votes, and by the square of its precision."""
        votes = self.panel.votes(X)
        questions = (
            (self.panel.rows(expert), partial(_call, methodcaller(method, X[rows])))
            for expert, (rows, _) in votes.items()
        )
        answers = self._problem().ask(questions, self.solver.n_jobs)
        opinions, total = [], np.zeros(len(X))
        for (expert, (rows, say)), (mean, spread) in zip(votes.items(), answers, strict=True):
            variance = spread if spread.ndim == 1 else spread.diagonal()
            opinions.append(Opinion(expert, rows, say / (abs(variance) + 1e-12) ** 2, mean, spread))
            total[rows] += opinions[-1].weights
        return [o._replace(weights=o.weights / total[o.rows]) for o in opinions]


@dataclass(frozen=True)
class Experts(Solver):
    """Blocks of up to `block_rows` rows, run by joblib on `n_jobs` cores or on its backend."""

    block_rows: int = 256
    n_jobs: int | None = None

    name = "experts"
    streams = True

    def __post_init__(self) -> None:
        check_count("block_rows", self.block_rows)

    def subset(self, X: np.ndarray) -> np.ndarray | None:
        """Whole blocks, which keep the spacing of the rows."""
        if len(X) < _SUBSET_FROM * self.block_rows:
            return None
        return np.concatenate(partition(positions(X), self.block_rows)[::5])

    def check_size(self, n_rows: int, kernel: Kernel, n_draws: int) -> None:
        Dense().check_size(min(n_rows, 3 * self.block_rows), kernel, 1)

    def prepare(
        self, kernel: Kernel, mean: Mean, theta: np.ndarray, X: np.ndarray
    ) -> Callable[[Sites], Conditioned]:
        return partial(
            self._condition, (kernel, mean, theta, X), partition(positions(X), self.block_rows)
        )

    def _condition(
        self,
        prior: tuple[Kernel, Mean, np.ndarray, np.ndarray],
        blocks: list[np.ndarray],
        sites: Sites,
    ) -> Conditioned:
        values, variances, slopes, stencil = sites
        if not isinstance(stencil, Direct):
            raise ValueError("solver='experts' takes no derivatives. Use solver='dense'.")
        if slopes is not None:
            slopes = np.broadcast_to(slopes, (len(values), slopes.shape[-1]))
        problem = Problem(*prior, Sites(values, np.broadcast_to(variances, len(values)), slopes))
        terms = problem.ask(((rows, _evidence) for rows in blocks), self.n_jobs)
        evidence, misfit = np.sum(terms, axis=0)
        posterior = ExpertsPosterior(*prior, sites, evidence, misfit, self, problem, blocks)
        return posterior, posterior.probe


# Questions for `Problem.answer`. Workers get them by name, so they cannot be lambdas.
def _evidence(posterior: Any, probe: Callable) -> tuple[float, float]:
    return posterior.log_evidence, posterior.misfit


def _probe(with_information: bool, posterior: Any, probe: Callable) -> Probe:
    return probe(with_information)


def _call(method: Callable, posterior: Any, probe: Callable) -> Any:
    return method(posterior)
