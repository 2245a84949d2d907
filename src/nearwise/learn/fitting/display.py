"""Progress on standard error: a live bar on a terminal, and occasional lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from rich import progress
from rich.console import Console

# A log should stay short, and quick work should not flash a bar.
_SECONDS_BETWEEN_LINES, _SECONDS_BEFORE_BAR = 5, 1


@contextmanager
def step_display(name: str) -> Iterator[Callable[[int, float], None]]:
    """Yield a function that shows a step's number and the objective there."""
    text, began = f"{name}: searching for neighbours", time.perf_counter()
    with closing(_Bar(text, None, progress.TimeElapsedColumn())) as bar:

        def show(n_iter: int, value: float) -> None:
            nonlocal text
            text = f"{name}: step {n_iter}, objective {value:.6g}"
            bar.update(bar.task, description=text)
            bar.report(text)

        bar.report(text, delay=0)
        yield show
    bar.console.out(f"{text}, {time.perf_counter() - began:.1f} s", highlight=False)


@contextmanager
def count_display(name: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished items. Work that is soon over shows nothing."""
    figures = progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    with closing(_Bar(name, total, *figures)) as bar:

        def advance(count: int) -> None:
            bar.advance(bar.task, count)
            if not bar.finished:
                bar.report(f"{name}: {bar.tasks[0].completed:,.0f} of {total:,}")

        yield advance


class _Bar(progress.Progress):
    def __init__(self, name: str, total: int | None, *figures: progress.ProgressColumn) -> None:
        columns = progress.TextColumn("{task.description}"), progress.BarColumn(), *figures
        console = Console(stderr=True)
        super().__init__(*columns, console=console, transient=True, redirect_stdout=False)
        self.task, self._quiet_since = self.add_task(name, total=total), time.perf_counter()

    def report(self, line: str, delay: float = _SECONDS_BEFORE_BAR) -> None:
        """Start the live bar once `delay` has passed, or write `line` to a log now and then."""
        waited = time.perf_counter() - self._quiet_since
        if self.console.is_terminal or self.console.is_jupyter:
            if waited >= delay:
                self.start()
        elif waited > _SECONDS_BETWEEN_LINES:
            self._quiet_since = time.perf_counter()
            self.console.out(line, highlight=False)

    def close(self) -> None:
        if self.live.is_started:
            self.stop()
