import json
from pathlib import Path

import polars as pl
import pytest
from blind_support import OPEN, command_line, everything_in, frozen_study, said
from classes import class_study, sample, samples
from hypothesis import given, strategies as st
from support import lines, patients, plugin, row, study, table

import harness
from harness import InputError
from harness.blind import release as releasing
from harness.blind.suppression import POOLED, groups_to_pool

NOSY = """
views = ("accepted",)
def score(self, counts): return counts.sum(axis=1) / 100
def details(self): return {"who": self.sample.labels["subject_id"].to_list()}
def tables(self):
    rows = self.sample.labels.select(patient="subject_id").to_dicts()
    return {"patients": rows, "execution": rows}
"""
TALKATIVE = """
def predict(self, case):
    if case.value("N") == 7:
        raise harness.Failure("Confidential_remark", "smuggled words")
    return 100 - case.value("N")
"""


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(releasing, "write_report", lambda *_: None)


def released(to, **names):
    return json.loads((harness.release(out="run", to=to, **names) / "results.json").read_text())


def models(results):
    return {score["model"] for score in results["scores"]}


def test_a_release_has_aggregates_only_and_no_small_group():
    sites = {"Rareville": range(3), "Midtown": range(3, 18), "Bigcity": range(18, 50), "Hugeport": range(50, 90)}
    rows = [row(f"p{n}", -3, "SITE", text=site) for site, numbers in sites.items() for n in numbers]
    data = pl.concat([patients(90), table([*rows, row("p99", -30, "DIAGNOSIS//breast")])])
    data = data.with_columns(subject_id="mrn-" + pl.col("subject_id"))
    plugins = [plugin(NOSY, "nosy", "Scorer"), plugin(TALKATIVE)]
    settings = study(data=data, plugin=plugins, model=["mine", "random"], subgroups="SITE")
    whole = harness.score(out=harness.predict(out=harness.prepare(**settings)))
    private = (b"mrn-", b"Confidential", b"smuggled", b"Rareville", b"Midtown")
    assert all(word in Path("run/results.json").read_bytes() for word in private)
    assert sum(whole["cohorts"][0]["excluded"].values()) == 1

    results = released("public")
    assert [word for word in private if word in everything_in("public")] == []
    assert {score["group"] for score in results["scores"]} == {"all", "SITE: Bigcity", "SITE: Hugeport"}
    assert (results["cohorts"][0]["excluded"], results["cohorts"][0]["subjects"]) == ({}, 90)
    assert [(failure["kind"], failure["repetitions"]) for failure in results["failures"]] == [("error", 1)]
    ranked = {"metric": "uno_c", "view": "penalised", "group": "all"}
    ours, theirs = (pl.DataFrame(r["scores"], infer_schema_length=None).filter(**ranked) for r in (whole, results))
    assert ours["model", "value", "low", "high"].equals(theirs["model", "value", "low", "high"])


@pytest.mark.usefixtures("undrawn")
def test_no_small_group_shows_through_a_comparison_or_a_remainder():
    sites = {"Midtown": range(2, 16), "Bigcity": range(16, 60)}
    rows = [row(f"p{n}", -3, "SITE", text=site) for site, numbers in sites.items() for n in numbers]
    rows += [row(f"p{n}", -3, "WARD", text="East" if n < 14 else "West") for n in range(60)]
    choosy = [
        plugin(f"def predict(self, case): return 100 - case.value('N') if case.value('N') < {most} else None", name)
        for name, most in (("few", 5), ("most", 59))
    ]
    settings = study(data=pl.concat([patients(60), table(rows)]), plugin=choosy, subgroups=["SITE", "WARD"], retries=0)
    harness.score(out=harness.predict(out=harness.prepare(**settings, model=["few", "most", "random"])))
    results = released("public")
    assert {score["group"] for score in results["scores"]} == {"all", "SITE: Bigcity", "WARD: East", "WARD: West"}
    accepted = [pair for pair in results["comparisons"] if pair["view"] == "accepted"]
    assert {pair[side] for pair in accepted for side in ("model", "baseline")} == {"most", "random"}
    records = [*results["scores"], *results["comparisons"]]
    assert {r["events"] for r in records if r["view"] == "accepted" or r["group"] == "WARD: East"} == {None}


@pytest.mark.usefixtures("undrawn")
def test_a_label_with_dots_takes_an_alias_on_the_command_line():
    harness.score(out=harness.predict(out=harness.prepare(**study(model={"use": "random", "name": "Net-5.6.1"}))))
    command_line("release", "out=run", "to=public", "alias.Net-5.6.1=System A")
    assert models(json.loads(Path("public/results.json").read_text())) == {"System A"}


def test_a_rare_class_is_pooled():
    settings = class_study(data=samples(60, sample("odd", 9, "Rarity")), split={"development": 0.2})
    harness.score(out=harness.predict(out=harness.prepare(**settings)))
    assert released("public")["cohorts"][0]["classes"] == {"A": 40, POOLED: 21}


@pytest.mark.slow
def test_scores_that_span_tasks_are_verified_and_released():
    tasks, models = ["os_breast", "ttnt_breast"], [{"use": "random", "name": "Zenith"}, "cox"]
    data, subgroups = {"use": "simulated", "subjects": 150, "cancer": "breast"}, {"by": "AGE", "cuts": [35, 55, 70]}
    frozen_study(task=tasks, model=models, data=data, subgroups=subgroups, repetitions=2)
    whole = harness.score(out=harness.predict(out="run"))
    assert harness.verify(out="run")["scored"]
    results = released("public", alias={"Zenith": "System A"})
    assert min(score["eligible"] for score in whole["scores"]) < 11 <= min(s["eligible"] for s in results["scores"])
    assert {score["task"] for score in results["scores"]} == {*tasks, "headline_breast"}
    assert all(results[name] for name in ("summaries", "frontier", "repetitions"))
    assert b"zenith" not in everything_in("public").lower()


def test_a_test_set_that_is_too_small_is_not_released():
    harness.score(out=harness.predict(out=harness.prepare(**study(model="random", limit=10))))
    with pytest.raises(InputError, match="fewer than 11 test patients"):
        released("public")
    assert not Path("public").exists()


@given(st.dictionaries(st.sampled_from("abcdefgh"), st.integers(1, 40)), st.integers(1, 20))
def test_no_small_count_is_shown_or_follows_from_the_total(counts, smallest):
    hidden = groups_to_pool(counts, smallest)
    shown = [count for name, count in counts.items() if name not in hidden]
    assert all(count >= smallest for count in shown)
    assert not (shown and 0 < sum(counts.values()) - sum(shown) < smallest)
    assert sum(counts[name] >= smallest for name in hidden) <= 1


@pytest.mark.slow
def test_a_hidden_name_is_in_no_released_file():
    path = plugin("def predict(self, case): return 100 - case.value('N')", "zenith_net")
    named = [{"use": "zenith_net", "name": "Zenith"}, {"use": "random", "name": "Quokka"}, "cox"]
    blind = OPEN | {"trusted": path.name}
    settings = frozen_study(model=[{"use": "random", "name": "Dropout"}, "cox"])
    reason = "ZENITH and Quokka of Initech replace Dropout"
    harness.amend(**settings | {"plugin": path, "model": named, "blind": blind, "baseline": "Zenith"}, reason=reason)
    harness.score(out=harness.predict(out="run"))

    results = released("public", alias={"zenith": "System A"}, withdraw=["Quokka", "Dropout"], hide="Initech")
    text = everything_in("public").lower()
    assert [name for name in (b"zenith", b"quokka", b"initech", b"dropout") if name in text] == []
    assert models(results) == {"System A", "cox"}
    assert {(pair["model"], pair["baseline"]) for pair in results["comparisons"]} == {("cox", "System A")}
    assert "1 model withdrew" in said(results, "Release")
    assert "a model was added" in said(results, "Amendment 1")
    assert harness.verify(out="run")["scored"]


@pytest.mark.usefixtures("undrawn")
def test_a_name_stays_hidden_until_it_is_disclosed():
    frozen_study(model=[{"use": "random", "name": name} for name in ("Zenith", "Quokka", "Other")])
    harness.score(out=harness.predict(out="run"))
    released("first", alias={"Zenith": "System A"}, withdraw="Quokka")
    assert models(released("second")) == {"System A", "Other"}
    assert models(released("third", disclose="Zenith")) == {"Zenith", "Other"}
    with pytest.raises(InputError, match=r"blind\.smallest_group changed"):
        released("fourth", blind={"smallest_group": 1})


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"withdraw": "Zenit"}, "did you mean 'Zenith'"),
        ({"withdraw": "Zenith"}, "part of the model 'Zenith XL'"),
        ({"alias": {"Zenith": "Zenith XL"}}, "a different name"),
        ({"withdraw": ["Zenith", "Zenith XL"]}, "at least one model"),
        ({"withdraw": "Zenith", "alias": {"Zenith": "A"}}, "both withdrawn"),
    ],
)
def test_names_that_cannot_be_kept_back_are_refused(names, message):
    settings = study(model=[{"use": "random", "name": name} for name in ("Zenith", "Zenith XL")])
    harness.score(out=harness.predict(out=harness.prepare(**settings)))
    with pytest.raises(InputError, match=message):
        released("public", **names)


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({"split": {"development": 0.08}}, {"test"}),
        ({"split": {"development": 0.4}, "limit": 44}, {"subjects", "eligible", "test"}),
    ],
)
def test_no_small_side_of_the_split_is_shown_or_follows_from_the_rest(settings, shown):
    data = patients(90).filter(pl.col("code") != "N")
    out = harness.prepare(**study(data=data, model="random", scoring={"bootstrap": 0}, **settings))
    (whole,) = harness.score(out=harness.predict(out=out))["cohorts"]
    assert 0 < min(filter(None, [whole["development"], whole["unused"]])) < 11
    (cohort,) = released("public")["cohorts"]
    assert {key for key in ("subjects", "eligible", "development", "unused", "test") if cohort[key]} == shown
    assert "| not shown |" in next(
        line for line in lines("public/tables/os_breast_all-flow.md") if "Development" in line
    )


@pytest.mark.usefixtures("undrawn")
def test_a_small_calibration_set_is_not_shown():
    settings = class_study(data=samples(90), split={"development": 0.5, "calibration": 0.1}, scoring={"alpha": 0.4})
    assert 0 < harness.score(out=harness.predict(out=harness.prepare(**settings)))["cohorts"][0]["calibration"] < 11
    assert "calibration" not in released("public")["cohorts"][0]
