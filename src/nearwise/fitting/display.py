"""Progress on standard error: a live bar on a terminal, and occasional lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def step_display(name: str) -> Iterator[Callable[[int, float], None]]:
    """Yield a function that shows a step's number and the objective there."""
    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), TimeElapsedColumn()
    live = console.is_terminal or console.is_jupyter
    text, began = f"{name}: searching for neighbours", time.perf_counter()
    last_line = began

    def show(n_iter: int, value: float) -> None:
        nonlocal text, last_line
        text = f"{name}: step {n_iter}, objective {value:.6g}"
        bar.update(task, description=text)
        if not live and time.perf_counter() > last_line + _SECONDS_BETWEEN_LINES:
            last_line = time.perf_counter()
            console.out(text, highlight=False)

    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task(text, total=None)
    if live:
        bar.start()
    try:
        yield show
    finally:
        if live:
            bar.stop()
    console.out(f"{text}, {time.perf_counter() - began:.1f} s", highlight=False)
