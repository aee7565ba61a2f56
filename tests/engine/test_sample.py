"""`sample.controls`: who is drawn, what predictors can know of it, what is paid for, and what is refused."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from blind_support import frozen_study
from hypothesis import given, settings, strategies as st
from support import ROOT, cli, journal, plugin, row, score_of, table, treated

import harness
from harness.cli.output.plan import show_plan
from harness.cli.output.results import show_results
from harness.stages.prepare.sampling import sampling_weights

TASKS = ["os_breast", "ttnt_breast"]
HORIZON = 365


def rare_events(count=240):
    """Every twelfth patient dies within the year, and as many others start a second line. A third leave early."""
    random = np.random.default_rng(0)
    rows = []
    for n in range(count):
        end = int(random.integers(30, HORIZON if n % 3 == 0 else 1200))
        rows += [*treated(f"p{n}"), row(f"p{n}", end + 300 * (n % 12 == 1), "LAST_CONTACT" if n % 12 else "MEDS_DEATH")]
        rows += [row(f"p{n}", -2, "N", round(random.normal(50 + 6 * (n % 12 < 2), 10), 1))]
        rows += [row(f"p{n}", -2, "SITE", text="AB"[n // 12 % 2])]
        if n % 12 == 1:
            rows.append(row(f"p{n}", 20 + n, "LINE_OF_THERAPY", 2))
    return table(rows)


def study(controls=2, **settings):
    defaults = {"task": TASKS, "data": rare_events(), "model": ["random", "cox"], "deidentified": True, "out": "run"}
    defaults |= {"scoring": {"bootstrap": 40, "horizon_days": HORIZON}, "sample": {"controls": controls}}
    return defaults | settings


def paid_study(server, controls, **settings):
    paid = {"task": TASKS[0], "model": server.model("chat"), "split": {"development": 0}, "budget": 100}
    return study(controls, data=rare_events(96), **paid | settings)


def labels_in(out="run"):
    return pl.read_csv(Path(out, "answers/labels.csv"))


def asked_in(out):
    return set(labels_in(out).filter(pl.col("sampling_weight") > 0)["subject_id"])


def stages(**settings):
    return harness.score(out=harness.predict(out=harness.prepare(**settings)))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return harness.run(**study(subgroups="SITE", out=tmp_path_factory.mktemp("sampled")))


def random_tasks(seed):
    """Three tasks that test overlapping patients, at different rates of events."""
    random = np.random.default_rng(seed)
    ids = np.arange(200).astype(str)
    frames = [pl.DataFrame({"subject_id": ids, "is_case": random.random(200) < rate}) for rate in (0.04, 0.15, 0.08)]
    return [frames[0][:150], frames[1][100:], frames[2][40:160]]


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(1, 4))
def test_a_larger_sample_holds_a_smaller_and_each_has_every_case(seed, controls):
    tasks = random_tasks(seed)
    smaller, larger = (sampling_weights(tasks, count, seed, "key") for count in (controls, controls + 1))
    drawn, more = (set(rows.filter(pl.col("sampling_weight") > 0)["subject_id"]) for rows in (smaller, larger))
    assert drawn <= more
    assert smaller["sampling_weight"].sum() == pytest.approx(smaller["subject_id"].n_unique()) == smaller.height
    for tested in tasks:
        assert set(tested.filter("is_case").join(smaller, on="subject_id")["sampling_weight"]) <= {1}


def test_each_weight_is_one_over_the_chance_of_being_drawn():
    tasks = random_tasks(0)
    draws = pl.concat(sampling_weights(tasks, 3, seed, "key") for seed in range(150))
    means = draws.group_by("subject_id").agg(pl.col("sampling_weight").mean())
    for tested in tasks:
        assert tested.join(means, on="subject_id")["sampling_weight"].mean() == pytest.approx(1, abs=0.02)
    assert means["sampling_weight"].is_between(0.3, 1.9).all()


def test_one_sample_serves_every_task_and_model(run):
    labels = labels_in(run.out)
    cases = set(labels.filter(pl.col("days") <= HORIZON, event=1)["subject_id"])
    assert set(labels.filter(sampling_weight=1)["subject_id"]) == cases
    assert len(asked_in(run.out)) == 3 * len(cases)
    for _, rows in run.predictions.group_by("task", "model"):
        assert set(rows["subject_id"]) == asked_in(run.out)
    assert [cohort["asked"] for cohort in run["cohorts"]] == [3 * len(cases)] * 2


def test_a_horizon_later_than_the_samples_raises_an_alarm(run):
    labels = labels_in(run.out).filter(task=TASKS[0])
    predictions = run.predictions.filter(task=TASKS[0]).select("subject_id", "model", days="value")

    def alarms(horizon):
        scoring = {"horizon_days": horizon, "bootstrap": 0, "metrics": ["harrell_c"]}
        later = labels.with_columns(event=(pl.col("event") == 1) | (pl.col("days") > HORIZON))
        return {
            alarm["kind"] for alarm in harness.score(labels=later, predictions=predictions, scoring=scoring)["alarms"]
        }

    assert "undrawn_events" not in {alarm["kind"] for alarm in run["alarms"]} | alarms(HORIZON)
    assert "undrawn_events" in alarms(2 * HORIZON)


def test_the_evidence_has_no_weight_and_no_patient_who_was_left_out(run):
    subjects = pl.read_csv(run.out / "answers/subjects.csv").join(labels_in(run.out), on=["task", "subject_id"])
    left_out = set(subjects.filter(sampling_weight=0)["case_id"])
    assert left_out
    for path in (run.out / "evidence").rglob("*.parquet"):
        rows = pl.read_parquet(path)
        assert "sampling_weight" not in rows.columns
        assert left_out.isdisjoint(rows.get_column("case_id", default=[]))
    key = (run.out / "answers/sample_key").read_text()
    assert all(key not in (run.out / name).read_text() for name in ("protocol.json", "settings.json", "results.json"))


def test_a_cases_place_and_id_do_not_tell_whether_it_had_an_event():
    harness.prepare(**study(task=TASKS[0], data=rare_events(1200), split={"development": 0}))
    known = pl.read_csv("run/answers/subjects.csv").join(labels_in(), on="subject_id")
    cases = pl.read_parquet("run/evidence/os_breast/splits.parquet").select("case_id").with_row_index("place")
    cases = cases.join(known, on="case_id").with_columns(pl.col("case_id").rank())
    for column in ("place", "case_id"):
        assert abs(cases.select(pl.corr(column, "event")).item()) < 0.25  # 4 standard errors


def test_the_terminal_and_the_report_say_that_it_is_a_sample(run, capsys):
    show_results(run, None, reported=False)
    cohort = run["cohorts"][0]
    line = f"asked about {cohort['asked']} of the {cohort['test']} test patients"
    assert line in " ".join(capsys.readouterr().out.split())
    page = (run.out / "report.html").read_text()
    for text in (line, "Asked about, as a weighted sample", "estimated from a weighted sample", "On a weighted sample"):
        assert text in page
    assert page.count("inverse of their chance of being drawn") == 2  # the Methods, and a checklist


def test_a_subgroup_has_the_observed_risk_of_all_its_patients(run):
    labels = labels_in(run.out).filter(task=TASKS[1]).drop("sampling_weight")
    labels = labels.filter(pl.col("subject_id").str.slice(1).cast(int) // 12 % 2 == 0)
    everyone = harness.score(labels, labels.select("subject_id", risk=0.1), horizon_days=HORIZON, bootstrap=0)
    tags = {"task": TASKS[1], "model": "cox", "metric": "oe_ratio", "view": "penalised", "group": "SITE: A"}
    found = run.scores.filter(**tags)["observed"].item()
    assert found == pytest.approx(score_of(everyone, "model", metric="oe_ratio")["observed"])


def test_a_runs_own_files_give_its_scores_again(run):
    again = harness.score(run.out / "answers/labels.csv", run.out / "predictions.csv")
    columns = ["task", "model", "metric", "view", "value", "low", "high"]
    expected = run.scores.filter(group="all").select(columns).rows()
    assert again.scores.select(columns).rows() == [pytest.approx(each) for each in expected]


@pytest.mark.slow
def test_runs_are_compared_only_on_the_same_sample(run):
    stages(**study(model="cox", out="same"))
    assert asked_in("same") == asked_in(run.out)
    both = harness.compare(run.out, "same")
    tags = {"model": "cox", "metric": "uno_c", "view": "penalised", "group": "all"}
    assert both.scores.filter(**tags)["value"].to_list() == run.scores.filter(**tags)["value"].to_list()
    stages(**study(3, model="random", out="larger"))
    assert asked_in("larger") > asked_in(run.out)
    with pytest.raises(harness.InputError, match="asked about different samples"):
        harness.compare(run.out, "larger")


def test_no_call_is_bought_twice_as_the_sample_grows_and_shrinks(server):
    for controls, limit, calls in [(1, 5, 5), (1, None, 16), (3, None, 32), (None, None, 96), (2, None, 96)]:
        harness.predict(out=harness.prepare(**paid_study(server, controls, limit=limit)))
        assert len(server.calls) == calls
    assert score_of(harness.score(out="run"), "llm")["evaluated"] == 24


@pytest.mark.slow
def test_a_folder_keeps_its_sample_when_a_label_is_corrected():
    before = asked_in(harness.prepare(**study()))
    corrected = pl.concat([rare_events(), table([row("p5", 2000, "LAST_CONTACT")])])
    assert asked_in(harness.prepare(**study(data=corrected))) == before
    assert asked_in(harness.prepare(**study(data=corrected, out="new"))) != before


def test_a_stopped_run_is_not_scored_on_the_patients_that_an_earlier_sample_chose(server):
    harness.predict(out=harness.prepare(**paid_study(server, 1)))
    server.fault = lambda call: "quota" if len(server.calls) > 40 else None
    with pytest.raises(harness.Stopped):
        harness.predict(out=harness.prepare(**paid_study(server, None, concurrency=1)))
    finished = {id for (id,) in journal("SELECT case_id FROM attempts WHERE status = 'accepted'")}
    first = pl.read_csv("run/answers/subjects.csv").filter(pl.col("case_id").is_in(finished).cum_min())
    assert first.height < len(finished) < 96
    assert set(harness.score(out="run").predictions["subject_id"]) == set(first["subject_id"])


def test_a_stop_with_too_few_patients_says_how_many_there_are(server):
    server.fault = lambda call: "quota" if len(server.calls) > 4 else None
    with pytest.raises(harness.Stopped):
        harness.predict(out=harness.prepare(**paid_study(server, 3, concurrency=1)))
    with pytest.raises(harness.InputError, match=r"10 are needed, and os_breast has \d that come before the first"):
        harness.score(out="run")


@pytest.mark.slow
def test_after_a_stop_while_enlarging_a_sample_the_finished_one_is_scored_for_nothing(server):
    before = stages(**paid_study(server, 3))
    limit = len(server.calls) + 4
    server.fault = lambda call: "quota" if len(server.calls) > limit else None
    with pytest.raises(harness.Stopped):
        harness.predict(out=harness.prepare(**paid_study(server, 5, concurrency=1)))
    calls = len(server.calls)
    assert stages(**paid_study(server, 3)).scores.equals(before.scores)
    assert len(server.calls) == calls


def test_plan_offers_a_sample_that_halves_the_bill(server, capsys):
    plan = harness.plan(**paid_study(server, None))
    offer = plan["sample_offer"]
    with_sample = harness.plan(**paid_study(server, 3))
    assert with_sample["sample_offer"] is None
    assert offer["everyone"]["high_usd"] == pytest.approx(plan["work"][0]["high_usd"])
    assert offer["sample"]["high_usd"] == pytest.approx(with_sample["work"][0]["high_usd"])
    show_plan(**plan)
    assert "With sample.controls=3, the calls still to make cost $" in " ".join(capsys.readouterr().out.split())
    assert harness.plan(**paid_study(server, None, task=TASKS[1]))["sample_offer"] is None  # twice the events
    assert not server.calls


def test_folds_test_only_the_sample_and_fit_on_everyone():
    body = "def fit(self, cases, labels):\n    self.count = len(cases)\ndef predict(self, case):\n    return self.count"
    results = stages(**study(task=TASKS[0], model="mine", plugin=plugin(body), split={"folds": 2}))
    assert set(results.predictions["subject_id"]) == asked_in("run")
    assert results.predictions.unique("fold")["value"].sum() == 240


def test_a_sample_of_everyone_is_an_ordinary_run():
    (cohort,) = harness.plan(**study(50, task=TASKS[0]))["cohorts"]
    assert "asked" not in cohort
    assert "every test patient is asked about" in cohort["notes"][-1]


CLASSES = {"use": pl.DataFrame({"x": range(40), "kind": ["a", "b"] * 20}), "label": "kind"}


@pytest.mark.parametrize(
    ("command", "change", "message"),
    [
        (harness.freeze, {}, "a blind study asks about every test patient"),
        (harness.kit, {}, "a blind study asks about every test patient"),
        (harness.run, {"permutations": 5}, "with permutations"),
        (harness.run, {"scoring": {"horizon_days": 1}}, "no test patient of os_breast has an event"),
        (harness.run, {"scoring": {"conventions": 1}}, "scoring.conventions=1"),
        (harness.run, {"task": [], "data": CLASSES, "model": "random", "scoring": {}}, "is a class"),
    ],
)
def test_what_cannot_be_sampled_is_refused_before_any_work(command, change, message):
    with pytest.raises(harness.InputError, match=f"sample.controls: .*{message}"):
        command(**study(**change))
    assert not list(Path().rglob("*.parquet"))


@pytest.mark.slow
def test_a_frozen_study_refuses_a_sample_and_suggests_no_amendment():
    frozen_study()
    for command in (harness.plan, harness.predict, harness.run):
        with pytest.raises(harness.InputError, match="a blind study asks about every test patient"):
            command(out="run", sample={"controls": 3})


def test_a_stored_sample_gives_its_scores_again_and_is_drawn_again():
    shutil.copytree(ROOT / "tests/format_1/sampled_0.4.0", "run")
    stored = json.loads(Path("run/results.json").read_text())
    drawn = asked_in("run")
    assert harness.score(out="run").scores["value"].to_list() == pytest.approx([s["value"] for s in stored["scores"]])
    data = {"use": ROOT / "tests/format_1/suspect.csv", "time": "days", "event": "died"}
    out = harness.prepare(data=data, sample={"controls": 2}, scoring={"horizon_days": 60}, out="run")
    assert asked_in(out) == drawn


def test_a_pilot_says_how_many_patients_its_limit_leaves_out():
    shown = cli("prepare", "task=os_breast", "limit=30", "out=run").stdout
    counts = re.search(
        r"(\d[\d,]*) eligible.*: (\d[\d,]*) for development and 30 for test.* leaves out (\d[\d,]*)\.",
        " ".join(shown.split()),
    )
    eligible, development, left_out = (int(count.replace(",", "")) for count in counts.groups())
    assert eligible == development + 30 + left_out
