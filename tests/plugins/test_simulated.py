import numpy as np
import polars as pl
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from support import score_of

import harness
from harness_plugins.sources.simulated import Simulated


def events(**options):
    return Simulated(Simulated.Options(**options)).load().events


def test_is_seeded_and_of_any_size():
    assert events(subjects=50).equals(events(subjects=50))
    assert not events(subjects=50).equals(events(subjects=50, seed=1))
    assert events(subjects=1, cancer="lung")["subject_id"].n_unique() == 1


@pytest.mark.slow
def test_the_true_risk_is_the_log_hazard_and_no_model_beats_it():
    results = harness.run(task="ttnt_breast", data={"subjects": 3000}, model=["cox", "text_probe"])
    labels = pl.read_csv(results.out / "answers/labels.csv")
    rows = labels.join(pl.read_csv(results.out / "answers/subjects.csv"), on="subject_id")
    outcomes = Surv.from_arrays(rows["event"].to_numpy() == 1, rows["days"].to_numpy())
    assert CoxPHSurvivalAnalysis().fit(rows.select("true_risk").to_numpy(), outcomes).coef_[0] == pytest.approx(
        1, abs=0.12
    )
    truth = harness.score(labels, rows.select("subject_id", days=np.exp(-pl.col("true_risk"))), horizon_days=1826)
    for model in ("cox", "text_probe"):
        assert 0.62 < score_of(results, model)["value"] < score_of(truth, "model")["value"]
    assert 0.1 < 1 - rows["event"].mean() < 0.6
    assert set(results["cohorts"][0]["event_types"]) == {"next line", "death"}


def test_its_late_rows_would_leak_without_their_availability_time():
    careless = events(subjects=1000).drop("available_time")
    assert score_of(harness.run(task="ttnt_breast", data=careless, model="text_probe"), "text_probe")["value"] > 0.75


def test_image_risk_adds_a_trait_that_no_row_shows():
    pytest.importorskip("tifffile", reason="needs the imaging extra")
    none, some, more = (
        Simulated(Simulated.Options(subjects=4, cancer="lung", images=True, image_risk=risk)).load()
        for risk in (0, 1, 2)
    )
    known = pl.col("code").str.contains("^(REPORT|STAGE|ECOG|SLIDE|CT|LAB//ldh)")
    assert none.events.filter(known).equals(more.events.filter(known))
    trait = (some.subjects["true_risk"] - none.subjects["true_risk"]).to_numpy()
    assert trait.std() > 0
    assert (more.subjects["true_risk"] - none.subjects["true_risk"]).to_numpy() == pytest.approx(2 * trait)
