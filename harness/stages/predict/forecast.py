"""What the pending work may cost: bounds from the prompts, and once a model has answered, a figure from its calls."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import polars as pl

from harness.plugin.api_use import ApiUse, PendingCase
from harness.stages.predict.job import Pending, load_examples
from harness.stages.predict.workload import Workload
from harness.store.journal import Journal


def forecast(workloads: list[Workload], journal: Journal) -> Iterator[dict[str, Any]]:
    """A record for each workload: its size, what is pending, and what its API calls may cost."""
    counted: set[tuple[str, str, str]] = set()
    measured = [_measured(workload, journal) for workload in workloads]
    for workload, own in zip(workloads, measured, strict=True):
        pending = workload.pending(journal)
        originals = workload.cases.join(workload.evidence.copies(), on="case_id", how="anti")
        estimate = _api(workload).estimate(partial(_uncounted_cases, workload, pending, counted))
        label = workload.model.spec.label
        of_model = (each for other, each in zip(workloads, measured, strict=True) if other.model.spec.label == label)
        basis = own or next(filter(None, of_model), None)
        yield {
            **workload.tags,
            "patients": originals["case_id"].n_unique(),
            "predictions": workload.cases.height,
            "repetitions": workload.repetitions,
            "pending": sum(map(len, pending.values())),
            **estimate,
            **(_expected(estimate, basis, workload.study.concurrency) if basis else {}),
        }


def _api(workload: Workload) -> ApiUse:
    return workload.model.api_for(workload.split_jobs[0].brief)


def _measured(workload: Workload, journal: Journal) -> dict[str, float] | None:
    """What the finished repetitions were planned to take, and what they took, with their repairs and retries."""
    api = _api(workload)
    if not api.needs_coordinator:
        return None
    keys = ["job", "case_id", "digest", "repetition"]
    usage = journal.ledger.usage(workload.job_numbers(journal))
    finished = workload.finished(journal).join(usage, on=keys).filter(pl.col("calls") > pl.col("unknown_cost_calls"))
    if finished.is_empty():
        return None
    by_split = {
        split: [Pending(*row) for row in rows.select(Pending._fields).iter_rows()]
        for (split,), rows in finished.partition_by("split", as_dict=True).items()
    }
    planned = api.estimate(partial(_uncounted_cases, workload, by_split, set()))
    usd = float(finished["api_cost_usd"].sum())
    output_usd = api.cost_of_output(int(finished["output_tokens"].sum()))
    return {
        "patients": finished["case_id"].n_unique(),
        "calls": planned["calls"] or planned["pending"],
        "input_tokens": planned["input_tokens"],
        "usd": usd,
        "input_usd": 0.0 if output_usd is None else max(0.0, usd - output_usd),
        "seconds": float(finished["call_seconds" if api.paid else "call_machine_seconds"].sum()),
    }


def _expected(estimate: Mapping[str, Any], measured: Mapping[str, float], concurrency: int) -> dict[str, float]:
    """The input's cost grows with the size of the records; the rest, and the time, with the number of calls."""
    times_the_calls = (estimate["calls"] or estimate["pending"]) / measured["calls"]
    times_the_input = estimate["input_tokens"] / max(1, measured["input_tokens"])
    other_usd = measured["usd"] - measured["input_usd"]
    at_once = concurrency if estimate["paid"] else 1  # a local server's time is shared out among its calls already
    return {
        "expected_usd": measured["input_usd"] * times_the_input + other_usd * times_the_calls,
        "expected_seconds": measured["seconds"] * times_the_calls / at_once,
        "measured_patients": measured["patients"],
    }


def _uncounted_cases(
    workload: Workload, pending: dict[int, list[Pending]], counted: set[tuple[str, str, str]]
) -> Iterator[PendingCase]:
    """Each pending case with its number of repetitions, unless another evidence condition shares its prediction."""
    cases = workload.evidence.cases_by_id(workload.condition, workload.model.spec.selection)
    for split, items in pending.items():
        examples = load_examples(workload.split_jobs[split].examples, cases)
        for id, repetitions in Counter(item.case_id for item in items).items():
            key = workload.split_jobs[split].key, id, cases[id].digest
            if key not in counted:
                counted.add(key)
                yield PendingCase(cases[id], repetitions, examples)
