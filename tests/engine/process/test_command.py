import json
import re
import shutil
import signal
import subprocess
import sys
import textwrap
from datetime import date
from pathlib import Path

import pytest
from blind_support import command_line, is_running, subclass
from classes import class_study
from image_support import picture, with_files
from support import COMMAND, ROOT, hear_ctrl_c, journal, lines, plugin, statuses, study, wait_until

import harness

EXAMPLES = ROOT / "examples/commands"
LOOP = """
import csv, json, os, subprocess, sys, time
for line in sys.stdin:
    message, reply = json.loads(line), {}
    with open("steps.log", "a") as log:
        print(message["step"], file=log)
    read = lambda name: list(csv.DictReader(open(os.path.join(message["folder"], name))))
    if message["step"] == "predict":
        numbers = {r["case_id"]: float(r["numeric_value"]) for r in read("events.csv") if r["code"] in "NX"}
        reply = {"answers": {id: 100 - n for id, n in numbers.items()}}
%s
    print(json.dumps(reply), flush=True)
"""


def system(body="", **options):
    Path("system.py").write_text(LOOP % textwrap.indent(textwrap.dedent(body), "    "))
    return {"use": "command", "run": [sys.executable, "-S", "system.py"], **options}


def scored(settings):
    return harness.score(out=harness.predict(out=harness.prepare(**settings)))


def failures(results):
    return {id: status for id, status in statuses(results).items() if status != "accepted"}


@pytest.mark.parametrize("run", [[sys.executable, "age_rule.py"], ["Rscript", "age_rule.R"]], ids=["Python", "R"])
def test_the_examples_answer_as_the_same_rule_does_in_a_plugin(run):
    if not shutil.which(run[0]):
        pytest.skip("needs Rscript")
    body = """
    def fit(self, cases, labels): self.scale = 55 * labels["days"].mean()
    def predict(self, case): return self.scale / case.value("AGE")
    """
    outside = {"use": "command", "run": [run[0], EXAMPLES / run[1]], "fit": True}
    results = scored({"task": "os_breast", "plugin": plugin(body), "model": ["mine", outside], "out": "run"})
    ours, theirs = (results.predictions.filter(model=name)["value"].to_list() for name in ("mine", "command"))
    assert len(ours) == 619
    assert theirs == pytest.approx(ours, rel=1e-12)


def test_the_documented_study_runs_from_another_folder():
    shutil.copytree(EXAMPLES, "submitted")
    page = (ROOT / "docs/how-to/outside-systems.md").read_text()
    Path("submitted/study.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    out = harness.predict(out=harness.prepare("submitted/study.yaml", out="run"))
    assert harness.score(out=out).execution.filter(model="age_rule")["failed"].to_list() == [0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("os._exit(7)", "crash"),
        ("time.sleep(600)", "timeout"),
        ("print('Loading weights...', flush=True)", "invalid"),
        ("reply = [1]", "invalid"),
        ("reply = {'answers': {'somebody': 5}}", "invalid"),
        ("sys.stdout.buffer.write(bytes([255, 10])); sys.stdout.flush()", "invalid"),
    ],
)
def test_a_fault_costs_one_attempt_and_leaves_no_process(fault, kind):
    body = f"""
    if message["step"] == "predict" and not os.path.exists("children"):
        child = [subprocess.Popen(["sleep", "600"], start_new_session=new).pid for new in (False, True)]
        print(os.getpid(), *child, sep="\\n", file=open("children", "w"), flush=True)
        {fault}
    """
    model = system(body, fit=True, batch=1)
    results = scored(study(model=model, timeout=6 if kind == "timeout" else 600, split={"development": 0.5}, limit=4))
    assert failures(results) == {}
    faults = journal("SELECT status FROM attempts WHERE status != 'accepted'")
    assert faults == [(kind,)]
    assert lines("steps.log") == ["start", "fit", "predict", "start", "fit", *["predict"] * 4]
    assert not any(map(is_running, lines("children")))
    assert not list(Path("run").glob("*scratch*"))


def test_a_case_that_always_crashes_takes_no_other_with_it():
    body = "if message['step'] == 'predict' and 3 in numbers.values(): sys.exit('Error: Confidential remark 7003')"
    results = scored(study(model=system(body), retries=1))
    assert failures(results) == {"p3": "crash"}
    assert journal("SELECT max(attempt) FROM attempts WHERE status = 'crash'") == [(2,)]
    (failure,) = results["failures"]
    assert "ended with status" in failure["first_error"]
    assert not re.search("Confidential|7003", json.dumps(journal("SELECT error FROM attempts")))


def test_cases_fail_one_by_one_without_a_restart():
    body = """
    if message["step"] == "predict":
        odd = {0: {"error": "no", "kind": "refusal", "final": True}, 1: {"error": "Confidential"}, 2: -1, 3: "soon"}
        reply = {"answers": {id: odd.get(n, 5) for id, n in numbers.items() if n != 4}}
    """
    results = scored(study(model=system(body), retries=2))
    assert failures(results) == {"p0": "refusal", "p1": "error", "p2": "invalid", "p3": "invalid", "p4": "invalid"}
    assert results["execution"][0]["attempts"] == 40 + 4 * 2
    assert lines("steps.log").count("start") == 1
    assert "Confidential" not in json.dumps(journal("SELECT error FROM attempts"))


def test_a_program_that_never_starts_is_tried_once():
    results = scored(study(model=system("time.sleep(600)"), timeout=0.5))
    assert set(failures(results).values()) == {"fit_error"}
    assert "start step within 0.5 seconds; is the output flushed?" in results["failures"][0]["first_error"]


@pytest.mark.slow
def test_an_interrupt_ends_even_a_program_that_ignores_it():
    body = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(os.getpid(), file=open('pid', 'w'))"
    out = harness.prepare(**study(model=system(f"{body}; time.sleep(600)")))
    with subprocess.Popen(
        [*COMMAND, "predict", f"out={out}"], stderr=subprocess.DEVNULL, preexec_fn=hear_ctrl_c
    ) as run:
        wait_until(lambda: lines("pid"))
        run.send_signal(signal.SIGINT)
    assert run.returncode == 130
    wait_until(lambda: not is_running(lines("pid")[0]))


def test_much_output_on_stderr_blocks_nothing():
    assert failures(scored(study(model=system("sys.stderr.write('x' * 3_000_000)")))) == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"run": "python system.py"}, "give a list"),
        ({"run": ["no-such-program"]}, "no-such-program was not found"),
        ({"run": ["true"], "files": ["weights"]}, "weights does not exist"),
        ({"run": ["python3", "absent.py"]}, "absent.py does not exist"),
        ({"run": ["./absent"]}, "absent does not exist"),
        ({"run": ["true"], "folder": "nowhere"}, "nowhere does not exist"),
    ],
)
def test_a_wrong_command_is_bad_input(options, message):
    assert message in command_line(
        "run", "task=os_breast", f"model={json.dumps({'use': 'command', **options})}", status=2
    )


def test_arguments_reach_the_program_as_they_are():
    words = ["$(touch pwned)", "a b; c", "*"]
    model = system(
        "json.dump([sys.argv[1:], message], open(message['step'] + '.json', 'w'))", options={"k": [1, date(2020, 1, 2)]}
    )
    scored(study(model=model | {"run": [*model["run"], *words]}, seed=5))
    arguments, start = json.loads(Path("start.json").read_text())
    assert arguments == words
    assert not Path("pwned").exists()
    assert start.items() >= {"protocol": 1, "task": "os_breast", "seed": 5, "options": {"k": [1, "2020-01-02"]}}.items()


@pytest.mark.slow
def test_an_edit_to_the_system_is_never_answered_from_the_journal():
    Path("weights").mkdir()
    model = system("import helper", files=["weights"])

    def starts_after(path, text):
        Path(path).write_text(text)
        scored(study(model=model, limit=2))
        return lines("steps.log").count("start")

    assert starts_after("helper.py", "") == starts_after("unrelated.py", "") == 1
    assert starts_after("helper.py", "x = 1") == 2
    assert starts_after("weights/w.bin", "1") == 3
    assert starts_after("system.py", Path("system.py").read_text() + "\n") == 4


def test_classes_scores_calls_and_what_was_learnt():
    body = """
    if message["step"] == "start":
        classes = message["classes"]
    if message["step"] == "fit":
        reply = {"learnt": {"labels": sorted({r["label"] for r in read("labels.csv")})}}
    if message["step"] == "predict":
        forms = ["B", [0.25, 0.75], {"B": 0.75}, {"scores": [0.25, 0.75], "call": []}]
        forms.append({"scores": {"B": 1}, "call": ["A"]})
        reply = {"answers": dict(zip(message["cases"], forms))}
    """
    results = scored(class_study(model=system(body, fit=True), limit=5))
    assert sorted(results.predictions["value", "call", "score:B"].rows(), key=str) == sorted(
        [("B", "B", 1.0), ("B", "B", 0.75), ("B", "B", 0.75), ("B", None, 0.75), ("B", "A", 1.0)], key=str
    )
    assert results["seen"][0]["fits"][0]["labels"] == ["A", "B"]


@pytest.mark.parametrize("call", [5, [["A"]], {"A": 1}])
def test_a_call_that_is_junk_fails_its_case_and_not_the_run(call):
    body = f"reply = {{'answers': dict.fromkeys(message.get('cases', []), {{'scores': [1, 0], 'call': {call}}})}}"
    assert scored(class_study(model=system(body), limit=1)).predictions["status"].to_list() == ["invalid"]


@pytest.mark.slow
def test_a_fit_that_hangs_is_ended_by_the_study_s_limit():
    body = "if message['step'] == 'fit': print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(600)"
    results = scored(study(model=system(body, fit=True), fit_timeout=6, split={"development": 0.5}, limit=1))
    assert list(failures(results).values()) == ["fit_error"]
    assert "after the fit_timeout of 6 seconds" in results["failures"][0]["first_error"]
    assert not is_running(lines("pid")[0])


def test_images_are_named_by_files_that_can_be_read():
    body = """
    if message["step"] == "predict":
        reply["answers"] |= {r["case_id"]: 1000 + os.path.getsize(r["file"]) for r in read("images.csv")}
    """
    results = scored(study(model=system(body), data=with_files(("p0", -5, "radiology", picture("a.png")))))
    (image,) = Path("run/evidence/images").iterdir()
    assert results.predictions.filter(subject_id="p0")["value"][0] == 1000 + image.stat().st_size


def test_a_subclass_chooses_what_is_sent_and_how_it_is_read():
    system("if message['step'] == 'predict': reply = {'answers': dict(zip(message['cases'], message['own']))}")
    body = """
    def arguments(self): return [sys.executable, Path("system.py")]
    def send(self, cases, folder):
        super().send(cases, folder)
        return {"own": cases.numbers(["N"])[1][:, 0].tolist()}
    def receive(self, answer): return answer + 0.5
    """
    results = scored(study(plugin=subclass(body), model="mine"))
    assert results.predictions.filter(subject_id="p7")["value"][0] == 7.5
