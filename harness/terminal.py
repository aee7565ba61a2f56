"""What the command line prints: progress on standard error, results on standard output."""

import inspect
import logging
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table

from .errors import InputError
from .folder import REPORT
from .progress import Progress
from .registry import Registered, Registry
from .reporting import words
from .reporting.boards import boards_of
from .reporting.findings import alarms, findings
from .task import read_task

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


def show_cohort(cohort: Mapping[str, Any]) -> None:
    out.print(f"\n{cohort['task']} on {words.data_name(cohort)}", style="bold")
    out.print(words.cohort_line(cohort))
    for reason, count in cohort["excluded"].items():
        out.print(f"  {count:,} excluded: {reason}")
    for note in cohort["notes"]:
        out.print(note, style="yellow")


def show_results(results: Mapping[str, Any], folder: Path | None, *, reported: bool) -> None:
    boards = boards_of(results)
    for cohort in results["cohorts"]:
        show_cohort(cohort)
        for board in (board for board in boards if board.cohort is cohort):
            if board.evidence != "all":
                out.print(f"\nEvidence: {board.evidence}", style="bold")
            rows = [
                [
                    row.model,
                    words.score(row.score["value"]),
                    words.interval(row.score["low"], row.score["high"]),
                    words.count(row.execution.get("failed")),
                    words.usd(board.price(row)),
                    words.seconds(row.seconds),
                ]
                for row in board.rows
            ]
            _table(
                ["Model", board.metric["label"], "95% interval", "Failed", f"Cost {board.cost_unit[1]}", "Time each"],
                rows,
            )
            for sentence in findings(board):
                out.print(sentence, soft_wrap=not out.is_terminal)
            for alarm in alarms(board):
                out.print(alarm, style="bold red")
    if folder and reported:
        out.print(f"\nReport: {folder / REPORT}", style="bold")
    elif folder:
        show_next("report", folder)


def show_plan(cohorts: list[dict[str, Any]], work: list[dict[str, Any]]) -> None:
    for cohort in cohorts:
        show_cohort(cohort)
        counts = ("patients", "predictions", "repetitions")
        rows = [
            [line["model"], line["evidence"], *(words.count(line[name]) for name in counts)]
            for line in work
            if line["task"] == cohort["task"]
        ]
        _table(["Model", "Evidence", *(name.capitalize() for name in counts)], rows)


def show_next(stage: str, folder: Path) -> None:
    out.print(f"\nNext: harness {stage} out={shlex.quote(str(folder))}")


def show_registry(registry: Registry) -> None:
    for what in ("task", "predictor", "scorer", "source"):
        items = sorted(registry.serving(what), key=lambda item: item.name)
        out.print(f"\n{what.capitalize()}s", style="bold")
        width = max((len(item.name) for item in items), default=0)
        for item in items:
            origin = "" if item.origin == "onco-harness" else f" (from {item.origin})"
            out.print(f"  {item.name:{width}}  {_summary(item)}{origin}")


def _summary(item: Registered) -> str:
    if item.what != "task":
        return inspect.cleandoc(item.value.__doc__ or "").partition("\n")[0]
    try:
        task = read_task(item.value, item.name)
    except InputError as error:
        return f"Broken: {error}"
    return task.title or task.question


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, name in enumerate(header):
        table.add_column(name, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    if not out.is_terminal:
        out.width = 400  # a log has no edge to fold at
    out.print(table, soft_wrap=False)
