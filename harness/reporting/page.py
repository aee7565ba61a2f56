"""Writes `report.html`, one page that needs no network, and its charts and tables as files."""

import logging
from functools import partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..figures import scorer_figures
from ..folder import REPORT, RESULTS, RunFolder
from ..progress import Progress
from ..registry import Registry
from ..scorer import Figure
from . import charts, curves, sheets, words
from .boards import Board, Record, boards_of
from .exhibits import Exhibits, write
from .findings import alarms
from .flow import flow_table
from .gains import gain_table
from .overview import Overview, Section, in_reading_order
from .pareto import pareto
from .subgroups import subgroups
from .usage import spend_line, usage_table

log = logging.getLogger("harness")


def write_report(folder: RunFolder, registry: Registry, progress: Progress) -> None:
    results = folder.read(RESULTS)
    with progress.step("Writing the report"):
        folder.discard_report()
        exhibits = Exhibits(folder)
        boards = in_reading_order(boards_of(results))
        sections = [_section(number, board, results, registry, exhibits) for number, board in enumerate(boards, 1)]
        for fault in dict.fromkeys(fault for section in sections for fault in section.faults):
            log.warning("%s", fault)
        loader = FileSystemLoader(Path(__file__).parent)
        pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        page = pages.get_template("report.html.jinja")
        text = page.render(results=results, overview=Overview(sections), words=words, spend=spend_line(results))
        write(folder / REPORT, text.encode())


def _section(number: int, board: Board, results: Record, registry: Registry, exhibits: Exhibits) -> Section:
    add = partial(exhibits.add, board)
    own = {figure.name: add(figure) for figure in _own_figures(board) if figure.chart or figure.table}
    added, faults = ([], []) if board.parts else scorer_figures(board.task["kind"], board.records, registry, add)
    # Those recorded at scoring hold even if a figure cannot be drawn now.
    theirs = [*(record["alarm"] for record in board.records["alarms"]), *(exhibit.figure.alarm for exhibit in added)]
    raised = [*alarms(board), *dict.fromkeys(map(str, filter(None, theirs)))]
    # A released report lacks the scorers' tables on purpose.
    faults = [] if results.get("released") else faults
    return Section(f"board-{number}", board, own, added, faults, raised)


def _own_figures(board: Board) -> list[Figure]:
    return [
        Figure("leaderboard", "Leaderboard", table=sheets.leaderboard(board)),
        Figure("metrics", "Other metrics", table=sheets.other_metrics(board)),
        Figure("parts", "Beside the tasks that it covers", table=sheets.beside_parts(board)),
        Figure("frontier", "Share of the resamples in which each model leads", table=sheets.chances(board)),
        Figure("cost", "Score against cost", chart=pareto(board, "cost")),
        Figure("time", "Score against time", chart=pareto(board, "seconds")),
        Figure("usage", "Model calls", table=usage_table(board)),
        Figure("timing", "Model time and whole-workflow time", table=sheets.timing(board)),
        Figure("execution", "Cost in full", table=sheets.execution(board)),
        Figure("differences", "Paired differences", chart=charts.differences(board), table=sheets.comparisons(board)),
        Figure("gains", "Gain from adding evidence", chart=charts.gains(board), table=gain_table(board)),
        curves.repetitions(board),
        curves.learning(board),
        curves.learning_differences(board),
        subgroups(board),
        Figure("groups", "Patients who are scored apart", table=sheets.other_groups(board)),
        Figure("failures", "Failures", table=None if board.parts else sheets.failures(board)),
        Figure("scores", "Every metric, in each view of failure", table=sheets.scores(board)),
        Figure("flow", "Cohort flow", table=None if board.parts else flow_table(board)),
    ]
