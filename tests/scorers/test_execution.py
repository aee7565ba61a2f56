import numpy as np
import polars as pl
import pytest
from support import ask, journal, plugin, study

import harness

SLEEPS = "def predict(self, case):\n    time.sleep(0.01)\n    return 5"


def test_a_prediction_costs_all_its_repetitions_at_the_hourly_rate():
    settings = study(plugin=plugin(SLEEPS), model="mine", repetitions=2, concurrency=1, limit=10)
    (spent,) = harness.run(**settings | {"scoring": {"hourly_rate_usd": 7200}})["execution"]
    seconds, machine = np.array(journal("SELECT seconds, machine_seconds FROM attempts")).T
    assert (spent["predictions"], spent["attempts"], spent["failed"]) == (10, 20, 0)
    assert spent["cost_usd"] == pytest.approx(2 * machine.sum())
    assert spent["cost_usd"] >= 2 * 20 * 0.01
    assert spent["cost_per_prediction_usd"] == pytest.approx(spent["cost_usd"] / 10)
    assert [spent["median_seconds"], spent["p95_seconds"]] == pytest.approx(np.percentile(seconds, [50, 95]))
    assert spent["predictions_per_second"] == pytest.approx(10 / machine.sum())


def test_attempts_in_flight_together_share_the_machine():
    body = """
    barrier = threading.Barrier(8)
    def predict(self, case):
        self.barrier.wait(60)
        time.sleep(0.1)
        self.barrier.wait(60)
        return 5
    """
    harness.run(**study(plugin=plugin(body), model="mine", concurrency=8, limit=8))
    ((seconds, machine),) = journal("SELECT sum(seconds), sum(machine_seconds) FROM attempts")
    assert 0.1 <= machine < seconds - 7 * 0.099  # the tenth of a second that all eight shared counts once


@pytest.mark.slow
def test_a_models_own_rate_reprices_without_predicting_again():
    first = harness.run(**study(plugin=plugin(SLEEPS), model="mine"))
    second = harness.run(**study(plugin=plugin(SLEEPS), model={"use": "mine", "hourly_rate_usd": 3}))
    assert second["execution"][0]["cost_usd"] == pytest.approx(3 * first["execution"][0]["cost_usd"])


def test_no_default_model_appears_free(breast):
    assert (breast.execution["cost_per_prediction_usd"] > 0).all()


def test_what_was_not_measured_is_unknown():
    labels = pl.DataFrame({"subject_id": [1, 2], "days": [5, 9], "event": [1, 1]})
    guesses = labels.drop("event")
    unknown = harness.score(labels, guesses)["execution"][0]
    assert (unknown["cost_usd"], unknown["median_seconds"], unknown["attempts"]) == (None, None, None)
    assert harness.score(labels, guesses.with_columns(cost_usd=0.25, seconds=9))["execution"][0]["cost_usd"] == 0.5
    assert harness.score(labels, guesses.with_columns(seconds=1800))["execution"][0]["cost_usd"] == 1


def test_an_answer_that_repeats_of_the_split_share_is_charged_once():
    (spent,) = harness.run(**study(plugin=plugin(SLEEPS), model="mine", split={"folds": 2, "repeats": 3}))["execution"]
    ((attempts, seconds),) = journal("SELECT count(*), sum(machine_seconds) FROM attempts")
    assert (spent["predictions"], spent["attempts"], attempts) == (40, 40, 40)
    assert spent["cost_usd"] == pytest.approx(seconds / 3600)


def test_model_time_leaves_out_the_pause_before_a_retry(server):
    server.hint = {"retry-after-ms": "300"}
    server.fault = lambda call: "500" if len(server.calls) == 1 else None
    (spent,) = ask(server.model("chat"), limit=1)["execution"]
    ((in_calls,),) = journal("SELECT sum(seconds) FROM calls")
    assert spent["median_model_seconds"] == spent["p95_model_seconds"] == pytest.approx(in_calls)
    assert spent["median_seconds"] >= in_calls + 0.3


def test_a_local_predictor_is_all_model_time(breast):
    assert breast.execution["median_model_seconds"].equals(breast.execution["median_seconds"])
