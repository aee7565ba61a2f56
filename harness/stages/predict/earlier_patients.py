"""The calls about patients whom the study no longer asks about, such as a pilot's before a sample was drawn."""

import json

import polars as pl

from harness.llm.chunking import measure
from harness.stages.predict.workload import Workload
from harness.store.journal import Journal
from harness.store.ledger import Charge


def finished_earlier(workload: Workload, usage: pl.DataFrame, journal: Journal) -> pl.DataFrame:
    """The rows of `usage` for their finished repetitions, with the `planned_calls` and `planned_tokens` of each.

    Their records have left the evidence, so their size is read from the journal's requests. Those hold no image's
    size, so a repetition with images is left out. So is that of a predictor which makes calls of its own choosing.
    """
    if not workload.model.api.is_language_model:
        usage = usage.clear()
    cases = usage.select("job", "case_id", "digest").unique()
    gone = cases.join(workload.cases, on=["case_id", "digest"], how="anti")
    finished = usage.join(workload.finished(journal, gone), on=Charge._fields, how="semi")
    requests = (journal.ledger.planned_requests(Charge(*row)) for row in finished.select(Charge._fields).iter_rows())
    sizes = pl.DataFrame(
        [(len(bodies), _text_tokens(bodies)) for bodies in requests],
        {"planned_calls": pl.Int64, "planned_tokens": pl.Int64},
        orient="row",
    )
    return finished.hstack(sizes).filter(pl.col("planned_tokens") > 0)


def _text_tokens(bodies: list[str]) -> int | None:
    """As `plan` counts these requests. None if one has an image."""
    tokens = 0
    for request in map(json.loads, bodies):
        parts = [request["system"], *(part for message in request["messages"] for part in message["parts"])]
        if not all(isinstance(part, str) for part in parts):
            return None
        tokens += round(measure(parts, lambda image: 0).tokens)
    return tokens
