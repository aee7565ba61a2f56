"""Cost estimates, and the question before money is spent."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from harness.cli.output.console import ProgressBars, err, out, show_table
from harness.stages.report import words

_BOUNDS = (
    "The low end takes short replies; the high end, every reply at max_output_tokens. Retries are extra. "
    "After a pilot with limit=30, the cost and the time are estimated from its calls."
)
_BATCH_PRICES = {
    "listed": "batch prices",
    "unlisted": "the standard price, since no batch price is listed for it",
    "study": "the study's own price, with no further discount",
}
_BATCHES = (
    "Each round of batches may take 24 hours. Batches are outside zero data retention: the provider stores the "
    "records until the harness has collected and deleted them."
)


class TerminalProgress(ProgressBars):
    """Shows progress bars, and asks at the terminal before money is spent without a budget."""

    def confirm(self, estimates: Sequence[Mapping[str, Any]], most_usd: float) -> bool:
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        show_estimates(estimates)
        err.print(f"Spend at most {words.usd(most_usd)}? [y/N] ", end="", style="bold")
        return sys.stdin.readline().strip().lower() in ("y", "yes")


def show_estimates(estimates: Sequence[Mapping[str, Any]]) -> None:
    rows = []
    notes = []
    measured_on: dict[int, list[str]] = defaultdict(list)
    for model in dict.fromkeys(line["model"] for line in estimates):
        lines = [line for line in estimates if line["model"] == model]
        counts = [words.count(_total(lines, name)) for name in ("calls", "input_tokens", "max_output_tokens")]
        if "expected_usd" in lines[0]:
            cost = f"about {words.usd(_total(lines, 'expected_usd'))}"
            is_timed = all(line["expected_seconds"] is not None for line in lines)
            time = f"about {_duration(_total(lines, 'expected_seconds'))}" if is_timed else "unknown"
            measured_on[max(line["measured_patients"] for line in lines)].append(model)
        else:
            cost = f"{words.usd(_total(lines, 'low_usd'))} to {words.usd(_total(lines, 'high_usd'))}"
            time = "unknown"
            notes.append(_BOUNDS)
        rows.append([model, *counts, cost if lines[0]["paid"] else "machine time", time])
    out.print("Model calls still to make", style="bold")
    show_table(["Model", "Calls", "Input tokens, about", "Output tokens, at most", "Cost", "Time"], rows)
    if measured_on:
        bases = [
            f"{words.plural(count, 'patient')} for {words.listed(models)}" for count, models in measured_on.items()
        ]
        out.print(f"The estimates come from the calls so far, retries included: on {'; '.join(bases)}.")
    for note in dict.fromkeys([*notes, *_batch_notes(estimates)]):
        out.print(note)
    unmeasured = [line for line in estimates if "expected_usd" not in line]
    for model in dict.fromkeys(line["model"] for line in unmeasured if line.get("may_call_more")):
        out.print(f"{model} is counted as one answer from each of its models for each case. It may ask for more.")


def _batch_notes(estimates: Sequence[Mapping[str, Any]]) -> list[str]:
    notes = []
    for source, prices in _BATCH_PRICES.items():
        models = list(dict.fromkeys(line["model"] for line in estimates if line.get("batch_price") == source))
        if models:
            notes.append(f"{words.listed(models)} {'go' if len(models) > 1 else 'goes'} in batches, at {prices}.")
    if notes:
        notes.append(_BATCHES)
    in_batches = sum(line.get("in_batches", 0) for line in estimates)
    if in_batches:
        notes.append(f"The table leaves out {words.plural(in_batches, 'answer')} already asked for in batches.")
    return notes


def _total(lines: Sequence[Mapping[str, Any]], name: str) -> Any:
    return sum(line[name] for line in lines)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
