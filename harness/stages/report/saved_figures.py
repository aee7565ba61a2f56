"""Saves each figure's chart and table as files, and gives the page its copy."""

import re
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path

import vl_convert

from harness.files import write_csv, writing_atomically
from harness.plugin.scorer import Figure
from harness.stages.report import words
from harness.stages.report.drawing import render, styled, with_own_ids
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.table_files import as_markdown, for_spreadsheet
from harness.store.folder import CHARTS, TABLES, WRITTEN, RunFolder

MAX_ROWS = 250
"""Of one table, on the page. Its files have them all."""
MAX_BYTES = 4_000_000
"""Of charts and tables on the page. Later ones are only linked."""

_PARTIAL = "PARTIAL (the run has not ended)"
_NUMERIC = re.compile(r"[-+−–<>≥≤$]*\s*(\$?\d[^:]{0,30})?|none|unknown|not shown")


@dataclass(frozen=True)
class SavedFigure:
    """A figure as the page shows it, and the name of its files."""

    figure: Figure
    stem: str
    """The name of its files."""
    svg: str
    header: list[str]
    rows: list[list[str]]
    rows_left_out: int

    @property
    def wide(self) -> bool:
        """Whether the chart would be unreadable if it shrank to fit a phone."""
        width = re.search(r' width="(\d+)', self.svg)
        return bool(width and int(width[1]) > 520)

    @property
    def numeric(self) -> list[bool]:
        return [all(_NUMERIC.fullmatch(row[at]) for row in self.rows) for at in range(len(self.header))]


class FigureFiles:
    def __init__(self, folder: RunFolder, drawers: Executor) -> None:
        self._folder = folder
        self._drawers = drawers
        self._drawings: dict[str, Future[str]] = {}
        self._stems: set[str] = set()
        self._bytes_left = MAX_BYTES

    def draw_ahead(self, board: ShownLeaderboard, figure: Figure) -> None:
        """Start on the chart of a figure that will be added."""
        if figure.chart:
            self._drawing(styled(figure.chart, figure.title, _source(board), list(board.short_names)))

    def add(self, board: ShownLeaderboard, figure: Figure) -> SavedFigure:
        stem = self._stem(board, figure.name)
        return self._save(figure, stem, _source(board), list(board.short_names), _marks(board))

    def add_for_study(self, figure: Figure, source: str) -> SavedFigure:
        """A table of the whole study. Its files take its name alone."""
        return self._save(figure, figure.name, source, [], {})

    def add_text(self, name: str, markdown: str) -> None:
        write_file(self._list_file(TABLES, f"{name}.md"), markdown.encode())

    def _save(self, figure: Figure, stem: str, source: str, models: list[str], marks: dict[str, str]) -> SavedFigure:
        svg = ""
        if figure.chart:
            svg = self._drawing(styled(figure.chart, figure.title, source, models)).result()
            write_file(self._list_file(CHARTS, f"{stem}.svg"), svg.encode())
            write_file(self._list_file(CHARTS, f"{stem}.pdf"), vl_convert.svg_to_pdf(svg))
        names = list(dict.fromkeys(name for row in figure.table or () for name in row))
        header = list(map(str, names))
        rows = [["" if row.get(name) is None else str(row[name]) for name in names] for row in figure.table or ()]
        if header:
            write_csv(for_spreadsheet(header, rows, marks), self._list_file(TABLES, f"{stem}.csv"))
            write_file(
                self._list_file(TABLES, f"{stem}.md"), as_markdown(f"{figure.title}: {source}", header, rows).encode()
            )

        shown = rows[:MAX_ROWS]
        size = len(svg) + sum(len(cell) + 24 for row in shown for cell in row)
        if size > self._bytes_left and figure.name != "leaderboard":
            return SavedFigure(figure, stem, "", header, [], len(rows))
        self._bytes_left -= size
        return SavedFigure(
            figure, stem, with_own_ids(svg, f"c{len(self._stems)}"), header, shown, len(rows) - len(shown)
        )

    def _drawing(self, spec: str) -> Future[str]:
        if spec not in self._drawings:
            self._drawings[spec] = self._drawers.submit(render, spec)
        return self._drawings[spec]

    def _list_file(self, directory: str, name: str) -> Path:
        """List a file before it is written, so that the next report removes it, and nothing of the user's."""
        (self._folder / CHARTS).mkdir(exist_ok=True)
        with (self._folder / WRITTEN).open("a") as written:
            written.write(f"{directory}/{name}\n")
        return self._folder / directory / name

    def _stem(self, board: ShownLeaderboard, name: str) -> str:
        parts = f"{board.task['task'][:60]} {board.evidence[:40]}", name[:60]
        stem = "-".join(re.sub(r"[^a-z0-9_+-]+", "_", part.lower()) for part in parts)
        if stem in self._stems:
            stem = f"{stem}_{len(self._stems)}"
        self._stems.add(stem)
        return stem


def _source(board: ShownLeaderboard) -> str:
    condition = board.condition and f" (evidence: {board.condition})"
    partial = f", {_PARTIAL}" if board.is_partial else ""
    return f"{board.task['task']}{condition} on {words.data_name(board.cohort)}{partial}"


def _marks(board: ShownLeaderboard) -> dict[str, str]:
    """The columns that say in a CSV file what the title says in the others."""
    marks = {"Kind of data": "SIMULATED"} if board.cohort["simulated"] else {}
    return marks | ({"Run": _PARTIAL} if board.is_partial else {})


def write_file(path: Path, content: bytes) -> None:
    with writing_atomically(path) as draft:
        draft.write_bytes(content)
