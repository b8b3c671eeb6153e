"""The networks that `snapgp train` can make."""

from collections.abc import Callable
from functools import partial

from snapgp.training import default, published
from snapgp.training.loop import Recipe

PRESETS: dict[str, Callable[..., Recipe]] = {
    "default": default.recipe,
    **{name: partial(published.recipe, name) for name in published.PRESETS},
}
