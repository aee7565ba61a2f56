"""Paid models go through the patients together."""

import asyncio
import random
import shutil
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from classes import class_study
from support import ask, patients, plugin, row, study, table, with_long_notes

import harness
from harness.stages.predict.turns import Schedule

pytestmark = pytest.mark.usefixtures("short_pauses")

PROVIDERS = ("openai", "anthropic", "google")


def three_models(server):
    return [server.model(provider, name=provider, max_output_tokens=100) for provider in PROVIDERS]


@pytest.mark.parametrize("seed", range(30))
def test_every_turn_comes_and_no_model_runs_ahead(seed):
    chance = random.Random(seed)
    at_once = chance.randint(1, 5)
    ids = [f"{number:02}" for number in range(40)]
    jobs = [(chance.choice("abc"), sorted(chance.sample(ids, chance.randint(1, 40)))) for _ in range(6)]
    places = {id: place for place, id in enumerate(sorted({id for _, own in jobs for id in own}))}
    left = Counter((model, id) for model, own in jobs for id in own)
    working = set()

    async def work(model, turns, queue):
        for id in queue:
            await turns.wait(id)
            assert (model, id) not in working
            working.add((model, id))
            assert sum(other == model for other, _ in working) <= at_once
            far_behind = Counter(other for other, earlier in +left if places[earlier] <= places[id] - at_once)
            assert max(far_behind.values(), default=0) <= at_once
            for _ in range(chance.randint(0, 20 if model == "a" else 2)):
                await asyncio.sleep(0)
            working.remove((model, id))
            left[model, id] -= 1
            turns.end([id])

    async def run():
        schedule = Schedule(at_once)
        queues = [
            (model, schedule.turns(model, dict.fromkeys(own), SimpleNamespace()), iter(own)) for model, own in jobs
        ]
        schedule.start()
        await asyncio.wait_for(asyncio.gather(*(work(*job) for job in queues for _ in range(at_once))), 60)

    asyncio.run(run())
    assert not +left


def test_providers_are_called_at_the_same_time(server):
    all_in_flight = threading.Barrier(3, timeout=60)

    def wait_for_the_others(call):
        all_in_flight.wait()

    server.fault = wait_for_the_others
    results = ask(three_models(server), limit=4, concurrency=1)
    assert [record["failed"] for record in results["execution"]] == [0, 0, 0]
    assert len(server.calls) == 12


@pytest.mark.slow
def test_a_budget_stop_leaves_a_paired_subset_to_score(server):
    with pytest.raises(harness.Stopped, match="budget"):
        ask(three_models(server), budget=0.18, concurrency=2)
    asked = [{call.n for call in server.calls if call.provider == provider} for provider in PROVIDERS]
    paired = set.intersection(*asked)
    assert 10 <= len(paired) < 40
    assert len(set.union(*asked) - paired) <= 4

    results = harness.score(out="run")
    assert set(results.predictions["subject_id"]) == {f"p{n}" for n in paired}
    assert results.predictions["status"].to_list() == ["accepted"] * 3 * len(paired)
    assert f"{len(paired)} of 40 patients" in results.table("alarms").filter(kind="partial")["alarm"].item()
    harness.report(out="run")
    assert "PARTIAL" in Path("run/report.html").read_text()
    assert f"only {len(paired)} patients were scored" in Path("run/tables/methods.md").read_text()
    for predictions in ("run/predictions.csv", shutil.copy("run/predictions.csv", "copy.csv"), results.predictions):
        with pytest.raises(harness.InputError, match="pending patients would count as failures"):
            harness.score("run/answers/labels.csv", predictions)

    finished = ask(three_models(server))
    assert "partial" not in {alarm["kind"] for alarm in finished["alarms"]}
    assert "run_stopped" not in finished.predictions.columns
    assert len(server.calls) == 120


def test_a_further_stop_before_any_attempt_leaves_the_same_patients_to_score(server):
    settings = study(model=three_models(server), concurrency=2, scoring={"bootstrap": 0, "horizon_days": 800})
    with pytest.raises(harness.Stopped, match="budget"):
        harness.run(**settings, budget=0.18)
    before = harness.score(out="run").predictions
    # The sample has 35 patients, more than the budget paid for. A smaller one may by chance be finished already.
    for change in ({"sample": {"controls": 4}}, {"limit": 39}, {"repetitions": 2}, {"retries": 0}):
        with pytest.raises(harness.Stopped, match="budget"):
            harness.run(**settings | change, budget=0)
        assert harness.score(out="run").predictions.equals(before)


def test_equal_models_and_conditions_share_their_calls(server):
    results = ask([server.model("openai", name=name) for name in "ab"], evidence=["all", "ehr"], limit=6)
    assert len(server.calls) == 6
    assert results.predictions.height == 24


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_one_providers_outage_changes_no_score(server, seed):
    settings = {"data": patients(30), "concurrency": 1 + 4 * seed, "repetitions": 1 + seed % 2}
    expected = ask(three_models(server), **settings, out="calm").scores
    server.calls.clear()
    chance = random.Random(seed)
    start = chance.randint(0, 60)
    outage = range(start, start + chance.randint(10, 150))
    fault = chance.choice(["503", "bad_request"])
    server.fault = lambda call: fault if call.provider == "anthropic" and len(server.calls) in outage else None
    out = harness.prepare(**study(model=three_models(server), budget=100, scoring={"bootstrap": 0}, **settings))
    for _ in range(20):
        with suppress(harness.Stopped):
            harness.predict(out=out)
            break
    assert harness.score(out=out).scores.equals(expected)


TWO_TASKS = ["os_breast", {"use": "os_breast", "name": "other", "question": "How long until the end?"}]


@pytest.mark.slow
def test_a_stopped_runs_headline_tables_and_charts_are_marked_as_partial(server):
    tasks = ["os_breast", {"use": "os_breast", "name": "other", "endpoint": "other", "question": "How long?"}]
    with pytest.raises(harness.Stopped, match="budget"):
        ask(server.model("openai", max_output_tokens=100), task=tasks, budget=0.1, concurrency=2)
    alarms = harness.score(out="run").table("alarms").filter(kind="partial")
    assert set(alarms["task"]) == {"os_breast", "other", "headline_breast"}
    harness.report(out="run")
    files = [*Path("run/tables").glob("*_all-*"), *Path("run/charts").glob("*.svg")]
    assert {path.suffix for path in files} == {".csv", ".md", ".svg"}
    assert [path.name for path in files if "PARTIAL" not in path.read_text()] == []


STOPS_AFTER_45 = """
kinds, answered = ("class",), set()

def predict(self, case):
    if len(self.answered | {case.id}) > 45:
        raise harness.Stopped("enough")
    self.answered.add(case.id)
    return [0.3, 0.7] if case.value("X") > 1 else [0.8, 0.2]
"""


@pytest.mark.parametrize("split", [{"development": 0.5}, {"folds": 3}])
def test_a_stopped_run_calibrates_on_the_patients_that_every_model_has_finished(split):
    scoring = {"bootstrap": 0, "alpha": 0.3}
    settings = class_study(split=split, model=["cut", "mine"], scoring=scoring, concurrency=1)
    settings["plugin"].append(plugin(STOPS_AFTER_45))
    with pytest.raises(harness.Stopped, match="enough"):
        harness.run(**settings)
    results = harness.score(out="run")
    rows = pl.concat(pl.read_csv(f"run/{name}.csv")["model", "subject_id"] for name in ("predictions", "calibration"))
    patients_of = dict(rows.group_by("model").agg(pl.col("subject_id").unique().sort()).rows())
    assert patients_of["cut"] == patients_of["mine"]
    assert len(patients_of["cut"]) == 45
    assert pl.read_csv("run/sets.csv")["run_stopped"].all()
    assert results["set_thresholds"]
    with pytest.raises(harness.InputError, match="scored before its run had ended"):
        harness.calibrate(out="run", model="mine", to="saved.json")


def test_tasks_and_repetitions_share_one_cached_record(server, provider):
    settings = {"data": with_long_notes(3, 300), "repetitions": 3}
    ask(server.model(provider), task=TWO_TASKS, **settings)
    assert sum(not call.is_check for call in server.calls) == 18
    asked = [call for call in server.calls if not call.is_check]
    assert sum(call.input_cost for call in asked) <= 0.35 * sum(call.uncached_input_cost for call in asked)
    ask(server.model(provider), task=TWO_TASKS[1:], **settings)
    assert sum(not call.is_check for call in server.calls) == 18


@pytest.mark.slow
def test_a_pilot_foretells_the_bill(server):
    """Records differ in length, and one reply in five needs a repair."""
    lengths = random.Random(0)
    notes = [row(f"p{n}", -3, "HISTORY", text="Unremarkable. " * lengths.randint(50, 800)) for n in range(70)]
    server.fault = lambda call: "prose" if call.n % 5 == 0 and len(call.turns) == 1 else None
    settings = {"data": pl.concat([patients(70), table(notes)]), "task": TWO_TASKS, "model": server.model("anthropic")}
    assert "expected_usd" not in harness.plan(**study(**settings))["work"][0]
    ask(**settings, limit=30)
    expected = server.billed + sum(line["expected_usd"] for line in harness.plan(**study(**settings))["work"])
    with pytest.raises(harness.InputError, match=r"may cost about \$"):
        ask(**settings, budget=None)
    ask(**settings)
    assert expected == pytest.approx(server.billed, rel=0.1)


def test_the_estimate_keeps_the_pilots_patients_who_are_no_longer_asked_about(server):
    """As after a sample is drawn. Records differ in length, and some replies need a repair."""
    notes = [row(f"p{n}", -3, "HISTORY", text="Unremarkable. " * 20 * (n + 1)) for n in range(12)]
    server.fault = lambda call: "prose" if call.n % 3 == 0 and len(call.turns) == 1 else None
    data = pl.concat([patients(12), table(notes)])
    model = server.model("openai")
    piloted = ask(model, data=data, limit=6).predictions["subject_id"].to_list()
    (with_them,) = harness.plan(**study(data=data, model=model))["work"]
    for gone in (piloted[:4], piloted):
        (without,) = harness.plan(**study(data=data.filter(~pl.col("subject_id").is_in(gone)), model=model))["work"]
        assert (without["pending"], without["measured_patients"]) == (6, 6)
        assert without["expected_usd"] == pytest.approx(with_them["expected_usd"])
