from dataclasses import dataclass

from snapgp.solvers.dense import Dense


@dataclass(frozen=True)
class Iterative(Dense):
    name = "iterative"

    def __post_init__(self) -> None:
        raise NotImplementedError
