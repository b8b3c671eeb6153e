"""The attention block that every network here is made of."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from snapgp import backend
from snapgp.backend import Array, namespace

Weights: TypeAlias = Mapping[str, Array]
Shapes: TypeAlias = dict[str, tuple[int, ...]]

HEAD_WIDTH = 16


def block_shapes(name: str, width: int, n_blocks: int) -> Shapes:
    shapes = {
        "qkv": (width, 3 * width),
        "mix": (width, width),
        "up": (width, 2 * width),
        "up_bias": (2 * width,),
        "down": (2 * width, width),
    }
    return {f"{name}.{i}.{part}": shape for i in range(n_blocks) for part, shape in shapes.items()}


def transform(
    weights: Weights,
    name: str,
    x: Array,
    bias: Array | None = None,
    dropout: Callable[[Array], Array] = lambda x: x,
) -> Array:
    """Tokens (..., T, width) through the pre-norm blocks of `name`, then normalised.

    Nothing marks positions, so permuting the tokens permutes the result. `bias` is added to the
    attention scores (..., heads, T, T); a large negative one masks a token.
    """
    index = 0
    while f"{name}.{index}.qkv" in weights:
        block = f"{name}.{index}."
        attended = _attend(normalise(x) @ weights[block + "qkv"], bias)
        x = x + dropout(attended @ weights[block + "mix"])
        hidden = backend.relu(normalise(x) @ weights[block + "up"] + weights[block + "up_bias"])
        x = x + dropout(hidden @ weights[block + "down"])
        index += 1
    return normalise(x)


def normalise(x: Array) -> Array:
    """To length 4, which at width 16 and up keeps attention scores of order one."""
    return x * (4.0 * (namespace(x).vecdot(x, x) + 1e-6) ** -0.5)[..., None]


def _attend(qkv: Array, bias: Array | None) -> Array:
    *tokens, width = qkv.shape
    n_heads = width // (3 * HEAD_WIDTH)
    heads = qkv.reshape(*tokens, 3 * n_heads, HEAD_WIDTH).swapaxes(-2, -3)
    scores = heads[..., :n_heads, :, :] @ heads[..., n_heads : 2 * n_heads, :, :].mT
    if bias is not None:
        scores += bias
    attended = backend.softmax(scores) @ heads[..., 2 * n_heads :, :, :]
    return attended.swapaxes(-2, -3).reshape(*tokens, width // 3)
