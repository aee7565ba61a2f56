"""What the pages say, read without a browser."""

import json
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from blind_support import command_line, execute, frozen_study
from support import ROOT, study
from viewer_support import HOSTILE, Reader, files_of

import harness
from harness.stages.report import words

OLD_FOLDERS = sorted(path.parent for path in (ROOT / "tests/format_1").glob("*/journal.sqlite"))
SCORED_FOLDERS = [folder for folder in OLD_FOLDERS if (folder / "results.json").exists()]


@pytest.fixture(scope="module")
def reader(lab):
    return Reader(lab.out)


def test_the_run_page_agrees_with_the_results_and_the_servers_bill(lab, reader):
    text = reader.text("/")
    assert "Scored" in text
    assert "Predictions 120 of 120" in text
    assert "Failed 2 2%" in text
    assert f"API spend {words.usd(lab.server.billed)} of $100.00 {len(lab.server.calls)} calls" in text
    for record in lab["execution"][:2]:
        score = lab.scores.filter(model=record["model"], metric="uno_c", view="penalised", group="all")["value"][0]
        figures = f"{score:.3f} 40 {record['failed']} {record['calls']} {words.usd(record['cost_usd'])}"
        assert f"{record['model']} {figures} {words.seconds(record['median_seconds'])}" in text


def test_the_table_has_each_outcome_and_answer(lab, reader):
    text = reader.text("/cases", model="plain")
    assert list(reader.cases()) == [f"p{n}" for n in range(40)]
    for _, subject, days, event in pl.read_csv(lab.out / "answers/labels.csv").iter_rows():
        answer = {"p3": "refusal", "p5": "invalid"}.get(subject, f"{2000 - 10 * int(subject[1:]):,} days")
        assert re.search(f"{subject} {'event' if event else 'censored'} on day {days:,.0f} (\\d+% )?{answer}", text)


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ({"status": "failed"}, [3, 5]),
        ({"status": "refusal"}, [3]),
        ({"status": "repaired"}, [4]),
        ({"status": "pending"}, []),
        ({"status": "failed", "model": "thinker"}, []),
        ({"status": "accepted", "subgroup": "SEX: male"}, [1, *range(7, 40, 2)]),
        ({"q": "öDEM (GRADE 12)"}, [12]),
        ({"q": "grade 12", "model": "plain"}, []),
        ({"q": "About 400"}, [4]),
        ({"q": "P7"}, [7]),
        ({"q": "%' OR 1 --.*"}, []),
    ],
)
def test_filters_and_search(reader, query, numbers):
    assert list(reader.cases(**query)) == [f"p{n}" for n in numbers]


def test_sorting(lab, reader):
    labels = pl.read_csv(lab.out / "answers/labels.csv").sort(pl.col("subject_id").str.slice(1).cast(int))
    days, events = labels["days"], labels["event"]
    # `thinker` gives a higher N more days, so a pair is wrong if the higher N had the earlier event.
    pairs = [(a, b) for a in range(40) for b in range(a) if events[a] and (days[a], 0) < (days[b], 1 - events[b])]
    worst = sorted(range(40), key=lambda n: -sum(n in pair for pair in pairs))
    assert list(reader.cases(model="thinker", sort="wrong")) == [f"p{n}" for n in worst]
    apart = list(reader.cases(model="plain", versus="thinker", sort="disagreement"))
    assert (set(apart[:2]), apart[-2:]) == ({"p0", "p39"}, ["p3", "p5"])
    assert next(iter(reader.cases(sort="outcome", reverse=1))) == labels["subject_id"][days.arg_max()]
    costs = lab.calls.filter(model="plain").group_by("subject_id").agg(pl.col("cost_usd").sum()).sort("cost_usd")
    assert list(reader.cases(model="plain", sort="cost"))[:3] == costs["subject_id"].reverse().to_list()[:3]


def test_a_case_shows_its_record_and_every_call(reader):
    cases = reader.cases()
    text = reader.text(cases["p4"])
    assert "Day −2 N 4 Day −1 NOTE Confidential remark number 7004 Day 0, the landmark" in text
    assert re.search(r"Reply About 400 days\. \$[\d.]+ .* repair Added to the prompt .* cannot be used", text)
    assert 'Reasoning Ödem (grade 4) matters. rationale It is "poor". Very. ? Reply {"days": 104}' in text
    assert re.search("Attempt 1 refusal .* Attempt 2 refusal", reader.text(cases["p3"]))
    long = reader.text(cases["p1"])
    assert long.count(HOSTILE) == 4  # the record, two prompts and the reasoning
    assert "more characters" in long
    assert "<img src=x" not in reader.page(cases["p1"])
    links = reader.links(cases["p1"])
    assert max(reader.text(link).count("Long thought.") for link in links if "/calls/" in link) >= 2000
    (image,) = {link for link in links if "/images/" in link}
    assert reader.client.get(image).mimetype == "image/png"


def test_failures_are_grouped_by_cause(reader):
    text = reader.text("/failures")
    assert re.search(r"not above zero 1 prediction lost · 2 times, in 1 case .* p5 plain Reply {\"days\": -5}", text)
    assert "declined to answer 1 prediction lost · 2 times, in 1 case" in text
    assert re.search("repaired .* No prediction lost .* p4 plain Reply About 400 days", text)
    listed = [link for link in reader.links("/failures") if link.startswith("/cases?")]
    assert sorted(re.findall(r"\bp\d+\b", " ".join(map(reader.text, listed)))) == ["p3", "p4", "p5"]
    assert "No attempt has failed" in reader.text("/failures", model="thinker")


def test_a_wrong_address_says_what_is_wrong(reader):
    assert "did you mean 'plain'" in reader.text("/cases", 400, model="plian")
    assert "at most 200 characters" in reader.text("/cases", 400, q="x" * 201)
    for address in ("/cases/none", "/calls/99999", "/calls/" + "9" * 30, "/images/salt"):
        reader.page(address, 404)
    assert len(reader.cases(page=99)) == len(reader.cases(page="x")) == 40
    assert reader.client.post("/cases").status_code == 405


@pytest.mark.parametrize("folder", SCORED_FOLDERS, ids=lambda path: path.name)
def test_an_older_folder_opens_and_stays_as_it_was(folder):
    copy = shutil.copytree(folder, Path("a folder ?#%[1]"))
    before = files_of(copy)
    reader = Reader(copy)
    results = json.loads((copy / "results.json").read_text())
    for record in results["execution"]:
        assert record["model"] in reader.text("/")
    predictions = pl.read_csv(copy / "predictions.csv", infer_schema=False, glob=False)
    for (task,), tested in predictions.group_by("task"):
        cases = reader.cases(task=task, sort="wrong")
        assert set(tested["subject_id"]) <= set(cases) or len(cases) == 50
        assert "True outcome" in reader.text(next(iter(cases.values())))
    assert "% wrong" in reader.text("/cases", sort="disagreement")
    assert ("lost" in reader.text("/failures")) >= bool(results["failures"])
    assert files_of(copy) == before


def test_a_folder_with_batches_out_says_so_and_stays_as_it_was():
    copy = shutil.copytree(ROOT / "tests/format_1/batches_0.4.0", Path("run"))
    before = files_of(copy)
    assert "Waiting for 9 calls in batches" in Reader(copy).text("/")
    assert files_of(copy) == before


def test_a_stopped_runs_scores_say_on_whom_they_are(reader):
    copy = shutil.copytree(ROOT / "tests/format_1/stopped_0.3.0", Path("run"))
    (copy / "report.html").unlink(missing_ok=True)
    text = Reader(copy).text("/")
    assert re.search(r"PARTIAL: the run has not ended. The scores are on the \d+ of \d+ patients", text)
    assert "harness report out=" in text
    assert "PARTIAL" not in reader.text("/")


def test_a_stopped_run_with_and_without_a_note_of_what_it_had_begun():
    shutil.copytree(ROOT / "tests/format_1/run", "run")
    execute("run/journal.sqlite", "DELETE FROM manifest")
    execute(
        "run/journal.sqlite", "DELETE FROM attempts WHERE job = 2 AND rowid > (SELECT max(rowid) - 5 FROM attempts)"
    )
    assert re.search(r"Stopped 67 of 72 .* of \$10\.00", Reader("run").text("/"))
    begun = (ROOT / "tests/format_1/begun.json").read_text()
    execute("run/journal.sqlite", f"CREATE TABLE begun AS SELECT '{begun}' AS document")
    assert re.search(r"Stopped 67 of 108 .* of \$2\.50", Reader("run").text("/"))


def test_no_outcome_is_shown_before_a_frozen_study_is_scored():
    frozen_study(subgroups=[{"by": "N", "cuts": [20]}])
    assert "Prepared" in Reader("run").text("/")
    harness.predict(out="run")
    shutil.copy(ROOT / "tests/format_1/frozen_run/results.json", "run")
    reader = Reader("run")
    for address in ("/", "/cases", *list(reader.cases().values())[:2]):
        text = reader.text(address)
        assert "frozen and not scored yet" in text
        assert not re.search(
            r"on day \d+ |wrong|Wrong|True outcome|under 20|\bp\d+\b|Uno", text.replace("on day 0 ", "")
        )
    for query in ({"sort": "wrong"}, {"sort": "outcome"}, {"subgroup": "N: under 20"}):
        reader.page("/cases", 400, **query)
    Path("run/results.json").unlink()
    harness.score(out="run")
    assert "event on day" in Reader("run").text("/cases")


def test_the_tables_notes_are_separate_sentences(reader):
    assert not re.search(r"[a-z\d]\.(<b>|[A-Z])", str(reader.page("/cases")))


def test_a_folder_without_predictions_or_answers():
    harness.prepare(**study())
    reader = Reader("run")
    assert "No model has been asked yet" in reader.text("/")
    assert "No model has been asked yet" in reader.text(reader.cases(sort="wrong", q="p2")["p2"])
    assert not reader.cases(status="accepted")
    assert not Path("run/journal.sqlite").exists()
    shutil.rmtree("run/answers")
    assert "has no answers/" in Reader("run").text("/cases")


def test_what_is_no_run_folder_is_refused(lab):
    assert "is no run folder" in command_line("view", "out=nowhere", status=2)
    assert not Path("nowhere").exists()
    assert "port" in command_line("view", f"out={lab.out}", "port=70000", status=2)
    copy = shutil.copytree(lab.out, Path("copy"))
    (copy / "journal.sqlite").write_bytes(b"damaged" * 1000)
    assert "harness repair" in command_line("view", "out=copy", status=2)
    (copy / "protocol.json").unlink()
    assert "has only results" in command_line("view", "out=copy", status=2)
