"""What a fitted model learnt from, so that it can be fitted again beside new samples."""

import hashlib
import logging
import shutil
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from harness.config.plugin_specs import ModelSpec
from harness.errors import InputError
from harness.files import read_parquet
from harness.plugin.case import SCHEMA, Cases
from harness.stages.prepare.cohort import Cohort
from harness.store.evidence import IMAGES, TaskEvidence
from harness.store.protocol import attachment_name

log = logging.getLogger("harness")

MOST_ABSENT = 0.05
"""The share of the usual measurements that new samples may lack."""
MANY_CODES = 20
"""With fewer measurements, one unusual patient would look like a fault of the data."""


def attached_to(evidence: TaskEvidence, spec: ModelSpec) -> pl.DataFrame | None:
    """The rows of the file that this model reads, if it reads one."""
    path = evidence.attached(attachment_name(spec))
    return read_parquet(path) if path.exists() else None


@dataclass(frozen=True)
class Development:
    evidence: TaskEvidence
    condition: str
    spec: ModelSpec

    @cached_property
    def labels(self) -> pl.DataFrame:
        return next(split for split in self.evidence.splits(self.condition) if split.is_main).development

    @cached_property
    def digest(self) -> str:
        """Without the case ids, so that the same study gives the same hash in any folder."""
        parts = [self.labels, self._own(self.evidence.index(self.condition)), self._attached()]
        rows = "".join(part.drop("case_id").write_json() for part in parts if part is not None)
        return hashlib.sha256(rows.encode()).hexdigest()[:32]

    def join(self, new: TaskEvidence, spec: ModelSpec, cohort: Cohort) -> None:
        """Make these cases the development split of `new`, whose own cases are all tested."""
        wanted = set(self.labels["case_id"])
        condition = self.condition
        own = Cases(case for case in self.evidence.cases(condition) if case.id in wanted)
        added = new.cases(condition)
        index = new.index(condition)
        _check_alike(own, added, cohort.subjects["subject_id"][cohort.members[condition]], cohort.data.name)
        events = pl.concat(cases.events.select(*SCHEMA) for cases in (own, added))
        new.write_cases(condition, pl.concat([self._own(self.evidence.index(condition)), index]), events)
        if self.evidence.layout_path.exists():  # so that an estimator is fitted exactly as it was
            shutil.copyfile(self.evidence.layout_path, new.layout_path)
        images = {case.id: case.images for case in (*own, *added) if case.images}
        if images:
            folder = new.path.parent / IMAGES
            folder.mkdir(exist_ok=True)
            for file in {image.file for case in own for image in case.images}:
                shutil.copyfile(file, folder / file.name)
            new.write_images(condition, images)
        attached = self._attached()
        if attached is not None:
            rows = attached_to(new, spec)
            if rows is None or set(rows.columns) != set(attached.columns):
                raise InputError(f"model {spec.label}: its file lacks the columns that the model was fitted on")
            new.write_attached(attachment_name(spec), pl.concat([attached, rows], how="diagonal_relaxed"))

        tags = TaskEvidence(new.path).splits()[0].tags
        roles = [self.labels.with_columns(role=pl.lit("development")), index.select("case_id", role=pl.lit("test"))]
        splits = pl.concat(roles, how="diagonal")
        new.write_splits(splits.select(*(pl.lit(v).alias(tag) for tag, v in tags.items()), pl.all()), new.classes)

    def _own(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.join(self.labels, on="case_id", how="semi", maintain_order="left")

    def _attached(self) -> pl.DataFrame | None:
        rows = attached_to(self.evidence, self.spec)
        return None if rows is None else self._own(rows)


def _check_alike(development: Cases, new: Cases, subject_ids: pl.Series, data: str) -> None:
    """Refuse new samples with other gene names or on another scale. A model would give them sets without an error."""
    codes, known = development.numbers()
    in_every_sample = np.flatnonzero(~np.isnan(known).any(axis=0))
    codes = [codes[at] for at in in_every_sample]
    known = known[:, in_every_sample]
    if not codes or not len(known):
        return
    values = new.numbers(codes)[1]
    absent = np.isnan(values).all(axis=0)
    if absent.any():
        lack = f"{data} lacks {absent.sum():,} of the {len(codes):,} measurements that the model was fitted on"
        if absent.mean() > MOST_ABSENT:
            raise InputError(f"{lack}, such as {codes[absent.argmax()]}")
        log.warning("%s, such as %s.", lack, codes[absent.argmax()])
    mostly_missing = np.isnan(values).mean(axis=1) > 0.5
    most = "most of the measurements that the model was fitted on"
    if len(codes) < MANY_CODES:
        if mostly_missing.any():
            log.warning("%s of the samples lack %s, so their sets say little.", f"{mostly_missing.sum():,}", most)
        return
    if mostly_missing.any():
        raise InputError(f"{data}: sample {subject_ids.filter(mostly_missing).sort()[0]!r} lacks {most}")
    outside = ((values < known.min(axis=0)) | (values > known.max(axis=0))).sum() / (~np.isnan(values)).sum()
    # Of exchangeable samples' values, 2 in n + 1 fall outside the range of n others.
    if outside > 0.5 + 2 / (len(known) + 1):
        raise InputError(
            f"{data}: {outside:.0%} of its values are outside the range that the model was fitted on; "
            "give them on the scale of the calibrated data, such as counts or their logs"
        )
