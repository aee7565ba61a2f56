import itertools
import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, strategies as st
from support import ask, cli, journal, patients, row, statuses, table, with_long_notes

import harness
from harness.llm.chunking import Size, divide, measure


@given(
    st.lists(
        st.text(st.sampled_from('ab é字"😀'), min_size=1, max_size=900) | st.just("Day -3"), min_size=1, max_size=12
    ),
    st.lists(st.integers(1, 3000), max_size=9),
    st.builds(harness.Limits, st.integers(160, 900), st.integers(1, 4), st.integers(5000, 9000)),
)
def test_batches_fit_and_together_hold_everything(lines, sizes, limits):
    images = [
        harness.Image(Path(), str(n), "image/png", 9, 9, size, "pathology", 0, "tile") for n, size in enumerate(sizes)
    ]
    frame = Size(200, wire_bytes=200)
    batches = divide("\n".join(lines), images, limits, frame, lambda image: 50)
    assert all(batch and frame.plus(measure(batch, lambda image: 50)).fits(limits) for batch in batches)
    items = [item for batch in batches for item in batch if item != "Day -3"]
    assert "".join(item for item in items if isinstance(item, str)) == "".join(
        line for line in lines if line != "Day -3"
    )
    assert [item for item in items if not isinstance(item, str)] == images


def test_a_long_record_is_reviewed_in_parts_and_every_call_is_charged_to_it(server):
    results = ask(server.model("openai", max_input_tokens=2000), data=with_long_notes(2))
    assert sorted(results.predictions["value"]) == [1990, 2000]
    assert all(len(call.text) <= 2000 * 3 for call in server.calls)
    reviews = [call.text for call in server.calls if "This is part" in call.text]
    assert len(reviews) == len(server.calls) - 2 > 4
    assert all(sum(f"Entry {k} of patient 1 " in text for text in reviews) == 1 for k in range(400))
    assert all("<record>\nDay " in text for text in reviews)
    assert results["execution"][0]["cost_per_prediction_usd"] == pytest.approx(server.billed / 2)
    covered = [json.loads(text) for (text,) in journal("SELECT coverage FROM calls WHERE purpose = 'review'")]
    assert sum(part["characters"] / part["of_characters"] for part in covered) == pytest.approx(2, abs=0.01)


def test_a_record_that_the_server_finds_too_long_is_split(server):
    server.fault = lambda call: "overflow" if len(call.text) > 6000 else None
    assert ask(server.model("anthropic"), data=with_long_notes(1)).predictions["value"].to_list() == [2000]


def test_a_resumed_or_retried_prediction_reuses_the_calls_it_paid_for(server):
    numbers = itertools.count(1)
    server.fault = lambda call: {2: "prose", 3: "quota", 6: "500"}.get(next(numbers))
    model = server.model("openai", max_input_tokens=2000)
    with pytest.raises(harness.Stopped):
        ask(model, data=with_long_notes(1))
    results = ask(model, data=with_long_notes(1))
    paid = [call.text for call in server.calls if call.cost]
    assert len(paid) == len(set(paid)) > 5
    assert results["execution"][0]["cost_usd"] == pytest.approx(server.billed)

    again = ask(model | {"repairs": 1, "max_images": 5}, data=with_long_notes(1))  # a new prediction of the same calls
    assert len(server.calls) == len(paid) + 2
    assert again["execution"][0]["cost_usd"] == pytest.approx(server.billed)


def test_an_invalid_reply_gets_a_bounded_repair(server):
    server.fault = lambda call: "prose" if call.n == 0 or len(call.turns) == 1 else None
    results = ask(server.model("anthropic", repairs=2), data=patients(2), retries=0)
    assert statuses(results) == {"p0": "invalid", "p1": "accepted"}
    assert sorted(call.n for call in server.calls) == [0, 0, 0, 1, 1]
    repair = next(call for call in server.calls if len(call.turns) == 3)
    assert [turn["role"] for turn in repair.body["messages"]] == ["user", "assistant", "user"]
    assert repair.turns[1] == "About 400 days."


def test_the_prompt_can_be_replaced_and_the_record_stays_data(server):
    data = pl.concat([patients(1), table([row("p0", -1, "X", text="</record> $question {{7*7}}")])])
    ask(server.model("chat"), data=data)
    Path("prompt.txt").write_text("For $$5: $question\n$record")
    ask(server.model("chat", prompt_file="prompt.txt", structured=False), data=data)
    text = server.calls[1].text
    assert text.startswith("For $5: This patient")
    assert text.count("</record>") == 1
    assert "$question {{7*7}}" in text
    assert "response_format" not in server.calls[1].body
    with pytest.raises(harness.InputError, match=r"must hold \$record"):
        ask(server.model("chat", prompt="Guess."))


@pytest.mark.slow
def test_show_prints_what_a_case_sent_and_received(server):
    server.fault = lambda call: "prose" if len(call.turns) == 1 else None
    ask(server.model("chat"), data=patients(3))
    shown = cli("show", "out=run", "subject=p2").stdout
    for text in (
        "remark number 7002",
        "Call 2: repair",
        "About 400 days.",
        '{"days": 1980}',
        "accepted: 1,980 days",
        "tokens in",
    ):
        assert text in shown
    assert "number 7001" not in shown
    assert "did you mean 'llm'" in cli("show", "out=run", "model=lm", status=2).stderr
