"""Cost estimates, and the question before money is spent."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from harness.cli.output.console import ProgressBars, err, out, show_table
from harness.stages.report import words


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
    for model in dict.fromkeys(line["model"] for line in estimates):
        lines = [line for line in estimates if line["model"] == model]
        names = ("calls", "input_tokens", "max_output_tokens", "low_usd", "high_usd")
        *counts, low, high = (sum(line[name] for line in lines) for name in names)
        cost = f"{words.usd(low)} to {words.usd(high)}" if lines[0]["paid"] else "machine time"
        rows.append([model, *map(words.count, counts), cost])
    out.print("Model calls still to make", style="bold")
    show_table(["Model", "Calls", "Input tokens, about", "Output tokens, at most", "Cost"], rows)
    out.print("The low end takes short replies; the high end, every reply at max_output_tokens. Retries are extra.")
    for model in dict.fromkeys(line["model"] for line in estimates if line.get("may_call_more")):
        out.print(f"{model} is counted as one answer from each of its models for each case. It may ask for more.")
