"""The two streams, progress bars and tables."""

import logging
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from rich import box, progress as bars
from rich.console import Console
from rich.table import Table

from harness.progress import Progress, Tally
from harness.stages.report import words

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
    def step(self, title: str, total: int | None = None, tally: Tally | None = None) -> Iterator[Callable[[int], None]]:
        step = _Step(total, tally or Tally())
        columns = [bars.TextColumn("{task.description}", markup=False), bars.BarColumn(20)]
        columns += [bars.TextColumn("{task.fields[step]}", markup=False)] if total else []
        logged = step.started

        def advance(amount: int) -> None:
            nonlocal logged
            step.done += amount
            if err.is_terminal:
                bar.update(row, completed=step.done)
            elif time.perf_counter() - logged > SECONDS_BETWEEN_LOG_LINES:
                logged = time.perf_counter()
                err.print(f"{title}: {step}")

        with bars.Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
            row = bar.add_task(title, total=total, completed=step.done, step=step)
            yield advance
        count = f"{step.done:,}/{total:,} " if total else ""
        ending = f"{count}done in {time.perf_counter() - step.started:.1f} s"
        err.print(f"{title}: {', '.join([ending, *step.failures_and_spend()])}", style="dim")

    def note(self, message: str) -> None:
        err.print(message)


class _Step:
    """As text: how much is done, the failures, the spend and the time left."""

    def __init__(self, total: int | None, tally: Tally) -> None:
        self.total = total or 0
        self.tally = tally
        self.done = tally.done_before
        self.started = time.perf_counter()

    def __str__(self) -> str:
        parts = [f"{self.done:,}/{self.total:,}", *self.failures_and_spend()]
        done_now = self.done - self.tally.done_before
        if done_now and self.tally.has_pace:
            seconds_each = (time.perf_counter() - self.started) / done_now
            parts.append(f"{timedelta(seconds=round(seconds_each * max(self.total - self.done, 0)))} left")
        return ", ".join(parts)

    def failures_and_spend(self) -> list[str]:
        tally = self.tally
        parts = [f"{tally.failed:,} failed"] if tally.failed else []
        if tally.spend:
            spent, cap = tally.spend()
            parts.append(f"{words.usd(spent)} of {words.usd(cap)}")
        return parts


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
