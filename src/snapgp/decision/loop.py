"""`minimize`: the whole loop in one call."""

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from rich.console import Console
from rich.progress import track
from scipy.optimize import OptimizeResult

from snapgp.decision.optimizer import Optimizer
from snapgp.kernels.base import check_count


def minimize(
    f: Callable[[Any], Any],
    bounds: Any,
    n_calls: int = 50,
    random_state: Any = 0,
    *,
    constraints: Sequence[Callable[[Any], float]] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> OptimizeResult:
    """Minimise `f` in `n_calls` evaluations. `options` and the result are `Optimizer`'s.

    A point is feasible where each of `constraints` returns at most zero. An evaluation that raises
    counts as failed, and Ctrl-C returns the runs so far. With a `checkpoint` file, every run is
    saved, and the same call resumes from it. `progress` defaults to a bar on a terminal.
    """
    check_count("n_calls", n_calls)
    if not all(map(callable, [f, *constraints])):
        raise ValueError("f and constraints must be functions; see also linear_constraints.")
    options.setdefault("n_initial", max(2, min(10, n_calls // 3)))
    optimizer = Optimizer(bounds, random_state=random_state, **options)
    if checkpoint and os.path.exists(checkpoint):
        wanted, optimizer = optimizer.settings(), Optimizer.load(checkpoint, _classes(optimizer))
        found = optimizer.settings() | {"n_initial": wanted["n_initial"]}
        if changed := [name for name in wanted if repr(wanted[name]) != repr(found[name])]:
            raise ValueError(f"{checkpoint} was saved with other settings: {changed}.")
    elif checkpoint:
        optimizer.save(checkpoint)  # an unwritable path must fail before the first evaluation

    console, warned = Console(stderr=True), False
    hidden = not (console.is_terminal if progress is None else progress)
    try:
        for _ in track(
            range(len(optimizer), n_calls), "Minimising", console=console, disable=hidden
        ):
            x = optimizer.pending[0] if optimizer.pending else optimizer.ask()
            try:
                y, measured = f(x.copy()), [constraint(x.copy()) for constraint in constraints]
            except Exception as error:
                if not warned:
                    warnings.warn(f"An evaluation failed, and others may: {error!r}", stacklevel=2)
                y, measured, warned = None, [], True
            optimizer.tell(x, y, measured)
            if checkpoint:
                optimizer.save(checkpoint)
    except KeyboardInterrupt:
        return OptimizeResult(optimizer.result(), success=False, message="Interrupted.")
    return optimizer.result()


def _classes(optimizer: Optimizer) -> list[type]:
    return [type(node) for node in optimizer.settings()["kernel"].nodes()]
