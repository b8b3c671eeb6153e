from dataclasses import dataclass

from snapgp.solvers.dense import Dense


@dataclass(frozen=True)
class Experts(Dense):
    name = "experts"

    def __post_init__(self) -> None:
        raise NotImplementedError
