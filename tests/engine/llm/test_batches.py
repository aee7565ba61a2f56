"""Batches as a transport: the same answers, repairs and retries as ordinary calls, in rounds and at half price."""

import json
from collections import Counter
from pathlib import Path

import pytest
from batch_support import PROVIDERS, assert_settled, predict, sizes
from blind_support import command_line, frozen_study, said
from stand_in_batches import LIMITS
from support import ask, journal, patients, plugin, study, with_long_notes

import harness
from harness.store.folder import RunFolder
from harness.viewer.journal_rows import NO_TEXTS
from harness.viewer.snapshot import take_snapshot


def answers(out="run"):
    return journal(
        "SELECT digest, repetition, attempt, status, value FROM attempts WHERE attempt ORDER BY 1, 2, 3", out
    )


def is_in_batch(call):
    return call.path == "/batch"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_repairs_and_retries_go_in_rounds_and_end_as_ordinary_calls_do(batches, provider):
    seen = Counter()

    def fault(call):
        """Patient 1 needs a repair, 2 a retry, and 3 is always refused."""
        seen[call.n] += 1
        return {1: "prose" if seen[1] == 1 else None, 2: "truncated" if seen[2] == 1 else None, 3: "refusal"}.get(
            call.n
        )

    batches.fault = fault
    predict(batches.model(provider), retries=2, out="ordinary")
    full_price = batches.billed
    seen.clear()
    batches.calls.clear()
    predict(batches.model(provider, batch=True), retries=2)
    assert answers() == answers("ordinary")
    assert sizes(batches) == [8, 3, 1]
    assert all(map(is_in_batch, batches.calls))
    assert batches.billed == pytest.approx(full_price / 2)
    assert_settled(batches)


def test_all_parts_of_long_records_go_in_one_round(batches):
    predict(batches.model("openai", batch=True, max_input_tokens=6000), data=with_long_notes(3))
    reviews = journal("SELECT count(*) FROM calls WHERE purpose = 'review'")[0][0]
    assert sizes(batches) == [reviews, 3]
    assert reviews >= 6
    assert sorted(value for *_, value in answers()) == ["1980.0", "1990.0", "2000.0"]


def test_a_record_that_a_batch_finds_too_long_is_divided_and_not_sent_whole_again(batches):
    batches.fault = lambda call: "overflow" if len(call.text) > 14_000 else None
    predict(batches.model("anthropic", batch=True), data=with_long_notes(3))
    assert [call.fault for call in batches.calls].count("overflow") == 3
    assert [status for *_, status, _ in answers()] == ["accepted"] * 3
    assert_settled(batches)


def test_a_field_that_only_batches_refuse_is_left_out_of_later_rounds(batches):
    refusal = 400, {"error": {"message": "Unknown parameter: prompt_cache_options"}}

    def fault(call):
        if "prompt_cache_options" in call.body:
            return refusal
        return "prose" if call.n == 1 and len(call.turns) == 1 else None

    batches.fault = fault
    predict(batches.model("openai", batch=True))
    assert sizes(batches) == [8, 8, 1]


def test_a_model_answers_one_ordinary_call_before_any_batch(batches):
    predict(batches.model("openai", batch=True), stop_after_failures=10)
    assert list(map(is_in_batch, batches.calls)) == [False] + [True] * 7
    assert_settled(batches)

    batches.fault = lambda call: "truncated"
    with pytest.raises(harness.Stopped, match="failed its first 3 cases"):
        predict(batches.model("openai", batch=True), stop_after_failures=3, out="other")
    assert len(batches.batches) == 1


@pytest.mark.parametrize("provider", PROVIDERS)
def test_expired_and_cancelled_items_are_pending(batches, provider):
    endings = iter(["expired", "cancelled", "completed"])
    batches.ending = lambda batch: next(endings)
    with pytest.raises(harness.Stopped, match="was cancelled"):
        predict(batches.model(provider, batch=True), retries=0)
    assert len(batches.batches) == 2
    harness.predict(out="run")
    assert [(attempt, status) for _, _, attempt, status, _ in answers()] == [(1, "accepted")] * 8
    assert sorted(call.n for call in batches.calls) == list(range(8))
    assert_settled(batches)
    assert harness.plan(**study(model=batches.model(provider), data=patients(8)))["spend"]["calls"] == 8
    viewed = take_snapshot(RunFolder(Path("run")), NO_TEXTS, 1).progress
    assert (viewed.calls, viewed.total("calls"), viewed.calls_in_batches) == (8, 8, 0)


def test_a_case_that_batches_keep_failing_is_judged_by_ordinary_calls(batches):
    batches.fault = lambda call: "500" if call.n == 1 or (call.n == 2 and is_in_batch(call)) else None
    predict(batches.model("google", batch=True))
    assert sizes(batches) == [8, 2]
    assert Counter(status for *_, status, _ in answers()) == {"accepted": 7, "api_error": 1}


def test_batches_that_fail_everything_stop_the_run_with_no_secret_and_few_ordinary_calls(batches, caplog):
    batches.fault = lambda call: "bad_request" if is_in_batch(call) else None
    with pytest.raises(harness.Stopped, match="3 rounds of batches have brought no replies: HTTP 400") as stop:
        predict(batches.model("openai", batch=True), count=20)
    assert len(batches.calls) - len(batches.batched) == 10
    assert "Confidential" not in str(stop.value) + caplog.text
    assert "stand-in-secret" not in str(journal("SELECT * FROM calls JOIN batch_items ON call = id")) + str(stop.value)


def test_a_used_up_quota_stops_one_command_only(batches):
    batches.fault = lambda call: "quota"
    with pytest.raises(harness.Stopped, match="quota or credit is used up"):
        predict(batches.model("openai", batch=True))
    batches.fault = lambda call: None
    harness.predict(out="run")
    assert sizes(batches) == [8, 8]


def test_batches_are_split_by_the_providers_limits(batches, monkeypatch):
    monkeypatch.setattr("harness_plugins.frontier.openai_batches.OpenAIBatches.max_requests", 3)
    monkeypatch.setattr("harness_plugins.frontier.google_batches.GoogleBatches.max_bytes", 9000)
    monkeypatch.setitem(LIMITS, "google", (100, 9200))
    predict([batches.model(provider, name=provider, batch=True) for provider in ("openai", "google")])
    assert sizes(batches)[:3] == [3, 3, 2]
    assert sum(sizes(batches)[3:]) == 8
    assert len(sizes(batches)) > 4


def test_a_full_queue_gets_smaller_batches_one_at_a_time(batches):
    batches.ending = lambda batch: "queue_full" if len(batch.requests) > 3 else "completed"
    predict(batches.model("openai", batch=True))
    assert sorted(call.n for call in batches.calls) == list(range(8))
    assert_settled(batches)


@pytest.mark.slow
def test_the_budget_is_reserved_first_and_a_stop_leaves_paired_patients(batches):
    """Every reply is as long as it may be, so the budget cannot pay for all."""
    batches.full_output = True
    held = []
    batches.before = lambda step: held.append(
        journal("SELECT total(coalesce(cost_usd, reserved_usd)) FROM calls")[0][0]
    )
    models = [batches.model(provider, name=provider, batch=provider != "google") for provider in PROVIDERS]
    with pytest.raises(harness.Stopped, match="budget of"):
        predict(models, count=40, budget=10)
    assert 9 < batches.billed <= 10
    assert max(held) <= 10
    answered = Counter(call.provider for call in batches.calls)
    assert max(answered.values()) - min(answered.values()) <= 1
    assert_settled(batches)
    scored = harness.score(out="run", scoring={"bootstrap": 0}).predictions
    assert scored["subject_id"].n_unique() == min(answered.values())


def test_tasks_and_repetitions_share_the_cached_record(batches):
    settings = {"task": ["os_breast", "ttnt_breast"], "repetitions": 3, "data": with_long_notes(3)}
    predict(batches.model("anthropic", batch=True), **settings)
    assert sizes(batches) == [18]
    assert sum(call.input_cost for call in batches.calls) < 0.35 * sum(c.uncached_input_cost for c in batches.calls)
    assert_settled(batches)


def test_cache_writes_that_batches_never_read_are_not_paid_for_again(batches):
    batches.cache_hits = 0
    batches.fault = lambda call: "prose" if len(call.turns) == 1 else None
    predict(batches.model("anthropic", batch=True), repetitions=2, data=with_long_notes(2))
    assert [bool(call.prefixes) for call in batches.calls] == [True] * 4 + [False] * 4


def test_each_repetition_has_its_own_seed(batches):
    predict(batches.model("google", batch=True, seed=7), count=3, repetitions=2)
    assert [call.body["generationConfig"]["seed"] for call in batches.calls] == [7, 8] * 3


def test_a_batched_model_has_a_cost_and_no_time(batches):
    models = [batches.model("openai", batch=True), batches.model("anthropic", name="live")]
    results = ask(models)
    batched, live = (results.execution.filter(model=name).row(0, named=True) for name in ("llm", "live"))
    assert batched["cost_usd"] == pytest.approx(sum(call.cost for call in batches.calls if call.provider == "openai"))
    times = [name for name in batched if "second" in name and name != "fit_seconds"]
    assert {batched[name] for name in times} == {None}
    assert all(live[name] > 0 for name in times)


@pytest.mark.slow
def test_a_study_of_only_batched_models_is_planned_reported_and_viewed_with_no_time(batches):
    patients(30).write_csv("events.csv")
    model = json.dumps(batches.model("google", batch=True))
    words = ["task=[os_breast,ttnt_breast]", "data=events.csv", f"model={model}", "deidentified=true", "out=run"]
    words += ["split.development=0", "budget=9", "scoring.bootstrap=20"]
    assert "outside zero data retention" in command_line("plan", *words)
    assert "llm answered in batches, so no time is known" in command_line("run", *words)
    entries = take_snapshot(RunFolder(Path("run")), NO_TEXTS, 1).progress.entries
    assert [entry["median_seconds"] for entry in entries] == [None, None]
    assert sum(entry["cost_usd"] for entry in entries) == pytest.approx(batches.billed)


@pytest.mark.slow
def test_a_blind_study_is_sealed_only_once_its_batches_are_in(batches):
    frozen_study(model=batches.model("google", batch=True), budget=9)
    with pytest.raises(harness.InputError, match="batch"):
        harness.predict(out="run", model=batches.model("google"))
    batches.ending = lambda batch: None
    with pytest.raises(harness.BatchesOut):
        harness.predict(out="run", wait=False)
    batches.ending = lambda batch: "completed"
    results = harness.score(out=harness.predict(out="run"))
    assert "in batches, outside zero data retention" in said(results, "API endpoints")
    assert len(batches.batches) == 1
    assert_settled(batches)


def test_plan_follows_batch_with_its_prices_and_leaves_out_what_is_sent(batches):
    def planned(**options):
        (line,) = harness.plan(**study(model=batches.model("openai", **options), budget=100))["work"]
        return line

    assert planned(batch=True)["low_usd"] == pytest.approx(planned()["low_usd"] / 2)
    assert planned(batch=True, use="google/gemini-3.7-flash")["batch_price"] == "unlisted"
    predict(batches.model("openai"), count=40, limit=10)
    pilot = batches.billed
    line = planned(batch=True)
    assert line["expected_seconds"] is None
    batches.ending = lambda batch: None
    with pytest.raises(harness.BatchesOut):
        predict(batches.model("openai", batch=True), count=40, wait=False)
    waiting = planned(batch=True)
    assert [waiting[name] for name in ("pending", "in_batches", "calls", "high_usd")] == [30, 30, 0, 0]
    assert take_snapshot(RunFolder(Path("run")), NO_TEXTS, 1).progress.calls_in_batches == 30
    batches.ending = lambda batch: "completed"
    harness.predict(out="run")
    assert line["expected_usd"] == pytest.approx(batches.billed - pilot, rel=0.02)


def test_no_discount_is_assumed_where_none_is_listed(batches):
    predict(batches.model("google", use="google/gemini-3.7-flash", batch=True), count=3)
    assert journal("SELECT total(cost_usd) FROM calls")[0][0] == pytest.approx(2 * batches.billed)


@pytest.mark.parametrize(
    ("provider", "options", "message"),
    [
        ("chat", {}, "chat/small has no batch API"),
        ("anthropic", {"cloud": "bedrock"}, "with cloud: bedrock has no batch API"),
        ("google", {"cloud": "vertex"}, "with cloud: vertex has no batch API"),
        ("openai", {"cloud": "azure"}, "with cloud: azure has no batch API"),
        ("openai", {"service_tier": "flex"}, "a batch has no service_tier"),
        ("openai", {}, r"has no batch API \(HTTP 404\)"),
    ],
)
def test_what_has_no_batch_api_is_refused_before_any_call(server, provider, options, message):
    with pytest.raises(harness.InputError, match=message):
        predict(server.model(provider, batch=True, **options), stop_after_failures=10)
    assert not server.calls


def test_a_predictors_own_model_cannot_be_batched(batches):
    agent = plugin(
        "class Options(harness.Options):\n    llm: harness.ModelChoice\ndef predict(self, case):\n    return 1"
    )
    with pytest.raises(harness.InputError, match="a model that a predictor calls cannot use batch"):
        predict({"use": "mine", "llm": batches.model("openai", batch=True)}, plugin=agent)


def test_free_text_needs_the_same_consent(batches):
    with pytest.raises(harness.InputError, match="free text"):
        predict(batches.model("openai", batch=True), deidentified=False)
    assert not batches.stored
