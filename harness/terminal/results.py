"""Leaderboards and findings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..folder import REPORT
from ..reporting import words
from ..reporting.boards import boards_of
from ..reporting.findings import alarms, findings
from ..reporting.gains import gain_findings, gain_table
from ..reporting.usage import spend_line, usage_table
from .cohorts import show_cohort
from .console import out, show_next, show_table


def show_results(results: Mapping[str, Any], folder: Path | None, *, reported: bool) -> None:
    boards = boards_of(results)
    for cohort in results["cohorts"]:
        show_cohort(cohort)
        if preparation := words.preparation(cohort):
            out.print(preparation, style="dim", soft_wrap=not out.is_terminal)
        for board in (board for board in boards if board.cohort is cohort):
            if board.condition:
                out.print(f"\nEvidence: {board.evidence}", style="bold")
            rows = [
                [
                    row.model,
                    words.score(row.score["value"]),
                    words.interval(row.score["low"], row.score["high"]),
                    words.count(row.execution.get("failed")),
                    board.price_in_words(row),
                    words.seconds(row.seconds),
                ]
                for row in board.rows
            ]
            show_table(
                ["Model", board.metric["label"], "95% interval", "Failed", f"Cost {board.cost_unit[1]}", "Time each"],
                rows,
            )
            for sentence in findings(board):
                out.print(sentence, soft_wrap=not out.is_terminal)
            for alarm in alarms(board):
                out.print(alarm, style="bold red")
            header, calls = usage_table(board, brief=True)
            if calls:
                show_table(header, calls)
            if board.gains:
                show_table(*gain_table(board))
            for sentence in gain_findings(board):
                out.print(sentence, soft_wrap=not out.is_terminal)
    if spent := spend_line(results):
        out.print(f"\n{spent}")
    if folder and reported:
        out.print(f"\nReport: {folder / REPORT}", style="bold")
    elif folder:
        show_next("report", folder)
