"""A task's keys given in the study, and each model's own evidence."""

import json
from pathlib import Path

import polars as pl
import pytest
from support import ask, cli, patients, score_of
from table_support import cohort, data, scored

import harness
from harness.inputs.yaml_files import parse_overrides


def saved_tasks(**settings):
    return json.loads((harness.prepare(out="run", **settings) / "protocol.json").read_text())["tasks"]


@pytest.mark.parametrize(
    "words",
    [
        "task=os_breast,os_lung task.horizon_days=400 task.evidence.exclude=AGE",
        "task.horizon_days=400 task=os_breast,os_lung task.evidence.exclude=AGE",
    ],
)
def test_keys_change_every_task_and_keep_the_rest(words):
    tasks = saved_tasks(**parse_overrides(words.split()))
    assert [(task["name"], task["horizon_days"], task["evidence"]["exclude"]) for task in tasks] == [
        ("os_breast", 400, ["AGE"]),
        ("os_lung", 400, ["AGE"]),
    ]
    assert "SEX" in tasks[0]["evidence"]["undated"]


def test_another_cancer_needs_no_copied_file():
    colon = patients().with_columns(pl.col("code").replace("DIAGNOSIS//breast", "DIAGNOSIS//colon"))
    task = {"use": "os_breast", "name": "os_colon", "population": {"diagnosis": "DIAGNOSIS//colon"}}
    (found,) = harness.plan(task=task, data=colon)["cohorts"]
    assert (found["task"], found["eligible"]) == ("os_colon", 40)
    with pytest.raises(harness.InputError, match=r"task os_breast: .*did you mean 'horizon_days'"):
        harness.plan(task={"use": "os_breast", "horizon_day": 1})


def test_keys_change_a_tables_default_task():
    rule = {"population": {"require": [{"code": "age", "min": 50}]}, "title": "Older patients: {outcome}"}
    (task,) = saved_tasks(data=data(outcome="relapse"), task=rule)
    assert (task["name"], task["title"]) == ("survival", "Older patients: relapse")
    assert pl.read_csv("run/answers/subjects.csv").height == (cohort()["age"] >= 50).sum()


@pytest.mark.slow
def test_a_study_file_reads_its_tasks_and_tables_from_its_own_folder():
    Path("study").mkdir()
    cohort().write_csv("study/ours.csv")
    cohort(seed=1).write_csv("study/theirs.csv")
    Path("study/mine.yaml").write_text("question: When?\npopulation: {diagnosis: X}\nranking: uno_c\nmodels: random")
    Path("study/study.yaml").write_text(
        "task: {use: mine.yaml, title: Mine}\n"
        "data: {use: ours.csv, test: theirs.csv, time: time, event: status, unit: days}\n"
    )
    changes = {"task": {"ranking": "harrell_c"}, "scoring": {"horizon_days": 500, "bootstrap": 0}}
    harness.predict(out=harness.prepare("study/study.yaml", **changes))
    cli("score", "study/study.yaml", "task.ranking=harrell_c", "scoring.horizon_days=300")
    (task,) = harness.score(out="runs/mine", bootstrap=0)["tasks"]
    assert (task["title"], task["ranking"]) == ("Mine", "harrell_c")


def test_a_task_and_a_mapping_can_be_dictionaries():
    events = [
        {"code": "DIAGNOSIS//colon", "time": {"days": 0}},
        {"code": "MEDS_DEATH", "time": {"days": "time"}, "where": {"status": 1}},
        {"code": "LAST_CONTACT", "time": {"days": "time"}},
        {"code": "marker", "value": "marker", "time": {"days": 0}},
    ]
    task = {"question": "When?", "population": {"diagnosis": "DIAGNOSIS//colon"}, "ranking": "uno_c"}
    task["landmark"] = {"code": "DIAGNOSIS//colon", "line": None}
    frame = cohort().with_row_index("id", 1)
    frame.write_csv("t.csv")
    expected = score_of(scored(data(), model="column/marker"), "column/marker")["value"]
    for source in ("t.csv", frame.to_pandas()):
        mapping = {"subject": "id", "tables": [{"file": source, "events": events}]}
        results = scored(mapping, task=task, model="column/marker", out="mapped")
        assert score_of(results, "column/marker")["value"] == pytest.approx(expected)
    assert "marker," not in Path("mapped/protocol.json").read_text()


def test_a_model_sees_only_its_own_variables():
    models = [
        {"use": "cox", "name": "some", "include": ["AGE", "mark*"]},
        {"use": "cox", "name": "others", "exclude": "marker"},
    ]
    results = scored(data(), model=models)
    for name, dropped in (("some", "stage"), ("others", "marker")):
        alone = scored(data(exclude=dropped), out=name)
        assert results.predictions.filter(model=name)["value"].equals(alone.predictions["value"])


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"include": "markr"}, "did you mean 'marker'"),
        ({"exclude": "markr"}, "did you mean 'marker'"),
        ({"exclude": "*"}, "leave it no evidence"),
    ],
)
def test_a_wrong_selection_is_refused(selection, message):
    with pytest.raises(harness.InputError, match=message):
        harness.plan(data=data(), model={"use": "cox", **selection})


@pytest.mark.slow
def test_a_language_model_is_sent_only_its_own_variables(server):
    ask([server.model("chat", exclude="NOTE")], deidentified=False, limit=2)
    assert len(server.calls) == 2
    assert not any("Confidential" in str(call.body) for call in server.calls)
    assert (
        "Confidential"
        not in cli("show", "out=run", f"model={server.model('chat').get('name') or server.model('chat')['use']}").stdout
    )
    ask([server.model("chat")], limit=2)
    assert sum("Confidential" in str(call.body) for call in server.calls) == 2
