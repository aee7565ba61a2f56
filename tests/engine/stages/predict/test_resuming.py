import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support import COMMAND, cli, hear_ctrl_c, journal, lines, patients, plugin, row, study, table, wait_until

import harness
from harness.stages.predict.local_executor import LocalExecutor

LOGS = """
class Options(harness.Options):
    scale: float = 1
    weights: Path | None = None
numbers = __import__("itertools").count(1)
def fit(self, cases, labels):
    with open("fits", "a") as log:
        log.write("fit\\n")
def predict(self, case):
    with open("calls", "a") as log:
        log.write(case.id + "\\n")
    late = next(self.numbers) > 20
    while late and Path("hold").exists():
        time.sleep(0.01)
    if Path("stop").exists() and case.value("N") == 5:
        raise harness.Stopped("the quota is used up")
    return 100 - case.value("N")
"""


@pytest.fixture
def words():
    patients().write_csv("events.csv")
    settings = ["split.development=0", "concurrency=4", "out=run"]
    return ["run", "task=os_breast", "data=events.csv", f"plugin={plugin(LOGS)}", "model=mine", *settings]


@pytest.fixture
def held(words):
    """A real process with 20 predictions done and 4 in flight."""
    Path("hold").touch()
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as process:
        try:
            wait_until(lambda: len(lines("calls")) == 24)
            assert journal("SELECT count(*) FROM attempts") == [(20,)]
            yield process
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_the_same_command_finishes_repeating_only_what_was_in_flight(held, words, how, status):
    held.send_signal(how)
    assert held.wait(60) == status
    assert "Traceback" not in held.stderr.read()
    assert harness.score(out="run").predictions.height == 20
    Path("hold").unlink()
    cli(*words)
    assert (len(set(lines("calls"))), len(lines("calls"))) == (40, 44)
    assert journal("SELECT count(*), count(DISTINCT case_id) FROM attempts") == [(40, 40)]
    assert pl.read_csv("run/predictions.csv")["value"].sort().to_list() == list(range(61, 101))


@pytest.mark.slow
def test_a_second_process_is_refused(held, words):
    assert "in use by another harness process" in cli(*words, status=2).stderr
    Path("hold").unlink()
    assert len(lines("fits")) == 1
    assert held.wait(120) == 0


@pytest.mark.slow
def test_a_stop_leaves_cases_pending_and_not_failed(words):
    Path("stop").touch()
    assert "the quota is used up" in cli(*words, status=3).stderr
    Path("stop").unlink()
    cli(*words)
    assert journal("SELECT status, count(*) FROM attempts GROUP BY 1") == [("accepted", 40)]


def calls_after(body=LOGS, **settings):
    before = len(lines("calls"))
    harness.run(**study(**{"plugin": plugin(body), "model": "mine"} | settings))
    return len(lines("calls")) - before


@pytest.mark.slow
def test_only_what_is_new_is_predicted():
    assert calls_after(limit=10) == 10
    assert calls_after() == 30
    assert calls_after(scoring={"horizon_days": 300}, retries=0, timeout=9) == 0
    assert calls_after(model=[{"use": "mine", "name": "renamed"}, "random"]) == 0
    assert calls_after(data=patients().with_columns(pl.col("code").replace("MEDS_DEATH", "LAST_CONTACT"))) == 0
    assert len(lines("fits")) == 2
    assert calls_after(repetitions=2) == 40
    assert calls_after(data=pl.concat([patients(), table([row("p1", -3, "LAB", 1)])])) == 1


@pytest.mark.slow
def test_a_change_never_gets_a_stale_answer():
    Path("weights").write_text("1")
    with_file = {"use": "mine", "weights": "weights"}
    assert calls_after(limit=3) == calls_after(limit=3, model=with_file) == 3
    assert calls_after(limit=3, model={"use": "mine", "scale": 2}) == 3
    assert calls_after(limit=3, body=LOGS + "edited = True") == 3
    assert calls_after(limit=3, model=with_file) == 0
    Path("weights").write_text("2")
    assert calls_after(limit=3, model=with_file) == 3
    for version in "12":
        Path("a_helper.py").write_text(f"VERSION = {version}")
        assert calls_after(limit=3, body=LOGS + "import a_helper") == 3

    half = {"limit": 3, "split": {"development": 0.5}}
    assert calls_after(**half) == 3
    assert calls_after(**half, data=patients().with_columns(pl.col("code").replace("MEDS_DEATH", "LAST_CONTACT"))) == 3


def test_predict_needs_no_answers_and_imports_no_code_that_reads_them():
    harness.prepare(**study(plugin=plugin(LOGS), model="mine"))
    shutil.copytree("run", "elsewhere", ignore=shutil.ignore_patterns("answers"))
    script = "import sys, harness; harness.predict(out='elsewhere'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not [
        name
        for name in modules
        if name.startswith(("harness.store.answer_key", "harness.stages.score", "harness.stages.prepare"))
    ]
    shutil.copy("elsewhere/journal.sqlite", "run")
    assert harness.score(out="run").execution["predictions", "failed"].row(0) == (40, 0)


def test_a_job_survives_pickling(monkeypatch):
    run = LocalExecutor.run
    monkeypatch.setattr(
        LocalExecutor, "run", lambda self, job, record: run(self, pickle.loads(pickle.dumps(job)), record)
    )
    assert calls_after() == 40


def test_an_edit_to_a_helper_or_to_the_registering_file_takes_effect_in_one_process():
    def answer(constant, factor):
        Path("rule_helper.py").write_text(
            "import harness\ndef make(factor):\n    class Rule(harness.Predictor):\n"
            f"        def predict(self, case): return {constant} * factor\n    return Rule\n"
        )
        Path("rule.py").write_text(
            "import harness, rule_helper\n@harness.hookimpl\n"
            f"def register_predictors(register): register('rule', rule_helper.make({factor}))\n"
        )
        return harness.run(**study(plugin="rule.py", model="rule", limit=1)).predictions["value"][0]

    assert [answer(2, 1), answer(3, 1), answer(3, 5)] == [2, 3, 15]
