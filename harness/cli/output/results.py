"""Leaderboards and findings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.cli.output.cohorts import show_cohort
from harness.cli.output.console import out, show_next, show_table
from harness.outcomes.labels import MULTI_LABEL, UNKNOWN_CLASS
from harness.stages.report import words
from harness.stages.report.absolute_risk import added_value_sentences, calibration_sentences
from harness.stages.report.cautions import caution_sentences
from harness.stages.report.costs import cost_sentences
from harness.stages.report.findings import findings
from harness.stages.report.gains import gain_findings, gain_table
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.memorisation import memorisation_table
from harness.stages.report.power import power_sentences
from harness.stages.report.tables import Table, leaderboard, other_metrics
from harness.stages.report.trends import learning_findings, repetition_findings
from harness.stages.report.usage import spend_line, usage_table
from harness.stages.report.verdict_text import verdict_text
from harness.store.folder import REPORT
from harness.store.results import Results

_TOO_WIDE = ("Replied as", "Cases read in parts", "Tokens in", "Of them cached", "Tokens out")


def show_scoring(results: Results, *, reported: bool) -> None:
    """The results of a scoring that has just been made, with its receipt in a blind study."""
    show_results(results, results.out, reported=reported)
    if results.out and results.get("assurances"):
        from harness.cli.output.blind import show_receipt

        show_receipt(results.out)


def show_results(results: Mapping[str, Any], folder: Path | None, *, reported: bool) -> None:
    boards = ShownLeaderboard.all_of(results)
    for cohort in results["cohorts"]:
        show_cohort(cohort)
        preparation = words.preparation(cohort)
        if preparation:
            out.print(preparation, style="dim", soft_wrap=not out.is_terminal)
        for board in (board for board in boards if board.cohort is cohort):
            if board.condition:
                out.print(f"\nEvidence: {board.evidence}", style="bold")
            _show_board(board)
    in_headlines = {name for board in boards if board.is_headline for name in board.task["tasks"]}
    for board in boards:
        if board.parts and board.task["task"] not in in_headlines:
            out.print(f"\n{board.title}, on {words.data_name(board.cohort)}", style="bold")
            _show_board(board)
    for line in results.get("assurances", ()):
        said = f"{line['topic']}{'' if line['enforced'] else ' (NOT enforced)'}: {line['statement']}"
        out.print(said, style="dim" if line["enforced"] else "yellow", soft_wrap=not out.is_terminal)
    notice = words.development_notice(results)
    if notice:
        out.print(f"\n{notice}", style="bold yellow", soft_wrap=not out.is_terminal)
    spent = spend_line(results)
    if spent:
        out.print(f"\n{spent}")
    if folder and reported:
        out.print(f"\nReport: {folder / REPORT}", style="bold")
    elif folder:
        show_next("report", folder)


def _show_board(board: ShownLeaderboard) -> None:
    _show(leaderboard(board), without=["Frontier", "Why no score"])
    if board.task.get("horizon_days"):
        out.print(f"The horizon is day {words.days(board.task['horizon_days'] or 0)}.")
    for sentence in [*cost_sentences(board), *findings(board, beside_verdict=True), *power_sentences(board)]:
        out.print(sentence, soft_wrap=not out.is_terminal)
    out.print(str(verdict_text(board)), style="bold", soft_wrap=not out.is_terminal)
    for alarm in [*caution_sentences(board), *(record["alarm"] for record in board.records["alarms"])]:
        out.print(alarm, style="bold red")
    _show(other_metrics(board, ["all", MULTI_LABEL, UNKNOWN_CLASS]))
    _show(usage_table(board), without=_TOO_WIDE)
    _show(gain_table(board))
    _show(memorisation_table(board))
    of_risk = [*calibration_sentences(board), *added_value_sentences(board)]
    for sentence in [*of_risk, *gain_findings(board), *repetition_findings(board), *learning_findings(board)]:
        out.print(sentence, soft_wrap=not out.is_terminal)


def _show(table: Table, without: Sequence[str] = ()) -> None:
    if table:
        header = [name for name in table[0] if name not in without]
        show_table(header, ([row[name] for name in header] for row in table))
