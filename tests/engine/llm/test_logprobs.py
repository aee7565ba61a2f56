"""Answers that are read from token probabilities."""

import asyncio
import json
import math
from pathlib import Path

import pytest
from classes import TASK, samples
from hypothesis import given, strategies as st
from support import ask, journal

import harness
from harness.llm.choices import choice_probabilities
from harness_plugins.frontier import Chat, Google, streams


def tokens(*pieces):
    """A piece is a text, or the probabilities of the tokens considered, of which the first was written."""
    considered = [piece if isinstance(piece, dict) else {piece: 1} for piece in pieces]
    logs = [{text: math.log(p) for text, p in each.items()} for each in considered]
    return [harness.Token(*next(iter(each.items())), each) for each in logs]


@pytest.mark.parametrize(
    ("pieces", "yes"),
    [
        (['{"answer": "', {"Yes": 0.5, "No": 0.2, " yes": 0.1, "Maybe": 0.1, "Not": 0.05}, '"}'], 0.75),
        (['{"answer"', {':"No"': 0.6, ':"Y': 0.2, ": ": 0.1}, "}"], 0.25),
        (['<think>{"answer": "', {"No": 0.9}, '"}</think>{"answer":\n"', {"Yes": 0.6, "No": 0.4}, '"}'], 0.6),
        (['{"answer": "', {"Yes": 0.9}, '"}'], 0.9),
        (['{"answer": "', {"Yes": 0.6, "Sure": 0.15}, '"}'], 0.8),
    ],
)
def test_the_risk_is_the_share_of_yes(pieces, yes):
    assert choice_probabilities(tokens(*pieces), ["Yes", "No"]) == pytest.approx({"Yes": yes, "No": 1 - yes})


def test_a_reply_without_a_choice_has_no_probabilities():
    assert choice_probabilities(tokens({"Yes": 0.9}), ["Yes", "No"]) is None
    assert choice_probabilities(tokens('{"answer": "', {"Maybe": 0.9}), ["Yes", "No"]) is None


@given(st.lists(st.floats(0.01, 0.3), min_size=3, max_size=3), st.integers(0, 12), st.integers(0, 12))
def test_where_the_tokens_are_cut_does_not_matter(shares, one, other):
    start = '{"answer": "'
    first, second = sorted([one, other])
    answer = {start[second:] + letter: share for letter, share in zip("ABC", shares, strict=True)}
    found = choice_probabilities(tokens(start[:first], start[first:second], answer, '"}'), "ABC")
    assert list(found.values()) == pytest.approx([share / sum(shares) for share in shares])


def reply_with(considered, rest='"}'):
    """An edit to the stand-in's replies. The forms are those of the SDKs' own types, which check them."""

    def edit(call, reply):
        written = tokens('{"answer": "', considered(call), rest)
        text = "".join(token.text for token in written)

        def entry(token, logprob):
            return {"token": token, "logprob": logprob, "bytes": list(token.encode())}

        listed = [entry(*t[:2]) | {"top_logprobs": [entry(*pair) for pair in t.alternatives.items()]} for t in written]
        if call.provider == "chat":
            from openai.types.chat.chat_completion import ChoiceLogprobs

            assert (call.body["logprobs"], call.body["top_logprobs"]) == (True, 20)
            reply["choices"][0] |= {"logprobs": ChoiceLogprobs(content=listed).to_dict(), "message": {"content": text}}
        elif call.provider == "openai":
            from openai.types.responses import ResponseOutputText

            assert call.body["include"] == ["message.output_text.logprobs"]
            block = ResponseOutputText(type="output_text", text=text, annotations=[], logprobs=listed)
            reply["output"][-1]["content"] = [block.to_dict()]
        else:
            from google.genai import types

            assert types.GenerationConfig(**call.body["generationConfig"]).response_logprobs
            top = [[{"token": k, "log_probability": v} for k, v in t.alternatives.items()] for t in written]
            result = types.LogprobsResult(
                chosen_candidates=[each[0] for each in top], top_candidates=[{"candidates": each} for each in top]
            )
            reply["candidates"][0]["logprobsResult"] = result.model_dump(by_alias=True, exclude_none=True)
            reply["candidates"][0]["content"]["parts"] = [{"text": text}]

    return edit


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chat", "openai", "google"])
def test_each_providers_token_probabilities_give_the_risk_also_from_the_journal(server, name):
    server.edit = reply_with(lambda call: {"No": 0.5, "Yes": (1 + call.n) / 100})
    for limit in (100, 200):  # another model for the engine, with the same calls
        results = ask(server.model(name, logprobs=True, max_output_tokens=limit), limit=2)
        for subject, risk in results.predictions["subject_id", "risk"].rows():
            assert risk == pytest.approx((1 + int(subject[1:])) / (51 + int(subject[1:])))
    assert len(server.calls) == 2
    assert "Yes if this happens within 1826 days" in server.calls[0].text


def test_a_streams_tokens_are_joined():
    async def events(each):
        for token in ("a", "b"):
            yield each(token)

    def chat(token):
        return {"choices": [{"delta": {"content": token}, "logprobs": {"content": [{"token": token, "logprob": -1}]}}]}

    def gemini(token):
        chosen = {"token": token, "logProbability": -1}
        return {"candidates": [{"logprobsResult": {"chosenCandidates": [chosen], "topCandidates": [{}]}}]}

    for adapter, join, each in [(Chat, streams.join_chat, chat), (Google, streams.join_gemini, gemini)]:
        reply = adapter.create({"base_url": "http://127.0.0.1"}).read_reply(asyncio.run(join(events(each))))
        assert reply.tokens == [("a", -1, {}), ("b", -1, {})]


def test_days_can_be_written_beside_it(server):
    server.edit = reply_with(lambda call: {"No": 0.6, "Yes": 0.2}, '", "days": 70}')
    results = ask(server.model("chat", logprobs=True, ask="both"), limit=1)
    assert results.predictions["value", "risk"].row(0) == pytest.approx((70, 0.25))


def test_classes_are_chosen_by_letter(server):
    server.edit = reply_with(lambda call: {"B": 0.6, "A": 0.3})
    Path("typed.yaml").write_text(TASK.replace("hits", "accuracy") % "{kind: class, label: TYPE, classes: [B, A]}")
    results = ask(server.model("chat", logprobs=True), task="typed.yaml", data=samples(20), limit=1)
    assert results.predictions["score:A", "score:B"].row(0) == pytest.approx((1 / 3, 2 / 3))
    ((stored,),) = journal("SELECT choices FROM call_probabilities")
    assert json.loads(stored) == pytest.approx({"A": 1 / 3, "B": 2 / 3})


@pytest.mark.parametrize("option", ["prompt", "synthesis_prompt"])
def test_a_prompt_that_does_not_say_what_yes_means_is_refused(server, option):
    with pytest.raises(harness.InputError, match=rf"with logprobs, {option} must hold \$question"):
        ask(server.model("chat", logprobs=True, **{option: "$record Will she be alive? It is no $$question."}))
    assert not server.calls


def test_without_token_probabilities_the_run_stops_and_no_case_fails(server):
    with pytest.raises(harness.InputError, match="gives no token probabilities"):
        ask(server.model("anthropic", logprobs=True))
    with pytest.raises(harness.InputError, match="logprobs gives a risk, not days"):
        ask(server.model("chat", logprobs=True, ask="days"))
    with pytest.raises(harness.Stopped, match="the server gave no token probabilities; remove logprobs"):
        ask(server.model("chat", logprobs=True), concurrency=1)
    assert len(server.calls) == 1
    assert journal("SELECT sum(cost_usd) FROM calls") == [(pytest.approx(server.billed),)]
    assert journal("SELECT count(*) FROM attempts WHERE attempt > 0") == [(0,)]
