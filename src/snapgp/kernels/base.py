"""The kernel contract. Only `matrix` is required; the other methods have working defaults."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.declarations import STANDARD
from snapgp.kernels.structure import ZERO, Factor, Modes
from snapgp.parameters import Data, Parameter

Value: TypeAlias = float | Sequence[float] | np.ndarray | None  # in the user's units

Features: TypeAlias = Callable[[np.ndarray], np.ndarray]  # rows (M, D) to values (M, n)

STEP = 1e-5  # of central differences, in model units


class Gram(NamedTuple):
    """A kernel's matrix K on one set of rows, and contractions of its derivatives.

    `derivatives(v, weight)` has a column (weight ∘ ∂K/∂θₚ) v for each hyperparameter p. None stands
    for ones, so this gives both Kₚv and, summed over rows, tr(W Kₚ).
    `along(tangent, v, weight)` does the same with a column for each input column d, which moves by
    `tangent[..., d]`.
    """

    matrix: Array
    derivatives: Callable[[Array | None, Array | None], Array]
    along: Callable[[Array, Array | None, Array | None], Array]


class Cross(NamedTuple):
    """As `Gram`, between two sets of rows. `v` has an entry for each row of the second."""

    matrix: Array
    derivatives: Callable[[Array | None, Array | None], Array]


def setting(default: Any) -> Any:
    """Marks a field of a kernel that is not a hyperparameter."""
    return field(default=default, metadata={"setting": True})


@dataclass(repr=False)
class Kernel(ABC):
    """A covariance function: a dataclass whose fields are its hyperparameters.

    The fields `lengthscale`, `signal_variance`, `period` and `frequency` get their usual units and
    priors. Any other is a positive number without units. Those named in `fixed` are not fitted.

    Methods work in model units on a kernel that `bind` returned. Every array may carry leading
    batch axes: `theta` is (..., P), and rows are (..., N, D).
    """

    fixed: Sequence[str] = field(default=(), kw_only=True, metadata={"setting": True})
    parameters: Sequence[Parameter] = field(default=(), init=False, compare=False)
    size: int = field(default=0, init=False, compare=False)

    roughness = 0.0
    even: ClassVar[bool] = False  # whether its diagonal is known to be the same at every row
    learns: ClassVar[bool] = False  # whether it has weights to train before θ is inferred
    stationary: ClassVar[bool] = False  # whether it reads only the differences between rows
    separable: ClassVar[bool] = False  # whether it is a product over its columns
    white: ClassVar[bool] = False  # whether its rows are independent
    reads = "number"  # or "category", or "any"

    @abstractmethod
    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        """Covariances (..., N, M). `A` is the training side when there is one."""

    def diagonal(self, theta: Array, A: Array) -> Array:
        rows = A[..., None, :]
        return self.matrix(theta[..., None, :], rows, rows)[..., 0, 0]

    def gram(self, theta: Array, X: Array) -> Gram:
        def at(theta: Array, X: Array) -> Array:
            return backend.add_nugget(self.matrix(theta, X, X))

        def along(tangent: Array, v: Array | None, weight: Array | None) -> Array:
            changes = (at(theta, X + h * tangent) - at(theta, X - h * tangent) for h in steps(X))
            return backend.join([contract(change, v, weight) / (2 * STEP) for change in changes])

        return Gram(*differenced(lambda theta: at(theta, X), theta), along)

    def cross(self, theta: Array, A: Array, B: Array) -> Cross:
        return differenced(lambda theta: self.matrix(theta, A, B), theta)

    def pullback(self, theta: Array, A: Array, B: Array, weight: Array) -> Array:
        """The gradient of Σᵢ weightᵢⱼ k(aᵢ, bⱼ) in each row bⱼ, as (..., M, D)."""
        changes = (self.matrix(theta, A, B + h) - self.matrix(theta, A, B - h) for h in steps(B))
        return backend.stack([(weight * change).sum(axis=-2) / (2 * STEP) for change in changes])

    def features(
        self, theta: np.ndarray, anchors: np.ndarray, n: int, rng: np.random.Generator
    ) -> Features:
        """`n` independent random functions with mean zero and this covariance, for one θ.

        The default is exact at the rows `anchors`, and interpolates between them.
        """
        factor, _ = backend.cholesky(lambda: self.gram(theta, anchors).matrix)
        weights = backend.solve_upper(factor, rng.standard_normal((n, len(anchors))))
        return lambda X: (weights @ self.matrix(theta, anchors, X)).T

    def products(self, entries: list[int], columns: list[int]) -> list[list[Factor]]:
        """As a sum of products, given where its θ and its columns are in the whole expression."""
        if not self.separable:
            return [[Factor(self, entries, columns)]]
        single = self._bound([replace(p, size=p.size and 1) for p in self.parameters])
        own = [[*entries[d : -1 : len(columns)], ZERO] for d in range(len(columns))]
        own[0][-1] = entries[-1]
        return [[Factor(single, own[d], [column]) for d, column in enumerate(columns)]]

    def modes(self, theta: np.ndarray) -> Modes | None:
        """On one column and for one θ: its state-space form, if it has one."""
        return None

    def log_spectrum(self, theta: np.ndarray, frequencies: np.ndarray) -> np.ndarray | None:
        """For one θ: the log of its Fourier transform at rows of angular frequencies, if known."""
        return None

    def span(self, width: int) -> np.ndarray | None:
        """If it has finite rank: rows whose covariances are a basis of its functions."""
        return None

    def unpack(self, theta: Array) -> list[Array]:
        """Each hyperparameter's value, shaped to broadcast against rows and against matrices."""
        xp = namespace(theta)
        values, end = [], 0
        for p in self.parameters:
            entries = theta[..., None, end : (end := end + (p.size or 1))]
            values.append(xp.exp(p.power * entries) if p.power else entries)
        return values

    def declare(self, data: Data) -> list[Parameter]:
        """The hyperparameters that this kernel has on `data`."""
        parameters = []
        for name in _hyperparameter_fields(type(self)):
            value = getattr(self, name)
            parameter = STANDARD[name](data, value) if name in STANDARD else Parameter(name)
            parameter.value, parameter.roughness = value, self.roughness
            parameters.append(parameter)
        return parameters

    def bind(self, data: Data) -> Self:
        """A copy that knows the columns and units of `data`."""
        for column in data.columns:
            if self.reads != "any" and (column.kind == "category") != (self.reads == "category"):
                raise ValueError(
                    f"{type(self).__name__} cannot read column {column.name!r}, which holds "
                    f"{column.kind} values. Choose its columns with .on(...)."
                )
        parameters = self.declare(data)
        names = [parameter.name for parameter in parameters]
        for name in [self.fixed] if isinstance(self.fixed, str) else self.fixed:
            if name not in names:
                raise ValueError(f"fixed names {name!r}, but {type(self).__name__} has {names}.")
            parameters[names.index(name)].held = True
        return self._bound(parameters)

    def nodes(self) -> Iterator["Kernel"]:
        """Every kernel in the expression."""
        yield self

    def on(self, *columns: int | str) -> "Kernel":
        """This kernel on the chosen columns, by name or position."""
        from snapgp.kernels.wrappers import On

        return On(self, list(columns))

    def __add__(self, other: "Kernel") -> "Kernel":
        from snapgp.kernels.composite import Sum

        return Sum.of(self, other)

    def __mul__(self, other: "Kernel") -> "Kernel":
        from snapgp.kernels.composite import Product

        return Product.of(self, other)

    def with_values(self, values: Mapping[str, np.ndarray]) -> "Kernel":
        """An unbound copy with `values`, by the names of this bound kernel, written into it."""
        names = _hyperparameter_fields(type(self))
        pairs = zip(names, self.parameters, strict=False)
        return replace(self, **{name: values[p.name].tolist() for name, p in pairs})

    def show(self, values: bool) -> str:
        """The expression as Python, with its hyperparameters or without."""
        arguments = []
        for f in sorted((f for f in fields(self) if f.init), key=lambda f: bool(f.kw_only)):
            value = getattr(self, f.name)
            if isinstance(value, Kernel):
                arguments.append(value.show(values))
            elif repr(value) != repr(f.default) and (values or f.metadata.get("setting")):
                arguments.append(f"{f.name}={_rounded(value)!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __repr__(self) -> str:
        return self.show(values=True)

    def _bound(self, parameters: Sequence[Parameter], **changes: Any) -> Self:
        bound = object.__new__(type(self))
        size = sum(parameter.size or 1 for parameter in parameters)
        vars(bound).update(vars(self), parameters=parameters, size=size, **changes)
        return bound


def check_count(name: str, value: int) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a positive whole number, not {value!r}.")
    return value


def differenced(build: Callable[[Array], Array], theta: Array) -> Cross:
    """The matrix that `build` makes at θ, with its derivatives by central differences."""

    def derivatives(v: Array | None, weight: Array | None) -> Array:
        changes = (build(theta + h) - build(theta - h) for h in steps(theta))
        columns = [contract(change, v, weight) / (2 * STEP) for change in changes]
        return backend.join(columns) if columns else contract(matrix, v, weight)[..., :0]

    matrix = build(theta)
    return Cross(matrix, derivatives)


def contract(matrix: Array, v: Array | None, weight: Array | None) -> Array:
    """(weight ∘ matrix) v as a column; None stands for ones."""
    if v is not None:
        return weighted(matrix, weight) @ v[..., None]
    sums = matrix.sum(axis=-1) if weight is None else namespace(matrix).vecdot(matrix, weight)
    return sums[..., None]


def weighted(matrix: Array, weight: Array | None) -> Array:
    return matrix if weight is None else matrix * weight


def _rounded(value: Any) -> Any:
    if isinstance(value, list | np.ndarray) and np.ndim(value):
        return [_rounded(item) for item in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value


def steps(like: Array) -> Array:
    return backend.constant(STEP * np.eye(like.shape[-1]), like)


@cache
def _hyperparameter_fields(kernel_class: Any) -> list[str]:
    return [f.name for f in fields(kernel_class) if f.init and not f.metadata.get("setting")]
