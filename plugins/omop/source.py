"""The source: reads an export's tables, then the part of the vocabulary that they use, and makes the event table."""

from pathlib import Path
from typing import Annotated

import polars as pl
from pydantic import Field

import harness
from harness import tables

from . import milestones, missing
from .cancers import anticancer_agents, cancer_names
from .cells import TIME
from .episodes import read_episodes, sorted_out
from .evidence import as_events, described
from .files import VOCABULARY, Export, is_export
from .people import People
from .records import DOMAINS, read_records, read_visits
from .vocabulary import Vocabulary

Term = Annotated[str, Field(pattern=r"\w", max_length=200)]

_EVENTS = pl.Schema(
    {
        "subject_id": pl.String(),
        "time": TIME,
        "code": pl.Categorical(),
        "numeric_value": pl.Float64(),
        "text_value": pl.String(),
        "available_time": TIME,
        "modality": pl.Categorical(),
        "path": pl.String(),
    }
)


class Omop(harness.Source):
    """An OMOP CDM 5.3 or 5.4 export in CSV or Parquet, as a folder or a .zip archive: data=PATH."""

    class Options(tables.Reading):
        vocabulary: Path | None = None
        """A folder or zip archive with the vocabulary tables, such as a download from Athena. Default: the export's."""
        cancers: dict[Term, tables.Many[Term]] = {}
        """By a cancer's name, the conditions that give `DIAGNOSIS//name`. `breast` and `lung` are built in."""
        drugs: tables.Many[Term] = []
        """The anticancer drugs. Default: the ATC classes L01 and L02."""

    priority = 1  # above MEDS, which claims folders of Parquet files, and cBioPortal, which claims archives

    @classmethod
    def claims(cls, path: Path) -> bool:
        return is_export(path)

    def advice(self) -> str:
        return f"{self.path} is an OMOP export, which needs a task, as in task=os_breast,ttnt_breast or task=os_lung"

    def load(self) -> harness.Dataset:
        if self.path is None:
            raise harness.InputError("data: give the path of the OMOP export, as in data=my_cdm")
        export = Export(self.path, self.options)
        vocabulary_files = self._vocabulary_files(export)
        people = People(export)
        visits = read_visits(people)
        records = [read_records(domain, people, visits) for domain in DOMAINS]
        conditions, drugs, *_ = records
        episode_rows = read_episodes(people)

        classified = [episode_rows["concept"], *(found.kinds["concept"] for found in (conditions, drugs))]
        used = [*people.concepts, episode_rows["phase"], *(ids for found in records for ids in found.concepts)]
        vocabulary = Vocabulary(vocabulary_files, used, classified)
        notes = missing.notes_on(people, records, vocabulary)

        cancers = {name.lower(): terms for name, terms in self.options.cancers.items()}
        kinds = [described(found, vocabulary) for found in records]
        condition_kinds, drug_kinds, *other_kinds = kinds
        episodes = sorted_out(episode_rows, cancers, vocabulary)
        diagnoses = milestones.first_diagnoses(conditions, condition_kinds, episodes, cancers, vocabulary)
        agents = anticancer_agents(drug_kinds, self.options.drugs, vocabulary)
        therapy = milestones.therapy(drugs, agents, episodes, diagnoses, notes)
        other_drugs = drug_kinds.with_columns(counts=~pl.int_range(pl.len()).is_in(agents["kind"].implode()))

        dated = [visits, episode_rows, *(found.rows for found in records)]
        frames = [*people.events(vocabulary), people.last_contacts(dated, notes), diagnoses, *therapy]
        frames.append(milestones.progressions(episodes, diagnoses))
        for found, its_kinds in zip(records, [condition_kinds, other_drugs, *other_kinds], strict=True):
            frames.append(as_events(found, its_kinds, vocabulary))

        causes = {
            f"DIAGNOSIS//{name}": missing.no_diagnosis(name, conditions, vocabulary, is_chosen=name in cancers)
            for name in cancer_names(cancers)
            if f"DIAGNOSIS//{name}" not in diagnoses["code"]
        }
        if not any(rows.height for rows in therapy):
            causes["LINE_OF_THERAPY"] = missing.no_therapy(drugs, vocabulary, is_chosen=bool(self.options.drugs))
        sites = people.persons.select("subject_id", "care_site_id")
        return harness.Dataset(
            _stacked(frames),
            notes=tuple(notes),
            subjects=sites if sites["care_site_id"].count() else None,
            checked=True,
            files=tuple(export.read | vocabulary_files.read),
            missing=causes,
        )

    def _vocabulary_files(self, export: Export) -> Export:
        if self.options.vocabulary is None:
            return export
        files = Export(self.options.vocabulary, tables.Reading())
        if VOCABULARY[0] not in files.files:
            raise harness.InputError(f"data.vocabulary: {files.path} has no table concept")
        return files


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """A column that a frame lacks is filled with a constant, which takes little memory."""
    defaults = {"modality": "ehr"}
    return pl.concat(
        frame.select(
            (pl.col(name) if name in frame.columns else pl.lit(defaults.get(name))).cast(dtype).alias(name)
            for name, dtype in _EVENTS.items()
        )
        for frame in frames
    )
