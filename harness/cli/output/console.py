"""The two streams, progress bars and tables."""

import logging
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box, progress as bars
from rich.console import Console
from rich.table import Table

from harness.progress import Progress

SECONDS_BETWEEN_LOG_LINES = 15

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        err.print(f"Warning: {record.getMessage()}", style="bold yellow")


logging.getLogger("harness").addHandler(_Warnings(logging.WARNING))
logging.getLogger("harness").propagate = False


class ProgressBars(Progress):
    """A bar at a terminal; in a log, a line now and then. Either way, a line when the step is done."""

    @contextmanager
    def step(self, title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        columns = [bars.TextColumn("{task.description}", markup=False), bars.BarColumn()]
        columns += [bars.MofNCompleteColumn(), bars.TimeRemainingColumn()] if total else []
        started = logged = time.perf_counter()
        done = 0

        def advance(amount: int) -> None:
            nonlocal done, logged
            done += amount
            if err.is_terminal:
                bar.update(row, completed=done)
            elif time.perf_counter() - logged > SECONDS_BETWEEN_LOG_LINES:
                logged = time.perf_counter()
                err.print(f"{title}: {done:,}/{total:,}")

        with bars.Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
            row = bar.add_task(title, total=total)
            yield advance
        count = f"{done:,}/{total:,} " if total else ""
        err.print(f"{title}: {count}done in {time.perf_counter() - started:.1f} s", style="dim")


def show_next(stage: str, folder: Path) -> None:
    out.print(f"\nNext: harness {stage} out={shlex.quote(str(folder))}")


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, name in enumerate(header):
        table.add_column(name, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    if not out.is_terminal:
        out.width = 400  # a log has no edge to fold at
    out.print(table, soft_wrap=False)
