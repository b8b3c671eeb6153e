from dataclasses import dataclass

from snapgp.solvers.dense import Dense


@dataclass(frozen=True)
class Inducing(Dense):
    name = "inducing"

    def __post_init__(self) -> None:
        raise NotImplementedError
