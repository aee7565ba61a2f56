import asyncio
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from support import cli, journal, patients, plugin, row, score_of, statuses, study, table

import harness


def run(body, **settings):
    return harness.run(**study(plugin=plugin(body), model="mine", **settings))


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_only_a_positive_number_is_accepted(kind):
    body = f"""
    answers = [3, 2.5, np.float32(4), np.int64(9), np.array(1.0),
               0, -1, float("nan"), -float("inf"), None, "12", True, np.True_, [3], 10**400, 1j]
    errors = [ValueError("no"), SystemExit(1), KeyboardInterrupt(), StopIteration(), asyncio.CancelledError()]
    {kind} predict(self, case):
        n = int(case.value("N"))
        if 16 <= n < 21:
            raise self.errors[n - 16]
        if n == 21:
            raise harness.Failure("refusal")
        return self.answers[n] if n < 16 else 7
    """
    results = run(body, retries=1)
    expected = ["accepted"] * 5 + ["invalid"] * 11 + ["error"] * 5 + ["refusal"] + ["accepted"] * 18
    assert statuses(results) == {f"p{n}": status for n, status in enumerate(expected)}
    assert results.predictions["value"].null_count() == 17
    assert results.execution["predictions", "failed", "attempts"].row(0) == (40, 17, 57)
    kinds = results.table("failures")["kind", "repetitions"]
    assert dict(kinds.iter_rows()) == {"invalid": 11, "error": 5, "refusal": 1}


def test_repetitions_are_not_retries():
    body = """
    tried = set()
    def predict(self, case):
        if (case.id, self.repetition) not in self.tried or self.repetition == 4:
            self.tried.add((case.id, self.repetition))
            raise ValueError
        return [10, 1000, 100 - case.value("N")][self.repetition - 1]
    """
    results = run(body, repetitions=4, retries=2)
    counts = journal("SELECT repetition, count(*) FROM attempts GROUP BY 1 ORDER BY 1")
    assert counts == [(1, 80), (2, 80), (3, 80), (4, 120)]
    median = harness.score("run/answers/labels.csv", results.predictions.filter(repetition=3), horizon_days=1826)
    assert score_of(results, "mine")["value"] == score_of(median, "mine")["value"] > 0.6


@pytest.mark.slow
@pytest.mark.parametrize(
    "hang",
    [
        "def predict(self, case): time.sleep",
        "async def predict(self, case): await asyncio.sleep",
        "async def predict(self, case): await (lambda t: asyncio.to_thread(time.sleep, t))",
    ],
)
def test_a_hung_attempt_times_out_and_the_process_still_ends(hang):
    patients(6).write_csv("events.csv")
    body = hang + '(3600 * (case.value("N") < 2)); return 5'
    settings = ["timeout=3", "retries=1", "concurrency=2", "split.development=0", "out=run"]
    cli("run", "task=os_breast", "data=events.csv", f"plugin={plugin(body)}", "model=mine", *settings)
    assert Counter(status for (status,) in journal("SELECT status FROM attempts")) == {"timeout": 4, "accepted": 4}


def test_concurrency_is_reached_and_never_passed():
    body = """
    active = 0
    async def predict(self, case):
        self.active += 1
        seen = self.active
        await asyncio.sleep(0.01)
        self.active -= 1
        return seen
    """
    assert run(body, concurrency=5).predictions["value"].max() == 5


def test_a_wait_hint_is_honoured_and_counts_as_time_but_not_cost():
    body = """
    told = False
    def predict(self, case):
        if not self.told:
            self.told = True
            raise harness.Failure("busy", wait=0.3)
        return 1
    """
    (spent,) = run(body, limit=1)["execution"]
    assert spent["median_seconds"] - spent["machine_seconds"] >= 0.29


@pytest.mark.parametrize(
    "fault",
    ["raise ValueError", "return []", "return None", "import pandas; return pandas.DataFrame({1: [5] * len(cases)})"],
)
def test_one_bad_case_does_not_fail_its_batch(fault):
    body = f"""
    batch_size = 16
    def predict_many(self, cases):
        if any(case.value("N") == 3 for case in cases):
            {fault}
        return (-1 if case.value("N") == 4 else 9 for case in cases)
    """
    failed = {subject for subject, status in statuses(run(body, retries=0)).items() if status != "accepted"}
    assert failed == {"p3", "p4"}


def test_a_failure_that_many_cases_share_gathers_no_traceback():
    """Each case's message would otherwise take longer to describe than the one before."""
    shared = harness.Failure("missing", "no value", final=True)

    class Gaps(harness.Predictor):
        answers_version = 1

        def predict_many(self, cases):
            return [shared if case.value("N") % 2 else 9 for case in cases]

    out = harness.predict(out=harness.prepare(task="os_breast", data=patients(), model=Gaps, out="run"), model=Gaps)
    assert set(harness.score(out=out).predictions["status"]) == {"accepted", "missing"}
    assert shared.__traceback__ is None


@pytest.mark.slow
def test_a_model_that_always_fails_is_reported_loudly_without_keys_or_patient_text(monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", "hunter2-hunter2")
    patients().write_csv("events.csv")
    body = """
    def predict(self, case):
        note = case.value("NOTE")
        raise RuntimeError(f"server said no to {os.environ['VENDOR_API_KEY']}: {note} {note[:7]}")
    """
    done = cli("run", "task=os_breast", "data=events.csv", f"plugin={plugin(body)}", "model=mine,random", "out=run")
    shown = [done.stdout, done.stderr, *(Path("run", name).read_text() for name in ("report.html", "results.json"))]
    for text in shown:
        assert "RuntimeError: server said no to [key]" in text
        assert not any(private in text for private in ("hunter2", "Confide", "remark", "number 70"))
    assert "EVERY CASE" in done.stdout
    assert "EVERY CASE" in shown[2]


def test_a_failed_fit_fails_its_cases_and_is_tried_again_next_time():
    body = """
    def fit(self, cases, labels):
        Path("weights").read_text()
    def predict(self, case):
        return 1
    """
    results = run(body)
    assert set(statuses(results).values()) == {"fit_error"}
    assert "FileNotFoundError" in results["failures"][0]["first_error"]
    Path("weights").touch()
    assert set(statuses(run(body)).values()) == {"accepted"}


@pytest.mark.parametrize(
    ("method", "shown"), [("__init__(self)", True), ("check(self, cases)", False), ("fit(self, cases, labels)", False)]
)
def test_an_error_before_the_first_prediction_is_blanked_against_the_cases_seen(method, shown):
    data = pl.concat([patients(), table([row("p0", -1, "LETTER", text="Halvorsen")])])
    data = data.with_columns(split=pl.when(pl.col("subject_id") < "p2").then(pl.lit("test")).otherwise(pl.lit("dev")))
    body = f"def predict(self, case): return 1\ndef {method}: raise ValueError('Halvorsen'.lower())"
    body += "" if "fit" not in method else "\ndef check(self, cases): pass"
    assert ("halvorsen" in run(body, data=data, split={})["failures"][0]["first_error"]) == shown


def test_runs_inside_an_event_loop():
    async def notebook():
        return run("async def predict(self, case): return 1")

    assert score_of(asyncio.run(notebook()), "mine")["value"] == 0.5


def test_escaped_text_and_stops_are_blanked_too():
    data = pl.concat([patients(2), table([row(f"p{n}", -1, "LETTER", text="Re:\nHalvorsen\tZoë") for n in range(2)])])
    error = run("def predict(self, case): return float(case.value('LETTER'))", data=data)["failures"][0]["first_error"]
    assert error.startswith("ValueError: could not convert")
    with pytest.raises(harness.Stopped, match="no credit for") as stop:
        run("def predict(self, case): raise harness.Stopped('no credit for ' + ascii(case.value('LETTER')))", data=data)
    assert not any(word in f"{error} {stop.value}" for word in ("alvorsen", "Zo"))
