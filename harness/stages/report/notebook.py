"""What a notebook shows of the results: each verdict, leaderboard and Pareto chart."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.stages.report import words
from harness.stages.report.cautions import caution_sentences
from harness.stages.report.costs import cost_sentences
from harness.stages.report.drawing import draw
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.overview import in_reading_order
from harness.stages.report.pareto import TITLES, pareto
from harness.stages.report.tables import leaderboard
from harness.stages.report.verdict_text import verdict_text
from harness.store.folder import REPORT
from harness.store.results import Results

MAX_LEADERBOARDS = 6


def notebook_html(results: Results) -> str:
    boards = in_reading_order(ShownLeaderboard.all_of(results))
    report = results.out / REPORT if results.out and (results.out / REPORT).exists() else None
    pages = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    sections = [_section(board) for board in boards[:MAX_LEADERBOARDS]]
    page = pages.get_template("notebook.html.jinja")
    return page.render(sections=sections, left_out=len(boards) - len(sections), report=report, words=words)


def _section(board: ShownLeaderboard) -> dict[str, Any]:
    return {
        "board": board,
        "verdict": verdict_text(board),
        "alarms": [*caution_sentences(board), *(record["alarm"] for record in board.records["alarms"])],
        "rows": leaderboard(board),
        "costs": cost_sentences(board),
        "chart": _pareto_chart(board),
    }


def _pareto_chart(board: ShownLeaderboard) -> str | None:
    """As an image's data, which a notebook shows even if it is not trusted."""
    chart = pareto(board, board.leading_measure)
    if not chart:
        return None
    source = f"{board.task['task']} on {words.data_name(board.cohort)}"
    svg = draw(chart, TITLES[board.leading_measure], source, list(board.short_names))
    return base64.b64encode(svg.encode()).decode()
