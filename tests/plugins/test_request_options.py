"""Sampling, the service tier and `extra_body`."""

import typing

import pytest
from support import ask, journal, study

import harness
from harness.llm.messages import Message
from harness.plugin.predictor import JobContext
from harness_plugins.frontier import Anthropic, Chat, Google, OpenAI

REQUEST = harness.Request("System", (Message("user", ("Question",)),), None, 100)
SAMPLING = {"temperature": 0, "top_p": 0.5}


def body_of(adapter, **options):
    return adapter.for_job(adapter.Options(**options), JobContext("vendor/model")).build_body(REQUEST)


def test_every_field_is_one_that_the_providers_sdk_has():
    from anthropic.types.message_create_params import MessageCreateParamsBase
    from google.genai.types import GenerateContentConfig
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase
    from openai.types.responses.response_create_params import ResponseCreateParamsBase

    for adapter, parameters, options in [
        (OpenAI, ResponseCreateParamsBase, SAMPLING | {"service_tier": "flex"}),
        (Chat, CompletionCreateParamsBase, SAMPLING | {"service_tier": "flex", "seed": 7}),
        (Anthropic, MessageCreateParamsBase, {"service_tier": "standard_only"}),
    ]:
        body = body_of(adapter, base_url="http://127.0.0.1", **options)
        assert body.items() >= options.items()
        offered = adapter.Options.model_fields.keys() & {*SAMPLING, "seed", "service_tier"}
        assert offered == typing.get_type_hints(parameters).keys() & {*SAMPLING, "seed", "service_tier"}

    body = body_of(Google, **SAMPLING, seed=7, service_tier="flex")
    config = GenerateContentConfig(**body["generationConfig"], serviceTier=body["serviceTier"])
    assert (config.temperature, config.top_p, config.seed, config.service_tier.value) == (0, 0.5, 7, "flex")


def test_extra_fields_are_merged_into_the_harnesss_own():
    body = body_of(Google, extra_body={"generationConfig": {"topK": 3}, "store": None, "labels": {"a": "b"}})
    assert body["generationConfig"] == {"maxOutputTokens": 100, "topK": 3}
    assert ("store" in body, body["labels"]) == (False, {"a": "b"})


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("chat", {"extra_body": {"n": 5}}, "the harness sets n; give the study repetitions"),
        ("chat", {"extra_body": {"n_predict": 5}}, "give max_output_tokens"),  # llama.cpp puts it before max_tokens
        ("google", {"extra_body": {"generationConfig": {"maxOutputTokens": 5}}}, "give max_output_tokens"),
        ("anthropic", {"extra_body": {"speed": "fast"}}, "speed changes the rates"),
        ("anthropic", {"temperature": 0}, "the Messages API has no temperature"),
        ("openai", {"service_tier": "priorty"}, "no known price in the service tier priorty"),
    ],
)
def test_what_the_provider_or_the_budget_cannot_honour_is_refused(server, name, options, message):
    with pytest.raises(harness.InputError, match=message):
        ask(server.model(name, **options))


def test_repetitions_get_their_own_seeds_and_other_fields_make_other_calls(server):
    for extra in ({"top_k": 1}, {"top_k": 1}, {"top_k": 2}):
        ask(server.model("chat", seed=5, extra_body=extra), limit=1, repetitions=2)
    assert [(call.body["seed"], call.body["top_k"]) for call in server.calls] == [(5, 1), (6, 1), (5, 2), (6, 2)]


def test_a_dearer_tier_is_planned_and_reserved_before_its_first_reply(server):
    model = server.model("openai", service_tier="priority")
    dear, usual = (harness.plan(**study(model=each, limit=1))["work"][0] for each in (model, server.model("openai")))
    ask(model, limit=1)
    assert dear["high_usd"] == pytest.approx(2 * usual["high_usd"])
    assert journal("SELECT reserved_usd FROM calls") == [(pytest.approx(dear["high_usd"]),)]
    ask(server.model("openai"), limit=1)
    assert len(server.calls) == 1
