"""`harness calibrate`: takes one model's thresholds out of a scored run."""

import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import polars as pl

from harness.calibration.development import Development, attached_to
from harness.calibration.file import STUDY_KEYS, Calibration, write_calibration
from harness.config.study import Share
from harness.errors import InputError
from harness.inputs.settings import Options, validate
from harness.outcomes.class_scores import SCORE_PREFIX
from harness.store.evidence import TaskEvidence
from harness.store.folder import CALIBRATION, EVIDENCE, JOURNAL, PROTOCOL, RESULTS, RunFolder
from harness.store.folder_errors import lock_folder
from harness.store.journal import Journal
from harness.store.partial_alarm import has_partial_alarm
from harness.store.protocol import read_saved_study

Fields = dict[str, Any]
_TASK_KEYS = {"name", "title", "question", "population", "landmark", "outcome", "evidence", "horizon_days", "ranking"}
"""The parts of a task that say what a model is shown and asked."""


class CalibrateSettings(Options):
    """Each of `task`, `model`, `evidence` and `alpha` is needed only if the run has several."""

    out: Path
    to: Path
    task: str | None = None
    model: str | None = None
    evidence: str | None = None
    alpha: Share | None = None
    rule: str = "overall"
    subjects: Literal["calibration", "all"] | None = None
    """With `all`, the test subjects calibrate too. That is the default after cross-validation."""


def save_calibration(given: Mapping[str, Any]) -> Calibration:
    if not {"out", "to"} <= {key.lower() for key in given}:
        raise InputError("give the run folder and the file to write, as in out=runs/NAME to=calibration.json")
    choice = validate(CalibrateSettings, given, "")
    folder = RunFolder(choice.out.expanduser())
    to = choice.to.expanduser()
    folder.read(PROTOCOL)
    with lock_folder(folder):
        calibration = _from_run(folder, choice, to)
    write_calibration(calibration, to)
    calibration.warn()
    return calibration


def _from_run(folder: RunFolder, choice: CalibrateSettings, to: Path) -> Calibration:
    results = folder.read(RESULTS)
    protocol = folder.read(PROTOCOL)
    if has_partial_alarm(results):
        raise InputError(f"{folder.path} was scored before its run had ended; finish the run, and calibrate then")
    records = results.get("set_thresholds")
    tags = dict[str, Any]()
    if not records:
        raise InputError(f"{folder.path} has no thresholds; run a class task with an alpha and a development split")
    for name in ("task", "model", "evidence", "alpha", "rule"):
        tags[name] = _choose(name, getattr(choice, name), records, folder)
        records = _matching(records, tags)
    with closing(Journal(folder / JOURNAL)) as journal:
        (entry,) = _matching(journal.manifest()["entries"], tags)
    folded = records[0]["fold"] is not None
    if folded and (entry["fitted"] or choice.subjects == "calibration"):
        raise InputError(
            f"{folder.path} was cross-validated, so {tags['model']} has a calibration for each fold; "
            "run it with one split, as in split.development=0.7"
        )
    if folded or choice.subjects == "all":
        records = _matching(results["pooled_set_thresholds"], tags)

    study, _, tasks = read_saved_study(folder, {})
    task = next(task for task in tasks if task.name == tags["task"])
    spec = next(spec for spec in study.model or task.models if spec.label == tags["model"])
    (identity,) = _matching(protocol["models"], tags)
    # Scores that are read from a file do not depend on the version of the code that reads them.
    left_out = {"task", "model", "rates", *([] if entry["measured"] or entry["fitted"] else ["source"])}
    evidence = TaskEvidence(folder / EVIDENCE / task.name)
    attached = None if entry["fitted"] else attached_to(evidence, spec)
    return Calibration(
        alpha=tags["alpha"],
        rule=tags["rule"],
        thresholds={record["class"]: record["threshold"] for record in records},
        subjects=records[0]["subjects"],
        cautions=[record["text"] for record in _matching(results.get("set_cautions", []), tags)],
        model=spec.label,
        identity={key: value for key, value in identity.items() if key not in left_out},
        development=Development(evidence, tags["evidence"], spec).digest if entry["fitted"] else None,
        run=os.path.relpath(folder.path.resolve(), to.resolve().parent)
        if entry["fitted"] or spec.options or study.plugin
        else None,
        unscored=_unscored(folder, tags, evidence.classes),
        columns=[] if attached is None else attached.drop("case_id").columns,
        task=task.model_dump(mode="json", include=_TASK_KEYS),
        study=study.model_dump(mode="json", include=set(STUDY_KEYS)) | {"evidence": [tags["evidence"]]},
        packages=protocol["packages"],
    )


def _choose(name: str, wanted: object, records: list[Fields], folder: RunFolder) -> Any:
    values = list(dict.fromkeys(record[name] for record in records))
    if wanted in values or (wanted is None and len(values) == 1):
        return values[0] if wanted is None else wanted
    lacks = "several thresholds" if wanted is None else f"no thresholds for {name}={wanted}"
    raise InputError(f"{folder.path} has {lacks}; give " + " or ".join(f"{name}={value}" for value in values))


def _matching(records: list[Fields], tags: Fields) -> list[Fields]:
    """The records that agree with each of the tags that they have."""
    return [record for record in records if all(record.get(name, value) == value for name, value in tags.items())]


def _unscored(folder: RunFolder, tags: Fields, classes: tuple[str, ...]) -> list[str]:
    rows = pl.scan_csv(folder / CALIBRATION, infer_schema=False, glob=False)
    rows = rows.filter(**{name: tags[name] for name in ("task", "model", "evidence")})
    highest = rows.select(pl.col([SCORE_PREFIX + name for name in classes]).cast(pl.Float64).max()).collect()
    return [name for name in classes if highest[SCORE_PREFIX + name][0] == 0]
