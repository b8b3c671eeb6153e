"""`fit_many`: independent data sets, batched where they are alike and spread over workers."""

import copy
import gc
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

from joblib import effective_n_jobs
from sklearn.base import clone

from snapgp import backend
from snapgp.backend.parallel import run_all
from snapgp.estimators.fits import Fit, read_samples
from snapgp.estimators.regressor import GPRegressor
from snapgp.gp import Component, Mixture, Model, Setup
from snapgp.inference import lockstep
from snapgp.inference.amortized import Peak
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.draws import checked_draws
from snapgp.inference.fitting import resolve
from snapgp.inference.options import Options, generator
from snapgp.kernels.binding import as_kernel
from snapgp.solvers import Posterior
from snapgp.tables import Sample, Schema

_TASK_ELEMENTS = 2_000_000  # rows², summed over a worker's data sets: a fraction of a second
_LIGHT_UP_TO = 500  # rows; up to here, factorising again takes milliseconds


class FitError(RuntimeError):
    """Stands in the results for a data set that could not be fitted."""


def fit_many(datasets: Iterable[Any], estimator: Any = None, n_jobs: int | None = None) -> list:
    """A fitted copy of `estimator`, by default `GPRegressor()`, for each `(X, y)` in order.

    A third item is a mapping of further arguments to `fit`. A data set that fails gets a `FitError`
    in its place, and one warning names the first. `n_jobs` is joblib's, whose backend applies.
    """
    datasets, estimator = list(datasets), GPRegressor() if estimator is None else clone(estimator)
    shares = list(_shares([_count_rows(data) for data in datasets], effective_n_jobs(n_jobs)))
    tasks = (partial(_fit_share, estimator, {i: datasets[i] for i in share}) for share in shares)
    with _uncollected() if _can_batch(estimator) else nullcontext():
        found = {i: result for part in run_all(tasks, n_jobs) for i, result in part.items()}
    results = [found[number] for number in range(len(datasets))]
    if errors := [result for result in results if isinstance(result, FitError)]:
        message = f"{len(errors)} of {len(results)} fits failed and gave a FitError. {errors[0]}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return results


@contextmanager
def _uncollected() -> Iterator[None]:
    """Fitted models hold no cycles, and searching them for some would add a fifth to the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _count_rows(data: Any) -> int:
    try:
        return len(data[1])
    except (TypeError, LookupError):  # its fit will say what is wrong
        return 0


def _shares(sizes: list[int], n_workers: int) -> Iterator[list[int]]:
    """Data sets of like size go together, in tasks small enough to keep every worker busy."""
    order = sorted(range(len(sizes)), key=lambda number: -sizes[number])
    most, start = -(-len(sizes) // (2 * n_workers - 1)), 0
    while start < len(order):
        count = min(most, 1 + _TASK_ELEMENTS // max(sizes[order[start]], 50) ** 2)
        yield order[start : (start := start + count)]


def _fit_share(estimator: Any, datasets: dict[int, Any]) -> dict[int, Any]:
    results: dict[int, Any] = _fit_batches(estimator, datasets) if _can_batch(estimator) else {}
    for number, data in datasets.items():
        try:
            if number not in results:
                X, y, arguments = _unpack(data)
                results[number] = _lightened(clone(estimator).fit(X, y, **arguments))
        except Exception as error:  # as text, since an exception may not survive pickling
            results[number] = FitError(f"Data set {number}: {type(error).__name__}: {error}")
    return results


def _unpack(data: Any) -> tuple[Any, Any, Any]:
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise TypeError("A data set must be (X, y), or (X, y, a mapping of arguments to fit).")
    return data[0], data[1], data[2] if len(data) == 3 else {}


def _can_batch(estimator: Any) -> bool:
    """Priors in the user's units differ between data sets, and a generator would be shared."""
    if type(estimator) is not GPRegressor or estimator.priors or estimator.kernel == "auto":
        return False
    seeded = isinstance(estimator.random_state, int | None)
    return seeded and estimator.inference in ("map", "bayes")


class _Member(NamedTuple):
    """A data set, ready to climb in a batch."""

    schema: Schema
    sample: Sample
    copies: Any
    setup: Setup
    model: Model
    diagnostics: Diagnostics

    @classmethod
    def of(cls, options: Options, X: Any, y: Any, arguments: Any) -> "_Member":
        schema, X = Schema.learn(X)
        (sample,) = read_samples(schema, X, y, options, **arguments)
        copies = sample.copies(options.noise_variance)
        rows = sample.distinct(copies)
        setup = options.setup(as_kernel(options.kernel), rows, schema)
        counts = {"n_dropped": sample.n_dropped, "n_copies": len(sample.y) - len(rows.y)}
        diagnostics = Diagnostics(options.inference, **counts)  # type: ignore[arg-type]
        return cls(schema, sample, copies, setup, setup.model(rows, schema.columns), diagnostics)

    def finish(self, options: Options, weights: Any, peak: Peak) -> Fit:
        _, sample, copies, setup, model, diagnostics = self
        draws, origins = peak.evaluation.theta[None], None
        if options.inference == "bayes":
            rng = generator(options.random_state)
            peak, drawn = checked_draws(model, weights, peak, options.n_draws, rng, diagnostics)
            draws, origins = drawn.theta, drawn.origins
        diagnostics.record(setup, sample.distinct(copies).y, peak.evaluation)
        component = Component(setup, model, peak.evaluation.theta, draws, [], origins=origins)
        return Fit(sample, Mixture([_light(component)]), diagnostics, copies)


def _fit_batches(estimator: GPRegressor, datasets: dict[int, Any]) -> dict[int, GPRegressor]:
    """Whatever is unusual or fails here is left out, and the ordinary fit then deals with it."""
    options, weights = estimator._options(), resolve(estimator.inference)[1].weights
    groups, results = defaultdict(list), {}
    for number, data in datasets.items():
        with suppress(Exception):
            if _count_rows(data) <= _LIGHT_UP_TO:
                member = _Member.of(options, *_unpack(data))
                groups[lockstep.kind_of(member.model)].append((number, member))
    groups.pop(None, None)
    for group in groups.values():
        size = lockstep.batch_size(group[0][1].model)
        for start in range(0, len(group), size):
            numbers, members = zip(*group[start : start + size], strict=True)
            with suppress(Exception), backend.blas_threads(0):
                models, records = [m.model for m in members], [m.diagnostics for m in members]
                peaks = lockstep.find_modes(models, weights, records)
                for number, member, peak in zip(numbers, members, peaks, strict=True):
                    if peak:
                        fit = member.finish(options, weights, peak)
                        results[number] = copy.copy(estimator)._adopt(member.schema, [fit])
    return results


def _lightened(fitted: Any) -> Any:
    if type(fitted) is not GPRegressor:
        return fitted
    fits = [
        fit._replace(mixture=Mixture([*map(_light, fit.mixture.components)]))
        if isinstance(fit.mixture, Mixture) and len(fit.sample.y) <= _LIGHT_UP_TO
        else fit
        for fit in fitted._fits
    ]
    return fitted._adopt(fitted._schema, fits)


def _light(component: Component) -> Component:
    posteriors: Any = _OnDemand(component.model, component.draws, component.origins)
    return component._replace(posteriors=posteriors)


class _OnDemand(Sequence[Posterior]):
    """Posteriors, made when they are used. The factors of 16 draws outweigh 50 rows 200 times."""

    def __init__(self, model: Model, draws: Any, origins: Any) -> None:
        self.model, self.draws, self.origins = model, draws, origins

    def __len__(self) -> int:
        return len(_posteriors(self))

    def __getitem__(self, index: Any) -> Any:
        return _posteriors(self)[index]


@lru_cache(maxsize=8)
def _posteriors(light: _OnDemand) -> list[Posterior]:
    model, draws, origins = light.model, light.draws, light.origins
    if origins is None:
        return model.condition(draws)[0]
    return model.rescale(model.condition(origins)[0], origins, draws)
