"""`snapgp evaluate`."""


def evaluate() -> None:
    raise NotImplementedError
