"""`examples` and `rationale`."""

import re
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, strategies as st
from support import ask, journal, patients, plugin, row, study, table

import harness
from harness.outcomes.examples import choose_examples

HALF = {"development": 0.5}


def shown(call):
    """The numbers of the example patients, and that of the case."""
    *examples, case = map(int, re.findall(r"\bN: (\d+)", call.text))
    return examples, case


def test_examples_are_balanced_by_the_horizon_and_state_censoring():
    rows = [("early", 30, False, False), *((f"e{n}", 50.5, True, False) for n in range(5))]
    rows += [("late", 400, True, False), ("alive", 365, False, False), ("other", 9, False, True)]
    development = pl.DataFrame(rows, {"case_id": str, "days": float, "event": bool, "competing": bool}, orient="row")
    chosen = dict(choose_examples(development, 9, "time_to_event", 365).rows())
    assert list(chosen) == ["e0", "late", "alive", "e1", "other", "e2", "e3", "early", "e4"]
    assert chosen["e0"] == "the event happened on day 50.5."
    assert chosen["alive"].startswith("censored on day 365. The event had not happened by then")
    assert chosen["other"].startswith("a competing event on day 9")


@given(st.lists(st.sampled_from(["A", "B", "C", None]), min_size=1), st.integers(1, 12))
def test_no_class_gets_two_more_examples_than_one_that_has_patients_left(labels, count):
    development = pl.DataFrame({"case_id": range(len(labels)), "label": pl.Series(labels, dtype=pl.String)})
    chosen = choose_examples(development, count, "class", None)
    have = Counter(filter(None, labels))
    taken = Counter(chosen["outcome"])
    assert taken.total() == min(count, have.total())
    assert [labels[id] for id in chosen["case_id"]] == chosen["outcome"].to_list()
    assert all(max(taken.values()) <= taken[name] + 1 for name in have if taken[name] < have[name])


def test_examples_are_planned_journalled_and_bought_once(server):
    model = server.model("chat", examples=4, max_output_tokens=100)
    planned, plain = (
        harness.plan(**study(model=each, split=HALF))["work"][0] for each in (model, server.model("chat"))
    )
    results = ask(model, split=HALF)
    tested = {int(subject[1:]) for subject in results.predictions["subject_id"]}
    (examples,) = {tuple(shown(call)[0]) for call in server.calls}
    assert len(examples) == 4
    assert not tested & set(examples)

    assert server.calls[0].text.count("Outcome: censored") == 2
    ends = patients().filter(pl.col("code").is_in(["MEDS_DEATH", "LAST_CONTACT"]))
    stated = re.findall(r"Outcome: (the event happened|censored) on day (\d+)", server.calls[0].text)
    for number, (ending, day) in zip(examples, stated, strict=True):
        end = ends.row(number, named=True)
        assert (end["code"] == "LAST_CONTACT", end["time"]) == (ending == "censored", row("", int(day), "")[1])

    assert planned["input_tokens"] > plain["input_tokens"] + 4 * 30 * len(tested)
    assert journal("SELECT sum(reserved_usd) FROM calls")[0][0] == pytest.approx(planned["high_usd"])
    assert journal("SELECT count(*) FROM requests WHERE body LIKE '%Example 4%'") == [(len(tested),)]
    ask(model | {"max_output_tokens": 200}, split=HALF)
    assert len(server.calls) == len(tested)


def test_each_fold_has_examples_from_the_other_folds(server):
    settings = {"model": server.model("chat", examples=6), "split": {"folds": 2}, "data": patients(24)}
    planned = harness.plan(**study(**settings))["work"][0]
    results = ask(**settings)
    fold_of = {int(subject[1:]): fold for subject, fold in results.predictions["subject_id", "fold"].rows()}
    assert len(server.calls) == 24
    for examples, case in map(shown, server.calls):
        assert [fold_of[example] for example in examples] == [3 - fold_of[case]] * 6
    assert results["tasks"][0]["fitted"]
    assert journal("SELECT sum(reserved_usd) FROM calls")[0][0] == pytest.approx(planned["high_usd"])


@pytest.mark.parametrize(("name", "mark"), [("anthropic", "cache_control"), ("openai", "prompt_cache_breakpoint")])
def test_the_provider_is_asked_to_cache_the_examples_alone(server, name, mark):
    ask(server.model(name, examples=2), split=HALF, limit=1)
    body = server.calls[0].body
    examples, case = (body.get("input") or body["messages"])[0]["content"]
    assert ("Example 2" in examples["text"], mark in examples, mark in case) == (True, True, False)


def test_a_long_record_has_its_examples_only_in_the_call_that_answers(server):
    tested = ask(server.model("chat"), split=HALF, limit=1).predictions["subject_id"].item()
    server.calls.clear()
    notes = table([row(tested, -20, "HISTORY", text=f"Entry {k} is unremarkable.") for k in range(200)])
    model = server.model("chat", examples=2, max_input_tokens=1800)
    ask(model, split=HALF, limit=1, data=pl.concat([patients(), notes]))
    *reviews, synthesis = ["Example 1" in call.text for call in server.calls if not call.is_check]
    assert (len(reviews) > 1, any(reviews), synthesis) == (True, False, True)


@pytest.mark.slow
def test_examples_that_cannot_be_given_stop_the_run_before_any_call(server):
    with pytest.raises(harness.InputError, match="examples is 4, but the split has 0 labelled"):
        ask(server.model("chat", examples=4))
    with pytest.raises(harness.Stopped, match="no room for a record within 600 tokens"):
        ask(server.model("chat", examples=8, max_input_tokens=600), split=HALF)
    tested = ask("random", split=HALF).predictions["subject_id"]
    data = patients().filter(~pl.col("subject_id").is_in(tested.implode()) | (pl.col("code") != "NOTE"))
    with pytest.raises(harness.InputError, match="the free text in NOTE"):
        ask(server.model("chat", examples=2), split=HALF, data=data, deidentified=False)
    assert not server.calls


def test_an_examples_text_reaches_no_message(server):
    quote = {"error": {"message": "Bad field near: Zanzibar"}}
    server.fault = lambda call: (401, quote)
    tested = ask("random", split=HALF).predictions["subject_id"]
    notes = [row(f"p{n}", -3, "BORN", text="Zanzibar") for n in range(40) if f"p{n}" not in tested]
    with pytest.raises(harness.Stopped, match="Bad field near: …"):
        ask(server.model("chat", examples=2), split=HALF, data=pl.concat([patients(), table(notes)]))


def test_a_model_that_a_predictor_consults_gets_its_examples(server):
    agent = """
    class Options(harness.Predictor.Options):
        models: list[harness.ModelChoice]

    def predict(self, case):
        return sum(self.consult(case, model) for model in self.options.models)
    """
    models = [server.model("chat", name=f"with{count}", examples=count) for count in (0, 2, 3)]
    ask({"use": "mine", "models": models}, plugin=Path(plugin(agent)), split=HALF, limit=1)
    assert [len(shown(call)[0]) for call in server.calls] == [0, 2, 3]


def test_the_rationale_is_asked_for_first_and_no_number_is_read_from_it(server):
    def reason(call, reply):
        reply["choices"][0]["message"]["content"] = '{"rationale": "Not {\\"days\\": 9}.", "days": 500}'

    server.edit = reason
    results = ask(server.model("chat", rationale=True), limit=1)
    schema = server.calls[0].body["response_format"]["json_schema"]["schema"]
    assert list(schema["properties"]) == schema["required"] == ["rationale", "days"]
    assert results.predictions["value"].item() == 500
