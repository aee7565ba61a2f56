"""Writes `report.html`, one page that needs no network, and its charts and tables as files."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.plugin.registry import Registry
from harness.plugin.scorer import Figure
from harness.plugin.scorer_figures import scorer_figures
from harness.progress import Progress
from harness.stages.report import curves, forest_plots, tables, words
from harness.stages.report.absolute_risk import added_value_table, risk_table
from harness.stages.report.cautions import caution_sentences
from harness.stages.report.characteristics import characteristics_table
from harness.stages.report.cohort_flow import flow_table
from harness.stages.report.gains import gain_table
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.memorisation import memorisation
from harness.stages.report.models import ShownModel, coefficients_table
from harness.stages.report.overview import Overview, Section, in_reading_order
from harness.stages.report.paper import checklists, methods_text
from harness.stages.report.pareto import TITLES, pareto
from harness.stages.report.saved_figures import FigureFiles, write_file
from harness.stages.report.study_facts import StudyFacts
from harness.stages.report.subgroups import subgroups
from harness.stages.report.table_files import paragraphs_as_markdown
from harness.stages.report.usage import spend_line, usage_table
from harness.store.folder import REPORT, RunFolder
from harness.store.records.fields import Record

log = logging.getLogger("harness")

BOARDS_PER_DRAWER = 4
"""With fewer leaderboards, starting another process to draw their charts saves too little."""
MAX_DRAWERS = 3
"""More would draw faster than the PDF files are written."""

_PAGES = Environment(
    loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def write_report(results: Record, folder: RunFolder, registry: Registry, progress: Progress) -> None:
    """`results` must hold the decisions that `score` makes."""
    with progress.step("Writing the report"):
        folder.discard_report()
        boards = in_reading_order(ShownLeaderboard.all_of(results))
        with _drawers(len(boards)) as drawers:
            files = FigureFiles(folder, drawers)
            own = [_start_drawing(board, registry, files) for board in boards]
            page = _PAGES.get_template("report.html.jinja")
            sections = [
                _section(number, board, figures, results, registry, files)
                for number, (board, figures) in enumerate(zip(boards, own, strict=True), 1)
            ]
        for fault in dict.fromkeys(fault for section in sections for fault in section.faults):
            log.warning("%s", fault)
        overview = Overview(sections)
        for_paper = _for_paper(StudyFacts(results, overview, folder), files)
        text = page.render(
            results=results,
            overview=overview,
            models=ShownModel.all_of(results),
            words=words,
            spend=spend_line(results),
            **for_paper,
        )
        write_file(folder / REPORT, text.encode())


@contextmanager
def _drawers(boards: int) -> Iterator[Executor]:
    """Threads that each wait on a process that draws charts."""
    pool = ThreadPoolExecutor(min(1 + boards // BOARDS_PER_DRAWER, os.cpu_count() or 1, MAX_DRAWERS))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _start_drawing(board: ShownLeaderboard, registry: Registry, files: FigureFiles) -> list[Figure]:
    """Returns the report's own figures. A scorer's fault is met again, and reported, when its figures are added."""
    own = [figure for figure in _own_figures(board) if figure.chart or figure.table]
    for figure in own:
        files.draw_ahead(board, figure)
    if not board.parts:
        scorer_figures(board.task["kind"], board.records, registry, partial(files.draw_ahead, board))
    return own


def _for_paper(facts: StudyFacts, files: FigureFiles) -> dict[str, object]:
    """The Methods text and the checklists, which are saved as files too."""
    methods = methods_text(facts)
    files.add_text("methods", paragraphs_as_markdown("Methods", methods))
    saved = [
        (
            checklist,
            files.add_for_study(Figure(checklist.name, checklist.title, table=checklist.table), checklist.source),
        )
        for checklist in checklists(facts)
    ]
    return {"methods": methods, "checklists": saved}


def _section(
    number: int, board: ShownLeaderboard, figures: list[Figure], results: Record, registry: Registry, files: FigureFiles
) -> Section:
    add = partial(files.add, board)
    own = {figure.name: add(figure) for figure in figures}
    added, faults = ([], []) if board.parts else scorer_figures(board.task["kind"], board.records, registry, add)
    # Those recorded at scoring hold even if a figure cannot be drawn now.
    scorers_alarms = [
        *(record["alarm"] for record in board.records["alarms"]),
        *(saved.figure.alarm for saved in added),
    ]
    raised = [*caution_sentences(board), *dict.fromkeys(map(str, filter(None, scorers_alarms)))]
    # A released report lacks the scorers' tables on purpose.
    faults = [] if results.get("released") else faults
    return Section(f"board-{number}", board, own, added, faults, raised)


def _own_figures(board: ShownLeaderboard) -> list[Figure]:
    return [
        Figure("leaderboard", "Leaderboard", table=tables.leaderboard(board)),
        Figure("metrics", "Other metrics", table=tables.other_metrics(board)),
        Figure("parts", "Beside the tasks that it covers", table=tables.beside_parts(board)),
        Figure("frontier", "Share of the resamples in which each model leads", table=tables.chances(board)),
        Figure("cost", TITLES["cost"], chart=pareto(board, "cost")),
        Figure("time", TITLES["seconds"], chart=pareto(board, "seconds")),
        Figure("usage", "Model calls", table=usage_table(board)),
        Figure("timing", "Model time and whole-workflow time", table=tables.timing(board)),
        Figure("execution", "Cost in full", table=tables.execution(board)),
        Figure(
            "differences", "Paired differences", chart=forest_plots.differences(board), table=tables.comparisons(board)
        ),
        Figure("gains", "Gain from adding evidence", chart=forest_plots.gains(board), table=gain_table(board)),
        Figure("added-value", "What each model adds to the baseline", table=added_value_table(board)),
        Figure("risk", "Scores of absolute risk", table=risk_table(board)),
        curves.repetitions(board),
        curves.learning(board),
        curves.learning_differences(board),
        subgroups(board),
        memorisation(board),
        Figure("groups", "Patients who are scored apart", table=tables.other_groups(board)),
        Figure("coefficients", "The largest coefficients", table=coefficients_table(board)),
        Figure("failures", "Failures", table=None if board.parts else tables.failures(board)),
        Figure("scores", "Every metric, in each view of failure", table=tables.scores(board)),
        Figure("patients", "Who the patients are", table=characteristics_table(board)),
        Figure("flow", "Cohort flow", table=None if board.parts else flow_table(board)),
    ]
