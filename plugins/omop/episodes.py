"""The oncology episode table: diagnoses, lines of therapy and progressions. No episode's end is evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from harness import tables

from .cancers import cancer_names, is_cancer
from .cells import TIME, concept_ids, record_ids, times
from .people import People
from .vocabulary import Vocabulary

TREATMENT_REGIMEN = 32531
CANCER_DRUG_TREATMENT = 32941
_PROGRESSION = r"(?i)^(disease )?(progression|recurrence)$"
_DRUG_PROCEDURE = r"(?i)chemo|hormon|endocrine|immuno|targeted|antineoplastic|systemic|drug"
"""Surgery and radiotherapy are regimens too, with a procedure as their object."""
_SCHEMA = pl.Schema(
    {
        "subject_id": pl.String(),
        "time": TIME,
        "id": pl.String(),
        "parent": pl.String(),
        "phase": pl.Int64(),
        "concept": pl.Int64(),
        "number": pl.Float64(),
    }
)


@dataclass(frozen=True)
class Episodes:
    """Each frame has `subject_id` and `time`."""

    diagnoses: pl.DataFrame
    """With the `cancer`."""
    progressions: pl.DataFrame
    regimens: pl.DataFrame
    """With the regimen's `name`, its `phase`, its `number` if it has one, and whether it is `of_other_disease`."""


def read_episodes(people: People) -> pl.DataFrame:
    """`phase` is the episode's own concept, and `concept` that of its object."""
    frames = [pl.DataFrame(schema=_SCHEMA)]
    optional = ["episode_id", "episode_parent_id", "episode_object_concept_id", "episode_number"]
    optional += ["episode_start_date", "episode_start_datetime"]  # the extension to CDM 5.3 has only the second
    for ids, part in people.parts("episode", ["episode_concept_id"], optional):
        time, _ = times(part, "episode_start", people.export.reading)
        part.refuse(time.is_null(), "episode_start_date", "is empty")
        columns = [ids, time, record_ids(part, "episode_id"), record_ids(part, "episode_parent_id")]
        columns += [concept_ids(part, "episode_concept_id"), concept_ids(part, "episode_object_concept_id")]
        frames.append(pl.DataFrame([*columns, tables.numbers(part, "episode_number")], _SCHEMA))
    return pl.concat(frames)


def sorted_out(episodes: pl.DataFrame, chosen: Mapping[str, Sequence[str]], vocabulary: Vocabulary) -> Episodes:
    episodes = episodes.with_columns(
        name=vocabulary.names(episodes["concept"]),
        domain=vocabulary.detail(episodes["concept"], "domain"),
        phase_name=vocabulary.names(episodes["phase"]),
        source_concept=pl.lit(None, pl.Int64),
    )
    is_treatment = pl.col("phase").is_in([TREATMENT_REGIMEN, CANCER_DRUG_TREATMENT]).fill_null(False)
    diseases = episodes.filter(~is_treatment, pl.col("domain").fill_null("Condition") == "Condition")
    diagnoses = pl.concat(
        diseases.filter(is_cancer(name, diseases, chosen, vocabulary)).with_columns(cancer=pl.lit(name))
        for name in cancer_names(chosen)
    )
    other_diseases = diseases.filter(domain="Condition").join(diagnoses, on="id", how="anti")["id"]
    is_local = (pl.col("domain") == "Procedure") & ~pl.col("name").str.contains(_DRUG_PROCEDURE)
    regimens = episodes.filter(is_treatment, (pl.col("phase") == CANCER_DRUG_TREATMENT) | ~is_local.fill_null(False))
    treats_other = pl.col("parent").is_in(other_diseases.drop_nulls().implode()).fill_null(False)
    return Episodes(
        diagnoses.select("subject_id", "time", "cancer"),
        episodes.filter(pl.col("phase_name").str.contains(_PROGRESSION)).select("subject_id", "time"),
        regimens.select("subject_id", "time", "name", "phase", "number", of_other_disease=treats_other),
    )


def numbered_lines(regimens: pl.DataFrame) -> pl.DataFrame:
    """A person's numbered regimens or, without any, their numbered drug treatments, which may each hold several."""
    numbered = regimens.filter(pl.col("number") >= 1)
    is_regimen = pl.col("phase") == TREATMENT_REGIMEN
    lines = numbered.filter(is_regimen | ~is_regimen.any().over("subject_id"))
    return lines.select("subject_id", "time", code=pl.lit("LINE_OF_THERAPY"), numeric_value="number")
