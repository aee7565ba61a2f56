"""A cBioPortal study. Its times are days from a day 0 that is the diagnosis or, in some studies, the sequencing."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

import harness
from harness import tables

from . import archives
from .cbioportal_files import StudyFiles, find_files, is_study, unpack
from .cbioportal_treatments import read_treatments, words

BASELINE = (
    *("AGE", "AGE_AT_DIAGNOSIS", "SEX", "GENDER", "RACE", "ETHNICITY", "MENOPAUSE_STATUS", "LATERALITY"),
    *("PATH_STAGE", "PATH_T_STAGE", "PATH_N_STAGE", "PATH_M_STAGE", "CLINICAL_STAGE", "STAGE_AT_DIAGNOSIS"),
    *("AJCC_PATHOLOGIC_TUMOR_STAGE", "AJCC_TUMOR_PATHOLOGIC_PT", "AJCC_NODES_PATHOLOGIC_PN"),
    *("AJCC_METASTASIS_PATHOLOGIC_PM", "PRIMARY_DIAGNOSIS", "HISTOLOGICAL_DIAGNOSIS", "MORPHOLOGY"),
    *("ER_STATUS_BY_IHC", "PR_STATUS_BY_IHC", "IHC_HER2", "PRIOR_MALIGNANCY", "SMOKING_PACK_YEARS"),
)
"""Patient attributes that describe the diagnosis. Others often summarise the whole history."""

_FROM_SURGERY = re.compile(r"PATH_(\w_)?STAGE|AJCC_.*PATHOLOGIC.*")
_NEOADJUVANT = ("HISTORY_NEOADJUVANT_TRTYN", "NEOADJUVANT_THERAPY", "NEOADJUVANT_CHEMO")
PRIMARY_SURGERY_DAYS = 365
"""A later operation is taken to be for a relapse."""
MONTH_DAYS = 31
MIN_TREATED_EARLY = 5
MIN_OVERRUNS = 10

_MISSING = ("NA", "N/A", "NaN", "[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]", "[Discrepancy]")
_CANCERS = {"breast": "breast", "lung": "lung", "ovary": "ovar"}
_PROGRESSION_WORD = "progress(ion|ed|ive)|recurre(nce|d|nt)|relapsed?|metasta(sis|ses|tic)"
_QUALIFIER = (
    "radio(graphic|logic(al)?)|clinical|biochemical|local|(loco-?)?regional|distant|first|new|disease|tumou?r|of|or"
)
_PROGRESSED = rf"^(({_QUALIFIER})\W+)*({_PROGRESSION_WORD})(\W+({_QUALIFIER}|{_PROGRESSION_WORD}))*$"
"""A whole status that states progression. Any other word in it may be a negation."""


class CBioPortal(harness.Source):
    """A cBioPortal study, as a folder or a .tar.gz or .zip archive: data=PATH."""

    class Options(harness.Source.Options):
        attributes: tables.Many[str] = []
        """Further columns of the patient, sample or timeline files to use as evidence."""
        cancer: str | None = None
        """Every patient's diagnosis, such as `breast`. Default: from the study's cancer types."""
        start: Literal["treatment", "day_zero"] = "treatment"
        """With `day_zero`, line 1 starts on day 0, for studies that do not date treatment."""
        dfs_from: Literal["treatment", "day_zero"] | None = None
        """What `DFS_MONTHS` counts from. Default: the first treatment, unless the study's own figures rule that out."""
        encoding: tables.Encoding | None = None
        """Of the study's files. Default: UTF-8, UTF-16 or Windows-1252, whichever each is."""

    @classmethod
    def claims(cls, path: Path) -> bool:
        return is_study(path) if path.is_dir() else path.name.lower().endswith(archives.SUFFIXES)

    def load(self) -> harness.Dataset:
        if self.path is None:
            raise harness.InputError("data: give the path of the cBioPortal study, as in data=brca_tcga_gdc.tar.gz")
        if self.path.is_dir():
            return _Study(self.path, find_files(self.path), self.options).dataset()
        with tempfile.TemporaryDirectory() as folder:
            unpack(self.path, Path(folder))
            try:
                files = find_files(Path(folder), unpacked=True)
                return replace(_Study(Path(folder), files, self.options).dataset(), files=())
            except harness.InputError as error:
                raise harness.InputError(str(error).replace(folder, str(self.path))) from None


class _Study:
    def __init__(self, folder: Path, files: StudyFiles, options: Any) -> None:
        self.folder = folder
        self.options = options
        self.files = files
        self.notes = [
            "cBioPortal does not date patient attributes, so they count as known on day 0, "
            "and a pathological stage from surgery if that is dated."
        ]
        self.patients = self._read(files.patients)
        twice = ~tables.identifiers(self.patients, "PATIENT_ID").is_first_distinct()
        self.patients.refuse(twice, "PATIENT_ID", "is a duplicate patient")
        self.samples = self._read(files.samples) if files.samples else None
        timelines = [path for path in files.timelines if not _has_only_a_header(path)]
        self.timelines = [self._read(path, "START_DATE", "EVENT_TYPE") for path in timelines]
        self.treatments = read_treatments(self.timelines)

    def _read(self, path: Path, *required: str) -> tables.Table:
        layout = tables.Layout(self.options.encoding, comment="#", missing=_MISSING)
        table = tables.read_table(path, ["PATIENT_ID", *required], what="cBioPortal", layout=layout)
        cells = {re.sub(r"\W+", "_", column.name.strip().upper()): column for column in table.frame}
        return replace(table, frame=pl.DataFrame(cells))

    def dataset(self) -> harness.Dataset:
        parts = [
            _rows(self.patients, "COHORT_ENTRY"),
            self._dated(self._diagnoses()),
            *self._outcomes(),
            *self._therapy(),
        ]
        parts += [self._attribute(name) for name in BASELINE if name in self.patients]
        for name in dict.fromkeys(name.upper() for name in self.options.attributes):
            parts += self._listed(name)
        events = pl.concat(parts, how="diagonal").unique(maintain_order=True)
        return harness.Dataset(events, notes=tuple(self.notes), calendar=False, files=self.files.paths)

    def _diagnoses(self) -> pl.DataFrame:
        """One diagnosis per patient, on day 0. The diagnosis timeline names none: it stamps later ones day 0 too."""
        if self.options.cancer:
            return _rows(self.patients, f"DIAGNOSIS//{self.options.cancer}")
        places = [
            (self.samples, "CANCER_TYPE"),
            (self.patients, "CANCER_TYPE"),
            (self.patients, "PRIMARY_SITE_PATIENT"),
        ]
        found = [
            _rows(table, "DIAGNOSIS//" + _cancer(tables.text(table, column))).with_columns(rank=rank).drop_nulls()
            for rank, (table, column) in enumerate(places)
            if table is not None and column in table
        ]
        if not found:
            raise harness.InputError(f"{self.folder}: no CANCER_TYPE column; name the cancer, as in data.cancer=breast")
        best = pl.concat(found).filter(pl.col("rank") == pl.col("rank").min().over("subject_id")).drop("rank").unique()
        single = best.filter(pl.col("subject_id").is_unique())
        several = best["subject_id"].n_unique() - single.height
        if several:
            self.notes.append(f"{several:,} patients have samples of several cancers, and are given no diagnosis.")
        return single

    def _dated(self, diagnoses: pl.DataFrame) -> pl.DataFrame:
        """If many patients were treated before day 0, that day is their entry, such as sequencing, and no diagnosis.

        The diagnosis is then the timeline's last up to day 0, or else the first treatment.
        """
        treated = self._first_day([found.table.filter(found.given) for found in self.treatments])
        early = int((treated < 0).sum())
        if self.options.start == "day_zero" or early < max(MIN_TREATED_EARLY, treated.count() / 5):
            return diagnoses
        self.notes.append("Many patients were treated before day 0, so that day is taken as their entry to the cohort.")
        listed = [table.filter(tables.among(table, "EVENT_TYPE", ["diagnosis"])) for table in self.timelines]
        rows = pl.concat(_ids(table).with_columns(day=tables.offsets(table, "START_DATE")) for table in listed)
        last = rows.filter(pl.col("day") <= 0).group_by("subject_id").agg(pl.col("day").max())
        days = _ids(self.patients).join(last, on="subject_id", how="left", maintain_order="left")["day"]
        days = days.fill_null(treated.clip(None, 0)).fill_null(0)
        dated = _rows(self.patients, "", days).select("subject_id", "time")
        return diagnoses.drop("time").join(dated, on="subject_id", maintain_order="left")

    def _outcomes(self) -> Iterator[pl.DataFrame]:
        patients = self.patients
        if "OS_STATUS" not in patients or "OS_MONTHS" not in patients:
            raise harness.InputError(f"{patients.name}: the columns OS_STATUS and OS_MONTHS are needed")
        dead = tables.among(patients, "OS_STATUS", ["1", "1:*", "deceased", "dead"])
        alive = tables.among(patients, "OS_STATUS", ["0", "0:*", "living", "alive"])
        unclear = ~dead & ~alive & patients.column("OS_STATUS").is_not_null()
        patients.refuse(unclear, "OS_STATUS", "must be 0:LIVING, 1:DECEASED or empty")
        followed = tables.offsets(patients, "OS_MONTHS", "months")
        yield _rows(patients, "MEDS_DEATH", followed).filter(dead)
        yield _rows(patients, "LAST_CONTACT", followed).filter(alive)

        for endpoint in ("DFS", "PFS", "RFS"):
            days = tables.offsets(patients, f"{endpoint}_MONTHS", "months")
            happened = tables.among(patients, f"{endpoint}_STATUS", ["1", "1:*", "recurred*", "progress*ed"])
            only_died = dead & days.eq_missing(followed)  # these endpoints count death as an event too
            if endpoint == "DFS" and happened.any():
                days = days + self._start_of_dfs(days, followed)
                only_died |= dead & ((days - followed).abs() <= 3).fill_null(False)  # months are rounded
            yield _rows(patients, "PROGRESSION", days).filter(happened & ~only_died)
        for timeline in self.timelines:
            kind, status, why = (words(timeline, name) for name in ("EVENT_TYPE", "STATUS", "REGIMEN_INDICATION"))
            said = kind.zip_with(status == "", status)
            progressed = said.str.contains(_PROGRESSED) | why.str.contains(_PROGRESSED)
            if "PROGRESSION" in timeline:
                progressed = tables.among(timeline, "PROGRESSION", ["y", "yes", "true", "1"])
            elif unclear_rows := (~progressed & said.str.contains(_PROGRESSION_WORD)).sum():
                self.notes.append(
                    f"{unclear_rows:,} timeline rows mention progression unclearly, and do not count as one."
                )
            days = tables.offsets(timeline, "START_DATE")
            misdated = (kind == "diagnosis") & (days == 0)
            yield _rows(timeline, "PROGRESSION", days).filter(progressed & ~misdated)

    def _surgeries(self) -> list[tables.Table]:
        kinds = ("EVENT_TYPE", "TREATMENT_TYPE", "SUBTYPE")
        return [table.filter(words(table, *kinds).str.contains(r"^(treatment.* )?surg")) for table in self.timelines]

    def _first_day(self, timelines: list[tables.Table]) -> pl.Series:
        """For each row of the patient file, the patient's earliest day in these rows."""
        starts = [_ids(table).with_columns(day=tables.offsets(table, "START_DATE")) for table in timelines]
        none = pl.DataFrame(schema={"subject_id": pl.String, "day": pl.Float64})
        first = pl.concat([none, *starts]).group_by("subject_id").agg(pl.col("day").min())
        return _ids(self.patients).join(first, on="subject_id", how="left", maintain_order="left")["day"]

    def _attribute(self, name: str) -> pl.DataFrame:
        """A patient attribute, on day 0. A pathological stage is not known before surgery, and drugs may come first."""
        if not _FROM_SURGERY.fullmatch(name) or self.options.start == "day_zero":
            return _valued(self.patients, name)
        surgery = pl.lit(self._first_day(self._surgeries()))
        treated_first = pl.any_horizontal(tables.among(self.patients, column, ["yes*"]) for column in _NEOADJUVANT)
        day = pl.when(surgery <= PRIMARY_SURGERY_DAYS).then(surgery.clip(0)).when(~treated_first).then(0.0)
        return _valued(self.patients, name, pl.select(day).to_series())

    def _start_of_dfs(self, disease_free: pl.Series, followed: pl.Series) -> pl.Series | float:
        """The format counts `DFS_MONTHS` from the first treatment, but TCGA's studies count it from day 0."""
        if self.options.dfs_from == "day_zero":
            return 0.0
        treated = [found.table.filter(found.given) for found in self.treatments]
        start = self._first_day([*treated, *self._surgeries()]).fill_null(0)
        overruns = (start + disease_free > followed + MONTH_DAYS).filter(start > MONTH_DAYS).drop_nulls()
        if self.options.dfs_from is None and overruns.sum() >= max(MIN_OVERRUNS, len(overruns) / 4):
            self.notes.append(
                "DFS_MONTHS is counted from day 0: from the first treatment, it would outlast the follow-up of "
                f"{overruns.sum():,} patients."
            )
            return 0.0
        return start

    def _therapy(self) -> list[pl.DataFrame]:
        if self.options.start == "day_zero":
            self.notes.append("The clock starts on the study's day 0, not at first-line therapy.")
            return [_rows(self.patients, "LINE_OF_THERAPY").with_columns(numeric_value=1.0)]
        parts = []
        for found in self.treatments:
            days = tables.offsets(found.table, "START_DATE")
            drugs = _rows(found.table, "", days).with_columns(code=found.agents).explode("code").drop_nulls("code")
            parts.append(drugs.with_columns(code="SYSTEMIC_THERAPY//" + pl.col("code")))
            line = tables.numbers(found.table, "LINE_OF_THERAPY")
            numbered = _rows(found.table, "LINE_OF_THERAPY", days).with_columns(numeric_value=line)
            parts.append(numbered.filter(found.agents.is_not_null()).drop_nulls("numeric_value"))
        without_drug = sum(found.without_drug for found in self.treatments)
        if without_drug:
            self.notes.append(f"{without_drug:,} treatment rows record no drug, and start no line.")
        if not any(part.height for part in parts):
            fix = "to count from the study's day 0 instead, give data.start=day_zero"
            raise harness.InputError(f"{self.folder}: no timeline dates a drug treatment; {fix}")
        return parts

    def _listed(self, name: str) -> list[pl.DataFrame]:
        """An attribute that the user asks for, dated as well as its file allows."""
        if tables.names_an_outcome(name) or name.endswith(("_ID", "_DATE")):
            raise harness.InputError(f"data.attributes: {name} is an outcome, a date or an id, so it is never evidence")
        if name in self.patients:
            return [self._attribute(name)]
        if self.samples is not None and name in self.samples:
            return [_valued(self.samples, name, self._sample_days(self.samples))]
        dated = [table.filter(~tables.among(table, "EVENT_TYPE", ["diagnosis"])) for table in self.timelines]
        parts = [_valued(table, name, tables.offsets(table, "START_DATE")) for table in dated if name in table]
        if not any(part.height for part in parts):
            places = "the patient file, the sample file or a timeline (diagnosis rows are never used)"
            raise harness.InputError(f"data.attributes: {self.folder} has no values of {name} in {places}")
        return parts

    def _sample_days(self, samples: tables.Table) -> pl.Series:
        """A sample's last day on a timeline. Without one, day 0 for a primary tumour, and otherwise undated."""
        days: dict[str, float] = {}
        for table in self.timelines:
            dated = pl.DataFrame([table.column("SAMPLE_ID"), tables.offsets(table, "START_DATE")]).drop_nulls()
            for sample, day in dated.iter_rows():
                days[sample] = max(day, days.get(sample, day))
        primary = tables.among(samples, "SAMPLE_TYPE", ["primary*"])
        pairs = zip(samples.column("SAMPLE_ID"), primary, strict=True)
        return pl.Series([days.get(sample, 0.0 if first else None) for sample, first in pairs], dtype=pl.Float64)


def _has_only_a_header(path: Path) -> bool:
    if path.stat().st_size >= 10_000:
        return False
    lines = tables.as_utf8(path.read_bytes(), errors="replace").splitlines()
    return sum(bool(line.strip()) and not line.startswith(b"#") for line in lines) < 2


def _ids(table: tables.Table) -> pl.DataFrame:
    return tables.identifiers(table, "PATIENT_ID").to_frame("subject_id")


def _rows(table: tables.Table, code: str | pl.Series, days: pl.Series | None = None) -> pl.DataFrame:
    """An event for each row of the table, on day 0 unless `days` are given."""
    subjects = _ids(table)
    days = pl.zeros(subjects.height, eager=True) if days is None else days
    return subjects.with_columns(time=tables.after(days), code=pl.lit(code))


def _valued(table: tables.Table, column: str, days: pl.Series | None = None) -> pl.DataFrame:
    number, text = tables.values(table, column)
    rows = _rows(table, column, days).with_columns(numeric_value=number, text_value=text)
    return rows.filter(number.is_not_null() | text.is_not_null())


def _cancer(types: pl.Series) -> pl.Series:
    """The name that the built-in tasks use, where there is one."""
    types = types.str.to_lowercase()
    names = {
        written: name
        for written in types.drop_nulls().unique()
        for name, stem in _CANCERS.items()
        if stem in written and "sarcoma" not in written
    }
    return types.replace(names)
