"""A status line for long work."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

_PATIENCE = 2.0  # seconds
_line: ContextVar[Callable[[str], None] | None] = ContextVar("line", default=None)


@contextmanager
def progress(task: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that reports a step. Slow work shows on standard error, if a terminal.

    A task within another shares its line and its clock.
    """
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda step: None
        return
    if outer := _line.get():
        yield lambda step: outer(f"{task}: {step}")
        return
    start, status = time.monotonic(), list[Any]()
    with ExitStack() as stack:

        def show(text: str) -> None:
            if time.monotonic() - start < _PATIENCE:
                return
            from rich.console import Console
            from rich.text import Text

            if not status:
                status.append(stack.enter_context(Console(stderr=True).status("")))
            status[0].update(Text(text))

        _line.set(show)
        stack.callback(_line.set, None)
        yield lambda step: show(f"{task}: {step}")
