"""The search for series: grow a sum of trend and seasonal terms, one term at a time."""

import numpy as np
from scipy import special

from snapgp.kernels import SE, Kernel, Linear, Matern32, Periodic, Polynomial, Sum
from snapgp.kernels.spectrum import spectral_peaks
from snapgp.selection.structures import Candidate, Search
from snapgp.selection.targets import promising_warp

_MIN_CYCLES = 3
_MAX_SEASONS = 3
_MAX_FAILURES = 2
_PROMINENCE = 12  # noise rarely makes a peak that stands out more
_CLEAR = 3.0  # nats


def is_series(search: Search) -> bool:
    (column, *others), y = search.schema.columns, search.sample.y
    return not others and column.kind != "category" and len(y) >= 24


def explore(search: Search) -> np.ndarray | None:
    """Weights by evidence, which judges extrapolation better than leaving one row out does.

    None if no season was found.
    """
    seasons: list[Kernel] = []
    tried: list[float] = []
    best, failures = search.best(), 0
    while len(seasons) < _MAX_SEASONS and failures < _MAX_FAILURES:
        period = _next_period(search, tried)
        if period is None:
            break
        season = Periodic(period) * _smooth(search)(np.ptp(search.sample.X))
        candidate = _attempt(search, [*seasons, season], best if seasons else None)
        tried.append(period)
        if candidate.log_evidence > best.log_evidence + _CLEAR:
            best, seasons = candidate, [*seasons, season]
        else:
            failures += 1
    if not seasons:
        del search.candidates[1:]  # a season that failed must not win a share later
        return None
    if warp := promising_warp(search):
        search.attempt(best.setup.kernel, warp, best)
    best = search.best()
    for trend in (Linear(), Polynomial(2))[: 1 if search.whole else 2]:
        search.attempt(best.setup.kernel + trend, best.setup.warp, best)
    best = search.best()
    search.attempt(
        best.setup.kernel + _smooth(search)(np.ptp(search.sample.X) / 10), best.setup.warp, best
    )
    return special.softmax([candidate.log_evidence for candidate in search.candidates])


def _smooth(search: Search) -> type[SE | Matern32]:
    """A long series is fitted by a Kalman filter, in which a Matérn kernel has far fewer states."""
    return Matern32 if search.whole else SE


def _attempt(search: Search, seasons: list[Kernel], parent: Candidate | None) -> Candidate:
    """A slow trend, short-lived irregularities, and the seasons."""
    x = search.sample.X
    irregular = Matern32(np.ptp(x) / len(np.unique(x)) ** 0.7)
    return search.attempt(
        Sum.of(_smooth(search)(), irregular, *seasons), search.best().setup.warp, parent
    )


def _next_period(search: Search, tried: list[float]) -> float | None:
    """The strongest peak of the spectrum that is no harmonic or sideband of an earlier one."""
    rows = search.whole or search.sample
    x, y = rows.X[:, 0], rows.y
    span = np.ptp(x)
    for frequency, _, prominence in spectral_peaks(x, y, harmonics=True).T:
        if prominence < _PROMINENCE:
            continue
        multiples = frequency * np.array(tried)
        known = abs(multiples - np.maximum(np.rint(multiples), 1)) * span < 1.5 * np.array(tried)
        if frequency * span >= _MIN_CYCLES and not (known & (multiples < 6.5)).any():
            return float(1 / frequency)
    return None
