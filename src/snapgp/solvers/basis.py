from dataclasses import dataclass

from snapgp.solvers.dense import Dense


@dataclass(frozen=True)
class Basis(Dense):
    name = "basis"

    def __post_init__(self) -> None:
        raise NotImplementedError
