"""`save`, for everything that `snapgp.load` opens."""

import os
from typing import Any

from snapgp.storage import container


class Saveable:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically, for `snapgp.load`."""
        container.write(path, "model", self._content())

    def _content(self) -> dict[str, Any]:
        """The estimator's name, and the arguments of its `_restore`."""
        raise NotImplementedError
