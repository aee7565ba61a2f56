"""A job for each feature, on invented patients. Each function writes its input, and returns the command to time.

The registry is untidy on purpose: ids in text, times that all differ, empty cells, words and skewed numbers.
"""

from typing import NamedTuple

import numpy as np
import omop as invented_omop
import polars as pl
import pyreadstat
from notes import write_events

import harness

OUTCOME = {"time": "os_days", "event": "status", "event_values": ["dead"]}
PATIENTS_PER_ASKED = 40
"""A language model is asked about one patient in this many."""


class Job(NamedTuple):
    command: str
    settings: dict
    """Without `out`, the command gets a new folder each time."""
    files: tuple = ()


def registry(patients, seed=1):
    random = np.random.default_rng(seed)
    age = random.integers(25, 95, patients)
    stage = random.integers(0, 4, patients)
    hazard = np.exp((age - 60) / 30 + stage / 3) / 4000
    death = random.exponential(1 / hazard)
    days = np.minimum(death, random.uniform(30, 4000, patients))
    columns = {
        "patient_id": [f"R{seed}-{number:07}" for number in random.permutation(patients)],
        "os_days": days.round(4) + 1,
        "status": np.where(death > days, "alive", "dead"),
        "age": age,
        "stage": np.array(["I", "II", "III", "IV"])[stage],
        "hospital": [f"Hospital {number}" for number in random.zipf(1.5, patients) % 40],
        "smoker": random.choice(["yes", "no", "unknown"], patients),
        "nomogram": (1 - np.exp(-1826 * hazard * random.lognormal(0, 0.6, patients))).round(4).clip(0.001, 0.999),
    }
    for number in range(12):
        values = random.lognormal(1, 0.8, patients).round(2)
        columns[f"lab_{number}"] = pl.Series(np.where(random.random(patients) < 0.2, np.nan, values), nan_to_null=True)
    return pl.DataFrame(columns)


def _study(folder, table, data=OUTCOME, **settings):
    table.write_csv(folder / "patients.csv")
    return {"data": {"use": folder / "patients.csv", **data}, "model": "cox"} | settings


def _predicted(folder, study, name="run"):
    return harness.predict(out=harness.prepare(**study, out=folder / name))


def _scored(folder, study, name="run"):
    out = _predicted(folder, study, name)
    harness.score(out=out)
    return out


def one_table(folder, patients):
    return Job("run", _study(folder, registry(patients), model=["cox", "forest", "column/nomogram"]))


def column_with_gaps(folder, patients):
    study = _study(folder, registry(patients), model="column/lab_1")
    return Job("predict", {"out": harness.prepare(**study, out=folder / "run")})


def classes(folder, patients):
    table = registry(patients).drop("os_days")
    return Job("run", _study(folder, table.rename({"status": "group"}), {"label": "group"}, model="logistic"))


def another_cohort(folder, patients):
    registry(patients // 2, seed=2).write_csv(folder / "test.csv")
    return Job("prepare", _study(folder, registry(patients // 2), OUTCOME | {"test": folder / "test.csv"}))


def competing_risks_and_entry(folder, patients):
    is_other_cause = (pl.col("status") == "dead") & (pl.int_range(pl.len()) % 3 == 0)
    table = registry(patients).with_columns(
        status=pl.when(is_other_cause).then(pl.lit("other cause")).otherwise("status"),
        entry_days=pl.col("os_days") * np.random.default_rng(0).uniform(-1, 0.5, patients).clip(0),
    )
    return Job("run", _study(folder, table, OUTCOME | {"competing_values": ["other cause"], "entry": "entry_days"}))


def added_value_and_subgroups(folder, patients):
    settings = {"model": ["cox", "column/nomogram"], "baseline": "column/nomogram", "subgroups": ["stage", "smoker"]}
    return Job("score", {"out": _predicted(folder, _study(folder, registry(patients), **settings))})


def cross_validation(folder, patients):
    return Job("run", _study(folder, registry(patients), split={"folds": 5}))


def predictions_file(folder, patients):
    table = registry(patients).rename({"patient_id": "subject_id", "os_days": "days"})
    table.select("subject_id", "days", event=(pl.col("status") == "dead").cast(int)).write_csv(folder / "labels.csv")
    risks = table.select("subject_id", "nomogram", pl.col("age") / 100)
    risks = risks.unpivot(index="subject_id", variable_name="model", value_name="risk")
    risks.with_columns(horizon_days=1826).write_csv(folder / "risks.csv")
    return Job("score", {"labels": folder / "labels.csv", "predictions": folder / "risks.csv"})


def memorisation(folder, patients):
    return Job("run", _study(folder, registry(patients), memorisation=True))


def development_only(folder, patients):
    return Job("run", _study(folder, registry(patients), evaluate="development"))


def plan(folder, patients):
    return Job("plan", _study(folder, registry(patients)))


def report(folder, patients):
    return Job("report", {"out": _scored(folder, _study(folder, registry(patients), model=["cox", "random"]))})


def unchanged_rerun(folder, patients):
    study = _study(folder, registry(patients))
    return Job("run", study | {"out": _scored(folder, study)})


def added_model(folder, patients):
    return Job("run", {"out": _scored(folder, _study(folder, registry(patients))), "add_model": "column/nomogram"})


def compare(folder, patients):
    study = _study(folder, registry(patients))
    return Job("compare", {}, tuple(_scored(folder, study | {"model": model}, model) for model in ("cox", "random")))


def kit(folder, patients):
    written = harness.kit(**_study(folder, registry(patients)), out=folder / "run", to=folder / "kit")
    return Job("prepare", {"data": written, "model": "cox"})


def utf16_with_decimal_commas(folder, patients):
    text = registry(patients).write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    (folder / "patients.csv").write_bytes(text.encode("utf-16"))
    return Job("prepare", {"data": {"use": folder / "patients.csv", **OUTCOME}})


def spss(folder, patients):
    pyreadstat.write_sav(registry(patients).to_pandas(), folder / "patients.sav")
    return Job("prepare", {"data": {"use": folder / "patients.sav", **OUTCOME}})


def omop(folder, patients):
    for name, table in invented_omop.invented_tables(max(200, patients // 4)):
        table.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    return Job("prepare", {"task": "os_breast", "data": folder})


def masked_notes(folder, patients):
    write_events(folder / "events.parquet", max(100, patients // 10 // 100 * 100), words=200)
    return Job("prepare", {"task": "os_breast", "data": folder / "events.parquet"})


def _asking(folder, patients, server, **options):
    model = server.model("openai", **options)
    limit = max(20, patients // PATIENTS_PER_ASKED)
    return _study(folder, registry(patients), model=model, limit=limit, deidentified=True, budget=10_000)


def prompts_with_examples(folder, patients, server):
    return Job("run", _asking(folder, patients, server, examples=4))


def plan_after_a_pilot(folder, patients, server):
    study = _asking(folder, patients, server)
    out = _predicted(folder, study | {"limit": 30})
    return Job("plan", study | {"limit": None, "out": out})


LOCAL = [
    one_table,
    column_with_gaps,
    classes,
    another_cohort,
    competing_risks_and_entry,
    added_value_and_subgroups,
    cross_validation,
    predictions_file,
    memorisation,
    development_only,
    plan,
    report,
    unchanged_rerun,
    added_model,
    compare,
    kit,
    utf16_with_decimal_commas,
    spss,
    omop,
    masked_notes,
]
WITH_SERVER = [prompts_with_examples, plan_after_a_pilot]
