"""The ledger's columns for what a reply holds and costs."""

from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import Any

from harness.api_keys import without_secrets
from harness.llm.messages import Reply
from harness.plugin.api_use import Billing, Usage

Bill = Callable[[str | None, float, Usage, Billing], Mapping[str, Any] | None]


def billed_columns(reply: Reply, bill: Bill, timestamp: float) -> dict[str, Any]:
    model = None
    if isinstance(reply.model, str) and reply.model.isprintable():  # a local server may name its weights' path
        model = (PurePosixPath(reply.model).name if reply.model.startswith("/") else reply.model)[:200]
    columns: dict[str, Any] = {"reply": storable(reply.text), "model": model}
    columns |= {"reasoning": storable(reply.reasoning), "billing": reply.billing}
    if reply.usage:
        columns |= reply.usage._asdict()
        columns |= bill(model, timestamp, reply.usage, reply.billing) or {}
    return columns


def is_free_error(reply: Reply) -> bool:
    """Whether it is only an error, which came before the model had begun."""
    has_output = reply.usage or reply.text or reply.reasoning or reply.has_begun
    return reply.outcome == "api_error" and reply.error is not None and not has_output


def storable(text: str) -> str:
    return without_secrets(text.encode(errors="replace").decode(), known_only=True)
