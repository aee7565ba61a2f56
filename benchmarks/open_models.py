"""`hf/MODEL` with its journal, against a plain loop over transformers' `generate` on the same prompts.

The loop is given the start of the JSON, and writes only as many tokens as the harness had to choose. Both models are
loaded before the clock starts. Needs the `foundation` extra.
"""

import json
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
    "A risk from token probabilities": ({"logprobs": True}, '{"answer": "'),
    "A number of days": ({"max_output_tokens": 24, "repairs": 0}, '{"days":'),
    "A risk, after 4 examples": ({"logprobs": True, "examples": 4}, '{"answer": "'),
}


def timed(work, *arguments, **keywords):
    """The seconds on the clock and of the CPU, and the result."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments, **keywords)
    return time.perf_counter() - wall, time.process_time() - cpu, result


def prepared(folder, options, patients=PATIENTS):
    return harness.prepare(
        task="os_lung", model={"use": f"hf/{MODEL}", **options}, limit=patients, retries=0, out=folder
    )


def calls_in(folder):
    with closing(sqlite3.connect(Path(folder, "journal.sqlite"))) as db:
        return db.execute("SELECT body, reply FROM calls JOIN requests ON digest = request").fetchall()


def plain_loop(model, tokenizer, calls, start):
    """How many of its replies start as the harness's do."""
    alike = 0
    for body, reply in calls:
        request = json.loads(body)
        turns = [{"role": "system", "content": request["system"]}]
        turns += [{"role": turn["role"], "content": "\n".join(turn["parts"])} for turn in request["messages"]]
        text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True) + start
        tokens = tokenizer(text, return_tensors="pt", add_special_tokens=False).to(model.device)
        chosen = tokenizer.encode(reply.removeprefix(start).removesuffix('"}'), add_special_tokens=False)
        written = model.generate(**tokens, min_new_tokens=len(chosen), max_new_tokens=len(chosen), do_sample=False)
        alike += written[0, tokens["input_ids"].shape[1]].item() == chosen[0]
    return alike


def main():
    if not find_spec("llguidance"):
        print("Skipped: it needs the foundation extra")
        return
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32").to(device)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    with tempfile.TemporaryDirectory() as folder:
        warm = harness.predict(out=prepared(Path(folder, "warm"), {"logprobs": True}, 1))
        plain_loop(model, tokenizer, calls_in(warm), '{"answer": "')
        for number, (title, (options, start)) in enumerate(SETTINGS.items()):
            wall, cpu, out = timed(harness.predict, out=prepared(Path(folder, str(number)), options))
            peer_wall, peer_cpu, alike = timed(plain_loop, model, tokenizer, calls_in(out), start)
            show(f"{title}, {PATIENTS} patients on {device}", wall, "the loop", peer_wall, at_least=2)
            show("  in CPU time", cpu, "the loop", peer_cpu, at_least=2)
            print(f"  the same first token for {alike} of {PATIENTS}")


if __name__ == "__main__":
    main()
