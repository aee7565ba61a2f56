"""Writes `report.html`, one page that needs no network, and its charts and tables as files."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..folder import REPORT, RESULTS, RunFolder
from ..progress import Progress
from ..registry import Registry
from ..scorer import Figure
from . import charts, sheets, words
from .boards import Board, Record, boards_of
from .exhibits import Exhibit, Exhibits, write
from .figures import scorer_figures
from .findings import alarms, findings
from .flow import flow_table
from .gains import gain_findings, gain_table
from .usage import spend_line, usage_table

log = logging.getLogger("harness")


@dataclass(frozen=True)
class Section:
    board: Board
    own: dict[str, Exhibit]
    """By name, for the page to place."""
    added: list[Exhibit]
    """The scorers'."""
    faults: list[str]
    findings: list[str]
    gains: list[str]
    alarms: list[str]


def write_report(folder: RunFolder, registry: Registry, progress: Progress) -> None:
    results = folder.read(RESULTS)
    with progress.step("Writing the report"):
        folder.discard_report()
        exhibits = Exhibits(folder)
        sections = [_section(board, results, registry, exhibits) for board in boards_of(results)]
        for fault in dict.fromkeys(fault for section in sections for fault in section.faults):
            log.warning("%s", fault)
        loader = FileSystemLoader(Path(__file__).parent)
        pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        page = pages.get_template("report.html.jinja")
        write(
            folder / REPORT,
            page.render(results=results, sections=sections, words=words, spend=spend_line(results)).encode(),
        )


def _section(board: Board, results: Record, registry: Registry, exhibits: Exhibits) -> Section:
    add = partial(exhibits.add, board)
    own = {figure.name: add(figure) for figure in _own_figures(board) if figure.chart or figure.table}
    added, faults = scorer_figures(board, registry, add)
    raised = [*alarms(board), *(exhibit.figure.alarm for exhibit in added if exhibit.figure.alarm)]
    # A released report lacks the scorers' tables on purpose.
    faults = [] if results.get("released") else faults
    return Section(board, own, added, faults, findings(board), gain_findings(board), raised)


def _own_figures(board: Board) -> list[Figure]:
    return [
        Figure("leaderboard", "Leaderboard", table=sheets.leaderboard(board)),
        Figure("cost", "Score against cost", chart=charts.pareto(board, "cost")),
        Figure("time", "Score against time", chart=charts.pareto(board, "seconds")),
        Figure("usage", "Model calls", table=usage_table(board)),
        Figure("execution", "Cost in full", table=sheets.execution(board)),
        Figure("differences", "Paired differences", chart=charts.differences(board), table=sheets.comparisons(board)),
        Figure("gains", "Gain from adding evidence", chart=charts.gains(board), table=gain_table(board)),
        Figure("groups", "Patients who are scored apart", table=sheets.other_groups(board)),
        Figure("failures", "Failures", table=sheets.failures(board)),
        Figure("scores", "Every metric, in each view of failure", table=sheets.scores(board)),
        Figure("flow", "Cohort flow", table=flow_table(board)),
    ]
