"""`harness apply`: prepares and predicts new samples as a run does, and gives each its set."""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

from ..answers import Answers
from ..errors import InputError, unknown
from ..evidence import TaskEvidence
from ..faults import holding
from ..folder import EVIDENCE, JOURNAL, PROTOCOL, RESULTS, RunFolder, write_csv
from ..inputs.events import OPTIONAL, REQUIRED
from ..inputs.settings import Options, validate
from ..journal import Journal
from ..predicting.models import Model, resolve_model
from ..predicting.stage import predict_all
from ..predicting.work import survey
from ..preparing.audit import enforce
from ..preparing.codes import Codes
from ..preparing.cohort import Cohort, build_cohort
from ..preparing.data import Data, load_data
from ..preparing.stage import write_cohorts
from ..progress import Progress
from ..protocol import take_up, versions
from ..registry import Registry
from ..study import ModelSpec, Study
from ..task import Task
from .development import Development, attached_to
from .file import Calibration, read_calibration
from .sets import combined, set_columns

log = logging.getLogger("harness")

APPLIED = "applied.json"
"""Marks a folder as one that `apply` may write over."""
EXCLUDED = "excluded"
_FIRST_COLUMNS = ("subject_id", "status", "set", "size")
_STUDY_KEYS = ("data", "model", "plugin", "out", "budget", "retries", "timeout", "concurrency")
_PARTS = {"use": "name", "source": "code"}


class Choice(Options):
    to: Path
    run: Path | None = None
    """The calibrated run's folder, if it has moved."""
    extra_classes: Literal["refuse", "ignore"] = "refuse"
    """What to do if the data score classes that were not calibrated."""


def apply(file: str | Path, given: Mapping[str, Any], progress: Progress) -> pl.DataFrame:
    """Write the sets, and return them: a row per sample."""
    file = Path(file).expanduser()
    calibration, (choice, settings) = read_calibration(file), _settings(given)
    to, task = choice.to.expanduser(), _task(calibration, file)
    _check_replaceable(to)
    run = choice.run.expanduser() if choice.run else file.parent / calibration.run if calibration.run else None
    origin = RunFolder(run) if run and (choice.run or (run / PROTOCOL).exists()) else None
    spec, plugins = _as_run(calibration, origin)
    inherited = {"model": {"use": calibration.identity["use"]}, "out": Path("runs", f"apply-{to.stem}")}
    if origin and spec and not origin.is_frozen():  # a blind study's plugins are not trusted unasked
        inherited |= {"model": spec, "plugin": plugins}
    study = validate(Study, calibration.study | inherited | settings, "")
    registry = Registry(study.plugin)
    model = _same_model(calibration, study, registry, file)
    if origin and spec and "model" not in settings:
        study = study.model_copy(update={"model": [_without_its_file(model, origin, task)]})
    development = _development(calibration, task, study, origin, spec) if calibration.development else None

    with progress.step(f"Preparing {task.name}"):
        data = load_data(study.data, registry)
        if not (development or model.predictor.measured(model.options)):
            _check_classes(calibration, data, choice)
        cohort = enforce(build_cohort(task, _unlabelled(data, task), study), study)
    with holding(_own_folder(study)) as folder:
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


def _settings(given: Mapping[str, Any]) -> tuple[Choice, dict[str, Any]]:
    given = {key.lower(): value for key, value in given.items() if value is not None}
    for key in sorted(set(given) - {*_STUDY_KEYS, *Choice.model_fields}):
        if key in (*Study.model_fields, "alpha", "rule"):
            raise InputError(f"{key} is fixed by the calibration; leave it out")
        raise InputError(unknown("key", key, [*_STUDY_KEYS, *Choice.model_fields]))
    if "to" not in given or "data" not in given or validate(Study, {"data": given["data"]}, "").data.use is None:
        raise InputError("give the new samples and the file to write, as in data=new.csv to=sets.csv")
    own = {key: given.pop(key) for key in Choice.model_fields if key in given}
    return validate(Choice, own, ""), given


def _task(calibration: Calibration, file: Path) -> Task:
    """The calibrated task, with its classes fixed and every subject tested."""
    task = validate(Task, calibration.task | {"split": {"development": 0}}, f"{file}: task")
    outcome = task.outcome.model_dump() | {"classes": list(calibration.thresholds), "unknown": "keep"}
    return validate(Task, task.model_dump() | {"outcome": outcome}, f"{file}: task")


def _as_run(calibration: Calibration, origin: RunFolder | None) -> tuple[ModelSpec | None, list[Path]]:
    """The model as the run gave it, and the run's plugin files."""
    if origin is None:
        return None, []
    study, _, tasks = take_up(origin, {})
    specs = study.model or [spec for task in tasks if task.name == calibration.task["name"] for spec in task.models]
    return next((spec for spec in specs if spec.label == calibration.model), None), study.plugin


def _same_model(calibration: Calibration, study: Study, registry: Registry, file: Path) -> Model:
    if len(study.model) != 1:
        raise InputError(f"model: a calibration holds for one model, here {calibration.model}")
    model = resolve_model(study.model[0], "class", registry)
    for part in ("use", "options", *calibration.identity):
        if model.identity.get(part) != calibration.identity.get(part):
            raise InputError(
                f"{file} holds only for {calibration.model} as it was calibrated, and {model.spec.label} differs in "
                f"its {_PARTS.get(part, part)}; give that model= as the study did, or run the study and calibrate again"
            )
    return model


def _without_its_file(model: Model, origin: RunFolder, task: Task) -> ModelSpec:
    """The study's file holds the study's samples, and a new sample may have the id of one of those."""
    if attached_to(TaskEvidence(origin / EVIDENCE / task.name), model.spec) is None:
        return model.spec
    files = {name for name, field in model.predictor.Options.model_fields.items() if field.exclude}
    return ModelSpec(**{key: value for key, value in model.spec.model_dump().items() if key.lower() not in files})


def _development(
    calibration: Calibration, task: Task, study: Study, origin: RunFolder | None, spec: ModelSpec | None
) -> Development:
    if origin is None:
        raise InputError(f"{calibration.model} is fitted on its run's development samples; give run=THAT_FOLDER")
    evidence, condition = TaskEvidence(origin / EVIDENCE / task.name), study.evidence[0]
    prepared = evidence.path.is_dir() and condition in origin.read(PROTOCOL)["study"]["evidence"]
    development = Development(evidence, condition, spec) if spec and prepared else None
    if development is None or development.digest != calibration.development:
        raise InputError(f"{origin.path} does not hold the samples that {calibration.model} was fitted on")
    if changed := [name for name, version in versions().items() if calibration.packages.get(name) != version]:
        log.warning("%s is fitted again under another version of %s.", calibration.model, ", ".join(changed))
    return development


def _check_classes(calibration: Calibration, data: Data, choice: Choice) -> None:
    """Where the scores come with the data, their classes are all that shows which tool made them."""
    given, known = data.dataset.classes, calibration.thresholds
    if given and (absent := [name for name in known if name not in (*given, *calibration.unscored)]):
        raise InputError(f"{data.name} has no scores for {', '.join(absent)}, which the calibration has")
    if (extra := [name for name in given if name not in known]) and choice.extra_classes == "refuse":
        raise InputError(
            f"{data.name} also scores {', '.join(extra)}, which the calibration lacks. If these are the scores of "
            "the calibrated tool, give extra_classes=ignore; no set can then hold those classes"
        )


def _check_columns(calibration: Calibration, rows: pl.DataFrame | None) -> None:
    if rows is not None and (absent := [name for name in calibration.columns if name not in rows]):
        raise InputError(f"model {calibration.model}: its file lacks {', '.join(absent)}, which the calibration has")


def _unlabelled(data: Data, task: Task) -> Data:
    """Without labels or a `split` column, so that every sample is predicted."""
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


def _own_folder(study: Study) -> RunFolder:
    assert study.out
    folder = RunFolder(study.out.expanduser())
    if any((folder / name).exists() for name in (PROTOCOL, RESULTS)) and not (folder / APPLIED).exists():
        raise InputError(f"out: the run in {folder.path} would be overwritten; name a calibrated run with run=")
    return folder


def _sets(
    calibration: Calibration, cohort: Cohort, study: Study, registry: Registry, folder: RunFolder
) -> pl.DataFrame:
    (work,) = survey(study, [cohort.task], registry, folder)
    with closing(Journal(folder / JOURNAL)) as journal:
        rows = work.state(journal)
    answers = combined(rows.with_columns(cohort.kind.decode(rows["value"])), cohort.kind, "case_id")
    answers = answers.with_columns(set_columns(calibration.thresholds))
    ids = cohort.data.events["subject_id"].unique().sort()
    sets = pl.DataFrame([ids, Answers(folder).case_ids(ids)])
    sets = sets.join(answers, on="case_id", how="left", maintain_order="left").drop("case_id")
    sets = sets.with_columns(pl.col("status").fill_null(EXCLUDED), alpha=calibration.alpha)
    for reason, count in cohort.flow["excluded"].items():
        log.warning("%s of the samples got no set: %s.", f"{count:,}", reason)
    if (failed := answers.filter(pl.col("status") != "accepted")).height:
        error = rows.filter(case_id=failed["case_id"][0])["error"][0]
        log.warning("%s of the samples failed, and got every class. The first error: %s", f"{failed.height:,}", error)
    return sets.select(*_FIRST_COLUMNS, "alpha", pl.exclude(*_FIRST_COLUMNS, "alpha"))
