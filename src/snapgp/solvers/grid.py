from dataclasses import dataclass

from snapgp.solvers.dense import Dense


@dataclass(frozen=True)
class Grid(Dense):
    name = "grid"

    def __post_init__(self) -> None:
        raise NotImplementedError
