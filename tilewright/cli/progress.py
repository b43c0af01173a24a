"""A progress bar on standard error, for runs that turn out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to tell what share is done. Only a terminal shows the bar."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    # Rich would send results that are meant for a pipe to the terminal.
    bar = Progress(
        console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=sys.stdout.isatty()
    )
    task = bar.add_task(escape(description), total=1)
    started = time.monotonic()
    with ExitStack() as shown:

        def advance(share: float) -> None:
            bar.update(task, completed=share)
            if not bar.live.is_started and time.monotonic() - started > _QUIET_SECONDS:
                shown.enter_context(bar)

        yield advance
