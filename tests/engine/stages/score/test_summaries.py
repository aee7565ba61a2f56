from pathlib import Path

import numpy as np
import polars as pl
import pytest
from blind_support import command_line
from sksurv.metrics import concordance_index_ipcw
from sksurv.util import Surv
from support import ROOT, plugin, study

import harness
from harness.stages.score.resampling import count_blocks

TASKS = ["os_breast", "ttnt_breast", "os_lung", "ttnt_lung"]
RANKING = {"metric": "uno_c", "view": "penalised", "group": "all"}


def scored(**settings):
    return harness.score(out=harness.predict(out=harness.prepare(**settings)))


def uno(rows, reference=None):
    truth, weights = (
        Surv.from_arrays(r["event"] == 1, r["days"]) for r in (rows, rows if reference is None else reference)
    )
    return concordance_index_ipcw(weights, truth, -rows["value"].to_numpy(), tau=1826)[0]


@pytest.fixture(scope="module")
def main(tmp_path_factory):
    out = tmp_path_factory.mktemp("main")
    data, scoring = {"use": "simulated", "subjects": 500}, {"bootstrap": 40, "horizon_days": 1826, "metrics": "uno_c"}
    results = scored(
        task=TASKS, data=data, model=["cox", "text_probe", "random"], baseline="cox", scoring=scoring, out=out
    )
    return results, results.predictions.join(pl.read_csv(out / "answers/labels.csv"), on=["task", "subject_id"])


@pytest.mark.slow
def test_a_headline_is_the_mean_of_both_tasks_on_the_same_resampled_patients(main):
    results, rows = main
    tasks = [rows.filter(task=task, model="cox") for task in TASKS[:2]]
    everyone = pl.concat(task["subject_id"] for task in tasks).unique().sort()
    means = []
    for counts in next(count_blocks(len(everyone), 40, 0)):
        drawn = everyone[np.repeat(np.arange(len(everyone)), counts)].to_frame()
        means.append(np.mean([uno(drawn.join(task, on="subject_id"), task) for task in tasks]))
    ours = results.scores.filter(task="headline_breast", model="cox", **RANKING).row(named=True)
    assert ours["value"] == pytest.approx(np.mean([uno(task) for task in tasks]))
    assert [ours["low"], ours["high"]] == pytest.approx(np.quantile(means, [0.025, 0.975]))
    assert ours["eligible"] == len(everyone)


def test_all_patients_are_pooled_by_endpoint(main):
    results, rows = main
    values = dict(results.scores.filter(model="cox", **RANKING)["task", "value"].rows())
    assert values["os_all"] == pytest.approx(uno(rows.filter(pl.col("task").is_in(TASKS[::2]), model="cox")))
    assert values["headline_all"] == pytest.approx((values["os_all"] + values["ttnt_all"]) / 2)
    assert [line["task"] for line in results["tasks"]] == TASKS


def test_a_baseline_is_the_only_reference_and_the_family_is_what_is_shown(main):
    pairs = main[0].comparisons.filter(**RANKING)
    assert set(pairs["baseline"]) == {"cox"}
    assert pairs.filter(pl.col("task").is_in(TASKS)).height == 8
    assert set(pairs["family"]) == {pairs.height}
    with pytest.raises(harness.InputError, match="baseline: os_breast: unknown model 'cocks'; did you mean 'cox'"):
        harness.plan(task="os_breast", baseline="cocks")


def test_tasks_on_different_data_have_no_summary():
    assert scored(task=TASKS[:3], model="random", scoring={"bootstrap": 0}, out="run")["summaries"] == []


def with_a_copy(name, others):
    Path(f"{name}.yaml").write_text((ROOT / "tasks/os_breast.yaml").read_text().replace("1826", "730"))
    data = {"use": "simulated", "subjects": 60}
    results = scored(task=[*others, f"{name}.yaml"], data=data, model="random", scoring={"bootstrap": 0}, out="run")
    return {summary["task"]: summary["tasks"] for summary in results["summaries"]}


@pytest.mark.slow
def test_an_edited_copy_of_a_task_does_not_count_its_patients_twice():
    assert with_a_copy("two_years", TASKS[:1]) == {}
    assert with_a_copy("two_years", TASKS[:3]) == {"headline_breast": TASKS[:2], "os_all": ["os_breast", "os_lung"]}


def test_show_finds_a_patient_in_any_task_and_names_the_others():
    data = {"use": "simulated", "subjects": 20}
    harness.predict(out=harness.prepare(task=TASKS, data=data, model="random", out="run"))
    subject = pl.read_csv("run/answers/labels.csv").filter(task="ttnt_lung")["subject_id"][0]
    shown = " ".join(command_line("show", "out=run", f"subject={subject}").split())
    assert shown.endswith("This is os_lung alone. For the patient's other tasks, give task=ttnt_lung.")
    assert "alone" not in command_line("show", "out=run", f"subject={subject}", "task=ttnt_lung")


def test_a_task_keeps_a_name_that_a_summary_would_take():
    assert with_a_copy("os_all", ["os_lung"]) == {}


def test_a_headline_without_a_score_still_has_its_cost():
    data = {"use": "simulated", "subjects": 20}
    results = scored(task=TASKS[:2], data=data, model="random", limit=1, scoring={"bootstrap": 5}, out="run")
    line = results.table("frontier").filter(task="headline_breast").row(named=True)
    assert line["best_probability"] is None
    assert line["cost_per_prediction_usd"] == pytest.approx(results.execution["cost_per_prediction_usd"].mean())


UNEVEN = """
class Options(harness.Options):
    answers: dict[str, str]
    failing: dict[str, float]

def predict(self, case):
    failure, risk = np.random.default_rng(int(case.digest, 16)).random(2)
    if failure < self.options.failing[self.task.name]:
        raise ValueError("no answer")
    return {
        "days": 2000 * (1 - risk),
        "risk": harness.Risk(risk),
        "risk_score": harness.RiskScore(risk),
        "curve": harness.Curve([100, 5000], [1 - risk / 2, 1 - risk]),
    }[self.options.answers[self.task.name]]
"""


@pytest.mark.parametrize("seed", range(4))
def test_a_model_may_fail_and_answer_differently_in_each_task(seed):
    draw = np.random.default_rng(seed)
    answers = draw.choice(["days", "risk", "risk_score", "curve"], 4) if seed else ["days"] * 4
    model = {"use": "mine", "answers": dict(zip(TASKS, answers, strict=True))}
    model["failing"] = dict(zip(TASKS, draw.permutation([0, 0, 0.1, 0.5]), strict=True))
    data, scoring = {"use": "simulated", "subjects": 50}, {"bootstrap": 5, "metrics": ["uno_c", "brier"]}
    results = scored(task=TASKS, data=data, plugin=plugin(UNEVEN), model=model, retries=0, scoring=scoring, out="run")
    values = dict(results.scores.filter(**RANKING)["task", "value"].rows())
    assert values["headline_breast"] == pytest.approx((values["os_breast"] + values["ttnt_breast"]) / 2)
    costs = dict(results.table("frontier")["task", "cost_per_prediction_usd"].rows())
    assert min(costs[task] for task in TASKS[:2]) <= costs["headline_breast"] <= max(costs[task] for task in TASKS[:2])


def test_frontier_probabilities_match_a_count():
    generator = np.random.default_rng(0)
    labels = pl.DataFrame({"subject_id": [f"{n:02}" for n in range(60)], "days": np.arange(60) + 1.0, "event": 1})
    costs = {"a": 1.0, "b": 2.0, "c": 2.0, "d": 3.0}
    guesses = {model: np.exp(np.arange(60) / 30 + generator.normal(size=60)) for model in costs}
    predictions = pl.concat(
        labels.select("subject_id", model=pl.lit(m), days=guesses[m], cost_usd=costs[m]) for m in costs
    )
    results = harness.score(labels, predictions, bootstrap=50, horizon_days=100)
    on, best = dict.fromkeys(costs, 0), dict.fromkeys(costs, 0)
    for counts in next(count_blocks(60, 50, 0)):
        drawn = np.repeat(np.arange(60), counts)
        c = {model: uno(labels.with_columns(value=guesses[model])[drawn]) for model in costs}
        leaders = [model for model in costs if c[model] == max(c.values())]
        for model in costs:
            best[model] += (model in leaders) / len(leaders) / 50
            on[model] += all(c[other] <= c[model] for other in costs if costs[other] <= costs[model]) / 50
    frontier = results.table("frontier")
    assert dict(frontier["model", "cost_probability"].rows()) == pytest.approx(on)
    assert dict(frontier["model", "best_probability"].rows()) == pytest.approx(best)
    assert frontier["time_probability"].count() == 0


def test_the_repetition_curve_averages_over_choices_of_repetitions():
    noisy = "def predict(self, case):\n    n = int(case.value('N'))\n"
    noisy += "    return 200 - n + np.random.default_rng([n, self.repetition]).normal(0, 25)"
    results = scored(**study(plugin=plugin(noisy), model="mine", repetitions=3))
    rows = results.predictions.join(pl.read_csv("run/answers/labels.csv"), on="subject_id")
    curve = results.table("repetitions")
    assert curve["repetitions"].to_list() == [1, 2, 3]
    assert curve["value"][0] == pytest.approx(np.mean([uno(rows.filter(repetition=n)) for n in (1, 2, 3)]))
    assert curve["value"][2] == results.scores.filter(**RANKING)["value"][0]
    assert curve["difference"][0] == pytest.approx(curve["value"][0] - curve["value"][2])
    assert curve["cost_per_prediction_usd"].is_sorted()
    assert curve["cost_per_prediction_usd"][2] == pytest.approx(results.execution["cost_per_prediction_usd"][0])
