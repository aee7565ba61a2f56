"""Writes `report.html`, one page that needs no network, and its charts as SVG files."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..folder import CHARTS, REPORT, RESULTS, RunFolder, replacing
from ..progress import Progress
from ..registry import Registry
from . import charts, words
from .boards import boards_of, is_clear
from .findings import alarms, findings
from .gains import gain_findings, gain_table
from .usage import spend_line, usage_table


def write_report(folder: RunFolder, registry: Registry, progress: Progress) -> None:
    results = folder.read(RESULTS)
    with progress.step("Writing the report"):
        folder.discard_report()
        sections, stems = [], set()
        for number, board in enumerate(boards_of(results), 1):
            stem = re.sub(r"[^\w+]+", "_", f"{board.task['task'][:60]} {board.evidence[:40]}").lower()
            stems.add(stem := f"{stem}_{number}" if stem in stems else stem)
            drawn = {
                "cost": charts.pareto(board, "cost"),
                "time": charts.pareto(board, "seconds"),
                "differences": charts.differences(board),
                "gains": charts.gains(board),
            }
            for name, svg in drawn.items():
                if svg:
                    _write(folder / CHARTS / f"{stem}-{name}.svg", svg)
            said = {"findings": findings(board), "alarms": alarms(board), "gains": gain_findings(board)}
            sections.append(
                {"board": board, "charts": drawn, "gain_table": gain_table(board), "usage": usage_table(board), **said}
            )

        loader = FileSystemLoader(Path(__file__).parent)
        pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        page = pages.get_template("report.html.jinja")
        _write(
            folder / REPORT,
            page.render(results=results, sections=sections, words=words, is_clear=is_clear, spend=spend_line(results)),
        )


def _write(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
