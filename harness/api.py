"""The Python API. Each function takes an optional study file, and the study's settings as keywords."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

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

    Keywords are the `scoring` settings, and `baseline`, `seed`, `plugin` and `out`. For a frozen study, `seal` is the
    one that the host reported.
    """
    seal = scoring.pop("seal", None)
    outer: dict[str, Any] = {
        key: scoring.pop(key) for key in ("scoring", "baseline", "seed", "plugin", "out") if key in scoring
    }
    given = merge(outer, {"scoring": scoring}) if scoring else outer
    if labels is None and predictions is None:
        return workflow.score(given, Progress(), seal)
    return workflow.score_files(labels, predictions, given, Progress())


def report(file: str | Path | None = None, /, **study: Any) -> Path:
    """Write the report of a scored folder, and return its path."""
    return workflow.report(gather(file, study), Progress()) / REPORT


def calibrate(**choice: Any) -> dict[str, Any]:
    """Save one model's thresholds from the scored folder `out` in the file `to`, and return what it holds."""
    from .calibrations import saving

    return saving.calibrate(choice).model_dump()


def apply(file: str | Path, /, **settings: Any) -> pl.DataFrame:
    """Give each sample of `data` its set under a saved calibration. The sets are also written `to` a CSV file."""
    from .calibrations import applying

    return applying.apply(file, settings, Progress())


def kit(file: str | Path | None = None, /, *, to: str | Path | None = None, **study: Any) -> Path:
    """Write the development split and its labels for a builder, and return that folder."""
    from .blind import steps

    return steps.kit(gather(file, study), to, Progress())[0]


def freeze(file: str | Path | None = None, /, **study: Any) -> str:
    """Prepare a blind study and fix its rules. Returns the digest to publish."""
    from .blind import steps

    return steps.freeze(gather(file, study), Progress()).digest


def amend(file: str | Path | None = None, /, *, reason: str = "", **study: Any) -> str:
    """Replace a frozen study with this one, on the record. Returns the new digest to publish."""
    from .blind import steps

    return steps.amend(gather(file, study), reason, Progress()).digest


def export(file: str | Path | None = None, /, *, to: str | Path | None = None, **study: Any) -> Path:
    """Write what `predict` needs of a frozen study, and return that folder."""
    from .blind import steps

    return steps.export(gather(file, study), to)


def verify(file: str | Path | None = None, /, *, digest: str | Sequence[str] = (), **study: Any) -> dict[str, Any]:
    """Check a frozen folder against the published digests, or raise an `InputError` that names what was altered.

    Returns the protocol's `digest`, the journal's `seal`, whether it was `scored`, and in words what was `checked`.
    """
    from .blind import steps

    return steps.verify(gather(file, study), [digest] if isinstance(digest, str) else list(digest), Progress())


def release(file: str | Path | None = None, /, *, to: str | Path | None = None, **study: Any) -> Path:
    """Write a report of aggregates only, and return its folder. Takes `alias`, `withdraw`, `hide` and `disclose`."""
    from .blind import steps

    return steps.release(gather(file, study), to, Progress())
