"""The reasoning that providers return is kept, and they can be asked for it."""

import asyncio

import pytest
from support import ask

import harness
from harness.plugin.predictor import JobContext
from harness.reasoning_tags import all_reasoning, without_reasoning
from harness_plugins.frontier.anthropic_messages import Anthropic
from harness_plugins.frontier.chat_completions import Chat
from harness_plugins.frontier.google_content import Google
from harness_plugins.frontier.openai_responses import OpenAI
from harness_plugins.frontier.streams import join_chat, join_gemini, join_messages, join_responses

HALVES = ("Large ", "tumour.")
THOUGHT = "".join(HALVES)
# For each adapter: how it joins a stream, an event with a piece of reasoning, and a whole reply with some.
FORMS = {
    OpenAI: (
        join_responses,
        lambda text: {"type": "response.reasoning_summary_text.delta", "delta": text},
        {"output": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]}]},
    ),
    Anthropic: (
        join_messages,
        lambda text: {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": text}},
        {"content": [{"type": "redacted_thinking", "data": "x"}, {"type": "thinking", "thinking": THOUGHT}]},
    ),
    Google: (
        join_gemini,
        lambda text: {"candidates": [{"content": {"parts": [{"text": text, "thought": True}]}}]},
        {"candidates": [{"content": {"parts": [{"text": THOUGHT, "thought": True}]}}]},
    ),
    Chat: (
        join_chat,
        lambda text: {"choices": [{"delta": {"reasoning": text}}]},
        {"choices": [{"message": {"reasoning_content": THOUGHT}}]},
    ),
}


@pytest.mark.parametrize("cls", FORMS)
def test_reasoning_is_read_from_a_reply_and_from_a_stream_that_breaks_off(cls):
    join, event, whole = FORMS[cls]

    async def events():
        for text in HALVES:
            yield event(text)

    adapter = cls.for_job(cls.Options(base_url="http://127.0.0.1:1"), JobContext("vendor/model"))
    for body in (whole, asyncio.run(join(events()))):
        reply = adapter.read_reply(body)
        assert (reply.reasoning, reply.text) == (THOUGHT, "")


@pytest.mark.parametrize(
    ("apart", "reply", "reasoning", "answer"),
    [
        (None, "<think>\nA\n</think>{}", "A", "{}"),
        (None, "A</think>{}", "A", "{}"),
        (None, "[THINK]A[/THINK]{}<think>B", "A\n\nB", "{}"),
        ("A", "<THINK>B, cut off", "A\n\nB, cut off", ""),
        (None, "<think>\n\n</think>{}", None, "{}"),
        ("A", "{}", "A", "{}"),
    ],
)
def test_reasoning_between_tags(apart, reply, reasoning, answer):
    assert (all_reasoning(apart, reply), without_reasoning(reply)) == (reasoning, answer)


@pytest.mark.parametrize(
    ("cls", "model", "added"),
    [
        (OpenAI, "gpt-5.6-sol", "'reasoning': {'summary': 'auto'}"),
        (Google, "gemini-3.7-flash", "'thinkingConfig': {'include_thoughts': True}"),
        (Anthropic, "claude-opus-5", "'thinking': {'type': 'adaptive', 'display': 'summarized'}"),
        (Anthropic, "claude-opus-4-8", ""),
    ],
)
def test_a_summary_is_asked_for_only_if_the_study_says_so(cls, model, added):
    def body(**options):
        adapter = cls.for_job(cls.Options(**options), JobContext(f"vendor/{model}"))
        return str(adapter.build_body(harness.Request("System.", (("user", ("Hello.",)),), None, 100)))

    assert added in body(reasoning_summary=True)
    assert len(body(reasoning_summary=True)) == len(body()) + (len(f", {added}") if added else 0)


def test_asking_for_a_summary_buys_no_call_again(server):
    ask(server.model("anthropic"), limit=1)
    results = ask(server.model("anthropic", reasoning_summary=True), limit=1)
    assert len(server.calls) == 1
    assert results.calls["reasoning"].to_list() == ["Hmm."]
