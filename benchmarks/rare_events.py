"""The bill for a cohort with rare events, beside Inspect AI sending the same prompts. The stand-in's ledger gives each.

Inspect AI runs under the Python named by INSPECT_PYTHON, and is skipped without.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import command

import harness
from harness.llm.prompts import SYSTEM

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from stand_in import KEY
from stand_in_batches import BatchStandIn
from support import row, table, treated

CLIENT = Path(__file__).with_name("inspect_client.py")
PATIENTS, REPETITIONS = int(os.environ.get("PATIENTS", 3000)), 3
TASKS = ["os_breast", "ttnt_breast"]
SAVINGS = {"sample": {"controls": 3}}


def cohort():
    """Invented patients, with records of 2,000 to 8,000 tokens. About 5% have an event within the horizon.

    The stand-in answers from the code N, and its rival is the column MARKER. Each sees the true risk through noise.
    """
    random, rows = np.random.default_rng(0), []
    for number in range(PATIENTS):
        subject, risk = f"p{number}", random.normal()
        death = 1 + int(random.exponential(52_000 / np.exp(risk)))
        next_line = min(1 + int(death * random.uniform(0.7, 1.3)), death)
        followed = int(random.uniform(1000, 4000))
        history = f"Patient {number}. " + "Unremarkable. " * random.integers(570, 2300)
        rows += [*treated(subject), row(subject, -3, "HISTORY", text=history)]
        rows.append(row(subject, -2, "N", round(100 + 15 * (risk + random.normal(0, 0.7)))))
        rows.append(row(subject, -2, "MARKER", round(risk + random.normal(0, 1.2), 2)))
        if next_line < min(death, followed):
            rows.append(row(subject, next_line, "LINE_OF_THERAPY", 2))
        rows.append(row(subject, min(death, followed), "MEDS_DEATH" if death <= followed else "LAST_CONTACT"))
    return table(rows)


def bill(server, work):
    """The calls that some work made, what they cost, and what it returned."""
    server.calls.clear()
    server.cached.clear()
    result = work()
    return len(server.calls), server.billed, result


def run(events, model, out, **settings):
    study = {"task": TASKS, "data": events, "split": {"development": 0}, "deidentified": True, "budget": 10_000}
    harness.prepare(**study, model=[model, "column/MARKER"], repetitions=REPETITIONS, out=out, **settings)
    return harness.score(out=harness.predict(out=out))


def save_prompts(calls, path):
    """Each different prompt that the harness sent, divided after the record."""
    with path.open("w") as file:
        for text in dict.fromkeys(call.text for call in calls):
            record, end, question = text.rpartition("</record>")
            print(json.dumps({"system": SYSTEM, "record": record + end, "question": question}), file=file)


def widths(results):
    """By task, the width of the interval of the difference in Uno's C between the two models."""
    rows = results.comparisons.filter(metric="uno_c", view="penalised", group="all")
    return {each["task"]: each["high"] - each["low"] for each in rows.iter_rows(named=True) if each["task"] in TASKS}


def compare(server, provider, events, folder):
    model = server.model(provider)
    calls, usd, everyone = bill(server, lambda: run(events, model, folder / "everyone"))
    save_prompts(server.calls, folder / "prompts.jsonl")
    print(f"{provider}/, everyone: {calls:,} calls, ${usd:.2f}", flush=True)
    calls, ours, sampled = bill(server, lambda: run(events, model | {"batch": True}, folder / "sampled", **SAVINGS))
    print(f"  sample.controls=3 and batch: {calls:,} calls, ${ours:.2f}")
    for task, width in widths(sampled).items():
        print(f"  {task}: the difference's interval is {width / widths(everyone)[task]:.2f} times as wide (limit 1.2)")
    if "INSPECT_PYTHON" not in os.environ:
        print("  Inspect AI: skipped; set INSPECT_PYTHON to a Python that has inspect-ai, openai and anthropic")
        return
    for settings, limit in (("default", 0.2), ("cheapest", 0.5)):
        words = [CLIENT, settings, model["use"], model["base_url"], folder / "prompts.jsonl", REPETITIONS]
        calls, usd, _ = bill(server, lambda words=words: command(os.environ["INSPECT_PYTHON"], *words))
        print(
            f"  Inspect AI, {settings}: {calls:,} calls, ${usd:.2f}; ours is {ours / usd:.2f} (limit {limit})",
            flush=True,
        )


def main():
    os.environ.update(dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], KEY))
    events = cohort()
    for provider in ("openai", "anthropic"):
        with BatchStandIn() as server, tempfile.TemporaryDirectory() as folder:
            compare(server, provider, events, Path(folder))


if __name__ == "__main__":
    main()
