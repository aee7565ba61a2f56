"""Invented cohorts of any size, in each source's format. Each function writes one, and returns its settings."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from conformal import simulated as simulated_scores

from harness_plugins.sources.simulated import Simulated

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))
from omics_support import hodgkin_like, matrix, planted  # noqa: E402

SUBTYPES = ["BCR::ABL1", "ETV6::RUNX1", "KMT2A-r", "DUX4-r", "MEF2D-r", "ZNF384-r", "iAMP21", "PAX5alt"]


def _events(count, cancer):
    return Simulated(Simulated.Options(subjects=count, cancer=cancer)).load().events


def simulated(folder, count):
    return {"task": "ttnt_breast", "data": {"subjects": count, "cancer": "breast"}}


def event_table(folder, count):
    _events(count, "breast").write_csv(folder / "events.csv")
    return {"task": "os_breast", "data": str(folder / "events.csv")}


def meds(folder, count):
    events = _events(count, "lung").filter(pl.col("available_time").is_null()).drop("available_time", "modality")
    events = events.with_columns(pl.col("subject_id").rank("dense").cast(pl.Int64), pl.col("time").cast(pl.Datetime))
    for (shard,), rows in events.group_by(pl.col("subject_id") % 4):
        rows.write_parquet(folder / f"meds/data/{shard}.parquet", mkdir=True)
    return {"task": "os_lung", "data": str(folder / "meds")}


def cbioportal(folder, count):
    random, ids = np.random.default_rng(0), pl.Series("PATIENT_ID", np.arange(count))
    months, status = random.uniform(3, 60, count).round(1), random.choice(["0:LIVING", "1:DECEASED"], count)
    patients = pl.DataFrame([ids]).with_columns(AGE=random.integers(30, 90, count), OS_STATUS=status, OS_MONTHS=months)
    drugs = [
        pl.DataFrame([ids]).with_columns(START_DATE=day.astype(int), STOP_DATE=None, AGENT=pl.lit(agent))
        for day, agent in ((np.full(count, 10), "Cisplatin"), (months * random.uniform(15, 30, count), "Docetaxel"))
    ]
    drugs = pl.concat([drugs[0], drugs[1][::2]]).with_columns(
        EVENT_TYPE=pl.lit("Treatment"), TREATMENT_TYPE=pl.lit("Chemotherapy")
    )
    (folder / "study").mkdir()
    for name, table in (("clinical_patient", patients), ("timeline_treatment", drugs)):
        table.write_csv(folder / f"study/data_{name}.txt", separator="\t")
    return {"task": "ttnt_lung", "data": {"use": str(folder / "study"), "cancer": "lung"}}


def mapping(folder, count):
    random = np.random.default_rng(0)
    age, stage = random.integers(30, 90, count), random.integers(1, 5, count)
    death, followed = random.exponential(3e5 / (age * stage)), random.uniform(100, 6000, count)
    table = {"id": np.arange(count), "age": age, "stage": stage, "start": ["2010-01-01"] * count}
    table |= {
        "end": np.datetime64("2010-01-02") + np.minimum(death, followed).astype(int),
        "dead": 1 * (death < followed),
    }
    pl.DataFrame(table).write_csv(folder / "patients.csv")
    events = "{code: DIAGNOSIS//ovary, time: start}, {columns: {AGE: age, STAGE: stage}, time: start}, "
    events += "{code: MEDS_DEATH, time: end, where: {dead: 1}}, {code: LAST_CONTACT, time: end, where: {dead: 0}}"
    (folder / "mapping.yaml").write_text(f"subject: id\ntables: [{{file: patients.csv, events: [{events}]}}]")
    return {"task": "survival_quartile_ovary", "data": str(folder / "mapping.yaml")}


def score_table(folder, count):
    names = {f"subtype {number}": name for number, name in enumerate(SUBTYPES)}
    table = simulated_scores(count, len(names)).rename(names).with_columns(pl.col("^.*_class$").replace(names))
    table.write_csv(folder / "scores.csv")
    return {"task": "all_subtype", "data": str(folder / "scores.csv"), "model": "scores"}


def expression_matrix(folder, count):
    values, classes = planted(count, 500, len(SUBTYPES))
    ids = pl.Series("id", [f"S{number}" for number in range(count)])
    pl.DataFrame(values.round(2), [f"ENSG{n:011}" for n in range(500)]).insert_column(0, ids).write_csv(
        folder / "genes.csv"
    )
    pl.DataFrame([ids, pl.Series("subtype", SUBTYPES).gather(classes)]).write_csv(folder / "labels.csv")
    return {"task": "all_subtype", "data": {"use": str(folder / "genes.csv"), "labels": str(folder / "labels.csv")}}


def geo(folder, count):
    (path := folder / "GSE1_series_matrix.txt").write_text(matrix(*hodgkin_like(count, 765)))
    return {"task": "response_hodgkin", "data": str(path)}


USUAL_SIZES = dict.fromkeys([simulated, event_table, meds, cbioportal, mapping, score_table], 1000)
USUAL_SIZES |= {expression_matrix: 100, geo: 100}
