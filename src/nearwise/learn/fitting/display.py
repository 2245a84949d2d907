"""Progress on standard error: a live bar on a terminal, and occasional lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

# A log should stay short, and quick work should not flash a bar.
_SECONDS_BETWEEN_LINES, _SECONDS_BEFORE_BAR = 5, 1


@contextmanager
def step_display(name: str) -> Iterator[Callable[[int, float], None]]:
    """Yield a function that shows a step's number and the objective there."""
    bar = _new_bar(progress.TimeElapsedColumn())
    console = bar.console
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

    task = bar.add_task(text, total=None)
    if live:
        bar.start()
    try:
        yield show
    finally:
        if live:
            bar.stop()
    console.out(f"{text}, {time.perf_counter() - began:.1f} s", highlight=False)


@contextmanager
def count_display(name: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished items. Work that is soon over shows nothing."""
    bar = _new_bar(progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    console = bar.console
    task, last_line = bar.add_task(name, total=total), time.perf_counter()

    def advance(count: int) -> None:
        nonlocal last_line
        bar.advance(task, count)
        waited = time.perf_counter() - last_line
        if console.is_terminal or console.is_jupyter:
            if waited > _SECONDS_BEFORE_BAR and not bar.finished:
                bar.start()
        elif waited > _SECONDS_BETWEEN_LINES and not bar.finished:
            last_line = time.perf_counter()
            console.out(f"{name}: {bar.tasks[0].completed:,.0f} of {total:,}", highlight=False)

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def _new_bar(*figures: progress.ProgressColumn) -> progress.Progress:
    columns = progress.TextColumn("{task.description}"), progress.BarColumn(), *figures
    console = Console(stderr=True)
    return progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
