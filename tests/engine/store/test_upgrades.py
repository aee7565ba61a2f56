"""`tests/format_1` holds run folders of invented patients, as released but for relative paths and without reports.

Release 0.1.0 wrote `run` and `refused_0.1.0`. 0.2.0 wrote `class_run` (folds, prediction sets, a permutation),
`ordinal_run` (shares), `refused_0.2.0`, and `logistic_run` with its calibration and the sets that this gave.
`calls_0.3.0` has reasoning, a service tier, checks of a server, a case that it kept failing, and reported spend.
`dated_0.2.0` is opened in `test_free_text.py`, and `history_0.3.0` in `test_nothing_lost.py`.
"""

import json
import pkgutil
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from stand_in import KEY
from support import ROOT, cli, journal

import harness
import harness_plugins
from harness.config.plugin_specs import ModelSpec
from harness.hashing import file_hash
from harness.plugin import source_hash
from harness.plugin.models import resolve_model
from harness.plugin.registry import Registry
from harness_plugins.baselines.predictors import Forest
from harness_plugins.baselines.probe import SurvivalModel


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/format_1", tmp_path / "copy")
    monkeypatch.chdir(tmp_path / "copy")
    return json.loads(Path("run/results.json").read_text())


def assert_holds(results, released, names):
    for name in names:
        for record in released[name]:
            if record.get("reason"):  # since 0.4.0, sentences say patient
                record["reason"] = record["reason"].replace("subject", "patient")
            assert any({key: new.get(key) for key in record} == pytest.approx(record) for new in results[name]), record


@pytest.mark.slow
def test_its_results_give_a_report():
    assert "rule" in cli("report", "out=run").stdout
    assert "Confidential remark" in cli("show", "out=run", "model=llm").stdout


def test_its_stages_run_under_the_task_as_it_is_today():
    before = Path("run/predictions.csv").read_text()
    harness.score(out=harness.predict(task="os_breast", out="run", model="rule"), conventions=1)
    assert set(Path("run/predictions.csv").read_text().splitlines()) < set(before.splitlines())


def test_it_is_scored_whole(released):
    assert_holds(harness.score(out="run"), released, ["scores", "comparisons", "execution", "failures"])


@pytest.mark.slow
@pytest.mark.parametrize("out", ["class_run", "ordinal_run"])
def test_class_and_ordinal_folders_are_reported_and_scored_whole(out):
    released = json.loads(Path(out, "results.json").read_text())
    tables = {path: path.read_text() for path in Path(out).glob("*.csv")}
    assert "<svg" in harness.report(out=out).read_text()
    results = harness.score(out=out, conventions=1)
    assert_holds(results, released, ["scores", "comparisons", "execution", "permutations"])
    assert {path: path.read_text() for path in tables} == tables


def test_running_it_again_asks_and_pays_for_nothing(released, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    counts = "SELECT (SELECT count(*) FROM calls), count(*), key FROM attempts JOIN jobs ON id = job WHERE id = 1"
    before, study = journal(counts), json.loads(Path("run/settings.json").read_text())["study"]
    results = harness.run(task="os_breast", data="events.csv", out="run", **study | {"budget": 0})  # so nothing is sent
    assert journal(counts) == before
    assert json.loads(Path("run/protocol.json").read_text())["entries"][0]["jobs"] == [before[0][2]]
    assert_holds(results, released, ["scores", "comparisons"])


@pytest.mark.slow
@pytest.mark.parametrize("out", ["refused_0.1.0", "refused_0.2.0"])
def test_a_folder_with_refused_cases_reruns_with_no_call_and_the_same_scores_and_cost(out, monkeypatch):
    """No key is set, and no server listens at the saved address."""
    monkeypatch.setattr(SurvivalModel, "kind_versions", {})  # or they would predict again, to add their curves
    monkeypatch.setattr(Forest, "answers_version", 1)  # its one feature has no other order
    released = json.loads(Path(out, "results.json").read_text())
    study = json.loads(Path(out, "settings.json").read_text())["study"]
    study["scoring"]["conventions"] = 1
    counts = "SELECT (SELECT count(*) FROM calls), (SELECT count(*) FROM jobs), count(*) FROM attempts"
    before = journal(counts, out)
    assert [record["failed"] for record in released["execution"][:2]] == [5, 5]
    plan = harness.plan(task="os_breast", data="events.csv", out=out, **study)
    assert {line["pending"] for line in plan["work"]} == {0}
    results = harness.run(task="os_breast", data="events.csv", out=out, **study)
    assert journal(counts, out) == before
    assert results["spend"] == released["spend"]
    assert_holds(results, released, ["scores", "comparisons", "execution", "failures"])


def test_a_probe_predicts_again_to_add_its_curves_and_keeps_its_days():
    before = pl.read_csv("refused_0.2.0/predictions.csv").filter(model="mean_probe")
    after = harness.score(out=harness.predict(out="refused_0.2.0", model="mean_probe")).predictions
    assert after["value"].to_list() == pytest.approx(before["value"].to_list())
    assert after["risk"].is_between(0, 1).all(ignore_nulls=False)


@pytest.mark.slow
@pytest.mark.parametrize("out", ["refused_0.1.0", "refused_0.2.0"])
def test_its_calls_are_found_under_a_higher_limit_and_a_final_slash(out, monkeypatch):
    """The budget lets nothing be sent."""
    monkeypatch.setattr(harness.LanguageModel, "is_third_party_server", False)  # so no window is asked for
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, KEY)
    released = json.loads(Path(out, "results.json").read_text())
    study = json.loads(Path(out, "settings.json").read_text())["study"] | {"budget": 0, "deidentified": True}
    for model in study["model"][:2]:
        model |= {"base_url": model["base_url"] + "/", "max_output_tokens": 32_000}
    results = harness.run(task="os_breast", data="events.csv", out=out, **study)
    assert results["spend"] == released["spend"]
    assert results.execution["failed"].to_list()[:2] == [5, 5]


def test_a_folder_with_call_details_and_own_spend_reruns_with_no_call():
    """No key is set. The rerun follows a price that is given and then withdrawn, back to the priority tier's."""
    out = "calls_0.3.0"
    released = json.loads(Path(out, "results.json").read_text())
    assert [record["failed"] for record in released["execution"]] == [1, 0, 0]
    models = json.loads(Path(out, "settings.json").read_text())["study"]["model"]
    for price in ({"input": 1, "output": 1}, None):
        harness.predict(out=out, model=[models[0] | {"price": price}, *models[1:]])
    assert_holds(harness.score(out=out), released, ["execution", "failures"])
    assert journal("SELECT DISTINCT reasoning FROM call_details WHERE reasoning NOT NULL", out) == [("Hmm.",)]


def test_an_option_that_was_changed_since_is_not_carried_over():
    harness.predict(out="refused_0.2.0", model={"use": "forest", "trees": 7})
    assert journal("SELECT count(*) FROM jobs", "refused_0.2.0") == [(6,)]


def test_an_edited_subclass_of_a_built_in_is_not_carried_over():
    Path("mean_probe.py").write_text(Path("mean_probe.py").read_text() + "# edited\n")
    harness.predict(out="refused_0.2.0", model="mean_probe")
    assert journal("SELECT count(*) FROM jobs", "refused_0.2.0") == [(6,)]


def test_a_calibration_of_a_fitted_built_in_applies_and_gives_the_same_sets():
    harness.apply("logistic.json", data="new_genes.csv", to="sets.csv")
    now, then = pl.read_csv("sets.csv"), pl.read_csv("logistic_sets.csv")
    assert then["set"].n_unique() > 2
    assert_frame_equal(now, then, abs_tol=1e-6)


def test_an_edit_to_the_built_in_plugins_changes_no_identity(monkeypatch):
    def identities():
        specs = [ModelSpec(use=name) for name in ("cox", "openai/gpt-5.6-sol", "mean_probe")]
        models = [resolve_model(spec, "time_to_event", Registry([Path("mean_probe.py")])) for spec in specs]
        return [model.identity for model in models], {model.source_hash for model in models}

    before, hashes_before = identities()
    built_in = Path(harness_plugins.__file__).parent
    monkeypatch.setattr(source_hash, "_code_hashes", {})
    monkeypatch.setattr(source_hash, "file_hash", lambda file: file_hash(file) + b"!" * (built_in in file.parents))
    after, hashes_after = identities()
    assert after == before
    assert hashes_after.isdisjoint(hashes_before)


def test_every_released_predictor_is_still_where_the_upgrade_looks_for_it():
    releases = json.loads((ROOT / "harness/store/released_plugins.json").read_text())
    for path in {path for release in releases.values() for path in release["predictors"]}:
        cls = pkgutil.resolve_name(path)
        assert f"{cls.__module__}.{cls.__qualname__}" == path


def test_a_folder_whose_ids_would_now_be_refused_is_still_scored():
    tested = pl.read_csv("run/answers/labels.csv", infer_schema=False)["subject_id"].unique().sort()
    odd = dict(zip(tested, ["2.02E+11", "NA", "Total", "#N/A", "1234567890123450000"], strict=False))
    before = harness.score(out="run")
    for path in ("run/answers/labels.csv", "run/answers/subjects.csv"):
        pl.read_csv(path, infer_schema=False).with_columns(pl.col("subject_id").replace(odd)).write_csv(path)
    after = harness.score(out="run")
    assert set(after.predictions["subject_id"]) >= set(odd.values())
    assert after.scores["value"].to_list() == pytest.approx(before.scores["value"].to_list())
