import json

import pytest
from hypothesis import given, strategies as st

import harness
from harness.llm.replies import read_field, read_fields

ANSWER = '{"days": 412}'
DRAFT = 'Perhaps 2 years, so {"days": 730}.'
WRAPPINGS = [
    "%s",
    "```json\n%s\n```\n",
    "Given stage IV, I expect about 14 months:\n\n%s",
    "```\n%s\n```\nThat is about 1.1 years.",
    'The format is {"days": <number>}. So: %s',
    '{"type": "object", "properties": {"days": {"type": "number"}}}\n%s',
    '{"days": 412.0}\nOnce more: %s',
    "<answer>%s</answer>",
    "<think>\n\n</think>\n\n%s",
    f"<think>{DRAFT}</think>%s",
    f"{DRAFT}\n</think>\n\n```json\n%s\n```",
    f"<thinking>{DRAFT}</thinking><thinking>No.</thinking>%s",
    f"<thought>{DRAFT}</thought>%s",
    f"[THINK]{DRAFT}[/THINK]%s",
    f"◁think▷{DRAFT}◁/think▷%s",
    f"<|channel|>analysis<|message|>{DRAFT}<|end|><|start|>assistant<|channel|>final<|message|>%s<|return|>",
    f"<unused94>thought\n{DRAFT}<unused95>%s",
    f"analysis{DRAFT}assistantfinal%s",
]


@pytest.mark.parametrize("wrapping", WRAPPINGS, ids=range(len(WRAPPINGS)))
def test_the_answer_is_found_in_any_usual_wrapping(wrapping):
    assert read_field(wrapping % ANSWER, "days") == 412
    assert read_field(wrapping % '{"why": "stage {IV}\n", "days": 412, "low": {"days": 3}}', "days") == 412


NO_ANSWERS = [
    "412",
    "About 412 days",
    "days: 412",
    '{"days": 1, "days": 2}',
    '{"days": 1} or {"days": 2}',
    '{"days": 1}\nNo: {"days": 2',
    '{"days": 300-400} so {"days": 350}',
    '{"low": {"days": 1}, "high": ',
    '{"answer": {"days": 1}}',
    '{"days": {"a": 1, "a": 2}}',
    f"<think>{ANSWER}",
    f"<think>{ANSWER}</think>",
    '[["days", 4]]',
    "[" * 9999,
    '{"a":' * 9999,
    '{"' * 99_999,
    '{"days": ' + "9" * 9999 + "}",
]


@pytest.mark.parametrize("text", NO_ANSWERS, ids=range(len(NO_ANSWERS)))
def test_no_number_is_guessed(text):
    with pytest.raises(harness.Failure):
        read_field(text, "days")


@given(st.text(), st.integers(1, 9999), st.integers(1, 9999))
def test_two_answers_count_only_if_they_agree(why, first, second):
    one = json.dumps({"why": f"</think>{why}", "days": first})
    assert read_field(one, "days") == first
    both = f"{json.dumps({'days': first})} or {json.dumps({'days': second})}"
    if first == second:
        assert read_field(both, "days") == first
    else:
        with pytest.raises(harness.Failure, match="more than one"):
            read_field(both, "days")


def test_several_fields_come_from_one_object():
    assert read_fields('So: {"risk": 0.2, "days": 4, "why": ""}', ["days", "risk"]) == {"days": 4, "risk": 0.2}
    with pytest.raises(harness.Failure, match="days and risk"):
        read_fields('{"risk": 0.2} {"days": 4}', ["days", "risk"])
