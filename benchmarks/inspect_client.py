"""The peer of `rare_events.py`, as its own process: `inspect_client.py SETTINGS MODEL URL PROMPTS REPETITIONS`.

SETTINGS is `default`, or `cheapest`: the batch API, and a cache mark after the record.
"""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import BatchConfig, ChatMessageSystem, ChatMessageUser, ContentText


def message(prompt, is_marked):
    if not is_marked:
        return ChatMessageUser(content=prompt["record"] + prompt["question"])
    record = ContentText(text=prompt["record"], cache_breakpoint=True)
    return ChatMessageUser(content=[record, ContentText(text=prompt["question"])])


def main(settings, model, url, prompts, repetitions):
    is_cheapest = settings == "cheapest"
    samples = defaultdict(list)
    for prompt in map(json.loads, Path(prompts).read_text().splitlines()):
        messages = [ChatMessageSystem(content=prompt["system"]), message(prompt, is_marked=is_cheapest)]
        samples[prompt["question"]].append(Sample(input=messages))
    tasks = [Task(dataset=dataset, name=f"task{number}") for number, dataset in enumerate(samples.values())]
    options = {"batch": BatchConfig(size=1000, send_delay=1, tick=1)} if is_cheapest else {}
    if is_cheapest and model.startswith("openai/"):
        options["model_args"] = {"explicit_prompt_cache": True}
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"display": "none", "log_dir": folder, "log_samples": False, "log_realtime": False}
        logs = eval(tasks, model=model, model_base_url=url, epochs=int(repetitions), max_retries=1, **quiet, **options)
        assert all(log.status == "success" for log in logs), [log.error.message for log in logs if log.error]


if __name__ == "__main__":
    main(*sys.argv[1:])
