"""The posterior over hyperparameters, by name and in the user's units."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from snapgp import backend
from snapgp.gp import Component
from snapgp.inference.diagnostics import Diagnostics
from snapgp.parameters import Parameter


class Summary(dict[str, dict[str, Any]]):
    """Statistics for each entry. It prints as a table, and `pandas.DataFrame(summary).T` is one."""

    def __repr__(self) -> str:
        rows = [["", *next(iter(self.values()), ())]]
        for label, row in self.items():
            rows.append([label, *(v if isinstance(v, str) else f"{v:.4g}" for v in row.values())])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ([label.ljust(first), *map(str.rjust, cells, widths)] for label, *cells in rows)
        return "\n".join("  ".join(line).rstrip() for line in lines)


class Hyperparameters:
    """`mode` and `draws` map each name to an array; draws come first and are equally weighted.

    The mode is that of the logarithms, for hyperparameters that are positive.
    """

    def __init__(self, component: Component, diagnostics: Diagnostics) -> None:
        self._space = component.model.space
        self._mode, self._chains = component.mode, component.chains
        self._draws = component.draws if component.reported is None else component.reported
        self.diagnostics = diagnostics
        noise = component.setup.noise_variance
        self._known = {} if noise is None else {"noise_variance": noise}

    @cached_property
    def mode(self) -> dict[str, np.ndarray]:
        return self._named(self._mode)

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        return self._named(self._draws)

    def summary(self) -> Summary:
        """After MCMC it uses the whole chains, and adds R-hat and the effective sample size."""
        space = self._space
        pooled = self._draws if self._chains is None else self._chains.reshape(-1, space.size)
        values, free = self._named(pooled), 0
        checks = None
        if self._chains is not None:
            from snapgp.inference.mcmc import convergence

            checks = np.transpose(convergence(self._chains))
        summary = Summary()
        for name, index, label, note in _entries(space.parameters):
            draws = values[name].reshape(len(pooled), -1)[:, index]
            low, median, high = np.quantile(draws, [0.05, 0.5, 0.95])
            row = {"mode": np.ravel(self.mode[name])[index], "mean": draws.mean()}
            row |= {"sd": draws.std(), "5%": low, "median": median, "95%": high}
            if checks is not None:
                row["r_hat"], row["ess"] = (np.nan, np.nan) if note else checks[free]
            free += not note
            summary[label] = {**{key: float(value) for key, value in row.items()}, "note": note}
        return summary

    def to_arviz(self) -> Any:
        """The draws, or after MCMC the whole chains, as ArviZ's container."""
        arviz = backend.require("arviz", "arviz")
        posterior = self._named(self._draws[None] if self._chains is None else self._chains)
        vectors = [p for p in self._space.parameters if p.columns]
        labels = {
            "dims": {p.name: [f"{p.name}_column"] for p in vectors},
            "coords": {f"{p.name}_column": [c.name for c in p.columns] for p in vectors},
        }
        first = posterior if arviz.__version__.startswith("0.") else {"posterior": posterior}
        return arviz.from_dict(first, **labels)

    def _named(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        known = {name: np.full(theta.shape[:-1], float(v)) for name, v in self._known.items()}
        return {name: values[()] for name, values in (self._space.to_user(theta) | known).items()}

    def __repr__(self) -> str:
        return repr(self.summary())


def _entries(parameters: Sequence[Parameter]) -> Iterator[tuple[str, int, str, str]]:
    """For each entry of θ: its parameter's name, its index there, a label, and why it is held."""
    for p in parameters:
        for index, held in enumerate(np.broadcast_to(p.held, p.size or 1)):
            key = p.columns[index].name if p.columns else index
            constant = np.ndim(p.held) and p.columns and p.columns[index].kind != "category"
            note = "" if not held else "constant column" if constant else "fixed"
            yield p.name, index, f"{p.name}[{key}]" if p.size else p.name, note
