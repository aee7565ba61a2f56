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

PATIENTS = "data_clinical_patient.txt"
SAMPLES = "data_clinical_sample.txt"
BASELINE = (
    *("AGE", "AGE_AT_DIAGNOSIS", "SEX", "GENDER", "RACE", "ETHNICITY", "MENOPAUSE_STATUS", "LATERALITY"),
    *("PATH_STAGE", "PATH_T_STAGE", "PATH_N_STAGE", "PATH_M_STAGE", "CLINICAL_STAGE", "STAGE_AT_DIAGNOSIS"),
    *("AJCC_PATHOLOGIC_TUMOR_STAGE", "AJCC_TUMOR_PATHOLOGIC_PT", "AJCC_NODES_PATHOLOGIC_PN"),
    *("AJCC_METASTASIS_PATHOLOGIC_PM", "PRIMARY_DIAGNOSIS", "HISTOLOGICAL_DIAGNOSIS", "MORPHOLOGY"),
    *("ER_STATUS_BY_IHC", "PR_STATUS_BY_IHC", "IHC_HER2", "PRIOR_MALIGNANCY", "SMOKING_PACK_YEARS"),
)
"""Patient attributes that describe the diagnosis. Others often summarise the whole history."""

_is_needed = re.compile(r"data_(clinical_patient|clinical_sample|timeline[\w .-]{0,100})\.txt").fullmatch
_MISSING = ("NA", "N/A", "NaN", "[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]", "[Discrepancy]")
_CANCERS = {"breast": "breast", "lung": "lung", "ovary": "ovar"}
_DRUG = "chemo|hormon|endocrine|immun|target|pharma|medical|biologic|investigational|systemic"
_NOT_ANTICANCER_DRUG = r"\bradi|brachy|surg|transplant|ancillary|supportive|bisphosphonate|bone"
_NOT_ANTICANCER_AGENT = r"^(radiation|radiotherapy|surgery)\b|dron(ate|ic acid)|denosumab|zometa|xgeva|aredia"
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
        encoding: tables.Encoding = "utf-8"
        """Of the study's files."""

    @classmethod
    def claims(cls, path: Path) -> bool:
        return (path / PATIENTS).is_file() if path.is_dir() else path.name.lower().endswith(archives.SUFFIXES)

    def load(self) -> harness.Dataset:
        if self.path is None:
            raise harness.InputError("data: give the path of the cBioPortal study, as in data=brca_tcga_gdc.tar.gz")
        if self.path.is_dir():
            return _Study(self.path, self.options).dataset()
        with tempfile.TemporaryDirectory() as folder:
            archives.extract(self.path, _is_needed, Path(folder))
            try:
                return replace(_Study(Path(folder), self.options).dataset(), files=())
            except harness.InputError as error:
                raise harness.InputError(str(error).replace(folder, str(self.path))) from None


class _Study:
    def __init__(self, folder: Path, options: Any) -> None:
        self.folder = folder
        self.options = options
        self.files = sorted(path for path in folder.iterdir() if _is_needed(path.name))
        self.notes = ["cBioPortal does not date patient attributes such as stage, so they count as known on day 0."]
        self.patients = self._read(folder / PATIENTS)
        twice = ~self.patients.column("PATIENT_ID").is_first_distinct()
        self.patients.refuse(twice, "PATIENT_ID", "is a duplicate patient")
        self.samples = self._read(folder / SAMPLES) if folder / SAMPLES in self.files else None
        timelines = [path for path in self.files if "timeline" in path.name and not _has_only_a_header(path)]
        self.timelines = [self._read(path, "START_DATE", "EVENT_TYPE") for path in timelines]

    def _read(self, path: Path, *required: str) -> tables.Table:
        layout = tables.Layout(self.options.encoding, comment="#", missing=_MISSING)
        table = tables.read_table(path, ["PATIENT_ID", *required], what="cBioPortal", layout=layout)
        cells = {re.sub(r"\W+", "_", column.name.strip().upper()): column for column in table.frame}
        return replace(table, frame=pl.DataFrame(cells))

    def dataset(self) -> harness.Dataset:
        parts = [_rows(self.patients, "COHORT_ENTRY"), self._diagnoses(), *self._outcomes(), *self._therapy()]
        parts += [_valued(self.patients, name) for name in BASELINE if name in self.patients]
        for name in dict.fromkeys(name.upper() for name in self.options.attributes):
            parts += self._listed(name)
        events = pl.concat(parts, how="diagonal").unique(maintain_order=True)
        return harness.Dataset(events, notes=tuple(self.notes), calendar=False, files=tuple(self.files))

    def _diagnoses(self) -> pl.DataFrame:
        """One diagnosis per patient, on day 0. The diagnosis timeline is not read: it stamps later ones day 0 too."""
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
            yield _rows(patients, "PROGRESSION", days).filter(happened & ~only_died)
        for timeline in self.timelines:
            kind, status, why = (_words(timeline, name) for name in ("EVENT_TYPE", "STATUS", "REGIMEN_INDICATION"))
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

    def _therapy(self) -> list[pl.DataFrame]:
        if self.options.start == "day_zero":
            self.notes.append("The clock starts on the study's day 0, not at first-line therapy.")
            return [_rows(self.patients, "LINE_OF_THERAPY").with_columns(numeric_value=1.0)]
        parts = []
        for timeline in self.timelines:
            table = timeline.filter(tables.among(timeline, "EVENT_TYPE", ["treatment*"]))
            agent = _words(table, "AGENT", "THERAPEUTIC_AGENT")
            kind = _words(table, "TREATMENT_TYPE", "SUBTYPE")
            combined = kind.str.contains("chemo") & (agent != "")  # a named drug given with radiation
            systemic = ((agent != "") | kind.str.contains(_DRUG)) & ~kind.str.contains(_NOT_ANTICANCER_DRUG) | combined
            days = tables.offsets(table, "START_DATE")
            drugs = _rows(table, "", days).with_columns(code=agent.replace("", "unknown").str.split(" + "))
            parts.append(
                drugs.filter(systemic)
                .explode("code")
                .filter(~pl.col("code").str.contains(_NOT_ANTICANCER_AGENT))
                .with_columns(code="SYSTEMIC_THERAPY//" + pl.col("code"))
            )
            numbered = _rows(table, "LINE_OF_THERAPY", days).with_columns(
                numeric_value=tables.numbers(table, "LINE_OF_THERAPY")
            )
            parts.append(numbered.filter(systemic).drop_nulls("numeric_value"))
        if not any(part.height for part in parts):
            fix = "to count from the study's day 0 instead, give data.start=day_zero"
            raise harness.InputError(f"{self.folder}: no timeline dates a drug treatment; {fix}")
        return parts

    def _listed(self, name: str) -> list[pl.DataFrame]:
        """An attribute that the user asks for, dated as well as its file allows."""
        if tables.names_an_outcome(name) or name.endswith(("_ID", "_DATE")):
            raise harness.InputError(f"data.attributes: {name} is an outcome, a date or an id, so it is never evidence")
        if name in self.patients:
            return [_valued(self.patients, name)]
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
    return path.stat().st_size < 10_000 and len(path.read_bytes().strip().splitlines()) < 2


def _rows(table: tables.Table, code: str | pl.Series, days: pl.Series | None = None) -> pl.DataFrame:
    """An event for each row of the table, on day 0 unless `days` are given."""
    subjects = tables.identifiers(table, "PATIENT_ID").to_frame("subject_id")
    days = pl.zeros(subjects.height, eager=True) if days is None else days
    return subjects.with_columns(time=tables.after(days), code=pl.lit(code))


def _valued(table: tables.Table, column: str, days: pl.Series | None = None) -> pl.DataFrame:
    number, text = tables.values(table, column)
    rows = _rows(table, column, days).with_columns(numeric_value=number, text_value=text)
    return rows.filter(number.is_not_null() | text.is_not_null())


def _words(table: tables.Table, *columns: str) -> pl.Series:
    """The cells of those columns that the table has, joined, in lower case."""
    joined = pl.concat_str([pl.lit(tables.text(table, name)) for name in columns], separator=" ", ignore_nulls=True)
    return pl.select(joined).to_series().str.to_lowercase().str.replace_all("_", " ")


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
