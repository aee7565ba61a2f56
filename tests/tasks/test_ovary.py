import csv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from cohorts import MAPPINGS, shared
from sklearn import metrics
from sksurv.nonparametric import kaplan_meier_estimator
from support import ROOT, score_of

import harness
from harness import tables
from harness.stages.prepare.class_labels import CENSORED, cut_survival
from harness.stages.prepare.holdout import seeded_uniform

TASK = "survival_quartile_ovary"


def test_the_default_run_scores_under_the_weights():
    results = harness.run(task=TASK, out="run", scoring={"bootstrap": 20})
    (cohort,) = results["cohorts"]
    assert cohort["eligible"] + cohort["excluded"][CENSORED] == 358
    assert results.execution["model", "failed"].rows() == [("proportional_odds", 0), ("mlp", 0), ("middle", 0)]
    rows = results.predictions.filter(model="mlp").cast({"subject_id": int})
    rows = rows.join(pl.read_csv("run/answers/labels.csv"), on="subject_id")
    assert rows["weight"].max() > 1.5
    kappa = metrics.cohen_kappa_score(rows["label"], rows["call"], weights="quadratic", sample_weight=rows["weight"])
    assert score_of(results, "mlp", metric="quadratic_kappa")["value"] == pytest.approx(kappa)
    assert score_of(results, "middle", metric="quadratic_kappa")["value"] == 0


def test_the_embedded_rows_are_not_in_order_of_survival():
    rows = pl.read_csv(ROOT / "tasks/cohorts/ova.csv")
    assert (rows.height, rows["died"].sum()) == (358, 266)
    assert abs(np.corrcoef(rows["subject_id"], rows["days"])[0, 1]) < 0.15


def quartiles(rows):
    times, survival = kaplan_meier_estimator(rows["event"].to_numpy(), rows["days"].to_numpy())
    return [times[survival <= level + 1e-12][0] for level in (0.75, 0.5, 0.25)]


def classed(rows, cuts):
    """The subjects whose class is known, each weighted by scikit-survival's censoring curve of these rows."""
    times, followed = kaplan_meier_estimator(rows["event"].to_numpy(), rows["days"].to_numpy(), reverse=True)
    for subject, days, event in rows.iter_rows():
        if event or days >= cuts[-1]:
            quartile = 1 + sum(days > cut for cut in cuts) if event else 4
            yield subject, f"Q{quartile}", 1 / followed[times < min(days, cuts[-1])].min(initial=1)


def tcga():
    path = shared("tcga_ov_clinical.csv")
    rows = pl.read_csv(path, infer_schema_length=None).drop_nulls(["days_to_death", "vital_status"])
    rows = rows.select(subject_id="unique_patient_ID", days="days_to_death", event=pl.col("vital_status") == "deceased")
    return rows, {"use": str(MAPPINGS / "tcga_ovary.yaml"), "folder": path.parent}


def test_tcga_cut_points_and_weights_equal_scikit_survival():
    rows, data = tcga()
    developing = seeded_uniform(rows["subject_id"], 0, "side") < 0.75
    cuts = quartiles(rows.filter(developing))
    (cohort,) = harness.plan(task=TASK, data=data)["cohorts"]
    assert cohort["cuts_days"] == cuts
    assert cohort["excluded"][CENSORED] == rows.filter(~pl.col("event"), pl.col("days") < cuts[-1]).height

    harness.prepare(task=TASK, data=data, out="run")
    found = pl.read_csv("run/answers/labels.csv").sort("subject_id")
    subjects, labels, weights = zip(*sorted(classed(rows.filter(~developing), cuts)), strict=True)
    assert found["subject_id", "label"].rows() == list(zip(subjects, labels, strict=True))
    assert found["weight"].to_list() == pytest.approx(weights)


def test_weights_restore_the_quarters_of_tcga():
    rows, _ = tcga()
    subjects = cut_survival(
        rows, np.ones(rows.height, dtype=bool), SimpleNamespace(outcome=SimpleNamespace(quantiles=4))
    )[0]
    totals = subjects.drop_nulls("label").group_by("label").agg(pl.len(), pl.sum("weight")).sort("label")
    assert (totals["len"] / totals["len"].sum()).to_list() == pytest.approx([0.36, 0.27, 0.21, 0.15], abs=0.005)
    assert (totals["weight"] / rows.height).to_list() == pytest.approx([0.25] * 4, abs=0.01)


def test_the_tcga_tables_serve_the_task():
    data = {"use": str(MAPPINGS / "tcga_tables.yaml"), "folder": shared("tcga_tables")}
    (cohort,) = harness.plan(task=TASK, data=data)["cohorts"]
    rows = pl.read_csv(data["folder"] / "tcga_patients.csv", infer_schema_length=None).filter(project="OV")
    rows = rows.select("patient", days="OS.time", event=pl.col("OS") == 1).drop_nulls().filter(pl.col("days") > 0)
    assert cohort["cuts_days"] == quartiles(rows.filter(seeded_uniform(rows["patient"], 0, "side") < 0.75))


def seer_export(followed_months):
    random = np.random.default_rng(0)
    mapping = tables.read_yaml(MAPPINGS / "seer_ovary.yaml")["tables"][0]
    with Path("export.txt").open("w", newline="") as file:
        writer = csv.writer(file)
        names = ["Patient ID", *mapping["where"], "Year of diagnosis", "Survival months"]
        names += ["Vital status recode (study cutoff used)", "Histologic Type ICD-O-3"]
        writer.writerow([*names, *mapping["events"][-1]["columns"].values()])
        for number in range(400):
            stage, mean = (("Localized only", 90), ("Distant site(s)/node(s) involved", 20))[number % 2]
            months = int(random.exponential(mean))
            end = f"{min(months, followed_months):04}", "Dead" if months < followed_months else "Alive"
            facts = (
                "60-64 years",
                "White",
                "Unknown",
                stage,
                "Blank(s)",
                "Bilateral, single primary",
                "Positive/elevated",
            )
            writer.writerow([number, "Ovary", "One primary only", 2010, *end, 8441, *facts])
    return {"use": str(MAPPINGS / "seer_ovary.yaml"), "folder": "."}


@pytest.mark.slow
def test_an_invented_seer_export():
    results = harness.run(task=TASK, data=seer_export(130), scoring={"bootstrap": 100})
    assert results["cohorts"][0]["eligible"] == 400
    assert score_of(results, "proportional_odds", metric="quadratic_kappa")["low"] > 0.2


def test_short_follow_up_is_refused():
    with pytest.raises(harness.InputError, match="not reached"):
        harness.plan(task=TASK, data=seer_export(36))
