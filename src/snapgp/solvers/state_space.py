from dataclasses import dataclass

from snapgp.solvers.dense import Dense


@dataclass(frozen=True)
class StateSpace(Dense):
    name = "state-space"

    def __post_init__(self) -> None:
        raise NotImplementedError
