"""The Python API. Each function takes an optional study file, and the study's settings as keywords."""

from pathlib import Path
from typing import Any

from . import workflow
from .folder import REPORT
from .inputs.yaml_files import merge
from .progress import Progress
from .results import Results
from .study import gather


def run(file: str | Path | None = None, /, **study: Any) -> Results:
    """Prepare, predict, score and report. The same call resumes an interrupted run."""
    return workflow.run(gather(file, study), Progress())


def plan(file: str | Path | None = None, /, **study: Any) -> dict[str, Any]:
    """The `cohorts`, the `work` with its likely cost, and the `spend` so far. Nothing is sent."""
    return workflow.plan(gather(file, study), Progress())


def prepare(file: str | Path | None = None, /, **study: Any) -> Path:
    """Write the evidence and the answers, and return the run folder."""
    return workflow.prepare(gather(file, study), Progress())[0]


def predict(file: str | Path | None = None, /, **study: Any) -> Path:
    """Make the predictions that a prepared folder still lacks."""
    return workflow.predict(gather(file, study), Progress())


def score(labels: Any = None, predictions: Any = None, **scoring: Any) -> Results:
    """Score predictions made elsewhere, given as paths or data frames; or with only `out`, a run folder.

    Keywords are the `scoring` settings, and `baseline`, `seed`, `plugin` and `out`.
    """
    outer: dict[str, Any] = {
        key: scoring.pop(key) for key in ("scoring", "baseline", "seed", "plugin", "out") if key in scoring
    }
    given = merge(outer, {"scoring": scoring}) if scoring else outer
    if labels is None and predictions is None:
        return workflow.score(given, Progress())
    return workflow.score_files(labels, predictions, given, Progress())


def report(file: str | Path | None = None, /, **study: Any) -> Path:
    """Write the report of a scored folder, and return its path."""
    return workflow.report(gather(file, study), Progress()) / REPORT
