"""What the tests of batches share."""

import pytest
from support import journal, patients, study

import harness

PROVIDERS = ["openai", "anthropic", "google"]
QUICK = {
    "harness.stages.predict.batch_rounds.SHORTEST_PAUSE_SECONDS": 0.002,
    "harness.stages.predict.retries.FIRST_PAUSE_SECONDS": 0.0005,
    "harness.llm.batch_collecting.SECONDS_TO_APPEAR": 0.01,
}


def predict(model, count=8, **settings):
    """With no trial in ordinary calls, unless `stop_after_failures` is given."""
    defaults = {"model": model, "data": patients(count), "budget": 100, "stop_after_failures": 0}
    return harness.predict(out=harness.prepare(**study(**defaults | settings)), wait=settings.get("wait", True))


def assert_settled(stand_in, out="run"):
    """The journal's bill is the provider's, nothing is held for later, and the provider stores nothing."""
    ((cost, unknown),) = journal("SELECT total(cost_usd), count(*) - count(cost_usd) FROM calls", out)
    assert cost == pytest.approx(stand_in.billed)
    assert unknown == 0
    assert stand_in.stored == []


def sizes(stand_in):
    return [len(batch.requests) for batch in stand_in.batches.values()]
