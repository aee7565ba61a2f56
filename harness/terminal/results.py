"""Leaderboards and findings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..folder import REPORT
from ..reporting import words
from ..reporting.boards import Board, boards_of
from ..reporting.findings import alarms, findings
from ..reporting.gains import gain_findings, gain_table
from ..reporting.sheets import APART, Table, leaderboard, other_metrics
from ..reporting.trends import learning_findings, repetition_findings
from ..reporting.usage import spend_line, usage_table
from ..reporting.verdicts import verdict
from .cohorts import show_cohort
from .console import out, show_next, show_table

_TOO_WIDE = ("Replied as", "Cases read in parts", "Tokens in", "Of them cached", "Tokens out")


def show_results(results: Mapping[str, Any], folder: Path | None, *, reported: bool) -> None:
    boards = boards_of(results)
    for cohort in results["cohorts"]:
        show_cohort(cohort)
        if preparation := words.preparation(cohort):
            out.print(preparation, style="dim", soft_wrap=not out.is_terminal)
        for board in (board for board in boards if board.cohort is cohort):
            if board.condition:
                out.print(f"\nEvidence: {board.evidence}", style="bold")
            _show_board(board)
    for board in boards:
        if board.is_headline:
            out.print(f"\n{board.title}, on {words.data_name(board.cohort)}", style="bold")
            _show_board(board)
    for line in results.get("assurances", ()):
        said = f"{line['topic']}{'' if line['enforced'] else ' (NOT enforced)'}: {line['statement']}"
        out.print(said, style="dim" if line["enforced"] else "yellow", soft_wrap=not out.is_terminal)
    if spent := spend_line(results):
        out.print(f"\n{spent}")
    if folder and reported:
        out.print(f"\nReport: {folder / REPORT}", style="bold")
    elif folder:
        show_next("report", folder)


def _show_board(board: Board) -> None:
    _show(leaderboard(board), without=["Frontier", "Why no score"])
    for sentence in findings(board):
        out.print(sentence, soft_wrap=not out.is_terminal)
    out.print(str(verdict(board)), style="bold", soft_wrap=not out.is_terminal)
    for alarm in [*alarms(board), *(record["alarm"] for record in board.records["alarms"])]:
        out.print(alarm, style="bold red")
    _show(other_metrics(board, ["all", *APART]))
    _show(usage_table(board), without=_TOO_WIDE)
    _show(gain_table(board))
    for sentence in [*gain_findings(board), *repetition_findings(board), *learning_findings(board)]:
        out.print(sentence, soft_wrap=not out.is_terminal)


def _show(table: Table, without: Sequence[str] = ()) -> None:
    if table:
        header = [name for name in table[0] if name not in without]
        show_table(header, ([row[name] for name in header] for row in table))
