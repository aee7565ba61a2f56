"""`tests/format_1/frozen_run` is a blind study of invented patients, as 0.2.0 wrote it but for relative paths.

It was amended, predicted in an export, scored and released. Every later release must open it as it is.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from blind_support import command_line, frozen_study
from support import ROOT, plugin

import harness
from harness import InputError
from harness.blind import rescore as rescoring, score as judging, terms
from harness.blind.frozen import FrozenStudy
from harness.blind.record import CustodianRecord
from harness.files import write_csv
from harness.plugin.registry import Registry
from harness.store.folder import RunFolder

RUN = RunFolder(Path("run"))


@pytest.fixture
def released():
    shutil.copytree(ROOT / "tests/format_1/frozen_run", "run")
    assert FrozenStudy(RUN).fixed["harness"] != terms.engine_hash()
    return [link.digest for link in FrozenStudy(RUN).chain.links]


def install_a_scorer(monkeypatch):
    scorer = plugin("def score(self, counts): return counts.sum(axis=1) / 99", "novel", "Scorer")
    monkeypatch.setattr("harness.process.isolation.Registry", lambda files: Registry([*files, scorer]))


@pytest.fixture
def later(monkeypatch):
    """A release with a further scorer, setting, list, record, field, column and file, and with other words."""
    install_a_scorer(monkeypatch)
    study, score_all = terms.public_study, judging.score_all
    monkeypatch.setattr(terms, "public_study", lambda *given: study(*given) | {"novelty": 1})
    monkeypatch.setattr(terms, "engine_hash", lambda: "later")
    monkeypatch.setattr(rescoring, "SCORED", (*rescoring.SCORED, "novel.csv"))

    def score_more(contests, study, registry, folder, *others, **extra):
        results = score_all(contests, study, registry, folder, *others, **extra)
        document = folder.read("results.json") | {"novelties": [{"task": "os_breast"}]}
        document["scores"] = [{"sd": 0.1} | score for score in reversed(document["scores"])]
        document["scoring"]["novelty"] = 1
        document["frontier"].insert(0, document["frontier"][0] | {"model": "unranked"})
        document["assurances"][0]["statement"] = document["metrics"][0]["meaning"] = "In other words."
        folder.write("results.json", document)
        write_csv(results.predictions.with_columns(seconds=1), folder / "predictions.csv")
        (folder / "novel.csv").touch()

    monkeypatch.setattr(judging, "score_all", score_more)


def forge(change):
    """Edit the results, and make the record match."""
    results = RUN.read("results.json")
    change(results)
    RUN.write("results.json", results)
    (record := CustodianRecord(RUN)).note_outputs(record.scoring())


@pytest.mark.slow
def test_it_verifies_reports_and_releases(released):
    before = Path("run/results.json").read_bytes()
    said = command_line("verify", "out=run", f"digest={','.join(released)}")
    assert "computed again, and agree" in said
    assert "has changed since the freeze" in said
    assert "One retry was agreed" in harness.report(out="run").read_text()
    public = json.loads((harness.release(out="run") / "results.json").read_text())
    assert {score["model"] for score in public["scores"]} == {"System A", "random"}
    assert harness.verify(out="run", digest=released)["scored"]
    assert Path("run/results.json").read_bytes() == before


@pytest.mark.usefixtures("later")
def test_what_a_later_release_adds_is_named_and_is_no_alteration(released):
    said = harness.verify(out="run", digest=released)["checked"][-1]
    added = ["novel.csv", "novelties", "predictions.csv.seconds", "scores.sd", "scoring.novelty"]
    added.append("further records in frontier")
    assert set(added) <= set(said.removesuffix(".").rpartition(": ")[2].split(", "))
    with pytest.raises(InputError, match=r"harness changed: the protocol has the code of onco-harness 0\.2\.0"):
        harness.score(out="run")


FORGERIES = {
    "an edited score": lambda r: r["scores"][0].update(value=0.99),
    "a deleted score": lambda r: r["scores"].pop(),
    "an added score": lambda r: r["scores"].append(r["scores"][0] | {"model": "ghost"}),
    "an added metric": lambda r: r["scores"].append(r["scores"][0] | {"metric": "novel"}),
    "a deleted metric": lambda r: r.update(scores=[s for s in r["scores"] if s["metric"] != "harrell_c"]),
    "one deleted field": lambda r: r["scores"][0].pop("pairs"),
    "every interval deleted": lambda r: [score.pop("low") for score in r["scores"]],
    "an added field": lambda r: [score.update(rank=1) for score in r["scores"]],
    "a deleted list": lambda r: r.pop("failures"),
    "an emptied list": lambda r: r["comparisons"].clear(),
    "an edited curve": lambda r: r["auc_curve"][3].update(auc=0.999),
    "a point given twice": lambda r: r["auc_curve"].append(r["auc_curve"][-1]),
    "an added list": lambda r: r.update(prizes=[]),
    "an edited assurance": lambda r: r["assurances"][-1].update(enforced=True),
}


@pytest.mark.usefixtures("released", "later")
@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_later_release_still_catches(forgery):
    forge(FORGERIES[forgery])
    with pytest.raises(InputError, match=r"(?s)results\.json: '\w+' is not what.*the cause may be.*harness changed"):
        harness.verify(out="run")


@pytest.mark.usefixtures("released", "later")
@pytest.mark.parametrize(
    "change", [lambda t: t.drop("status"), lambda t: t[1:], lambda t: t.with_columns(value=1), lambda t: t.select()]
)
def test_a_later_release_still_catches_edited_predictions(change):
    forge(lambda _: change(pl.read_csv("run/predictions.csv")).write_csv("run/predictions.csv"))
    with pytest.raises(InputError, match=r"predictions\.csv is not what the journal gives"):
        harness.verify(out="run")


def test_under_the_frozen_code_nothing_may_be_absent_or_reworded_and_a_further_scorer_is_not_run(monkeypatch):
    frozen_study()
    harness.score(out=harness.predict(out="run"))
    install_a_scorer(monkeypatch)
    assert not any("has changed" in line for line in harness.verify(out="run")["checked"])
    forge(lambda r: (r.pop("auc_curve"), r["risk_thirds"].pop(), r["assurances"][0].update(statement="Trust us.")))
    with pytest.raises(InputError, match="does not match") as raised:
        harness.verify(out="run")
    assert [fault.split("'")[1] for fault in raised.value.faults] == ["assurances", "auc_curve", "risk_thirds"]
