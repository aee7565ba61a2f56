"""A cohort from a kit. Its evidence has passed the custodian's gate, and reaches the models exactly as it is."""

from collections import defaultdict
from pathlib import Path

import PIL.Image
import polars as pl

from harness.config.kit import Kit
from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError, unknown_name
from harness.hashing import file_hash
from harness.inputs.tables import read_table
from harness.outcomes.label_type import LabelType
from harness.outcomes.labels import label_type_of
from harness.plugin.case import SCHEMA, Image
from harness.plugin.renderer import reading_image
from harness.plugin.source import Dataset
from harness.process.case_files import IMAGE_COLUMNS
from harness.stages.prepare.cohort import Cohort, split_counts
from harness.stages.prepare.data import Data
from harness.stages.prepare.development import development_design, development_flow
from harness.stages.prepare.holdout import seeded_uniform
from harness.stages.prepare.splits import make_splits
from harness.store.evidence import IS_MAIN_SPLIT


def cohort_from_kit(kit: Kit, task: Task, study: Study) -> Cohort:
    """The kit's case ids serve as subject ids. It is cross-validated, unless the study gives a share for fitting."""
    about, folder = kit.tasks()[task.name]
    for condition in study.evidence:
        if not (folder / condition).is_dir():
            raise InputError(f"{folder}: {unknown_name('evidence condition', condition, kit.conditions())}")
    spec = task.split_in(study)
    if spec.by:
        raise InputError("split.by: a kit has no further columns; give split.folds or split.development")
    label_type = label_type_of(about.kind, about.classes)
    labels = {name: _labels(folder / name / "labels.csv", label_type) for name in study.evidence}
    subjects = pl.concat(labels.values(), how="diagonal").unique("subject_id", keep="first", maintain_order=True)
    subjects = label_type.add_groups(subjects, single_only=bool(spec.calibration) and spec.calibrate_on != "all")
    positions = subjects.select(case_id="subject_id").with_row_index("position")

    evidence = {}
    members = {}
    images = {}
    for name in study.evidence:
        cases = positions.filter(pl.col("case_id").is_in(labels[name]["subject_id"].implode()))
        members[name] = cases["position"]
        rows = _by_position(folder / name / "events.csv", pl.Schema({"case_id": pl.String(), **SCHEMA}), cases)
        evidence[name] = rows.with_columns(modality=pl.lit("ehr"), path=pl.lit(None, pl.String))
        images[name] = _images(folder / name / "images.csv", cases)

    if spec.development:
        developing = (seeded_uniform(subjects["subject_id"], study.seed, "side") < spec.share).to_numpy()
        design = f"random holdout, {spec.share:.0%} for fitting"
    else:
        spec = development_design(spec)
        developing = None
        design = f"{spec.folds}-fold cross-validation"
    splits = make_splits(subjects, label_type, developing, spec, study)
    main = splits.filter(IS_MAIN_SPLIT)
    tested = subjects[main.filter(role="test")["position"].unique()]
    if tested.is_empty():
        raise InputError(f"{task.name}: the split leaves none of the kit's {subjects.height:,} patients to score")

    rows = max(evidence.values(), key=len)
    files = tuple(file for name in study.evidence for file in sorted((folder / name).glob("*.csv")))
    data = Data(kit.path.resolve().name, Dataset(rows, simulated=about.simulated, checked=True, files=files), kit.path)
    flow = {
        "task": task.name,
        "data": data.name,
        "simulated": about.simulated,
        "from_kit": True,
        "subjects": subjects.height,
        "excluded": {},
        "eligible": subjects.height,
        "events": label_type.count_events(subjects),
        **development_flow(subjects, label_type, design),
        **split_counts(subjects, tested, main, label_type),
        "notes": ["These are the patients of a development kit. A model that was trained on it has seen their labels."],
    }
    if about.cuts_days:
        flow["cuts_days"] = about.cuts_days
    if spec.calibration:
        flow["calibration"] = max(main.filter(role="calibration").group_by("repeat", "fold").len()["len"], default=0)
    facts = subjects.select(pl.col("^(subject_id|labelled|_group)$"))
    landmarks = subjects.select("subject_id", landmark=pl.lit(None, pl.Datetime))
    return Cohort(
        task, label_type, data, subjects, facts, splits, evidence, members, flow, rows, landmarks, True, images
    )


def _labels(path: Path, label_type: LabelType) -> pl.DataFrame:
    table = read_table(path, ["case_id", *label_type.columns], label_type.optional_columns, what="labels")
    ids = table.column("case_id")
    table.refuse(ids.is_null() | ~ids.is_first_distinct(), "case_id", "is empty or a duplicate", quote=True)
    return pl.DataFrame([ids.alias("subject_id"), *label_type.read(table)])


def _by_position(path: Path, schema: pl.Schema, cases: pl.DataFrame) -> pl.DataFrame:
    """Read the file as it was written: a cell's spaces, and text such as `NA`, are part of the evidence."""
    try:
        rows = pl.read_csv(path, columns=list(schema), schema_overrides=schema, glob=False)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    except pl.exceptions.PolarsError:  # its message may quote a record
        raise InputError(f"{path} is not as 'harness kit' wrote it, with the columns {', '.join(schema)}") from None
    rows = rows.join(cases, on="case_id", how="left", maintain_order="left")
    if rows["position"].has_nulls():
        id = rows.filter(pl.col("position").is_null())["case_id"][0]
        raise InputError(f"{path}: the case {id!r} is not in labels.csv")
    return rows.sort("position", maintain_order=True).select("position", *list(schema)[1:])


def _images(path: Path, cases: pl.DataFrame) -> dict[int, list[Image]]:
    kit_folder = path.resolve().parents[2]
    images = defaultdict(list)
    for position, name, media_type, modality, day, caption in _by_position(path, IMAGE_COLUMNS, cases).iter_rows():
        file = (path.parent / (name or "")).resolve()
        if not file.is_relative_to(kit_folder):
            raise InputError(f"{path}: the image {name!r} is outside the kit")
        with reading_image(file, "this image of the kit cannot be read"), PIL.Image.open(file) as picture:
            sizes = picture.width, picture.height, file.stat().st_size
        images[position].append(Image(file, file_hash(file).hex(), media_type, *sizes, modality, day, caption))
    return dict(images)
