"""A small invented OMOP export. Concept ids under 1000 are invented too."""

from datetime import date, timedelta
from pathlib import Path

import polars as pl

from harness_plugins.omop.source import Omop

CONCEPTS = [
    (4112853, "Malignant tumor of breast", "Condition", "SNOMED", "Disorder", "254837009"),
    (443388, "Malignant tumor of lung", "Condition", "SNOMED", "Disorder", "363358000"),
    (432851, "Secondary malignant neoplastic disease", "Condition", "SNOMED", "Disorder", "128462008"),
    (21601387, "ANTINEOPLASTIC AGENTS", "Drug", "ATC", "ATC 2nd", "L01"),
    (8840, "milligram per deciliter", "Unit", "UCUM", "Unit", "mg/dL"),
    (1, "Ductal carcinoma, left breast", "Condition", "SNOMED", "Disorder", "a"),
    (2, "Adenocarcinoma of lung", "Condition", "SNOMED", "Disorder", "b"),
    (3, "Deposit in lung", "Condition", "SNOMED", "Disorder", "c"),
    (4, "Ménière's disease", "Condition", "SNOMED", "Disorder", "d"),
    (5, "Malignant neoplasm of main bronchus", "Condition", "ICD10CM", "Billing code", "C34.00"),
    (6, "Malignant tumor of colon", "Condition", "SNOMED", "Disorder", "e"),
    (7, "Ruled out", "Condition Status", "None", "Status", "f"),
    (10, "paclitaxel", "Drug", "RxNorm", "Ingredient", "g"),
    (11, "paclitaxel 100 MG Injection", "Drug", "RxNorm", "Clinical Drug", "h"),
    (12, "Taxol 30 MG Injection", "Drug", "RxNorm", "Branded Drug", "i"),
    (13, "ENDOCRINE THERAPY", "Drug", "ATC", "ATC 2nd", "L02"),
    (14, "tamoxifen", "Drug", "RxNorm", "Ingredient", "j"),
    (15, "aspirin", "Drug", "RxNorm", "Ingredient", "k"),
    (16, "celecoxib", "Drug", "RxNorm", "Ingredient", "l"),
    (17, "fluorouracil 50 MG/ML Topical Cream", "Drug", "RxNorm", "Clinical Drug", "m"),
    (20, "Creatinine", "Measurement", "LOINC", "Lab Test", "n"),
    (21, "Estrogen receptor", "Measurement", "LOINC", "Lab Test", "o"),
    (22, "Positive", "Meas Value", "LOINC", "Answer", "p"),
    (23, "Mastectomy", "Procedure", "SNOMED", "Procedure", "q"),
    (24, "Smoking status", "Observation", "LOINC", "Survey", "r"),
    (25, "Pathology report", "Type Concept", "None", "Note", "s"),
    (30, "AC-T", "Regimen", "HemOnc", "Regimen", "t"),
    (31, "Progression", "Episode", "Episode", "Disease Dynamic", "u"),
]
PARENTS = {1: [4112853], 2: [443388], 3: [443388, 432851], 10: [21601387], 11: [10], 12: [11], 14: [13]}
PARENTS |= {16: [21601387], 17: [21601387]}
COLUMNS = {
    "concept": "concept_id concept_name domain_id vocabulary_id concept_class_id concept_code",
    "concept_ancestor": "ancestor_concept_id descendant_concept_id",
    "concept_relationship": "concept_id_1 concept_id_2 relationship_id",
    "person": "person_id year_of_birth gender_concept_id",
    "death": "person_id death_date",
    "observation_period": "person_id observation_period_start_date observation_period_end_date",
    "visit_occurrence": "person_id visit_occurrence_id visit_start_date visit_end_date",
    "condition_occurrence": "person_id condition_start_date condition_concept_id",
    "drug_exposure": "person_id drug_exposure_start_date drug_concept_id",
    "measurement": "person_id measurement_date measurement_concept_id value_as_number",
    "procedure_occurrence": "person_id procedure_date procedure_concept_id",
    "observation": "person_id observation_date observation_concept_id value_as_number",
    "note": "person_id note_date note_text",
    "episode": "person_id episode_start_date episode_concept_id episode_object_concept_id episode_number",
}


def day(number):
    return date(2020, 3, 15) + timedelta(number)


def ancestors(concept):
    return [found for parent in PARENTS.get(concept, []) for found in (parent, *ancestors(parent))]


class Cdm:
    def __init__(self):
        self.rows = {name: [] for name in COLUMNS}
        for concept in CONCEPTS:
            self.add("concept", *concept)
        for concept in PARENTS:
            for ancestor in ancestors(concept):
                self.add("concept_ancestor", ancestor, concept)

    def add(self, table, *cells, **further):
        self.rows[table].append(dict(zip(COLUMNS[table].split(), cells, strict=True)) | further)

    def patient(self, id, *, cancer=1, drug=11, end=400):
        """Diagnosed on day -20, and treated on day 0."""
        self.add("person", id, 1960, 8532)
        self.add("observation_period", id, day(-1000), day(end))
        if cancer:
            self.add("condition_occurrence", id, day(-20), cancer)
        if drug:
            self.add("drug_exposure", id, day(0), drug)
        return self

    def tables(self):
        for name, rows in self.rows.items():
            yield name, pl.DataFrame(rows) if rows else pl.DataFrame(schema=COLUMNS[name].split())

    def write(self, folder="cdm"):
        Path(folder).mkdir(exist_ok=True)
        for name, table in self.tables():
            table.write_csv(f"{folder}/{name}.csv")
        return folder


def loaded(path, **options):
    return Omop(Omop.Options(**options), Path(path)).load()


def events(dataset, code="", *columns):
    """The subject, the code and any further columns of the events whose code begins so, in order."""
    rows = dataset.events.cast({"code": pl.String}).filter(pl.col("code").str.starts_with(code))
    rows = rows.with_columns(day=(pl.col("time").dt.date() - day(0)).dt.total_days())
    return rows.select("subject_id", "code", *columns).sort(pl.all()).rows()
