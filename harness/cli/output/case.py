"""One case's record, calls and attempts. This is the only output that holds patient text."""

import re
from typing import Any

from harness.cli.output.console import out
from harness.pipeline.case_history import CaseHistory
from harness.stages.report import words


def show_case(shown: CaseHistory) -> None:
    out.print(f"Case {shown.case.id} of {shown.task}, with evidence {shown.evidence}", style="bold")
    _quote(shown.case.text())
    if shown.contact_sheet:
        out.print(f"Contact sheet of its {words.plural(len(shown.case.images), 'image')}: {shown.contact_sheet}")
    captions = {image.digest: image.caption for image in shown.case.images}
    for model, history in shown.models.items():
        out.print(f"\n{model}", style="bold underline")
        first_sent: dict[str, int] = {}
        for number, call in enumerate(history["calls"], 1):
            out.print(f"\nCall {number}: {call['purpose']}, repetition {call['repetition']}", style="bold")
            if call["purpose"] == "own_spend":
                out.print(f"It reported {words.usd(call['cost_usd'])}")
                continue
            if call["coverage"]:
                out.print(
                    "Covers part {part} of {parts}: {characters:,} of {of_characters:,} characters, "
                    "{images} of {of_images} images".format(**call["coverage"])
                )
            earlier = first_sent.setdefault(str(call["request"]), number)
            if earlier < number:
                out.print(f"Sent: the same as call {earlier}")
            else:
                _show_request(call["request"], captions)
            _show_reply(call)
        for attempt in history["attempts"]:
            ending = f"{attempt['status']}: {attempt['answer'] or attempt['error']}"
            took = "in batches" if attempt["seconds"] is None else f"after {words.seconds(attempt['seconds'])}"
            out.print(f"Repetition {attempt['repetition']}, {took}, {ending}")
        if not history["attempts"]:
            out.print("No attempt has ended.")
    if shown.other_tasks:
        choices = words.listed([f"task={task}" for task in shown.other_tasks], "or")
        out.print(f"\nThis is {shown.task} alone. For the patient's other tasks, give {choices}.")


def _show_request(request: dict[str, Any], captions: dict[str, str]) -> None:
    for message in [{"role": "system", "parts": [request["system"]]}, *request["messages"]]:
        out.print(f"Sent as {message['role']}:")
        for part in message["parts"]:
            _quote(part if isinstance(part, str) else f"[image: {captions.get(part['image'], part['image'])}]")


def _show_reply(call: dict[str, Any]) -> None:
    out.print(f"Received from {call['model'] or 'the server'}: {call['outcome'] or 'nothing; it was in flight'}")
    if call["reasoning"]:
        out.print("Its reasoning:")
        _quote(call["reasoning"])
        out.print("Its reply:")
    _quote(call["reply"] or call["error"] or "")
    tokens = ""
    if call["input_tokens"] is not None:
        tokens = (
            "{input_tokens:,} tokens in ({cache_read_tokens:,} cached, {cache_write_tokens:,} written to the cache), "
            "{output_tokens:,} out ({reasoning_tokens:,} reasoning); "
        ).format(**call)
    cost = "not billed" if call["cost_usd"] == 0 else f"cost {words.usd(call['cost_usd'])}"
    out.print(f"{tokens}{cost}; time {words.seconds(call['seconds'])}")


def _quote(text: str) -> None:
    """Indented, and without the control characters by which text could drive a terminal."""
    for line in re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text).splitlines():
        out.print(f"  | {line}")
