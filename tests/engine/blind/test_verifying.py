import hashlib
import json
import platform
import re
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest
from blind_support import OPEN, command_line, edit, execute, frozen_study, said
from hypothesis import given, settings, strategies as st
from support import study

import harness
from harness import InputError
from harness.blind.record import CustodianRecord
from harness.store.folder import RunFolder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("frozen") / "run"
    return harness.run(**frozen_study(out=out, model=["random", "cox"], subgroups={"by": "N", "cuts": 20}))


@pytest.fixture
def run(finished):
    return Path(shutil.copytree(finished.out, "run"))


def faults(**options):
    with pytest.raises(InputError, match="does not match its record") as raised:
        harness.verify(**{"out": "run"} | options)
    return raised.value.faults


@pytest.mark.slow
def test_a_run_on_one_machine_says_so(finished, run):
    assert harness.verify(out=run)["scored"]
    assert "Every stage ran on one machine" in (run / "report.html").read_text()
    assert "cox, random ran WITHOUT isolation" in said(finished, "Isolation")
    unenforced = [line["topic"] for line in finished["assurances"] if not line["enforced"]]
    assert unenforced == ["Separation", "Isolation", "Not protected"]


@pytest.mark.slow
def test_any_edit_to_any_file_is_caught_and_named(run):
    files = [path for path in sorted(run.rglob("[!.]*")) if path.is_file() and path.name != "journal.sqlite"]

    @settings(max_examples=3)
    @given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
    def flip_a_byte_of_each(place, bits):
        for path in files:
            content = bytearray(original := path.read_bytes())
            content[int(place * len(content))] ^= bits
            path.write_bytes(content)
            with pytest.raises(InputError, match=re.escape(path.relative_to(run).as_posix())):
                harness.verify(out=run)
            path.write_bytes(original)

    assert len(files) > 15
    flip_a_byte_of_each()
    assert harness.verify(out=run)["scored"]


def test_every_fault_is_listed_at_once(run):
    (run / "answers/extra.csv").touch()
    (run / "evidence/os_breast/all.events.parquet").unlink()
    (run / "report.html").unlink()
    execute(run / "journal.sqlite", "UPDATE attempts SET value = '1.0' WHERE rowid = 1")
    assert faults() == [
        "evidence/os_breast/all.events.parquet is missing",
        "answers/extra.csv was added",
        "report.html is missing",
        "journal.sqlite was altered after it was sealed",
    ]
    assert "report.html is missing" in command_line("verify", "out=run", status=2)
    assert "'' is no digest" in command_line("verify", "out=run", "digest=", status=2)


def test_a_report_that_was_cut_short_is_not_taken_for_an_edit(run):
    (run / "report.html").unlink()
    with pytest.raises(InputError, match="cut short, run it again"):
        harness.verify(out=run)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE attempts SET value = '1.0' WHERE rowid = 3",
        "UPDATE attempts SET seconds = 0",
        "DELETE FROM attempts WHERE rowid = 3",
        "UPDATE jobs SET id = id + 10",
        "UPDATE sittings SET document = replace(document, 'true', 'false')",
        "DROP INDEX attempts_by_job",
    ],
)
def test_an_edited_journal_is_neither_scored_nor_sealed_again(run, statement):
    execute(run / "journal.sqlite", statement)
    for stage in (harness.score, harness.predict, harness.verify):
        with pytest.raises(InputError, match=r"journal\.sqlite was altered"):
            stage(out=run)


def test_a_user_s_own_files_survive_a_new_scoring(run):
    own = [run / "charts/mine-cost.svg", run / "tables/mine.csv"]
    for path in own:
        path.touch()
    harness.score(out=run)
    assert [*(run / "charts").iterdir(), *(run / "tables").iterdir()] == own


def test_tidying_a_journal_alters_nothing(run):
    execute(run / "journal.sqlite", "VACUUM")
    assert harness.verify(out=run)["scored"]


def test_an_edited_label_or_setting_stops_every_later_step(run):
    for name, old, new in [("answers/labels.csv", ",1\n", ",0\n"), ("settings.json", '"retries": 4', '"retries": 5')]:
        original = (run / name).read_bytes()
        edit(run / name, old, new)
        for step in (harness.score, harness.run, harness.report, harness.export, harness.release, harness.kit):
            with pytest.raises(InputError, match=f"{name} was altered"):
                step(out=run)
        (run / name).write_bytes(original)


def test_results_are_recomputed_even_if_the_record_was_made_to_match(run):
    results = json.loads((run / "results.json").read_text())
    results["scores"][0]["value"] += 1e-6
    (run / "results.json").write_text(json.dumps(results))
    edit(run / "predictions.csv", "accepted", "timeout")
    with pytest.raises(InputError, match=r"results\.json was altered"):
        harness.report(out=run)
    record = CustodianRecord(RunFolder(run))
    record.note_outputs(record.scoring())
    assert faults() == [
        "results.json: 'scores' is not what the labels and the journal give",
        "predictions.csv is not what the journal gives",
    ]


def test_a_rebuilt_folder_is_exposed_only_by_the_published_digest(finished):
    published = harness.verify(out=finished.out)["digest"]
    frozen_study(model=["random", "cox"])
    assert "only against itself" in harness.verify(out="run")["checked"][-1]
    assert faults(digest=published) == [f"no protocol, seal or entry of the record has the digest {published}"]


def test_a_rewritten_protocol_or_a_dropped_chain_is_noticed(run):
    (path,) = (run / "frozen").glob("*.json")
    edit(path, '"runs": 1', '"runs": 9')
    path.rename(path.with_name(f"000000-{hashlib.sha256(path.read_bytes()).hexdigest()}.json"))
    assert "frozen/ lacks entries" in faults()
    shutil.rmtree(run / "frozen")
    with pytest.raises(InputError, match="frozen/ is missing"):
        harness.score(out=run)


def test_the_record_cannot_lose_an_entry(run):
    entries = sorted((run / "record").iterdir())
    receipt = entries[-1].stem.partition("-")[2]
    assert harness.verify(out=run, digest=receipt)["scored"]
    entries[1].unlink()
    assert "lacks the entry" in faults()[0]
    shutil.rmtree(run / "record")
    with pytest.raises(InputError, match="record/ lacks entries"):
        harness.score(out=run)


def test_only_the_permitted_runs_are_scored_and_each_scoring_is_recorded(monkeypatch):
    frozen_study(blind=OPEN | {"runs": 2})
    seals = []
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(platform, "node", lambda: "another machine")
        for host in "abc":
            seals.append(harness.verify(out=harness.predict(out=harness.export(out="run", to=host)))["seal"])
    with pytest.raises(InputError, match="copy the host's sealed journal"):
        harness.score(out="run")

    shutil.copy("a/journal.sqlite", "run")
    with pytest.raises(InputError, match="not the one given"):
        harness.score(out="run", seal=seals[1])
    harness.score(out="run", seal=seals[0])
    assert "on another machine" in said(harness.score(out="run"), "Separation")
    assert harness.verify(out=harness.predict(out="run"))["seal"] == seals[0]

    shutil.copy("b/journal.sqlite", "run")
    assert faults() == ["journal.sqlite is not the journal that was scored"]
    assert "run 2 of 2 permitted. The record has 3 scorings" in said(harness.score(out="run"), "Scorings")
    shutil.copy("c/journal.sqlite", "run")
    with pytest.raises(InputError, match="permits 2 runs"):
        harness.score(out="run")
    Path("run/journal.sqlite").unlink()
    with pytest.raises(InputError, match="permits 2 runs"):
        harness.run(out="run")


def test_predictions_from_outside_the_protocol_are_not_sealed():
    frozen_study()
    shutil.copytree("run/answers", "plain/answers")
    Path("plain/.harness.lock").touch()
    harness.predict(out=harness.prepare(**study(model="random", split={"development": 0.3}, out="plain")))
    shutil.copy("plain/journal.sqlite", "run")
    with pytest.raises(InputError, match="not made under this protocol"):
        harness.predict(out="run")
    Path("run/journal.sqlite").write_text("no database")
    assert faults() == ["journal.sqlite is damaged"]


def test_the_host_cannot_predict_from_edited_evidence_or_settings():
    frozen_study()
    host = harness.export(out="run")
    edit(host / "protocol.json", "from any cause", "soon")
    events = host / "evidence/os_breast/all.events.parquet"
    pl.read_parquet(events).with_columns(day=pl.col("day") - 1).write_parquet(events)
    with pytest.raises(InputError, match=r"protocol\.json was altered\n  evidence/os_breast/all\.events\.parquet was"):
        harness.predict(out=host)
    assert not (host / "journal.sqlite").exists()


@pytest.mark.parametrize(("mended", "failed"), [(True, 0), (False, 1)])
def test_a_model_that_cannot_start_does_not_use_up_the_run_unasked(mended, failed):
    Path("system.py").write_text(
        "import json, sys\nopen('licence')\nfor line in sys.stdin:\n"
        "    print(json.dumps({'answers': dict.fromkeys(json.loads(line).get('cases', []), 5)}), flush=True)"
    )
    frozen_study(model={"use": "command", "run": [sys.executable, "-S", "system.py"]}, limit=1)
    with pytest.raises(harness.Stopped, match="command on os_breast failed on every case"):
        harness.run(out="run")
    with pytest.raises(InputError, match="not sealed"):
        harness.score(out="run")
    assert harness.verify(out="run")["seal"] is None
    if mended:
        Path("licence").touch()
    assert harness.score(out=harness.predict(out="run"))["execution"][0]["failed"] == failed
