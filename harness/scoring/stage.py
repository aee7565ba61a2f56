"""Scores every entry with every scorer, and assembles the results."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..calibrations.sets import sets_of
from ..figures import scorer_alarms
from ..folder import CALIBRATION, FORMAT, PREDICTIONS, RESULTS, SETS, RunFolder, write_csv
from ..progress import Progress
from ..protocol import versions
from ..registry import Registry
from ..results import Results
from ..study import Study
from .board import Board
from .contest import Contest
from .estimates import resample
from .metrics import choose_metrics
from .pairs import pairs_of
from .permutations import nulls_of
from .predictions import predictions_of
from .sheet import Record, Sheet
from .spending import frontier, repetition_curves
from .summaries import headline, pooled_contests, together, without_copies
from .tables import LISTS, tables_of


def score_all(
    contests: list[Contest],
    study: Study,
    registry: Registry,
    folder: RunFolder | None,
    progress: Progress,
    extra: Mapping[str, Any] | None = None,
) -> Results:
    """`extra` goes into the results as it is."""
    contests = without_copies(contests)
    lists: dict[str, list[Record]] = defaultdict(list, {name: [] for name in LISTS})
    sheets: list[tuple[Sheet, list[Board]]] = []

    def add(sheet: Sheet, name: str, records: Iterable[Record]) -> None:
        lists[name] += (record | {"simulated": sheet.simulated} for record in records)

    for group in together([*contests, *pooled_contests(contests)], "headline"):
        with progress.step(f"Scoring {', '.join(c.task for c in group)}", study.scoring.bootstrap) as advance:
            boards = [
                Board(c, choose_metrics(c.kind.name, c.ranking, c.scoring, registry), pairs_of(c, study.baseline))
                for c in group
            ]
            curves = [repetition_curves(board) if board.contest in contests else list for board in boards]
            tasks = [(board.contest.labels["subject_id"], board.estimates) for board in boards]
            resample(tasks, study.scoring.bootstrap, study.seed, advance)
            for board, curve in zip(boards, curves, strict=True):
                sheets.append((sheet := board.sheet, [board]))
                if board.contest not in contests:
                    add(sheet, "summaries", [board.contest.record()])
                    continue
                add(sheet, "repetitions", curve())
                add(sheet, "permutations", nulls_of(board))
                for name, record in tables_of(board):
                    add(sheet, name, [record])
            if len(boards) > 1:
                about, sheet = headline(boards)
                sheets.append((sheet, boards))
                add(sheet, "summaries", [about])

    families = [sum(sheet.family(curve=curve) for sheet, _ in sheets) for curve in (False, True)]
    for sheet, boards in sheets:
        add(sheet, "scores", sheet.scores())
        add(sheet, "comparisons", sheet.comparisons(*families))
        add(sheet, "frontier", frontier(sheet, boards))
    lists["cohorts"], lists["tasks"] = [c.cohort for c in contests], [c.record() for c in contests]
    metrics = (metric for _, boards in sheets for metric in boards[0].metrics if metric.views)
    lists["metrics"] = list({metric.name: metric.about() for metric in metrics}.values())

    settings = study.scoring.model_dump() | {"reference": Path(study.scoring.reference).name}
    settings |= {"seed": study.seed, "baseline": study.baseline}
    document = {"format": FORMAT, **lists, "spend": contests[0].spend, "scoring": settings, "packages": versions()}
    document |= extra or {}
    document["alarms"] = scorer_alarms(document, registry)
    predictions = predictions_of(contests)
    if folder:
        folder.discard_results()
        write_csv(predictions, folder / PREDICTIONS)
        if calibrated := [contest for contest in contests if 0 in contest.held]:
            write_csv(predictions_of(calibrated, "calibration"), folder / CALIBRATION)
        if thresholds := lists.get("set_thresholds"):
            write_csv(sets_of(contests, thresholds), folder / SETS)
        folder.write(RESULTS, document)
    return Results(document, predictions, folder.path if folder else None)
