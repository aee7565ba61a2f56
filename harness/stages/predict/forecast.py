"""What the pending work may cost: bounds from the prompts, and once a model has answered, a figure from its calls."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import polars as pl

from harness.plugin.api_use import ApiUse, PendingCase, Usage
from harness.stages.predict.earlier_patients import finished_earlier
from harness.stages.predict.job import Pending, load_examples
from harness.stages.predict.workload import Workload
from harness.store.journal import Journal
from harness.store.ledger import Charge


def forecast(workloads: list[Workload], journal: Journal) -> Iterator[dict[str, Any]]:
    """A record for each workload: its size, what is pending, and what its API calls may cost."""
    counted: set[tuple[str, str, str]] = set()
    calling = [workload for workload in workloads if workload.model.api.needs_coordinator]
    unshared_costs = journal.ledger.unshared_costs([job for each in calling for job in each.job_numbers(journal)])
    measured = [_measured(workload, journal, unshared_costs) for workload in workloads]
    waiting = journal.batches.waiting()
    for workload, own in zip(workloads, measured, strict=True):
        pending = workload.pending(journal)
        originals = workload.cases.join(workload.evidence.copies(), on="case_id", how="anti")
        unsent = _unsent(workload, pending, waiting, journal) if waiting else pending
        estimate = _api(workload).estimate(partial(_uncounted_cases, workload, unsent, counted))
        in_batches = sum(map(len, pending.values())) - sum(map(len, unsent.values()))
        if in_batches:
            estimate |= {"pending": estimate["pending"] + in_batches, "in_batches": in_batches}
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


def _unsent(
    workload: Workload, pending: dict[int, list[Pending]], waiting: set[Charge], journal: Journal
) -> dict[int, list[Pending]]:
    """Without the repetitions whose calls are in batches, and so are reserved or paid for already."""
    jobs = workload.job_numbers(journal)
    digests = dict(workload.cases["case_id", "digest"].iter_rows())
    return {
        split: [one for one in items if (jobs[split], one.case_id, digests[one.case_id], one.repetition) not in waiting]
        for split, items in pending.items()
    }


def _api(workload: Workload) -> ApiUse:
    return workload.model.api_for(workload.split_jobs[0].brief)


def _measured(workload: Workload, journal: Journal, unshared_costs: Mapping[int, float]) -> dict[str, float] | None:
    """What the finished repetitions were planned to take, and what they took, with their repairs and retries."""
    api = _api(workload)
    if not api.needs_coordinator:
        return None
    jobs = workload.job_numbers(journal)
    usage = journal.ledger.usage(jobs).filter(pl.col("calls") > pl.col("unknown_cost_calls"))
    current = workload.finished(journal).join(usage, on=Charge._fields)
    earlier = finished_earlier(workload, usage, journal)
    finished = pl.concat([current.select(usage.columns), earlier.select(usage.columns)])
    if finished.is_empty():
        return None
    by_split = {
        split: [Pending(*row) for row in rows.select(Pending._fields).iter_rows()]
        for (split,), rows in current.partition_by("split", as_dict=True).items()
    }
    planned = api.estimate(partial(_uncounted_cases, workload, by_split, set()))
    usd = _cost_on_todays_terms(finished, api)
    output_usd = api.cost_of_output(int(finished["output_tokens"].sum()))
    timed = finished.filter(batched_calls=0)["call_seconds" if api.paid else "call_machine_seconds"]
    charged_usd = float(usage["api_cost_usd"].sum())
    unshared_usd = sum(unshared_costs.get(job, 0.0) for job in set(jobs))
    has_time = not api.is_batched and not timed.is_empty()
    return {
        "patients": finished["case_id"].n_unique(),
        "calls": (planned["calls"] or planned["pending"]) + earlier["planned_calls"].sum(),
        "input_tokens": planned["input_tokens"] + earlier["planned_tokens"].sum(),
        "usd": usd,
        "share_paid": unshared_usd / charged_usd if charged_usd else 1.0,  # the rest is in another model's estimate
        "input_usd": 0.0 if output_usd is None else max(0.0, usd - output_usd),
        **({"seconds": float(timed.sum()) * finished.height / timed.len()} if has_time else {}),
    }


def _cost_on_todays_terms(finished: pl.DataFrame, api: ApiUse) -> float:
    """A pilot may have run with `batch` and the rest without, or the other way round."""
    is_alike = (pl.col("batched_calls") > 0) == api.is_batched
    usd = float(finished.filter(is_alike)["api_cost_usd"].sum())
    for cost, *tokens in finished.filter(~is_alike).select("api_cost_usd", *Usage._fields).fill_null(0).iter_rows():
        share = api.batch_share(Usage(*tokens))
        usd += cost * share if api.is_batched else cost / share
    return usd


def _expected(estimate: Mapping[str, Any], measured: Mapping[str, float], concurrency: int) -> dict[str, Any]:
    """The input's cost grows with the size of the records; the rest, and the time, with the number of calls."""
    unsent = estimate["pending"] - estimate.get("in_batches", 0)
    times_the_calls = (estimate["calls"] or unsent) / measured["calls"]
    times_the_input = estimate["input_tokens"] / max(1, measured["input_tokens"])
    other_usd = measured["usd"] - measured["input_usd"]
    charged_usd = measured["input_usd"] * times_the_input + other_usd * times_the_calls
    at_once = concurrency if estimate["paid"] else 1  # a local server's time is shared out among its calls already
    return {
        "expected_usd": charged_usd * measured["share_paid"],
        "expected_seconds": measured["seconds"] * times_the_calls / at_once if "seconds" in measured else None,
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
