"""From the user's `kernel=` to a kernel that is bound to a table and has unique names."""

from collections import Counter

from snapgp.kernels.base import Kernel
from snapgp.kernels.composite import Product
from snapgp.kernels.separable import Categorical
from snapgp.kernels.stationary import SE, Matern12, Matern32, Matern52
from snapgp.kernels.wrappers import On
from snapgp.parameters import Data

NAMED: dict[str, type[Kernel]] = {
    "se": SE,
    "matern12": Matern12,
    "matern32": Matern32,
    "matern52": Matern52,
}


def as_kernel(kernel: str | Kernel) -> Kernel:
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, str) and kernel.lower() in NAMED:
        return NAMED[kernel.lower()]()
    raise ValueError(
        f"kernel must be one of {list(NAMED)}, an expression from snapgp.kernels or, for a fit, "
        f"'auto'; not {kernel!r}."
    )


def bind_to_table(kernel: Kernel, data: Data) -> Kernel:
    """An expression that says nothing of categorical columns is multiplied by a kernel on them."""
    labels = [index for index, column in enumerate(data.columns) if column.kind == "category"]
    numbers = [index for index in range(len(data.columns)) if index not in labels]
    if not labels or any(
        isinstance(k, On | Categorical) or k.reads == "category" for k in kernel.nodes()
    ):
        return _finish(kernel.bind(data))
    if not numbers:
        return _finish(Categorical().bind(data))
    bound = Product([kernel.on(*numbers), Categorical().on(*labels)]).bind(data)
    _finish(bound.parts[0])
    for parameter in bound.parts[1].parameters:
        parameter.name = f"categorical.{parameter.name}"
    return bound


def _finish(bound: Kernel) -> Kernel:
    """Give each periodic term its own spectral peak, and prefix names if kernels are several."""
    searching = (p for p in bound.parameters if p.candidates is not None)
    for rank, parameter in enumerate(searching):
        parameter.center = parameter.candidates[rank % len(parameter.candidates)]
    leaves = [node for node in bound.nodes() if sum(1 for _ in node.nodes()) == 1]
    if len(leaves) > 1:
        labels = _numbered([type(leaf).__name__.lower() for leaf in leaves])
        for leaf, label in zip(leaves, labels, strict=True):
            for parameter in leaf.parameters:
                parameter.name = f"{label}.{parameter.name}"
        names = _numbered([parameter.name for parameter in bound.parameters])
        for parameter, name in zip(bound.parameters, names, strict=True):
            parameter.name = name
    return bound


def _numbered(names: list[str]) -> list[str]:
    totals, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name}_{seen[name]}" if totals[name] > 1 else name)
    return numbered
