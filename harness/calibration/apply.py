"""`harness apply`: prepares and predicts new samples as a run does, and gives each its set."""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

from harness.calibration.development import Development, attached_to
from harness.calibration.file import Calibration, read_calibration
from harness.config.plugin_specs import ModelSpec
from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError, unknown_name
from harness.files import write_csv
from harness.inputs.events import OPTIONAL, REQUIRED
from harness.inputs.settings import Options, validate
from harness.plugin.models import Model, resolve_model
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.stages.predict.stage import predict_all
from harness.stages.predict.workload import list_workloads
from harness.stages.prepare.audit import refuse_outcome_copies
from harness.stages.prepare.codes import Codes
from harness.stages.prepare.cohort import Cohort, build_cohort
from harness.stages.prepare.data import Data, load_data
from harness.stages.prepare.stage import write_cohorts
from harness.stages.score.prediction_sets import combined, set_columns
from harness.store.answer_key import AnswerKey
from harness.store.evidence import TaskEvidence
from harness.store.folder import APPLIED, EVIDENCE, JOURNAL, PROTOCOL, RESULTS, RunFolder
from harness.store.journal import Journal
from harness.store.protocol import read_saved_study, versions
from harness.store.rollback import changing
from harness.store.upgrades import as_calibrated, earlier_identities

log = logging.getLogger("harness")

"""Marks a folder as one that `harness apply` may write over."""
EXCLUDED = "excluded"
_FIRST_COLUMNS = ("subject_id", "status", "set", "size")
_STUDY_KEYS = ("data", "model", "plugin", "out", "budget", "retries", "timeout", "concurrency", "deidentified", "mask")
_PARTS = {"use": "name", "source": "code"}


class ApplySettings(Options):
    to: Path
    run: Path | None = None
    """The calibrated run's folder, if it has moved."""
    extra_classes: Literal["refuse", "ignore"] = "refuse"
    """What to do if the data score classes that were not calibrated."""


def apply_calibration(file: str | Path, given: Mapping[str, Any], progress: Progress) -> pl.DataFrame:
    """Write the sets, and return them: a row per sample."""
    file = Path(file).expanduser()
    calibration = read_calibration(file)
    (choice, settings) = _settings(given)
    to = choice.to.expanduser()
    task = _task(calibration, file)
    _check_replaceable(to)
    origin = _calibrated_run(calibration, file, choice)
    spec, plugins = _model_and_plugins_of(calibration, origin)
    inherited = {"model": {"use": calibration.identity["use"]}, "out": Path("runs", f"apply-{to.stem}")}
    if origin and spec and not origin.is_frozen():  # a blind study's plugins are not trusted unasked
        inherited |= {"model": spec, "plugin": plugins}
    study = validate(Study, calibration.study | inherited | settings, "")
    registry = Registry(study.plugin)
    model = _same_model(calibration, task, study, registry, file)
    study = study.model_copy(update={"model": [model.spec]})
    if origin and spec and "model" not in settings:
        study = study.model_copy(update={"model": [_without_its_file(model, origin, task)]})
    development = _development(calibration, task, study, origin, spec) if calibration.development else None

    with progress.step(f"Preparing {task.name}"):
        data = load_data(study.data, registry)
        if not (development or model.predictor.measured(model.options)):
            _check_classes(calibration, data, choice)
        cohort = refuse_outcome_copies(build_cohort(task, _unlabelled(data, task), study), study)
    with changing(_apply_folder(study), prepares=True) as folder:
        folder.write(APPLIED, {"calibration": calibration.model_dump()})
        write_cohorts([cohort], study, registry, folder, progress)
        evidence = TaskEvidence(folder / EVIDENCE / task.name)
        _check_columns(calibration, attached_to(evidence, study.model[0]))
        if development:
            development.join(evidence, study.model[0], cohort)
        predict_all(study, [task], registry, folder, progress)
        sets = _sets(calibration, cohort, study, registry, folder)
    try:
        write_csv(sets, to)
    except OSError as error:
        raise InputError(f"to: {to} cannot be written: {error.strerror}") from None
    calibration.warn()
    return sets


def _settings(given: Mapping[str, Any]) -> tuple[ApplySettings, dict[str, Any]]:
    given = {key.lower(): value for key, value in given.items() if value is not None}
    for key in sorted(set(given) - {*_STUDY_KEYS, *ApplySettings.model_fields}):
        if key in (*Study.model_fields, "alpha", "rule"):
            raise InputError(f"{key} is fixed by the calibration; leave it out")
        raise InputError(unknown_name("key", key, [*_STUDY_KEYS, *ApplySettings.model_fields]))
    if "to" not in given or "data" not in given or validate(Study, {"data": given["data"]}, "").data.use is None:
        raise InputError("give the new samples and the file to write, as in data=new.csv to=sets.csv")
    own = {key: given.pop(key) for key in ApplySettings.model_fields if key in given}
    return validate(ApplySettings, own, ""), given


def _calibrated_run(calibration: Calibration, file: Path, choice: ApplySettings) -> RunFolder | None:
    if choice.run:
        return RunFolder(choice.run.expanduser())
    if calibration.run and (file.parent / calibration.run / PROTOCOL).exists():
        return RunFolder(file.parent / calibration.run)
    return None


def _task(calibration: Calibration, file: Path) -> Task:
    """The calibrated task, with its classes fixed and every subject tested."""
    task = validate(Task, calibration.task | {"split": {"development": 0}}, f"{file}: task")
    outcome = task.outcome.model_dump() | {"classes": list(calibration.thresholds), "unknown": "keep"}
    return validate(Task, task.model_dump() | {"outcome": outcome}, f"{file}: task")


def _model_and_plugins_of(calibration: Calibration, origin: RunFolder | None) -> tuple[ModelSpec | None, list[Path]]:
    """The model as the run gave it, and the run's plugin files."""
    if origin is None:
        return None, []
    study, _, tasks = read_saved_study(origin, {})
    specs = study.model or [spec for task in tasks if task.name == calibration.task["name"] for spec in task.models]
    return next((spec for spec in specs if spec.label == calibration.model), None), study.plugin


def _same_model(calibration: Calibration, task: Task, study: Study, registry: Registry, file: Path) -> Model:
    if len(study.model) != 1:
        raise InputError(f"model: a calibration holds for one model, here {calibration.model}")
    model = resolve_model(study.model[0], task.outcome.kind, registry)
    model = resolve_model(as_calibrated(model, calibration.identity), task.outcome.kind, registry)
    parts = ("use", "options", *calibration.identity)
    differences = [
        [part for part in parts if identity.get(part) != calibration.identity.get(part)]
        for identity in (model.identity, *earlier_identities(model))
    ]
    if all(differences):
        part = min(differences, key=len)[0]
        raise InputError(
            f"{file} holds only for {calibration.model} as it was calibrated, and {model.spec.label} differs in "
            f"its {_PARTS.get(part, part)}; give that model= as the study did, or run the study and calibrate again"
        )
    return model


def _without_its_file(model: Model, origin: RunFolder, task: Task) -> ModelSpec:
    """The model without the option that names its file, in which a new sample might find a study sample's row."""
    if attached_to(TaskEvidence(origin / EVIDENCE / task.name), model.spec) is None:
        return model.spec
    files = {name for name, field in model.predictor.Options.model_fields.items() if field.exclude}
    return ModelSpec(**{key: value for key, value in model.spec.model_dump().items() if key.lower() not in files})


def _development(
    calibration: Calibration, task: Task, study: Study, origin: RunFolder | None, spec: ModelSpec | None
) -> Development:
    if origin is None:
        raise InputError(f"{calibration.model} is fitted on its run's development samples; give run=THAT_FOLDER")
    evidence = TaskEvidence(origin / EVIDENCE / task.name)
    condition = study.evidence[0]
    prepared = evidence.path.is_dir() and condition in origin.read(PROTOCOL)["study"]["evidence"]
    development = Development(evidence, condition, spec) if spec and prepared else None
    if development is None or development.digest != calibration.development:
        raise InputError(f"{origin.path} does not hold the samples that {calibration.model} was fitted on")
    changed = [name for name, version in versions().items() if calibration.packages.get(name) != version]
    if changed:
        log.warning("%s is fitted again under another version of %s.", calibration.model, ", ".join(changed))
    return development


def _check_classes(calibration: Calibration, data: Data, choice: ApplySettings) -> None:
    """For scores that come with the data: only their classes can show that the calibrated tool made them."""
    given = data.dataset.classes
    known = calibration.thresholds
    absent = [name for name in known if name not in (*given, *calibration.unscored)]
    if given and absent:
        raise InputError(f"{data.name} has no scores for {', '.join(absent)}, which the calibration has")
    extra = [name for name in given if name not in known]
    if extra and choice.extra_classes == "refuse":
        raise InputError(
            f"{data.name} also scores {', '.join(extra)}, which the calibration lacks. If these are the scores of "
            "the calibrated tool, give extra_classes=ignore; no set can then hold those classes"
        )


def _check_columns(calibration: Calibration, rows: pl.DataFrame | None) -> None:
    absent = [] if rows is None else [name for name in calibration.columns if name not in rows]
    if absent:
        raise InputError(f"model {calibration.model}: its file lacks {', '.join(absent)}, which the calibration has")


def _unlabelled(data: Data, task: Task) -> Data:
    """Without labels or a `split` column, so that every sample is predicted."""
    if data.table:
        outcomes = data.table.outcomes.select("subject_id", label=pl.lit(None, pl.String))
        table = replace(data.table, outcomes=outcomes, others=pl.DataFrame(), development_rows=None)
        return replace(data, dataset=replace(data.dataset, events=table))
    events = data.events.select(*REQUIRED, *OPTIONAL).filter(~Codes(data.codes, task).label)
    return replace(data, dataset=replace(data.dataset, events=events, checked=True, subjects=None))


def _check_replaceable(to: Path) -> None:
    try:
        with to.open("rb") as file:
            replaceable = file.readline(100).startswith(",".join(_FIRST_COLUMNS).encode())
    except OSError as error:
        replaceable = isinstance(error, FileNotFoundError)
    if not replaceable:
        raise InputError(f"to: {to} is no file of sets, and would be overwritten")


def _apply_folder(study: Study) -> RunFolder:
    assert study.out
    folder = RunFolder(study.out.expanduser())
    if any((folder / name).exists() for name in (PROTOCOL, RESULTS)) and not (folder / APPLIED).exists():
        raise InputError(f"out: the run in {folder.path} would be overwritten; name a calibrated run with run=")
    return folder


def _sets(
    calibration: Calibration, cohort: Cohort, study: Study, registry: Registry, folder: RunFolder
) -> pl.DataFrame:
    (workload,) = list_workloads(study, [cohort.task], registry, folder)
    with closing(Journal(folder / JOURNAL)) as journal:
        rows = workload.state(journal)
    answer_format = cohort.label_type.answers
    answers = combined(rows.with_columns(answer_format.decode(rows["value"])), answer_format, "case_id")
    answers = answers.with_columns(set_columns(calibration.thresholds))
    ids = cohort.data.subject_ids.sort()
    sets = pl.DataFrame([ids, AnswerKey(folder).case_ids(ids)])
    sets = sets.join(answers, on="case_id", how="left", maintain_order="left").drop("case_id")
    sets = sets.with_columns(pl.col("status").fill_null(EXCLUDED), alpha=calibration.alpha)
    for reason, count in cohort.flow["excluded"].items():
        log.warning("%s of the samples got no set: %s.", f"{count:,}", reason)
    failed = answers.filter(pl.col("status") != "accepted")
    if failed.height:
        error = rows.filter(case_id=failed["case_id"][0])["error"][0]
        log.warning("%s of the samples failed, and got every class. The first error: %s", f"{failed.height:,}", error)
    return sets.select(*_FIRST_COLUMNS, "alpha", pl.exclude(*_FIRST_COLUMNS, "alpha"))
