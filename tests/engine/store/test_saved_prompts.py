"""What release 0.3 saves for prompts. A later release must read the same, and must not buy these calls again."""

import sqlite3
from pathlib import Path

from harness.llm.call_keys import digest_of
from harness.llm.conversation import Conversation
from harness.plugin.api_use import Example
from harness.plugin.case import Case
from harness.plugin.predictor import Brief
from harness.store.evidence import TaskEvidence
from harness.store.ledger import Ledger
from harness_plugins.frontier import Chat

PROBABILITIES = """
CREATE TABLE call_probabilities (call INTEGER PRIMARY KEY, choices TEXT NOT NULL);
INSERT INTO call_probabilities VALUES (7, '{"Yes": 0.75, "No": 0.25}');
"""
BOUNDARIES = '{"cuts_days": [390.0, 870.0, 1500.0], "asked_without": ["0123abcd"]}'


def test_token_probabilities_and_class_boundaries_are_read():
    db = sqlite3.connect(":memory:")
    assert Ledger(db).probabilities_of(7) is None
    db.executescript(PROBABILITIES)
    assert Ledger(db).probabilities_of(7) == {"Yes": 0.75, "No": 0.25}
    Path("boundaries.json").write_text(BOUNDARIES)
    assert TaskEvidence(Path()).boundaries == ([390, 870, 1500], ["0123abcd"])


def test_a_request_with_every_prompt_option_keeps_its_digest():
    options = {"base_url": "http://127.0.0.1", "examples": 2, "rationale": True, "logprobs": True}
    model = Chat.create(options, task=Brief(question="When?", horizon_days=365))
    case, *others = (Case(str(age), [{"day": 0, "code": "AGE", "numeric_value": age}]) for age in (50, 60, 70))
    examples = [Example(each, "an outcome") for each in (case, *others)]
    (step,) = Conversation(model, case, examples).first_steps(model.limits)
    assert step.request.to_json().count("AGE: 50") == 1
    assert digest_of(step.request.to_json()) == "b78ea0d01959ac0916685812669da3ae"
