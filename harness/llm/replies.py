"""Reads a structured reply. Nothing is ever guessed out of prose."""

import json
import re
from typing import Any

from harness.errors import Failure

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def read_field(text: str, name: str) -> Any:
    """The value of a JSON object's only field. The object may stand in a code fence, but nothing else may."""
    text = text.strip()
    fenced = _FENCE.fullmatch(text)
    try:
        fields = json.loads(fenced[1] if fenced else text, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        raise Failure("invalid", "it is not one JSON object") from None
    if not isinstance(fields, tuple) or [key for key, _ in fields] != [name]:
        raise Failure("invalid", f"it must be a JSON object whose only field is {name}")
    value = fields[0][1]
    if isinstance(value, tuple) and len(dict(value)) < len(value):
        raise Failure("invalid", f"{name} has a key twice")
    return dict(value) if isinstance(value, tuple) else value


def read_findings(text: str) -> str:
    findings = read_field(text, "findings")
    if not isinstance(findings, str) or not findings.strip():
        raise Failure("invalid", "the findings must be text")
    return findings.encode(errors="replace").decode()
