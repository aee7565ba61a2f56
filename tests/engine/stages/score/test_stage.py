import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sksurv.metrics import concordance_index_censored, concordance_index_ipcw
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from support import cli, patients, plugin, score_of, study

import harness
from harness.stages.score.resampling import count_blocks

FAILS_SOME = "def predict(self, case): return None if case.value('N') % 5 == 0 else 1500 - 30 * case.value('N')"


def outcomes(rows):
    return Surv.from_arrays(rows["event"].to_numpy() == 1, rows["days"].to_numpy())


def uno(reference, rows, horizon=1826):
    return concordance_index_ipcw(outcomes(reference), outcomes(rows), -rows["value"].to_numpy(), horizon)[0]


def joined(out, model):
    labels = pl.read_csv(Path(out, "answers/labels.csv"), schema_overrides={"subject_id": pl.String})
    guesses = pl.read_csv(Path(out, "predictions.csv"), schema_overrides={"subject_id": pl.String})
    return labels.join(guesses.filter(model=model), on="subject_id").sort("subject_id")


@pytest.mark.parametrize("model", ["cox", "forest", "text_probe", "random"])
def test_scikit_survival_recomputes_the_scores_from_the_two_files(breast, model):
    rows = joined(breast.out, model)
    harrell = concordance_index_censored(
        rows["event"].to_numpy() == 1, rows["days"].to_numpy(), -rows["value"].to_numpy()
    )
    assert score_of(breast, model)["value"] == pytest.approx(uno(rows, rows), abs=1e-12)
    assert score_of(breast, model, metric="harrell_c")["value"] == pytest.approx(harrell[0], abs=1e-12)
    assert score_of(breast, model, metric="harrell_c")["pairs"] == sum(harrell[1:4])


def test_results_have_the_public_fields(breast):
    results = json.loads((breast.out / "results.json").read_text())
    fields = {
        "cohorts": "task data eligible development test events excluded",
        "scores": "task model evidence metric view value low high eligible evaluated pairs reason "
        "horizon_days group share",
        "comparisons": "task evidence metric view model baseline difference low high adjusted_low adjusted_high "
        "group share baseline_evidence",
        "execution": "task model evidence predictions failed attempts cost_usd cost_per_prediction_usd "
        "median_seconds p95_seconds",
    }
    assert results["format"] == 1
    assert results == dict(breast)
    assert all(set(names.split()) <= set(results[table][0]) for table, names in fields.items())
    assert (len(results["scores"]), len(results["comparisons"])) == (4 * 12 * 3, 6 * 12 * 3)
    header = (breast.out / "predictions.csv").read_text().partition("\n")[0]
    assert header.startswith("task,model,evidence,subject_id,repetition,status,value,horizon_days,risk,risk:182.6,")


def test_intervals_and_differences_equal_a_scikit_survival_loop_over_the_same_resamples():
    results = harness.run(
        **study(plugin=plugin(FAILS_SOME), model=["mine", "random", {"use": "random", "name": "twin"}])
    )
    mine, random = joined("run", "mine"), joined("run", "random")
    draws = [np.repeat(np.arange(40), counts) for block in count_blocks(40, 50, 0) for counts in block]
    ours = np.array([uno(mine, mine[draw].drop_nulls("value")) for draw in draws])
    gaps = ours - [uno(mine, random[draw]) for draw in draws]
    score = score_of(results, "mine", "accepted")
    assert [score["low"], score["high"]] == pytest.approx(np.percentile(ours, [2.5, 97.5]))

    pair = results.comparisons.filter(model="mine", baseline="random", metric="uno_c", view="accepted").row(named=True)
    gap = uno(mine, mine.drop_nulls("value")) - uno(mine, random)
    margin = stats.t.ppf(1 - 0.025 / 3, mine.drop_nulls("value")["event"].sum() - 1) * gaps.std(ddof=1)
    expected = [gap, *np.percentile(gaps, [2.5, 97.5]), gap - margin, gap + margin]
    assert [pair[k] for k in ("difference", "low", "high", "adjusted_low", "adjusted_high")] == pytest.approx(expected)
    twins = results.comparisons.filter(model="random", baseline="twin").filter(pl.col("metric").str.ends_with("_c"))
    assert twins["low"].to_list() == twins["high"].to_list() == [0] * 6


@pytest.mark.parametrize("subjects", [1, 7, 3000, 40_000])
def test_resamples_are_multinomial_draws_of_the_whole_sample(subjects):
    counts = np.concatenate(list(count_blocks(subjects, 300, 1)))
    assert counts.shape == (300, subjects)
    assert (counts.sum(axis=1) == subjects).all()
    assert (counts == 0).mean() == pytest.approx((1 - 1 / subjects) ** subjects, abs=0.03)


def test_the_fallback_is_the_development_splits_restricted_mean():
    results = harness.run(**study(plugin=plugin(FAILS_SOME), model="mine", split={"development": 0.4}))
    development = pl.read_parquet("run/evidence/os_breast/splits.parquet").filter(role="development")
    times, survival = kaplan_meier_estimator(development["event"].to_numpy(), development["days"].to_numpy())
    fallback = np.diff([0, *times, 1826]) @ np.append(1, survival)
    rows = joined("run", "mine")
    assert results["tasks"][0]["fallback_days"] == pytest.approx(fallback)
    filled = rows.with_columns(pl.col("value").fill_null(fallback))
    assert score_of(results, "mine", "fallback")["value"] == pytest.approx(uno(rows, filled))
    accepted, penalised = score_of(results, "mine", "accepted"), score_of(results, "mine")
    assert (accepted["eligible"], accepted["evaluated"]) == (rows.height, rows["value"].count())
    assert penalised["evaluated"] == rows.height
    assert penalised["pairs"] > accepted["pairs"]
    assert penalised["value"] < accepted["value"]

    rescored = harness.score(out="run", reference="all", fallback_days=10)
    everyone = pl.concat([development["days", "event"].cast(pl.Int64), rows["days", "event"]])
    filled = rows.with_columns(pl.col("value").fill_null(10))
    assert score_of(rescored, "mine", "fallback")["value"] == pytest.approx(uno(everyone, filled))


def test_with_no_fallback_that_view_is_null_only_if_a_case_failed():
    results = harness.run(**study(plugin=plugin(FAILS_SOME), model=["mine", "random"]))
    assert score_of(results, "mine", "fallback")["value"] is None
    assert "no fallback" in score_of(results, "mine", "fallback")["reason"]
    assert score_of(results, "random", "fallback")["value"] == score_of(results, "random")["value"]


def test_inestimable_resamples_are_counted():
    labels = pl.DataFrame({"subject_id": range(20), "days": range(1, 21), "event": [1] + [0] * 19})
    score = score_of(harness.score(labels, labels.drop("event")), "model")
    assert score["inestimable"] == sum((block[:, 0] == 0).sum() for block in count_blocks(20, 1000, 0)) > 300
    assert (score["value"], score["low"], score["horizon_days"]) == (1, pytest.approx(0.025), 19)


def test_an_outside_scorer_gets_intervals_and_a_broken_one_stops_no_other():
    mean = """
    higher_is_better = False
    def score(self, counts):
        return counts @ self.sample.labels["days"].to_numpy() / counts.sum(axis=1)
    def details(self):
        return {"spread": np.nan}
    def tables(self):
        return {"sizes": [{"subjects": np.int64(self.sample.labels.height)}]}
    """
    broken = "def score(self, counts): {}[self.sample.labels['subject_id'][0]]"
    plugins = [plugin(mean, "mean_days", "Scorer"), plugin(broken, "broken", "Scorer")]
    results = harness.run(**study(plugin=plugins, model="random", data=patients()))
    score = score_of(results, "random", "accepted", "mean_days")
    assert score["low"] < score["value"] == pytest.approx(joined("run", "random")["days"].mean())
    assert results["sizes"][0]["subjects"] == 40
    assert "KeyError: '…'" in score_of(results, "random", "accepted", "broken")["reason"]
    assert score_of(results, "random")["value"] is not None


@pytest.mark.slow
def test_subjects_whose_ids_look_like_formulas_are_scored_like_any_other():
    renamed = {f"p{n}": f"{sign}p{n}" for n, sign in enumerate(["-", "=", "+", "@", "'-", "'"])}
    events = patients().with_columns(pl.col("subject_id").replace(renamed))
    results = harness.run(**study(data=events, model="random", subgroups=[{"by": "N", "cuts": [6]}], permutations=2))
    ranked = results.scores.filter(metric="uno_c", view="penalised")
    assert dict(ranked["group", "eligible"].rows()) == {"all": 40, "N: under 6": 6, "N: 6 and over": 34}
    assert set(results.predictions["subject_id"]) == set(events["subject_id"])
    assert cli("show", "out=run", "subject=-p0").stdout.count("| N: 0") == 1
    own = results.predictions.filter(permutation=0).select("subject_id", days="value")
    own = own.with_columns(pl.col("subject_id").replace("'-p4", "''-p4"))  # as it is, it reads as a guarded -p4
    for predictions in (own, "run/predictions.csv"):
        again = harness.score("run/answers/labels.csv", predictions, horizon_days=1826, bootstrap=0)
        assert again.scores.filter(metric="uno_c", view="penalised")["value"].item() == ranked["value"][0]
