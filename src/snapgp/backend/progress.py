"""A status line for long work."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_PATIENCE = 2.0  # seconds


@contextmanager
def progress(task: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that reports a step. Slow work shows on standard error, if a terminal."""
    start, status = time.monotonic(), list[Any]()
    with ExitStack() as stack:

        def report(step: str) -> None:
            if time.monotonic() - start < _PATIENCE or not (sys.stderr and sys.stderr.isatty()):
                return
            from rich.console import Console
            from rich.text import Text

            if not status:
                status.append(stack.enter_context(Console(stderr=True).status("")))
            status[0].update(Text(f"{task}: {step}"))

        yield report
