"""Says what an export lacks, in the report's notes and when a task finds no patient in it."""

from collections.abc import Sequence

import polars as pl

from .people import People
from .records import Records
from .vocabulary import Vocabulary

MAX_NAMED = 5
_GET_VOCABULARY = "give the folder of a whole OHDSI vocabulary as data.vocabulary=FOLDER"


def notes_on(people: People, records: Sequence[Records], vocabulary: Vocabulary) -> list[str]:
    notes = []
    export = people.export
    if people.deaths.is_empty():
        notes.append("The table death has no rows, so everyone counts as alive.")
    for table, count in people.strangers.items():
        notes.append(f"{count:,} rows of {table} belong to nobody in the table person, and are left out.")
    absent = [found.domain.table for found in records if found.rows.is_empty()]
    if absent:
        notes.append(f"These tables are missing or empty: {', '.join(absent)}.")
    if export.passed_over:
        names = ", ".join(export.passed_over[:MAX_NAMED])
        notes.append(f"Some files were not read, since their names are not quite those of a table: {names}.")
    used = pl.concat(found.kinds["concept"] for found in records).drop_nulls().unique()
    unnamed = vocabulary.names(used).null_count()
    if unnamed:
        notes.append(
            f"The table concept lacks {unnamed:,} of the {len(used):,} concepts in use, so they appear by their source "
            f"value or id. For their names, {_GET_VOCABULARY}."
        )
    if vocabulary.hierarchy != "concept_ancestor":
        notes.append(f"{_hierarchy_gap(vocabulary)}, so some cancers and anticancer drugs may not be recognised.")
    return notes


def no_diagnosis(cancer: str, conditions: Records, vocabulary: Vocabulary, *, is_chosen: bool) -> str:
    example = f"'data.cancers={{{cancer}: [CONCEPT_ID, WORDS_IN_ITS_NAME]}}'"
    if conditions.rows.is_empty():
        return "The table condition_occurrence is missing or empty, and no disease episode is of this cancer"
    if is_chosen:
        return f"No condition is among those that data.cancers lists for {cancer}"
    if vocabulary.concepts.is_empty():
        return f"The table concept is missing or names no concept in use: {_GET_VOCABULARY}, or give {example}"
    found = f"No condition descends from a malignant tumour of the {cancer}"
    if vocabulary.hierarchy != "concept_ancestor":
        return f"{found}. {_hierarchy_gap(vocabulary)}: {_GET_VOCABULARY}, or give {example}"
    return f"{found}. If the export has this cancer under other concepts, give {example}"


def no_therapy(drugs: Records, vocabulary: Vocabulary, *, is_chosen: bool) -> str:
    lacks = "No episode is a drug treatment, and"
    listing = "list the drugs, as in data.drugs=paclitaxel,tamoxifen"
    if drugs.rows.is_empty():
        return f"{lacks} the table drug_exposure is missing or empty"
    if is_chosen:
        return f"{lacks} no drug is among those that data.drugs lists"
    if vocabulary.concepts.filter(vocabulary="ATC").is_empty():
        tables = "the tables concept and concept_ancestor put no drug in an ATC class, which would tell anticancer ones"
        return f"{lacks} {tables}: {_GET_VOCABULARY}, or {listing}"
    return f"{lacks} no drug is in the ATC classes L01 and L02. If the export has anticancer drugs, {listing}"


def _hierarchy_gap(vocabulary: Vocabulary) -> str:
    instead = ", and concept_relationship stands in for it" if vocabulary.hierarchy else ""
    return f"The table concept_ancestor is missing or empty{instead}"
