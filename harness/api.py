"""The Python API. Each function takes an optional study file, and the study's settings as keywords.

The functions import their work when they are called, so that each loads only what it needs.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from harness.config.study_file import Settings, gather
from harness.errors import InputError
from harness.garbage import collecting_rarely
from harness.inputs.yaml_files import merge
from harness.pipeline.added_models import folder_to_add_to
from harness.pipeline.locate import full_registry, locate, trusted_registry
from harness.pipeline.ordinary import Pipeline
from harness.progress import Progress
from harness.store.folder import FROZEN, REPORT, RunFolder
from harness.store.results import Results

File = str | Path | None


def pipeline_for(given: Settings, progress: Progress) -> Pipeline:
    """The blind pipeline if the study's folder is frozen, else the ordinary one. The command line uses this too."""
    folder = _frozen_folder(given)
    if folder:
        from harness.blind.pipeline import BlindPipeline

        return BlindPipeline(given, progress, folder)
    folder = folder_to_add_to(given, full_registry)
    if folder:
        from harness.pipeline.adding import AddingPipeline

        return AddingPipeline(given, progress, folder, full_registry)
    return Pipeline(given, progress)


def _frozen_folder(given: Settings) -> RunFolder | None:
    """This is settled before any untrusted plugin file is imported."""
    if not given.get("out") and not any(Path("runs").glob(f"*/{FROZEN}")):
        return None
    try:
        folder = locate({"out": given["out"]} if given.get("out") else given, trusted_registry)
    except InputError:  # the ordinary pipeline will say what is wrong
        return None
    return folder if folder.is_frozen() else None


def _for_notebooks(results: Results) -> Results:
    results.to_html = _notebook_html
    return results


def _notebook_html(results: Results) -> str:
    from harness.stages.report.notebook import notebook_html

    return notebook_html(results)


@collecting_rarely()
def run(file: File = None, /, **study: Any) -> Results:
    """Prepare, predict, score and report. The same call resumes an interrupted run."""
    return _for_notebooks(pipeline_for(gather(file, study), Progress()).run())


def plan(file: File = None, /, **study: Any) -> dict[str, Any]:
    """The `cohorts`, the `work` with its likely cost, and the `spend` so far. Nothing is sent."""
    return pipeline_for(gather(file, study), Progress()).plan()


def prepare(file: File = None, /, **study: Any) -> Path:
    """Write the evidence and the test labels, and return the run folder."""
    return pipeline_for(gather(file, study), Progress()).prepare().folder


@collecting_rarely()
def predict(file: File = None, /, **study: Any) -> Path:
    """Make the predictions that a prepared folder still lacks."""
    return pipeline_for(gather(file, study), Progress()).predict().folder


def score(labels: Any = None, predictions: Any = None, **scoring: Any) -> Results:
    """Score predictions made elsewhere, given as paths or data frames; or with only `out`, a run folder.

    Keywords are the `scoring` settings, and `baseline`, `seed`, `plugin` and `out`. For a frozen study, `seal` is the
    one that the host reported.
    """
    from harness.pipeline.score_files import SETTINGS_FOR_FILES, score_files

    seal = scoring.pop("seal", None)
    given = {key: scoring.pop(key) for key in SETTINGS_FOR_FILES if key in scoring}
    if scoring:
        given = merge(given, {"scoring": scoring})
    if labels is None and predictions is None:
        return _for_notebooks(pipeline_for(given, Progress()).score(seal))
    return _for_notebooks(score_files(labels, predictions, given, Progress()))


def report(file: File = None, /, **study: Any) -> Path:
    """Write the report of a scored folder, and return its path."""
    return pipeline_for(gather(file, study), Progress()).report().folder / REPORT


def compare(*folders: str | Path | Sequence[str | Path], **settings: Any) -> Results:
    """One paired leaderboard from scored run folders on the same patients. With `out`, also write its report.

    The other keywords are `task`, `scoring`, `baseline`, `seed` and `plugin`.
    """
    from harness.comparison.compare import compare_folders

    paths = [path for given in folders for path in ([given] if isinstance(given, str | Path) else given)]
    return _for_notebooks(compare_folders(paths, settings, Progress()))


def calibrate(**choice: Any) -> dict[str, Any]:
    """Save one model's thresholds from the scored folder `out` in the file `to`, and return what it holds."""
    from harness.calibration.calibrate import save_calibration

    return save_calibration(choice).model_dump()


def apply(file: str | Path, /, **settings: Any) -> pl.DataFrame:
    """Give each sample of `data` its set under a saved calibration. The sets are also written `to` a CSV file."""
    from harness.calibration.apply import apply_calibration

    return apply_calibration(file, settings, Progress())


def kit(file: File = None, /, *, to: File = None, **study: Any) -> Path:
    """Write the development patients and their labels for a builder, and return that folder."""
    from harness.blind import commands

    folder, _ = commands.kit(gather(file, study), to, Progress())
    return folder


def freeze(file: File = None, /, **study: Any) -> str:
    """Prepare a blind study and fix its rules. Returns the digest to publish."""
    from harness.blind import commands

    return commands.freeze(gather(file, study), Progress()).digest


def amend(file: File = None, /, *, reason: str = "", **study: Any) -> str:
    """Replace a frozen study with this one, on the record. Returns the new digest to publish."""
    from harness.blind import commands

    return commands.amend(gather(file, study), reason, Progress()).digest


def export(file: File = None, /, *, to: File = None, **study: Any) -> Path:
    """Write what `predict` needs of a frozen study, and return that folder."""
    from harness.blind import commands

    return commands.export(gather(file, study), to)


def verify(file: File = None, /, *, digest: str | Sequence[str] = (), **study: Any) -> dict[str, Any]:
    """Check a frozen folder against the published digests, or raise an `InputError` that names what was altered.

    Returns the protocol's `digest`, the journal's `seal`, whether it was `scored`, and in words what was `checked`.
    """
    from harness.blind import commands

    digests = [digest] if isinstance(digest, str) else list(digest)
    return commands.verify(gather(file, study), digests, Progress())


def release(file: File = None, /, *, to: File = None, **study: Any) -> Path:
    """Write a report of aggregates only, and return its folder. Takes `alias`, `withdraw`, `hide` and `disclose`."""
    from harness.blind import commands

    return commands.release(gather(file, study), to, Progress())
