"""`harness prepare` on an OMOP export of 10 million rows, against polars reading and sorting the same tables."""

import sys
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from measure import show_preparation, usage

PERSONS, CONCEPTS_EACH, ROUNDS = 100_000, 500, 1
BREAST_CANCER, PACLITAXEL, ANTINEOPLASTIC, MG_PER_DL = 4112853, 1378382, 21601387, 8840
PEER = """
import sys, pathlib, polars as pl
tables = []
for path in pathlib.Path(sys.argv[1]).iterdir():
    table = pl.read_csv(path, try_parse_dates=True) if path.suffix == ".csv" else pl.read_parquet(path)
    dates = [name for name in table.columns if name.endswith("_date")]
    tables.append(table.sort("person_id", *dates[:1]) if "person_id" in table else table)
"""
# By table: the stem of its concept and date columns, its rows, and the other columns of CDM 5.4.
CLINICAL = {
    "measurement": (
        "measurement",
        "measurement",
        6_000_000,
        "measurement_time operator_concept_id value_as_concept_id range_low range_high unit_source_concept_id "
        "measurement_event_id meas_event_field_concept_id",
    ),
    "observation": (
        "observation",
        "observation",
        900_000,
        "value_as_string value_as_concept_id qualifier_concept_id qualifier_source_value observation_event_id "
        "obs_event_field_concept_id",
    ),
    "condition_occurrence": (
        "condition",
        "condition_start",
        900_000,
        "condition_end_date condition_end_datetime condition_status_concept_id stop_reason "
        "condition_status_source_value",
    ),
    "drug_exposure": (
        "drug",
        "drug_exposure_start",
        1_100_000,
        "drug_exposure_end_date drug_exposure_end_datetime verbatim_end_date stop_reason refills quantity days_supply "
        "sig route_concept_id lot_number route_source_value dose_unit_source_value",
    ),
    "procedure_occurrence": (
        "procedure",
        "procedure",
        660_000,
        "procedure_end_date procedure_end_datetime modifier_concept_id quantity modifier_source_value",
    ),
    "note": ("note_class", "note", 200_000, "note_title encoding_concept_id language_concept_id note_event_id"),
}


def days(numbers):
    return pl.Series(numbers).cast(pl.Int32).cast(pl.Date)


def clinical_table(name, first_concept, start, random):
    """Rows in no order, four in five of them before the landmark. Each person has one diagnosis and one first drug."""
    stem, dated, size, empty = CLINICAL[name]
    persons = len(start)
    size = size * persons // PERSONS
    person = random.integers(0, persons, size)
    day = start[person] + random.integers(-800, 200, size)
    concept = first_concept + (random.random(size) ** 3 * CONCEPTS_EACH).astype(int)
    if name in ("condition_occurrence", "drug_exposure"):
        person[:persons] = np.arange(persons)
        concept[:persons], day[:persons] = (PACLITAXEL, start) if stem == "drug" else (BREAST_CANCER, start - 30)
    table = pl.DataFrame(
        {
            f"{name}_id": np.arange(size),
            "person_id": person,
            f"{stem}_concept_id": concept,
            f"{dated}_date": days(day),
            f"{dated}_datetime": pl.Series((day * 1440 + random.integers(0, 1440, size)) * 60_000_000).cast(
                pl.Datetime
            ),
            f"{stem}_type_concept_id": 32817,
            "provider_id": random.integers(0, 500, size),
            "visit_occurrence_id": person * 1000 + day % 1000,
            f"{stem}_source_value": pl.Series(concept).cast(pl.String) + "-7",
            f"{stem}_source_concept_id": concept,
        }
    )
    number = pl.lit(random.normal(100, 20, size).round(1))
    if name in ("measurement", "observation"):
        table = table.with_columns(
            value_as_number=number,
            unit_concept_id=MG_PER_DL,
            unit_source_value=pl.lit("mg/dL"),
            value_source_value=number.cast(pl.String),
        )
    if name == "note":
        table = table.with_columns(note_text=pl.format("Seen in clinic, with a score of {}.", number))
    return table.with_columns(pl.lit(None, pl.Int64).alias(column) for column in [*empty.split(), "visit_detail_id"])


def invented_tables(persons=PERSONS):
    random = np.random.default_rng(0)
    everyone, start = np.arange(persons), random.integers(16_000, 18_000, persons)
    end = days(start + random.integers(200, 2000, persons))
    born = random.integers(1930, 1990, persons)
    yield "person", pl.DataFrame({"person_id": everyone, "gender_concept_id": 8532, "year_of_birth": born})
    yield "death", pl.DataFrame({"person_id": everyone, "death_date": end}).sample(fraction=0.4, seed=0)
    period = {"observation_period_start_date": date(2010, 1, 1), "observation_period_end_date": end}
    yield "observation_period", pl.DataFrame({"person_id": everyone, **period})
    for number, name in enumerate(CLINICAL):
        yield name, clinical_table(name, 1000 + number * CONCEPTS_EACH, start, random)
    invented = [(1000 + n, f"Invented concept {n}", "None", "None", str(n)) for n in range(6 * CONCEPTS_EACH)]
    real = [
        (BREAST_CANCER, "Malignant tumor of breast", "SNOMED", "Disorder", "254837009"),
        (PACLITAXEL, "paclitaxel", "RxNorm", "Ingredient", "56946"),
        (ANTINEOPLASTIC, "ANTINEOPLASTIC AGENTS", "ATC", "ATC 2nd", "L01"),
        (MG_PER_DL, "milligram per deciliter", "UCUM", "Unit", "mg/dL"),
    ]
    columns = ["concept_id", "concept_name", "vocabulary_id", "concept_class_id", "concept_code"]
    yield "concept", pl.DataFrame(real + invented, columns, orient="row")
    yield "concept_ancestor", pl.DataFrame({"ancestor_concept_id": ANTINEOPLASTIC, "descendant_concept_id": PACLITAXEL})


def write_exports(folder):
    Path(folder, "CSV").mkdir()
    for name, table in invented_tables():
        table.write_parquet(Path(folder, "Parquet", f"{name}.parquet"), mkdir=True)
        table.write_csv(Path(folder, "CSV", f"{name}.csv"), datetime_format="%Y-%m-%d %H:%M:%S")


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_exports(folder)
        for name in ("Parquet", "CSV"):
            path = f"{folder}/{name}"
            prepare = ["-m", "harness", "prepare", "task=os_breast", f"data={path}", f"out={folder}/run-{name}"]
            rounds = [
                (*usage(sys.executable, *prepare), *usage(sys.executable, "-c", PEER, path)) for _ in range(ROUNDS)
            ]
            show_preparation(f"Preparing from OMOP in {name}", rounds)


if __name__ == "__main__":
    main()
