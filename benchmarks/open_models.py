"""`hf/MODEL` with its journal, against a plain loop over transformers' `generate` on the same prompts.

The loop writes as many tokens as the harness's reply has. Both models are loaded before the clock starts. Needs the
`foundation` extra.
"""

import json
import logging
import sqlite3
import tempfile
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from measure import show

import harness

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATIENTS = 16
SETTINGS = {
    "A risk from token probabilities": {"logprobs": True},
    "A number of days": {"max_output_tokens": 24},
    "A rationale, up to 32 tokens": {"rationale": True, "max_output_tokens": 32},
}


def timed(work, *arguments, **keywords):
    """The seconds on the clock and of the CPU, and the result."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments, **keywords)
    return time.perf_counter() - wall, time.process_time() - cpu, result


def prepared(folder, options, patients=PATIENTS):
    model = {"use": f"hf/{MODEL}", "repairs": 0, **options}
    return harness.prepare(task="os_lung", model=model, limit=patients, retries=0, out=folder)


def plain_loop(model, tokenizer, folder):
    with closing(sqlite3.connect(Path(folder, "journal.sqlite"))) as db:
        calls = db.execute("SELECT body, output_tokens FROM calls JOIN requests ON digest = request").fetchall()
    for body, length in calls:
        request = json.loads(body)
        turns = [{"role": "system", "content": request["system"]}]
        turns += [{"role": turn["role"], "content": "\n".join(turn["parts"])} for turn in request["messages"]]
        tokens = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt").to(model.device)
        model.generate(**tokens, min_new_tokens=length, max_new_tokens=length, do_sample=False)


def main():
    if not find_spec("llguidance"):
        print("Skipped: it needs the foundation extra")
        return
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    logging.getLogger("harness").setLevel(logging.ERROR)  # a rationale that is cut short fails its case
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32").to(device)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    with tempfile.TemporaryDirectory() as folder:
        plain_loop(model, tokenizer, harness.predict(out=prepared(Path(folder, "warm"), {"logprobs": True}, 1)))
        for number, (title, options) in enumerate(SETTINGS.items()):
            wall, cpu, out = timed(harness.predict, out=prepared(Path(folder, str(number)), options))
            peer_wall, peer_cpu, _ = timed(plain_loop, model, tokenizer, out)
            show(f"{title}, {PATIENTS} patients on {device}", wall, "the loop", peer_wall, at_least=2)
            show("  in CPU time", cpu, "the loop", peer_cpu, at_least=2)


if __name__ == "__main__":
    main()
