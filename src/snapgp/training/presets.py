"""The networks that `snapgp train` can make."""

from collections.abc import Callable

from snapgp.training import default
from snapgp.training.loop import Recipe

PRESETS: dict[str, Callable[..., Recipe]] = {"default": default.recipe}
